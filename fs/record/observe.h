/* Which of the view's events go into the journal, and as what. */
#pragma once

#include "fs/record/journal.h"

/* An FsObserver whose data is the Journal. */
void journal_observe(void *journal, const FsEvent *event);

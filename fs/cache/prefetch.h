/*
 * A program that looks up several files of a directory, as git does from its index, will want the
 * rest too. So a notifier lists that directory in the view, which brings them all in one request.
 */
#pragma once

#include "fs/core/view_path.h"

/* Tells of a lookup that found the name. */
void prefetch_note_lookup(const ViewPath *at);

/* A line on the terminal for work that takes over a second. The caller prints nothing meanwhile. */
#pragma once

#include <glib.h>

typedef struct Activity Activity;

/* `doing` is such as "checking out". NULL if stderr is no terminal. */
Activity *activity_begin(const char *doing);

/* Takes the line away. */
void activity_end(Activity *activity);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Activity, activity_end)

/* One more file is done. Any thread may say so, also if nothing is shown. */
void activity_count(void);

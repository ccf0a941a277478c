/*
 * Follows a sealed run from within the server's process, and turns what it read and wrote into
 * facts. When no facts can stand for the run, it gives the reason instead.
 */
#pragma once

#include "fs/core/event.h"

#define TRACKER_MAX_PATHS 500000

typedef struct Tracker Tracker;

/*
 * `result_fd` is an empty memfd. `earlier` is the facts of the same command's last run if they
 * still hold, or NULL. The caller keeps both.
 */
Tracker *tracker_new(const Policy *policy, int result_fd, GVariant *earlier);
void tracker_free(Tracker *tracker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tracker, tracker_free)

/* The observer and the `finish` of ServerHooks. */
void tracker_observe(void *tracker, const FsEvent *event);
void tracker_finish(void *tracker);

/*
 * In the process that made the tracker: the facts, not yet verified, or NULL. *doubt is set without
 * them, and also when they tell what the run left but do not make its result repeatable.
 */
GVariant *tracker_result(int result_fd, char **doubt);

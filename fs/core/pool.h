/*
 * The worker threads. Waking a thread costs more than most requests do, so one worker serves
 * request after request while the others sleep. Another joins as soon as the queue has not been
 * seen empty for a millisecond, or a handler says that it will be slow.
 */
#pragma once

#include "fs/core/fs.h"

Pool *pool_new(Fs *fs);

/*
 * Serves until Fs.config.stop_fd says so or the view is unmounted. `on_idle` is called, always by
 * this thread, whenever no request has come for a moment.
 */
int pool_run(Pool *pool, void (*on_idle)(Fs *fs));

/* A number that moves with each request from inside the sandbox, and when serving is to end. */
unsigned pool_sandbox_requests(const Pool *pool);

/* The calling handler is about to block: has another worker take the next request. */
void pool_share(Pool *pool);

/*
 * close() does not wait for its RELEASE, so the caller's next request can overtake it. This waits
 * for those that were sent earlier.
 */
void pool_await_releases(Pool *pool);

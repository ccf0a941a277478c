/*
 * When the server is killed, one of its threads may be waiting in the kernel, past any signal, for
 * a request that is still queued, and it keeps the connection open meanwhile. Somebody has to
 * answer the queue before it, or a process that is closing a file, can exit. Whatever kills the
 * server may kill the supervisor too, so that is left to a small process under another name.
 */
#pragma once

#include "policy/base/fd.h"

/*
 * Starts that process, and returns a channel on which it waits for MESSAGE_DEVICE. Once the channel
 * hangs up it fails every request, until the caller has exited. Returns -1 on a failure.
 */
Fd drain_start(GError **error);

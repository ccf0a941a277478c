/*
 * After the server's death. One of its threads may be waiting in the kernel, past any signal, for a
 * request that is still queued, and it keeps the connection open meanwhile. So would a process that
 * is closing a file. Somebody has to answer the queue before either can exit.
 */
#pragma once

#include <sys/types.h>

/* Fails every request on `device` until the child has exited. It is left to be reaped. */
void drain_until_exit(int device, pid_t child);

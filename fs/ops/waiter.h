/* A blocked lock request. Each has a thread of its own, so that none can starve the workers. */
#pragma once

#include "fs/core/fs.h"

typedef struct {
    int (*block)(int fd, void *data);                       /* 0, or -1 with errno */
    void (*finish)(fuse_req_t req, void *data, int result); /* always called, and answers */
} WaiterCalls;

int waiter_setup(void);

/* Blocks on a copy of `fd`, until that returns or the request's caller gets a signal. */
void waiter_start(fuse_req_t req, int fd, const WaiterCalls *calls, void *data);

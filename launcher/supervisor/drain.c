#include "launcher/supervisor/drain.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <stdbool.h>
#include <sys/wait.h>

#include "policy/base/fd.h"

/* The kernel hands out nothing unless the largest write would fit. */
#define REQUEST_SIZE ((size_t)17 * 1024 * 1024)
#define PAUSE_MICROSECONDS 1000

static bool has_exited(pid_t child)
{
    siginfo_t info = {0};

    return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid != 0;
}

static bool refuse_one(int device, struct fuse_in_header *request)
{
    if (read(device, request, REQUEST_SIZE) <= 0)
        return false;

    /* The kernel rejects the answer to a request that expects none, which does no harm. */
    struct fuse_out_header answer = {sizeof answer, -ENOTCONN, request->unique};
    return write(device, &answer, sizeof answer) > 0 || errno == ENOENT;
}

void drain_until_exit(int device, pid_t child)
{
    if (device < 0 || child <= 0 || fcntl(device, F_SETFL, O_NONBLOCK) < 0)
        return;

    g_autofree struct fuse_in_header *request = g_malloc(REQUEST_SIZE);
    while (!has_exited(child))
        if (!refuse_one(device, request))
            g_usleep(PAUSE_MICROSECONDS);
}

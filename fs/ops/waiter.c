#include "fs/ops/waiter.h"

#include <fcntl.h>
#include <signal.h>

#define MOST_WAITERS 4096
#define WAKE_SIGNAL SIGUSR1

typedef struct {
    fuse_req_t req;
    Fd fd;
    const WaiterCalls *calls;
    void *data;
    pthread_t thread;
    atomic_bool interrupted;
} Waiter;

static atomic_uint waiters;

static void wake(int signal G_GNUC_UNUSED)
{
}

int waiter_setup(void)
{
    return sys(sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = wake}, NULL));
}

/* The signal is lost on a thread that has not blocked yet, so its descriptor is spoilt first. */
static void interrupt(fuse_req_t req, void *data)
{
    const Fs *fs = fuse_req_userdata(req);
    Waiter *waiter = data;

    waiter->interrupted = true;
    dup3(fs->root_fd, waiter->fd, O_CLOEXEC);
    pthread_kill(waiter->thread, WAKE_SIGNAL);
}

static void finish(Waiter *waiter, int result)
{
    fd_clear(&waiter->fd);
    waiter->calls->finish(waiter->req, waiter->data, result);
    waiters--;
    g_free(waiter);
}

static void *wait_for_lock(void *data)
{
    Waiter *waiter = data;
    sigset_t signals;
    int result;

    sigemptyset(&signals);
    sigaddset(&signals, WAKE_SIGNAL);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    waiter->thread = pthread_self();
    fuse_req_interrupt_func(waiter->req, interrupt, waiter);
    do
        result = sys(waiter->calls->block(waiter->fd, waiter->data));
    while (result == -EINTR && !waiter->interrupted);
    fuse_req_interrupt_func(waiter->req, NULL, NULL);
    finish(waiter, result < 0 && waiter->interrupted ? -EINTR : result);
    return NULL;
}

void waiter_start(fuse_req_t req, int fd, const WaiterCalls *calls, void *data)
{
    Waiter *waiter = g_new(Waiter, 1);

    *waiter =
        (Waiter){.req = req, .fd = fcntl(fd, F_DUPFD_CLOEXEC, 0), .calls = calls, .data = data};
    if (++waiters > MOST_WAITERS || waiter->fd < 0 || thread_start(wait_for_lock, waiter) < 0)
        finish(waiter, -ENOLCK);
}

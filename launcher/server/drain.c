#include "launcher/server/drain.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sys/syscall.h>

#include "launcher/sandbox/channel.h"
#include "launcher/sandbox/landlock.h"
#include "launcher/sandbox/process.h"

/* The kernel hands out nothing unless the largest write would fit. */
#define REQUEST_SIZE ((size_t)17 * 1024 * 1024)

static void refuse_until_exit(int device, int server)
{
    g_autofree struct fuse_in_header *request = g_malloc(REQUEST_SIZE);
    struct pollfd ready[] = {{server, POLLIN, 0}, {device, POLLIN, 0}};

    fcntl(device, F_SETFL, O_NONBLOCK);
    while (poll(ready, G_N_ELEMENTS(ready), -1) > 0 && !ready[0].revents) {
        if (read(device, request, REQUEST_SIZE) > 0) {
            struct fuse_out_header answer = {sizeof answer, -ENOTCONN, request->unique};

            /* The kernel rejects the answer to a request that expects none, which does no harm. */
            (void)!write(device, &answer, sizeof answer);
        } else if (errno == ENODEV) {
            return;
        }
    }
}

static void drain(int channel, int server)
{
    const int keep[] = {channel, server}, stdio[] = {-1, -1, -1};
    g_auto(Landlock) no_files = {.ruleset = -1};
    g_auto(Message) device = {0};

    if (!process_close_others(keep, G_N_ELEMENTS(keep), NULL) || !process_set_stdio(stdio, NULL) ||
        !process_conceal("view-drain", NULL) || !channel_receive(channel, &device))
        return;
    if (!landlock_begin(&no_files, LANDLOCK_ALL_FILES, NULL) ||
        !landlock_enforce(&no_files, NULL) || !process_filter(FILTER_SERVER, NULL))
        return;
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){channel, POLLRDHUP, 0}, 1, -1));
    refuse_until_exit(device.fds[0], server);
}

Fd drain_start(GError **error)
{
    g_auto(Fd) server = (int)syscall(SYS_pidfd_open, getpid(), 0);
    g_auto(Fd) ours = -1;
    g_auto(Fd) theirs = -1;

    if (server >= 0 && !channel_open(&ours, &theirs, error))
        return -1;

    pid_t pid = server < 0 ? -1 : fork();
    if (pid == 0) {
        drain(theirs, server);
        _exit(0);
    }
    if (pid > 0)
        return g_steal_fd(&ours);
    text_fail_errno(error, "start the server's second process");
    return -1;
}

#include "launcher/common/activity.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "policy/base/fd.h"

#define QUIET_MILLISECONDS 1000
#define UPDATE_MILLISECONDS 250
#define CLEAR_LINE "\033[K"

struct Activity {
    const char *doing;
    Fd ended;
    GThread *thread;
};

static atomic_uint files;

static void *show(void *data)
{
    const Activity *activity = data;
    struct pollfd ended = {.fd = activity->ended, .events = POLLIN};
    gint64 start = g_get_monotonic_time();

    if (poll(&ended, 1, QUIET_MILLISECONDS) > 0)
        return NULL;
    do {
        char count[32] = "";

        if (files > 0)
            g_snprintf(count, sizeof count, "%u files, ", files);
        dprintf(STDERR_FILENO, "wsfs: %s: %s%d s" CLEAR_LINE "\r", activity->doing, count,
                (int)((g_get_monotonic_time() - start) / G_USEC_PER_SEC));
    } while (poll(&ended, 1, UPDATE_MILLISECONDS) <= 0);
    dprintf(STDERR_FILENO, CLEAR_LINE);
    return NULL;
}

Activity *activity_begin(const char *doing)
{
    /* In the background, the line would get in the way of what the user types. */
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (!isatty(STDERR_FILENO) || (foreground > 0 && foreground != getpgrp()))
        return NULL;

    Activity *activity = g_new(Activity, 1);
    files = 0;
    *activity = (Activity){.doing = doing, .ended = eventfd(0, EFD_CLOEXEC)};
    activity->thread = activity->ended < 0 ? NULL : g_thread_try_new(NULL, show, activity, NULL);
    return activity;
}

void activity_end(Activity *activity)
{
    if (activity->thread) {
        eventfd_write(activity->ended, 1);
        g_thread_join(activity->thread);
    }
    fd_clear(&activity->ended);
    g_free(activity);
}

void activity_count(void)
{
    files++;
}

/* `wsfs stop`: end a workspace's runs. */
#include <signal.h>
#include <sys/socket.h>

#include "launcher/cli/subcommand.h"
#include "launcher/store/live.h"
#include "launcher/store/store.h"
#include "launcher/supervisor/enter_socket.h"
#include "policy/base/text.h"

#define GRACE_STEPS 200
#define STEP_MICROSECONDS 10000

/* A supervisor passes a signal on to its command. Its socket tells its id as it is known here. */
static void signal_runs(const Workspace *workspace, int number)
{
    g_autoptr(GArray) live = g_array_new(FALSE, FALSE, sizeof(pid_t));

    fd_clear(&(Fd){enter_socket_connect(workspace, 0, live, NULL)});
    for (guint i = 0, count = live->len; i < count; i++) {
        g_auto(Fd) fd = enter_socket_connect(workspace, g_array_index(live, pid_t, i), live, NULL);
        struct ucred peer;

        if (fd >= 0 &&
            getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
            peer.pid > 0 && kill(peer.pid, number) == 0)
            kill(peer.pid, SIGCONT);
    }
}

static int run_stop(const Options *options, GError **error)
{
    /* A shell at its prompt ignores the first. */
    static const int signals[] = {SIGTERM, SIGHUP, SIGKILL};
    g_autoptr(Workspace) workspace =
        store_resolve(options->request.workspace, options->request.directory, STORE_HISTORY, error);

    for (size_t i = 0; workspace && i < G_N_ELEMENTS(signals); i++) {
        signal_runs(workspace, signals[i]);
        for (int step = 0; step < GRACE_STEPS; step++, g_usleep(STEP_MICROSECONDS))
            if (!live_test(workspace->dir, LIVE_ANY))
                return 0;
    }
    if (workspace)
        text_fail(error,
                  "stop %s: a check, a mount or a run on another machine goes on; end it there",
                  workspace->name);
    return -1;
}

const Subcommand cmd_stop = {
    .spec.name = "stop",
    .spec.arguments = "NAME",
    .spec.summary = "End a workspace's runs, and wait until they are gone",
    .spec.takes = TAKES_WORKSPACE | TAKES_NAME | NEEDS_NAME,
    .run = run_stop,
};

#include "launcher/keeper/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "launcher/common/recorder.h"
#include "launcher/keeper/fusermount.h"
#include "launcher/sandbox/channel.h"
#include "launcher/sandbox/process.h"
#include "launcher/server/serve.h"

#define PATIENCE_MILLISECONDS 5000

/* As fork(), with *channel between the two. */
static pid_t fork_with_channel(Fd *channel, GError **error)
{
    g_auto(Fd) parent = -1;
    g_auto(Fd) child = -1;

    if (!channel_open(&parent, &child, error))
        return -1;

    pid_t pid = fork();
    if (pid < 0)
        text_fail_errno(error, "mount: start a process");
    *channel = g_steal_fd(pid == 0 ? &child : &parent);
    return pid;
}

/* Mounts, and starts the server. It ends when *channel is shut down, so also if the keeper dies. */
static pid_t start_server(const Keeper *keeper, int caller, const Recorder *run, Fd *channel,
                          GError **error)
{
    g_auto(Fd) spare_fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);

    if (spare_fd < 0)
        text_fail(error, "open /dev/fuse: %s; run 'wsfs doctor'", g_strerror(errno));

    g_auto(Fd) fuse_fd = spare_fd < 0 ? -1 : fusermount_attach(keeper->dir, error);
    if (fuse_fd < 0)
        return -1;

    pid_t pid = fork_with_channel(channel, error);
    if (pid < 0)
        fusermount_detach(keeper->dir, true, NULL);
    if (pid != 0)
        return pid;

    const ServerHooks hooks = {.journal_fd = recorder_journal_fd(run),
                               .run = recorder_number(run),
                               .keep_fd = -1,
                               .trace = keeper->trace};
    fd_clear(&caller);
    if (serve_view(keeper->plan, &hooks, fuse_fd, spare_fd, -1, *channel, error))
        _exit(0);
    channel_send_error(*channel, *error);
    _exit(EXIT_WSFS);
}

static int catch_signals(void)
{
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        sigaddset(&set, endings[i]);
    sigprocmask(SIG_BLOCK, &set, NULL);
    /* They still queue while blocked, and are dropped when main() unblocks them. */
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        signal(endings[i], SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    return signalfd(-1, &set, SFD_CLOEXEC);
}

/*
 * Serves until the view is unmounted, a signal comes or the server dies. No mount is left. In the
 * background, *caller is the channel to the process that waits.
 */
static bool keep(const Keeper *keeper, Fd *caller, const Recorder *run, GError **error)
{
    g_auto(Fd) signals = catch_signals();
    g_auto(Fd) channel = -1;
    g_auto(Message) last = {0};
    pid_t server = start_server(keeper, *caller, run, &channel, error);
    struct pollfd waits[] = {{signals, POLLIN, 0}, {channel, POLLIN, 0}};
    int status = 0;

    if (server < 0)
        return false;

    int failure = stat(keeper->workspace, &(struct stat){0}) == 0 ? 0 : errno;
    if (!failure) {
        if (keeper->foreground)
            keeper->ready(keeper);
        else
            channel_send(*caller, MESSAGE_STARTED, 0);
        fd_clear(caller);
        TEMP_FAILURE_RETRY(poll(waits, G_N_ELEMENTS(waits), -1));
    }
    shutdown(channel, SHUT_WR);
    bool complained = channel_receive(channel, &last);
    waitpid(server, &status, 0);

    /* After `wsfs umount` a new view may be there already; only a dead one is ours. */
    if (statfs(keeper->dir, &(struct statfs){0}) != 0)
        fusermount_detach(keeper->dir, true, NULL);
    if (status != 0)
        return text_fail(error, "serve %s: %s", keeper->dir,
                         complained ? last.text : "the server died");
    errno = failure;
    return !failure || text_fail_errno(error, "serve %s", keeper->workspace);
}

static bool keep_recorded(const Keeper *keeper, Fd *caller, GError **error)
{
    /* `wsfs umount` waits for this lock, which is declared first so as to be released last. */
    g_auto(Fd) covered = open(keeper->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_auto(GStrv) command = g_strsplit("wsfs mount", " ", -1);

    flock(covered, LOCK_SH | LOCK_NB);
    g_autoptr(Recorder) run = recorder_begin(keeper->plan, command, error);
    bool served = run && keep(keeper, caller, run, error);

    if (run)
        recorder_end(run, served ? 0 : EXIT_WSFS);
    return served;
}

/* A caller that reads our output to its end must not wait for the unmount. */
static bool leave_caller(const Keeper *keeper, int caller, GError **error)
{
    const int stdio[] = {-1, -1, keeper->trace ? STDERR_FILENO : -1};

    if (setsid() < 0 || chdir("/") != 0)
        return text_fail_errno(error, "mount: go into the background");
    return process_close_others(&caller, 1, error) && process_set_stdio(stdio, error);
}

static bool keep_in_background(const Keeper *keeper, GError **error)
{
    g_auto(Fd) channel = -1;
    g_auto(Message) answer = {0};
    pid_t pid = fork_with_channel(&channel, error);

    if (pid < 0)
        return false;
    if (pid == 0) {
        bool served =
            leave_caller(keeper, channel, error) && keep_recorded(keeper, &channel, error);

        if (!served)
            channel_send_error(channel, *error);
        _exit(served ? 0 : EXIT_WSFS);
    }
    if (!channel_receive(channel, &answer))
        return text_fail(error, "mount: the server died");
    if (answer.kind != MESSAGE_STARTED)
        return text_fail(error, "%s", answer.text);
    keeper->ready(keeper);
    return true;
}

static bool check_mount_point(const Plan *plan, const char *dir, GError **error)
{
    const GPtrArray *trees = policy_trees(plan->policy);

    if (fusermount_is_view(dir))
        return text_fail(error, "mount %s: a view is there already; 'wsfs umount' removes it", dir);
    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        if (path_below(dir, tree->path) &&
            policy_see(plan->policy, dir, true).access != POLICY_HIDDEN)
            return text_fail(error,
                             "mount %s: the view would contain itself, by way of %s; "
                             "mount it elsewhere, or hide it with --hide",
                             dir, tree->path);
    }
    if (access(dir, F_OK) != 0)
        return text_fail_errno(error, "mount %s", dir);
    g_autoptr(GDir) listing = g_dir_open(dir, 0, NULL);
    if (!listing || g_dir_read_name(listing))
        return text_fail(error, "mount %s: not an empty directory", dir);
    return true;
}

bool keeper_mount(const Keeper *keeper, GError **error)
{
    if (!check_mount_point(keeper->plan, keeper->dir, error))
        return false;
    plan_warn(keeper->plan);
    return keeper->foreground ? keep_recorded(keeper, &(Fd){-1}, error)
                              : keep_in_background(keeper, error);
}

/* The mount's keeper locks the directory until the run is on record as ended. It may be stopped. */
static void await_keeper(const char *dir)
{
    g_auto(Fd) fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    for (int i = 0; i < PATIENCE_MILLISECONDS; i++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return;
        g_usleep(G_TIME_SPAN_MILLISECOND);
    }
}

bool keeper_unmount(const char *dir, GError **error)
{
    if (!fusermount_is_view(dir))
        return text_fail(error, "unmount %s: no wsfs view is mounted there", dir);
    if (!fusermount_detach(dir, false, error))
        return false;
    await_keeper(dir);
    return true;
}

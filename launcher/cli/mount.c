/*
 * wsfs mount. The server is confined and cannot unmount, so a keeper process stays beside it: the
 * caller with -f, else a child in a session of its own.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "launcher/cli/output.h"
#include "launcher/cli/subcommand.h"
#include "launcher/history/recorder.h"
#include "launcher/plan/hostpath.h"
#include "launcher/sandbox/process.h"
#include "launcher/session/fusermount.h"
#include "launcher/session/session.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"

/* What the keeper tells the caller in place of an error. */
#define READY "ready"

typedef struct {
    const Plan *plan;
    const char *dir;       /* the mount point, real */
    const char *workspace; /* where that is in the mount */
    bool trace;
    bool json;
    Fd caller; /* in the background, the pipe to the waiting caller; else -1 */
} Job;

/* A child process and the pipe on which it leaves its last words. */
typedef struct {
    pid_t pid; /* 0 in the child */
    Fd pipe;
} Child;

static bool child_start(Child *child, GError **error)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) != 0)
        return text_fail_errno(error, "mount: make a pipe");
    child->pid = fork();
    child->pipe = ends[child->pid == 0];
    fd_clear(&ends[child->pid != 0]);
    if (child->pid >= 0)
        return true;
    fd_clear(&child->pipe);
    return text_fail_errno(error, "mount: start a process");
}

/* Reads until the child closes its end. */
static char *child_listen(Child *child)
{
    GString *words = g_string_new(NULL);
    char chunk[512];

    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(child->pipe, chunk, sizeof(chunk)))) > 0;)
        g_string_append_len(words, chunk, got);
    fd_clear(&child->pipe);
    return g_string_free(words, FALSE);
}

static void print_workspace(const Job *job)
{
    if (job->json) {
        json_object *report = output_report();

        output_add_text(report, "mount", job->dir);
        output_add_text(report, "workspace", job->workspace);
        output_print(report);
        return;
    }
    /* A script needs the very bytes, for `cd "$(wsfs mount DIR)"`. */
    g_autofree char *text = text_escape(job->workspace);
    puts(isatty(STDOUT_FILENO) ? text : job->workspace);
    fflush(stdout);
}

static G_NORETURN void serve(const Job *job, const Recorder *run, int fuse_fd, int spare_fd,
                             int stop_fd, int report_fd)
{
    const ServerHooks hooks = {
        .journal_fd = recorder_journal_fd(run), .keep_fd = report_fd, .trace = job->trace};
    GError *error = NULL;

    if (job->caller >= 0)
        close(job->caller);
    if (serve_view(job->plan, &hooks, fuse_fd, spare_fd, -1, stop_fd, &error))
        _exit(0);
    dprintf(report_fd, "%s", error->message);
    _exit(EXIT_WSFS);
}

/* Mounts, and starts the server. It ends when *stop_fd is closed, so also if the keeper dies. */
static bool start_server(const Job *job, const Recorder *run, Child *server, Fd *stop_fd,
                         GError **error)
{
    g_auto(Fd) spare_fd = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    int stop[2];

    if (spare_fd < 0)
        return text_fail(error, "open /dev/fuse: %s; run 'wsfs doctor'", g_strerror(errno));
    if (pipe2(stop, O_CLOEXEC) != 0)
        return text_fail_errno(error, "mount: make a pipe");
    *stop_fd = stop[1];
    g_auto(Fd) stopped_fd = stop[0];
    g_auto(Fd) fuse_fd = fusermount_attach(job->dir, error);
    if (fuse_fd < 0)
        return false;
    if (!child_start(server, error)) {
        fusermount_detach(job->dir, true, NULL);
        return false;
    }
    if (server->pid == 0) {
        fd_clear(stop_fd);
        serve(job, run, fuse_fd, spare_fd, stopped_fd, server->pipe);
    }
    return true;
}

static void announce(Job *job)
{
    if (job->caller < 0) {
        print_workspace(job);
        return;
    }
    dprintf(job->caller, READY);
    fd_clear(&job->caller);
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

/* Serves until the view is unmounted, a signal comes or the server dies. No mount is left. */
static bool keep(Job *job, const Recorder *run, GError **error)
{
    g_auto(Fd) signals = catch_signals();
    g_auto(Fd) stop_fd = -1;
    Child server = {.pipe = -1};
    struct stat st;
    int status = 0;

    if (!start_server(job, run, &server, &stop_fd, error))
        return false;
    int failure = stat(job->workspace, &st) == 0 ? 0 : errno;
    struct pollfd waits[] = {{signals, POLLIN, 0}, {server.pipe, POLLIN, 0}};
    if (!failure) {
        announce(job);
        TEMP_FAILURE_RETRY(poll(waits, G_N_ELEMENTS(waits), -1));
    }
    fd_clear(&stop_fd);
    g_autofree char *complaint = child_listen(&server);
    waitpid(server.pid, &status, 0);

    /* After `wsfs umount` a new view may be there already; only a dead one is ours. */
    if (statfs(job->dir, &(struct statfs){0}) != 0)
        fusermount_detach(job->dir, true, NULL);
    if (status != 0)
        return text_fail(error, "serve %s: %s", job->dir,
                         *complaint ? complaint : "the server died");
    errno = failure;
    return !failure || text_fail_errno(error, "serve %s", job->workspace);
}

static bool keep_recorded(Job *job, GError **error)
{
    /* `wsfs umount` waits for this lock, which is declared first so as to be released last. */
    g_auto(Fd) covered = open(job->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    g_auto(GStrv) command = g_strsplit("wsfs mount", " ", -1);

    flock(covered, LOCK_SH | LOCK_NB);
    g_autoptr(Recorder) run = recorder_begin(job->plan->workspace, command, NULL, error);
    bool served = run && keep(job, run, error);

    if (run)
        recorder_end(run, served ? 0 : EXIT_WSFS);
    return served;
}

/* A caller that reads our output to its end must not wait for the unmount. */
static bool leave_caller(const Job *job, GError **error)
{
    const int stdio[] = {-1, -1, job->trace ? STDERR_FILENO : -1};

    if (setsid() < 0 || chdir("/") != 0)
        return text_fail_errno(error, "mount: go into the background");
    return process_close_others(&job->caller, 1, error) && process_set_stdio(stdio, error);
}

static bool keep_in_background(Job *job, GError **error)
{
    Child keeper = {.pipe = -1};

    if (!child_start(&keeper, error))
        return false;
    if (keeper.pid == 0) {
        job->caller = keeper.pipe;
        bool served = leave_caller(job, error) && keep_recorded(job, error);
        if (!served && job->caller >= 0)
            dprintf(job->caller, "%s", (*error)->message);
        _exit(served ? 0 : EXIT_WSFS);
    }
    g_autofree char *answer = child_listen(&keeper);
    if (strcmp(answer, READY) != 0)
        return text_fail(error, "%s", *answer ? answer : "mount: the server died");
    print_workspace(job);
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

static bool mount_view(const Options *options, bool foreground, bool trace, GError **error)
{
    if (g_strv_length(options->arguments) != 1)
        return text_fail(error, "mount: give one directory; see 'wsfs mount --help'");

    g_autofree char *dir = hostpath_resolve_here(options->arguments[0]);
    g_autoptr(Plan) plan = session_plan(&options->request, PLAN_MOUNT, NULL, error);
    if (!plan || !check_mount_point(plan, dir, error))
        return false;
    plan_warn(plan);

    g_autofree char *workspace = g_build_filename(dir, plan->workspace->project, NULL);
    Job job = {plan, dir, workspace, trace, options->json, -1};
    return foreground ? keep_recorded(&job, error) : keep_in_background(&job, error);
}

static int run_mount(const Options *options, GError **error)
{
    return mount_view(options, options_flag(options, "foreground"), options_flag(options, "trace"),
                      error)
               ? 0
               : -1;
}

const Subcommand cmd_mount = {
    .brief = "Mount the same view on the host",
    .spec.name = "mount",
    .spec.arguments = "DIR",
    .spec.summary = "Mount the view on the host, and print where the workspace is in it.",
    .spec.takes = TAKES_WORKSPACE | TAKES_RULES | TAKES_JSON | TAKES_MANY,
    .spec.own = {{"foreground", 'f', NULL, "Stay until it is unmounted"},
                 {"trace", 0, NULL, "Print each operation on stderr"}},
    .run = run_mount,
};

#include "launcher/server/serve.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "fs/history/space.h"
#include "fs/record/observe.h"
#include "fs/server.h"
#include "launcher/plan/widen.h"
#include "launcher/sandbox/build-config.h"
#include "launcher/sandbox/channel.h"
#include "launcher/sandbox/landlock.h"
#include "launcher/sandbox/process.h"
#include "launcher/server/drain.h"
#include "launcher/server/held_store.h"
#include "launcher/server/saving.h"

#define SMALLEST_WATCH_LIMIT 8192

typedef struct {
    const ServerHooks *hooks;
    Journal *journal;
    Held *held;
    Landlock landlock;
    FsConfig config;
    const Plan *plan;
    int drain; /* the channel of drain.h, which stays open to the end */
    int rules; /* the channel for wider ones */
    Fd proc;   /* the sandbox's /proc, or -1 */
    bool has_widened;
} Server;

static void server_clear(Server *server)
{
    g_clear_pointer(&server->journal, journal_free);
    landlock_clear(&server->landlock);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Server, server_clear)

/* A process has one. It is not on the stack, since the server's threads end only with the process.
 */
static Server the_server = {.landlock.ruleset = -1, .proc = -1};

/* Why a write through a mapping has failed, or 0. The journal may be on the same full disk. */
static atomic_int lost_write;

static void observe(void *data, const FsEvent *event)
{
    const Server *server = data;

    if (event->kind == FS_EVENT_LOST)
        lost_write = event->error;
    if (server->journal)
        journal_observe(server->journal, event);
    if (server->hooks->observer)
        server->hooks->observer(server->hooks->data, event);
}

static const Policy *await_policy(void *data)
{
    Server *server = data;
    g_autofree char *text = g_malloc(WIDEN_TEXT_LIMIT);
    ssize_t size;

    if (server->has_widened)
        channel_send(server->rules, MESSAGE_EXITED, 0);
    server->has_widened = true;
    while ((size = TEMP_FAILURE_RETRY(read(server->rules, text, WIDEN_TEXT_LIMIT))) > 0) {
        g_autoptr(GError) error = NULL;

        text[size - 1] = '\0';
        const Policy *wider = widen_policy(server->plan, text, &error);
        if (wider && server->config.saver)
            saving_set_rules(server->config.saver, server->plan, text);
        if (wider)
            return wider;
        channel_send_error(server->rules, error);
    }
    return NULL;
}

/* Makes the directory `name` in the workspace's part of the store, and lets the server write it. */
static bool grant_store(Server *server, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(server->plan->workspace->dir, name, NULL);

    (void)mkdir(path, 0700);
    return landlock_grant_path(&server->landlock, path, LANDLOCK_WRITE_TREE, error);
}

static bool open_private_home(Server *server, const char *path, GError **error)
{
    server->config.home_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (server->config.home_fd < 0)
        return text_fail_errno(error, "open the private home %s", path);
    return landlock_grant(&server->landlock, server->config.home_fd, LANDLOCK_WRITE_TREE, error);
}

/* Half of the user's watches, so that editors keep theirs; WSFS_WATCHES says otherwise. */
static unsigned watch_allowance(void)
{
    const char *wanted = g_getenv("WSFS_WATCHES");
    guint64 number;

    if (wanted && g_ascii_string_to_unsigned(wanted, 10, 0, G_MAXUINT, &number, NULL))
        return (unsigned)number;
    return (unsigned)(process_read_setting("/proc/sys/fs/inotify/max_user_watches",
                                           SMALLEST_WATCH_LIMIT) /
                      2);
}

/* All that can be done before the view is mounted. */
static bool prepare(Server *server, const Plan *plan, const ServerHooks *hooks, GError **error)
{
    g_autofree char *pid_locks =
        g_build_filename(plan->workspace->paths.state_dir, "pid-files", NULL);
    unsigned watches = watch_allowance();

    process_raise_file_limit();
    server->hooks = hooks;
    server->plan = plan;
    server->config = (FsConfig){
        .policy = plan->policy,
        .workspace = plan->workspace->project,
        .home = plan->home,
        .home_fd = -1,
        .pid_locks = MAX(open(pid_locks, O_RDWR | O_CREAT | O_CLOEXEC, 0600), 0),
        .load_fd = open("/proc/loadavg", O_RDONLY | O_CLOEXEC),
        .own_ids = plan->mode != PLAN_MOUNT,
        .exact = hooks->exact,
        .is_further = hooks->is_further,
        .trace = hooks->trace,
        .watches = watches,
    };
    if (!process_drop_privileges(error) || (server->drain = drain_start(error)) < 0)
        return false;
    return landlock_begin(&server->landlock, LANDLOCK_ALL_FILES, error) &&
           landlock_grant_plan(&server->landlock, plan, true, error) &&
           landlock_grant_path(&server->landlock, "/proc", LANDLOCK_READ_FILES, error) &&
           landlock_grant_sanitizer(&server->landlock, error) &&
           (hooks->run == 0 || grant_store(server, LOG_DIR, error)) &&
           (plan->mode != PLAN_RUN || grant_store(server, "held", error)) &&
           (!plan->private_home || open_private_home(server, plan->private_home, error));
}

static bool open_store(Server *server, GError **error)
{
    const Plan *plan = server->plan;
    unsigned run = server->hooks->run;

    /* A store without room for the directory stops no run. */
    if (run > 0)
        server->config.saver =
            saving_new(plan, run, space_open(plan->workspace->dir, false), false);
    /* A check depends on the host's files alone, and git on the host works in a mount. */
    if (plan->mode != PLAN_RUN)
        return true;
    server->config.held = server->held = held_store_open(plan->workspace, error);
    return server->held != NULL;
}

G_GNUC_NO_INLINE static bool serve_confined(Server *server, GError **error)
{
    process_require_confined();

    if (server->hooks->journal_fd >= 0)
        server->journal = journal_new(server->hooks->journal_fd, server->plan->policy);
    if (server->journal || server->hooks->observer)
        server->config.observer = observe;
    if (server->plan->mode == PLAN_RUN)
        server->config.await_policy = await_policy;
    if (server->proc >= 0)
        server->config.commands = commands_new(server->proc);
    server->config.observer_data = server;
    if (!open_store(server, error))
        return false;

    int result = fs_serve(&server->config);
    if (result < 0) {
        errno = -result;
        return text_fail_errno(error, "serve the view of %s", server->config.workspace);
    }
    if (server->hooks->finish)
        server->hooks->finish(server->hooks->data);
    return true;
}

static bool serve(Server *server, int fuse_fd, int spare_fd, int view_fd, int stop_fd,
                  GError **error)
{
    server->config.fuse_fd = fuse_fd;
    server->config.spare_fd = spare_fd;
    server->config.view_fd = view_fd;
    server->config.stop_fd = stop_fd;
    if (!channel_send_fds(server->drain, MESSAGE_DEVICE, 0, &spare_fd, 1, error))
        return false;
    if (view_fd >= 0 && !landlock_grant(&server->landlock, view_fd, LANDLOCK_WRITE_TREE, error))
        return false;
    return landlock_enforce(&server->landlock, error) && process_filter(FILTER_SERVER, error) &&
           serve_confined(server, error);
}

bool serve_view(const Plan *plan, const ServerHooks *hooks, int fuse_fd, int spare_fd, int view_fd,
                int stop_fd, GError **error)
{
    g_autoptr(Server) server = &the_server;

    return prepare(server, plan, hooks, error) &&
           serve(server, fuse_fd, spare_fd, view_fd, stop_fd, error);
}

/*
 * The server must outlive the command whatever the terminal does, so it leaves the caller's process
 * group and keeps the supervisor's signals blocked. It stays in the session, which the scheduler
 * treats as one group. Its name keeps it clear of `pkill -9 wsfs`, so that it finishes its log.
 */
static bool detach(const ServerHooks *hooks, int from_init, int supervisor, GError **error)
{
    const int stdio[] = {-1, -1, hooks->trace || WSFS_SANITIZED ? STDERR_FILENO : -1};
    const int keep[] = {from_init, supervisor, hooks->journal_fd, hooks->keep_fd};

    /* Past `ulimit -f` the writer is to get EFBIG; the server is not to die. */
    if (setpgid(0, 0) < 0 || chdir("/") < 0 || prctl(PR_SET_NAME, "view-server") < 0 ||
        signal(SIGXFSZ, SIG_IGN) == SIG_ERR)
        return text_fail_errno(error, "detach the server");
    return process_close_others(keep, G_N_ELEMENTS(keep), error) && process_set_stdio(stdio, error);
}

static bool serve_for_init(const Plan *plan, const ServerHooks *hooks, int from_init,
                           int supervisor, GError **error)
{
    g_autoptr(Server) server = &the_server;
    Message view;

    if (!prepare(server, plan, hooks, error))
        return false;
    /* Init has failed. Were we to leave before the supervisor hangs up, it might not hear why. */
    if (!channel_receive(from_init, &view))
        return !channel_receive(supervisor, &view);
    server->rules = from_init;
    if (view.fd_count < 3)
        return text_fail(error, "receive the view: too many open files");
    if (view.fd_count > 3) {
        server->proc = view.fds[3];
        if (!landlock_grant(&server->landlock, server->proc, LANDLOCK_READ_FILES, error))
            return false;
    }
    return serve(server, view.fds[0], view.fds[1], view.fds[2], supervisor, error);
}

int serve_main(const Plan *plan, const ServerHooks *hooks, int from_init, int supervisor)
{
    g_autoptr(GError) error = NULL;

    /* Opened while Landlock still allows it, and never closed. */
    DIR *descriptors =
        detach(hooks, from_init, supervisor, &error) ? opendir("/proc/self/fd") : NULL;

    if (!descriptors && !error)
        text_fail_errno(&error, "open /proc/self/fd");
    if (!descriptors || !serve_for_init(plan, hooks, from_init, supervisor, &error)) {
        channel_send_error(supervisor, error);
        return 1;
    }
    /* The supervisor does not wait for the server's exit, but for a sanitizer's report. */
    if (!WSFS_SANITIZED)
        process_release_files(descriptors);
    channel_send(supervisor, MESSAGE_SERVED, lost_write);
    return 0;
}

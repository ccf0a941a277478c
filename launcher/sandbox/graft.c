/*
 * Init has given up its capabilities, but the user owns the sandbox's namespaces and can join them.
 * The kernel tells a server which process asks only within the PID namespace that mounted the view,
 * so the work is done by a process in the sandbox's. It has capabilities and cannot be traced.
 */
#include "launcher/sandbox/graft.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "launcher/sandbox/channel.h"
#include "launcher/sandbox/mountpoint.h"
#include "launcher/sandbox/process.h"
#include "launcher/sandbox/root.h"
#include "launcher/sandbox/tree.h"
#include "policy/base/open.h"

#define PATIENCE_MILLISECONDS 10000

typedef struct {
    Fd tree;
    const char *target;
} Cutting;

/* The process ends soon, and its descriptors with it. */
static bool cut(GArray *cuttings, Fd source, const char *target, unsigned attributes,
                GError **error)
{
    Cutting cutting = {source < 0 ? -1 : tree_bind(source, "", attributes), target};

    g_array_append_val(cuttings, cutting);
    return cutting.tree >= 0 || text_fail_errno(error, "bind %s", target);
}

/* The sandbox's root is read-only, so mount points are made through a copy of it that is not. */
static bool open_points(const Graft *graft, MountPoints *points)
{
    points->own = g_array_new(FALSE, FALSE, sizeof(guint64));
    points->root = tree_bind(AT_FDCWD, "/", 0);
    if (points->root < 0 || !tree_unseal(points->root) || !mountpoint_adopt(points, points->root))
        return false;
    for (guint i = 0; i < graft->fresh->len; i++) {
        g_auto(Fd) dir = open_beneath(points->root, (char *)graft->fresh->pdata[i] + 1, O_PATH, 0);

        if (dir >= 0 && !mountpoint_adopt(points, dir))
            return false;
    }
    return true;
}

static bool place(const MountPoints *points, const Cutting *cutting)
{
    struct stat st;

    /* A view's root refuses creates until its first stat. */
    if (fstat(cutting->tree, &st) < 0)
        return false;
    g_auto(Fd) made = mountpoint_open(points, cutting->target, S_ISDIR(st.st_mode));
    g_auto(Fd) target = open_real(cutting->target, O_PATH);
    return target >= 0 && tree_attach(cutting->tree, target, "");
}

/* In a view it is made as the sandbox would make it. Where that fails, the real path still works.
 */
static void place_symlink(const MountPoints *points, const PlanMount *link)
{
    if (!mountpoint_symlink(points, link->target, link->source))
        (void)!symlink(link->source, link->target);
}

static bool work(const Graft *graft, int mount_namespace, int server, GError **error)
{
    g_autoptr(GArray) cuttings = g_array_new(FALSE, FALSE, sizeof(Cutting));
    MountPoints points;

    /* Only here is there a /dev/fuse, and only what is attached can be bound. */
    if (unshare(CLONE_NEWNS) < 0)
        return text_fail_errno(error, "create a mount namespace");
    g_auto(Fd) view = root_mount_view(server, error);
    if (view < 0)
        return false;
    if (!tree_attach(view, AT_FDCWD, ROOT_STAGE))
        return text_fail_errno(error, "mount the FUSE view");
    for (guint i = 0; i < graft->views->len; i++) {
        const char *path = graft->views->pdata[i];

        if (!cut(cuttings, open_beneath(view, path + 1, O_PATH, 0), path, TREE_PLAIN, error))
            return false;
    }

    if (setns(mount_namespace, CLONE_NEWNS) < 0 || !open_points(graft, &points))
        return text_fail_errno(error, "join the sandbox's mount namespace");
    for (guint i = 0; i < graft->kept->len; i++)
        if (!cut(cuttings, open_real(graft->kept->pdata[i], O_PATH), graft->kept->pdata[i], 0,
                 error))
            return false;
    for (guint i = 0; i < cuttings->len; i++)
        if (!place(&points, &g_array_index(cuttings, Cutting, i)))
            return text_fail_errno(error, "mount %s in the sandbox",
                                   g_array_index(cuttings, Cutting, i).target);
    for (guint i = 0; i < graft->symlinks->len; i++)
        place_symlink(&points, graft->symlinks->pdata[i]);
    return true;
}

/* Returns in the process that is to do the work. Its parent stays outside, to reap it. */
static bool join(const int namespaces[NAMESPACE_COUNT], int server, int report, GError **error)
{
    static const int no_stdio[] = {-1, -1, -1};
    const int keep[] = {namespaces[NAMESPACE_MOUNT], server, report};

    if (setns(namespaces[NAMESPACE_USER], CLONE_NEWUSER) < 0 ||
        setns(namespaces[NAMESPACE_PID], CLONE_NEWPID) < 0)
        return text_fail_errno(error, "join the sandbox's namespaces");
    if (!process_close_others(keep, G_N_ELEMENTS(keep), error) ||
        !process_set_stdio(no_stdio, error) || !process_conceal("wsfs-allow", error))
        return false;

    pid_t pid = fork();
    if (pid > 0)
        _exit(waitpid(pid, NULL, 0) < 0);
    return (pid == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0) ||
           text_fail_errno(error, "start a process in the sandbox");
}

static bool await_report(int report, GError **error)
{
    g_auto(Message) message = {0};

    if (poll(&(struct pollfd){report, POLLIN, 0}, 1, PATIENCE_MILLISECONDS) <= 0 ||
        !channel_receive(report, &message))
        return text_fail(error, "mount a view in the sandbox: it hangs, or has ended");
    return message.kind == MESSAGE_EXITED || text_fail(error, "%s", message.text);
}

bool graft_view(const Graft *graft, const int namespaces[NAMESPACE_COUNT], int server,
                GError **error)
{
    g_auto(Fd) report = -1;
    g_auto(Fd) theirs = -1;

    if (!channel_open(&report, &theirs, error))
        return false;
    pid_t pid = fork();
    if (pid < 0)
        return text_fail_errno(error, "start a process to mount the view");
    if (pid == 0) {
        if (join(namespaces, server, theirs, error) &&
            work(graft, namespaces[NAMESPACE_MOUNT], server, error))
            channel_send(theirs, MESSAGE_EXITED, 0);
        else
            channel_send_error(theirs, *error);
        _exit(0);
    }
    fd_clear(&theirs);

    bool done = await_report(report, error);
    if (!done)
        kill(pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return done;
}

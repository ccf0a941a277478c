#include "launcher/sandbox/root.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "launcher/plan/shortcuts.h"
#include "launcher/sandbox/cache.h"
#include "launcher/sandbox/channel.h"
#include "launcher/sandbox/mountpoint.h"
#include "launcher/sandbox/process.h"
#include "launcher/sandbox/tree.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

/* Read-only keeps root from changing the host's node; the device itself can still be written. */
#define DEVICE_ATTRIBUTES (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY)

typedef struct {
    const Workspace *workspace;
    Fd stage;
    int view;
    MountPoints points;
    const char *terminal;
    unsigned texts;
} Root;

static void root_clear(Root *root)
{
    fd_clear(&root->stage);
    fd_clear(&root->points.root);
    g_array_unref(root->points.own);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Root, root_clear)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

/* The helpers down to make_mount() fail with errno set. */

static bool attach(const Root *root, int tree, const char *path)
{
    struct statx st;

    if (tree < 0 || statx(tree, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &st) < 0)
        return false;
    g_auto(Fd) target = mountpoint_open(&root->points, path, S_ISDIR(st.stx_mode));
    return target >= 0 && tree_attach(tree, target, "");
}

/* Takes `opened`, an O_PATH descriptor. A symlink is refused. */
static Fd bind_opened(Fd opened, bool socket)
{
    g_auto(Fd) source = opened;
    struct statx st;

    if (source < 0 || statx(source, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &st) < 0)
        return -1;
    if (S_ISLNK(st.stx_mode))
        return sys_fail(ELOOP);
    return socket && !S_ISSOCK(st.stx_mode)
               ? sys_fail(ENOTSOCK)
               : tree_bind(source, "", socket ? TREE_READ_ONLY : TREE_PLAIN);
}

static Fd bind_text(Root *root, const PlanMount *mount)
{
    g_autofree char *name = g_strdup_printf("text-%u", root->texts++);
    g_auto(Fd) fd = open_beneath(root->stage, name, O_WRONLY | O_CREAT | O_EXCL, 0644);

    return fd < 0 || file_send(fd, mount->source, mount->size) < 0
               ? -1
               : tree_bind(root->stage, name, TREE_READ_ONLY);
}

static const char *tmpfs_mode(const char *target)
{
    if (g_str_has_suffix(target, "/tmp") || g_str_has_suffix(target, "/shm"))
        return "1777";
    return g_str_has_prefix(target, "/run/user/") ? "700" : "755";
}

/* The host's root owns every /proc, whatever a user namespace around wsfs may call that user. */
static bool may_be_root(int proc)
{
    struct stat st;

    return geteuid() == 0 || fstat(proc, &st) < 0 || st.st_uid == geteuid();
}

/*
 * Much of /proc, such as sys/ and sysrq-trigger, asks only whether the writer is the host's root.
 * The covers also make the kernel refuse a nested sandbox a new /proc, which would lack them.
 */
static bool close_proc_to_root(int proc)
{
    g_autoptr(DIR) listing = fdopendir(openat(proc, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (entry->d_type == DT_LNK || !g_ascii_isalpha(entry->d_name[0]))
            continue;
        g_auto(Fd) cover = tree_bind(proc, entry->d_name, TREE_READ_ONLY);
        if (!tree_attach(cover, proc, entry->d_name))
            return false;
    }
    return listing != NULL;
}

static bool bind_device(int dev, const char *name, const char *source)
{
    g_auto(Fd) tree = tree_bind(AT_FDCWD, source, DEVICE_ATTRIBUTES);

    return tree >= 0 && mknodat(dev, name, S_IFREG | 0600, 0) == 0 && tree_attach(tree, dev, name);
}

static bool fill_dev(const Root *root, int dev)
{
    static const char *const devices[] = {"/dev/null",   "/dev/zero",    "/dev/full",
                                          "/dev/random", "/dev/urandom", "/dev/tty"};
    static const char *const links[][2] = {{"fd", "/proc/self/fd"},
                                           {"stdin", "/proc/self/fd/0"},
                                           {"stdout", "/proc/self/fd/1"},
                                           {"stderr", "/proc/self/fd/2"},
                                           {"ptmx", "pts/ptmx"}};
    static const char *const options[] = {"source",   "devpts", "mode", "620",
                                          "ptmxmode", "666",    NULL};

    for (size_t i = 0; i < G_N_ELEMENTS(devices); i++)
        if (!bind_device(dev, path_below(devices[i], "/dev"), devices[i]))
            return false;
    for (size_t i = 0; i < G_N_ELEMENTS(links); i++)
        if (symlinkat(links[i][1], dev, links[i][0]) < 0)
            return false;
    /* The host's other terminals stay out, and ttyname() finds the caller's under this name. */
    if (root->terminal && !bind_device(dev, "console", root->terminal))
        return false;

    g_auto(Fd) pts = tree_new("devpts", options, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
    return pts >= 0 && mkdirat(dev, "pts", 0755) == 0 && tree_attach(pts, dev, "pts") &&
           mkdirat(dev, "shm", 0700) == 0 && fchmodat(dev, "shm", 01777, 0) == 0;
}

static Fd make_tree(Root *root, const PlanMount *mount)
{
    static const char *const proc_options[] = {"source", "proc", NULL};

    switch (mount->kind) {
    case MOUNT_SYSTEM:
        return tree_bind(AT_FDCWD, mount->source, TREE_READ_ONLY);
    case MOUNT_BIND:
        return tree_bind(AT_FDCWD, mount->source, TREE_PLAIN);
    case MOUNT_NATIVE:
    case MOUNT_SOCKET:
        return bind_opened(open_real(mount->source, O_PATH), mount->kind == MOUNT_SOCKET);
    case MOUNT_DEVICE:
        return tree_bind(AT_FDCWD, mount->source, DEVICE_ATTRIBUTES);
    case MOUNT_VIEW:
        return bind_opened(open_beneath(root->view, mount->source + 1, O_PATH, 0), false);
    case MOUNT_CACHE:
        return cache_new_tree(root->workspace, root->view, mount->source);
    case MOUNT_TEXT:
        return bind_text(root, mount);
    case MOUNT_TMPFS:
        return tree_new_tmpfs(tmpfs_mode(mount->target));
    case MOUNT_LINKS:
    case MOUNT_DEV:
        return tree_new_tmpfs("755");
    case MOUNT_PROC:
        return tree_new("proc", proc_options, TREE_PLAIN | MOUNT_ATTR_NOEXEC);
    case MOUNT_SYMLINK:
        break;
    }
    g_assert_not_reached();
}

static bool furnish(Root *root, MountKind kind, int tree)
{
    if (kind == MOUNT_PROC)
        return !may_be_root(tree) || close_proc_to_root(tree);
    if (kind == MOUNT_DEV && !fill_dev(root, tree))
        return false;
    if (kind == MOUNT_DEV || kind == MOUNT_TMPFS || kind == MOUNT_LINKS || kind == MOUNT_BIND)
        return mountpoint_adopt(&root->points, tree);
    return true;
}

static bool make_mount(Root *root, const PlanMount *mount, GError **error)
{
    if (mount->kind == MOUNT_SYMLINK)
        return mountpoint_symlink(&root->points, mount->target, mount->source) ||
               text_fail_errno(error, "make the symlink %s in the sandbox", mount->target);

    g_auto(Fd) tree = make_tree(root, mount);
    if (tree < 0 && mount->source)
        return text_fail_errno(error, "bind %s",
                               mount->kind == MOUNT_TEXT ? mount->target : mount->source);
    if (tree < 0) {
        text_fail_errno(error, "mount a new %s", mount->target);
        return process_recommend_doctor(error);
    }
    if (!attach(root, tree, mount->target) || !furnish(root, mount->kind, tree) ||
        (mount->kind == MOUNT_SOCKET && !mountpoint_copy_modes(&root->points, mount->target)))
        return text_fail_errno(error, "mount %s in the sandbox", mount->target);
    return true;
}

/* A view of the private home may come to cover it, and no mount point is made through a view. */
static bool reserve_in_home(const Root *root, const Plan *plan, GError **error)
{
    for (guint i = 0; i < plan->mounts->len; i++) {
        const PlanMount *mount = plan->mounts->pdata[i];
        bool is_dir = mount->kind == MOUNT_TMPFS;

        if ((!is_dir && mount->kind != MOUNT_SOCKET && mount->kind != MOUNT_TEXT) ||
            policy_see(plan->policy, mount->target, is_dir).source != POLICY_FROM_HOME)
            continue;
        g_auto(Fd) target = mountpoint_open(&root->points, mount->target, is_dir);
        if (target < 0 ||
            (mount->kind == MOUNT_SOCKET && !mountpoint_copy_modes(&root->points, mount->target)))
            return text_fail_errno(error, "make room for %s in the private home", mount->target);
    }
    return true;
}

/* The view would show a directory such as ~/.gnupg, on the way to a grant, as open to all. */
static bool keep_homes_dirs_closed(const Root *root, const Plan *plan, GError **error)
{
    const GPtrArray *trees = policy_trees(plan->policy);

    for (guint i = 0; i < trees->len; i++) {
        const char *path = ((const PolicyTree *)trees->pdata[i])->path;
        g_autofree char *dir = g_path_get_dirname(path);
        struct stat st;

        if (plan_is_private(plan, dir) && stat(dir, &st) == 0 &&
            !(st.st_mode & (S_IRWXG | S_IRWXO)) && !mountpoint_copy_modes(&root->points, path))
            return text_fail_errno(error, "make %s in the private home", dir);
    }
    return true;
}

static bool stage_tree(const Root *root, int tree, const char *name)
{
    return mkdirat(root->stage, name, 0700) == 0 && tree_attach(tree, root->stage, name);
}

static bool set_stage(Root *root)
{
    root->stage = tree_new_tmpfs("700");
    if (!tree_attach(root->stage, AT_FDCWD, ROOT_STAGE) || !stage_tree(root, root->view, "view"))
        return false;
    root->points.root = tree_new_tmpfs("755");
    return root->points.root >= 0 && stage_tree(root, root->points.root, "root") &&
           mountpoint_adopt(&root->points, root->points.root);
}

static bool seal_links(const Root *root, const Plan *plan)
{
    for (guint i = 0; i < plan->mounts->len; i++) {
        const PlanMount *mount = plan->mounts->pdata[i];
        g_auto(Fd) dir = mount->kind == MOUNT_LINKS
                             ? open_beneath(root->points.root, mount->target + 1, O_PATH, 0)
                             : -1;

        if (mount->kind == MOUNT_LINKS && !tree_seal(dir))
            return false;
    }
    return true;
}

/* Where one cannot be made, as for a symlink that a run has left, the view serves the same files.
 */
static void bind_shortcuts(const Root *root, const Plan *plan)
{
    g_autoptr(GPtrArray) shortcuts = shortcuts_list(plan);

    for (guint i = 0; i < shortcuts->len; i++) {
        const PlanMount *mount = shortcuts->pdata[i];
        g_auto(Fd) source = open_real(mount->source, O_PATH | O_DIRECTORY);
        g_auto(Fd) target =
            open_beneath(root->points.root, mount->target + 1, O_PATH | O_DIRECTORY, 0);
        g_auto(Fd) tree =
            source < 0 || target < 0
                ? -1
                : tree_bind(source, "", mount->kind == MOUNT_BIND ? TREE_PLAIN : TREE_READ_ONLY);

        tree_attach(tree, target, "");
    }
}

/* Pivoting onto "." stacks the old root on the new one, from where it is taken off. */
static bool pivot(int root)
{
    return fchdir(root) == 0 && syscall(SYS_pivot_root, ".", ".") == 0 &&
           umount2(".", MNT_DETACH) == 0 && chdir("/") == 0;
}

bool root_enter(const Plan *plan, int view, const char *terminal, GError **error)
{
    g_auto(Root) root = {
        .workspace = plan->workspace,
        .stage = -1,
        .view = view,
        .points = {.root = -1, .own = g_array_new(FALSE, FALSE, sizeof(guint64))},
        .terminal = terminal,
    };
    struct statx st;

    if (!set_stage(&root))
        return text_fail_errno(error, "mount a tmpfs for the sandbox's root");
    for (guint i = 0; i < plan->mounts->len; i++) {
        const PlanMount *mount = plan->mounts->pdata[i];

        if (!make_mount(&root, mount, error) ||
            (mount->kind == MOUNT_BIND &&
             !(reserve_in_home(&root, plan, error) && keep_homes_dirs_closed(&root, plan, error))))
            return false;
    }
    /* The view's root belongs to an unmapped uid 0, and refuses creates, until its first stat. */
    if (statx(view, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &st) < 0)
        return text_fail_errno(error, "reach the view's server");
    bind_shortcuts(&root, plan);
    return (seal_links(&root, plan) && pivot(root.points.root)) ||
           text_fail_errno(error, "move into the sandbox's root");
}

bool root_seal(GError **error)
{
    g_auto(Fd) root = open("/", O_PATH | O_CLOEXEC);

    return tree_seal(root) || text_fail_errno(error, "make the sandbox's root read-only");
}

/* Keeps no descriptor of the connection, so that the server's death ends it. */
Fd root_mount_view(int server, GError **error)
{
    static const char *const proc_options[] = {"source", "proc", "subset", "pid", NULL};
    g_auto(Fd) channel = server;
    g_auto(Fd) fuse = -1;
    g_auto(Fd) view = tree_new_fuse(&fuse, error);
    g_auto(Fd) spare = view < 0 ? -1 : tree_open_fuse_device(error);
    g_auto(Fd) proc = tree_new("proc", proc_options, TREE_READ_ONLY | MOUNT_ATTR_NOEXEC);
    const int fds[] = {fuse, spare, view, proc};

    if (spare < 0 || !channel_send_fds(channel, MESSAGE_VIEW, 0, fds, proc < 0 ? 3 : 4, error))
        return -1;
    return g_steal_fd(&view);
}

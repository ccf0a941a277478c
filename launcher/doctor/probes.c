#include "launcher/doctor/probes.h"

#include <linux/magic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "launcher/keeper/fusermount.h"
#include "launcher/net/uplink.h"
#include "launcher/sandbox/landlock.h"
#include "launcher/sandbox/namespaces.h"
#include "launcher/sandbox/process.h"
#include "launcher/sandbox/tree.h"
#include "launcher/store/store.h"

#define ENOUGH_WATCHES 65536
#define ENOUGH_FILES 8192

typedef bool (*Trial)(int channel, GError **error);

/* Settings that keep user namespaces from an ordinary program. */
static const struct {
    const char *path;
    long blocking_value;
    const char *fix;
} namespace_switches[] = {
    {"/proc/sys/user/max_user_namespaces", 0, "sudo sysctl user.max_user_namespaces=15000"},
    {"/proc/sys/kernel/unprivileged_userns_clone", 0,
     "sudo sysctl kernel.unprivileged_userns_clone=1"},
    {"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", 1,
     "AppArmor restricts them: install wsfs's .deb, which has a profile for /usr/bin/wsfs, or "
     "sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"},
};

G_GNUC_PRINTF(3, 4)
static Finding found(ProbeVerdict verdict, const char *fix, const char *format, ...)
{
    Finding finding = {.verdict = verdict, .fix = fix};
    va_list args;

    va_start(args, format);
    finding.detail = g_strdup_vprintf(format, args);
    va_end(args);
    return finding;
}

/* Runs `trial` in namespaces like a sandbox's. `answer` is the first message that it sends. */
static bool try_in_namespaces(Trial trial, Message *answer, GError **error)
{
    g_auto(Fd) ours = -1;
    g_auto(Fd) theirs = -1;
    uid_t uid = geteuid();
    gid_t gid = getegid();

    pid_t pid = channel_open(&ours, &theirs, error) ? namespaces_fork(true, error) : -1;
    if (pid < 0)
        return false;
    if (pid == 0) {
        if (namespaces_map_ids(uid, gid, error) && trial(theirs, error))
            channel_send(theirs, MESSAGE_EXITED, 0);
        else
            channel_send_error(theirs, *error);
        _exit(0);
    }
    fd_clear(&theirs);
    bool answered = channel_receive(ours, answer);
    waitpid(pid, NULL, 0);
    return (answered && answer->kind != MESSAGE_FAILED) ||
           text_fail(error, "%s", answered ? answer->text : "the trial was killed");
}

static bool try_tmpfs(G_GNUC_UNUSED int channel, GError **error)
{
    g_auto(Fd) tree = tree_new_tmpfs("700");

    return tree >= 0 || text_fail_errno(error, "mount a tmpfs in a user namespace");
}

static bool try_sandbox(G_GNUC_UNUSED int channel, GError **error)
{
    static const char *const no_options[] = {NULL};
    g_auto(Fd) proc = tree_new("proc", no_options, TREE_PLAIN | MOUNT_ATTR_NOEXEC);

    if (proc < 0)
        return text_fail_errno(error, "mount a new /proc");
    g_auto(Fd) fuse = -1;
    g_auto(Fd) view = tree_new_fuse(&fuse, error);
    return view >= 0 && process_drop_privileges(error) && process_filter(FILTER_COMMAND, error);
}

static bool try_network(int channel, GError **error)
{
    return namespaces_set_up_network(error) && namespaces_send_uplink(channel, error);
}

static Finding probe_kernel(void)
{
    struct utsname system = {0};

    if (uname(&system) < 0 || strverscmp(system.release, "5.15") < 0)
        return found(PROBE_FAILED, "use Linux 5.15 or later", "Linux %s", system.release);
    return found(PROBE_OK, NULL, "Linux %s", system.release);
}

static Finding probe_fuse(void)
{
    g_autoptr(GError) error = NULL;
    g_auto(Fd) device = tree_open_fuse_device(&error);

    if (device >= 0)
        return found(PROBE_OK, NULL, "/dev/fuse can be opened");
    return found(
        PROBE_FAILED,
        error->code == EACCES
            ? "sudo chmod 666 /dev/fuse, the mode that distributions give it"
            : "sudo modprobe fuse; give a container the device, as with --device /dev/fuse",
        "%s", error->message);
}

static Finding probe_namespaces(void)
{
    g_autoptr(GError) error = NULL;

    if (try_in_namespaces(try_tmpfs, &(Message){0}, &error))
        return found(PROBE_OK, NULL, "can be made, and can mount");
    for (size_t i = 0; i < G_N_ELEMENTS(namespace_switches); i++)
        if (process_read_setting(namespace_switches[i].path, -1) ==
            namespace_switches[i].blocking_value)
            return found(PROBE_FAILED, namespace_switches[i].fix, "%s", error->message);
    return found(PROBE_FAILED,
                 "run wsfs outside any chroot or sandbox; give a container a seccomp and AppArmor "
                 "profile that allows user namespaces",
                 "%s", error->message);
}

static Finding probe_sandbox(void)
{
    g_autoptr(GError) error = NULL;

    if (try_in_namespaces(try_sandbox, &(Message){0}, &error))
        return found(PROBE_OK, NULL, "/proc, FUSE and seccomp work in a user namespace");
    return found(PROBE_FAILED,
                 "mend what failed above; in a container, leave /proc unmasked, as with "
                 "--security-opt systempaths=unconfined",
                 "%s", error->message);
}

static Finding probe_network(void)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *here = g_get_current_dir();
    g_auto(Message) device = {0};
    g_autoptr(Uplink) uplink = try_in_namespaces(try_network, &device, &error)
                                   ? uplink_new(&device, false, here, &error)
                                   : NULL;
    const char *program = uplink ? uplink_try(uplink, &error) : NULL;

    if (program)
        return found(PROBE_OK, NULL, "%s runs, and /dev/net/tun works", program);
    return found(PROBE_FAILED,
                 "install the passt package; sudo chmod 666 /dev/net/tun, the mode that "
                 "distributions give it; give a container --device /dev/net/tun",
                 "%s", error->message);
}

static Finding probe_landlock(void)
{
    static const char *const upgrade = "use Linux 6.12 or later; until then --net none or "
                                       "--allow-host keeps abstract sockets out of reach";
    static const char *const sockets = "the host's abstract sockets, such as X11's, can be reached";
    int abi = landlock_abi();

    if (abi >= LANDLOCK_ABI_SCOPES)
        return found(PROBE_OK, NULL,
                     "ABI %d: confines the server, and keeps the host's abstract sockets away%s",
                     abi,
                     abi < LANDLOCK_ABI_SOCKETS ? ", but not socket files in plain binds" : "");
    if (abi >= LANDLOCK_ABI_FILES)
        return found(PROBE_WARNING, upgrade, "ABI %d: confines the server, but %s", abi, sockets);
    if (abi > 0)
        return found(PROBE_WARNING, upgrade,
                     "ABI %d would break renames, so only seccomp confines the server, and %s", abi,
                     sockets);
    return found(PROBE_WARNING, "add landlock to the kernel's lsm= parameter",
                 "not available: only seccomp confines the server, and %s", sockets);
}

static Finding probe_watches(void)
{
    long limit = process_read_setting("/proc/sys/fs/inotify/max_user_watches", 0);
    g_auto(Fd) instance = inotify_init1(IN_CLOEXEC);

    if (instance < 0)
        return found(PROBE_WARNING, "sudo sysctl fs.inotify.max_user_instances=1024",
                     "no inotify instance is left, so the view caches only briefly");
    if (limit < ENOUGH_WATCHES)
        return found(PROBE_WARNING, "sudo sysctl fs.inotify.max_user_watches=524288",
                     "a run watches up to %ld directories, and caches the rest only briefly",
                     limit / 2);
    return found(PROBE_OK, NULL, "a run watches up to %ld directories", limit / 2);
}

/* The server holds each file that any process of the sandbox has open. */
static Finding probe_open_files(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    bool enough = limit.rlim_max >= ENOUGH_FILES;
    return found(enough ? PROBE_OK : PROBE_WARNING,
                 enough
                     ? NULL
                     : "raise the hard limit, `ulimit -Hn`: nofile in /etc/security/limits.conf, "
                       "LimitNOFILE= for a service, --ulimit nofile= for a container",
                 "the processes of a run share about %ju open files", (uintmax_t)limit.rlim_max);
}

/* Also for a path that is yet to be made. */
static bool is_on_nfs(const char *path)
{
    g_autofree char *existing = g_strdup(path);
    struct statfs st = {0};

    for (char *slash; statfs(existing, &st) < 0 && (slash = strrchr(existing, '/'));)
        *slash = '\0';
    return st.f_type == NFS_SUPER_MAGIC;
}

static Finding probe_nfs(void)
{
    g_autoptr(GError) error = NULL;
    StorePaths paths = {0};
    g_autofree char *here = g_get_current_dir();

    if (!store_paths_init(&paths, &error))
        return found(PROBE_FAILED, "check HOME, XDG_DATA_HOME and WSFS_HOME", "%s", error->message);
    if (is_on_nfs(paths.data_dir))
        return found(PROBE_WARNING, "set WSFS_HOME to a directory on a local disk",
                     "the store is on NFS, which works, but makes starts and private homes slower");
    if (is_on_nfs(here))
        return found(PROBE_WARNING, "use --native for build output, or a local disk",
                     "%s is on NFS: other machines' changes show after a short timeout", here);
    return found(PROBE_OK, NULL, "neither the store nor this directory is on NFS");
}

static Finding probe_path(void)
{
    g_autoptr(Workspace) workspace = store_resolve(NULL, NULL, STORE_PREVIEW, NULL);
    g_auto(GStrv) dirs = g_strsplit(g_getenv("PATH") ? g_getenv("PATH") : "", ":", 0);

    for (char **dir = dirs; *dir; dir++) {
        g_autofree char *real = realpath(*dir, NULL);

        if (g_strcmp0(real, "/usr/bin") == 0)
            break;
        if (**dir != '/' || (workspace && path_below(real ? real : *dir, workspace->project)))
            return found(PROBE_WARNING, "move it to the end of PATH",
                         "a sandbox can write to %s, where a program would shadow the system's",
                         **dir ? *dir : ".");
    }
    return found(PROBE_OK, NULL, "no directory of this workspace comes before the system's");
}

static Finding probe_fusermount(void)
{
    const char *program = fusermount_program();

    if (!program)
        return found(PROBE_WARNING, "install the fuse3 package",
                     "not found; only `wsfs mount` needs it");
    return found(PROBE_OK, NULL, "%s", program);
}

const Probe probes[] = {
    {"kernel", probe_kernel},
    {"fuse", probe_fuse},
    {"user-namespaces", probe_namespaces},
    {"sandbox", probe_sandbox},
    {"network", probe_network},
    {"landlock", probe_landlock},
    {"watches", probe_watches},
    {"open-files", probe_open_files},
    {"nfs", probe_nfs},
    {"path", probe_path},
    {"fusermount3", probe_fusermount},
    {0},
};

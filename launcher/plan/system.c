#include "launcher/plan/system.h"

#include <grp.h>
#include <link.h>
#include <pwd.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/plan/declared.h"
#include "launcher/plan/mounts.h"
#include "launcher/plan/seeds.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define COPY_LIMIT ((size_t)64 * 1024 * 1024)

typedef struct {
    const char *path;
    const char *reason;
} Location;

/* Read-only where they exist. By convention none holds sockets or people's files. */
static const Location SYSTEM_DIRS[] = {
    {"/usr", "programs and libraries"},
    {"/bin", "programs"},
    {"/sbin", "programs"},
    {"/lib", "libraries"},
    {"/lib32", "libraries"},
    {"/lib64", "libraries"},
    {"/libx32", "libraries"},
    {"/etc", "settings"},
    {"/opt", "add-on programs"},
    {"/nix/store", "Nix packages"},
    {"/nix/var/nix/profiles", "Nix profiles"},
    {"/run/current-system", "the NixOS profile"},
    {"/gnu/store", "Guix packages"},
    {"/var/lib/dpkg", "what is installed"},
    {"/var/lib/ca-certificates", "openSUSE's certificates"},
    {"/var/lib/texmf", "TeX formats"},
    {"/sys/devices/system", "runtimes count the processors here"},
    {"/sys/fs/cgroup", "runtimes size their heaps from this"},
};

static const Location FRESH_DIRS[] = {
    {"/tmp", "fresh"},
    {"/var/tmp", "fresh"},
    {"/run", "fresh: the host's holds sockets"},
};

/* Often symlinks into /run, beside sockets that must stay out of reach. */
static const Location LINKED_FILES[] = {
    {"/etc/resolv.conf", "DNS servers"},
    {"/etc/hosts", "host names"},
};

/* ssh wants what it includes to be root's or the user's, and an unmapped root is nobody. */
static const Location SSH_INCLUDES[] = {
    {"/etc/ssh/ssh_config.d", "ssh checks the owner"},
    {"/etc/crypto-policies/back-ends/openssh.config", "ssh checks the owner"},
};

/* Root, under any uid, owns these, and so could read them even without capabilities. */
static const char *const ROOT_SECRETS[] = {
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/krb5.keytab",
    "/etc/ssh/ssh_host_dsa_key",
    "/etc/ssh/ssh_host_ecdsa_key",
    "/etc/ssh/ssh_host_ed25519_key",
    "/etc/ssh/ssh_host_rsa_key",
    "/etc/ssl/private",
};

bool system_contains(const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(SYSTEM_DIRS); i++)
        if (path_below(path, SYSTEM_DIRS[i].path))
            return true;
    return false;
}

bool system_is_fresh(const char *path)
{
    g_autofree char *runtime = system_runtime_dir();

    for (size_t i = 0; i < G_N_ELEMENTS(FRESH_DIRS); i++)
        if (path_below(FRESH_DIRS[i].path, path))
            return true;
    return path_below(runtime, path) != NULL;
}

bool system_is_kernel(const char *path)
{
    return (path_below(path, "/dev") && !path_below(path, "/dev/shm")) ||
           path_below(path, "/proc") || path_below(path, "/sys");
}

bool system_check_home(const char *home, GError **error)
{
    static const char *const essential[] = {"/usr/bin", "/usr/lib", "/bin", "/lib", "/etc"};
    bool covers = system_is_kernel(home);

    for (size_t i = 0; i < G_N_ELEMENTS(essential); i++)
        covers |= path_below(essential[i], home) != NULL;
    return !covers || text_fail(error,
                                "put the private home at %s: it would cover the system; set HOME "
                                "to a directory of your own",
                                home);
}

bool system_grant_around_link(Plan *plan, GError **error)
{
    const char *link = plan->workspace->link;
    g_autofree char *dir = g_path_get_dirname(link);

    if (!system_contains(dir) || path_below(dir, plan->home) ||
        path_below(dir, plan->workspace->paths.data_dir) ||
        g_str_equal(dir, plan->workspace->paths.new_links_dir))
        return true;
    if (path_below(plan->home, dir))
        return text_fail(error, "serve the link %s: the home beside it would show; choose another",
                         link);
    plan_grant(plan, dir, "a system directory that holds the link");
    return true;
}

static bool is_hidden_by_rule(const Plan *plan, const char *path)
{
    PolicySight sight = policy_see(plan->policy, path, true);

    return sight.access == POLICY_HIDDEN && sight.rule->verb == RULE_HIDE;
}

static void want_system_dirs(const Plan *plan, GPtrArray *wanted)
{
    for (size_t i = 0; i < G_N_ELEMENTS(SYSTEM_DIRS); i++) {
        const Location *dir = &SYSTEM_DIRS[i];

        if (access(dir->path, X_OK) != 0)
            continue;
        g_autofree char *real = mounts_add_symlinks(wanted, dir->path, dir->reason);
        if (strcmp(real, "/") != 0 && !path_below(real, plan->home))
            mounts_add(wanted, MOUNT_SYSTEM, real, real, dir->reason);
    }
}

GStrv system_real_dirs(const Plan *plan)
{
    g_autoptr(GPtrArray) mounts = mounts_new();
    g_autoptr(GStrvBuilder) dirs = g_strv_builder_new();

    want_system_dirs(plan, mounts);
    for (guint i = 0; i < mounts->len; i++) {
        const PlanMount *mount = mounts->pdata[i];

        if (mount->kind == MOUNT_SYSTEM)
            g_strv_builder_add(dirs, mount->target);
    }
    return g_strv_builder_end(dirs);
}

/* A copy of the file, or of each file in the directory, in its own place. */
static void want_copy(const Plan *plan, GPtrArray *wanted, const char *path, const char *reason)
{
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);
    g_autoptr(GBytes) content = NULL;

    for (const char *name; dir && (name = g_dir_read_name(dir));) {
        g_autofree char *entry = g_build_filename(path, name, NULL);

        if (!g_file_test(entry, G_FILE_TEST_IS_DIR) || S_ISDIR(path_type(path, name)))
            want_copy(plan, wanted, entry, reason);
    }
    if (file_read_path(path, 0, COPY_LIMIT, &content) < 0)
        return;

    g_autofree char *real = mounts_add_symlinks(wanted, path, reason);
    if (!is_hidden_by_rule(plan, real))
        mounts_add(wanted, MOUNT_TEXT, g_bytes_get_data(content, NULL), real, reason);
}

static void want_secret_covered(const Plan *plan, GPtrArray *wanted, const char *path)
{
    const GPtrArray *trees = policy_trees(plan->policy);
    struct stat st;

    if (access(path, R_OK) != 0 || lstat(path, &st) != 0 || S_ISLNK(st.st_mode))
        return;
    for (guint i = 0; i < trees->len; i++)
        if (strcmp(((const PolicyTree *)trees->pdata[i])->path, path) == 0)
            return;
    g_autofree char *real = path_resolve("/", path);
    mounts_add(wanted, S_ISDIR(st.st_mode) ? MOUNT_TMPFS : MOUNT_TEXT,
               S_ISDIR(st.st_mode) ? NULL : "", real, "covers a secret of root's");
}

/* The file's text, ready for one more line; or NULL if it is unreadable or has an entry for `id`.
 */
static GString *read_if_lacking(const char *path, unsigned id)
{
    g_autoptr(GBytes) content = NULL;
    g_autofree char *field = g_strdup_printf(":%u:", id);

    if (file_read_path(path, 0, COPY_LIMIT, &content) < 0)
        return NULL;

    const char *text = g_bytes_get_data(content, NULL);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        const char *password = strchr(*line, ':');
        const char *number = password ? strchr(password + 1, ':') : NULL;

        if (number && **line != '#' && g_str_has_prefix(number, field))
            return NULL;
    }
    GString *file = g_string_new(text);
    if (file->len > 0 && file->str[file->len - 1] != '\n')
        g_string_append_c(file, '\n');
    return file;
}

/* sssd, nscd and LDAP are reached through sockets that the sandbox lacks, so the entry is added. */
static char *account_passwd(const char *home)
{
    GString *file = read_if_lacking("/etc/passwd", geteuid());

    if (!file)
        return NULL;
    /* ssh and others refuse to work for a uid without a name, so one is made up if need be. */
    const struct passwd *user = getpwuid(geteuid());
    g_autofree char *gecos = g_strdelimit(g_strdup(user ? user->pw_gecos : ""), ":\n", ' ');
    g_string_append_printf(file, "%s:x:%u:%u:%s:%s:%s\n", user ? user->pw_name : "user", geteuid(),
                           getegid(), gecos, strpbrk(home, ":\n") ? "/" : home,
                           user ? user->pw_shell : "/bin/sh");
    return g_string_free(file, FALSE);
}

static char *account_group(void)
{
    GString *file = read_if_lacking("/etc/group", getegid());

    if (!file)
        return NULL;
    const struct group *group = getgrgid(getegid());
    g_string_append_printf(file, "%s:x:%u:\n", group ? group->gr_name : "user", getegid());
    return g_string_free(file, FALSE);
}

static void want_text(GPtrArray *wanted, const char *path, char *owned_text, const char *reason)
{
    g_autofree char *text = owned_text;
    g_autofree char *real = text ? path_resolve("/", path) : NULL;

    if (text)
        mounts_add(wanted, MOUNT_TEXT, text, real, reason);
}

static void want_fresh(const Plan *plan, GPtrArray *wanted)
{
    g_autofree char *runtime = system_runtime_dir();
    const char *config = g_getenv("XDG_CONFIG_HOME");

    mounts_add(wanted, MOUNT_PROC, NULL, "/proc", "the sandbox's own processes");
    mounts_add(wanted, MOUNT_DEV, NULL, "/dev", "harmless devices and new terminals");
    for (size_t i = 0; i < G_N_ELEMENTS(FRESH_DIRS); i++)
        mounts_add(wanted, MOUNT_TMPFS, NULL, FRESH_DIRS[i].path, FRESH_DIRS[i].reason);
    mounts_add(wanted, MOUNT_SYMLINK, "../run", "/var/run", "the older name");
    mounts_add(wanted, MOUNT_TMPFS, NULL, runtime, "$XDG_RUNTIME_DIR");

    /* Git's user files are found through this variable, so it stays, and must be writable. */
    if (plan->mode == PLAN_SEALED || !config || config[0] != '/')
        return;
    g_autofree char *real = mounts_add_symlinks(wanted, config, "leads to $XDG_CONFIG_HOME");
    if (path_below(real, plan->home) || path_below(plan->home, real) || system_contains(real) ||
        system_is_kernel(real) || policy_see(plan->policy, real, true).access >= POLICY_RO)
        return;
    mounts_add(wanted, MOUNT_TMPFS, NULL, real, "$XDG_CONFIG_HOME");
    for (guint i = 0; plan->registries && i < plan->registries->len; i++) {
        const Seed *copy = plan->registries->pdata[i];

        if (path_below(copy->path, real) && !is_hidden_by_rule(plan, copy->path))
            mounts_add(wanted, MOUNT_TEXT, copy->text, copy->path, "a choice of registry");
    }
}

char *system_runtime_dir(void)
{
    return g_strdup_printf("/run/user/%u", geteuid());
}

/* At both of the places where a relocatable installation looks, relative to its program. */
static int want_library(struct dl_phdr_info *library, G_GNUC_UNUSED size_t size, void *wanted)
{
    static const char *const dirs[] = {PLAN_BIN_DIR, PLAN_OWN_DIR "/lib"};
    const char *path = library->dlpi_name;

    for (size_t i = 0; path[0] == '/' && !system_contains(path) && i < G_N_ELEMENTS(dirs); i++) {
        g_autofree char *target = g_strconcat(dirs[i], strrchr(path, '/'), NULL);

        mounts_add(wanted, MOUNT_SYSTEM, path, target, "a library of wsfs's");
    }
    return 0;
}

static void want_wsfs(GPtrArray *wanted)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);

    mounts_add(wanted, MOUNT_SYSTEM, self ?: "/proc/self/exe", PLAN_BIN_DIR "/wsfs", "wsfs itself");
    dl_iterate_phdr(want_library, wanted);
}

void system_want_mounts(const Plan *plan, GPtrArray *wanted)
{
    want_system_dirs(plan, wanted);
    want_fresh(plan, wanted);
    for (size_t i = 0; i < G_N_ELEMENTS(LINKED_FILES); i++) {
        g_autofree char *real =
            mounts_add_symlinks(wanted, LINKED_FILES[i].path, LINKED_FILES[i].reason);

        if (!system_contains(real))
            want_copy(plan, wanted, real, LINKED_FILES[i].reason);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(SSH_INCLUDES); i++)
        want_copy(plan, wanted, SSH_INCLUDES[i].path, SSH_INCLUDES[i].reason);
    for (size_t i = 0; i < G_N_ELEMENTS(ROOT_SECRETS); i++)
        want_secret_covered(plan, wanted, ROOT_SECRETS[i]);
    want_text(wanted, "/etc/passwd", account_passwd(plan->home), "adds a user from the network");
    want_text(wanted, "/etc/group", account_group(), "adds a group from the network");
    want_text(wanted, PLAN_MARKER, g_strconcat(plan->workspace->name, "\n", NULL),
              "marks a sandbox");

    if (plan->mode == PLAN_SEALED)
        return;
    declared_want_mounts(plan, wanted);
    want_wsfs(wanted);
}

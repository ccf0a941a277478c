#include "launcher/sandbox/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "launcher/sandbox/build-config.h"

/* What older kernel headers lack. */
#define ACCESS_REFER (1ULL << 13)
#define ACCESS_TRUNCATE (1ULL << 14)
#define ACCESS_RESOLVE_UNIX (1ULL << 16)
#define ABI_TRUNCATE 3
#define SCOPE_ABSTRACT_SOCKETS (1ULL << 0)
#define SCOPE_SIGNALS (1ULL << 1)

typedef struct {
    guint64 files;
    guint64 network;
    guint64 scopes;
} RulesetAttributes;

#define ACCESS_ALL ((ACCESS_TRUNCATE << 1) - 1)

static const guint64 grants[] = {
    [LANDLOCK_READ_FILES] = LANDLOCK_ACCESS_FS_READ_FILE,
    [LANDLOCK_READ_TREE] = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    [LANDLOCK_RUN_TREE] =
        LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_EXECUTE,
    [LANDLOCK_WRITE_FILE] =
        LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE,
    [LANDLOCK_WRITE_FILES] = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE |
                             LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_REMOVE_FILE |
                             LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_REMOVE_DIR |
                             ACCESS_REFER | ACCESS_TRUNCATE,
    [LANDLOCK_WRITE_TREE] =
        ACCESS_ALL & ~(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_MAKE_CHAR |
                       LANDLOCK_ACCESS_FS_MAKE_BLOCK),
    [LANDLOCK_MOVE] = ACCESS_REFER,
    [LANDLOCK_CONNECT] = ACCESS_RESOLVE_UNIX,
};

bool landlock_begin(Landlock *landlock, LandlockReach reach, GError **error)
{
    RulesetAttributes attributes = {0};
    int abi = landlock_abi();

    if (reach == LANDLOCK_HOST_SOCKETS && abi >= LANDLOCK_ABI_SOCKETS)
        attributes.files = ACCESS_RESOLVE_UNIX | ACCESS_REFER;
    if (reach == LANDLOCK_ALL_FILES && abi >= LANDLOCK_ABI_FILES)
        attributes.files = abi >= ABI_TRUNCATE ? ACCESS_ALL : ACCESS_ALL & ~ACCESS_TRUNCATE;
    if (abi >= LANDLOCK_ABI_SCOPES)
        attributes.scopes = SCOPE_ABSTRACT_SOCKETS | SCOPE_SIGNALS;
    *landlock = (Landlock){.ruleset = -1, .handled = attributes.files};
    if (!attributes.files && !attributes.scopes)
        return true;

    landlock->ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    return landlock->ruleset >= 0 || text_fail_errno(error, "make a Landlock ruleset");
}

void landlock_clear(Landlock *landlock)
{
    fd_clear(&landlock->ruleset);
}

bool landlock_grant(const Landlock *landlock, int dir_fd, LandlockGrant grant, GError **error)
{
    struct landlock_path_beneath_attr rule = {.allowed_access = grants[grant] & landlock->handled,
                                              .parent_fd = dir_fd};

    if (landlock->handled &&
        syscall(SYS_landlock_add_rule, landlock->ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0)
        return text_fail_errno(error, "add a Landlock rule");
    return true;
}

bool landlock_grant_path(const Landlock *landlock, const char *path, LandlockGrant grant,
                         GError **error)
{
    g_auto(Fd) fd = open(path, O_PATH | O_CLOEXEC);
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return errno != EMFILE || text_fail_errno(error, "confine a process to %s", path);
    if (!S_ISDIR(st.st_mode) && grant != LANDLOCK_WRITE_FILE)
        grant = LANDLOCK_READ_FILES;
    return landlock_grant(landlock, fd, grant, error);
}

/*
 * A rule sticks to an inode, and a file may be replaced or made later. So for anything but a
 * directory the rule goes on the nearest directory above.
 */
static bool grant_lasting(const Landlock *landlock, const char *path, bool writable, GError **error)
{
    LandlockGrant grant = writable ? LANDLOCK_WRITE_TREE : LANDLOCK_READ_TREE;
    g_autofree char *dir = g_strdup(path);
    g_auto(Fd) fd = -1;

    while ((fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0) {
        if (errno == EACCES || errno == ELOOP)
            return true; /* out of reach anyway */
        if (errno != ENOENT && errno != ENOTDIR)
            return text_fail_errno(error, "confine a process to %s", path);
        if (errno == ENOTDIR)
            grant = writable ? LANDLOCK_WRITE_FILES : LANDLOCK_READ_FILES;
        char *parent = g_path_get_dirname(dir);
        g_free(dir);
        dir = parent;
    }
    return landlock_grant(landlock, fd, grant, error);
}

bool landlock_grant_sanitizer(const Landlock *landlock, GError **error)
{
    static const char *const variables[] = {"ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"};

    if (!WSFS_SANITIZED)
        return true;

    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    if (!grant_lasting(landlock, "/proc", false, error) ||
        !grant_lasting(landlock, "/usr", false, error) ||
        (program && !grant_lasting(landlock, program, false, error)))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++) {
        const char *options = getenv(variables[i]);
        const char *option = options ? g_strrstr(options, "log_path=/") : NULL;
        const char *value = option ? strchr(option, '/') : NULL;
        g_autofree char *path = value ? g_strndup(value, strcspn(value, ": ")) : NULL;

        if (path && !grant_lasting(landlock, path, true, error))
            return false;
    }
    return true;
}

bool landlock_grant_plan(const Landlock *landlock, const Plan *plan, bool to_write, GError **error)
{
    const GPtrArray *trees = policy_trees(plan->policy);
    const GPtrArray *consulted = policy_consulted_paths(plan->policy);

    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];
        /* Patterns can open up parts of a read-only workspace, and those are not trees. */
        bool writable = tree->writable || path_below(tree->path, plan->workspace->project);

        if (!grant_lasting(landlock, tree->path, to_write && writable, error))
            return false;
    }
    for (guint i = 0; i < consulted->len; i++)
        if (!grant_lasting(landlock, consulted->pdata[i], false, error))
            return false;
    return true;
}

bool landlock_enforce(Landlock *landlock, GError **error)
{
    if (landlock->ruleset >= 0 && syscall(SYS_landlock_restrict_self, landlock->ruleset, 0) < 0)
        return text_fail_errno(error, "enforce the Landlock ruleset");
    landlock_clear(landlock);
    return true;
}

#include "launcher/sandbox/landlock.h"

#include <linux/landlock.h>
#include <sys/syscall.h>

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

bool landlock_enforce(Landlock *landlock, GError **error)
{
    if (landlock->ruleset >= 0 && syscall(SYS_landlock_restrict_self, landlock->ruleset, 0) < 0)
        return text_fail_errno(error, "enforce the Landlock ruleset");
    landlock_clear(landlock);
    return true;
}

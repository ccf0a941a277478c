/* Rules as people write them: one line of a rule file, or one option. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Limits on one rule file, and on any value but that of `env`. */
#define RULE_FILE_LIMIT ((size_t)1024 * 1024)
#define RULE_COUNT_LIMIT 10000
#define RULE_VALUE_LIMIT 4096

typedef enum {
    RULE_RO,
    RULE_RW,
    RULE_HIDE,
    RULE_HOLD,
    RULE_NATIVE,
    RULE_SOCKET,
    RULE_SSH,
    RULE_DEVICE,
    RULE_ENV,
    RULE_NET,
    RULE_ALLOW_HOST,
    RULE_FORWARD,
    RULE_PUBLISH,
    RULE_NESTED,
    RULE_CHECK,
    RULE_PROTECT_REF,
    RULE_WORKTREES,
    RULE_SIGN,
    RULE_GIT_REMOTE,
    RULE_UNDO,
    RULE_NO_UNDO,
    RULE_UNDO_LIMIT,
    RULE_NO_GUARD,
    RULE_START,
    RULE_LINKS,
    RULE_WORKTREE_DIR,
    RULE_COPY,
    RULE_SETUP,
    RULE_CACHE,
    RULE_INCLUDE,
    RULE_SEED,
    RULE_LOCK,
    RULE_PROGRAMS,
    RULE_FILE,
    RULE_GUARD,   /* built in; `value` names the guard */
    RULE_SKIPPED, /* its variable is not set; `value` has the line and says so */
} RuleVerb;

/* Who wrote a rule. */
typedef enum {
    RULE_FROM_USER, /* an option or a rule file */
    RULE_FROM_PROFILE,
    RULE_FROM_WSFS,
} RuleSource;

#define RULE_BUILT_IN "built in"
#define RULE_ALLOWED "wsfs allow" /* how the origin of such a rule starts */

typedef struct {
    RuleVerb verb;
    const char *value;  /* as written, without its comment; "" for `nested` */
    const char *origin; /* "FILE:LINE", "option", "profile claude:12" or "built in" */
    const char *reason; /* why a built-in rule or guard exists, or NULL */
    RuleSource source;
    bool liftable; /* a guard that `--no-guard VALUE` lifts */
    bool holds;    /* what it keeps from the host is held, where the workspace can hold */
    bool inferred; /* from a symlink that a run may have left: it shows no credential store */
} Rule;

/* The rules that are always there. `wsfs explain` lists git's in this order. */
typedef enum {
    GUARD_NONE,
    GUARD_GIT_WORKTREES,
    GUARD_GIT_POINTERS,
    GUARD_GIT_HOOKS,
    GUARD_GIT_CONFIG,
    GUARD_GIT_OBJECTS,
    GUARD_GIT_REFS,
    GUARD_GIT_STASH,
    GUARD_GIT_SECRETS,
    GUARD_NESTED_REPOS,
    GUARD_NO_REPOSITORY,
    GUARD_PATH,
    GUARD_PID_FILES,
    GUARD_OWN_STATE,
    GUARD_PRIVATE_STATE,
    GUARD_LINKS,
    GUARD_SCRATCH,
    GUARD_NOT_GRANTED,
    GUARD_COUNT,
} GuardId;

extern const Rule GUARDS[GUARD_COUNT];

/* Whether each guard is lifted. */
typedef struct {
    bool has[GUARD_COUNT];
} GuardSet;

/* The guard that `--no-guard NAME` lifts, or GUARD_NONE. */
GuardId rule_guard_named(const char *name);

/* Checks the value for the verb, and expands a path's ${NAME}. Errors start with the origin. */
Rule *rule_new(RuleVerb verb, const char *value, const char *origin, GError **error);
void rule_free(Rule *rule);

/* A GCopyFunc for what rule_new() has made. */
void *rule_copy(const void *rule, void *unused);

/* Reads a size such as 0, 500M or 2GiB. The units are powers of 1024. */
bool rule_parse_size(const char *value, guint64 *size);

/* The verb as written in a file and, after "--", as an option. */
const char *rule_verb_name(RuleVerb verb);

/* Whether the verb's value is a path or a pattern. */
bool rule_verb_takes_path(RuleVerb verb);

/* Whether a `protect-ref` among the rules names that ref. */
bool rule_protects_ref(const GPtrArray *rules, const char *name, bool ignore_case);

/* Where the path in a rule starts. */
typedef enum {
    ANCHOR_ROOT,      /* /x */
    ANCHOR_HOME,      /* ~ and ~/x */
    ANCHOR_CWD,       /* .. and ../x */
    ANCHOR_WORKSPACE, /* everything else */
} RuleAnchor;

RuleAnchor rule_anchor(const char *value);

/* "hide .env" or "guard git-hooks", not escaped. */
char *rule_text(const Rule *rule);

/* Append the rules of a file, or of its bytes, to `rules`, an array that frees with rule_free. */
bool rule_file_read(const char *path, GPtrArray *rules, GError **error);
bool rule_file_parse(const char *name, GBytes *content, GPtrArray *rules, GError **error);

/* The same for a shipped profile, or for the user's own in CONFIG_DIR/profiles/NAME. */
bool rule_profile_read(const char *name, const char *config_dir, GPtrArray *rules, GError **error);

/* Puts the rules of the profile that each `include` names after that line. */
bool rule_follow_includes(GPtrArray *rules, const char *config_dir, GError **error);

/* The shipped profile that a command's base name selects, or NULL. */
const char *rule_profile_for_command(const char *command);

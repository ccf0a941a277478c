/*
 * What may be seen of a path, and what may be done to it. These are all the questions that the
 * server asks. Paths are absolute host paths of any length, without symlinks, "." or "..", and need
 * not exist. Every function is thread-safe.
 */
#pragma once

#include <sys/stat.h>

#include "policy/rules/rule.h"

typedef struct Policy Policy;

/* The server's temporary files begin with this. No view shows such a name or lets it be made. */
#define POLICY_SCRATCH_PREFIX ".wsfs-scratch-"

/* The largest file whose content is judged or replaced. */
#define POLICY_CONTENT_LIMIT ((size_t)1024 * 1024)

/* The same for a git index: some ten million entries. */
#define POLICY_INDEX_LIMIT ((size_t)1024 * 1024 * 1024)

typedef enum {
    POLICY_HIDDEN,   /* absent: hidden by a rule, or not granted */
    POLICY_ANCESTOR, /* a directory on the way to a grant; it lists only policy_added_names() */
    POLICY_RO,
    POLICY_RW,
} PolicyAccess;

/* Where a path's content comes from. It never depends on `is_dir`. */
typedef enum {
    POLICY_FROM_HOST,
    POLICY_FROM_HOME, /* the same place in the private home: not granted, but below the home */
    POLICY_FROM_SHOWN /* the host, unless policy_shown_content() has something else to show */
} PolicySource;

typedef enum {
    POLICY_CACHE_WATCHED, /* until a watch or a timeout says otherwise */
    POLICY_CACHE_PRESENT, /* git's object store: a file that exists, but no absence or listing */
    POLICY_CACHE_NEVER,   /* git's mutable metadata */
} PolicyCache;

typedef struct {
    PolicyAccess access; /* by the rules and the guards that go by name; policy_decide() is final */
    PolicySource source;
    PolicyCache cache;
    bool in_git_dir;  /* by its name */
    const Rule *rule; /* never NULL; lives as long as the policy */
} PolicySight;

/*
 * Asked for every name looked up or listed, so it is quick. It touches the disk only for a name
 * like that of a temporary file beside a file that is granted alone.
 *
 * A passage is a directory whatever the host has there: the workspace's own link is an empty one.
 * When the policy has a private home, the home and each name below it that no rule grants or hides
 * is POLICY_RW from POLICY_FROM_HOME, and a passage there is POLICY_ANCESTOR from POLICY_FROM_HOME:
 * it lists the private directory as well as its added names. The launcher puts such a directory in
 * place when a file in it is granted rw, so that the file can be saved by rename.
 */
PolicySight policy_see(const Policy *policy, const char *path, bool is_dir);

/* Names to list in `dir` whether or not its backing directory has them; NULL for none. */
GStrv policy_added_names(const Policy *policy, const char *dir);

/*
 * For a POLICY_FROM_SHOWN path that is a regular file (`stored` is its content) or absent (NULL):
 * the content to show, or NULL to show what the host has.
 */
GBytes *policy_shown_content(const Policy *policy, const char *path, GBytes *stored);

typedef enum {
    POLICY_CREATE,     /* a new name of any type */
    POLICY_WRITE,      /* open for writing, or truncate */
    POLICY_ATTRIBUTES, /* mode, owner, times, xattrs */
    POLICY_REMOVE,     /* unlink or rmdir */
    POLICY_LINK,       /* `to` becomes another name of `path` */
    POLICY_RENAME,     /* `path` becomes `to` and replaces whatever is there */
    POLICY_CARRY,      /* `path` becomes `to` because a directory above it is renamed */
} PolicyOp;

typedef struct {
    PolicyOp op;
    mode_t type; /* the S_IFMT bits of `path` */
    const char *path;
    const char *to;
    const char *link_text; /* what a symlink made by POLICY_CREATE reads */
} PolicyChange;

/* How a regular file's content is to be checked with policy_validate(). */
typedef enum {
    VALIDATE_NOTHING,
    VALIDATE_CONTENT, /* the whole content, before any of it reaches the host */
    VALIDATE_INDEX,   /* a git index or its draft, when it is renamed or read; see fs/validated.h */
    VALIDATE_INDEX_IN_PLACE, /* the same, and at each close: no rename will follow */
} PolicyValidation;

typedef struct {
    int error; /* 0 allows; else the positive errno to answer */
    PolicyValidation validation;
    const Rule *rule; /* never NULL; lives as long as the policy */
    char detail[160]; /* for the log, such as the config key; often empty */
    /* From policy_validate() alone: in place, the file may only grow, or a reader could see a
     * mixture.
     */
    bool append_only;
    /* From policy_validate() alone, or NULL: what to store in place of `after`. The caller unrefs.
     */
    GBytes *replacement;
} PolicyDecision;

/*
 * The one answer to "may this be changed?". It may read git's metadata from disk.
 *
 * `judged` is for regular files. After POLICY_CREATE (the file starts empty) or POLICY_WRITE, the
 * server judges the whole content that each write would give before any of it reaches the host, and
 * truncation at open waits for the first accepted write. After POLICY_RENAME it judges the source's
 * bytes for `to` and publishes a fresh copy. After any other operation `judged` is a refusal.
 */
PolicyDecision policy_decide(const Policy *policy, const PolicyChange *change);

/* Tells the policy of a change that was allowed and has been made. */
void policy_commit(const Policy *policy, const PolicyChange *change);

/* Whether a directory rename that was allowed also needs POLICY_CARRY for everything below it. */
bool policy_must_walk(const Policy *policy, const char *from, const char *to);

/* Whether `path` may go from `before` (NULL when absent) to `after`. */
PolicyDecision policy_validate(const Policy *policy, const char *path, GBytes *before,
                               GBytes *after);

/* The option that would allow what `rule` refused at `path`, such as "--rw /srv/x"; or NULL. */
char *policy_remedy(const Policy *policy, const Rule *rule, const char *path);

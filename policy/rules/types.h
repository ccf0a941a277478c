/* The plain types in the questions and answers of policy/policy.h. */
#pragma once

#include <sys/stat.h>

#include "policy/rules/rule.h"

/* The server's temporary files begin with this. No view shows such a name or lets it be made. */
#define POLICY_SCRATCH_PREFIX ".wsfs-scratch-"

/* The largest file whose content is validated or replaced. */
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

/* For how long the kernel may keep what it has learnt of a path. */
typedef enum {
    POLICY_CACHE_WATCHED, /* until a watch or a timeout says otherwise */
    POLICY_CACHE_PRESENT, /* git's object store: a file that exists, but no absence or listing */
    POLICY_CACHE_AT_REST, /* a ref: the same, if a watch sees it and it has not just changed */
    POLICY_CACHE_NEVER,   /* where a stale answer could lose an update */
} PolicyCache;

typedef struct {
    PolicyAccess access; /* by the rules and the guards that go by name; policy_decide() is final */
    PolicySource source;
    PolicyCache cache;
    bool in_git_dir;  /* by its name */
    const Rule *rule; /* never NULL; lives as long as the policy */
} PolicySight;

/* What undo does with a file. */
typedef enum {
    UNDO_FILE,     /* as with any other */
    UNDO_NEVER,    /* git's drafts and caches, what is never removed, and what goes by value */
    UNDO_LOCK,     /* one of git's locks */
    UNDO_INDEX,    /* a file, unless git has only refreshed it */
    UNDO_ADDITIVE, /* once it is missing, the version that was removed is put back */
} UndoClass;

typedef struct {
    UndoClass file;
    bool has_refs;  /* before it changes, policy_ref_changes() has to be asked */
    bool is_reflog; /* but not before an append */
} PolicyUndo;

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
    mode_t withdrawn;      /* the permission bits that POLICY_ATTRIBUTES takes away */
    bool to_was_free;      /* for policy_commit(): a rename replaced nothing */
} PolicyChange;

#define POLICY_DETAIL_SIZE 160

typedef struct {
    int error;   /* 0 allows; else the positive errno to answer */
    bool hold;   /* or, in place of that error, make the change where the host does not see it */
    bool spares; /* the name keeps what it has, or lacks; the call succeeds, and a source goes */
    const Rule *rule;                /* never NULL; lives as long as the policy */
    char detail[POLICY_DETAIL_SIZE]; /* for the log, such as the config key; often empty */

    /* From policy_decide(), about the regular file that the path, or the new name, will have: */
    bool validated;     /* the host gets only content that has passed policy_validate() */
    bool awaits_rename; /* but for a lock, which stays empty there until it is renamed */
    bool is_config;     /* it is read as git's config, and so can be held by key */

    /* From policy_validate(): what to store in place of `after`, or NULL. The caller unrefs it. */
    GBytes *replacement;
} PolicyDecision;

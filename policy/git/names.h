/* The one table of the names in a git directory: what each is to the guards, the cache and undo. */
#pragma once

#include "policy/rules/types.h"

typedef enum {
    GIT_OUTSIDE, /* not in a git directory */
    GIT_DATA,    /* objects, refs and all else that git only reads as data */
    GIT_SCRATCH, /* another tool's, where git never looks */
    GIT_DIR,
    GIT_FRAME, /* a directory that guarded names, or the repository's validity, depend on */
    GIT_HEAD,
    GIT_CONFIG,
    GIT_CONFIG_OR_REF, /* below modules/, a branch called "config" cannot be told from a config */
    GIT_CONFIG_LOCK,
    GIT_INDEX, /* or the shared part of a split one */
    GIT_INDEX_OR_REF,
    GIT_INDEX_DRAFT, /* where git writes an index that it then renames, or reads again */
    GIT_LOCK_TOKEN,  /* a second name of a lock, through which nothing can be changed */
    GIT_ALTERNATES,  /* or its lock */
    GIT_FILE,        /* a `.git` that is no directory */
    GIT_POINTER,     /* any other file that makes git look elsewhere */
    GIT_RERERE,      /* MERGE_RR or its lock: paths that git opens unchecked */
    GIT_GC_PID,
    GIT_SETTING,   /* a setting that is a file of its own */
    GIT_MIGRATION, /* of the refs to another format */
    GIT_HOOK,
    GIT_SAMPLE,
    GIT_FOREIGN, /* the state of another worktree, or the registration of any */
    /* With the rule `worktrees`: */
    GIT_ENTRIES,       /* worktrees/, or a name in it that is not this workspace's */
    GIT_ENTRY,         /* one that is */
    GIT_ENTRY_POINTER, /* its `gitdir` or `commondir` */
} GitRole;

/* Among the objects and refs. */
typedef enum {
    ITEM_NONE,
    ITEM_OBJECT, /* a loose one, or one of LFS */
    ITEM_PACK,   /* or its index or reverse index. Git reads them under a temporary name too */
    ITEM_OBJECT_DIR,
    ITEM_CACHE,    /* git can do without it, but believes it: a commit graph, a bitmap */
    ITEM_PROMISOR, /* says that what a pack lacks can be fetched */
    ITEM_KEEP,     /* keeps git from repacking a pack */
    ITEM_REF,      /* a loose one */
    ITEM_REFLOG,
    ITEM_PACKED_REFS,
    ITEM_TABLE_LIST,
    ITEM_TABLE,
    ITEM_SHALLOW,
    ITEM_LOCK,       /* of one of these, or the draft of packed-refs */
    ITEM_OTHER_LOCK, /* of HEAD, the index or a config */
} GitItemKind;

typedef struct {
    const char *glob; /* a star also stands for slashes */
    GitRole role;
    GitRole among_refs; /* the role where the name may as well be that of a submodule's branch */
    PolicyCache cache;
    GitItemKind item;
    UndoClass undo;        /* in the workspace's repository */
    UndoClass undo_nested; /* in any other */
} GitName;

/* The row for a name below a git directory. Never NULL. */
const GitName *git_name_find(const char *name);

/* Case is ignored, as the filesystem may ignore it. */
bool git_name_matches(const char *name, const char *glob);

/* Whether a linked worktree writes that data in the common dir. The rest is the main checkout's. */
bool git_name_is_shared(const char *name);

/* The names of the hooks that git runs, ending with NULL. */
extern const char *const git_hook_names[];
bool git_name_is_hook(const char *name);

/*
 * The names that some chosen steps have changed, as a tree.
 *
 * A name is a slot in a directory, so a rename changes two slots and carries a whole subtree. A
 * slot has the version that is there now, and a span for each stretch in which only chosen steps
 * changed it. Whatever lies between two spans is someone else's work. Versions within a span are
 * forgotten, so the tree grows with the names and not with the changes.
 */
#pragma once

#include "fs/history/log.h"

typedef struct Content Content;
typedef struct File File;
typedef struct Slot Slot;
typedef struct Span Span;

/* Bytes. A file that only grows keeps its Content, of which each version has the first so many. */
struct Content {
    unsigned refs;
    unsigned run, record; /* that stored it: the id for `wsfs show` */
    LogContent saved;
    guint64 inode, size; /* of the file when it was stored */
    gint64 mtime;
    Content *rest;  /* has the bytes that `saved` has skipped */
    GBytes *merged; /* or NULL */
};

/* One state of a file or directory. NULL stands for a name that is free. */
typedef struct {
    unsigned refs;
    mode_t mode;
    guint64 size, entries;
    gint64 mtime;
    char *target;
    File *file;
    Content *content; /* of a regular file */

    /* While the outcome of its change is not known: the latest mtime that it can have; else 0. */
    gint64 deadline;
    bool keeps_size; /* that change is only to its attributes */
    bool is_chosen;  /* a chosen step made it */
    bool is_mixed;   /* someone else has changed the file since the tree has known it */
} Version;

/* An inode. */
struct File {
    guint64 inode, device;
    unsigned uses, links;
    Version *current;
    Version *first; /* with several links: before the chosen steps that led to `current` */
    GSList *names;  /* of Slot */
    GSList *former; /* of Slot: the last name that it lost; with several links, all of them */
    Slot *origin;   /* from which a chosen step has moved it, or NULL */
    bool is_linked; /* it has had several links */

    /* Of a directory. */
    GHashTable *slots;
    bool is_chosen;     /* a chosen step has been there */
    bool in_doubt;      /* a run was killed as it moved it */
    bool is_unlocked;   /* undo has added to its mode, and has to set it again */
    bool has_strangers; /* the disk has names in it that have no slot */
};

struct Span {
    Version *before, *after;
    Span *earlier;
    bool in_doubt;    /* the run was killed, and it may not have happened */
    bool begins_held; /* `before` was the host's */
};

typedef enum {
    VERDICT_NONE,   /* it is not to be taken back */
    VERDICT_CLEAN,  /* `want` is without all that the chosen steps did */
    VERDICT_MERGED, /* so, and it has what others did */
    VERDICT_FORCED, /* so, at the price of what others did */
    VERDICT_KEPT,   /* what others did is in the way */
    VERDICT_FAILED,
} Verdict;

struct Slot {
    File *dir; /* NULL for a root */
    Version *now;
    Span *spans;      /* the latest first */
    File *home;       /* the directory that the chosen steps have known here */
    unsigned pins;    /* the `former` lists that have it */
    unsigned top;     /* see LogRecord */
    guint8 flags;     /* of LogFlags */
    bool is_held;     /* it is about the held version of its path */
    bool begins_held; /* its next change is the first that is held */
    bool is_still_held;

    /* See revert.h. */
    guint8 verdict; /* a Verdict */
    Version *want;
    const char *reason; /* interned */

    char name[];
};

typedef struct {
    Slot *host, *held; /* the two roots */
    Version *unheld;   /* at a held slot: the view shows the host's */
    GHashTable *inodes;
    GPtrArray *dirs; /* of Version: keeps every directory, also those that have gone */
} Tree;

Tree *slot_tree_new(void);
void slot_tree_free(Tree *tree);

/* The slot of an absolute path, or NULL. */
Slot *tree_find(Slot *root, const char *path);

/* The same, made if need be; then all names above it are directories. `is_chosen`: who asks. */
Slot *tree_reach(Tree *tree, Slot *root, const char *path, bool is_chosen);

Slot *tree_child(File *dir, const char *name);

/* Frees the slot if it has nothing to tell. */
void tree_tidy(Slot *slot);

/* Of Slot: those in a directory, by name. */
GPtrArray *tree_children(const File *dir);

/* Of Slot: every one below `root`, each directory's before those in it. */
typedef const Version *(*TreeSide)(const Slot *slot);
GPtrArray *tree_walk(Slot *root, TreeSide side);
const Version *slot_now(const Slot *slot);

/* Of Slot: all that there are, by path as far as they have one; the host's first. */
GPtrArray *tree_slots(const Tree *tree);

/* A version of `file`, or with NULL of a new file. It lives while a slot or a span has it. */
Version *version_new(Tree *tree, File *file, mode_t mode);
void version_set(Tree *tree, Version **holder, Version *version);

Content *content_new(void);
Content *content_ref(Content *content);
void content_unref(Content *content);

/* Gives the file another inode number. */
void file_number(Tree *tree, File *file, guint64 device, guint64 inode);
void file_set_current(File *file, Version *version);
void file_set_first(File *file, Version *version);

/* The name that it has, or had last; or NULL. */
Slot *file_place(const File *file);

/* Only changes the slot. */
void slot_set(Tree *tree, Slot *slot, Version *version);

/* The same for a change that is no rename: what was in a directory goes with it. */
void slot_replace(Tree *tree, Slot *slot, Version *version);

/*
 * Makes the slot hold a directory. With `adopts`, one that others have put in the place of the one
 * that the chosen steps knew counts as that one.
 */
Version *slot_enter(Tree *tree, Slot *slot, bool adopts);

/* Whether it has a path now. */
bool slot_is_reachable(const Slot *slot);

/* Its path now, or when it last had one; and its path before the chosen steps moved anything. */
char *slot_path(const Slot *slot);
char *slot_first_path(const Slot *slot);

/* The earliest; NULL if it has none. */
Span *slot_first_span(const Slot *slot);

static inline bool version_is_dir(const Version *version)
{
    return version && S_ISDIR(version->mode);
}

static inline bool version_is_regular(const Version *version)
{
    return version && S_ISREG(version->mode);
}

static inline File *version_file(const Version *version)
{
    return version ? version->file : NULL;
}

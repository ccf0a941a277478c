/*
 * What a path is among the objects and refs that a run shares with others: those of the workspace's
 * repository, and of each repository in a grant that the run has not made. Submodules and the
 * repositories in the workspace are the run's own, and have no such items.
 */
#pragma once

#include "policy/git/discovery.h"

typedef enum {
    ITEM_NONE,
    ITEM_OBJECT,   /* a loose object, a pack, its index, or an object of LFS */
    ITEM_PROMISOR, /* says that what a pack lacks can be fetched */
    ITEM_KEEP,     /* keeps git from repacking a pack */
    ITEM_REF,      /* a loose one */
    ITEM_REFLOG,
    ITEM_PACKED_REFS,
    ITEM_TABLE_LIST,
    ITEM_TABLE,
    ITEM_SHALLOW,
    ITEM_LOCK, /* of one of these, or the draft of packed-refs */
} GitItemKind;

typedef struct {
    GitItemKind kind;
    const char *path;
    const char *name; /* the end of `path`, below the git directory */
    bool own;         /* of the workspace's repository */
} GitItem;

/* `path` may be NULL. */
GitItem git_item_find(GitDiscovery *git, const char *path);

/* The path of `name` in the item's git directory. */
char *git_item_beside(const GitItem *item, const char *name);

/* For what a directory carries: whether it goes with its whole repository, and keeps its name. */
bool git_item_moves_along(const GitItem *from, const GitItem *to);

/* Makes `decision` a refusal, and returns false. */
bool git_item_refuse(PolicyDecision *decision, GuardId guard, const char *why);

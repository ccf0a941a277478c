/*
 * The inside of a policy, for policy/ alone. Rules for a path are entries in a tree of names; the
 * patterns are an automaton. One walk down both gives the verdict on a path.
 */
#pragma once

#include "policy/git/guard.h"
#include "policy/rules/pattern.h"

typedef enum {
    EFFECT_HIDE,
    EFFECT_RO,
    EFFECT_RW,
    EFFECT_PRIVATE, /* take it from the private home */
} Effect;

typedef enum {
    REACH_ANYWHERE, /* also where nothing is granted */
    REACH_GRANTED,  /* only within what something else grants */
    REACH_TIGHTEN,  /* the same, and it neither uncovers nor makes writable */
} Reach;

/* What a rule does at one path, or wherever its pattern matches. */
typedef struct {
    const Rule *rule;
    unsigned rank; /* the higher, the later its line; 0 before all lines */
    Effect effect;
    Reach reach;
    bool firm;     /* holds against a later `ro` or `rw` on a directory above */
    bool root;     /* the workspace or a git directory: holds against a `hide` above too */
    bool dir_only; /* written with a final slash */
    bool one_file; /* a writable grant of a regular file */
} Entry;

typedef struct Node {
    struct Node *parent;
    GHashTable *children; /* a name map */
    GSList *entries;      /* by rank */
    const Entry *guard;   /* yields to no rule, here or below */
    const Entry *pin;     /* at or below: moving this name, or a symlink here, would get round it */
    const Entry *frozen;  /* this very name may be neither removed nor replaced */
    GSList *files;        /* of FileGrant, in this directory */
    GPtrArray *ways;      /* of char *: the names in it that lead to something shown; or NULL */
    bool listed;          /* among its parent's ways */
} Node;

typedef struct {
    const Entry *entry;
    char name[];
} FileGrant;

typedef struct SiblingClaims SiblingClaims;

struct Policy {
    GPtrArray *nodes; /* the first is the root */
    const Node *workspace;
    const Node *home; /* NULL without a private home */
    const Node *link;
    PatternSet *patterns;
    GPtrArray *pattern_entries; /* by rank; NULL for other rules */
    SiblingClaims *claims;
    GitGuard *git;

    const char *workspace_path;
    GPtrArray *trees, *native_trees, *sockets, *consulted, *warnings, *in_force;
    GPtrArray *rules;
    GPtrArray *memory; /* blocks that live as long as the policy */
};

/* Hands a block from g_malloc() to the policy, and returns it. */
void *table_keep(Policy *policy, void *block);

/* The node of a path, made if need be. */
Node *table_node(Policy *policy, const char *path);
void table_node_free(void *data);

/* The rules' answer for one path, and what was passed on the way to it. */
typedef struct {
    PolicyAccess access;
    PolicySource source;
    const Rule *rule;

    const Node *node;     /* NULL when no rule names this path or one below it */
    const Entry *grant;   /* the `ro` or `rw` in force, even if it is hidden; or NULL */
    const Entry *hider;   /* the `hide` in force, or NULL */
    const Entry *guard;   /* the strictest on the way, or NULL */
    const Entry *matched; /* the pattern that matches this very path, or NULL */
    const Entry *side_of; /* the file grant that this is a sibling of, or NULL */
    bool temporary;       /* such a sibling that is the run's only if the run made it */
    bool home_hidden;     /* `hider` covers the whole home */
    PatternCursor cursor;
} Verdict;

void table_walk(const Policy *policy, const char *path, bool is_dir, Verdict *verdict);
void verdict_clear(Verdict *verdict);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Verdict, verdict_clear)

/* Whether the host's own file is what is seen. */
bool verdict_shows_host(const Verdict *verdict);

/* The entry of a pattern's rank, or NULL for 0. */
const Entry *table_pattern(const Policy *policy, unsigned rank);

extern const Rule TABLE_NOT_GRANTED;
extern const Rule TABLE_LINKS;

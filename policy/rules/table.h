/*
 * The rule table. Rules for a path are entries in a tree of names; the patterns are an automaton.
 * One walk down both finds the rules in force at a path.
 */
#pragma once

#include "policy/rules/pattern.h"
#include "policy/rules/rights.h"
#include "policy/rules/sibling.h"

typedef enum {
    EFFECT_HIDE,
    EFFECT_RO,
    EFFECT_RW,
    EFFECT_PRIVATE, /* take it from the private home */
    EFFECT_UNHIDE,  /* only for a pattern: take back an earlier `hide` of that very path */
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

typedef struct RuleNode {
    struct RuleNode *parent;
    GHashTable *children; /* a name map */
    GSList *entries;      /* by rank */
    const Entry *guard;   /* yields to no rule, here or below */
    const Entry *pin;     /* at or below: moving this name, or a symlink here, would get round it */
    const Entry *frozen;  /* this very name may be neither removed nor replaced */
    GSList *files;        /* of FileGrant, in this directory */
    GPtrArray *ways;      /* of char *: the names in it that lead to something shown; or NULL */
    bool listed;          /* among its parent's ways */
    bool is_store;        /* of credentials, whether or not it is hidden */
    bool folds;           /* the directory ignores case, so `children` has folded names */
} RuleNode;

typedef struct {
    const Entry *entry;
    bool is_lock; /* shared under this very name, whether or not it exists */
    char name[];
} FileGrant;

typedef struct {
    GPtrArray *nodes; /* the first is the root */
    const RuleNode *workspace;
    const RuleNode *home; /* NULL without a private home */
    const RuleNode *link;
    PatternSet *patterns;
    GPtrArray *pattern_entries; /* by rank; NULL for other rules */
    SiblingClaims *claims;      /* NULL unless a file is granted alone */
} Table;

Table *table_new(unsigned rule_count);
void table_free(Table *table);

/* The node of a path, made if need be. */
RuleNode *table_node(Table *table, const char *path);

/* The node of a name in `dir`, or NULL. */
RuleNode *table_child(const RuleNode *dir, Name name);

/* The rules' answer for one path, and what was passed on the way to it. */
typedef struct {
    PolicyAccess access;
    PolicySource source;
    const Rule *rule;

    const RuleNode *node; /* NULL when no rule names this path or one below it */
    const Entry *grant;   /* the `ro` or `rw` in force, even if it is hidden; or NULL */
    const Entry *hider;   /* the `hide` in force, or NULL */
    const Entry *guard;   /* the strictest on the way, or NULL */
    const Entry *matched; /* the pattern that matches this very path, or NULL */
    const Entry *side_of; /* the file grant that this is a sibling of, or NULL */
    bool temporary;       /* such a sibling that is the run's only if the run made it */
    bool home_hidden;     /* `hider` covers the whole home */
    bool folds;           /* names in this directory are folded */
    PatternCursor cursor;
} Match;

void table_walk(const Table *table, const char *path, bool is_dir, Match *match);
void match_clear(Match *match);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Match, match_clear)

/* Whether the host's own file is what is seen. */
bool match_shows_host(const Match *match);

/* The entry of a pattern's rank, or NULL for 0. */
const Entry *table_pattern(const Table *table, unsigned rank);

/* What the rules withhold from a file of that type at `path`, for which `match` was found. */
void table_limit(const Table *table, const Match *match, const char *path, mode_t type,
                 Rights *rights);

/* Making a policy from rules, and what the launcher needs to know to put it in place. */
#pragma once

#include "policy/git/layout.h"
#include "policy/policy.h"

/*
 * Paths are real, but those in `own_state`, `private_state` and `path_dirs` need only be absolute.
 * Lists end with NULL or are NULL. The policy copies what it keeps.
 */
typedef struct {
    const char *workspace;
    const char *cwd;            /* where `../` in an option starts */
    const char *home;           /* what `~` means */
    bool private_home;          /* see POLICY_FROM_HOME */
    const char *link;           /* the workspace's own link; only its parent is resolved */
    char *const *links_dirs;    /* hidden whatever is granted; the first is an empty directory */
    const GitLayout *git;       /* NULL for a plain directory */
    bool hide_git;              /* leave no repository to find: `wsfs check` */
    char *const *own_state;     /* wsfs's config, state and rule files: read-only, parents pinned */
    char *const *private_state; /* other workspaces' homes, run sockets: hidden, parents pinned */
    char *const *path_dirs;     /* the caller's PATH directories that can shadow a command */
    char *const *path_names;    /* the names that cannot be made in those */
    char *const *programs;      /* wsfs's own executables, which the `path` guard covers */
    char *const *system_dirs;   /* bound read-only; to hide a name there, a tree is added */
    char *const *copied;        /* credential stores that give way to a copy in the private home */
    GPtrArray *rules;           /* of Rule, weakest first; the policy holds a reference */
} PolicySpec;

/* A path that a rule or the git layout makes visible. */
typedef struct {
    const char *path;       /* real */
    const char *as_written; /* absolute; differs from `path` when it leads through a symlink */
    bool is_dir;
    bool writable; /* it, or something in it that has no tree of its own */
    const Rule *rule;
} PolicyTree;

/*
 * Where an earlier run with these rules may have left a file or a symlink. It needs only
 * `workspace`, `cwd`, `home`, `git`, `private_state` and `rules`.
 */
GStrv policy_writable_paths(const PolicySpec *spec);

Policy *policy_new(const PolicySpec *spec, GError **error);
void policy_free(Policy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Policy, policy_free)

/* Of PolicyTree, parents first: the workspace, its git directories and every grant in force. */
const GPtrArray *policy_trees(const Policy *policy);

/* Of PolicyTree: the `native` paths. They may be missing; none covers a guard, `ro` or `hide`. */
const GPtrArray *policy_native_trees(const Policy *policy);

/* Of PolicyTree: the `socket` paths that are sockets now. */
const GPtrArray *policy_sockets(const Policy *policy);

/* Of char *: files and directories outside the trees that policy_decide() has to read. */
const GPtrArray *policy_consulted_paths(const Policy *policy);

/* Of char *: grants that were skipped, and why. */
const GPtrArray *policy_warnings(const Policy *policy);

/* The last of those about one of the spec's rules, without the rule's name; or NULL. */
const char *policy_rule_warning(const Policy *policy, const Rule *rule);

/* Of const Rule *: every rule and guard in force, weakest first. */
const GPtrArray *policy_rules(const Policy *policy);

/* Whether the real `path` is a credential store or lies in one, whatever the rules make of it. */
bool policy_is_credential(const Policy *policy, const char *path);

/* Whether a rule or a guard could treat anything in the real `dir` otherwise than `dir` itself. */
bool policy_has_rules_below(const Policy *policy, const char *dir);

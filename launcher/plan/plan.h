/* Everything about a run, settled before it starts. `explain` prints it; the sandbox obeys it. */
#pragma once

#include "launcher/plan/net.h"
#include "launcher/store/workspace.h"
#include "policy/build/build.h"

/* A file that exists only inside a sandbox. It holds the workspace's name. */
#define PLAN_MARKER "/.wsfs"

/* What a run has of wsfs itself. No rule can cover it, and a check has none of it. */
#define PLAN_OWN_DIR "/.wsfs.d"
#define PLAN_BIN_DIR PLAN_OWN_DIR "/bin"
#define PLAN_SOCKET PLAN_OWN_DIR "/socket"

/* The exit status of wsfs's own errors. */
#define EXIT_WSFS 125

typedef enum {
    MOUNT_SYSTEM,  /* `source` on the host, with its submounts, read-only */
    MOUNT_BIND,    /* `source` on the host, writable: the private home */
    MOUNT_NATIVE,  /* the same for a real path, with no symlink followed */
    MOUNT_SOCKET,  /* the socket file `source` */
    MOUNT_DEVICE,  /* the device node `source` */
    MOUNT_VIEW,    /* the file or directory `source` in the FUSE view */
    MOUNT_CACHE,   /* the same for a directory, under a layer that takes what is written */
    MOUNT_SYMLINK, /* a symlink that reads `source` */
    MOUNT_TEXT,    /* a read-only file of the user's whose content is `source` */
    MOUNT_TMPFS,
    MOUNT_LINKS, /* a tmpfs that is read-only once it has its symlinks */
    MOUNT_PROC,
    MOUNT_DEV,
} MountKind;

typedef struct {
    MountKind kind;
    char *source; /* NULL for the last four kinds */
    char *target; /* inside; no symlink on the way to it is followed */
    const char *reason;
    size_t size; /* of `source`, which for MOUNT_TEXT can hold NULs */
} PlanMount;

typedef enum {
    PLAN_RUN,
    PLAN_EXPLAIN, /* as a run, for a workspace that need not exist yet */
    PLAN_MOUNT,   /* the view alone: no private home, mounts or command */
    PLAN_SEALED,  /* `wsfs check`: no profile, no network unless asked, no repository, a fixed
                     environment plus --env, and the workspace's check home */
} PlanMode;

typedef struct Plan Plan;

/* The strings of these two are interned. */
typedef struct {
    const char *written;   /* in the repository's config */
    const char *rewritten; /* by url.*.insteadOf */
    const char *given;     /* to git on the host: as written, or a relative path made absolute */
} PlanUrl;

typedef struct {
    const char *name;
    bool may_push;
    PlanUrl fetch, push;
} PlanRemote;

/* What the command line asks of a plan. */
typedef struct {
    char *directory; /* -C, or NULL */
    char *workspace; /* -w, or NULL */
    char *profile;
    GStrv policy_files;
    GPtrArray *rules;   /* of Rule, in the order given */
    const Plan *within; /* see plan_new_within(): the run whose rules replace all these */
    bool host_network;  /* unless a rule chooses another */
    bool skips_trusted; /* for `wsfs trust`, which replaces those rules */
} PlanRequest;

struct Plan {
    PlanMode mode;
    Workspace *workspace;
    GitLayout *git; /* or NULL */
    Policy *policy;
    const char *home;         /* real path of the user's home */
    const char *private_home; /* what is at that path inside; NULL for PLAN_MOUNT */
    GPtrArray *mounts;        /* of PlanMount, in the order to make them */
    const char *top;          /* the workspace's link, or with `start real` its project */
    char *cwd;                /* inside: in `top` */
    GStrv command;
    const char *argv0; /* the name that the command is told it has, or NULL */
    char **variables;  /* the caller's, which `environment` is taken from */
    GStrv environment; /* complete */
    NetPlan net;
    bool nested;
    bool signs;
    GArray *remotes;       /* of PlanRemote; NULL for PLAN_MOUNT */
    const char *branches;  /* with remotes: lines of "ID\tREF", as they were at the start */
    bool no_terminal;      /* /dev/tty cannot be opened */
    bool own_cgroup;       /* a cgroup namespace */
    GPtrArray *filters;    /* of GBytes: more seccomp programs for the command; or NULL */
    GPtrArray *warnings;   /* of char * */
    const char *profile;   /* the one in use, or NULL */
    char *caller_dir;      /* real; -C or the current directory */
    GStrv git_files;       /* see git_user_files(); or NULL */
    GPtrArray *rules;      /* of Rule, weakest first: built in, profile, files, options */
    GPtrArray *registries; /* of Seed; see registries.h */
    GStrv writable;        /* see policy_writable_paths() */

    PolicySpec spec;       /* what `policy` was made from */
    GPtrArray *spec_lists; /* of GStrv: backs it */
};

void plan_free(Plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

/* Of the `native` paths, for recorder_begin(). */
GStrv plan_native_paths(const Plan *plan);

/* Prints the warnings on stderr. */
void plan_warn(const Plan *plan);

/* Whether what is inside at the real `path` comes from the private home. */
bool plan_is_private(const Plan *plan, const char *path);

/* Whether the rules let the sandbox change what the host has at the real `path`. */
bool plan_host_is_writable(const Plan *plan, const char *path);

/* Whether an earlier run could have made the symlink at the real `path`. Needs no policy. */
bool plan_may_be_planted(const Plan *plan, const char *path);

/* Append a built-in rule, and one that is `ro`. For use before the policy is made. */
void plan_add_rule(Plan *plan, RuleVerb verb, const char *value, const char *reason);
void plan_grant(Plan *plan, const char *path, const char *reason);

/* The real path that the rule grants outside the workspace, or NULL. */
char *plan_granted_path(const Plan *plan, const Rule *rule);

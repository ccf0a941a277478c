#include "policy/git/names.h"

#include <fnmatch.h>

#include "policy/git/owned.h"

#define NEVER POLICY_CACHE_NEVER
#define WATCHED POLICY_CACHE_WATCHED
#define PRESENT POLICY_CACHE_PRESENT
#define AT_REST POLICY_CACHE_AT_REST
#define DATA GIT_DATA, GIT_DATA
#define HEX "[0-9a-f]"

/* The two columns for undo. */
#define SAVED UNDO_FILE, UNDO_FILE
#define UNSAVED UNDO_NEVER, UNDO_FILE  /* a draft, a cache, or refs that go by value */
#define KEPT UNDO_NEVER, UNDO_ADDITIVE /* others may have come to need what a run has added */

/*
 * Of all that git 2.56 reads in a git directory, the names with a role other than GIT_DATA can make
 * it run a program or touch another file. Any name that git does not know is data: git never lists
 * a git directory for files to obey, except in those below that end with a star.
 *
 * The first row that matches counts. A name is cached only if a stale answer loses no update.
 */
static const GitName rows[] = {
    /* Without these, git skips the directory and uses the next that looks like a repository. */
    {"HEAD", GIT_HEAD, GIT_DATA, AT_REST, ITEM_NONE, UNSAVED},
    {"HEAD.lock", DATA, NEVER, ITEM_OTHER_LOCK, UNSAVED},
    {"objects", GIT_FRAME, GIT_DATA, WATCHED, ITEM_OBJECT_DIR, SAVED},
    {"refs", GIT_FRAME, GIT_DATA, NEVER, ITEM_NONE, SAVED},

    /* Settings name programs. The host's git renames whatever is in the lock into place. */
    {"config", GIT_CONFIG, GIT_CONFIG_OR_REF, NEVER, ITEM_NONE, SAVED},
    {"config.worktree", GIT_CONFIG, GIT_CONFIG_OR_REF, NEVER, ITEM_NONE, SAVED},
    {"config.lock", GIT_CONFIG_LOCK, GIT_CONFIG_OR_REF, NEVER, ITEM_OTHER_LOCK, SAVED},
    {"config.worktree.lock", GIT_CONFIG_LOCK, GIT_CONFIG_OR_REF, NEVER, ITEM_OTHER_LOCK, SAVED},

    /* Git follows the paths in an index wherever they lead. */
    {"index", GIT_INDEX, GIT_INDEX_OR_REF, NEVER, ITEM_NONE, UNDO_INDEX, UNDO_FILE},
    {"sharedindex.*.lock", GIT_INDEX_DRAFT, GIT_INDEX_DRAFT, NEVER, ITEM_NONE, UNSAVED},
    {"sharedindex.*", GIT_INDEX, GIT_INDEX_OR_REF, NEVER, ITEM_NONE, UNDO_ADDITIVE, UNDO_FILE},
    {"index.lock", GIT_INDEX_DRAFT, GIT_INDEX_DRAFT, NEVER, ITEM_OTHER_LOCK, UNSAVED},
    {"index.lock.lock", GIT_INDEX_DRAFT, GIT_INDEX_DRAFT, NEVER, ITEM_NONE, UNSAVED},
    {"index.stash.*", GIT_INDEX_DRAFT, GIT_DATA, NEVER, ITEM_NONE, UNSAVED},
    {"next-index-*", GIT_INDEX_DRAFT, GIT_DATA, NEVER, ITEM_NONE, UNSAVED},
    {"sharedindex_*", GIT_INDEX_DRAFT, GIT_DATA, NEVER, ITEM_NONE, UNSAVED},
    {"index.*", DATA, NEVER, ITEM_NONE, UNSAVED},
    {"MERGE_RR", GIT_RERERE, GIT_RERERE, NEVER, ITEM_NONE, SAVED},
    {"MERGE_RR.lock", GIT_RERERE, GIT_RERERE, NEVER, ITEM_NONE, SAVED},

    /* Process ids inside mean nothing outside. */
    {"gc.pid", GIT_GC_PID, GIT_DATA, NEVER, ITEM_NONE, UNSAVED},

    /* `git instaweb` starts and kills what these name. With the last, a server publishes it all. */
    {"gitweb", GIT_SETTING, GIT_DATA, WATCHED, ITEM_NONE, SAVED},
    {"gitweb/*", GIT_SETTING, GIT_DATA, WATCHED, ITEM_NONE, SAVED},
    {"pid", GIT_SETTING, GIT_DATA, WATCHED, ITEM_NONE, SAVED},
    {"git-daemon-export-ok", GIT_SETTING, GIT_DATA, WATCHED, ITEM_NONE, SAVED},

    /* `git refs migrate` starts here, and would swap the refs of all worktrees. */
    {"ref_migration.*", GIT_MIGRATION, GIT_DATA, NEVER, ITEM_NONE, SAVED},

    /* Programs. */
    {"hooks", GIT_FRAME, GIT_DATA, WATCHED, ITEM_NONE, SAVED},
    {"hooks/*", GIT_HOOK, GIT_DATA, WATCHED, ITEM_NONE, SAVED},

    /* They move the config and the hooks, or the checkout. */
    {"commondir", GIT_POINTER, GIT_POINTER, WATCHED, ITEM_NONE, SAVED},
    {"gitdir", GIT_POINTER, GIT_DATA, WATCHED, ITEM_NONE, SAVED},

    /* They choose filter programs and rewrite history, where no review sees it. */
    {"info", GIT_FRAME, GIT_DATA, NEVER, ITEM_NONE, SAVED},
    {"info/attributes", GIT_POINTER, GIT_POINTER, WATCHED, ITEM_NONE, SAVED},
    {"info/grafts", GIT_POINTER, GIT_POINTER, WATCHED, ITEM_NONE, SAVED},
    {"info/exclude", DATA, WATCHED, ITEM_NONE, SAVED},

    /* They name more object stores, which a later run would mount. */
    {"objects/info", GIT_FRAME, GIT_DATA, PRESENT, ITEM_NONE, KEPT},
    {"objects/info/alternates", GIT_ALTERNATES, GIT_ALTERNATES, NEVER, ITEM_NONE, UNSAVED},
    {"objects/info/alternates.lock", GIT_ALTERNATES, GIT_ALTERNATES, NEVER, ITEM_NONE, UNSAVED},
    {"objects/info/http-alternates", GIT_POINTER, GIT_POINTER, WATCHED, ITEM_NONE, UNSAVED},

    /* The old ways to define a remote. */
    {"remotes", GIT_FRAME, GIT_DATA, WATCHED, ITEM_NONE, SAVED},
    {"remotes/*", GIT_POINTER, GIT_DATA, WATCHED, ITEM_NONE, SAVED},
    {"branches", GIT_FRAME, GIT_DATA, WATCHED, ITEM_NONE, SAVED},
    {"branches/*", GIT_POINTER, GIT_DATA, WATCHED, ITEM_NONE, SAVED},

    /* They hold more git directories. */
    {"worktrees", GIT_FOREIGN, GIT_DATA, NEVER, ITEM_NONE, SAVED},
    {"worktrees/*", GIT_FOREIGN, GIT_DATA, NEVER, ITEM_NONE, SAVED},
    {GIT_OWNER_FILE, GIT_FOREIGN, GIT_DATA, NEVER, ITEM_NONE, SAVED},
    {GIT_TASK_FILE, GIT_FOREIGN, GIT_DATA, NEVER, ITEM_NONE, SAVED},
    {"modules", GIT_FRAME, GIT_DATA, NEVER, ITEM_NONE, SAVED},

    /* git-annex makes each symlink in a new directory here, and then moves it into the checkout. */
    {"annex/othertmp/*", GIT_SCRATCH, GIT_DATA, NEVER, ITEM_NONE, SAVED},

    /* Objects. What is still being written has another name, in each of git's implementations. */
    {"objects/*.lock", DATA, NEVER, ITEM_NONE, UNSAVED},
    {"objects/" HEX HEX "/*[!0-9a-f]*", DATA, PRESENT, ITEM_NONE, KEPT},
    {"objects/" HEX HEX "/*", DATA, PRESENT, ITEM_OBJECT, KEPT},
    {"objects/" HEX HEX, DATA, PRESENT, ITEM_OBJECT_DIR, KEPT},
    {"objects/pack/*.bitmap", DATA, PRESENT, ITEM_CACHE, KEPT},
    {"objects/pack/*.pack", DATA, PRESENT, ITEM_PACK, KEPT},
    {"objects/pack/*.idx", DATA, PRESENT, ITEM_PACK, KEPT},
    {"objects/pack/*.rev", DATA, PRESENT, ITEM_PACK, KEPT},
    {"objects/pack/.*", DATA, PRESENT, ITEM_NONE, KEPT},
    {"objects/pack/tmp*", DATA, PRESENT, ITEM_NONE, KEPT},
    {"objects/pack/*.promisor", DATA, PRESENT, ITEM_PROMISOR, KEPT},
    {"objects/pack/*.keep", DATA, PRESENT, ITEM_KEEP, KEPT},
    {"objects/pack/*.mtimes", DATA, PRESENT, ITEM_CACHE, KEPT},
    {"objects/pack/*.midx", DATA, PRESENT, ITEM_CACHE, KEPT},
    {"objects/pack/*multi-pack-index", DATA, PRESENT, ITEM_CACHE, KEPT},
    {"objects/pack/*multi-pack-index-chain", DATA, PRESENT, ITEM_CACHE, KEPT},
    {"objects/pack", DATA, PRESENT, ITEM_OBJECT_DIR, KEPT},
    {"objects/pack/*", DATA, PRESENT, ITEM_NONE, KEPT},
    {"objects/info/commit-graph", DATA, PRESENT, ITEM_CACHE, KEPT},
    {"objects/info/commit-graphs/commit-graph-chain", DATA, PRESENT, ITEM_CACHE, KEPT},
    {"objects/info/commit-graphs/*.graph", DATA, PRESENT, ITEM_CACHE, KEPT},
    {"objects/info/*", DATA, PRESENT, ITEM_NONE, KEPT},
    {"objects/*", DATA, NEVER, ITEM_NONE, UNSAVED},
    {"lfs/*.lock", DATA, NEVER, ITEM_NONE, UNSAVED},
    {"lfs/objects/?\?/?\?/*[!0-9a-f]*", DATA, PRESENT, ITEM_NONE, KEPT},
    {"lfs/objects/?\?/?\?/*", DATA, PRESENT, ITEM_OBJECT, KEPT},
    {"lfs/objects/*", DATA, PRESENT, ITEM_NONE, KEPT},
    {"lfs*", DATA, NEVER, ITEM_NONE, UNSAVED},
    /* It says which of the objects' parents are missing, and so stays as they do. */
    {"shallow", DATA, NEVER, ITEM_SHALLOW, UNSAVED},
    {"shallow.lock", DATA, NEVER, ITEM_LOCK, UNSAVED},
    {"shallow*", DATA, NEVER, ITEM_NONE, UNSAVED},

    /* Refs. Git makes and removes the directories below the first two as it needs them. */
    {"refs/heads", DATA, AT_REST, ITEM_REF, SAVED},
    {"refs/tags", DATA, AT_REST, ITEM_REF, SAVED},
    {"refs/*.lock", DATA, NEVER, ITEM_LOCK, UNSAVED},
    {"refs/*/.*", DATA, NEVER, ITEM_NONE, SAVED}, /* no ref has such a name */
    {"refs/*", DATA, AT_REST, ITEM_REF, UNSAVED},
    {"packed-refs", DATA, NEVER, ITEM_PACKED_REFS, UNSAVED},
    {"packed-refs.lock", DATA, NEVER, ITEM_LOCK, UNSAVED},
    {"packed-refs.new", DATA, NEVER, ITEM_LOCK, UNSAVED},
    {"logs/refs/*.lock", DATA, NEVER, ITEM_LOCK, UNSAVED},
    {"logs/refs/.tmp-renamed-log", DATA, NEVER, ITEM_NONE, KEPT},
    {"logs/refs/*", DATA, NEVER, ITEM_REFLOG, KEPT},
    {"logs", DATA, NEVER, ITEM_NONE, KEPT},
    {"logs/*", DATA, NEVER, ITEM_NONE, KEPT},
    {"reftable/tables.list", DATA, NEVER, ITEM_TABLE_LIST, KEPT},
    {"reftable/tables.list.lock", DATA, NEVER, ITEM_LOCK, UNSAVED},
    {"reftable/*.ref", DATA, NEVER, ITEM_TABLE, KEPT},
    {"reftable/*.log", DATA, NEVER, ITEM_TABLE, KEPT},
    {"reftable/*", DATA, NEVER, ITEM_NONE, KEPT},

    /* Caches and notes that the next git command overwrites. */
    {"gc.*", DATA, NEVER, ITEM_NONE, UNSAVED},
    {"info/refs*", DATA, NEVER, ITEM_NONE, UNSAVED},
    {"FETCH_HEAD", DATA, NEVER, ITEM_NONE, UNSAVED},
    {"ORIG_HEAD", DATA, NEVER, ITEM_NONE, UNSAVED},
    {"COMMIT_EDITMSG", DATA, NEVER, ITEM_NONE, UNSAVED},
    {"*", DATA, NEVER, ITEM_NONE, SAVED},
};

static const char *const shared_names[] = {
    "objects/*",    "refs/*",   "logs",      "logs/refs",   "logs/refs/*", "reftable/*",
    "packed-refs*", "shallow*", "rr-cache*", "lfs*",        "lost-found*", "gc.pid*",
    "gc.log*",      "common*",  "info/*",    "description", NULL,
};

/* Refs that each worktree has for itself. */
static const char *const private_names[] = {
    "refs/bisect",           "refs/bisect/*",
    "refs/worktree",         "refs/worktree/*",
    "refs/rewritten",        "refs/rewritten/*",
    "logs/refs/bisect/*",    "logs/refs/worktree/*",
    "info/sparse-checkout*", NULL,
};

/* clang-format off */
const char *const git_hook_names[] = {
    "applypatch-msg", "commit-msg", "fsmonitor-watchman", "p4-changelist", "p4-post-changelist",
    "p4-pre-submit", "p4-prepare-changelist", "post-applypatch", "post-checkout", "post-commit",
    "post-index-change", "post-merge", "post-receive", "post-rewrite", "post-update",
    "pre-applypatch", "pre-auto-gc", "pre-commit", "pre-merge-commit", "pre-push", "pre-rebase",
    "pre-receive", "prepare-commit-msg", "proc-receive", "push-to-checkout",
    "reference-transaction", "sendemail-validate", "update", NULL,
};
/* clang-format on */

bool git_name_matches(const char *name, const char *glob)
{
    /* This is asked for each lookup, and most globs differ within their plain start. */
    while (*glob && g_ascii_tolower(*name) == g_ascii_tolower(*glob) && *glob != '*' &&
           *glob != '?' && *glob != '[') {
        name++;
        glob++;
    }
    if (*glob == '*' || *glob == '?' || *glob == '[')
        return g_str_equal(glob, "*") || fnmatch(glob, name, FNM_CASEFOLD) == 0;
    return !*glob && !*name;
}

const GitName *git_name_find(const char *name)
{
    const GitName *row = rows;

    while (!git_name_matches(name, row->glob))
        row++;
    return row;
}

static bool matches_any(const char *name, const char *const *globs)
{
    while (*globs && !git_name_matches(name, *globs))
        globs++;
    return *globs != NULL;
}

bool git_name_is_shared(const char *name)
{
    return matches_any(name, shared_names) && !matches_any(name, private_names);
}

bool git_name_is_hook(const char *name)
{
    return matches_any(name, git_hook_names);
}

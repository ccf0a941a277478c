#include "policy/git/role.h"

#include <string.h>

#include "policy/base/text.h"

#define NEVER POLICY_CACHE_NEVER
#define WATCHED POLICY_CACHE_WATCHED

typedef struct {
    const char *name; /* a final "*" stands for anything */
    GitRole role;
    GitRole among_refs; /* the role where the name may as well be that of a submodule's branch */
    PolicyCache cache;
} Row;

/*
 * Of all that git 2.56 reads in a git directory, these are the names that can make it run a program
 * or touch another file. The rest is data, which docs/git.md lists. So is any name that git does
 * not know: git never lists a git directory for files to obey, except in those below that end with
 * "*".
 *
 * The first row that matches counts. A name is cached only if a stale answer loses no update.
 */
static const Row rows[] = {
    /* Without these, git skips the directory and uses the next that looks like a repository. */
    {"HEAD", GIT_HEAD, GIT_DATA, POLICY_CACHE_AT_REST},
    {"objects", GIT_FRAME, GIT_DATA, WATCHED},
    {"refs", GIT_FRAME, GIT_DATA, NEVER},
    /* Settings name programs. The host's git renames whatever is in the lock into place. */
    {"config", GIT_CONFIG, GIT_CONFIG_OR_REF, NEVER},
    {"config.worktree", GIT_CONFIG, GIT_CONFIG_OR_REF, NEVER},
    {"config.lock", GIT_CONFIG_LOCK, GIT_CONFIG_OR_REF, NEVER},
    {"config.worktree.lock", GIT_CONFIG_LOCK, GIT_CONFIG_OR_REF, NEVER},
    /* Git follows the paths in an index wherever they lead. */
    {"index", GIT_INDEX, GIT_INDEX_OR_REF, NEVER},
    {"sharedindex.*", GIT_INDEX, GIT_INDEX_OR_REF, NEVER},
    {"index.lock", GIT_INDEX_DRAFT, GIT_INDEX_DRAFT, NEVER},
    {"index.lock.lock", GIT_INDEX_DRAFT, GIT_INDEX_DRAFT, NEVER},
    {"index.stash.*", GIT_INDEX_DRAFT, GIT_DATA, NEVER},
    {"next-index-*", GIT_INDEX_DRAFT, GIT_DATA, NEVER},
    {"sharedindex_*", GIT_INDEX_DRAFT, GIT_DATA, NEVER},
    {"MERGE_RR", GIT_RERERE, GIT_RERERE, NEVER},
    {"MERGE_RR.lock", GIT_RERERE, GIT_RERERE, NEVER},
    /* Process ids inside mean nothing outside. */
    {"gc.pid", GIT_GC_PID, GIT_DATA, NEVER},
    /* `git instaweb` starts and kills what these name, and with the last a server publishes it all.
     */
    {"gitweb", GIT_SETTING, GIT_DATA, WATCHED},
    {"gitweb/*", GIT_SETTING, GIT_DATA, WATCHED},
    {"pid", GIT_SETTING, GIT_DATA, WATCHED},
    {"git-daemon-export-ok", GIT_SETTING, GIT_DATA, WATCHED},
    /* `git refs migrate` starts here, and would swap the refs of all worktrees. */
    {"ref_migration.*", GIT_MIGRATION, GIT_DATA, NEVER},
    /* Programs. */
    {"hooks", GIT_FRAME, GIT_DATA, WATCHED},
    {"hooks/*", GIT_HOOK, GIT_DATA, WATCHED},
    /* They move the config and the hooks, or the checkout. */
    {"commondir", GIT_POINTER, GIT_POINTER, WATCHED},
    {"gitdir", GIT_POINTER, GIT_DATA, WATCHED},
    /* They choose filter programs and rewrite history, where no review sees it. */
    {"info", GIT_FRAME, GIT_DATA, NEVER},
    {"info/attributes", GIT_POINTER, GIT_POINTER, WATCHED},
    {"info/grafts", GIT_POINTER, GIT_POINTER, WATCHED},
    {"info/exclude", GIT_DATA, GIT_DATA, WATCHED},
    /* They name more object stores, which a later run would mount. */
    {"objects/info", GIT_FRAME, GIT_DATA, POLICY_CACHE_PRESENT},
    {"objects/info/alternates", GIT_ALTERNATES, GIT_ALTERNATES, NEVER},
    {"objects/info/alternates.lock", GIT_ALTERNATES, GIT_ALTERNATES, NEVER},
    {"objects/info/http-alternates", GIT_POINTER, GIT_POINTER, WATCHED},
    /* The old ways to define a remote. */
    {"remotes", GIT_FRAME, GIT_DATA, WATCHED},
    {"remotes/*", GIT_POINTER, GIT_DATA, WATCHED},
    {"branches", GIT_FRAME, GIT_DATA, WATCHED},
    {"branches/*", GIT_POINTER, GIT_DATA, WATCHED},
    /* They hold more git directories. */
    {"worktrees", GIT_FOREIGN, GIT_DATA, NEVER},
    {"worktrees/*", GIT_FOREIGN, GIT_DATA, NEVER},
    {GIT_OWNER_FILE, GIT_FOREIGN, GIT_DATA, NEVER},
    {GIT_TASK_FILE, GIT_FOREIGN, GIT_DATA, NEVER},
    {"modules", GIT_FRAME, GIT_DATA, NEVER},
};

/* What a linked worktree writes in the common dir. All else there is the main checkout's. */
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

/* Case is ignored, as the filesystem may ignore it. */
static bool matches(const char *name, const char *pattern)
{
    while (*pattern && *pattern != '*' && g_ascii_tolower(*name) == g_ascii_tolower(*pattern)) {
        name++;
        pattern++;
    }
    return *pattern == '*' || (!*pattern && !*name);
}

static bool matches_any(const char *name, const char *const *patterns)
{
    while (*patterns && !matches(name, *patterns))
        patterns++;
    return *patterns != NULL;
}

/* What follows the first component that is `.git`, or NULL. */
static const char *below_dot_git(const char *path)
{
    for (const char *dot = strchr(path, '.'); dot; dot = strchr(dot + 1, '.')) {
        if (dot != path && dot[-1] != '/')
            continue;
        if (matches(dot, ".git"))
            return dot + strlen(".git");
        if (matches(dot, ".git/*"))
            return dot + strlen(".git/");
    }
    return NULL;
}

static GitRole hook_role(const char *name, bool among_refs)
{
    if (among_refs)
        return matches_any(name, git_hook_names) ? GIT_HOOK : GIT_DATA;
    /* The second is in the template of gitoxide, which jj uses. */
    bool is_sample = g_str_has_suffix(name, ".sample") || g_str_equal(name, "docs.url");
    return is_sample && !strchr(name, '/') ? GIT_SAMPLE : GIT_HOOK;
}

static bool is_stored_object(const char *name)
{
    if (g_str_has_suffix(name, ".lock"))
        return false;
    if (!matches(name, "objects/*"))
        return matches(name, "lfs/objects/*");
    name += strlen("objects/");
    return matches(name, "pack*") || matches(name, "info/*") ||
           (g_ascii_isxdigit(name[0]) && g_ascii_isxdigit(name[1]) && (!name[2] || name[2] == '/'));
}

/* JGit links a lock to LOCK.UUID and counts its names. Only the locks of guarded files matter. */
static bool is_lock_token(const char *name)
{
    const char *id = strstr(name, ".lock.");

    /* It drops the leading zeros of both halves of the 32 digits. */
    return id && !strchr(name, '/') && strlen(id) >= strlen(".lock.") + 16 &&
           (matches(name, "index.*") || matches(name, "config.*"));
}

/* Takes `name` as relative to a git directory. */
static void classify(GitPath *at, const char *name, bool among_refs)
{
    for (const Row *row = rows; row < rows + G_N_ELEMENTS(rows); row++) {
        /* Below modules/, such a name is more likely part of a submodule's. */
        if (!matches(name, row->name) || (row->role == GIT_SETTING && at->in_module))
            continue;
        at->role = among_refs ? row->among_refs : row->role;
        if (row->role == GIT_HOOK)
            at->role = hook_role(name + strlen("hooks/"), among_refs);
        if (!among_refs)
            at->cache = row->cache;
        return;
    }
    if (!at->in_module && matches(name, "refs/*") && !g_str_has_suffix(name, ".lock"))
        at->cache = POLICY_CACHE_AT_REST;
    if (!among_refs && is_lock_token(name))
        at->role = GIT_LOCK_TOKEN;
    if (!among_refs && is_stored_object(name))
        at->cache = POLICY_CACHE_PRESENT;
}

/*
 * A submodule's name may hold slashes, and .gitmodules, which is writable, chooses it. So every
 * directory below modules/ is taken for a git directory.
 */
static void classify_in_module(GitPath *at, const char *name, bool is_dir)
{
    bool among_refs = false;

    at->in_module = true;
    /* A submodule called "." would have modules/ itself, which without files is no repository. */
    if (!is_dir && !strchr(name, '/'))
        at->role = GIT_POINTER;
    while (at->role == GIT_DATA && (name = strchr(name, '/'))) {
        classify(at, ++name, among_refs);
        /* Gc writes this file, which is not the `refs` of a submodule called "info". */
        if (!is_dir && matches(name, "info/refs"))
            break;
        among_refs |= matches(name, "refs/*") || matches(name, "logs/*");
    }
    if (is_dir && at->role != GIT_HOOK && at->role != GIT_SAMPLE && at->role != GIT_POINTER &&
        at->role != GIT_FOREIGN && at->role != GIT_MIGRATION)
        at->role = GIT_FRAME;
}

GitPath git_path_within(const char *path, const char *rest, bool is_dir)
{
    GitPath at = {path, .role = GIT_DATA, .cache = NEVER, .rest = rest};

    if (!*rest)
        at.role = GIT_DIR;
    else if (below_dot_git(rest))
        at.role = GIT_POINTER;
    else if (matches(rest, "modules/*"))
        classify_in_module(&at, rest + strlen("modules/"), is_dir);
    else
        classify(&at, rest, false);
    return at;
}

static bool is_main_checkouts(const GitPath *at)
{
    if (at->in_module || at->role == GIT_HEAD || at->role == GIT_INDEX ||
        at->role == GIT_INDEX_DRAFT || at->role == GIT_RERERE || matches(at->rest, "modules"))
        return true;
    return at->role == GIT_DATA &&
           (!matches_any(at->rest, shared_names) || matches_any(at->rest, private_names));
}

static GitPath find_in_common_dir(const GitSite *site, const char *path, const char *rest,
                                  bool is_dir)
{
    const char *in_own = path_below(path, site->git_dir);
    GitPath at = git_path_within(path, in_own ? in_own : rest, is_dir);

    at.rest = rest;
    at.own = !at.in_module;
    if (in_own ? matches(in_own, "locked") : is_main_checkouts(&at))
        at.role = GIT_FOREIGN;
    return at;
}

static GitPath find_by_name(const GitSite *site, const char *path, bool is_dir)
{
    const char *in_workspace = path_below(path, site->workspace);
    const char *rest = site->common_dir ? path_below(path, site->common_dir) : NULL;

    /* The workspace may itself lie in the common dir, as worktrees of a bare clone often do. */
    if (rest && (!in_workspace || rest >= in_workspace))
        return find_in_common_dir(site, path, rest, is_dir);

    rest = below_dot_git(in_workspace ? in_workspace : path);
    if (!rest)
        return (GitPath){path, .role = GIT_OUTSIDE};

    /* Where case is ignored, another spelling is a second way into the workspace's own. */
    if (strncmp(rest - strlen(rest[-1] == '/' ? ".git/" : ".git"), ".git", strlen(".git")) != 0)
        return (GitPath){path, .role = GIT_POINTER, .cache = NEVER, .own = true, .rest = rest};

    GitPath at = git_path_within(path, rest, is_dir);
    if (!*rest) {
        at.role = is_dir ? GIT_DIR : GIT_FILE;
        at.cache = is_dir ? NEVER : WATCHED;
        at.own = site->git_dir && in_workspace && matches(in_workspace, ".git");
    }
    return at;
}

static GitPath find_in_made_entry(GitPath outer, const char *name, bool is_dir)
{
    GitPath at = git_path_within(outer.path, name, is_dir);

    at.rest = outer.rest;
    at.own = outer.own && !at.in_module;
    at.made = true;
    if (!*name) {
        at.role = GIT_ENTRY;
    } else if (g_str_equal(name, "gitdir") || g_str_equal(name, "commondir")) {
        at.role = GIT_ENTRY_POINTER;
        at.cache = NEVER;
    } else if (matches(name, "objects")) {
        /* With it and without `commondir`, the entry would be a repository of its own. */
        at.role = GIT_FOREIGN;
    }
    return at;
}

GitPath git_path_find(const GitSite *site, const char *path, bool is_dir)
{
    GitPath at = find_by_name(site, path, is_dir);

    if (!site->owned || at.role != GIT_FOREIGN)
        return at;

    g_autofree char *entry = git_path_entry(&at);
    if (entry && git_owned_has(site->owned, entry))
        return find_in_made_entry(at, git_path_in_entry(&at), is_dir);
    if (entry ? g_str_equal(entry, path) : g_str_equal(at.rest, "worktrees"))
        at.role = GIT_ENTRIES;
    return at;
}

char *git_path_entry(const GitPath *at)
{
    const char *name = git_path_in_entry(at);

    return name ? g_strndup(at->path, (size_t)(name - at->path) - (*name != '\0')) : NULL;
}

const char *git_path_in_entry(const GitPath *at)
{
    if (!at->rest || !g_str_has_prefix(at->rest, "worktrees/"))
        return NULL;

    const char *name = strchrnul(at->rest + strlen("worktrees/"), '/');
    return *name ? name + 1 : name;
}

char *git_path_git_dir(const GitPath *at)
{
    return g_strndup(at->path, (size_t)(at->rest - at->path) - (*at->rest != '\0'));
}

bool git_path_is_sealed(const GitSite *site, const GitPath *at)
{
    if (!site->sealed || at->role == GIT_OUTSIDE || path_below(site->workspace, at->path))
        return false;
    if (path_below(at->path, site->workspace) ||
        (site->common_dir && path_below(at->path, site->common_dir)))
        return true;

    g_autofree char *git_dir = git_path_git_dir(at);
    g_autofree char *top = g_path_get_dirname(git_dir);
    return path_below(site->workspace, top) != NULL;
}

bool git_is_named(const char *path, const char *name)
{
    return g_ascii_strcasecmp(strrchr(path, '/') + 1, name) == 0;
}

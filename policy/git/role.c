#include "policy/git/role.h"

#include <string.h>

#include "policy/base/name.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

/* What follows the first component that is `.git` in any spelling, or NULL. */
static const char *below_dot_git(const char *path)
{
    bool is_ascii = g_str_is_ascii(path);

    for (Name name; name_next(&path, &name);) {
        bool may_be = !is_ascii || (name.length == strlen(".git") && *name.text == '.');
        g_autofree char *folded = may_be ? name_fold(name) : NULL;

        if (g_strcmp0(folded, ".git") == 0)
            return path + (*path == '/');
    }
    return NULL;
}

static GitRole hook_role(const char *name, bool among_refs)
{
    if (among_refs)
        return git_name_is_hook(name) ? GIT_HOOK : GIT_DATA;
    /* The second is in the template of gitoxide, which jj uses. */
    bool is_sample = g_str_has_suffix(name, ".sample") || g_str_equal(name, "docs.url");
    return is_sample && !strchr(name, '/') ? GIT_SAMPLE : GIT_HOOK;
}

/* JGit links a lock to LOCK.UUID and counts its names. Only the locks of guarded files matter. */
static bool is_lock_token(const char *name)
{
    const char *id = strstr(name, ".lock.");

    /* It drops the leading zeros of both halves of the 32 digits. */
    return id && !strchr(name, '/') && strlen(id) >= strlen(".lock.") + 16 &&
           (git_name_matches(name, "index.*") || git_name_matches(name, "config.*"));
}

/* Takes `name` as relative to a git directory. */
static void classify(GitPath *at, const char *name, bool among_refs)
{
    const GitName *row = git_name_find(name);

    /* Below modules/, such a name is more likely part of a submodule's. */
    if (at->in_module && (row->role == GIT_SETTING || row->role == GIT_SCRATCH))
        return;
    at->role = among_refs ? row->among_refs : row->role;
    if (row->role == GIT_HOOK)
        at->role = hook_role(name + strlen("hooks/"), among_refs);
    if (row->role == GIT_DATA && !among_refs && is_lock_token(name))
        at->role = GIT_LOCK_TOKEN;
    /* Below modules/, each end of the name is tried, and most are not in the table. */
    if (!among_refs && !g_str_equal(row->glob, "*"))
        at->cache = at->in_module && row->item == ITEM_REF ? POLICY_CACHE_NEVER : row->cache;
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
        if (!is_dir && git_name_matches(name, "info/refs"))
            break;
        among_refs |= git_name_matches(name, "refs/*") || git_name_matches(name, "logs/*");
    }
    if (is_dir && at->role != GIT_HOOK && at->role != GIT_SAMPLE && at->role != GIT_POINTER &&
        at->role != GIT_FOREIGN && at->role != GIT_MIGRATION)
        at->role = GIT_FRAME;
}

static GitPath find_as_spelt(const char *path, const char *rest, bool is_dir)
{
    GitPath at = {path, .role = GIT_DATA, .cache = POLICY_CACHE_NEVER, .rest = rest};

    if (!*rest)
        at.role = GIT_DIR;
    else if (below_dot_git(rest))
        at.role = GIT_POINTER;
    else if (git_name_matches(rest, "modules/*"))
        classify_in_module(&at, rest + strlen("modules/"), is_dir);
    else
        classify(&at, rest, false);
    return at;
}

/* The table folds only ASCII. A name that folds to one of git's in another way has no good use. */
GitPath git_path_within(const char *path, const char *rest, bool is_dir)
{
    GitPath at = find_as_spelt(path, rest, is_dir);

    if (g_str_is_ascii(rest))
        return at;

    g_autofree char *valid = g_utf8_make_valid(rest, -1);
    g_autofree char *folded = name_fold(name_of(valid));
    if (find_as_spelt(path, folded, is_dir).role != at.role ||
        git_name_find(folded) != git_name_find(rest))
        at.role = GIT_FOREIGN;
    return at;
}

static bool is_main_checkouts(const GitPath *at)
{
    if (at->in_module || at->role == GIT_HEAD || at->role == GIT_INDEX ||
        at->role == GIT_INDEX_DRAFT || at->role == GIT_RERERE ||
        git_name_matches(at->rest, "modules"))
        return true;
    return (at->role == GIT_DATA || at->role == GIT_SCRATCH) && !git_name_is_shared(at->rest);
}

static GitPath find_in_common_dir(const GitSite *site, const char *path, const char *rest,
                                  bool is_dir)
{
    const char *in_own = path_below(path, site->git_dir);
    GitPath at = git_path_within(path, in_own ? in_own : rest, is_dir);

    at.rest = rest;
    at.own = !at.in_module;
    if (in_own ? git_name_matches(in_own, "locked") : is_main_checkouts(&at))
        at.role = GIT_FOREIGN;
    return at;
}

/* Where case is ignored, another spelling is a second way into the workspace's own. */
static GitPath misspelt(const char *path, const char *rest)
{
    return (GitPath){path, .role = GIT_POINTER, .cache = POLICY_CACHE_NEVER, .own = true,
                     .rest = rest};
}

static GitPath find_by_name(const GitSite *site, const char *path, bool is_dir)
{
    const char *in_workspace = path_below(path, site->workspace);
    const char *rest = site->common_dir ? path_below_any_case(path, site->common_dir) : NULL;

    /* The workspace may itself lie in the common dir, as worktrees of a bare clone often do. */
    if (rest && (!in_workspace || rest >= in_workspace))
        return path_below(path, site->common_dir) ? find_in_common_dir(site, path, rest, is_dir)
                                                  : misspelt(path, rest);

    rest = below_dot_git(in_workspace ? in_workspace : path);
    if (!rest)
        return (GitPath){path, .role = GIT_OUTSIDE};
    if (!g_str_has_prefix(rest - (rest[-1] == '/') - strlen("/.git"), "/.git"))
        return misspelt(path, rest);

    GitPath at = git_path_within(path, rest, is_dir);
    if (!*rest) {
        at.role = is_dir ? GIT_DIR : GIT_FILE;
        at.cache = is_dir ? POLICY_CACHE_NEVER : POLICY_CACHE_WATCHED;
        at.own = site->git_dir && in_workspace && git_name_matches(in_workspace, ".git");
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
        at.cache = POLICY_CACHE_NEVER;
    } else if (git_name_matches(name, "objects")) {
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
    const char *last = strrchr(path, '/') + 1;
    g_autofree char *folded = g_str_is_ascii(last) ? NULL : name_fold(name_of(last));

    return g_ascii_strcasecmp(folded ?: last, name) == 0;
}

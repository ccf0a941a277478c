#include "policy/git/shown.h"

#include <string.h>

#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/guard.h"

static char *rebase(const char *path, const char *from, const char *to)
{
    const char *rest = from && to ? path_below(path, from) : NULL;

    return rest ? g_build_filename(to, rest, NULL) : g_strdup(path);
}

char *git_meant_at_link(const GitSite *site, const char *dir, const char *written)
{
    g_autofree char *seen_dir = rebase(dir, site->workspace, site->link);
    g_autofree char *seen = g_canonicalize_filename(written, seen_dir);

    return rebase(seen, site->link, site->workspace);
}

/* The real path, if `written` would not lead there from both places of `dir` in the sandbox. */
static char *needed_path(const GitSite *site, const char *dir, const char *written)
{
    g_autofree char *real = path_resolve(dir, written);
    g_autofree char *at_link = git_meant_at_link(site, dir, written);
    g_autofree char *lexical = g_canonicalize_filename(written, dir);
    const char *descent = written;

    /* A later ".." comes back from a directory that may not be shown. */
    while (g_str_has_prefix(descent, "../"))
        descent += strlen("../");
    bool leads_there = g_str_equal(real, lexical) && g_str_equal(real, at_link) &&
                       (!path_climbs(descent) || g_str_equal(descent, ".."));
    return leads_there ? NULL : g_steal_pointer(&real);
}

static GBytes *show_pointer(const GitSite *site, const GitPath *at, GBytes *stored)
{
    const char *prefix = at->role == GIT_FILE ? GIT_GITDIR : "";
    g_autofree char *dir = g_path_get_dirname(at->path);
    g_autofree char *written = git_pointer_parse(stored, prefix);
    g_autofree char *needed = written ? needed_path(site, dir, written) : NULL;

    /* Git compares this with the repository's path as it has reached it, by the link or not. */
    if (written && *written == '/' && path_below(written, site->workspace) &&
        path_below(dir, site->workspace) && git_path_find(site, written, true).role == GIT_ENTRY) {
        g_free(needed);
        needed = path_relative(dir, written);
    }
    return needed ? git_pointer_format(prefix, needed) : NULL;
}

/* Git looks for a worktree by the path that it is given, so this has to be the one in use inside.
 */
static GBytes *show_tree_path(const GitSite *site, const GitPath *at G_GNUC_UNUSED, GBytes *stored)
{
    g_autofree char *written = git_pointer_parse(stored, "");

    if (!written)
        return NULL;
    if (path_below(written, GIT_SANDBOX_ONLY))
        return git_pointer_format("", written + strlen(GIT_SANDBOX_ONLY));

    g_autofree char *at_link =
        rebase(written, site->workspace, site->starts_real ? NULL : site->link);
    return git_pointer_format("", at_link);
}

static GBytes *show_alternates(const GitSite *site, const GitPath *at, GBytes *stored)
{
    g_autofree char *objects = g_canonicalize_filename("../..", at->path);
    g_auto(GStrv) paths = git_alternates_parse(stored);
    g_autoptr(GString) text = g_string_new(NULL);
    /* An agent's own sandbox mounts over this file, and gives up if it cannot make it. */
    bool differs = !stored && site->nested && at->own && path_below(at->path, site->common_dir);

    for (char **path = paths; *path; path++) {
        g_autofree char *needed = needed_path(site, objects, *path);

        differs |= needed != NULL;
        g_string_append_printf(text, "%s\n", needed ? needed : *path);
    }
    return differs ? g_bytes_new(text->str, text->len) : NULL;
}

/* core.worktree names the real path, so git at the link path would think itself outside. */
static GBytes *show_config(const GitSite *site G_GNUC_UNUSED, const GitPath *at G_GNUC_UNUSED,
                           GBytes *stored)
{
    g_autoptr(GitConfig) config = git_config_parse(stored);
    const GitSetting *setting = git_config_find(config, "core.worktree");
    g_autoptr(GString) text = git_text_of(stored);

    if (!setting || memchr(text->str + setting->start, '\n', setting->end - setting->start))
        return NULL;
    g_string_insert(text, (gssize)setting->start, GIT_HIDDEN_MARK);
    return g_bytes_new(text->str, text->len);
}

/* Git does not try to prune a locked worktree, although its tree is out of sight. */
static GBytes *show_locked(const GitSite *site G_GNUC_UNUSED, const GitPath *at G_GNUC_UNUSED,
                           GBytes *stored)
{
    return stored ? NULL : git_pointer_format("", "kept by wsfs");
}

/*
 * Git would look for the process among those inside. It defers to a gc on another machine, and
 * takes an empty file for none.
 */
static GBytes *show_gc_pid(const GitSite *site G_GNUC_UNUSED, const GitPath *at G_GNUC_UNUSED,
                           GBytes *stored)
{
    g_autoptr(GString) text = git_text_of(stored);
    size_t digits = strspn(text->str, "0123456789");
    g_autofree char *pid = g_strndup(text->str, digits);

    if (digits == 0 || !g_str_equal(g_strchomp(text->str + digits + (text->str[digits] == ' ')),
                                    g_get_host_name()))
        return NULL;

    g_autofree char *line = g_strconcat(pid, " outside-", g_get_host_name(), NULL);
    return g_bytes_new(line, path_type("/proc", pid) ? strlen(line) : 0);
}

typedef GBytes *(*Show)(const GitSite *site, const GitPath *at, GBytes *stored);

static Show how_shown(const GitSite *site, const GitPath *at)
{
    const char *in_entry = git_path_in_entry(at);

    if (at->made && g_strcmp0(in_entry, "gitdir") == 0)
        return show_tree_path;
    if (!at->made && g_strcmp0(in_entry, "locked") == 0)
        return show_locked;
    if (!site->link || at->role == GIT_OUTSIDE)
        return NULL;
    if (at->role == GIT_FILE || (at->own && g_strcmp0(in_entry, "gitdir") == 0))
        return show_pointer;
    if (at->role == GIT_GC_PID)
        return show_gc_pid;
    if (at->role == GIT_ALTERNATES && !g_str_has_suffix(at->path, ".lock"))
        return show_alternates;
    bool outside = site->git_dir && path_below(at->path, site->git_dir) &&
                   !path_below(at->path, site->workspace);
    return at->role == GIT_CONFIG && outside ? show_config : NULL;
}

/* A store that the repository borrows from may borrow in turn, and need not be in a `.git`. */
static GitPath find_file(const GitSite *site, const char *path)
{
    GitPath at = git_path_find(site, path, false);

    for (char **store = site->alternates; at.role == GIT_OUTSIDE && store && *store; store++)
        if (g_strcmp0(path_below(path, *store), "info/alternates") == 0)
            at.role = GIT_ALTERNATES;
    return at;
}

GBytes *git_shown_content(const GitSite *site, const char *path, GBytes *stored)
{
    GitPath at = find_file(site, path);
    Show show = how_shown(site, &at);

    return show ? show(site, &at, stored) : NULL;
}

GStrv git_shown_names(const GitSite *site, const char *dir)
{
    GitPath at = git_path_find(site, dir, true);

    return !at.made && g_strcmp0(git_path_in_entry(&at), "") == 0 ? g_strsplit("locked", "/", 1)
                                                                  : NULL;
}

void git_shown_see(const GitSite *site, const char *path, bool is_dir, PolicySight *sight)
{
    GitPath as_file = find_file(site, path);

    if (how_shown(site, &as_file))
        sight->source = POLICY_FROM_SHOWN;
    if (!as_file.rest)
        return;
    bool sealed = git_path_is_sealed(site, &as_file);
    if (sealed || g_strcmp0(git_path_in_entry(&as_file), GIT_OWNER_FILE) == 0) {
        sight->access = POLICY_HIDDEN;
        sight->source = POLICY_FROM_HOST;
        sight->rule = &GUARDS[sealed ? GUARD_NO_REPOSITORY : GUARD_GIT_WORKTREES];
        return;
    }

    GitEnd end = git_end_by_name(site, is_dir ? git_path_find(site, path, true) : as_file);
    sight->cache = end.at.cache;
    sight->in_git_dir = true;
    /* The git directory itself counts as writable, because names can be made in it. */
    if (end.rights.denied == MAY_ALL && end.at.role != GIT_DIR && sight->access == POLICY_RW) {
        sight->access = POLICY_RO;
        sight->rule = &GUARDS[end.guard];
    }
}

#include "policy/git/rights.h"

#include <string.h>

#include "policy/base/text.h"
#include "policy/git/file.h"
#include "policy/git/format/index.h"

/* Only its maker writes a lock: mixed with the writes of the host's git, no judgement would hold.
 */
#define MAY_LOCK ((MAY_EDIT & ~MAY_WRITE) | MAY_MOVE | GIT_JUDGED)

/* Git maps an index into memory, so the file must never come by a name that can be written. */
#define MAY_INDEX (MAY_REPLACE | MAY_CHMOD | MAY_REMOVE | GIT_JUDGED)
#define MAY_DRAFT (MAY_EDIT | MAY_MOVE | GIT_JUDGED)

/*
 * What may be done in the workspace's repository, and in a submodule or nested one, which can be
 * made and deleted as well. `git init` tries chmod on the config to learn about file modes.
 */
static const struct {
    unsigned own;
    unsigned nested;
    GitGuardId guard;
} roles[] = {
    [GIT_OUTSIDE] = {MAY_ALL, MAY_ALL, GIT_GUARD_POINTERS},
    [GIT_DATA] = {MAY_DATA, MAY_DATA, GIT_GUARD_POINTERS},
    [GIT_DIR] = {0, MAY_MAKE_DIR | MAY_CHMOD | MAY_REMOVE | MAY_MOVE, GIT_GUARD_POINTERS},
    [GIT_FRAME] = {MAY_MAKE_DIR, MAY_MAKE_DIR | MAY_CHMOD | MAY_REMOVE, GIT_GUARD_POINTERS},
    [GIT_HEAD] = {MAY_WRITE | MAY_REPLACE | GIT_JUDGED, MAY_EDIT | MAY_MOVE, GIT_GUARD_POINTERS},
    [GIT_CONFIG] = {MAY_REPLACE | MAY_CHMOD | GIT_JUDGED, MAY_EDIT | GIT_JUDGED, GIT_GUARD_CONFIG},
    [GIT_CONFIG_OR_REF] = {0, MAY_EDIT | MAY_MOVE | GIT_JUDGED, GIT_GUARD_CONFIG},
    [GIT_CONFIG_LOCK] = {MAY_LOCK, MAY_LOCK, GIT_GUARD_CONFIG},
    [GIT_INDEX] = {MAY_INDEX, MAY_INDEX | MAY_MAKE_FILE, GIT_GUARD_POINTERS},
    [GIT_INDEX_OR_REF] = {0, MAY_EDIT | MAY_MOVE | GIT_JUDGED, GIT_GUARD_POINTERS},
    [GIT_INDEX_DRAFT] = {MAY_DRAFT, MAY_DRAFT, GIT_GUARD_POINTERS},
    [GIT_ALTERNATES] = {0, MAY_EDIT | MAY_MOVE | GIT_JUDGED, GIT_GUARD_POINTERS},
    [GIT_FILE] = {0, MAY_EDIT | GIT_JUDGED, GIT_GUARD_POINTERS},
    [GIT_POINTER] = {0, MAY_REMOVE, GIT_GUARD_POINTERS},
    [GIT_HOOK] = {0, 0, GIT_GUARD_HOOKS},
    [GIT_SAMPLE] = {0, MAY_EDIT, GIT_GUARD_HOOKS},
    [GIT_FOREIGN] = {0, 0, GIT_GUARD_WORKTREES},
};

/*
 * With core.sharedRepository, git gives up unless it can chmod a directory that it makes. These
 * come only when needed, and git takes neither its validity nor its hooks from them.
 */
static bool is_made_on_demand(const GitPlace *place)
{
    return git_place_in_entry(place) || g_str_equal(place->rest, "modules");
}

static GitEnd end_at(const GitGuard *guard, const char *path, GitPlace place)
{
    GitGuardId kind = roles[place.role].guard;
    GitEnd end = {path, place, place.own ? roles[place.role].own : roles[place.role].nested, kind};

    if (!place.own && kind != GIT_GUARD_WORKTREES)
        end.guard = GIT_GUARD_NESTED;
    if (place.role == GIT_FRAME && g_str_has_suffix(path, "/hooks"))
        kind = GIT_GUARD_HOOKS;
    if (place.role == GIT_FRAME && is_made_on_demand(&place))
        end.rights |= MAY_CHMOD;
    if (git_guard_is_lifted(kind, guard->lifted) || git_guard_is_lifted(end.guard, guard->lifted))
        end.rights = MAY_ALL;
    return end;
}

GitEnd git_end_by_name(const GitGuard *guard, const char *path, bool is_dir)
{
    return end_at(guard, path, git_place_find(&guard->site, path, is_dir));
}

static void restrict_to(GitEnd *end, unsigned rights, GitGuardId guard)
{
    if (!(end->rights & ~rights & MAY_ALL))
        return;
    end->rights &= rights | GIT_JUDGED;
    end->guard = guard;
}

static bool is_named(const char *path, const char *name)
{
    return g_ascii_strcasecmp(strrchr(path, '/') + 1, name) == 0;
}

/* A bare repository that the run made might have been given anything before it looked like one. */
static bool was_made_here(GitGuard *guard, const char *path, const char *rest)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&guard->lock);
    g_autofree char *dir = g_strndup(path, (size_t)(rest - path) - (*rest ? 1 : 0));

    return g_hash_table_contains(guard->made, dir);
}

/*
 * A git directory of another name is known by its content, which therefore has to stay, and by
 * having no `.git`. A run can put such content around or within one, so each that holds the path
 * has a say.
 */
static void restrict_in_found_dir(GitGuard *guard, GitEnd *end, const char *rest, bool is_dir)
{
    static const char *const vital[] = {"", "HEAD", "objects", "refs", NULL};
    GitEnd there = end_at(guard, end->path, git_place_within(rest, is_dir));

    if (there.rights == MAY_ALL || was_made_here(guard, end->path, rest))
        return;
    if (g_strv_contains(vital, rest))
        restrict_to(&there, MAY_ALL & ~(MAY_REMOVE | MAY_MOVE), GIT_GUARD_NESTED);
    if (end->place.role == GIT_OUTSIDE || end->place.role == GIT_DATA ||
        (there.rights & GIT_JUDGED))
        end->place = there.place;
    restrict_to(end, there.rights, there.guard);
    end->rights |= there.rights & GIT_JUDGED;
}

/* A `.git` neither comes nor goes while git would then gain or lose files that need a guard. */
static void restrict_dot_git(GitGuard *guard, GitEnd *end)
{
    g_autofree char *top = g_path_get_dirname(end->path);
    g_autofree char *git_dir = git_dir_of_checkout(top);

    git_facts_expect_change(guard->facts);
    if (git_dir && end->place.role == GIT_FILE && git_file_type(git_dir, "commondir"))
        restrict_to(end, 0, GIT_GUARD_WORKTREES);
    else if (git_dir && git_facts_reach_out(guard->facts, top, git_dir))
        restrict_to(end, MAY_WRITE | MAY_CHMOD | (end->place.role == GIT_DIR ? MAY_REMOVE : 0),
                    end->guard);
}

/* With a new HEAD, a directory becomes a repository. */
static void restrict_new_head(GitGuard *guard, GitEnd *end)
{
    g_autofree char *dir = g_path_get_dirname(end->path);
    g_autofree char *top = g_path_get_dirname(dir);

    if (end->place.role == GIT_OUTSIDE) {
        /* Should the `.git` beside it be damaged, git would take the checkout for a bare one. */
        GitGuardId id = g_str_equal(dir, guard->site.workspace) && guard->site.git_dir
                            ? GIT_GUARD_POINTERS
                            : GIT_GUARD_NESTED;

        /* "head" is the same file only where ".GIT" is. */
        const char *beside = g_str_has_suffix(end->path, "/HEAD") ? ".git" : ".GIT";

        if (!git_guard_is_lifted(id, guard->lifted) && git_file_type(dir, beside))
            restrict_to(end, MAY_REMOVE | MAY_MOVE | MAY_MAKE_DIR | MAY_CHMOD, id);
    } else if (end->place.role == GIT_HEAD && !git_file_type(dir, "HEAD")) {
        git_facts_expect_change(guard->facts);
        if (git_facts_reach_out(guard->facts, is_named(dir, ".git") ? top : NULL, dir))
            restrict_to(end, 0, end->guard);
    }
}

/* Without its config a repository uses SHA-1, which its index was not judged for. */
static void restrict_config(GitEnd *end)
{
    g_autofree char *dir = g_path_get_dirname(end->path);

    if (git_hash_is_in_use(dir) && git_hash_of_repository(dir) != GIT_HASH_SHA1)
        restrict_to(end, MAY_ALL & ~(MAY_REMOVE | MAY_MOVE), end->guard);
}

GitEnd git_end_by_disk(GitGuard *guard, const char *path, bool is_dir)
{
    const GitSite *site = &guard->site;
    GitEnd end = git_end_by_name(guard, path, is_dir);

    if (!end.rights)
        return end;

    g_auto(GitFindings) found = git_facts_survey(guard->facts, path, is_dir);
    bool outside = end.place.role == GIT_OUTSIDE;
    for (unsigned i = 0; found.rests && i < found.rests->len; i++)
        if (outside || g_str_equal(found.rests->pdata[i], ".git"))
            restrict_in_found_dir(guard, &end, found.rests->pdata[i], is_dir);
    if (found.inside)
        restrict_to(&end, 0, found.inside);
    /* A relative core.hooksPath also counts from a `.git`, which can go once it is empty. */
    if (found.above)
        restrict_to(&end, MAY_MAKE_DIR | MAY_CHMOD | (end.place.role == GIT_DIR ? MAY_REMOVE : 0),
                    found.above);
    if (found.blind)
        restrict_to(&end, MAY_CHMOD, GIT_GUARD_POINTERS);
    if (site->git_dir && (path_below(site->git_dir, path) || path_below(site->workspace, path)))
        restrict_to(&end, MAY_MAKE_DIR | MAY_CHMOD, GIT_GUARD_POINTERS);
    if (end.rights != MAY_ALL && is_named(path, ".git"))
        restrict_dot_git(guard, &end);
    if ((end.rights & GIT_JUDGED) && is_named(path, "config"))
        restrict_config(&end);
    if (!is_dir && is_named(path, "HEAD"))
        restrict_new_head(guard, &end);
    return end;
}

GitEnd git_end_carried(GitGuard *guard, const char *path, bool is_dir)
{
    if (is_named(path, ".git"))
        return git_end_by_disk(guard, path, is_dir);

    GitEnd end = git_end_by_name(guard, path, is_dir);
    if (end.place.role == GIT_OUTSIDE && is_named(path, "HEAD") &&
        !(git_end_by_disk(guard, path, is_dir).rights & MAY_MOVE))
        restrict_to(&end, 0, GIT_GUARD_NESTED);
    return end;
}

void git_end_note_arrival(GitGuard *guard, const GitEnd *end)
{
    if (end->place.role != GIT_OUTSIDE || !is_named(end->path, "HEAD") ||
        git_file_type(end->path, ""))
        return;

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&guard->lock);
    g_hash_table_add(guard->made, g_path_get_dirname(end->path));
}

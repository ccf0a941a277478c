#include "policy/git/guard.h"

#include <errno.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/git/disk.h"

enum {
    VALIDATED = 1 << RIGHT_COUNT, /* no right: see GitEnd */
    MAY_DIR = MAY_MAKE_DIR | MAY_TAKE_DIR,
    MAY_EDIT = MAY_MAKE_FILE | MAY_TAKE_FILE | MAY_WRITE | MAY_CHMOD | MAY_REMOVE,
    /* Git on the host writes through a symlink, and waits on a FIFO. */
    MAY_DATA = MAY_ALL & ~MAY_MAKE_SPECIAL,
    MAY_DRAFT = MAY_EDIT | MAY_MOVE | VALIDATED,
    MAY_TOKEN = MAY_TAKE_LINK | MAY_MAKE_FILE | MAY_REMOVE,
};

/*
 * What may be done in the workspace's repository, and in a submodule, a nested one or a worktree
 * of the run's making, which can be made and deleted as well. `git init` tries chmod on the config
 * to learn about file modes.
 */
static const struct {
    unsigned own;
    unsigned nested;
    GuardId guard;
} roles[] = {
    [GIT_OUTSIDE] = {MAY_ALL, MAY_ALL, GUARD_GIT_POINTERS},
    [GIT_DATA] = {MAY_DATA, MAY_DATA, GUARD_GIT_POINTERS},
    [GIT_SCRATCH] = {MAY_ALL, MAY_ALL, GUARD_GIT_POINTERS},
    [GIT_DIR] = {0, MAY_DIR | MAY_CHMOD | MAY_REMOVE | MAY_MOVE, GUARD_GIT_POINTERS},
    [GIT_FRAME] = {MAY_DIR, MAY_DIR | MAY_CHMOD | MAY_REMOVE, GUARD_GIT_POINTERS},
    [GIT_HEAD] = {MAY_WRITE | MAY_TAKE_FILE | VALIDATED, MAY_EDIT | MAY_MOVE, GUARD_GIT_POINTERS},
    [GIT_CONFIG] = {MAY_TAKE_FILE | MAY_CHMOD | VALIDATED, MAY_EDIT | VALIDATED, GUARD_GIT_CONFIG},
    [GIT_CONFIG_OR_REF] = {0, MAY_DRAFT, GUARD_GIT_CONFIG},
    [GIT_CONFIG_LOCK] = {MAY_DRAFT, MAY_DRAFT, GUARD_GIT_CONFIG},
    /* Git maps an index into memory, so the file must never get a name that can be written. */
    [GIT_INDEX] = {MAY_EDIT | VALIDATED, MAY_EDIT | VALIDATED, GUARD_GIT_POINTERS},
    [GIT_INDEX_OR_REF] = {0, MAY_DRAFT, GUARD_GIT_POINTERS},
    [GIT_INDEX_DRAFT] = {MAY_DRAFT, MAY_DRAFT, GUARD_GIT_POINTERS},
    [GIT_LOCK_TOKEN] = {MAY_TOKEN, MAY_TOKEN, GUARD_GIT_POINTERS},
    [GIT_ALTERNATES] = {0, MAY_DRAFT, GUARD_GIT_POINTERS},
    [GIT_FILE] = {0, MAY_EDIT | VALIDATED, GUARD_GIT_POINTERS},
    [GIT_POINTER] = {0, MAY_REMOVE, GUARD_GIT_POINTERS},
    [GIT_RERERE] = {MAY_DRAFT, MAY_DRAFT, GUARD_GIT_POINTERS},
    [GIT_GC_PID] = {MAY_EDIT | VALIDATED, MAY_EDIT | VALIDATED, GUARD_GIT_POINTERS},
    [GIT_SETTING] = {MAY_REMOVE, MAY_REMOVE, GUARD_GIT_CONFIG},
    /* It is refused and not held, or git would go on and delete the refs in the old format. */
    [GIT_MIGRATION] = {MAY_REMOVE, MAY_REMOVE, GUARD_GIT_REFS},
    [GIT_HOOK] = {0, 0, GUARD_GIT_HOOKS},
    [GIT_SAMPLE] = {0, MAY_EDIT, GUARD_GIT_HOOKS},
    [GIT_FOREIGN] = {0, 0, GUARD_GIT_WORKTREES},
    [GIT_ENTRIES] = {MAY_MAKE_DIR, MAY_MAKE_DIR, GUARD_GIT_WORKTREES},
    [GIT_ENTRY] = {0, MAY_MAKE_DIR | MAY_CHMOD | MAY_REMOVE, GUARD_GIT_WORKTREES},
    [GIT_ENTRY_POINTER] = {0, MAY_EDIT | VALIDATED, GUARD_GIT_WORKTREES},
};

void git_end_limit(GitEnd *end, unsigned kept, GuardId guard)
{
    if (~kept & MAY_ALL)
        rights_deny(&end->rights, ~kept, (Denial){&GUARDS[guard], EROFS, NULL});
}

GitEnd git_end_by_name(const GitSite *site, GitPath at)
{
    GuardId kind = roles[at.role].guard;
    unsigned kept = at.own && !at.made ? roles[at.role].own : roles[at.role].nested;
    GitEnd end = {at, .guard = at.own || kind == GUARD_GIT_WORKTREES || kind == GUARD_GIT_REFS
                                   ? kind
                                   : GUARD_NESTED_REPOS};

    if (at.role == GIT_FRAME && g_str_has_suffix(at.path, "/hooks"))
        kind = GUARD_GIT_HOOKS;
    /*
     * With core.sharedRepository, git gives up unless it can chmod a directory that it makes. These
     * are made only when needed, and hold neither hooks nor what makes a repository valid.
     */
    if (at.role == GIT_FRAME && (git_path_in_entry(&at) || g_str_equal(at.rest, "modules")))
        kept |= MAY_CHMOD;
    if (git_path_is_sealed(site, &at))
        rights_deny(&end.rights, MAY_ALL, (Denial){&GUARDS[GUARD_NO_REPOSITORY], EACCES, NULL});
    if (!site->lifted.has[kind] && !site->lifted.has[end.guard]) {
        git_end_limit(&end, kept, end.guard);
        end.validated = kept & VALIDATED;
    }
    return end;
}

/*
 * A git directory that is not called `.git` is known by its HEAD, objects and refs, so those have
 * to stay. A run can make another around or within it, so each one that holds the path limits it.
 */
static void limit_in_git_dir(const GitSite *site, GitEnd *end, const char *rest, bool is_dir)
{
    static const char *const vital[] = {"", "HEAD", "objects", "refs", NULL};
    GitEnd there = git_end_by_name(site, git_path_within(end->at.path, rest, is_dir));

    if (!there.rights.denied)
        return;
    if (end->at.role == GIT_OUTSIDE || end->at.role == GIT_DATA || there.validated) {
        end->at = there.at;
        end->guard = there.guard;
    }
    git_end_limit(end, ~there.rights.denied, there.guard);
    if (g_strv_contains(vital, rest))
        git_end_limit(end, ~(MAY_REMOVE | MAY_MOVE), GUARD_NESTED_REPOS);
    end->validated |= there.validated;
}

static void limit_by_targets(GitEnd *end, const GArray *targets)
{
    /* A relative core.hooksPath also counts from a `.git`, which can go once it is empty. */
    unsigned above = MAY_DIR | MAY_CHMOD | (end->at.role == GIT_DIR ? MAY_REMOVE : 0);

    for (unsigned i = 0; i < targets->len; i++) {
        const GitTarget *target = &g_array_index(targets, GitTarget, i);

        if (!target->on_the_way && path_below_any_case(end->at.path, target->path))
            git_end_limit(end, 0, target->guard);
        else if (path_below_any_case(target->path, end->at.path))
            git_end_limit(end, above, target->guard);
    }
}

static void limit_by_snapshot(const GitSite *site, GitEnd *end, bool is_dir)
{
    const GitSnapshot *snapshot = end->snapshot;
    const char *path = end->at.path;
    bool outside = end->at.role == GIT_OUTSIDE;

    if (snapshot->in_sibling)
        git_end_limit(end, 0, GUARD_GIT_WORKTREES);
    for (unsigned i = 0; i < snapshot->git_dirs->len; i++) {
        const char *rest = path_below_any_case(path, snapshot->git_dirs->pdata[i]);

        if (rest && (outside || g_str_equal(rest, ".git")))
            limit_in_git_dir(site, end, rest, is_dir);
    }
    for (unsigned i = 0; i < snapshot->repos->len; i++)
        limit_by_targets(end, ((const GitRepo *)snapshot->repos->pdata[i])->targets);

    /* Anything may be guarded. Only the chmod that cures it is allowed. */
    if (snapshot->unreadable || (snapshot->closed && !g_str_equal(snapshot->closed, path)))
        rights_deny(&end->rights, ~MAY_CHMOD,
                    (Denial){&GUARDS[GUARD_GIT_POINTERS], EROFS,
                             snapshot->unreadable ?: "a directory above it cannot be searched"});
}

/* A `.git` neither comes nor goes while git would then gain or lose files that need a guard. */
static void limit_dot_git(const GitSite *site, GitEnd *end)
{
    g_autofree char *top = g_path_get_dirname(end->at.path);
    g_autofree char *git_dir = git_dir_of_checkout(top);

    /* What it is made to lead to is validated, and once it is gone the tree is a plain directory.
     */
    if (git_dir && end->at.role == GIT_FILE && git_path_find(site, git_dir, true).role == GIT_ENTRY)
        return;
    if (git_dir && end->at.role == GIT_FILE && path_type(git_dir, "commondir"))
        git_end_limit(end, 0, GUARD_GIT_WORKTREES);
    else if (git_dir && git_repo_reaches_out(site, top, git_dir))
        git_end_limit(end, MAY_WRITE | MAY_CHMOD | (end->at.role == GIT_DIR ? MAY_REMOVE : 0),
                      end->guard);
}

/* With a new HEAD, a directory becomes a repository. */
static void limit_new_head(const GitSite *site, GitEnd *end)
{
    g_autofree char *dir = g_path_get_dirname(end->at.path);
    g_autofree char *top = g_path_get_dirname(dir);

    if (end->at.role == GIT_OUTSIDE) {
        /* If the `.git` beside it were damaged, git would take the checkout for a bare one. */
        GuardId id = g_str_equal(dir, site->workspace) && site->git_dir ? GUARD_GIT_POINTERS
                                                                        : GUARD_NESTED_REPOS;
        /* "head" means HEAD only on a filesystem that ignores case, where ".GIT" exists too. */
        const char *beside = g_str_has_suffix(end->at.path, "/HEAD") ? ".git" : ".GIT";

        if (!site->lifted.has[id] && path_type(dir, beside))
            git_end_limit(end, MAY_REMOVE | MAY_MOVE | MAY_DIR | MAY_CHMOD, id);
    } else if (end->at.role == GIT_HEAD && (!end->at.made || end->at.in_module) &&
               !path_type(dir, "HEAD") &&
               git_repo_reaches_out(site, git_is_named(dir, ".git") ? top : NULL, dir)) {
        git_end_limit(end, 0, end->guard);
    }
}

/* Without its config a repository uses SHA-1, which its index was not validated for, and loose
 * refs. */
static void limit_config(GitEnd *end)
{
    g_autofree char *dir = g_path_get_dirname(end->at.path);

    if ((git_hash_is_in_use(dir) && git_hash_of_repository(dir) != GIT_HASH_SHA1) ||
        path_type(dir, "reftable/tables.list"))
        git_end_limit(end, ~(MAY_REMOVE | MAY_MOVE), end->guard);
}

GitEnd git_end_by_disk(GitDiscovery *git, const char *path, bool is_dir)
{
    const GitSite *site = &git->site;
    GitEnd end = git_end_by_name(site, git_path_find(site, path, is_dir));

    if (end.rights.denied == MAY_ALL && !GUARDS[end.guard].liftable)
        return end;

    end.snapshot = git_discovery_snapshot(git, path, is_dir);
    limit_by_snapshot(site, &end, is_dir);
    if (site->git_dir && (path_below(site->git_dir, path) || path_below(site->workspace, path)))
        git_end_limit(&end, MAY_DIR | MAY_CHMOD, GUARD_GIT_POINTERS);
    if (end.rights.denied && git_is_named(path, ".git"))
        limit_dot_git(site, &end);
    if (end.validated && git_is_named(path, "config"))
        limit_config(&end);
    if (!is_dir && git_is_named(path, "HEAD"))
        limit_new_head(site, &end);
    return end;
}

static bool holds_worktree(const GitSite *site, const char *dir)
{
    g_autofree char *entries = g_build_filename(site->common_dir, "worktrees", NULL);
    g_autoptr(GDir) listing = g_dir_open(entries, 0, NULL);

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *entry = g_build_filename(entries, name, NULL);
        g_autofree char *written = git_pointer_read(entry, "gitdir", "");
        g_autofree char *dot_git = written ? g_canonicalize_filename(written, entry) : NULL;

        if (dot_git && path_below(dot_git, dir))
            return true;
    }
    return false;
}

const Rule *git_guard_below(GitDiscovery *git, const char *dir)
{
    g_auto(GitEnd) end = git_end_by_disk(git, dir, true);

    if (end.rights.denied)
        return rights_denial(&end.rights, MAY_ALL)->rule;
    if (git->site.common_dir && holds_worktree(&git->site, dir))
        return &GUARDS[GUARD_GIT_WORKTREES];
    if (!git->site.lifted.has[GUARD_NESTED_REPOS] && path_type(dir, ".git"))
        return &GUARDS[GUARD_NESTED_REPOS];
    return NULL;
}

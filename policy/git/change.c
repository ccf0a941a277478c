#include "policy/git/change.h"

#include <errno.h>
#include <string.h>

#include "policy/git/disk.h"
#include "policy/git/validate.h"

static bool lacks(const GitEnd *end, unsigned rights)
{
    return end->rights.denied & rights;
}

/* Each implementation of `git init` makes a symlink to learn whether symlinks work. */
static bool is_symlink_probe(const GitEnd *end, const PolicyChange *change)
{
    static const char *const probes[][2] = {
        {"t??????", "testing"},       /* git */
        {"*_git2_*", "testing"},      /* libgit2 */
        {"__file_link*", "dangling"}, /* gitoxide */
        {"tmplink", "target"},        /* JGit */
    };

    /* Further down, it could give refs a second name. */
    if (!end->at.rest || (!end->at.in_module && strchr(end->at.rest, '/')))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(probes); i++)
        if (g_strcmp0(change->link_text, probes[i][1]) == 0 &&
            g_pattern_match_simple(probes[i][0], strrchr(change->path, '/') + 1))
            return end->at.role == GIT_DATA && !lacks(end, MAY_MAKE_FILE);
    return false;
}

/* Git opens these in any directory of a checkout, and would wait for good on a FIFO. */
static bool is_opened_by_git(const char *path)
{
    return git_is_named(path, ".gitignore") || git_is_named(path, ".gitattributes") ||
           git_is_named(path, ".gitmodules") || git_is_named(path, ".mailmap");
}

/*
 * Git tries rmdir on the own git directory and on worktrees/, and a refusal would clutter the log.
 * The first is never empty, and the second goes only when it holds no worktree.
 */
static bool is_tidying(const GitEnd *end, const PolicyChange *change)
{
    return change->type == S_IFDIR &&
           ((end->at.own && end->at.role == GIT_DIR) || g_strcmp0(end->at.rest, "worktrees") == 0);
}

/*
 * A git directory moves only to where it is one too, and no other directory becomes one. Returns
 * the end that stands in the way, or NULL.
 */
static GitEnd *against_directory_rename(GitEnd *from, GitEnd *to)
{
    bool absorbed = to->at.role == GIT_FRAME && to->at.in_module;

    if (git_end_is_plain(from))
        return git_end_is_plain(to) ? NULL : to;
    /* Its core.worktree, or a submodule's, would name another directory. */
    g_autofree char *worktree = git_config_worktree(from->at.path);
    if (worktree || path_type(from->at.path, "modules"))
        return from;
    return to->at.role == GIT_DIR || absorbed ? NULL : from;
}

/* The same for what moves with a directory. A guarded file may, if it means the same afterwards. */
static GitEnd *against_carry(const GitSite *site, mode_t type, GitEnd *from, GitEnd *to)
{
    const Denial *denial = rights_denial(&from->rights, MAY_MOVE);

    if (denial && denial->rule == &GUARDS[GUARD_GIT_WORKTREES])
        return from;
    if (type != S_IFREG && type != S_IFDIR)
        return lacks(from, MAY_MAKE_SPECIAL) ? from : lacks(to, MAY_MAKE_SPECIAL) ? to : NULL;
    if (git_end_is_plain(from) && git_end_is_plain(to))
        return NULL;
    if (from->at.role == GIT_DIR)
        return denial ? from : lacks(to, MAY_MAKE_DIR) ? to : NULL;
    if (type == S_IFDIR && to->at.role == GIT_FRAME)
        return NULL;
    if (from->at.role == GIT_OUTSIDE || from->at.role != to->at.role)
        return git_end_is_plain(to) ? from : to;
    if (from->at.own || to->at.own)
        return to;
    return to->at.role != GIT_FILE || git_validate_carry(site, from->at.path, to->at.path) ? NULL
                                                                                           : to;
}

/* Withholds every right, in the name of the guard that withholds most. */
static void block(GitEnd *end)
{
    const Denial *denial = rights_denial(&end->rights, MAY_ALL);

    rights_deny(&end->rights, MAY_ALL,
                denial ? *denial : (Denial){&GUARDS[end->guard], EROFS, NULL});
}

/*
 * The rename above was checked against all that settings name, so only the names that make a
 * repository need the disk.
 */
static GitEnd carried_end(GitDiscovery *git, const char *path, bool is_dir)
{
    if (git_is_named(path, ".git"))
        return git_end_by_disk(git, path, is_dir);

    GitEnd end = git_end_by_name(&git->site, git_path_find(&git->site, path, is_dir));
    if (end.at.role == GIT_OUTSIDE && git_is_named(path, "HEAD")) {
        g_auto(GitEnd) found = git_end_by_disk(git, path, is_dir);

        if (lacks(&found, MAY_MOVE))
            git_end_limit(&end, 0, GUARD_NESTED_REPOS);
    }
    return end;
}

static void weigh_carry(GitDiscovery *git, const PolicyChange *change, GitEnd *from, GitEnd *to)
{
    *from = carried_end(git, change->path, S_ISDIR(change->type));
    *to = carried_end(git, change->to, S_ISDIR(change->type));
    if (git_path_is_sealed(&git->site, &from->at) || git_path_is_sealed(&git->site, &to->at))
        return;

    GitEnd *against = against_carry(&git->site, change->type, from, to);
    if (against)
        block(against);
    if (against != from)
        from->rights.denied = 0;
    if (against != to)
        to->rights.denied = 0;
}

void git_change_weigh(GitDiscovery *git, const PolicyChange *change, GitChange *weighed)
{
    GitEnd *from = &weighed->from, *to = change->to ? &weighed->to : from;
    PolicyOp op = change->op;

    if (op == POLICY_CARRY) {
        weigh_carry(git, change, from, to);
        return;
    }
    *from = git_end_by_disk(git, change->path, S_ISDIR(change->type));
    if (change->to)
        *to = git_end_by_disk(git, change->to, S_ISDIR(change->type));

    if (S_ISFIFO(change->type) && is_opened_by_git(to->at.path))
        git_end_limit(to, ~MAY_MAKE_SPECIAL, GUARD_GIT_POINTERS);
    if (op == POLICY_CREATE && is_symlink_probe(from, change))
        from->rights.denied &= ~MAY_MAKE_SPECIAL;
    if (op == POLICY_LINK && to->at.role == GIT_LOCK_TOKEN && from->validated &&
        !lacks(from, MAY_MOVE) && g_str_has_prefix(change->to, change->path))
        from->rights.denied &= ~MAY_LINK;
    if (op == POLICY_REMOVE && is_tidying(from, change) && !git->site.sealed)
        from->rights.denied &= ~MAY_REMOVE;
    if (op == POLICY_RENAME && S_ISDIR(change->type)) {
        GitEnd *against = against_directory_rename(from, to);

        if (against)
            block(against);
    }
    /* Git maps an index into memory, so the file must never get a name that can be written. */
    if (S_ISREG(change->type) && (op == POLICY_CREATE || op == POLICY_WRITE || op == POLICY_RENAME))
        weighed->validated = to->validated || (from->validated && from->at.role == GIT_INDEX_DRAFT);
}

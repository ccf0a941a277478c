#include "policy/git/shared/shared.h"

#include <string.h>

#include "policy/git/format/refs.h"
#include "policy/git/shared/objects.h"
#include "policy/git/shared/refs.h"
#include "policy/git/shared/stash.h"

struct GitShared {
    GitDiscovery *git;
    GitProtection *protection;
    bool keeps_objects, keeps_refs; /* the guard is not lifted */
    GitRefs refs;
    GitStash stash;
};

GitShared *git_shared_new(GitDiscovery *git, const GPtrArray *rules)
{
    const GitSite *site = &git->site;
    GitProtection *protection = git_protection_new(site, rules);
    GitShared shared = {
        .git = git,
        .protection = protection,
        .keeps_objects = !site->lifted.has[GUARD_GIT_OBJECTS],
        .keeps_refs = !site->lifted.has[GUARD_GIT_REFS],
        .refs = {site, protection,
                 .made = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)},
        .stash = git_stash_start(site, protection),
    };

    return g_memdup2(&shared, sizeof shared);
}

void git_shared_free(GitShared *shared)
{
    g_hash_table_unref(shared->refs.made);
    g_free(shared->stash.mark);
    g_free(shared->stash.first_branch);
    git_protection_free(shared->protection);
    g_free(shared);
}

void git_shared_see(const GitShared *shared, const char *path, PolicySight *sight)
{
    if ((shared->keeps_objects && git_objects_may_show(path)) ||
        (sight->in_git_dir && git_stash_may_show(&shared->stash, path))) {
        sight->source = POLICY_FROM_SHOWN;
        sight->cache = POLICY_CACHE_NEVER;
    }
}

GStrv git_shared_names(const GitShared *shared, const char *dir)
{
    return git_stash_is_in(&shared->stash, dir) ? g_strsplit("stash", "/", 1) : NULL;
}

GBytes *git_shared_content(const GitShared *shared, const char *path, GBytes *stored)
{
    GitItem item = git_item_find(shared->git, path);

    if (git_stash_may_show(&shared->stash, path))
        return git_stash_content(&shared->stash, &item, stored);
    return stored ? NULL : git_objects_content(&item);
}

/* Git passes over refs that it cannot read, and gc then prunes what they reach. */
static bool shuts_git_out(const PolicyChange *change, const GitItem *item)
{
    mode_t needed = S_ISDIR(change->type) ? S_IRWXU : S_IRUSR;

    return (item->kind || item->own) && change->withdrawn & needed;
}

void git_shared_decide(GitShared *shared, const PolicyChange *change, PolicyDecision *decision)
{
    GitItem from = git_item_find(shared->git, change->path);
    GitItem to = git_item_find(shared->git, change->to);
    GuardId guard = from.kind >= ITEM_REF ? GUARD_GIT_REFS : GUARD_GIT_OBJECTS;

    if (shuts_git_out(change, &from) && !shared->git->site.lifted.has[guard]) {
        git_item_refuse(decision, guard, "git on the host could no longer use it");
        return;
    }
    if (!from.kind && !to.kind)
        return;
    if (shared->keeps_objects && !git_objects_decide(change, &from, &to, decision))
        return;
    if (shared->keeps_refs && !git_refs_decide(&shared->refs, change, &from, &to, decision))
        return;
    git_stash_decide(&shared->stash, change, &from, &to, decision);

    /* Whatever guards are lifted, undo has to know a new value before it is in place. */
    if (!decision->error && from.own && S_ISREG(change->type) &&
        (change->op == POLICY_CREATE || change->op == POLICY_WRITE))
        decision->validated |= from.kind == ITEM_REF || g_str_equal(from.name, "logs/" GIT_STASH);
}

void git_shared_validate(GitShared *shared, const char *path, GBytes *after,
                         PolicyDecision *decision)
{
    GitItem item = git_item_find(shared->git, path);

    if (git_objects_are_verified(&item) && after)
        git_objects_validate(&item, after, decision);
    else if (item.kind && git_stash_validate(&shared->stash, &item, after, decision) &&
             shared->keeps_refs && after)
        git_refs_validate(&shared->refs, &item, decision->replacement ?: after, decision);
}

void git_shared_commit(GitShared *shared, const PolicyChange *change)
{
    GitItem from = git_item_find(shared->git, change->path);
    GitItem to = git_item_find(shared->git, change->to);

    git_stash_note(&shared->stash, change);
    if (from.kind || to.kind)
        git_refs_note(&shared->refs, change, &from, &to);
}

const char *git_shared_against_move(GitShared *shared, const GitRefMove *move)
{
    const char *branch =
        g_str_equal(move->name, "HEAD") && g_str_has_prefix(move->new, GIT_SYMBOLIC)
            ? move->new + strlen(GIT_SYMBOLIC)
            : NULL;

    if (!git_stash_allows(&shared->stash, move))
        return "it is not this workspace's entry of the stash";
    if (!shared->keeps_refs)
        return NULL;
    /* Git lets a run do that, but the two worktrees would then commit over each other. */
    if (branch && g_strcmp0(move->repository, shared->git->site.git_dir) == 0 &&
        git_protection_is_checked_out(shared->protection, branch))
        return "another worktree has its branch checked out";
    return git_protection_against(shared->protection, move);
}

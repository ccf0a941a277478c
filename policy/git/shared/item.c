#include "policy/git/shared/item.h"

#include <errno.h>

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/refs/store.h"

/* Beside a reftable, refs/heads is a file that only warns older gits off. */
static bool is_stub(const char *path, const char *name)
{
    if (!g_str_equal(name, "refs/heads") && !g_str_equal(name, "refs/heads.lock"))
        return false;

    g_autofree char *git_dir = g_strndup(path, name - path - 1);
    g_auto(GitStore) store = git_store_open(git_dir);
    return store.is_reftable;
}

static GitItem classify(const char *path, const char *name, bool own)
{
    if (is_stub(path, name))
        return (GitItem){.path = path};
    return (GitItem){git_name_find(name)->item, path, name, own};
}

static GitItem find_in_bare(GitDiscovery *git, const char *path)
{
    GitSnapshot *snapshot = git_discovery_snapshot(git, path, false);
    GitItem item = {.path = path};

    for (unsigned i = 0; !item.kind && i < snapshot->git_dirs->len; i++) {
        const char *name = path_below_any_case(path, snapshot->git_dirs->pdata[i]);

        if (name)
            item = classify(path, name, false);
    }
    git_snapshot_unref(snapshot);
    return item;
}

GitItem git_item_find(GitDiscovery *git, const char *path)
{
    const GitSite *site = &git->site;
    GitPath at = path ? git_path_find(site, path, false) : (GitPath){0};
    GitItem none = {.path = path};

    if (at.made)
        return none;
    if (at.own) {
        const char *in_entry = git_path_in_entry(&at);

        /* A linked worktree has these for itself. Its HEAD may be in a reftable. */
        if (in_entry && (g_str_has_prefix(in_entry, "reftable/") ||
                         git_name_find(in_entry)->item == ITEM_OTHER_LOCK))
            return classify(path, in_entry, true);
        return classify(path, at.rest, true);
    }
    if (!path || at.in_module || site->lifted.has[GUARD_NESTED_REPOS] ||
        path_below(path, site->workspace))
        return none;
    if (at.role == GIT_OUTSIDE)
        return find_in_bare(git, path);

    GitItem item = classify(path, at.rest, false);
    g_autofree char *git_dir = git_path_git_dir(&at);
    return item.kind && !git_discovery_was_made(git, git_dir) ? item : none;
}

char *git_item_beside(const GitItem *item, const char *name)
{
    return g_strdup_printf("%.*s%s", (int)(item->name - item->path), item->path, name);
}

char *git_item_git_dir(const GitItem *item)
{
    return g_strndup(item->path, item->name - item->path - 1);
}

bool git_item_moves_along(const GitItem *from, const GitItem *to)
{
    if (!from->kind || !to->kind || from->own || to->own || !g_str_equal(from->name, to->name))
        return false;

    g_autofree char *git_dir = git_item_beside(to, "");
    return !path_type(git_dir, "");
}

bool git_item_gets_content(const PolicyChange *change)
{
    return S_ISREG(change->type) && change->op != POLICY_REMOVE &&
           change->op != POLICY_ATTRIBUTES && change->op != POLICY_CARRY;
}

void git_item_validate(PolicyDecision *decision, GuardId guard)
{
    decision->validated = true;
    decision->rule = &GUARDS[guard];
}

bool git_item_refuse(PolicyDecision *decision, GuardId guard, const char *why)
{
    g_clear_pointer(&decision->replacement, g_bytes_unref);
    *decision = (PolicyDecision){.error = EROFS, .rule = &GUARDS[guard]};
    g_strlcpy(decision->detail, why, sizeof decision->detail);
    return false;
}

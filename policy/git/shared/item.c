#include "policy/git/shared/item.h"

#include <errno.h>
#include <fnmatch.h>

#include "policy/base/path.h"
#include "policy/base/text.h"

/* The first row that matches counts. A star also stands for slashes. */
static const struct {
    const char *glob;
    GitItemKind kind;
} rows[] = {
    {"refs/*.lock", ITEM_LOCK},
    {"refs/*/.*", ITEM_NONE}, /* no ref has such a name */
    {"refs/*", ITEM_REF},
    {"logs/refs/*.lock", ITEM_LOCK},
    {"logs/refs/.tmp-renamed-log", ITEM_NONE},
    {"logs/refs/*", ITEM_REFLOG},
    /* What is still being written has another name, in each of git's implementations. */
    {"objects/?\?/*[!0-9a-f]*", ITEM_NONE},
    {"objects/?\?/*", ITEM_OBJECT},
    {"objects/pack/.*", ITEM_NONE},
    {"objects/pack/tmp*", ITEM_NONE},
    {"objects/pack/*.pack", ITEM_OBJECT},
    {"objects/pack/*.idx", ITEM_OBJECT},
    {"objects/pack/*.promisor", ITEM_PROMISOR},
    {"objects/pack/*.keep", ITEM_KEEP},
    {"lfs/objects/?\?/?\?/*[!0-9a-f]*", ITEM_NONE},
    {"lfs/objects/?\?/?\?/*", ITEM_OBJECT},
    {"packed-refs", ITEM_PACKED_REFS},
    {"packed-refs.lock", ITEM_LOCK},
    {"packed-refs.new", ITEM_LOCK},
    {"reftable/tables.list", ITEM_TABLE_LIST},
    {"reftable/tables.list.lock", ITEM_LOCK},
    {"reftable/*.ref", ITEM_TABLE},
    {"reftable/*.log", ITEM_TABLE},
    {"shallow", ITEM_SHALLOW},
    {"shallow.lock", ITEM_LOCK},
};

/* Case is ignored, as the filesystem may ignore it. */
static GitItem classify(const char *path, const char *name, bool own)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        if (*rows[i].glob == *lower && fnmatch(rows[i].glob, lower, 0) == 0)
            return (GitItem){rows[i].kind, path, name, own};
    return (GitItem){.path = path};
}

static GitItem find_in_bare(GitDiscovery *git, const char *path)
{
    GitSnapshot *snapshot = git_discovery_snapshot(git, path, false);
    GitItem item = {.path = path};

    for (unsigned i = 0; !item.kind && i < snapshot->git_dirs->len; i++) {
        const char *name = path_below(path, snapshot->git_dirs->pdata[i]);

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

        /* A linked worktree's HEAD is in a reftable of its own. */
        return classify(
            path, in_entry && g_str_has_prefix(in_entry, "reftable/") ? in_entry : at.rest, true);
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

bool git_item_moves_along(const GitItem *from, const GitItem *to)
{
    if (!from->kind || !to->kind || from->own || to->own || !g_str_equal(from->name, to->name))
        return false;

    g_autofree char *git_dir = git_item_beside(to, "");
    return !path_type(git_dir, "");
}

bool git_item_refuse(PolicyDecision *decision, GuardId guard, const char *why)
{
    g_clear_pointer(&decision->replacement, g_bytes_unref);
    *decision = (PolicyDecision){.error = EROFS, .rule = &GUARDS[guard]};
    g_strlcpy(decision->detail, why, sizeof decision->detail);
    return false;
}

#include "policy/git/leftover.h"

#include <stdint.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/shown.h"

static bool is_transient(const char *path)
{
    return g_str_has_suffix(path, ".lock") || git_is_named(path, "gc.pid") ||
           git_is_named(path, "packed-refs.new") || git_is_named(path, "MERGE_RR") ||
           git_is_named(path, "gitdir");
}

static bool is_in_git_dir(GitDiscovery *git, const char *path)
{
    if (git_path_find(&git->site, path, false).role != GIT_OUTSIDE)
        return true;

    GitSnapshot *snapshot = git_discovery_snapshot(git, path, false);
    bool found = false;
    for (unsigned i = 0; i < snapshot->git_dirs->len; i++)
        found |= path_below(path, snapshot->git_dirs->pdata[i]) != NULL;
    git_snapshot_unref(snapshot);
    return found;
}

/* By this a file is told from one that the host has put in its place. NULL if there is none. */
static char *inode_of(const char *path)
{
    struct stat st;

    return lstat(path, &st) == 0 ? g_strdup_printf("%ju", (uintmax_t)st.st_ino) : NULL;
}

void git_leftover_note(GitDiscovery *git, const PolicyChange *change)
{
    bool goes = change->op == POLICY_REMOVE || change->op == POLICY_RENAME;
    const char *path = change->to ?: change->path;

    /* What works in a `wsfs mount` does not end with it. */
    if (!git->site.link || !S_ISREG(change->type) ||
        !(is_transient(change->path) || is_transient(path)))
        return;

    bool comes = change->op != POLICY_REMOVE && is_transient(path) && is_in_git_dir(git, path);
    g_autofree char *inode = comes ? inode_of(path) : NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&git->lock);
    if (goes)
        g_hash_table_remove(git->leftovers, change->path);
    /* A write can swap the file for a copy, but does not make the host's the run's. */
    if (inode && (change->op != POLICY_WRITE || g_hash_table_contains(git->leftovers, path)))
        g_hash_table_insert(git->leftovers, g_strdup(path), g_steal_pointer(&inode));
}

static void add_tree(GStrvBuilder *left, const char *path)
{
    g_autoptr(GDir) listing = path_type(path, "") == S_IFDIR ? g_dir_open(path, 0, NULL) : NULL;

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *below = g_build_filename(path, name, NULL);

        if (!g_str_equal(name, GIT_OWNER_FILE))
            add_tree(left, below);
    }
    g_strv_builder_add(left, path);
}

/* Of what only the sandbox has, the private home lasts. */
static void add_entry_if_tree_ends(const GitSite *site, const char *gitdir, GStrvBuilder *left)
{
    g_autofree char *entry = g_path_get_dirname(gitdir);
    g_autofree char *entries = g_path_get_dirname(entry);
    g_autofree char *tree = git_pointer_read(entry, "gitdir", GIT_SANDBOX_ONLY);

    if (tree && !path_below(tree, site->home) && git_owned_has(site->owned, entry)) {
        add_tree(left, entry);
        g_strv_builder_add(left, entries);
    }
}

GStrv git_leftover_list(GitDiscovery *git)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&git->lock);
    g_autoptr(GList) paths =
        g_list_sort(g_hash_table_get_keys(git->leftovers), (GCompareFunc)strcmp);
    g_autoptr(GStrvBuilder) left = g_strv_builder_new();

    for (const GList *item = g_list_last(paths); item; item = item->prev) {
        g_autofree char *inode = inode_of(item->data);

        if (git_is_named(item->data, "gitdir"))
            add_entry_if_tree_ends(&git->site, item->data, left);
        else if (g_strcmp0(inode, g_hash_table_lookup(git->leftovers, item->data)) == 0)
            g_strv_builder_add(left, item->data);
    }
    return g_strv_builder_end(left);
}

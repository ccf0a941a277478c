#include "fs/hard_links.h"

#include <fcntl.h>

#include "fs/act.h"
#include "fs/core/replace.h"
#include "fs/hold/copy.h"
#include "policy/base/file.h"
#include "policy/base/name.h"
#include "policy/base/open.h"
#include "policy/build/build.h"

/* The search looks at no more names than this. A link that it misses only leads to a copy. */
#define SEARCH_LIMIT 200000U

struct HardLinks {
    pthread_mutex_t lock;
    GHashTable *found; /* an inode number to a GPtrArray of paths; NULL before the search */
};

HardLinks *hard_links_new(void)
{
    HardLinks *links = g_new0(HardLinks, 1);

    pthread_mutex_init(&links->lock, NULL);
    return links;
}

/* Two files may share a key: each path is looked at again before it counts. */
static void *key_of(const struct stat *st)
{
    return GSIZE_TO_POINTER(st->st_ino);
}

/* Returns the number of names in the directory, and appends those of directories to `dirs`. */
static unsigned search_dir(Fs *fs, const char *path, GPtrArray *dirs)
{
    GHashTable *found = fs->hard_links->found;
    g_auto(Fd) dir = held_reach(fs->root_fd, path, NULL);
    g_autoptr(GPtrArray) names = dir < 0 ? NULL : file_list(dir, "");

    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];
        g_autofree char *below = g_build_filename(path, name, NULL);
        struct stat st;

        if (open_is_mount(dir, name) || fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISDIR(st.st_mode)) {
            if (policy_see(fs->config.policy, below, true).access != POLICY_HIDDEN)
                g_ptr_array_add(dirs, g_steal_pointer(&below));
        } else if (st.st_nlink > 1) {
            if (!g_hash_table_contains(found, key_of(&st)))
                g_hash_table_insert(found, key_of(&st), g_ptr_array_new_with_free_func(g_free));
            g_ptr_array_add(g_hash_table_lookup(found, key_of(&st)), g_steal_pointer(&below));
        }
    }
    return names ? names->len : 0;
}

/* Finds the names of all files with several, in the trees that the run can write. */
static void search(Fs *fs)
{
    const GPtrArray *trees = policy_trees(fs->config.policy);
    g_autoptr(GPtrArray) dirs = g_ptr_array_new_with_free_func(g_free);
    unsigned seen = 0;

    g_clear_pointer(&fs->hard_links->found, g_hash_table_unref);
    fs->hard_links->found =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        if (tree->writable && tree->is_dir)
            g_ptr_array_add(dirs, g_strdup(tree->path));
    }
    for (guint i = 0; i < dirs->len && seen < SEARCH_LIMIT; i++)
        seen += search_dir(fs, dirs->pdata[i], dirs);
}

/* The paths that may lead to the file: those that the run has used, and those that were found. */
static GPtrArray *known_paths(Fs *fs, const struct stat *st)
{
    GHashTable *found = fs->hard_links->found;
    GPtrArray *searched = found ? g_hash_table_lookup(found, key_of(st)) : NULL;
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; searched && i < searched->len; i++)
        g_ptr_array_add(paths, g_strdup(searched->pdata[i]));

    HOLD(&fs->lock);
    Node *first = node_find_alias(fs, st);
    for (Node *node = first; node; node = node_next_alias(node, first))
        g_ptr_array_add(paths, node_path(node, NULL));
    return paths;
}

static bool are_all_known_and_writable(Fs *fs, const struct stat *st)
{
    g_autoptr(GPtrArray) paths = known_paths(fs, st);
    g_autoptr(GHashTable) links = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; paths->len >= st->st_nlink && i < paths->len; i++) {
        const PolicyChange write = {POLICY_WRITE, S_IFREG, .path = paths->pdata[i]};
        g_autofree char *above = g_path_get_dirname(write.path);
        const char *name = strrchr(write.path, '/') + 1;
        struct stat dir_st, file_st;
        g_auto(Fd) dir = held_reach(fs->root_fd, above, &dir_st);

        if (dir < 0 || fstatat(dir, name, &file_st, AT_SYMLINK_NOFOLLOW) < 0 ||
            !is_same_file(&file_st, st))
            continue;

        /* One link has several paths below a bind mount, or where case is ignored. */
        PolicyDecision decision = policy_decide(fs->config.policy, &write);
        g_autofree char *folded = name_fold(name_of(name));
        if (!decision.error && !decision.validated)
            g_hash_table_add(links, g_strdup_printf("%ju/%s", (uintmax_t)dir_st.st_ino, folded));
    }
    return g_hash_table_size(links) >= st->st_nlink;
}

static bool leads_to(const Fs *fs, const char *path, const struct stat *st)
{
    struct stat found;
    g_auto(Fd) fd = held_reach(fs->root_fd, path, &found);

    return fd >= 0 && is_same_file(&found, st);
}

/* The links that a run makes are known by their nodes, but not those in a directory that it moves.
 */
static bool needs_search(const Fs *fs, const struct stat *st)
{
    GHashTable *found = fs->hard_links->found;
    GPtrArray *paths = found ? g_hash_table_lookup(found, key_of(st)) : NULL;
    guint left = 0;

    for (guint i = 0; paths && i < paths->len; i++)
        left += leads_to(fs, paths->pdata[i], st);
    return !found || (paths && paths->len > 1 && left < paths->len);
}

static bool are_all_writable(Fs *fs, const struct stat *st)
{
    if (are_all_known_and_writable(fs, st))
        return true;
    if (!needs_search(fs, st))
        return false;
    search(fs);
    return are_all_known_and_writable(fs, st);
}

/* False where the change will fail, or will alter nothing that another name's user relies on. */
static bool would_alter(const Call *call)
{
    const ViewPath *at = &call->at;
    const Change *change = &call->change;
    const ChangeAttributes *wanted = &change->attributes;

    if (change->kind == CHANGE_OPEN || change->kind == CHANGE_WRITE)
        return view_path_access(at, W_OK) == 0;
    if (wanted->sets_owner || wanted->xattr)
        return true;
    /* Git touches an object or a pack whenever it would have written it again. */
    if (wanted->times && !at->sight.in_git_dir)
        return true;
    return wanted->sets_mode && at->st.st_uid == call->fs->uid &&
           (change->mode ^ at->st.st_mode) & ALLPERMS;
}

static int copy(Call *call)
{
    ViewPath *at = &call->at;
    const struct stat old = at->st;
    g_autoptr(GBytes) content = NULL;

    TRY(file_map(at->fd, &content));
    Change fresh = replace_like(&old, content);
    fresh.replaces = true;
    TRY(act_make_part(call, at, fresh));

    /* On NFS the old name would stay for as long as it is open. */
    fd_clear(&at->fd);
    TRY(at->fd = view_path_reach(at));
    /* Whoever has the name open goes on with the copy. */
    TRY(hold_follow(call->fs, at->path, &old, at->fd));
    return call->change.kind == CHANGE_OPEN ? act_make(call) : 0;
}

int hard_links_separate(Call *call)
{
    ViewPath *at = &call->at;
    ChangeKind kind = call->change.kind;
    bool is_in_place = kind == CHANGE_OPEN || kind == CHANGE_WRITE || kind == CHANGE_ATTRIBUTES;
    nlink_t own_links = at->node && at->node->left_links ? 0 : 1;

    /* No file of the private home or of the store has a name elsewhere. */
    if (!is_in_place || !S_ISREG(call->change.type) || at->backing != BACKING_HOST)
        return 0;
    if (at->st.st_nlink <= own_links || !would_alter(call))
        return 0;

    HOLD(&call->fs->hard_links->lock);
    if (are_all_writable(call->fs, &at->st))
        return 0;

    /* A file that has left its path has no name to give a copy. */
    return leads_to(call->fs, at->path, &at->st) ? copy(call) : -ESTALE;
}

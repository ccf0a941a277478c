#include "fs/hard_links.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "fs/act.h"
#include "fs/core/replace.h"
#include "fs/core/thread.h"
#include "fs/hold/copy.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"
#include "policy/build/build.h"

/* A search looks at no more names than this. A link that it misses only leads to a copy. */
#define SEARCH_LIMIT 1000000U

/* A file that has several names. */
typedef struct {
    guint64 key;
    nlink_t searched; /* its count of links at the last search, or 0 */
    GPtrArray *paths; /* of char *: where it was found, or linked to since */
} Linked;

struct HardLinks {
    pthread_mutex_t lock;
    GHashTable *files; /* of Linked */
};

static void linked_free(void *data)
{
    g_ptr_array_unref(((Linked *)data)->paths);
    g_free(data);
}

HardLinks *hard_links_new(void)
{
    HardLinks *links = g_new(HardLinks, 1);

    pthread_mutex_init(&links->lock, NULL);
    links->files = g_hash_table_new_full(g_int64_hash, g_int64_equal, linked_free, NULL);
    return links;
}

/* Two files may share a key: each path is looked at again before it counts. */
static Linked *linked_of(HardLinks *links, const struct stat *st)
{
    guint64 key = st->st_ino ^ st->st_dev << 40;
    Linked *file = g_hash_table_lookup(links->files, &key);

    if (!file) {
        file = g_memdup2(&(Linked){key, 0, g_ptr_array_new_with_free_func(g_free)}, sizeof *file);
        g_hash_table_add(links->files, file);
    }
    return file;
}

static void add_path(Linked *file, const char *path)
{
    if (!g_ptr_array_find_with_equal_func(file->paths, path, g_str_equal, NULL))
        g_ptr_array_add(file->paths, g_strdup(path));
}

void hard_links_note(const Call *call)
{
    HardLinks *links = call->fs->hard_links;

    if (call->at.backing != BACKING_HOST || call->at.sight.in_git_dir)
        return;

    HOLD(&links->lock);
    Linked *file = linked_of(links, &call->at.st);
    add_path(file, call->source.path);
    add_path(file, call->at.path);
}

static void search_dir(Fs *fs, const char *path, GQueue *dirs, unsigned *budget)
{
    g_auto(Fd) dir = held_reach(fs->root_fd, path, NULL);
    g_autoptr(GPtrArray) names = dir < 0 ? NULL : file_list(dir, "");

    for (guint i = 0; names && i<names->len && * budget> 0; i++, --*budget) {
        g_autofree char *below = g_build_filename(path, names->pdata[i], NULL);
        struct stat st;

        if (fstatat(dir, names->pdata[i], &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISREG(st.st_mode) && st.st_nlink > 1) {
            Linked *file = linked_of(fs->hard_links, &st);

            file->searched = st.st_nlink;
            add_path(file, below);
        } else if (S_ISDIR(st.st_mode) && !open_is_mount(dir, names->pdata[i]) &&
                   policy_see(fs->config.policy, below, true).access != POLICY_HIDDEN) {
            g_queue_push_tail(dirs, g_steal_pointer(&below));
        }
    }
}

/* Finds the names of all files with several, in the trees that the run can write. */
static void search(Fs *fs)
{
    const GPtrArray *trees = policy_trees(fs->config.policy);
    g_auto(GQueue) dirs = G_QUEUE_INIT;
    unsigned budget = SEARCH_LIMIT;

    g_hash_table_remove_all(fs->hard_links->files);
    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        if (tree->writable && tree->is_dir)
            g_queue_push_tail(&dirs, g_strdup(tree->path));
    }
    while (dirs.length > 0) {
        g_autofree char *dir = g_queue_pop_head(&dirs);

        if (budget > 0)
            search_dir(fs, dir, &dirs, &budget);
    }
}

/* Counts the known names that the run could write. *is_outdated is set if one has gone. */
static nlink_t count_writable(Fs *fs, const Linked *file, const struct stat *st, bool *is_outdated)
{
    nlink_t count = 0;

    for (guint i = 0; i < file->paths->len; i++) {
        const PolicyChange write = {POLICY_WRITE, S_IFREG, .path = file->paths->pdata[i]};
        struct stat found;
        g_auto(Fd) fd = held_reach(fs->root_fd, write.path, &found);

        if (fd < 0 || found.st_dev != st->st_dev || found.st_ino != st->st_ino) {
            *is_outdated = true;
            continue;
        }

        PolicyDecision decision = policy_decide(fs->config.policy, &write);
        count += !decision.error && !decision.validated;
    }
    return count;
}

static bool are_all_writable(Fs *fs, const struct stat *st)
{
    const Linked *file = linked_of(fs->hard_links, st);
    bool is_outdated = file->searched < st->st_nlink;

    if (count_writable(fs, file, st, &is_outdated) >= st->st_nlink)
        return true;
    if (!is_outdated)
        return false;
    search(fs);

    Linked *found = linked_of(fs->hard_links, st);
    found->searched = st->st_nlink;
    return count_writable(fs, found, st, &is_outdated) >= st->st_nlink;
}

/* False where the change will fail, or will alter nothing that another name's user relies on. */
static bool would_alter(const Call *call, int fd, const struct stat *st)
{
    const Change *change = &call->change;
    const ChangeAttributes *wanted = &change->attributes;

    if (change->kind != CHANGE_ATTRIBUTES)
        return syscall(SYS_faccessat2, fd, "", W_OK, AT_EMPTY_PATH | AT_EACCESS) == 0;
    if (wanted->sets_owner || wanted->xattr)
        return true;
    /* Git touches an object or a pack whenever it would have written it again. */
    if (wanted->times && !call->at.sight.in_git_dir)
        return true;
    return wanted->sets_mode && st->st_uid == call->fs->uid &&
           (change->mode ^ st->st_mode) & ALLPERMS;
}

static int copy(Call *call, int fd, const struct stat *old)
{
    ViewPath *at = &call->at;
    g_autoptr(GBytes) content = NULL;
    int result = file_map(fd, &content);
    Change fresh = replace_like(old, content);

    fresh.replaces = true;
    at->st = *old;
    if (result < 0 || (result = act_make_part(call, at, fresh)) < 0)
        return result;

    g_auto(Fd) made = view_path_reach(at);
    if (made < 0)
        return made;
    if (at->fd >= 0 && dup3(made, at->fd, O_CLOEXEC) < 0)
        return -errno;
    /* Whoever has the name open goes on with the copy. */
    return hold_follow(call->fs, at->path, old, made);
}

int hard_links_separate(Call *call)
{
    ViewPath *at = &call->at;
    HardLinks *links = call->fs->hard_links;
    ChangeKind kind = call->change.kind;
    bool is_in_place = kind == CHANGE_OPEN || kind == CHANGE_WRITE || kind == CHANGE_ATTRIBUTES;
    struct stat st;

    /* No file of the private home or of the store has a name elsewhere. */
    if (!is_in_place || !S_ISREG(call->change.type) || at->backing == BACKING_HOME ||
        at->backing == BACKING_HELD || (at->fd >= 0 && at->st.st_nlink < 2))
        return 0;

    g_auto(Fd) fd = held_reach(call->fs->root_fd, at->path, &st);
    if (fd < 0 || !S_ISREG(st.st_mode) || st.st_nlink < 2 || !would_alter(call, fd, &st))
        return 0;
    /* A file that has left its path is reached only through an open that has passed here. */
    if (at->fd >= 0 && at->st.st_ino != st.st_ino)
        return 0;

    HOLD(&links->lock);
    if (are_all_writable(call->fs, &st))
        return 0;

    Linked *left = linked_of(links, &st);
    guint index;
    if (g_ptr_array_find_with_equal_func(left->paths, at->path, g_str_equal, &index))
        g_ptr_array_remove_index_fast(left->paths, index);
    return copy(call, fd, &st);
}

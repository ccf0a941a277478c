#include "fs/hold/copy.h"

#include <fcntl.h>

#include "fs/cache/cache.h"
#include "fs/core/replace.h"
#include "fs/hold/config.h"
#include "policy/base/open.h"
#include "policy/git/format/config_edit.h"

int hold_refuse(Call *call, int error, const char *why)
{
    static const Rule limit = {RULE_GUARD, "held-limit", RULE_BUILT_IN,
                               .reason = "holding is for hooks and settings"};
    PolicyDecision refusal = {.error = error, .rule = &limit};

    g_strlcpy(refusal.detail, why, sizeof refusal.detail);
    return call_refuse(call, &refusal);
}

mode_t hold_view_type(const Held *held, const char *path)
{
    return held_type(held_resolve(held, path) >= HELD_HERE ? held->files : held->host, path);
}

static int add_names(GHashTable *paths, int tree, const char *dir)
{
    struct stat st;
    g_auto(Fd) fd = held_reach(tree, dir, &st);

    if (fd < 0 || !S_ISDIR(st.st_mode))
        return fd >= 0 || fd == -ENOENT ? 0 : fd;

    g_autoptr(GDir) listing = g_dir_open(fd_path(fd).text, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        g_hash_table_add(paths, g_build_filename(dir, name, NULL));
    return listing ? 0 : sys_fail(EACCES);
}

GPtrArray *hold_list(const Held *held, const char *dir)
{
    g_autoptr(GHashTable) set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(GStrv) entered = held_add_names(held, dir, NULL);
    GHashTableIter each;
    void *path;

    if (add_names(set, held->host, dir) < 0)
        return NULL;
    /* The run may have made it unreadable, but the table has all that counts there. */
    add_names(set, held->files, dir);
    for (GStrv name = entered; name && *name; name++)
        g_hash_table_add(set, g_build_filename(dir, *name, NULL));

    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    for (g_hash_table_iter_init(&each, set); g_hash_table_iter_next(&each, &path, NULL);)
        g_ptr_array_add(paths, path);
    g_hash_table_steal_all(set);
    return paths;
}

Fd hold_make_way(const Held *held, const char *path)
{
    g_autofree char *dir = g_path_get_dirname(path);
    struct stat st;
    g_auto(Fd) fd = held_reach(held->files, dir, &st);

    if (fd >= 0 && S_ISDIR(st.st_mode))
        return g_steal_fd(&fd);
    if (fd < 0 && fd != -ENOENT)
        return fd;

    const char *name = strrchr(dir, '/') + 1;
    g_auto(Fd) above = hold_make_way(held, dir);
    TRY(above);
    /* A file in the way is one that the host has overruled with a directory. */
    if (fd >= 0)
        TRY(held_drop(held, dir));
    TRY(sys(mkdirat(above, name, 0700)));
    TRY(sys(fchmodat(above, name, 0700, 0)));
    return held_reach(held->files, dir, NULL);
}

int hold_read(Call *call, int fd, mode_t mode, GBytes **content)
{
    int result = held_read(fd, mode, content);

    return result == -EFBIG ? hold_refuse(call, ENOSPC, "a file of over 64 MiB cannot be held")
                            : result;
}

/* Of a directory it copies only the mode. */
static int copy(Call *call, int fd, const struct stat *st, int dir, const char *name)
{
    g_autoptr(GBytes) content = NULL;

    if (S_ISDIR(st->st_mode)) {
        /* It may be there already, for what is held in it. */
        if (mkdirat(dir, name, 0700) < 0 && errno != EEXIST)
            return -errno;
        return sys(fchmodat(dir, name, st->st_mode & ALLPERMS, 0));
    }
    TRY(hold_read(call, fd, st->st_mode, &content));
    Change fresh = replace_like(st, content);
    return replace_file(dir, name, &fresh);
}

bool hold_has_room(const Held *held, unsigned more)
{
    return held_table_size(held->table) + more <= HELD_LIMIT;
}

static int check_room(Call *call, const char *path)
{
    const Held *held = call->fs->config.held;
    g_autoptr(HeldEntry) old = held_table_find(held->table, path);

    if (old || hold_has_room(held, 1))
        return 0;
    return hold_refuse(call, ENOSPC,
                       "the workspace holds " G_STRINGIFY(
                           HELD_LIMIT) " paths; see `wsfs accept` and `wsfs discard`");
}

int hold_enter(Call *call, const char *path)
{
    const FsConfig *config = &call->fs->config;
    g_autofree char *base = held_describe(config->held->host, path);
    g_autofree char *text = NULL;

    if (!base)
        return -errno;
    TRY(check_room(call, path));
    if (policy_is_git_config(config->policy, path))
        text = *base ? held_read_text(config->held->host, path) : g_strdup("");
    if (text && !git_config_is_valid(text))
        g_clear_pointer(&text, g_free);
    return held_table_put(
        config->held->table,
        &(HeldEntry){.path = path, .state = HELD_ACTIVE, .base = base, .config = text});
}

static int enter_copy(Call *call, const char *path)
{
    const Held *held = call->fs->config.held;
    g_autoptr(HeldEntry) entry = held_table_find(held->table, path);
    g_auto(Fd) dir = hold_make_way(held, path);
    TRY(dir);

    HeldPlace place = held_resolve(held, path);
    if (place == HELD_MERGED)
        return hold_config_catch_up(held, entry);
    /* Without an entry it is in a directory that only the store has, so there is nothing to copy.
     */
    if (place == HELD_HERE)
        return entry ? 0 : hold_enter(call, path);

    struct stat st = {0};
    g_auto(Fd) fd = held_reach(held->host, path, &st);
    if (fd < 0 && fd != -ENOENT)
        return fd;
    TRY(check_room(call, path));

    /* What the store has there is left over from an entry that no longer counts. */
    if (!S_ISDIR(st.st_mode))
        TRY(held_drop_below(held, path));
    if (!S_ISDIR(st.st_mode) || !S_ISDIR(held_type(held->files, path)))
        TRY(held_remove_files(held, path));
    if (fd >= 0)
        TRY(copy(call, fd, &st, dir, strrchr(path, '/') + 1));
    return hold_enter(call, path);
}

/* Under Fs.lock, which keeps the handles open. They are few, and this is rare. */
static int follow_node(Fs *fs, Node *node, const struct stat *old, int fd)
{
    struct stat st, used;

    node->lives_on = true;
    TRY(sys(fstat(fd, &st)));
    if ((st.st_mode & S_IFMT) != node->type)
        return 0;
    for (const Handle *handle = node->handles; handle; handle = handle->next) {
        if (handle->closing || fstat(handle->fd, &used) < 0 || !is_same_file(&used, old))
            continue;

        g_auto(Fd) copy = fd_reopen(fd, handle->flags & O_ACCMODE);
        TRY(copy);
        TRY(sys(dup3(copy, handle->fd, O_CLOEXEC)));
    }
    node_adopt(fs, node, &st);
    /* `cp` and `mv` skip a file whose inode number is another once they have opened it. */
    if (fs->session)
        cache_expire_node(fs, node);
    return 0;
}

int hold_follow(Fs *fs, const char *path, const struct stat *old, int fd)
{
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();

    HOLD(&fs->lock);
    Node *first = node_find_alias(fs, old);
    for (Node *node = first; node; node = node_next_alias(node, first)) {
        g_autofree char *own = node_path(node, NULL);

        if (g_str_equal(own, path))
            g_ptr_array_add(nodes, node);
    }
    for (unsigned i = 0; i < nodes->len; i++)
        TRY(follow_node(fs, nodes->pdata[i], old, fd));
    return 0;
}

int hold_take(Call *call, const char *path)
{
    const Held *held = call->fs->config.held;
    struct stat on_host;

    TRY(enter_copy(call, path));
    g_auto(Fd) original = held_reach(held->host, path, &on_host);
    g_auto(Fd) copy = held_reach(held->files, path, NULL);
    return original < 0 || copy < 0 ? 0 : hold_follow(call->fs, path, &on_host, copy);
}

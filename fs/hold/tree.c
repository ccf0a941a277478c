#include "fs/hold/tree.h"

#include <stdio.h>
#include <string.h>

#include "fs/hold/copy.h"
#include "policy/base/open.h"

int hold_tree_check_empty(const Held *held, const char *dir)
{
    g_autoptr(GPtrArray) paths = hold_list(held, dir);

    for (unsigned i = 0; paths && i < paths->len; i++)
        if (hold_view_type(held, paths->pdata[i]) || errno != ENOENT)
            return -ENOTEMPTY;
    return paths ? 0 : -errno;
}

bool hold_tree_has_host_names(const Held *held, const char *dir)
{
    g_auto(Fd) fd = S_ISDIR(held_type(held->host, dir)) ? held_reach(held->host, dir, NULL) : -1;
    g_autoptr(GDir) listing = fd < 0 ? NULL : g_dir_open(fd_path(fd).text, 0, NULL);

    return listing && g_dir_read_name(listing);
}

int hold_tree_clear(const Held *held, const char *dir)
{
    g_autoptr(GPtrArray) below = held_table_below(held->table, dir);
    g_autoptr(GPtrArray) paths = hold_list(held, dir);

    if (!paths)
        return -errno;
    for (unsigned i = 0; below && i < below->len; i++) {
        const HeldEntry *entry = below->pdata[i];

        if (held_resolve(held, entry->path) < HELD_HERE || !*entry->base)
            TRY(held_table_remove(held->table, entry->path));
    }
    for (unsigned i = 0; i < paths->len; i++)
        TRY(held_remove_files(held, paths->pdata[i]));
    return 0;
}

static char *moved(const char *path, const char *from, const char *to)
{
    return g_strconcat(to, path + strlen(from), NULL);
}

static int ask_policy(Call *call, const char *path, mode_t type)
{
    g_autofree char *to = moved(path, call->source.path, call->at.path);
    PolicyChange change = {.op = POLICY_CARRY, .type = type, .path = path, .to = to};
    PolicyDecision decision = policy_decide(call->fs->config.policy, &change);

    /* A hidden file may move on the host, under its rule, but is never copied. */
    if (!decision.error && held_resolve(call->fs->config.held, path) < HELD_HERE &&
        policy_see(call->fs->config.policy, path, S_ISDIR(type)).access == POLICY_HIDDEN)
        return hold_refuse(call, EXDEV, "a hidden file would have to be held");
    if (call->holds && policy_has_secrets(call->fs->config.policy, path))
        return hold_refuse(call, EXDEV, "a config's secrets would have to be held");
    return !decision.error || decision.hold ? 0 : call_refuse(call, &decision);
}

/* Appends every path below the source, each directory before what is in it. */
static int collect(Call *call, GPtrArray *paths)
{
    const Held *held = call->fs->config.held;

    g_ptr_array_add(paths, g_strdup(call->source.path));
    for (unsigned i = 0; i < paths->len && paths->len <= HELD_LIMIT; i++) {
        mode_t type = hold_view_type(held, paths->pdata[i]);

        if (!type && errno != ENOENT)
            return -errno;
        if (type && i > 0)
            TRY(ask_policy(call, paths->pdata[i], type));
        if (!S_ISDIR(type))
            continue;

        GPtrArray *inner = hold_list(held, paths->pdata[i]);
        if (!inner)
            return -errno;
        g_ptr_array_extend_and_steal(paths, inner);
    }
    return 0;
}

int hold_tree_take(Call *call)
{
    const Held *held = call->fs->config.held;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    TRY(collect(call, paths));
    /* For a moment each is in the table under both names. A caller such as mv then copies. */
    if (!hold_has_room(held, 2 * paths->len))
        return hold_refuse(call, EXDEV, "there is too much in the directory; copy it");
    for (unsigned i = 1; i < paths->len; i++)
        TRY(hold_take(call, paths->pdata[i]));
    for (unsigned i = 1; i < paths->len; i++) {
        g_autofree char *to = moved(paths->pdata[i], call->source.path, call->at.path);

        if (held_type(held->files, paths->pdata[i]))
            TRY(hold_enter(call, to));
    }
    return 0;
}

int hold_tree_check_carry(Call *call)
{
    const Held *held = call->fs->config.held;
    g_autoptr(GPtrArray) below = held_table_below(held->table, call->source.path);

    for (unsigned i = 0; below && i < below->len; i++) {
        const char *path = ((const HeldEntry *)below->pdata[i])->path;
        mode_t type = held_type(held->files, path);

        if (type && held_resolve(held, path) >= HELD_HERE)
            TRY(ask_policy(call, path, type));
    }
    return 0;
}

int hold_tree_carry(const Held *held, const char *from, const char *to)
{
    g_autoptr(GPtrArray) below = held_table_below(held->table, from);

    TRY(held_drop_below(held, to));
    TRY(held_drop(held, to));
    if (!below)
        return 0;
    for (unsigned i = 0; i < below->len; i++) {
        HeldEntry entry = held_entry_copy(below->pdata[i]);
        g_autofree char *path = moved(entry.path, from, to);

        entry.path = path;
        TRY(held_table_put(held->table, &entry));
    }

    g_auto(Fd) old_dir = hold_make_way(held, from);
    TRY(old_dir);
    g_auto(Fd) new_dir = hold_make_way(held, to);
    TRY(new_dir);
    if (renameat(old_dir, strrchr(from, '/') + 1, new_dir, strrchr(to, '/') + 1) < 0 &&
        errno != ENOENT)
        return -errno;
    return held_drop_below(held, from);
}

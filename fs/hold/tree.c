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
    int result = 0;

    if (!paths)
        return -errno;
    for (unsigned i = 0; result == 0 && below && i < below->len; i++) {
        const HeldEntry *entry = below->pdata[i];

        if (held_resolve(held, entry->path) < HELD_HERE || !*entry->base)
            result = held_table_remove(held->table, entry->path);
    }
    for (unsigned i = 0; result == 0 && i < paths->len; i++)
        result = held_remove_files(held, paths->pdata[i]);
    return result;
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
    for (unsigned i = 0; i < paths->len; i++) {
        mode_t type = hold_view_type(held, paths->pdata[i]);

        if (!type && errno != ENOENT)
            return -errno;

        int result = type && i > 0 ? ask_policy(call, paths->pdata[i], type) : 0;
        GPtrArray *inner = result == 0 && S_ISDIR(type) ? hold_list(held, paths->pdata[i]) : NULL;

        if (result < 0 || (S_ISDIR(type) && !inner))
            return result ?: -errno;
        if (inner)
            g_ptr_array_extend_and_steal(paths, inner);
        if (paths->len > HELD_LIMIT)
            break;
    }
    /* For a moment each is in the table under both names. A caller such as mv then copies. */
    return hold_has_room(held, 2 * paths->len)
               ? 0
               : hold_refuse(call, EXDEV, "there is too much in the directory; copy it");
}

static int take_all(Call *call)
{
    const Held *held = call->fs->config.held;
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    int result = collect(call, paths);

    for (unsigned i = 1; result == 0 && i < paths->len; i++)
        result = hold_take(call, paths->pdata[i]);
    for (unsigned i = 1; result == 0 && i < paths->len; i++) {
        g_autofree char *to = moved(paths->pdata[i], call->source.path, call->at.path);

        if (held_type(held->files, paths->pdata[i]))
            result = hold_enter(call, to);
    }
    return result;
}

int hold_tree_prepare(Call *call, bool is_held)
{
    const Held *held = call->fs->config.held;
    g_autoptr(GPtrArray) below = held_table_below(held->table, call->source.path);
    int result = is_held ? take_all(call) : 0;

    for (unsigned i = 0; result == 0 && !is_held && below && i < below->len; i++) {
        const char *path = ((const HeldEntry *)below->pdata[i])->path;
        mode_t type = held_type(held->files, path);

        if (type && held_resolve(held, path) >= HELD_HERE)
            result = ask_policy(call, path, type);
    }
    return result;
}

static int move_files(const Held *held, const char *from, const char *to)
{
    g_auto(Fd) old_dir = hold_make_way(held, from);
    g_auto(Fd) new_dir = old_dir < 0 ? old_dir : hold_make_way(held, to);
    int result =
        new_dir < 0 ? new_dir
                    : sys(renameat(old_dir, strrchr(from, '/') + 1, new_dir, strrchr(to, '/') + 1));

    return result == -ENOENT ? 0 : result;
}

int hold_tree_carry(const Held *held, const char *from, const char *to)
{
    g_autoptr(GPtrArray) below = held_table_below(held->table, from);
    int result = held_drop_below(held, to) ?: held_drop(held, to);

    for (unsigned i = 0; result == 0 && below && i < below->len; i++) {
        HeldEntry entry = held_entry_copy(below->pdata[i]);
        g_autofree char *path = moved(entry.path, from, to);

        entry.path = path;
        result = held_table_put(held->table, &entry);
    }
    if (result == 0 && below)
        result = move_files(held, from, to) ?: held_drop_below(held, from);
    return result;
}

#include "fs/core/held.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"
#include "policy/git/format/config_edit.h"
#include "policy/git/format/pointer.h"
#include "policy/policy.h"

int held_open(const char *path, Held **opened)
{
    g_autoptr(Held) held = g_new(Held, 1);

    *held = (Held){-1, -1, -1, NULL};
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        return -errno;
    if ((held->dir = sys(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC))) < 0 ||
        (held->files = open_made_dir(held->dir, "files", 0700)) < 0 ||
        (held->host = open_real("/", O_PATH | O_DIRECTORY)) < 0)
        return -errno;

    int result = held_table_open(held->dir, &held->table);
    if (result == 0)
        *opened = g_steal_pointer(&held);
    return result;
}

void held_free(Held *held)
{
    g_clear_pointer(&held->table, held_table_free);
    fd_clear(&held->dir);
    fd_clear(&held->files);
    fd_clear(&held->host);
    g_free(held);
}

Fd held_reach(int tree, const char *path, struct stat *st)
{
    g_auto(Fd) fd = open_beneath(tree, path + 1, O_PATH, 0);

    if (fd == -ENOTDIR || fd == -ELOOP)
        return sys_fail(ENOENT);
    return fd >= 0 && st && fstat(fd, st) < 0 ? -errno : g_steal_fd(&fd);
}

mode_t held_type(int tree, const char *path)
{
    struct stat st;
    g_auto(Fd) fd = held_reach(tree, path, &st);

    return fd < 0 ? 0 : st.st_mode & S_IFMT;
}

char *held_describe_content(mode_t mode, GBytes *content)
{
    g_autofree char *digest = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, content);

    return g_strdup_printf("%o %s", mode, digest);
}

int held_read(int fd, mode_t mode, GBytes **content)
{
    char target[PATH_MAX];
    int length = S_ISLNK(mode) ? sys(readlinkat(fd, "", target, sizeof target)) : 0;

    if (S_ISREG(mode))
        return file_read(fd, HELD_FILE_LIMIT, content);
    if (length >= 0)
        *content = g_bytes_new_take(g_strndup(target, (size_t)length), (size_t)length);
    return MIN(length, 0);
}

/* A file that cannot be read goes by its stamp; or by `assumed`, if that has its mode. */
static char *describe_file(int fd, const struct stat *st, const char *assumed)
{
    g_autoptr(GBytes) content = NULL;
    int result = held_read(fd, st->st_mode, &content);
    bool may_be_read = st->st_uid == geteuid() ? st->st_mode & S_IRUSR : st->st_mode & S_IROTH;

    /* A worker is kept from files that the server could read, and must not take them for changed.
     */
    if (result == -EACCES && may_be_read && g_ascii_strtoull(assumed, NULL, 8) == st->st_mode)
        return g_strdup(assumed);
    if (result == -EFBIG || result == -EACCES)
        return g_strdup_printf("%o %" G_GINT64_MODIFIER "x", st->st_mode, stamp_hash(st));
    return result < 0 ? NULL : held_describe_content(st->st_mode, content);
}

static char *describe(int tree, const char *path, const char *assumed)
{
    struct stat st;
    g_auto(Fd) fd = held_reach(tree, path, &st);

    if (fd < 0)
        return fd == -ENOENT ? g_strdup("") : NULL;
    return describe_file(fd, &st, assumed);
}

char *held_describe(int tree, const char *path)
{
    return describe(tree, path, "");
}

char *held_describe_host(const Held *held, const HeldEntry *entry)
{
    return describe(held->host, entry->path, entry->base);
}

/* By content, since git on the host often writes a file again as it was. In doubt it is not. */
static bool host_has_changed(const Held *held, HeldEntry *entry)
{
    struct stat st;
    g_auto(Fd) fd = held_reach(held->host, entry->path, &st);

    if (fd < 0)
        return fd == -ENOENT && *entry->base;

    StampHash hash = stamp_hash(&st);
    if (hash == entry->same || hash == entry->other)
        return hash == entry->other;

    Stamp stamp = stamp_of(&st);
    bool settled = stamp_unsettled_for(&stamp, true) == 0;
    g_autofree char *now = describe_file(fd, &st, entry->base);
    bool changed = now && !g_str_equal(now, entry->base);
    if (now && settled)
        *(changed ? &entry->other : &entry->same) = hash;
    return changed;
}

static HeldPlace resolve_entry(const Held *held, HeldEntry *entry)
{
    if (entry->state == HELD_ACTIVE && !host_has_changed(held, entry))
        return HELD_HERE;
    if (entry->state == HELD_ACTIVE && entry->config &&
        S_ISREG(held_type(held->host, entry->path)) && S_ISREG(held_type(held->files, entry->path)))
        return HELD_MERGED;
    return HELD_ON_HOST;
}

HeldPlace held_resolve(const Held *held, const char *path)
{
    if (!held || held_table_size(held->table) == 0)
        return HELD_NOT;

    g_autoptr(HeldEntry) entry = held_table_find(held->table, path);
    HeldPlace place = entry ? resolve_entry(held, entry) : HELD_NOT;
    if (place >= HELD_HERE)
        return place;

    g_autofree char *dir = g_path_get_dirname(path);
    g_autoptr(HeldEntry) above = held_table_find(held->table, dir);
    if (!above || above->state != HELD_ACTIVE)
        return place;
    /* A directory that only the store has takes every new name. */
    return entry || S_ISDIR(held_type(held->host, dir)) ? HELD_ON_HOST : HELD_HERE;
}

GStrv held_add_names(const Held *held, const char *dir, GStrv names)
{
    g_autoptr(GPtrArray) below = held ? held_table_below(held->table, dir) : NULL;

    if (!below)
        return names;

    g_auto(GStrv) old = names;
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();
    if (old)
        g_strv_builder_addv(all, (const char **)old);
    for (unsigned i = 0; i < below->len; i++) {
        const char *name = path_below(((const HeldEntry *)below->pdata[i])->path, dir);

        if (name && !strchr(name, '/') && !(old && g_strv_contains((const char **)old, name)))
            g_strv_builder_add(all, name);
    }
    return g_strv_builder_end(all);
}

char *held_read_text(int tree, const char *path)
{
    g_auto(Fd) fd = held_reach(tree, path, NULL);
    g_autoptr(GBytes) content = NULL;

    if (fd < 0 || file_read(fd, POLICY_CONTENT_LIMIT, &content) < 0)
        return NULL;

    size_t size;
    const char *text = g_bytes_get_data(content, &size);
    return size > 0 && strlen(text) != size ? NULL : g_strndup(size ? text : "", size);
}

char *held_read_config(const Held *held, const HeldEntry *entry, const char *host, char **lost)
{
    g_autofree char *ours = held_read_text(held->files, entry->path);
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);

    if (!ours || (!host && *entry->base))
        return NULL;

    char *merged = git_config_merge(entry->config, ours, host ?: "", keys);
    if (lost)
        *lost = git_config_copy_keys(entry->lost, ours, keys);
    return merged;
}

GBytes *held_merge_config(const Held *held, const char *path)
{
    g_autoptr(HeldEntry) entry = held_table_find(held->table, path);
    g_autofree char *host = held_read_text(held->host, path);
    char *text = entry && entry->config ? held_read_config(held, entry, host, NULL) : NULL;

    return text ? g_bytes_new_take(text, strlen(text)) : NULL;
}

GBytes *held_shown_content(const Held *held, const Policy *policy, const char *path, GBytes *text)
{
    g_autoptr(GBytes) shown = policy_shown_content(policy, path, text);
    g_autoptr(HeldEntry) entry = held && shown && text ? held_table_find(held->table, path) : NULL;
    g_autofree char *ours = entry && entry->config ? held_read_text(held->files, path) : NULL;

    if (!ours)
        return g_steal_pointer(&shown);

    /* Those that the store has changed, and in which the host has not won since. */
    g_autofree char *host = held_read_text(held->host, path);
    g_autoptr(GString) whole = git_text_of(text);
    g_autoptr(GPtrArray) keys = git_config_changed_keys(entry->config, ours);
    g_autoptr(GPtrArray) differing = git_config_changed_keys(host ?: "", whole->str);
    for (unsigned i = keys->len; i-- > 0;)
        if (!g_ptr_array_find_with_equal_func(differing, keys->pdata[i], g_str_equal, NULL))
            g_ptr_array_remove_index(keys, i);

    g_autofree char *others = git_config_copy_keys(whole->str, "", keys);
    g_autoptr(GBytes) of_others = g_bytes_new(others, strlen(others));
    g_autoptr(GBytes) others_shown = policy_shown_content(policy, path, of_others);
    if (!others_shown)
        return NULL;

    g_autoptr(GString) rest = git_text_of(others_shown);
    char *result = git_config_copy_keys(rest->str, ours, keys);
    return g_bytes_new_take(result, strlen(result));
}

/* The run chose the modes, and may have shut us out. */
static int remove_below(int dir, const char *name)
{
    g_auto(Fd) inner = open_beneath(dir, name, O_PATH | O_DIRECTORY, 0);
    int result = inner < 0 ? inner : sys(chmod(fd_path(inner).text, 0700));
    g_autoptr(GDir) listing = result == 0 ? g_dir_open(fd_path(inner).text, 0, NULL) : NULL;

    for (const char *child; listing && result == 0 && (child = g_dir_read_name(listing));)
        if ((result = sys(unlinkat(inner, child, 0))) == -EISDIR)
            result = remove_below(inner, child);
    return result ?: sys(unlinkat(dir, name, AT_REMOVEDIR));
}

int held_remove_files(const Held *held, const char *path)
{
    g_autofree char *above = g_path_get_dirname(path);
    const char *name = strrchr(path, '/') + 1;
    struct stat st;
    g_auto(Fd) dir = held_reach(held->files, above, &st);

    if (dir < 0 || !S_ISDIR(st.st_mode))
        return dir >= 0 || dir == -ENOENT ? 0 : dir;

    bool shut = (st.st_mode & S_IRWXU) != S_IRWXU && chmod(fd_path(dir).text, 0700) == 0;
    int result = sys(unlinkat(dir, name, 0));
    if (result == -EISDIR)
        result = remove_below(dir, name);
    if (shut)
        chmod(fd_path(dir).text, st.st_mode & ALLPERMS);
    return result == -ENOENT ? 0 : result;
}

int held_drop(const Held *held, const char *path)
{
    g_autoptr(GPtrArray) below = held_table_below(held->table, path);

    return held_table_remove(held->table, path) ?: below ? 0 : held_remove_files(held, path);
}

int held_drop_below(const Held *held, const char *dir)
{
    g_autoptr(GPtrArray) below = held_table_below(held->table, dir);
    int result = 0;

    for (unsigned i = below ? below->len : 0; result == 0 && i-- > 0;)
        result = held_drop(held, ((const HeldEntry *)below->pdata[i])->path);
    return result;
}

int held_set_state(const Held *held, const HeldEntry *entry, HeldState state)
{
    HeldEntry changed = held_entry_copy(entry);

    changed.state = state;
    return held_table_put(held->table, &changed);
}

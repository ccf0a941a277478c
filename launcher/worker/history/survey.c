#include "launcher/worker/history/survey.h"

#include <fcntl.h>
#include <limits.h>

#include "launcher/worker/history/playback.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/stamp.h"
#include "policy/git/format/index.h"
#include "policy/git/owned.h"

static LogVersion version_of(const struct stat *st)
{
    return (LogVersion){st->st_mode,          st->st_dev,         st->st_ino,  st->st_nlink,
                        (guint64)st->st_size, stamp_of(st).mtime, .target = ""};
}

static bool is_index(const Slot *slot)
{
    for (const Span *span = slot->spans; span; span = span->earlier)
        if ((span->before && span->before->entries) || (span->after && span->after->entries))
            return true;
    return false;
}

/* Only one of the two hashes makes sense of an index. */
static guint64 index_entries(int fd)
{
    g_autoptr(GBytes) content = NULL;

    if (file_read(fd, POLICY_INDEX_LIMIT, &content) < 0)
        return 0;
    return git_index_digest(content, GIT_HASH_SHA1) ?: git_index_digest(content, GIT_HASH_SHA256);
}

/* Returns what it has found, as disk_find() does. */
static Fd examine(Tree *tree, const Disk *disk, Slot *slot, struct stat *st)
{
    g_auto(Fd) fd = disk_find(disk, slot, st);
    char target[PATH_MAX + 1];

    if (slot->is_held) {
        g_autofree char *path = slot_path(slot);

        slot->is_still_held = held_resolve(disk->held, path) >= HELD_HERE;
    }
    if (!slot->is_still_held && slot->spans && slot->spans->after == tree->unheld) {
        slot_replace(tree, slot, tree->unheld);
        return -ENOENT;
    }
    if (fd == -ENOENT)
        playback_observe(tree, slot, NULL, false);
    if (fd < 0)
        return g_steal_fd(&fd);

    LogVersion found = version_of(st);
    ssize_t length = S_ISLNK(st->st_mode) ? readlinkat(fd, "", target, PATH_MAX) : 0;
    target[MAX(length, 0)] = '\0';
    found.target = target;
    found.entries = S_ISREG(st->st_mode) && is_index(slot) ? index_entries(fd) : 0;
    playback_observe(tree, slot, &found, true);
    return g_steal_fd(&fd);
}

/* The mark in a worktree's entry goes with the directory. */
static bool has_strangers(const File *dir, int fd)
{
    g_autoptr(GPtrArray) names = file_list(fd, "");

    for (guint i = 0; names && i < names->len; i++)
        if (!g_str_equal(names->pdata[i], GIT_OWNER_FILE) &&
            (!dir->slots || !g_hash_table_contains(dir->slots, names->pdata[i])))
            return true;
    return false;
}

static void push_children(GPtrArray *stack, const Slot *slot)
{
    g_autoptr(GPtrArray) children =
        version_is_dir(slot->now) ? tree_children(slot->now->file) : NULL;

    for (guint i = children ? children->len : 0; i-- > 0;)
        g_ptr_array_add(stack, children->pdata[i]);
}

void survey_disk(Tree *tree, const Disk *disk, Direct *unlocker)
{
    g_autoptr(GPtrArray) stack = g_ptr_array_new();

    push_children(stack, tree->held);
    push_children(stack, tree->host);
    while (stack->len > 0) {
        Slot *slot = g_ptr_array_steal_index(stack, stack->len - 1);
        bool is_only_a_way = slot->is_held && !slot->spans && version_is_dir(slot->now);
        struct stat st;
        g_auto(Fd) fd = is_only_a_way ? -1 : examine(tree, disk, slot, &st);
        File *dir = fd >= 0 && S_ISDIR(st.st_mode) ? slot->now->file : NULL;

        if (dir && unlocker && !slot->is_held && dir->is_chosen && st.st_uid == geteuid() &&
            (st.st_mode & S_IRWXU) != S_IRWXU) {
            g_autofree char *path = slot_path(slot);

            dir->is_unlocked = direct_chmod(unlocker, path, st.st_mode | S_IRWXU) == 0;
        }
        if (dir && !slot->is_held && slot->spans)
            dir->has_strangers = has_strangers(dir, fd);
        push_children(stack, slot);
    }
}

static void search_dir(Tree *tree, const Disk *disk, GHashTable *wanted, const char *path,
                       GPtrArray *pending)
{
    g_auto(Fd) dir = open_real(path, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names = dir < 0 ? NULL : file_list(dir, "");
    struct stat st;

    for (guint i = 0; names && i < names->len; i++) {
        if (fstatat(dir, names->pdata[i], &st, AT_SYMLINK_NOFOLLOW) < 0 ||
            g_str_equal(names->pdata[i], ".git"))
            continue;

        g_autofree char *inner = g_build_filename(path, names->pdata[i], NULL);
        LogVersion found = version_of(&st);
        if (S_ISDIR(st.st_mode)) {
            g_ptr_array_add(pending, g_steal_pointer(&inner));
        } else if (g_hash_table_remove(wanted, playback_find_file(tree, &found))) {
            g_auto(Fd) fd = examine(tree, disk, tree_reach(tree, tree->host, inner, false), &st);
        }
    }
}

void survey_links(Tree *tree, const Disk *disk, const char *project)
{
    g_autoptr(GHashTable) wanted = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) slots = tree_slots(tree);

    for (guint i = 0; i < slots->len; i++) {
        const Slot *slot = slots->pdata[i];

        for (const Span *span = slot->spans; span; span = span->earlier) {
            File *file = version_file(span->before);

            if (file && file->is_linked && file->links > 0 && !file->names &&
                !(slot->flags & LOG_ADDITIVE))
                g_hash_table_add(wanted, file);
        }
    }
    g_ptr_array_add(pending, g_strdup(project));
    while (pending->len > 0 && g_hash_table_size(wanted) > 0) {
        g_autofree char *path = g_ptr_array_steal_index(pending, pending->len - 1);

        search_dir(tree, disk, wanted, path, pending);
    }
}

void survey_moved(Tree *tree, const Disk *disk)
{
    g_autoptr(GPtrArray) stack = g_ptr_array_new();

    for (push_children(stack, tree->host); stack->len > 0;) {
        Slot *slot = g_ptr_array_steal_index(stack, stack->len - 1);
        bool may_list = version_is_dir(slot->now) && !g_str_equal(slot->name, ".git") &&
                        !(slot->flags & (LOG_GIT | LOG_REBUILT | LOG_EXCLUDED));
        g_autofree char *now = may_list ? slot_path(slot) : NULL;
        g_autofree char *first = may_list ? slot_first_path(slot->now->file->origin ?: slot) : NULL;
        struct stat st;
        g_auto(Fd) dir = g_strcmp0(now, first) != 0 ? disk_find(disk, slot, &st) : -1;
        g_autoptr(GPtrArray) names = dir < 0 ? NULL : file_list(dir, "");

        for (guint i = 0; names && i < names->len; i++) {
            g_auto(Fd) fd = examine(tree, disk, tree_child(slot->now->file, names->pdata[i]), &st);
        }
        if (may_list)
            push_children(stack, slot);
    }
}

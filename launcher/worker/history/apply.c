/*
 * The slots are kept true while the disk changes, so a path is always worked out afresh:
 *
 *   1. What is wanted nowhere is removed, the deepest first.
 *   2. Each slot gets what it wants, directories from the top. Whatever is in the way and has a
 *      place of its own to go to waits under another name.
 *   3. What could not go in the first step goes now, and directories get their modes.
 */
#include "launcher/worker/history/apply.h"

#include <string.h>

#include "launcher/common/activity.h"
#include "launcher/worker/history/revert.h"
#include "policy/base/stamp.h"

typedef struct {
    Tree *tree;
    const Disk *disk;
    Direct *direct;
    GPtrArray *actions;
    GHashTable *awaited; /* of File: those that exist, and that another slot wants */
} Applier;

static void fail(Slot *slot, const char *reason)
{
    slot->verdict = VERDICT_FAILED;
    slot->reason = g_intern_string(reason);
}

static void fail_with(const Applier *applier, Slot *slot, int result)
{
    g_autofree char *why = direct_why(applier->direct, result);

    fail(slot, why);
}

static bool is_pending(const Slot *slot)
{
    return slot->verdict != VERDICT_FAILED && slot_want(slot) != slot->now;
}

static bool is_something(const Applier *applier, const Version *version)
{
    return version && version != applier->tree->unheld;
}

/* A name of the file that is to stay one, or else NULL. */
static Slot *lasting_name(const File *file)
{
    for (const GSList *name = file->names; name; name = name->next)
        if (version_file(slot_want(name->data)) == file)
            return name->data;
    return NULL;
}

static bool is_awaited(const Applier *applier, const File *file)
{
    return g_hash_table_contains(applier->awaited, file) && !lasting_name(file);
}

/* The user may be at work while this runs. */
static bool is_unchanged(const Applier *applier, Slot *slot)
{
    const Version *now = slot->now;
    struct stat st;

    if (!version_is_regular(now) || now->file->is_linked || now->deadline || now->entries)
        return true;

    g_auto(Fd) fd = disk_find(applier->disk, slot, &st);
    if (fd < 0 || ((guint64)st.st_size == now->size && stamp_of(&st).mtime == now->mtime))
        return true;
    fail(slot, "someone else has just changed it");
    return false;
}

static int remove_name(const Applier *applier, Slot *slot)
{
    g_autofree char *path = slot_path(slot);
    int result = direct_remove(applier->direct, path);

    if (result == 0)
        slot_set(applier->tree, slot, NULL);
    return result;
}

static bool holds_anything(const Applier *applier, const File *dir)
{
    g_autoptr(GPtrArray) children = tree_children(dir);

    for (guint i = 0; i < children->len; i++)
        if (is_something(applier, ((const Slot *)children->pdata[i])->now))
            return true;
    return false;
}

static void clear(const Applier *applier, Slot *slot)
{
    if (!is_pending(slot) || !slot->now || slot->want == applier->tree->unheld)
        return;
    if (slot->now->file == version_file(slot->want) || is_awaited(applier, slot->now->file))
        return;
    /* A file that takes another's place does so by itself. */
    if (slot->want && !version_is_dir(slot->now))
        return;
    if (holds_anything(applier, slot->now->file) || !is_unchanged(applier, slot))
        return;

    int result = remove_name(applier, slot);
    activity_count();
    /* Git's `modules` and the like can be made, but not removed. Empty, they mean nothing. */
    if (result == -EROFS && version_is_dir(slot->now) && !slot->want && slot->flags & LOG_GIT)
        slot->verdict = VERDICT_NONE;
    else if (result < 0)
        fail_with(applier, slot, result);
}

static void clear_all(const Applier *applier, Slot *root)
{
    g_autoptr(GPtrArray) slots = tree_walk(root, slot_now);

    for (guint i = slots->len; i-- > 0;)
        clear(applier, slots->pdata[i]);
}

/* Puts the wanted content there: `in_place`, or as a new file. */
static int put_content(const Applier *applier, const Slot *slot, bool in_place, bool was_free)
{
    const Version *want = slot->want;
    const struct timespec mtime = {want->mtime / NS_PER_SECOND, want->mtime % NS_PER_SECOND};
    g_autofree char *path = slot_path(slot);
    g_auto(Bytes) bytes;
    int result = disk_open(applier->disk, want, in_place, &bytes);

    if (result < 0)
        return result;

    /* An old time would tell build tools that their outputs are up to date. An index needs it. */
    bool has_old_time = (was_free || want->entries) && want->mtime >= 0;
    const DirectFile file = {.fd = bytes.fd,
                             .offset = bytes.offset,
                             .size = (off_t)(want->size - bytes.kept),
                             .mode = want->mode,
                             .mtime = has_old_time ? &mtime : NULL};
    if (!in_place)
        return direct_put(applier->direct, path, &file);
    return direct_rewrite(applier->direct, path, (off_t)bytes.kept, file.size > 0 ? &file : NULL);
}

/* The slot has the wanted file. Writing that in place serves its other names too. */
static int rewrite(const Applier *applier, Slot *slot)
{
    g_autofree char *path = slot_path(slot);
    File *file = slot->want->file;
    mode_t mode = slot->now->mode;
    int result = 0;

    if (!disk_same_content(applier->disk, slot->now, slot->want)) {
        if (~mode & (S_IRUSR | S_IWUSR))
            result = direct_chmod(applier->direct, path, mode |= S_IRUSR | S_IWUSR);
        if (result == 0)
            result = put_content(applier, slot, true, false);
        /* A program that is running, or a file of git's that may only be replaced. */
        if ((result == -ETXTBSY || result == -EROFS) && !file->is_linked)
            return put_content(applier, slot, false, false);
    }
    /* A write clears the set-uid bit. */
    if (result == 0 && (mode != slot->want->mode || mode & (S_ISUID | S_ISGID)))
        result = direct_chmod(applier->direct, path, slot->want->mode);
    return result;
}

static int move(const Applier *applier, Slot *from, Slot *to)
{
    g_autofree char *source = slot_path(from), *target = slot_path(to);
    int result = direct_rename(applier->direct, source, target);

    if (result == 0) {
        slot_set(applier->tree, to, from->now);
        slot_set(applier->tree, from, NULL);
    }
    return result;
}

static int move_aside(const Applier *applier, Slot *slot)
{
    g_autofree char *name = g_strdup_printf(".wsfs-undo-%08x", g_random_int());
    Slot *spare = tree_child(slot->dir, name);

    spare->verdict = VERDICT_CLEAN;
    g_ptr_array_add(applier->actions, spare);
    return move(applier, slot, spare);
}

static int make_room(const Applier *applier, Slot *slot)
{
    const Version *now = slot->now;

    if (!is_something(applier, now))
        return 0;
    if (version_is_dir(now) || is_awaited(applier, now->file))
        return move_aside(applier, slot);

    /* A new file replaces the old in one step. */
    bool is_put = S_ISREG(now->mode) && S_ISREG(slot->want->mode) && !slot->want->file->names;
    return is_put ? 0 : remove_name(applier, slot);
}

/* Gives the wanted file this name, by a rename if it has one that it is to lose. */
static int bring(const Applier *applier, Slot *slot)
{
    File *file = slot->want->file;

    for (const GSList *name = file->names; name; name = name->next)
        if (is_pending(name->data) && version_file(slot_want(name->data)) != file)
            return move(applier, name->data, slot);
    if (!file->is_linked || !file->names)
        return -EBUSY;

    g_autofree char *path = slot_path(slot), *other = slot_path(file->names->data);
    int result = direct_link(applier->direct, other, path);
    if (result == 0)
        slot_set(applier->tree, slot, file->current);
    /* What others have written through the other names is not the steps' to take back. */
    if (result == 0 && !file->current->is_chosen && !file->origin)
        version_set(applier->tree, &slot->want, file->current);
    return result;
}

static int make(const Applier *applier, Slot *slot, bool was_free)
{
    const Version *want = slot->want;
    g_autofree char *path = slot_path(slot);

    if (S_ISREG(want->mode))
        return put_content(applier, slot, false, was_free);
    want->file->is_unlocked = S_ISDIR(want->mode) && (want->mode & S_IRWXU) != S_IRWXU;
    return direct_make(applier->direct, path, want->mode | (S_ISDIR(want->mode) ? S_IRWXU : 0),
                       want->target);
}

static void fill(const Applier *applier, Slot *slot)
{
    File *file = slot->want->file;
    bool was_free = !slot->now, exists = file->names != NULL;
    int result = 0;

    if (!slot_is_reachable(slot) || !is_unchanged(applier, slot))
        return;
    if (version_file(slot->now) != file && (result = make_room(applier, slot)) == 0)
        result = exists ? bring(applier, slot) : make(applier, slot, was_free);
    if (result == 0 && exists && version_is_dir(slot->want))
        file->is_unlocked |= slot->now->mode != slot->want->mode;
    else if (result == 0 && exists)
        result = rewrite(applier, slot);
    if (result < 0) {
        fail_with(applier, slot, result);
        return;
    }
    activity_count();
    file_set_current(file, slot->want);
    slot_set(applier->tree, slot, slot->want);
    for (const GSList *name = file->names; name; name = name->next)
        slot_set(applier->tree, name->data, slot->want);
}

/* Directories keep their order. Files come oldest first, so that an output stays behind its source.
 */
static int compare_for_filling(const void *one, const void *other)
{
    const Version *a = (*(Slot *const *)one)->want, *b = (*(Slot *const *)other)->want;

    if (!version_is_regular(a) || !version_is_regular(b))
        return version_is_regular(a) - version_is_regular(b);
    return (a->mtime > b->mtime) - (a->mtime < b->mtime);
}

static void set_modes(const Applier *applier, Slot *root)
{
    g_autoptr(GPtrArray) slots = tree_walk(root, slot_now);

    for (guint i = slots->len; i-- > 0;) {
        Slot *slot = slots->pdata[i];
        g_autofree char *path = slot->now && slot->now->file->is_unlocked ? slot_path(slot) : NULL;
        int result = path ? direct_chmod(applier->direct, path, slot->now->mode) : 0;

        if (result < 0 && slot->verdict == VERDICT_NONE)
            g_ptr_array_add(applier->actions, slot);
        if (result < 0)
            fail_with(applier, slot, result);
    }
}

/* Undoing an `accept` takes from the host the directories that the held files are to be in. */
static void make_held_way(const Applier *applier, const Slot *slot)
{
    g_autofree char *path = slot_path(slot);
    struct stat st;

    for (char *end = path; (end = strchr(end + 1, '/')); *end = '/') {
        *end = '\0';
        if (lstat(path, &st) < 0 && direct_stat(applier->direct, path, &st) == -ENOENT)
            direct_make(applier->direct, path, S_IFDIR | S_IRWXU | 055, NULL);
    }
}

static void apply_below(const Applier *applier, Slot *root)
{
    clear_all(applier, root);

    g_autoptr(GPtrArray) slots = tree_walk(root, slot_want);
    g_ptr_array_sort(slots, compare_for_filling);
    for (guint i = 0; i < slots->len; i++) {
        Slot *slot = slots->pdata[i];

        if (!is_pending(slot) || !is_something(applier, slot->want))
            continue;
        if (slot->is_held)
            make_held_way(applier, slot);
        fill(applier, slot);
    }
    clear_all(applier, root);
    set_modes(applier, root);
}

/* What is to be held no longer, the deepest first. */
static void drop_all(const Applier *applier)
{
    for (guint i = applier->actions->len; i-- > 0;) {
        Slot *slot = applier->actions->pdata[i];

        if (!is_pending(slot) || slot->want != applier->tree->unheld)
            continue;
        /* A file that has been moved goes back first. What is in a directory has to be saved. */
        if (slot->now &&
            (is_awaited(applier, slot->now->file) || holds_anything(applier, slot->now->file)))
            continue;

        g_autofree char *path = slot_path(slot);
        int result = direct_drop_held(applier->direct, path);
        if (result < 0 && result != -ENOENT)
            fail_with(applier, slot, result);
        else
            slot_set(applier->tree, slot, slot->want);
    }
}

void apply_actions(Tree *tree, const Disk *disk, Direct *host, GPtrArray *actions)
{
    g_autoptr(GHashTable) awaited = g_hash_table_new(NULL, NULL);
    const Applier on_host = {tree, disk, host, actions, awaited};
    const Applier held = {tree, disk, disk->view, actions, awaited};
    guint planned = actions->len;

    for (guint i = 0; i < planned; i++) {
        const Slot *slot = actions->pdata[i];

        if (is_pending(slot) && slot->want && slot->want->file->names)
            g_hash_table_add(awaited, slot->want->file);
    }
    direct_hold(disk->view, true);
    drop_all(&held);
    apply_below(&on_host, tree->host);
    apply_below(&held, tree->held);
    drop_all(&held);
    direct_hold(disk->view, false);

    for (guint i = actions->len; i-- > 0;) {
        Slot *slot = actions->pdata[i];

        /* Another name of the file may have been given an equal version. */
        if (is_pending(slot) && version_file(slot->now) != version_file(slot->want))
            fail(slot, i < planned ? "it depends on another change that failed"
                                   : "it was moved here, out of the way");
        else if (i >= planned && slot->verdict != VERDICT_FAILED)
            g_ptr_array_remove_index(actions, i);
    }
}

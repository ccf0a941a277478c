#include "launcher/history/survey.h"

#include <fcntl.h>
#include <string.h>

#include "fs/record/git_state.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define PIECE 65536

typedef struct {
    Changeset *set;
    Direct *direct;
    GitState *git;
    bool unlock;
} Survey;

static int compare_names(const void *one, const void *other)
{
    return strcmp((*(Slot *const *)one)->name, (*(Slot *const *)other)->name);
}

/* In reverse, for a stack. */
static void push_slots(GPtrArray *stack, const Item *dir)
{
    g_autoptr(GPtrArray) slots = g_ptr_array_new();
    GHashTableIter each;
    void *slot;

    if (!dir || !dir->slots)
        return;
    for (g_hash_table_iter_init(&each, dir->slots); g_hash_table_iter_next(&each, NULL, &slot);)
        g_ptr_array_add(slots, slot);
    g_ptr_array_sort(slots, compare_names);
    for (guint i = slots->len; i-- > 0;)
        g_ptr_array_add(stack, slots->pdata[i]);
}

GPtrArray *survey_slots(const Changeset *set, bool first)
{
    g_autoptr(GPtrArray) stack = g_ptr_array_new();
    GPtrArray *slots = g_ptr_array_new();

    for (push_slots(stack, set->root); stack->len > 0;) {
        Slot *slot = g_ptr_array_steal_index(stack, stack->len - 1);

        g_ptr_array_add(slots, slot);
        push_slots(stack, first ? slot->was : slot->now);
    }
    return slots;
}

static bool has_content(const Survey *survey, const Item *item, int found)
{
    off_t offset = 0, size = (off_t)item->first.size;
    g_auto(Fd) saved =
        size > 0 && item->content ? changeset_open_saved(survey->set, item, &offset) : -1;
    g_auto(Fd) file = saved < 0 ? -1 : fd_reopen(found, O_RDONLY);
    g_autofree char *data = file < 0 ? NULL : g_malloc(2 * (size_t)MIN(size, PIECE));

    for (off_t done = 0; done < size; done += PIECE) {
        int length = (int)MIN(size - done, PIECE);

        if (file < 0 || file_read_at(saved, data, length, offset + done) != length ||
            file_read_at(file, data + length, length, done) != length ||
            memcmp(data, data + length, length) != 0)
            return false;
    }
    return true;
}

/* Whether the file on the disk is as good as `item` was. */
static bool is_like_first(const Survey *survey, const Item *item, int fd, const Stamp *stamp)
{
    const Stamp *first = &item->first;

    if (first->mode != stamp->mode || S_ISDIR(first->mode))
        return false;
    if (item->is_index)
        return first->ino != 0 && first->ino == stamp->ino;
    if (S_ISLNK(first->mode)) {
        char target[PATH_MAX + 1] = "";

        return item->content && readlinkat(fd, "", target, PATH_MAX) >= 0 &&
               g_str_equal(target, item->content->more + 1);
    }
    return first->size == stamp->size && (!S_ISREG(first->mode) || has_content(survey, item, fd));
}

/* A file that was open when wsfs was killed, or still is, has no final stamp. */
static bool is_as_left(const Item *item, const Stamp *stamp)
{
    if (item->written_at && stamp->mtime / 1000 > item->written_at + 2 * STEP_WRITE_INTERVAL)
        return false;
    if (S_ISDIR(stamp->mode) && item->first.mode != item->last.mode && item->described)
        return stamp->mode == item->last.mode;
    return item_matches_in_place(item, stamp);
}

/* Makes the slot hold what the disk has. */
static void reconcile(Changeset *set, Slot *slot, const Stamp *stamp)
{
    Item *item = slot->now;

    if (item && stamp && (item->last.mode & S_IFMT) == (stamp->mode & S_IFMT) &&
        (is_as_left(item, stamp) || item->last.ino == stamp->ino || S_ISDIR(stamp->mode))) {
        item->foreign |= !is_as_left(item, stamp);

        item->last = *stamp;
        if (!item->described)
            item->first = *stamp;
        item->written_at = 0;
    } else if (item || stamp) {
        changeset_replace(set, slot, stamp);
    }
}

/* Objects and reflogs stay, unless their whole repository is to go. */
static bool is_in_new_repository(const Slot *slot)
{
    for (; slot && slot->dir->is_new; slot = slot->dir->places ? slot->dir->places->data : NULL)
        if (!slot->dir->is_additive && g_hash_table_contains(slot->dir->slots, "HEAD"))
            return true;
    return false;
}

static void examine(const Survey *survey, Slot *slot, const char *path)
{
    struct stat st;
    g_auto(Fd) fd = direct_open(survey->direct, path, &st);
    Stamp stamp = stamp_of(&st);
    Item *was = slot->was;
    bool is_additive = (was && was->is_additive) || (slot->now && slot->now->is_additive);

    /* What cannot be examined cannot be changed either, and that will be told. */
    if (fd < 0 && fd != -ENOENT)
        return;
    if (fd >= 0 && survey->git && ((was && was->is_index) || (slot->now && slot->now->is_index)))
        stamp.ino = git_state_index(survey->git, path);
    reconcile(survey->set, slot, fd < 0 ? NULL : &stamp);

    Item *now = slot->now;
    slot->foreign |= now && now->foreign;
    if (is_additive) {
        slot->foreign = false;
        slot->done = now && (was || (now->is_new && !is_in_new_repository(slot)));
    } else if (was && now &&
               (was == now ||
                (now->is_new && was->first.links <= 1 && stamp.links == 1 && !was->places))) {
        slot->done =
            is_like_first(survey, was, fd, &stamp) || (was == now && !slot_is_changed(slot));
    }
    slot->done |= (!was && !now) || (slot->foreign && !slot_counts(slot));
    slot->foreign &= !slot->done;
}

void survey_disk(Changeset *set, Direct *direct, bool unlock)
{
    g_autoptr(GitState) git = git_state_new(set->timeline->git);
    g_autoptr(GPtrArray) stack = g_ptr_array_new();
    const Survey survey = {set, direct, git, unlock};

    for (push_slots(stack, set->root); stack->len > 0;) {
        Slot *slot = g_ptr_array_steal_index(stack, stack->len - 1);
        const Slot *above = slot->dir->places ? slot->dir->places->data : NULL;
        g_autofree char *path = slot_path(slot);

        slot->excluded |= above && above->excluded && slot->dir->is_new;
        /* Only the start of a new cache or virtual environment is on record. */
        if (slot->excluded && !slot->was && (!slot->now || slot->now->is_new))
            slot->done = true;
        else if (slot_is_changed(slot) ||
                 (slot->counts && slot->was && (slot->was->is_additive || slot->foreign)))
            examine(&survey, slot, path);

        Item *item = slot->now;
        if (unlock && item && item->described && S_ISDIR(item->last.mode) &&
            (item->last.mode & S_IRWXU) != S_IRWXU)
            item->unlocked = direct_chmod(direct, path, item->last.mode | S_IRWXU) == 0;
        push_slots(stack, item);
    }
}

bool survey_list(Changeset *set, Direct *direct, const Slot *dir)
{
    g_autofree char *path = slot_path(dir);
    struct stat st;
    g_auto(Fd) fd = path ? direct_open(direct, path, &st) : -1;
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : file_list(fd, "");

    for (guint i = 0; names && i < names->len; i++) {
        const Slot *known =
            dir->now->slots ? g_hash_table_lookup(dir->now->slots, names->pdata[i]) : NULL;
        g_autofree char *inner = g_build_filename(path, names->pdata[i], NULL);

        if ((!known || !known->known) && direct_stat(direct, inner, &st) == 0) {
            Stamp stamp = stamp_of(&st);

            slot_set_unchanged(changeset_slot(set, dir->now, names->pdata[i]),
                               changeset_add_item(set, &stamp, false));
        }
    }
    return names != NULL;
}

static void search_dir(Changeset *set, Direct *direct, GHashTable *wanted, const char *path,
                       GPtrArray *pending)
{
    struct stat st;
    g_auto(Fd) dir = direct_open(direct, path, &st);
    g_autoptr(GPtrArray) names = dir < 0 ? NULL : file_list(dir, "");

    for (guint i = 0; names && i < names->len; i++) {
        if (fstatat(dir, names->pdata[i], &st, AT_SYMLINK_NOFOLLOW) < 0 ||
            g_str_equal(names->pdata[i], ".git"))
            continue;

        g_autofree char *inner = g_build_filename(path, names->pdata[i], NULL);
        Stamp stamp = stamp_of(&st);
        Item *item = g_hash_table_lookup(wanted, &stamp.ino);
        if (S_ISDIR(st.st_mode)) {
            g_ptr_array_add(pending, g_steal_pointer(&inner));
        } else if (item && item_matches(item, &stamp) && direct_stat(direct, inner, &st) == 0) {
            Slot *slot = changeset_slot_at(set, inner);

            if (!slot->known && !item->is_new)
                slot_set_unchanged(slot, item);
            g_hash_table_remove(wanted, &stamp.ino);
        }
    }
}

void survey_links(Changeset *set, Direct *direct)
{
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < set->items->len; i++) {
        Item *item = set->items->pdata[i];
        bool stays = false;

        for (const GSList *place = item->places; place; place = place->next)
            stays |= ((const Slot *)place->data)->was == item;
        if (!item->is_new && !item->is_additive && !stays && S_ISREG(item->first.mode) &&
            item->last.links > g_slist_length(item->places))
            g_hash_table_insert(wanted, &item->last.ino, item);
    }
    g_ptr_array_add(pending, g_strdup(set->timeline->workspace->project));
    while (pending->len > 0 && g_hash_table_size(wanted) > 0) {
        g_autofree char *path = g_ptr_array_steal_index(pending, pending->len - 1);

        search_dir(set, direct, wanted, path, pending);
    }
}

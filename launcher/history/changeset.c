#include "launcher/history/changeset.h"

#include <string.h>
#include <sys/mman.h>

#include "fs/record/git_state.h"
#include "policy/base/file.h"
#include "policy/base/name.h"
#include "policy/base/text.h"

static void item_free(void *data)
{
    Item *item = data;

    g_slist_free(item->homes);
    g_slist_free(item->places);
    g_slist_free(item->tails);
    g_clear_pointer(&item->slots, g_hash_table_unref);
    g_free(item);
}

static void slot_free(void *data)
{
    g_free(((Slot *)data)->name);
    g_free(data);
}

Item *changeset_add_item(Changeset *set, const Stamp *stamp, bool is_new)
{
    Item *item = g_new0(Item, 1);

    item->first = item->last = *stamp;
    item->is_new = item->complete = is_new;
    item->described = stamp->ino != 0;
    g_ptr_array_add(set->items, item);
    return item;
}

Slot *changeset_slot(Changeset *set, Item *dir, const char *name)
{
    if (!dir->slots)
        dir->slots = g_hash_table_new(g_str_hash, g_str_equal);

    Slot *slot = g_hash_table_lookup(dir->slots, name);
    if (!slot) {
        slot = g_memdup2(&(Slot){.dir = dir, .name = g_strdup(name), .known = dir->complete},
                         sizeof *slot);
        g_hash_table_insert(dir->slots, slot->name, slot);
        g_ptr_array_add(set->slots, slot);
    }
    return slot;
}

void slot_set(Slot *slot, Item *item)
{
    if (slot->now)
        slot->now->places = g_slist_remove(slot->now->places, slot);
    if (item)
        item->places = g_slist_prepend(item->places, slot);
    slot->now = item;
    slot->known = true;
}

void slot_set_unchanged(Slot *slot, Item *item)
{
    slot_set(slot, item);
    slot->was = item;
    item->homes = g_slist_prepend(item->homes, slot);
}

Item *changeset_add_to(Changeset *set, Slot *slot, const Stamp *stamp)
{
    bool revives = S_ISDIR(stamp->mode) && item_is_dir(slot->was) && !slot->was->places;
    Item *item = revives ? slot->was : changeset_add_item(set, stamp, true);

    if (revives && stamp->ino)
        item->last = *stamp;
    slot_set(slot, item);
    return item;
}

void slot_lose(Slot *top)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new();

    for (g_ptr_array_add(pending, top); pending->len > 0;) {
        Slot *slot = g_ptr_array_steal_index(pending, pending->len - 1);
        GHashTableIter each;
        void *inner;

        if (slot->now && slot->now->slots)
            for (g_hash_table_iter_init(&each, slot->now->slots);
                 g_hash_table_iter_next(&each, NULL, &inner);)
                g_ptr_array_add(pending, inner);
        slot->foreign |= slot->now && slot != top;
        slot_set(slot, NULL);
    }
}

void changeset_replace(Changeset *set, Slot *slot, const Stamp *stamp)
{
    slot_lose(slot);
    slot->foreign = true;
    if (stamp)
        changeset_add_to(set, slot, stamp);
}

Slot *changeset_slot_at(Changeset *set, const char *path)
{
    static const Stamp some_dir = {.mode = S_IFDIR};
    Slot *slot = NULL;
    Name name;

    while (name_next(&path, &name)) {
        g_autofree char *text = g_strndup(name.text, name.length);

        if (slot && !slot->known)
            slot_set_unchanged(slot, changeset_add_item(set, &some_dir, false));
        else if (slot && !item_is_dir(slot->now))
            changeset_replace(set, slot, &some_dir);
        slot = changeset_slot(set, slot ? slot->now : set->root, text);
    }
    return slot;
}

static char *path_of(const Slot *slot, bool first)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    GString *path = g_string_new(NULL);

    /* The limit is for a log in which a directory comes to hold itself. */
    for (; slot && names->len < G_MAXUINT16;) {
        const GSList *above = first ? slot->dir->homes : slot->dir->places;

        g_ptr_array_add(names, slot->name);
        if (slot->dir->is_root)
            break;
        slot = above ? above->data : NULL;
    }
    for (guint i = names->len; i-- > 0;)
        g_string_append(g_string_append_c(path, '/'), names->pdata[i]);
    return g_string_free(path, !slot || !slot->dir->is_root);
}

char *slot_path(const Slot *slot)
{
    return path_of(slot, false);
}

char *slot_first_path(const Slot *slot)
{
    return path_of(slot, true);
}

bool item_matches(const Item *item, const Stamp *stamp)
{
    const Stamp *last = &item->last;

    if ((last->mode & S_IFMT) != (stamp->mode & S_IFMT) || S_ISDIR(stamp->mode))
        return (last->mode & S_IFMT) == (stamp->mode & S_IFMT);
    if (item->is_index)
        return last->ino == stamp->ino || item->written_at;
    if (item->written_at)
        return !last->ino || last->ino == stamp->ino;
    return last->mode == stamp->mode && last->size == stamp->size && last->mtime == stamp->mtime;
}

bool item_matches_in_place(const Item *item, const Stamp *stamp)
{
    Stamp found = *stamp;

    if (item->is_held)
        found.mtime = MAX(found.mtime, item->last.mtime);
    return item_matches(item, &found);
}

bool item_is_rewritten(const Item *item)
{
    return item->written && (item->content || item->tails || item->written_at ||
                             item->last.size != item->first.size);
}

bool slot_is_changed(const Slot *slot)
{
    const Item *item = slot->now;

    return slot->was != item ||
           (item && (item_is_rewritten(item) || item->first.mode != item->last.mode));
}

bool slot_counts(const Slot *slot)
{
    if (slot->counts || (slot->was && slot->was->counts) || (slot->now && slot->now->counts))
        return true;

    g_autofree char *now = slot_path(slot), *first = slot_first_path(slot);
    return g_strcmp0(now, first) != 0;
}

off_t item_intact(const Item *item)
{
    if (item->content)
        return 0;
    return item->tails ? timeline_content_start(item->tails->data) : (off_t)item->first.size;
}

bool ref_is_changed(const RefChange *ref)
{
    return ref->counts && !git_state_same(ref->name, ref->was, ref->now);
}

Changeset *changeset_new(const Timeline *timeline)
{
    Changeset *set = g_new0(Changeset, 1);

    set->timeline = timeline;
    set->items = g_ptr_array_new_with_free_func(item_free);
    set->slots = g_ptr_array_new_with_free_func(slot_free);
    set->inodes = g_hash_table_new(g_int64_hash, g_int64_equal);
    set->refs = g_ptr_array_new_with_free_func(g_free);
    set->excluded = g_ptr_array_new();
    set->rules = g_ptr_array_new();
    set->gaps = g_ptr_array_new_with_free_func(g_free);
    set->root = changeset_add_item(set, &(Stamp){.mode = S_IFDIR}, false);
    set->root->is_root = true;
    return set;
}

void changeset_free(Changeset *set)
{
    g_ptr_array_unref(set->items);
    g_ptr_array_unref(set->slots);
    g_hash_table_unref(set->inodes);
    g_ptr_array_unref(set->refs);
    g_ptr_array_unref(set->excluded);
    g_ptr_array_unref(set->rules);
    g_ptr_array_unref(set->gaps);
    g_free(set);
}

Fd changeset_open_saved(const Changeset *set, const Item *item, off_t *offset)
{
    const GSList whole = {(void *)item->content, item->tails};
    const GSList *piece = item->content ? &whole : item->tails;

    if (!piece ||
        (!piece->next && ((const StepRecord *)piece->data)->stamp.size < item->first.size))
        return -ENODATA;
    if (!piece->next)
        return timeline_open_content(set->timeline, piece->data, offset);

    g_auto(Fd) joined = sys(memfd_create("saved", MFD_CLOEXEC));
    for (; piece && joined >= 0; piece = piece->next) {
        off_t start = timeline_content_start(piece->data);
        off_t end =
            piece->next ? timeline_content_start(piece->next->data) : (off_t)item->first.size;
        g_auto(Fd) saved = timeline_open_content(set->timeline, piece->data, offset);
        int result =
            saved < 0 ? saved
                      : file_copy(saved, *offset, joined, start - item_intact(item), end - start);

        if (result < 0)
            return result;
    }
    *offset = 0;
    return g_steal_fd(&joined);
}

ChangeCount changeset_count(const Changeset *set)
{
    ChangeCount count = {0};

    for (guint i = 0; i < set->refs->len; i++)
        count.refs += ref_is_changed(set->refs->pdata[i]);
    for (guint i = 0; i < set->slots->len; i++) {
        const Slot *slot = set->slots->pdata[i];
        const Item *was = slot->was, *now = slot->now, *item = now ? now : was;

        if (!slot_is_changed(slot) || !slot_counts(slot))
            continue;
        count.any = true;
        /* What has been moved counts once, where it is now. */
        if (item->is_additive || slot->excluded || (!now && was->places) ||
            (was != now && item->slots && (!now || now->is_new) && (!was || !now)))
            continue;

        g_autofree char *path = now ? slot_path(slot) : slot_first_path(slot);
        if (path && timeline_is_gits(set->timeline, path)) {
            count.git = true;
        } else if (path) {
            count.files++;
            count.lost += was && was->content && *was->content->more == CONTENT_LOST;
        }
    }
    count.any |= count.refs > 0;
    return count;
}

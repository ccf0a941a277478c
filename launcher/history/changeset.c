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

static bool is_dir(const Item *item)
{
    return item && S_ISDIR(item->first.mode);
}

/* A directory that is made where one was removed is that one again, with its slots. */
static Item *add_to(Changeset *set, Slot *slot, const Stamp *stamp)
{
    bool revives = S_ISDIR(stamp->mode) && is_dir(slot->was) && !slot->was->places;
    Item *item = revives ? slot->was : changeset_add_item(set, stamp, true);

    if (revives && stamp->ino)
        item->last = *stamp;
    slot_set(slot, item);
    return item;
}

/* Empties the slot. Whatever is still below it, someone else has removed. */
static void lose(Slot *top)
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
    lose(slot);
    slot->foreign = true;
    if (stamp)
        add_to(set, slot, stamp);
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
        else if (slot && !is_dir(slot->now))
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

static void describe(Changeset *set, Item *item, const StepRecord *record)
{
    if (!item->described) {
        item->first = record->stamp;
        item->described = true;
    }
    item->last = record->stamp;
    item->is_held |= strstr(record->flags, FLAG_HELD) != NULL;
    item->is_index = strstr(record->flags, FLAG_INDEX) != NULL;
    item->is_additive |= strstr(record->flags, FLAG_ADDITIVE) != NULL;
    if (!is_dir(item))
        g_hash_table_insert(set->inodes, (void *)&record->stamp.ino, item);
}

/* Inode numbers are used again, so the rest has to agree as well. */
static Item *by_inode(const Changeset *set, const Stamp *stamp)
{
    Item *item = g_hash_table_lookup(set->inodes, &stamp->ino);

    return item && (item->places || item->last.links > 0) && item_matches(item, stamp) ? item
                                                                                       : NULL;
}

/* The item that the record finds in the slot, which is NULL for a file that has lost its name. */
static Item *find(Changeset *set, Slot *slot, const StepRecord *record)
{
    const Stamp *stamp = &record->stamp;
    Item *item = slot ? slot->now : by_inode(set, stamp);

    if (item && !item_matches(item, stamp)) {
        bool is_same =
            item->last.ino == stamp->ino && (item->last.mode & S_IFMT) == (stamp->mode & S_IFMT);

        item->foreign |= is_same;
        item = is_same ? item : NULL;
    }
    if (!item && slot && slot->known) {
        changeset_replace(set, slot, stamp);
        item = slot->now;
    } else if (!item) {
        item = S_ISDIR(stamp->mode) ? NULL : by_inode(set, stamp);
        if (!item)
            item = changeset_add_item(set, stamp, false);
        if (slot)
            slot_set_unchanged(slot, item);
    }
    describe(set, item, record);
    return item;
}

off_t item_intact(const Item *item)
{
    if (item->content)
        return 0;
    return item->tails ? timeline_content_start(item->tails->data) : (off_t)item->first.size;
}

static void take_content(Item *item, const StepRecord *record)
{
    if (item->content || !*record->more || *record->more == CONTENT_PREFIX)
        return;
    if (timeline_content_start(record) > 0) {
        if (timeline_content_start(record) < item_intact(item))
            item->tails = g_slist_prepend(item->tails, (void *)record);
        return;
    }
    /* The version before someone else's was never saved. */
    if (item->foreign && !item->tails && (!item->written || record->stamp.size < item->first.size))
        item->first.size = record->stamp.size;
    item->content = record;
}

/* A name that the record finds free. */
static Slot *free_slot(Changeset *set, const StepRecord *record, bool counts)
{
    Slot *slot = changeset_slot_at(set, record->path);

    if (slot->now)
        changeset_replace(set, slot, NULL);
    slot->counts |= counts;
    return slot;
}

static void apply_move(Changeset *set, const StepRecord *record, bool counts)
{
    Slot *from = changeset_slot_at(set, record->more);
    Item *item = find(set, from, record);
    Slot *to = record->kind == STEP_EXCHANGE ? changeset_slot_at(set, record->path)
                                             : free_slot(set, record, counts);

    if (record->kind != STEP_LINK) {
        slot_set(from, to->now);
        from->counts |= counts;
    }
    slot_set(to, item);
    to->counts |= counts;
    item->last.links += record->kind == STEP_LINK;
    /* What is validated arrives as a copy, which the next record describes. */
    if (record->kind != STEP_LINK && !item->written_at && S_ISREG(item->last.mode) &&
        item->is_new) {
        item->written_at = record->time;
        item->last.ino = 0;
    }
}

static void apply_removal(Changeset *set, Slot *slot, const StepRecord *record, bool counts)
{
    Item *item = find(set, slot, record);

    /* The old version lacks someone else's edit, which `sed -i` has carried into a new file. */
    if (item->foreign && (item->written || item->is_new)) {
        slot->foreign = true;
        for (const GSList *home = item->homes; home; home = home->next)
            ((Slot *)home->data)->foreign = true;
    }
    take_content(item, record);
    item->last.links = is_dir(item) ? 0 : MAX(item->last.links, 1) - 1;
    item->complete = true;
    item->counts |= counts;
    lose(slot);
    slot->counts |= counts;
}

/* The file may have been open since before the first step. */
static void apply_settled(Changeset *set, Slot *slot, const StepRecord *record)
{
    Item *item = slot ? slot->now : g_hash_table_lookup(set->inodes, &record->stamp.ino);

    if (item && (item->last.mode & S_IFMT) == (record->stamp.mode & S_IFMT) &&
        (slot || item->written_at || item->counts)) {
        describe(set, item, record);
        item->written_at = 0;
    }
}

static void apply_to_file(Changeset *set, const StepRecord *record, bool counts)
{
    bool has_path = record->path[0] == '/' && record->path[1];
    bool has_source = record->more[0] == '/' && record->more[1];
    Slot *slot = has_path ? changeset_slot_at(set, record->path) : NULL;
    Item *item;

    switch (record->kind) {
    case STEP_SETTLED:
        apply_settled(set, slot, record);
        break;
    case STEP_WRITE:
    case STEP_ATTRIBUTES:
        item = find(set, slot, record);
        item->counts |= counts;
        if (record->kind == STEP_WRITE) {
            take_content(item, record);
            item->written = true;
            item->written_at = record->time;
        }
        break;
    case STEP_REMOVE:
        if (slot)
            apply_removal(set, slot, record, counts);
        break;
    default:
        if (slot && has_source) {
            apply_move(set, record, counts);
        } else if (slot) {
            item = add_to(set, free_slot(set, record, counts), &record->stamp);
            item->counts |= counts;
            item->is_additive |= strstr(record->flags, FLAG_ADDITIVE) != NULL;
            item->written_at = record->kind == STEP_CREATE && !is_dir(item) ? record->time : 0;
        }
    }
}

bool ref_is_changed(const RefChange *ref)
{
    return ref->counts && !git_state_same(ref->name, ref->was, ref->now);
}

static void apply_to_ref(Changeset *set, GHashTable *by_name, const StepRecord *record, bool counts)
{
    RefChange *ref = g_hash_table_lookup(by_name, record->path);

    if (!ref) {
        ref = g_memdup2(&(RefChange){record->path, record->more, record->more, NULL, record->time,
                                     false, false},
                        sizeof *ref);
        g_hash_table_insert(by_name, (char *)record->path, ref);
        g_ptr_array_add(set->refs, ref);
    }
    ref->foreign |= !git_state_same(ref->name, ref->now, record->more) &&
                    g_strcmp0(ref->or_now, record->more) != 0;
    ref->now = record->new;
    ref->or_now = record->step->is_reversal ? record->more : NULL;
    ref->counts |= counts;
}

static void apply_excluded(Changeset *set, const StepRecord *record, bool counts)
{
    set->has_unsaved |= counts;
    if (record->path[0] != '/' || !record->path[1])
        return;

    Slot *slot = changeset_slot_at(set, record->path);
    if (counts && !slot->excluded)
        g_ptr_array_add(set->excluded, (char *)record->path);
    slot->excluded = true;
}

static int compare_records(const void *one, const void *other)
{
    const StepRecord *a = *(const StepRecord *const *)one, *b = *(const StepRecord *const *)other;

    if (a->step->id.moment != b->step->id.moment)
        return a->step->id.moment < b->step->id.moment ? -1 : 1;
    /* Two runs were at work together. The sort is stable. */
    return a->step == b->step ? 0 : (a->time > b->time) - (a->time < b->time);
}

static GPtrArray *merge_records(Changeset *set, const GPtrArray *steps)
{
    GPtrArray *records = g_ptr_array_new();

    for (guint i = 0; i < steps->len; i++) {
        Step *step = steps->pdata[i];

        timeline_read_step(set->timeline, step);
        if (step->gap)
            g_ptr_array_add(set->gaps, g_strdup_printf("step %u.%u: %s", step->id.run,
                                                       step->id.number, step->gap));
        for (guint j = 0; j < step->records->len; j++)
            g_ptr_array_add(records, &g_array_index(step->records, StepRecord, j));
    }
    g_ptr_array_sort(records, compare_records);
    return records;
}

Changeset *changeset_new(const Timeline *timeline, const GPtrArray *steps,
                         const GPtrArray *counting)
{
    Changeset *set = g_new0(Changeset, 1);
    g_autoptr(GHashTable) refs = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);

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
    for (guint i = 0; counting && i < counting->len; i++)
        g_hash_table_add(counted, counting->pdata[i]);

    g_autoptr(GPtrArray) records = merge_records(set, steps);
    for (guint i = 0; i < records->len; i++) {
        const StepRecord *record = records->pdata[i];
        bool counts = !counting || g_hash_table_contains(counted, record->step);

        if (record->kind == STEP_RULE)
            g_ptr_array_add(set->rules, (void *)record);
        else if (record->kind == STEP_REF)
            apply_to_ref(set, refs, record, counts);
        else if (record->kind == STEP_EXCLUDED)
            apply_excluded(set, record, counts);
        else
            apply_to_file(set, record, counts);
    }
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

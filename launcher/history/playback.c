#include "launcher/history/playback.h"

#include <string.h>

#include "fs/record/git_state.h"

static void describe(Changeset *set, Item *item, const StepRecord *record)
{
    if (!item->described) {
        item->first = record->stamp;
        item->described = true;
    }
    item->last = record->stamp;
    item->last_run = record->step->id.run;
    item->is_held |= strstr(record->flags, FLAG_HELD) != NULL;
    item->is_index = strstr(record->flags, FLAG_INDEX) != NULL;
    item->is_additive |= strstr(record->flags, FLAG_ADDITIVE) != NULL;
    if (!item_is_dir(item))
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

    if (item && !item_matches_in_place(item, stamp)) {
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
    item->last.links = item_is_dir(item) ? 0 : MAX(item->last.links, 1) - 1;
    item->complete = true;
    item->counts |= counts;
    slot_lose(slot);
    slot->counts |= counts;
}

/* A run that closes a file tells how it left it, though another may have written it since. */
static bool is_overtaken(const Item *item, const StepRecord *record)
{
    return item->last_run != record->step->id.run && item->last.ino == record->stamp.ino &&
           item->last.mtime > record->stamp.mtime;
}

/* The file may have been open since before the first step. */
static void apply_settled(Changeset *set, Slot *slot, const StepRecord *record)
{
    Item *item = slot ? slot->now : g_hash_table_lookup(set->inodes, &record->stamp.ino);

    if (item && (item->last.mode & S_IFMT) == (record->stamp.mode & S_IFMT) &&
        (slot || item->written_at || item->counts) && !is_overtaken(item, record)) {
        describe(set, item, record);
        item->written_at = 0;
    }
}

/* An `accept` that was taken back changed only the host's file, which the held one covers again. */
static bool is_covered(Slot *slot, const StepRecord *record, bool counts)
{
    const Item *item = slot->now ?: slot->was;

    if (record->kind != STEP_SETTLED)
        slot->covered = !counts && item && item->is_held && !strstr(record->flags, FLAG_HELD);
    return slot->covered && !counts;
}

static void apply_to_file(Changeset *set, const StepRecord *record, bool counts)
{
    bool has_path = record->path[0] == '/' && record->path[1];
    bool has_source = record->more[0] == '/' && record->more[1];
    Slot *slot = has_path ? changeset_slot_at(set, record->path) : NULL;
    Item *item;

    if (slot && is_covered(slot, record, counts))
        return;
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
            item = changeset_add_to(set, free_slot(set, record, counts), &record->stamp);
            item->counts |= counts;
            item->is_held |= strstr(record->flags, FLAG_HELD) != NULL;
            item->is_additive |= strstr(record->flags, FLAG_ADDITIVE) != NULL;
            item->written_at = record->kind == STEP_CREATE && !item_is_dir(item) ? record->time : 0;
        }
    }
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

Changeset *playback_steps(const Timeline *timeline, const GPtrArray *steps,
                          const GPtrArray *counting)
{
    Changeset *set = changeset_new(timeline);
    g_autoptr(GHashTable) refs = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) counted = g_hash_table_new(NULL, NULL);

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

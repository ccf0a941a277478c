/*
 * The slots are kept true while the disk changes, so a path is always worked out afresh:
 *
 *   1. What the steps made is removed, the deepest first.
 *   2. Files that were written in place are written in place again, for their other links' sake.
 *   3. Each slot gets back what it held, directories from the top. Whatever is in the way and has
 *      a place of its own to go to waits under another name.
 *   4. What could not go in the first step goes now, and directories get their modes.
 */
#include "launcher/history/restore.h"

#include <fcntl.h>
#include <string.h>

#include "launcher/history/history.h"
#include "launcher/history/selection.h"
#include "launcher/history/survey.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"

#define CHANGED_SINCE "someone else has changed it since"

static void outcome_clear(void *data)
{
    g_free(((Outcome *)data)->name);
    g_free(((Outcome *)data)->why);
}

GArray *outcomes_new(void)
{
    GArray *outcomes = g_array_new(FALSE, FALSE, sizeof(Outcome));

    g_array_set_clear_func(outcomes, outcome_clear);
    return outcomes;
}

void outcomes_add(GArray *outcomes, OutcomeKind kind, bool is_ref, const char *name,
                  const char *why)
{
    g_array_append_vals(outcomes, &(Outcome){kind, is_ref, g_strdup(name), g_strdup(why)}, 1);
}

/* Nothing more is done to a slot that has been told of. Git's objects and reflogs go untold. */
static void tell(const Restore *restore, Slot *slot, OutcomeKind kind, const char *why)
{
    const Item *item = slot->was ? slot->was : slot->now;
    g_autofree char *path = slot_path(slot) ?: slot_first_path(slot);

    slot->kept = kind >= OUTCOME_KEPT;
    slot->done = !slot->kept;
    if (path && !slot->is_spare && !(item && item->is_additive))
        outcomes_add(restore->outcomes, kind, false, path, why);
    else if (path && slot->is_spare && slot->kept)
        outcomes_add(restore->outcomes, OUTCOME_FAILED, false, path,
                     "it was moved here, out of the way");
}

static void tell_failure(const Restore *restore, Slot *slot, int result)
{
    g_autofree char *why = NULL;

    /* An earlier undo has said so. */
    if ((slot->kept = !slot_counts(slot)))
        return;
    if (result == -EDQUOT)
        why = g_strdup("it was not saved: it did not fit within undo-limit");
    else if (result == -ENODATA)
        why = g_strdup("its old version was not saved");
    else
        why = direct_why(restore->direct, result);
    tell(restore, slot, OUTCOME_FAILED, why);
}

static bool is_pending(const Slot *slot)
{
    return slot->selected && !slot->kept && !slot->done;
}

/* Whether one of the slots that it came from still lacks it. */
static bool is_awaited(const Item *item)
{
    for (const GSList *home = item->homes; home; home = home->next) {
        const Slot *slot = home->data;

        if (slot->now == item && !slot->kept)
            return false;
    }
    for (const GSList *home = item->homes; home; home = home->next)
        if (!((const Slot *)home->data)->done)
            return true;
    return false;
}

static void keep_foreign(const Restore *restore)
{
    g_autoptr(GPtrArray) slots = survey_slots(restore->set, false);

    for (guint i = 0; !restore->force && i < slots->len; i++) {
        Slot *slot = slots->pdata[i];

        if (is_pending(slot) && slot->foreign) {
            tell(restore, slot, OUTCOME_KEPT, CHANGED_SINCE);
            selection_spare_repository(slot);
        }
    }
    for (guint i = 0; i < slots->len; i++) {
        Slot *slot = slots->pdata[i];

        slot->kept |= is_pending(slot) && selection_is_spared(slot);
    }
}

/* Python's caches would keep every new package's directory in place. */
static void remove_bytecode(const Restore *restore, const char *dir)
{
    g_autofree char *cache = g_build_filename(dir, "__pycache__", NULL);
    struct stat st;
    g_auto(Fd) fd = direct_open(restore->direct, cache, &st);
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : file_list(fd, "");

    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *path = g_build_filename(cache, names->pdata[i], NULL);

        if (g_str_has_suffix(path, ".pyc"))
            direct_remove(restore->direct, path);
    }
    if (names)
        direct_remove(restore->direct, cache);
}

typedef enum {
    HOLDS_NOTHING,
    HOLDS_KNOWN,
    HOLDS_FOREIGN
} Holding;

/* What keeps a directory from going: what is told of anyway, or something of someone else's. */
static Holding holding(const Restore *restore, const Item *dir, const char *path)
{
    struct stat st;
    g_auto(Fd) fd = direct_open(restore->direct, path, &st);
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : file_list(fd, "");
    Holding found = HOLDS_NOTHING;

    for (guint i = 0; names && i < names->len; i++) {
        const Slot *slot = dir->slots ? g_hash_table_lookup(dir->slots, names->pdata[i]) : NULL;

        if (!slot && !g_str_equal(names->pdata[i], "__pycache__"))
            return HOLDS_FOREIGN;
        if (slot && (slot->now || slot->excluded))
            found = HOLDS_KNOWN;
    }
    return found;
}

static void clear(const Restore *restore, Slot *slot, bool is_last_try)
{
    Item *item = slot->now;
    g_autofree char *path = slot_path(slot);
    Holding holds = item_is_dir(item) ? holding(restore, item, path) : HOLDS_NOTHING;
    int result = 0;

    if (holds != HOLDS_NOTHING) {
        if (is_last_try && holds == HOLDS_FOREIGN && !item->is_additive)
            tell(restore, slot, OUTCOME_FAILED, "it holds files that are not the run's");
        return;
    }
    if (item_is_dir(item) && !restore->dry_run)
        remove_bytecode(restore, path);
    if (!restore->dry_run && (result = direct_remove(restore->direct, path)) < 0) {
        /* Git's `modules` and the like can be made, but not removed. Empty, they mean nothing. */
        bool is_harmless = result == -EROFS && item_is_dir(item) && !slot->was &&
                           timeline_is_gits(restore->set->timeline, path);

        if (is_last_try && !is_harmless)
            tell_failure(restore, slot, result);
        return;
    }
    if (!slot->was)
        tell(restore, slot, OUTCOME_REMOVED, NULL);
    slot_set(slot, NULL);
}

/* Whether there is something to put back. If not, what is there now is better than nothing. */
static int check_source(const Restore *restore, const Item *item)
{
    off_t offset;

    if (item->places || item_is_dir(item) || (S_ISREG(item->first.mode) && item->first.size == 0))
        return 0;
    if (!S_ISREG(item->first.mode))
        return !S_ISLNK(item->first.mode) || item->content ? 0 : -ENODATA;

    g_auto(Fd) saved = item->content ? changeset_open_saved(restore->set, item, &offset) : -ENODATA;
    return MIN(saved, 0);
}

static void clear_all(const Restore *restore, bool is_last_try)
{
    g_autoptr(GPtrArray) slots = survey_slots(restore->set, false);

    for (guint i = slots->len; i-- > 0;) {
        Slot *slot = slots->pdata[i];
        const Item *was = slot->was, *now = slot->now;

        /* A file that takes another's place does so by itself. */
        if (is_pending(slot) && now && now != was && !is_awaited(now) && (!was || item_is_dir(now)))
            clear(restore, slot, is_last_try);
    }
}

/* Puts the old content at `path`: `in_place`, or as a new file. */
static int put_content(const Restore *restore, const Item *item, const char *path, bool in_place,
                       bool was_absent)
{
    const Stamp *first = &item->first;
    const struct timespec mtime = {first->mtime / NS_PER_SECOND, first->mtime % NS_PER_SECOND};
    off_t kept = in_place ? item_intact(item) : 0;
    /* An old time would tell build tools that their outputs are up to date. Git needs it, though.
     */
    DirectFile file = {.fd = -1,
                       .size = (off_t)first->size - kept,
                       .mode = first->mode,
                       .mtime =
                           (was_absent || item->is_index) && first->mtime >= 0 ? &mtime : NULL};
    g_auto(Fd) saved = file.size > 0 && (in_place || item->content)
                           ? changeset_open_saved(restore->set, item, &file.offset)
                           : -ENODATA;

    if (file.size > 0 && saved < 0)
        return saved;
    file.fd = saved;
    if (restore->dry_run)
        return 0;
    return in_place ? direct_rewrite(restore->direct, path, kept, file.size > 0 ? &file : NULL)
                    : direct_put(restore->direct, path, &file);
}

static int rewrite(const Restore *restore, Item *item, const char *path)
{
    mode_t mode = item->last.mode;
    int result = 0;

    if (item_is_rewritten(item) || (item->foreign && item->content)) {
        /* Someone else may have changed the part that needed no saving. */
        if (item_intact(item) > 0 && (item->foreign || (off_t)item->last.size < item_intact(item)))
            return -ENODATA;
        if ((~mode & (S_IRUSR | S_IWUSR)) && !restore->dry_run)
            result = direct_chmod(restore->direct, path, mode |= S_IRUSR | S_IWUSR);
        if (result == 0)
            result = put_content(restore, item, path, true, false);
        /* A program that is running, or a file of git's that may only be replaced. */
        if ((result == -ETXTBSY || result == -EROFS) && item->content && item->last.links == 1)
            return put_content(restore, item, path, false, false);
    }
    /* A write clears the set-uid bit. */
    if (result == 0 && (mode != item->first.mode || (mode & (S_ISUID | S_ISGID))) &&
        !restore->dry_run)
        result = direct_chmod(restore->direct, path, item->first.mode);
    return result;
}

static void rewrite_all(const Restore *restore)
{
    g_autoptr(GPtrArray) slots = survey_slots(restore->set, false);

    for (guint i = 0; i < slots->len; i++) {
        Slot *slot = slots->pdata[i];
        Item *item = slot->now;

        if (!is_pending(slot) || !item || item->is_new || item_is_dir(item))
            continue;

        g_autofree char *path = slot_path(slot);
        direct_hold(restore->direct, item->is_held);
        int result = item->is_rewound ? 0 : rewrite(restore, item, path);
        direct_hold(restore->direct, false);
        item->is_rewound = result == 0;
        if (result < 0)
            tell_failure(restore, slot, result);
        else if (slot->was == item)
            tell(restore, slot, OUTCOME_RESTORED, NULL);
    }
}

static int move(const Restore *restore, Slot *from, Slot *to)
{
    g_autofree char *source = slot_path(from), *target = slot_path(to);
    Item *item = from->now;
    int result = restore->dry_run ? 0 : direct_rename(restore->direct, source, target);

    if (result == 0) {
        slot_set(from, NULL);
        slot_set(to, item);
    }
    return result;
}

static int move_aside(const Restore *restore, Slot *slot)
{
    g_autofree char *name = g_strdup_printf(".wsfs-undo-%08x", g_random_int());
    Slot *spare = changeset_slot(restore->set, slot->dir, name);

    spare->selected = spare->counts = spare->is_spare = true;
    return move(restore, slot, spare);
}

/* A name that the item is to lose, or else one that it can be linked from; or NULL. */
static Slot *find_source(const Item *item)
{
    Slot *found = NULL;

    for (const GSList *place = item->places; place; place = place->next) {
        Slot *slot = place->data;

        if (slot->was != item && is_pending(slot))
            return slot;
        if (slot->was == item && !slot->kept && !item_is_dir(item))
            found = slot;
    }
    return found;
}

static int bring(const Restore *restore, Slot *slot, bool was_absent)
{
    Item *item = slot->was;
    Slot *source = find_source(item);
    g_autofree char *path = slot_path(slot);
    g_autofree char *other = source ? slot_path(source) : NULL;
    int result = 0;

    if (source && source->was != item)
        return move(restore, source, slot);
    if (slot->now && (source || !S_ISREG(item->first.mode) || !S_ISREG(slot->now->last.mode))) {
        if (!restore->dry_run && (result = direct_remove(restore->direct, path)) < 0)
            return result;
        slot_set(slot, NULL);
    }
    if (source && !restore->dry_run)
        result = direct_link(restore->direct, other, path);
    if (S_ISREG(item->first.mode) && (!source || (result < 0 && item->content)))
        result = put_content(restore, item, path, false, was_absent);
    else if (!source && !restore->dry_run)
        result =
            direct_make(restore->direct, path, item->first.mode | (item_is_dir(item) ? S_IRWXU : 0),
                        item->content ? item->content->more + 1 : NULL);
    if (result == 0) {
        item->last.mode = item->first.mode;
        item->unlocked = item_is_dir(item) && (item->first.mode & S_IRWXU) != S_IRWXU;
        slot_set(slot, item);
    }
    return result;
}

static void fill(const Restore *restore, Slot *slot)
{
    Item *item = slot->was, *occupant = slot->now;
    g_autofree char *path = slot_path(slot);

    /* The directory could not be put back, which has been told. */
    if (!path)
        return;
    if (item->places && !find_source(item) && (item_is_dir(item) || !item->content)) {
        g_autofree char *now = slot_path(item->places->data);
        g_autofree char *why = g_strdup_printf(
            "it is now %s, which stays",
            now ? history_short_path(now, restore->set->timeline->workspace->project)
                : "elsewhere");

        tell(restore, slot, OUTCOME_KEPT, why);
        return;
    }

    int result = check_source(restore, item);
    if (result == 0 && item_is_dir(occupant) && !is_awaited(occupant) &&
        holding(restore, occupant, path) == HOLDS_FOREIGN) {
        tell(restore, slot, OUTCOME_FAILED,
             "a directory is there that holds files which are not the run's");
        return;
    }
    if (result == 0 && occupant &&
        (item_is_dir(occupant) || item_is_dir(item) || is_awaited(occupant)))
        result = move_aside(restore, slot);
    /* What a run had held must not reach the host by way of undo. */
    direct_hold(restore->direct, item->is_held && !item_is_dir(item));
    if (result == 0)
        result = bring(restore, slot, !occupant);
    direct_hold(restore->direct, false);
    if (result < 0)
        tell_failure(restore, slot, result);
    else
        tell(restore, slot, OUTCOME_RESTORED, NULL);
}

/* Directories keep their order. Files come oldest first, so that an output stays behind its source.
 */
static int compare_for_filling(const void *one, const void *other)
{
    const Item *a = (*(Slot *const *)one)->was, *b = (*(Slot *const *)other)->was;

    if (!a || !b || item_is_dir(a) || item_is_dir(b))
        return (a && !item_is_dir(a)) - (b && !item_is_dir(b));
    return (a->first.mtime > b->first.mtime) - (a->first.mtime < b->first.mtime);
}

static void fill_all(const Restore *restore)
{
    g_autoptr(GPtrArray) slots = survey_slots(restore->set, true);

    g_ptr_array_sort(slots, compare_for_filling);
    for (guint i = 0; i < slots->len; i++) {
        Slot *slot = slots->pdata[i];

        if (is_pending(slot) && slot->was && slot->was != slot->now)
            fill(restore, slot);
    }
}

static void set_directory_modes(const Restore *restore)
{
    g_autoptr(GPtrArray) slots = survey_slots(restore->set, false);

    for (guint i = slots->len; i-- > 0;) {
        Slot *slot = slots->pdata[i];
        const Item *dir = slot->now;

        if (slot->is_spare && dir && !slot->kept)
            tell(restore, slot, OUTCOME_FAILED, NULL);
        if (!item_is_dir(dir) || !dir->described)
            continue;

        mode_t mode =
            slot->selected && !slot->kept && slot->was == dir ? dir->first.mode : dir->last.mode;
        g_autofree char *path = mode != dir->last.mode || dir->unlocked ? slot_path(slot) : NULL;
        int result = path && !restore->dry_run ? direct_chmod(restore->direct, path, mode) : 0;
        if (result < 0)
            tell_failure(restore, slot, result);
        else if (mode != dir->last.mode && !slot->done)
            tell(restore, slot, OUTCOME_RESTORED, NULL);
    }
}

void restore_files(const Restore *restore)
{
    survey_disk(restore->set, restore->direct, !restore->dry_run);
    survey_links(restore->set, restore->direct);
    selection_make(restore->set, restore->paths);
    keep_foreign(restore);
    clear_all(restore, false);
    rewrite_all(restore);
    fill_all(restore);
    clear_all(restore, true);
    set_directory_modes(restore);
}

#include "launcher/worker/history/revert.h"

#include "launcher/worker/history/merge.h"
#include "policy/base/text.h"

typedef struct {
    Tree *tree;
    const Disk *disk;
    bool force;
    GPtrArray *slots;   /* all of them */
    GPtrArray *pending; /* of Slot: those to work out, some a second time */
    GHashTable *dirs;   /* each directory that is wanted, to the slot that is to have it */
    bool has_changed;   /* in this round of checks */
} Revert;

bool names_cover(char *const *names, const char *path)
{
    for (char *const *name = names; name && *name; name++)
        if (path_below(path, *name))
            return true;
    return !names;
}

bool names_cover_slot(char *const *names, const Slot *slot)
{
    g_autofree char *now = names ? slot_path(slot) : NULL;
    g_autofree char *first = names ? slot_first_path(slot) : NULL;

    return names_cover(names, now) || names_cover(names, first);
}

const Version *slot_want(const Slot *slot)
{
    return slot->verdict == VERDICT_NONE ? slot->now : slot->want;
}

static bool is_stopped(const Slot *slot)
{
    return slot->verdict >= VERDICT_KEPT && slot->want == slot->now;
}

/* Leaves the slot as it is. Without a reason, another slot's says why. */
static void stop(Revert *revert, Slot *slot, Verdict verdict, const char *reason)
{
    version_set(revert->tree, &slot->want, slot->now);
    slot->verdict = (guint8)verdict;
    slot->reason = reason;
    revert->has_changed = true;
}

/* If the steps have edited a file that others have renamed since, its spans go along. */
static Slot *follow_rename(Slot *slot)
{
    const Span *last = slot->spans;

    if (slot->now || slot->verdict != VERDICT_NONE || !version_is_regular(last->after) ||
        last->after->file->origin || !version_is_regular(slot_first_span(slot)->before))
        return slot;

    Slot *place = file_place(last->after->file);
    if (!place || place->spans || !version_is_regular(place->now))
        return slot;
    place->spans = g_steal_pointer(&slot->spans);
    place->flags = slot->flags;
    return place;
}

static void select_slot(Revert *revert, Slot *slot)
{
    if (slot && slot->spans && slot->verdict == VERDICT_NONE) {
        slot->verdict = VERDICT_CLEAN;
        g_ptr_array_add(revert->pending, slot);
    }
}

/* Both ends of a rename go together, and so do the names of a file that was written. */
static void select_partners(Revert *revert, const Slot *slot)
{
    for (const Span *span = slot->spans; span; span = span->earlier) {
        const File *left = version_file(span->before), *came = version_file(span->after);

        if (came)
            select_slot(revert, came->origin);
        if (left && (left->origin == slot || left == came))
            for (const GSList *name = left->names; name; name = name->next)
                select_slot(revert, name->data);
    }
}

static Content *merge_contents(const Revert *revert, const Version *base, const Version *ours,
                               const Version *theirs, guint64 *size)
{
    g_autoptr(GBytes) old = disk_read(revert->disk, base, MERGE_LIMIT);
    g_autoptr(GBytes) one = old ? disk_read(revert->disk, ours, MERGE_LIMIT) : NULL;
    g_autoptr(GBytes) other = one ? disk_read(revert->disk, theirs, MERGE_LIMIT) : NULL;
    GBytes *merged = other ? merge_texts(old, one, other) : NULL;
    Content *content = merged ? content_new() : NULL;

    if (merged) {
        content->merged = merged;
        *size = g_bytes_get_size(merged);
    }
    return content;
}

/* Gives *ours the change from `base` to `theirs`. False if that is not clean. */
static bool merge(const Revert *revert, const Slot *slot, const Version *base, Version **ours,
                  const Version *theirs)
{
    const Version *own = *ours, *like = NULL;
    const Disk *disk = revert->disk;
    Content *content = NULL;
    guint64 size = 0;

    if (!base || !own || !theirs ||
        ((base->mode ^ own->mode) | (base->mode ^ theirs->mode)) & S_IFMT)
        return false;
    if (own->mode != base->mode && theirs->mode != base->mode && own->mode != theirs->mode)
        return false;
    if (disk_same_content(disk, base, theirs) || disk_same_content(disk, own, theirs))
        like = own;
    else if (S_ISREG(base->mode) && disk_same_content(disk, base, own))
        like = theirs;
    else if (!S_ISREG(base->mode) || slot->flags & LOG_GIT ||
             !(content = merge_contents(revert, base, own, theirs, &size)))
        return false;

    Version *merged =
        version_new(revert->tree, own->file, own->mode == base->mode ? theirs->mode : own->mode);
    merged->size = like ? like->size : size;
    merged->mtime = own->mtime;
    merged->entries = like ? like->entries : 0;
    merged->target = g_strdup(own->target);
    merged->content = like && like->content ? content_ref(like->content) : content;
    version_set(revert->tree, ours, merged);
    return true;
}

/* The span has brought a file here that others have changed since. It goes back with that change.
 */
static bool carry_back(Revert *revert, Slot *slot, Span *span)
{
    const Version *brought = span->after;
    Slot *origin = brought && !brought->is_mixed ? brought->file->origin : NULL;
    Span *departure = origin && origin != slot ? origin->spans : NULL;
    Version *carried = NULL;

    while (departure && version_file(departure->before) != brought->file)
        departure = departure->earlier;
    version_set(revert->tree, &carried, slot->want);

    bool is_clean = departure && merge(revert, slot, brought, &carried, departure->before);
    if (is_clean) {
        carried->file->origin = origin;
        version_set(revert->tree, &departure->before, carried);
        version_set(revert->tree, &span->after, slot->want);
        g_ptr_array_add(revert->pending, origin);
    }
    version_set(revert->tree, &carried, NULL);
    return is_clean;
}

static bool is_as_left(const Revert *revert, const Span *span, const Version *found)
{
    /* The held tree loses what is in a directory that is no longer held. */
    return disk_same(revert->disk, found, span->after) ||
           (!found && span->after == revert->tree->unheld);
}

static bool is_back(const Revert *revert, const Span *span, const Version *found)
{
    if (version_is_dir(found) && version_file(span->before) == found->file &&
        version_file(span->after) != found->file)
        return true;
    return disk_same(revert->disk, found, span->before);
}

/* Takes the span out of the slot's `want`. */
static Verdict revert_span(Revert *revert, Slot *slot, Span *span)
{
    const File *brought = version_file(span->after);
    bool is_moved = brought && brought->origin && brought->origin != slot &&
                    brought != version_file(span->before);
    Verdict verdict = VERDICT_CLEAN;

    if (!is_as_left(revert, span, slot->want)) {
        if (span->in_doubt || is_back(revert, span, slot->want) ||
            disk_same(revert->disk, span->before, span->after))
            return VERDICT_CLEAN;
        if (!is_moved && merge(revert, slot, span->after, &slot->want, span->before))
            return VERDICT_MERGED;
        if (!is_moved || !carry_back(revert, slot, span))
            verdict = revert->force ? VERDICT_FORCED : VERDICT_KEPT;
    }

    /* What wsfs has accepted by itself stays on the host, so the old version has to be held. */
    bool drops = span->begins_held && (slot->is_still_held || span->after == revert->tree->unheld);
    /* A directory has to be moved back, for the sake of what is held in it. */
    if (version_is_dir(span->before) && span->before->file->origin == slot)
        drops = false;
    if (verdict != VERDICT_KEPT)
        version_set(revert->tree, &slot->want, drops ? revert->tree->unheld : span->before);
    return verdict;
}

/* An object or a reflog is only put back if it is missing, or given its mode again. */
static void resolve_additive(Revert *revert, Slot *slot)
{
    Version *first = slot_first_span(slot)->before;

    if (!slot->now || (version_file(first) == slot->now->file &&
                       disk_same_content(revert->disk, first, slot->now)))
        version_set(revert->tree, &slot->want, first);
}

static void resolve(Revert *revert, Slot *slot)
{
    slot->verdict = VERDICT_CLEAN;
    slot->reason = NULL;
    version_set(revert->tree, &slot->want, slot->now);
    if (slot->flags & LOG_ADDITIVE) {
        resolve_additive(revert, slot);
        return;
    }
    for (Span *span = slot->spans; span && slot->verdict != VERDICT_KEPT; span = span->earlier) {
        Verdict verdict = revert_span(revert, slot, span);

        slot->verdict = (guint8)MAX(slot->verdict, verdict);
    }
    if (slot->verdict == VERDICT_KEPT)
        slot->reason = slot->want == slot->now ? "someone else has changed it since"
                                               : "someone else changed it in between, and it is "
                                                 "back as they left it";
}

/* An earlier undo may have made the other names of a file anew. */
static void find_heir(Revert *revert, Slot *slot)
{
    const File *file = version_file(slot->want);

    if (!version_is_regular(slot->want) || !file->is_linked || file->names)
        return;
    for (const GSList *each = file->former; each; each = each->next) {
        Slot *other = each->data;

        if (other != slot && slot_want(other) == other->now &&
            disk_same(revert->disk, other->now, slot->want)) {
            other->now->file->is_linked = true;
            version_set(revert->tree, &slot->want, other->now);
            return;
        }
    }
}

/* Whether what is there will do, although it is not the very version that is wanted. */
static bool will_do(const Revert *revert, const Slot *slot)
{
    const File *wanted = version_file(slot->want), *found = version_file(slot->now);

    if (wanted && found && wanted != found &&
        (wanted->names || wanted->is_linked || found->links > 1 || found->origin))
        return false;
    return disk_same(revert->disk, slot->want, slot->now);
}

/* Returns 0 if the wanted version can be had. */
static int check_content(const Revert *revert, const Slot *slot)
{
    const Version *want = slot->want;
    g_auto(Bytes) bytes = {.fd = -1};

    if (want && S_ISLNK(want->mode))
        return want->target || want->file->names ? 0 : -ENODATA;
    if (!version_is_regular(want))
        return 0;

    /* A further name for a file that stays needs no bytes, unless the steps have written it. */
    const File *file = want->file;
    if (file->names && file->is_linked && !file->current->is_chosen &&
        version_file(slot->now) != file && !file->origin)
        return 0;
    return disk_open(revert->disk, want, !slot->is_held, &bytes);
}

static void check_slot(Revert *revert, Slot *slot)
{
    if (slot->want != slot->now)
        find_heir(revert, slot);
    if (will_do(revert, slot))
        version_set(revert->tree, &slot->want, slot->now);

    int result = slot->want == slot->now ? 0 : check_content(revert, slot);
    if (result < 0)
        stop(revert, slot, VERDICT_FAILED, disk_why(result));
}

static bool is_new_repository(const Slot *slot)
{
    if (!version_is_dir(slot->now) || slot->want || slot->flags & LOG_ADDITIVE)
        return false;

    const Slot *head = tree_find((Slot *)slot, "/HEAD");
    return head && head->spans && (head->flags & LOG_GIT || tree_find((Slot *)slot, "/objects"));
}

/* A repository that the steps made goes whole, with its objects, or not at all. */
static void plan_repository(Revert *revert, Slot *top)
{
    g_autoptr(GPtrArray) below = tree_walk(top, slot_now);
    bool is_in_use = top->now->file->has_strangers;

    for (guint i = 0; i < below->len; i++) {
        const Slot *slot = below->pdata[i];
        bool is_added = slot->flags & LOG_ADDITIVE && slot->verdict != VERDICT_NONE;

        is_in_use |= !is_added && slot_want(slot);
        is_in_use |= version_is_dir(slot->now) && slot->now->file->has_strangers;
    }
    for (guint i = 0; i < below->len; i++) {
        Slot *slot = below->pdata[i];

        if (!is_in_use && slot->verdict != VERDICT_NONE)
            version_set(revert->tree, &slot->want, NULL);
        else if (slot->verdict != VERDICT_NONE && !is_stopped(slot))
            stop(revert, slot, VERDICT_KEPT, NULL);
    }
    if (is_in_use)
        stop(revert, top, VERDICT_FAILED, "someone else has used the repository since");
}

static const char *stays_at(const Slot *place)
{
    g_autofree char *reason = g_strdup_printf("it is called %s now, and stays so", place->name);

    return g_intern_string(reason);
}

/* A file that has been moved goes back only if both of its names can change. */
static void check_move(Revert *revert, Slot *slot)
{
    const File *found = version_file(slot->now), *wanted = version_file(slot->want);

    if (found && found != wanted && found->origin && is_stopped(found->origin) &&
        version_file(found->origin->now) != found) {
        stop(revert, slot, VERDICT_KEPT, NULL);
        return;
    }

    Slot *place = wanted && wanted != found && wanted->names ? wanted->names->data : NULL;
    if (place && !wanted->is_linked && version_file(slot_want(place)) == wanted)
        stop(revert, slot, place->verdict == VERDICT_KEPT ? VERDICT_KEPT : VERDICT_FAILED,
             stays_at(place));
}

/* A directory that the steps made stays if anything in it does. */
static void check_removal(Revert *revert, Slot *slot)
{
    const File *dir = slot->now->file;
    g_autoptr(GPtrArray) children = tree_children(dir);
    bool is_foreign = dir->has_strangers, stays = is_foreign;

    for (guint i = 0; i < children->len; i++) {
        const Slot *child = children->pdata[i];

        if (!slot_want(child) || slot_want(child) == revert->tree->unheld)
            continue;
        stays = true;
        is_foreign |= !child->spans;
    }
    if (is_foreign || (stays && slot->want && slot->want != revert->tree->unheld))
        stop(revert, slot, VERDICT_FAILED, "it holds files that are not the run's");
    else if (stays)
        stop(revert, slot, VERDICT_KEPT, NULL);
}

/* What is put back needs its directory, even if others have removed that. */
static void check_directory(Revert *revert, Slot *slot)
{
    File *dir = slot->dir;
    Slot *place = dir->origin && !slot_want(dir->origin) ? dir->origin : file_place(dir);

    if (dir->names || g_hash_table_contains(revert->dirs, dir))
        return;
    if (is_stopped(place) && place->verdict == VERDICT_FAILED) {
        stop(revert, slot, VERDICT_KEPT, NULL);
    } else if (slot_want(place) && slot_want(place) != revert->tree->unheld) {
        stop(revert, slot, VERDICT_FAILED, "something else has taken the place of its directory");
    } else {
        const Span *first = slot_first_span(place);

        version_set(revert->tree, &place->want,
                    first && version_file(first->before) == dir ? first->before : dir->current);
        place->verdict = MAX(place->verdict, VERDICT_CLEAN);
        g_hash_table_insert(revert->dirs, dir, place);
        revert->has_changed = true;
    }
}

static bool is_action(const Slot *slot)
{
    return slot_want(slot) != slot->now;
}

static void find_wanted_dirs(Revert *revert)
{
    g_hash_table_remove_all(revert->dirs);
    for (guint i = 0; i < revert->slots->len; i++) {
        Slot *slot = revert->slots->pdata[i];
        const Version *want = slot_want(slot);

        if (!version_is_dir(want))
            continue;

        Slot *other = g_hash_table_lookup(revert->dirs, want->file);
        if (other && version_file(slot->now) != want->file)
            stop(revert, slot, VERDICT_FAILED, stays_at(other));
        else
            g_hash_table_insert(revert->dirs, want->file, slot);
    }
}

/* One slot that stays can keep others, so this goes on until nothing changes. */
static void check_together(Revert *revert)
{
    do {
        revert->has_changed = false;
        find_wanted_dirs(revert);
        for (guint i = revert->slots->len; i-- > 0;) {
            Slot *slot = revert->slots->pdata[i];

            if (is_action(slot))
                check_move(revert, slot);
            if (is_action(slot) && version_is_dir(slot->now) &&
                !g_hash_table_contains(revert->dirs, slot->now->file))
                check_removal(revert, slot);
            if (is_action(slot) && slot->want && slot->want != revert->tree->unheld)
                check_directory(revert, slot);
        }
    } while (revert->has_changed);
}

static void check_all(Revert *revert)
{
    for (guint i = 0; i < revert->pending->len; i++)
        check_slot(revert, revert->pending->pdata[i]);
    for (guint i = 0; i < revert->pending->len; i++)
        if (is_new_repository(revert->pending->pdata[i]))
            plan_repository(revert, revert->pending->pdata[i]);
    check_together(revert);
}

GPtrArray *revert_plan(Tree *tree, const Disk *disk, char *const *names, RevertMode mode)
{
    g_autoptr(GPtrArray) slots = tree_slots(tree), pending = g_ptr_array_new();
    g_autoptr(GHashTable) dirs = g_hash_table_new(NULL, NULL);
    Revert revert = {tree, disk, mode == REVERT_FORCING, slots, pending, dirs, false};
    GPtrArray *actions = g_ptr_array_new();

    for (guint i = 0; i < slots->len; i++) {
        Slot *slot = slots->pdata[i];

        if (!(slot->flags & LOG_EXCLUDED) && slot->spans && names_cover_slot(names, slot))
            select_slot(&revert, follow_rename(slot));
    }
    for (guint i = 0; i < pending->len; i++)
        select_partners(&revert, pending->pdata[i]);

    guint selected = pending->len;
    for (guint i = 0; i < pending->len; i++)
        resolve(&revert, pending->pdata[i]);
    g_ptr_array_set_size(pending, (gint)selected);
    if (mode != REVERT_PREVIEW)
        check_all(&revert);

    for (guint i = 0; i < slots->len; i++) {
        Slot *slot = slots->pdata[i];

        if (is_action(slot) || slot->reason)
            g_ptr_array_add(actions, slot);
        else
            slot->verdict = VERDICT_NONE;
    }
    return actions;
}

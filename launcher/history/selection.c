#include "launcher/history/selection.h"

#include "policy/base/text.h"

bool selection_covers(char *const *paths, const char *path)
{
    for (char *const *dir = paths; path && dir && *dir; dir++)
        if (path_below(path, *dir))
            return true;
    return !paths;
}

void selection_make(const Changeset *set, char *const *paths)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new();

    for (guint i = 0; i < set->slots->len; i++) {
        Slot *slot = set->slots->pdata[i];
        g_autofree char *now = paths ? slot_path(slot) : NULL;
        g_autofree char *first = paths ? slot_first_path(slot) : NULL;

        if (selection_covers(paths, now) || selection_covers(paths, first))
            g_ptr_array_add(pending, slot);
    }
    while (pending->len > 0) {
        Slot *slot = g_ptr_array_steal_index(pending, pending->len - 1);

        if (slot->selected || slot->done || !(slot_is_changed(slot) || slot->foreign))
            continue;
        slot->selected = true;
        for (const GSList *end = slot->now ? slot->now->homes : NULL; end; end = end->next)
            g_ptr_array_add(pending, end->data);
        for (const GSList *end = slot->was ? slot->was->places : NULL; end; end = end->next)
            g_ptr_array_add(pending, end->data);
        if (slot->was && !slot->dir->places && slot->dir->homes)
            g_ptr_array_add(pending, slot->dir->homes->data);
    }
}

void selection_spare_repository(const Slot *kept)
{
    for (const Slot *slot = kept; slot && slot->dir->is_new;
         slot = slot->dir->places ? slot->dir->places->data : NULL)
        slot->dir->is_in_use = true;
}

bool selection_is_spared(const Slot *slot)
{
    for (; slot && slot->dir->is_new; slot = slot->dir->places ? slot->dir->places->data : NULL)
        if (slot->dir->is_in_use && !slot->dir->is_additive &&
            g_hash_table_contains(slot->dir->slots, "HEAD"))
            return true;
    return false;
}

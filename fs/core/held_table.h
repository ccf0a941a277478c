/*
 * Which paths a workspace holds, and what the host had at each. All its runs share the table, as a
 * file that they append to under a lock. Every function is thread-safe.
 */
#pragma once

#include "fs/core/held_format.h"
#include "policy/base/fd.h"

/* The most paths that a workspace holds. */
#define HELD_LIMIT 10000

/* One to change and put in the table. It borrows the texts. */
static inline HeldEntry held_entry_copy(const HeldEntry *entry)
{
    return (HeldEntry){.path = entry->path,
                       .state = entry->state,
                       .base = entry->base,
                       .config = entry->config,
                       .lost = entry->lost};
}

void held_entry_unref(HeldEntry *entry);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HeldEntry, held_entry_unref)

typedef struct HeldTable HeldTable;

/* The table in `dir`, which must stay open. EPROTO for one of a later format. */
int held_table_open(int dir, HeldTable **table);
void held_table_free(HeldTable *table);

unsigned held_table_size(HeldTable *table);

/* Whether entries may have been lost. That stays so until held_table_forget_damage(). */
bool held_table_is_damaged(HeldTable *table);

/* A reference, or NULL. */
HeldEntry *held_table_find(HeldTable *table, const char *path);

/* References to the entries below `dir`, each directory before what is in it. NULL if none. */
GPtrArray *held_table_below(HeldTable *table, const char *dir);

/* Reads what other processes have changed, under any lock. False if it cannot. */
bool held_table_catch_up(HeldTable *table);

/* Catches up, and returns the paths that other processes have changed since the last call. */
GPtrArray *held_table_take_news(HeldTable *table);

/* Excludes other threads and processes, and catches up. It nests. The functions below need it. */
int held_table_lock(HeldTable *table);
void held_table_unlock(HeldTable *table);

int held_table_forget_damage(HeldTable *table);

/* Stores a copy, with the present time. */
int held_table_put(HeldTable *table, const HeldEntry *entry);
int held_table_remove(HeldTable *table, const char *path);

/* What a workspace holds, as the user is to see it. */
#pragma once

#include "launcher/server/held_store.h"

/* Takes the table's lock, which held_free() releases too. It mends a damaged table. */
bool held_store_lock(const Held *held, GError **error);

typedef struct {
    HeldEntry *entry;
    const char *kind;         /* "created", "changed" or "deleted" */
    char *on_host, *in_store; /* see held_describe() */
    mode_t mode;              /* of the held file; 0 for a removal */
    mode_t host_mode;         /* 0 if the host has nothing there */
    bool overruled;           /* the host has changed the path since, and runs see the host's */

    /* For a config that is held by key; else NULL. */
    char *host_config, *config; /* the host's text, and the view's */
    GPtrArray *keys;            /* those that differ */
    char *lost;                 /* see HeldEntry */

    /* From held_change_read(). */
    GBytes *content;
    struct timespec mtime;
} HeldChange;

/* Of HeldChange, by path: whatever differs from the host. */
GPtrArray *held_changes(const Held *held);

/* Sets `content` to what accepting the change would write: a file's bytes, or a symlink's text. */
bool held_change_read(const Held *held, HeldChange *change, GError **error);

/* held_changes() without new directories, which say nothing. Empty if the store cannot be read. */
GPtrArray *held_list(const Workspace *workspace);

/* After a run: drops what no longer differs from the host, and notes what the host has overruled.
 */
void held_tidy(const Workspace *workspace);

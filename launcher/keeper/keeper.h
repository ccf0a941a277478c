/*
 * A view that is mounted on the host. The server is confined and cannot unmount, so a keeper
 * process stays beside it: the caller itself, or a child in a session of its own.
 */
#pragma once

#include "launcher/plan/plan.h"

typedef struct Keeper Keeper;
struct Keeper {
    const Plan *plan;
    const char *dir;       /* the mount point, real */
    const char *workspace; /* where that is in the mount */
    bool foreground;
    bool trace;
    void (*ready)(const Keeper *keeper); /* called in the caller's process once the view answers */
};

/* Returns after the unmount, or without `foreground` when the view is ready. */
bool keeper_mount(const Keeper *keeper, GError **error);

/* Also waits until the keeper has the run on record as ended. */
bool keeper_unmount(const char *dir, GError **error);

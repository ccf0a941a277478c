/*
 * Bringing the nodes and the kernel's caches in line with the host. An event only says where to
 * look: what is expired follows from what is there now, so late and repeated events do no harm.
 */
#pragma once

#include "fs/core/node.h"

typedef struct {
    Node *dir;        /* a reference, as is `from_dir` */
    const char *name; /* NULL for the directory itself */
    uint32_t mask;    /* of inotify */
    uint32_t cookie;
    Node *from_dir; /* for a rename of which both ends were seen */
    const char *from_name;
} HostChange;

/* Takes over the change's references. */
void reconcile_change(Fs *fs, const HostChange *change);

/* For what other processes have changed in the table of held paths. */
void reconcile_held(Fs *fs);

/* For when events were lost. */
void reconcile_everything(Fs *fs);

/* After a chmod: what is cached below a directory must not outlast the right to enter it. */
void reconcile_permissions(Fs *fs, Node *node, const struct stat *st);

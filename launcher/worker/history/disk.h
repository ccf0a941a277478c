/* Reads what the tree stands for: files as they are now, and the bytes of any version. */
#pragma once

#include "fs/direct.h"
#include "launcher/worker/history/tree.h"

typedef struct {
    int workspace, history; /* directories in the store; negative if there is none */
    Direct *view;           /* reads held files; or NULL */
    const Held *held;       /* likewise */
} Disk;

/* O_PATH on what is at the slot's path. */
Fd disk_find(const Disk *disk, const Slot *slot, struct stat *st);

/* A version's content. */
typedef struct {
    guint64 kept; /* so many of its first bytes are still the start of its file */
    Fd fd;        /* has the others, if there are any, */
    off_t offset; /* from here on */
} Bytes;

void bytes_clear(Bytes *bytes);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Bytes, bytes_clear)

/*
 * Only with `may_keep` is `kept` ever above 0. Fails with ENODATA for what was not saved, ESTALE
 * for what has been pruned and EBADMSG for damage; see disk_why().
 */
int disk_open(const Disk *disk, const Version *version, bool may_keep, Bytes *bytes);

/* The same for what one record has stored. Sets *fd. */
int disk_open_stored(const Disk *disk, const LogVersion *version, Fd *fd);

/* Why an old version cannot be had, for a failure of those two. The text is interned. */
const char *disk_why(int result);

/* NULL if it cannot be had, or has more than `limit` bytes. */
GBytes *disk_read(const Disk *disk, const Version *version, guint64 limit);

/* For two of one type: whether they have the same content, whatever their modes. */
bool disk_same_content(const Disk *disk, const Version *one, const Version *other);

/* Whether one is as good as the other. Either may be NULL. */
bool disk_same(const Disk *disk, const Version *one, const Version *other);

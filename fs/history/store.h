/* Puts versions into a run's directory, as space.h lays it out. Not thread-safe. */
#pragma once

#include "fs/history/space.h"
#include "fs/history/versions.h"
#include "fs/history/writer.h"

/* Up to here, a copy goes into a pack. */
#define STORE_SMALL ((off_t)VERSION_PIECE)

typedef struct VersionStore VersionStore;

/* Borrows the `history` directory and the writer. */
VersionStore *version_store_new(int dir, LogWriter *writer, unsigned run, guint64 limit);
void version_store_free(VersionStore *store);

/* Each of the following returns 0 or a negative errno. The caller frees content->file. */

/* Copies the bytes of `fd` from content->skipped up to `size`. */
int version_store_copy(VersionStore *store, SpaceClass kind, int fd, off_t size,
                       LogContent *content);

/* Gives the file a name in the store. */
int version_store_link(VersionStore *store, SpaceClass kind, int dir, const char *name, off_t size,
                       LogContent *content);

/* Takes that name away again. */
void version_store_unlink(VersionStore *store, const LogContent *content);

/* Has the run's log kept like an original, for one that has no bytes, such as a ref's value. */
int version_store_keep_log(VersionStore *store);

/*
 * Changes that wsfs makes itself, such as those of `undo`. They pass the gate as a run's do, with
 * no FUSE in between. Paths are real, and no symlink in them is followed. A failure is a negative
 * errno. For one thread.
 */
#pragma once

#include "fs/core/fs.h"

typedef struct Direct Direct;

/* Of `config`, the descriptors for FUSE are not used. */
Direct *direct_new(const FsConfig *config);
void direct_free(Direct *direct);

/* While this is on, what is made is held, even where the policy would let it reach the host. */
void direct_hold(Direct *direct, bool holds);

/* Why the last change failed: the rule that refused it, or else the text of `result`. */
char *direct_why(const Direct *direct, int result);

/* These tell what is stored, even where the view shows something else. What is hidden is absent. */
int direct_stat(Direct *direct, const char *path, struct stat *st);
/* O_PATH */
Fd direct_open(Direct *direct, const char *path, struct stat *st);

/* Content for a regular file: `bytes`, or else `size` bytes at `offset` in `fd`. */
typedef struct {
    GBytes *bytes;
    int fd;
    off_t offset, size;
    mode_t mode;
    const struct timespec *mtime; /* NULL for now */
} DirectFile;

/* The name must be free. */
int direct_create(Direct *direct, const char *path, const DirectFile *file);

/* In place of any file that is there. In a git directory it goes by way of PATH.lock, as git's do.
 */
int direct_put(Direct *direct, const char *path, const DirectFile *file);

/* Keeps the first `kept` bytes of the file that is there, and writes `file`, if any, after them. */
int direct_rewrite(Direct *direct, const char *path, off_t kept, const DirectFile *file);

/* A directory, a FIFO, a socket, or a symlink to `target`. The umask does not apply. */
int direct_make(Direct *direct, const char *path, mode_t mode, const char *target);

int direct_link(Direct *direct, const char *from, const char *to);

/* It replaces a file that is at `to`. */
int direct_rename(Direct *direct, const char *from, const char *to);

/* A file, under git's lock if it has one, or an empty directory. */
int direct_remove(Direct *direct, const char *path);

int direct_chmod(Direct *direct, const char *path, mode_t mode);

/* The held version goes, and the view shows the host's again. ENOENT if none is held. */
int direct_drop_held(Direct *direct, const char *path);

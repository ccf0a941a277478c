/* Reading and writing whole files. Failures are reported as in open.h. */
#pragma once

#include <sys/stat.h>

#include "policy/base/fd.h"

/*
 * The content of a regular file of at most `limit` bytes, followed by a NUL that is not counted.
 * EFBIG for a larger file, EISDIR for a directory and EINVAL for any other type. `fd` may be
 * O_PATH.
 */
int file_read(int fd, size_t limit, GBytes **content);

/* The same by path. `flags` is 0 or O_NOFOLLOW. A FIFO or a device is never opened. */
int file_read_path(const char *path, int flags, size_t limit, GBytes **content);

/* The content as a mapping, of any size, and without the NUL. `fd` may be O_PATH. */
int file_map(int fd, GBytes **content);

/* Reads `size` bytes, or up to the end of the file. Returns how many. */
int file_read_at(int fd, char *data, size_t size, off_t offset);

/* Writes all of `data` there. */
int file_write_at(int fd, const char *data, size_t size, off_t offset);

/* Makes `content` the whole content of the file. */
int file_write(int fd, GBytes *content);

/* Writes all of `data` at the current position, and waits if the descriptor does not block. */
int file_send(int fd, const void *data, size_t size);

/* Copies exactly `size` bytes, by a clone where the filesystem can. ENODATA if there are fewer. */
int file_copy(int from, off_t from_offset, int to, off_t to_offset, off_t size);

/* The names (char *) in the directory `path` below `base`, in no order; or NULL. */
GPtrArray *file_list(int base, const char *path);

/* The S_IFMT bits of a directory entry, also where the filesystem gives no d_type; 0 with errno. */
mode_t file_entry_type(int dir, const char *name, unsigned char d_type);

/*
 * The FUSE server: a mirror of host paths in which the policy decides every operation. Besides what
 * docs/troubleshooting.md lists, the view differs from a bind mount in these ways:
 *
 * - It has one device number, so files of other filesystems get altered inode numbers.
 * - Listings are ordered by a hash of the name. Reading from the cache updates no access time.
 * - EISDIR and ENOTDIR come before EACCES. Opening a directory always succeeds, and cached
 *   subdirectories can be examined after search permission has gone.
 * - POSIX locks detect no deadlock. One taken through a descriptor that is read-only, or that made
 *   the file, can last until its last copy is closed. The host may see a close a moment late.
 * - Before Linux 6.6, a file that is open to append, or that the host has just shortened, cannot be
 *   mapped shared. A reader of a file that the host shortens can see NULs in that instant.
 * - getcwd() can fail for up to a second in a directory that the host has just replaced.
 * - When one hard link is renamed onto another of the same file, the first is missing for a moment.
 * - inotify may merge the host's changes, and reports none for git's own files. A file moved in
 *   from a directory that the sandbox has not seen comes from the name `.wsfs-scratch-moved`.
 */
#pragma once

#include "fs/core/config.h"

/*
 * Serves until the end and returns 0 or a negative errno. No observer call is running or follows.
 * Threads remain, so the caller finishes with _exit(). Confine the process first: it is still
 * single-threaded then. Under Landlock it needs the trees, the private home and `view_fd`; it also
 * reopens its own descriptors through /proc/self/fd.
 */
int fs_serve(const FsConfig *config);

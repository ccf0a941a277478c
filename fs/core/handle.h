/* Open files. The kernel's file handle is a pointer to one. None of this needs Fs.lock held. */
#pragma once

#include "fs/core/draft.h"

struct Handle {
    Handle *next; /* of the node; under Fs.lock, as are `closing` and `flushed` */
    Node *node;
    Fd fd;
    Fd pinned;       /* the file that shown content stands for: git relies on its inode number */
    int flags;       /* as the caller opened it */
    bool direct;     /* its reads and writes bypass the kernel's page cache */
    Draft *draft;    /* what it writes to in place of the file, or NULL */
    bool made;       /* its open has made the file */
    bool privileged; /* set-uid or set-gid, which a write clears */
    bool flushed, closing;
    atomic_uint unlogged; /* Fs.arrivals plus one, if its writes need no record */
};

static inline Handle *handle_of(const struct fuse_file_info *info)
{
    return GSIZE_TO_POINTER(info->fh);
}

/*
 * Takes over *fd, which is open on the file `st`, or on content that is `shown` in its place. The
 * node comes to stand for that file; NULL if it is open as another one. If `alone` is set and no
 * other handle exists it stays set, and other opens wait until handle_end_fill().
 */
Handle *handle_new(Fs *fs, Node *node, Fd *fd, const struct stat *st, bool shown, int flags,
                   bool *alone);
/* One on which everything fails with EBADF. */
Handle *handle_new_empty(Fs *fs);
void handle_end_fill(Fs *fs, Node *node);
/* It no longer counts among the writers of its draft. Freeing it does that too. */
void handle_leave_draft(Fs *fs, Handle *handle);
void handle_free(Fs *fs, Handle *handle);

bool handle_writes(const Handle *handle);

/* Whether another handle may have the file's pages cached. */
bool handle_has_readers(Fs *fs, const Handle *handle);

/*
 * A new descriptor on a file that is open but no longer at its path; EBADF if it is not open. One
 * `to_change` must be open for writing or unlinked, or else it is ESTALE: the host may have moved
 * it under a stricter rule.
 */
int handle_borrow(Fs *fs, Node *node, bool to_change);

/*
 * Waits until a file that its users have closed is closed here too. NFS would otherwise keep it as
 * a .nfsXXXX file when it is unlinked, and its directory could not be removed.
 */
void handle_await_close(Fs *fs, const Node *dir, const char *name);

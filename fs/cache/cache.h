/*
 * What the kernel is told about names and attributes, and for how long it may believe it.
 * A change on the host is seen inside:
 *
 * - by the next open or lock, for a file's content;
 * - at once, for git's refs, index, config and locks, and for SQLite's side files;
 * - within milliseconds, for other names and attributes, through inotify;
 * - within a second where no watch can see: on NFS, past the watch limit, or for hard links;
 * - within ten minutes if it raises no event, as a new mount does.
 *
 * Only cache_expire_node() needs Fs.lock held.
 */
#pragma once

#include "fs/core/view_path.h"

/* The stamp, or 0 while the file is so new that another change could leave the same times. */
StampHash cache_settled_stamp(const struct stat *st, bool remote);

/* The inode number in the view, where all filesystems share one device number. */
ino_t cache_inode_number(const Fs *fs, dev_t dev, ino_t ino);

/* Whether every change on that filesystem raises an inotify event on this machine. */
bool cache_is_local(int fd);

/* Gives the kernel a reference to the node for a name that view_path_stat() has found. */
Node *cache_enter(ViewPath *at, struct fuse_entry_param *entry);

/* For how long the kernel may remember that the name is absent. */
double cache_enter_absent(const ViewPath *at);

/* The attributes to answer for the node at `at`, and their lifetime. */
double cache_attributes(const ViewPath *at, Node *node, struct stat *shown);

/* Makes the kernel ask again for attributes. It takes no lock there, so a handler may call it. */
int cache_expire_attributes(Fs *fs, fuse_ino_t id);

/*
 * The same, with Fs.lock held, unless the next use will ask anyway. An invalidation that meets a
 * lookup can make the kernel skip a new inode's attributes, and it refuses to change one without.
 */
int cache_expire_node(Fs *fs, const Node *node);

/* The same for every node of the file `st` other than `except`. */
void cache_expire_aliases(Fs *fs, const struct stat *st, const Node *except);

/*
 * Bracket a change to a file made through the view, so that the watcher does not take it for the
 * host's. The end fills `st` from `fd`.
 */
void cache_change_begin(Fs *fs, Node *node);
int cache_change_end(Fs *fs, Node *node, int fd, struct stat *st);

/* The same for a file that the view has just made. */
void cache_mark_own(Fs *fs, Node *node, const struct stat *st);

/* Whether the view has made or changed it. */
bool cache_is_own(Fs *fs, const Node *node);

/* If the new file is one of git's locks: its holder gets no cached attributes of what it locks. */
void cache_expire_locked(const ViewPath *at);

/* The name at `at`, which was the file `at->st`, was removed or replaced through the view. */
void cache_remove(const ViewPath *at);

/*
 * The node is about to be given its successor's link text, which the kernel keeps. So it is never
 * handed out again. ESTALE would not do: the kernel retries only once.
 */
void cache_disown(const ViewPath *at);

/* The file was renamed through the view. Takes `from->st` again, since its ctime has moved. */
void cache_move(ViewPath *from, const ViewPath *to, bool exchange);

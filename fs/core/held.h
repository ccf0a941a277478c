/*
 * A workspace's held changes. The store has a tree of files, with each at its path from /. For a
 * path in the table the view shows what that tree has, or nothing if it has nothing, for as long as
 * the host has what it had when the path was entered. No file ever leaves that tree.
 */
#pragma once

#include "fs/core/held_table.h"
#include "policy/policy.h"

/* The largest file of the host's that can be held. */
#define HELD_FILE_LIMIT ((size_t)64 * 1024 * 1024)

typedef struct Held {
    Fd dir;   /* in the store */
    Fd files; /* the tree in it */
    Fd host;  /* the host's / */
    HeldTable *table;
} Held;

/* Makes the directory `path` if need be. EPROTO for a store of a later format. */
int held_open(const char *path, Held **held);
void held_free(Held *held);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Held, held_free)

typedef enum {
    HELD_NOT,     /* the table has neither the path nor its directory */
    HELD_ON_HOST, /* it has, but the view shows the host's */
    HELD_HERE,
    HELD_MERGED, /* a config that the host has changed since: see held_read_config() */
} HeldPlace;

/* Quick for a path that is not held. `held` may be NULL. */
HeldPlace held_resolve(const Held *held, const char *path);

/* The names in `dir` that the table has, appended to `names`, which it takes over. May be NULL. */
GStrv held_add_names(const Held *held, const char *dir, GStrv names);

/* In the functions below, `tree` is Held.files or Held.host. */

/* O_PATH on a path, with ENOENT wherever there is none. `st` may be NULL. */
Fd held_reach(int tree, const char *path, struct stat *st);

/* The S_IFMT bits there; or 0, with ENOENT only if there is surely nothing. */
mode_t held_type(int tree, const char *path);

/* A file's bytes, a symlink's text, or else no bytes. A NUL that is not counted follows them. */
int held_read(int fd, mode_t mode, GBytes **content);

/* The mode in octal, a space and a digest; "" for nothing; NULL with errno if it cannot be told. */
char *held_describe(int tree, const char *path);
char *held_describe_content(mode_t mode, GBytes *content);

/* The same for the host's file of an entry. One that this process may not read counts as unchanged.
 */
char *held_describe_host(const Held *held, const HeldEntry *entry);

/* The text of a config; NULL unless it is a regular file that can be one. */
char *held_read_text(int tree, const char *path);

/*
 * The host's present config, `host`, with the entry's keys applied. *lost, unless NULL, gets the
 * settings that the host has overruled. NULL if either file is no config.
 */
char *held_read_config(const Held *held, const HeldEntry *entry, const char *host, char **lost);

/* The same for the view. */
GBytes *held_merge_config(const Held *held, const char *path);

/* policy_shown_content() where `held` is NULL. In a held config, runs see the keys that they set.
 */
GBytes *held_shown_content(const Held *held, const Policy *policy, const char *path, GBytes *text);

/* The rest need the table's lock. */

int held_set_state(const Held *held, const HeldEntry *entry, HeldState state);

/* Removes whatever the store's tree has at and below the path, and leaves the table alone. */
int held_remove_files(const Held *held, const char *path);

/* Takes the entry out of the table, and its file out of the tree unless others lie below it. */
int held_drop(const Held *held, const char *path);

/* The same for every entry below the directory. */
int held_drop_below(const Held *held, const char *dir);

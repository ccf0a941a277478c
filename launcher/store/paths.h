/* Where the store is, and the file operations that its parts share. */
#pragma once

#include "policy/rules/rule.h"

#define STORE_FORMAT 1

/* In the home. It has no dot directory in its path, which many tools skip or refuse. */
#define STORE_USUAL_LINKS "wsfs-links"

/* Real paths. They need not exist yet. The strings are interned, so a copy needs no care. */
typedef struct {
    const char *home;          /* the user's */
    const char *config_dir;    /* $XDG_CONFIG_HOME/wsfs */
    const char *data_dir;      /* $WSFS_HOME, or $XDG_DATA_HOME/wsfs */
    const char *links_dir;     /* in data_dir: leads to every workspace by its name */
    const char *new_links_dir; /* where a new workspace's link goes; it may be links_dir */
    const char *state_dir;     /* in data_dir: all else that wsfs stores; no sandbox sees it */
    const char *runtime_dir;   /* on this machine alone, for sockets */
} StorePaths;

/* Reads the environment and the user's rule file, and writes nothing. */
bool store_paths_init(StorePaths *paths, GError **error);

/* *dir is the real path that the user's rule file gives for `verb`, or NULL. */
bool store_read_setting(const StorePaths *paths, RuleVerb verb, char **dir, GError **error);

/* Fails when the store, if there is one, is someone else's or of another format. */
bool store_check(const StorePaths *paths, GError **error);

/* Makes the store if need be, and waits for its lock. Returns the descriptor that holds it, or -1.
 */
int store_lock(const StorePaths *paths, GError **error);

/* Fails unless the runtime directory is missing or the user's alone. `make` makes it first. */
bool store_check_runtime(const StorePaths *paths, bool make, GError **error);

/* Fails with the reason when a workspace at the real path `project` would expose too much. */
bool store_check_project(const StorePaths *paths, const char *project, GError **error);

/* Interns `owned`, which it frees. */
const char *store_intern(char *owned);

/* 32 hex digits that stand for `text` in a file name. */
char *store_digest(const char *text);

/* Makes a directory and its parents, private to the user. */
bool store_make_dir(const char *path, GError **error);

/* Replaces a file in one step, durably. A symlink there is replaced, not followed. */
bool store_write_file(const char *path, const char *content, GError **error);

/* A record is the key file DIR/NAME. Returns 0 or a negative errno: EINVAL if it is damaged. */
int store_load(const char *dir, const char *name, GKeyFile *record);
bool store_save(const char *dir, const char *name, GKeyFile *record, GError **error);

/* A value of any bytes. NULL is not stored. What is read is interned, or NULL. */
void store_set(GKeyFile *record, const char *group, const char *key, const char *value);
const char *store_get(GKeyFile *record, const char *group, const char *key);

/* For g_ptr_array_sort(). */
int store_compare_names(const void *a, const void *b);

/* The sorted names in a directory; none when it is missing. */
GPtrArray *store_list_dir(const char *path, GError **error);

/*
 * The workspaces' records, and the indexes that find one by its link or project without reading the
 * others. Readers take no lock: each change is one rename, symlink or new file.
 */
#pragma once

#include "launcher/store/workspace.h"

bool catalog_check_name(const char *name, GError **error);

/* A name of at most `limit` characters that looks like `text`, or else "". */
char *catalog_make_name(const char *text, size_t limit);

/* Whether the name is in use, whatever the state of the record. */
bool catalog_has(const StorePaths *paths, const char *name);

/* *workspace is NULL when the name is not in use. A damaged record is an error. */
bool catalog_find(const StorePaths *paths, const char *name, Workspace **workspace, GError **error);

/* The same for the workspace that has, or last had, its link at `link`. */
bool catalog_find_by_link(const StorePaths *paths, const char *link, Workspace **workspace,
                          GError **error);

/* As catalog_find(), but the name must be valid and in use. */
Workspace *catalog_get(const StorePaths *paths, const char *name, GError **error);

/* Sorted names: of every workspace, and of a project's workspaces that are not archived. */
GPtrArray *catalog_names(const StorePaths *paths, GError **error);
GPtrArray *catalog_names_of_project(const StorePaths *paths, const char *project);

/* Whether the directory has ever been a workspace's project. */
bool catalog_knows_project(const StorePaths *paths, const char *project);

/* Whether the real path is or lies in such a directory, so that some run can have written it. */
bool catalog_is_in_a_project(const StorePaths *paths, const char *real);

/* This holds whatever the state of the record. */
bool catalog_is_archived(const StorePaths *paths, const char *name);

/* Sets the error for a run in an archived workspace, and returns false. */
bool catalog_fail_archived(const char *name, GError **error);

/* Fails if the draft's name is in use. */
bool catalog_check_unused(const Workspace *draft, GError **error);

/* Takes the store's lock, and stores a draft whose name is not in use. */
bool catalog_add(const Workspace *draft, GError **error);

/*
 * Returns the store's lock, or -1, and keeps the workspace's runs out while *no_runs is open.
 * `verb` starts the error for a workspace that is missing or running.
 */
int catalog_lock_idle(const StorePaths *paths, const char *name, const char *verb, int *no_runs,
                      GError **error);

/* The rest need store_lock(). */

/* Stores a draft and makes its link, which replaces nothing. */
bool catalog_publish(const Workspace *draft, GError **error);

/* Works on a damaged record too. The caller keeps runs out. */
bool catalog_archive(const StorePaths *paths, const char *name, GError **error);

/* Deletes all that is stored of an archived workspace, which frees its name. */
bool catalog_delete(const StorePaths *paths, const char *name, GError **error);

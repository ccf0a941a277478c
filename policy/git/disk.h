/* Reading git's small files, in places that a run may have written. */
#pragma once

#include "policy/base/path.h"
#include "policy/git/format/config.h"
#include "policy/git/format/index.h"
#include "policy/git/format/pointer.h"

#define GIT_FILE_LIMIT ((size_t)16 * 1024 * 1024)

/* The content of a regular file of at most `limit` bytes; else NULL and errno. No symlink is
 * followed. */
GBytes *git_file_read(const char *path, size_t limit);

/* The same for wherever DIR/NAME leads. */
GBytes *git_file_follow(const char *dir, const char *name, size_t limit);

/* git_pointer_parse() of the file DIR/NAME, and the real path that it names. */
char *git_pointer_read(const char *dir, const char *name, const char *prefix);
char *git_pointer_follow(const char *dir, const char *name, const char *prefix);

/* DIR/NAME; empty when it cannot be read. */
GitConfig *git_config_read(const char *dir, const char *name);

/* The value of `key` in a git directory's config.worktree or config ("true" if it has none), or
 * NULL. */
char *git_config_get(const char *git_dir, const char *key);

/* The real path that its core.worktree names, or NULL. */
char *git_config_worktree(const char *git_dir);

/* For the git directory of a repository, or of one of its linked worktrees. */
char *git_common_dir(const char *git_dir);
GitHash git_hash_of_repository(const char *git_dir);

/* Whether the repository has an index, which another hash would give another meaning. */
bool git_hash_is_in_use(const char *common_dir);

/* Where the `.git` in the real directory `top` is or leads, present or not; NULL if malformed. */
char *git_dir_of_checkout(const char *top);

/* Whether `dir` has a HEAD, objects and refs, by which git knows a repository. */
bool git_is_repository(const char *dir);

/* Whether a mode that a run could have set, and could take back, denies `needed` there. */
bool git_mode_denies(const char *path, mode_t needed);

/* What tells a directory from a later one of its name, which may get its inode number too; or NULL.
 */
char *git_dir_identity(const char *dir);

/* The work in a workspace's checkout that no commit has. Git runs nothing of the workspace's. */
#pragma once

#include "launcher/store/task.h"
#include "policy/git/layout.h"

/*
 * The changed and untracked files of git's checkout, as paths from the project; or NULL. What was
 * copied or made by set-up does not count, nor what is in another repository.
 *
 * With `repositories`, what git overlooks counts too, unless tools make it again. The real paths
 * of submodules and of ignored repositories are added to it.
 */
GPtrArray *worktree_files(const HostGit *git, const Workspace *workspace, GPtrArray *repositories,
                          GError **error);

/* The same with the caller's own record of what was copied or made; see task_files_read(). */
GPtrArray *worktree_files_besides(const HostGit *git, const Workspace *workspace, GKeyFile *made,
                                  GPtrArray *repositories, GError **error);

/* Whether a path from the project lies in what tools make again, such as node_modules or a venv. */
bool worktree_is_remade(const Workspace *workspace, const char *path);

/* The same by its names alone. */
bool worktree_has_remade_name(const char *path);

/* The same, or would if git ignored it. */
bool worktree_may_overlook(const Workspace *workspace, const char *path);

/* The set of the paths in the checkout's index, from the real directory `top`. */
GHashTable *worktree_tracked(const HostGit *git, const char *top);

/* Whether git ignores each of the real paths in that checkout. */
bool worktree_ignores_all(const char *checkout, const GPtrArray *paths);

/* "rebase", "merge" or "bisect" if one is under way; or NULL. */
const char *worktree_operation(const char *git_dir);

/*
 * A commit of the index with `paths` as they are on the disk; or NULL. From then on, git keeps its
 * index and its new objects in the directory `scratch`, which several can share.
 */
char *worktree_snapshot(HostGit *git, const GitLayout *layout, const GPtrArray *paths,
                        const char *scratch, GError **error);

/* Where a checkout's git directories are, and what git inside needs. Git is not run. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* All paths are real. */
typedef struct {
    char *top;     /* the checkout */
    char *git_dir; /* its own: the common dir, or an entry in its `worktrees/` */
    char *common_dir;
    GStrv alternates; /* object directories, followed transitively */
} GitLayout;

/*
 * Finds the checkout around the real path `dir`. *layout is NULL when there is none. A broken or
 * untrustworthy pointer is an error.
 */
bool git_layout_find(const char *dir, GitLayout **layout, GError **error);
void git_layout_free(GitLayout *layout);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GitLayout, git_layout_free)

/* The branch checked out, a short commit id when detached, or NULL when unknown. */
char *git_layout_branch(const GitLayout *layout);

/* The user's git config files that exist, with what they include or name (ignore, attributes). */
GStrv git_user_files(const char *home);

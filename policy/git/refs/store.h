/* Where and how a git directory keeps its refs, for those who need more than a ref's value. */
#pragma once

#include "policy/git/format/refs.h"
#include "policy/git/format/reftable.h"

#define GIT_TABLE_LIST "reftable/tables.list"

typedef struct {
    const char *git_dir;
    char *common_dir;
    GitHash hash;
    bool is_reftable;
} GitStore;

/* `git_dir` has to outlive it. */
GitStore git_store_open(const char *git_dir);
void git_store_clear(GitStore *store);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GitStore, git_store_clear)

/* Whether each worktree has a ref of that name for itself. */
bool git_ref_is_per_worktree(const char *name);

/* The directory in which git looks for the ref. One of that name in the other means nothing. */
const char *git_store_home(const GitStore *store, const char *name);

/* The content of packed-refs, which is empty if there is none; or NULL. */
GBytes *git_store_packed(const GitStore *store);

/* The value in packed-refs alone; NULL if that cannot be read. */
char *git_store_packed_value(const GitStore *store, const char *name);

/* The value of a loose ref with that content. */
char *git_store_loose_value(const GitStore *store, GBytes *content);

/* The value of a ref, not of an entry; NULL if it cannot be read. */
char *git_store_value(const GitStore *store, const char *name);

/* The lines of its reflog, as in format/reflog.h; NULL if they cannot be read. */
GPtrArray *git_store_reflog(const GitStore *store, const char *name);

/* The names that those lines have as entries, in the same order. */
GPtrArray *git_entry_names(const char *ref, const GPtrArray *lines);

/* The tables that a tables.list names. */
typedef struct {
    GitHash hash;
    GStrv names;
    GPtrArray *tables; /* of GBytes, the oldest first */
} GitStack;

/* Those in `dir`, by `list` or, for NULL, by the list on disk. NULL if one cannot be read. */
GitStack *git_stack_open(const char *dir, GitHash hash, GBytes *list);
void git_stack_free(GitStack *stack);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GitStack, git_stack_free)

/* What the tables from `first` up to `end` say together; or NULL. See git_reftable_read(). */
GHashTable *git_stack_read(const GitStack *stack, unsigned first, unsigned end,
                           ReftableSection section, const char *only);

char *git_stack_value(const GitStack *stack, const char *name);

/* As git_store_reflog(). The key of each line is added to `keys`, unless that is NULL. */
GPtrArray *git_stack_reflog(const GitStack *stack, const char *name, GPtrArray *keys);

guint64 git_stack_last_update(const GitStack *stack);

/* The names in the tables.list of `dir`; NULL if it cannot be read. */
GStrv git_stack_names(const char *dir);

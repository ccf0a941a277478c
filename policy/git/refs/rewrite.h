/*
 * Gives a reflog other lines, which no command of git's can do. The stash's ref always names its
 * last entry, so it changes along.
 */
#pragma once

#include "policy/git/refs/store.h"

/* A table that does so on top of the stack; NULL if a line is malformed. */
GBytes *git_rewrite_table(const GitStack *stack, const char *ref, const GPtrArray *lines);

/* The name for a table on top of the stack, as git would form it. */
char *git_rewrite_table_name(const GitStack *stack, GBytes *table, guint32 suffix);

/* The stack's tables.list with one more name. */
GBytes *git_rewrite_list(const GitStack *stack, const char *name);

/* Writes a table into the directory's reftable/, durably. Returns 0 or a negative errno. */
int git_rewrite_store_table(const char *dir, const char *name, GBytes *table);

/* Writes git_rewrite_table() there, and returns the list that puts it in force; or NULL. */
GBytes *git_rewrite_stack(const char *dir, const GitStack *stack, const char *ref,
                          const GPtrArray *lines);

/* The id of the last line, or "". */
char *git_reflog_last_id(const GPtrArray *lines);

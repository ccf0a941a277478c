/* Starts a program on the host, and waits for it. */
#pragma once

#include <glib.h>

typedef struct {
    char *path;         /* a name without a slash is looked up on the caller's PATH */
    char *dir;          /* NULL for the caller's */
    char **environment; /* likewise */
} Program;

/* The caller's PATH without what lies in `checkout` or any workspace's project, where runs write.
 */
char *program_safe_path(const char *checkout);

/* The real place of a program on that PATH, or NULL. */
char *program_find(const char *name, const char *safe_path);

#define PROGRAM_ARGUMENTS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The words of one list, and then those of the other. */
GStrv program_join(const char *const *first, const char *const *second);

/* With these standard streams, where -1 is the caller's own. Returns the exit status, or -1. */
int program_run_on(const Program *program, const char *const *arguments, const int stdio[3],
                   GError **error);

/*
 * The same with `input` on stdin, and with stdout and stderr collected; each may be NULL. A NUL
 * that is not counted follows what was collected.
 */
int program_run(const Program *program, const char *const *arguments, GBytes *input,
                GBytes **output, GBytes **complaints, GError **error);

/* As g_ptr_array_foreach(), but several at once, for work that mostly waits for programs. */
void program_for_each(const GPtrArray *items, GFunc function, void *data);

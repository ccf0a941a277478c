/*
 * Git on the host, for a repository that runs have worked in. It is never a program from that
 * checkout or from a workspace's project. It runs no hook, no fsmonitor, and no filter, driver or
 * pager that the repository's own config names; those of the user's config, such as LFS, stay in
 * force.
 */
#pragma once

#include <stdbool.h>

#include "launcher/store/program.h"

typedef struct {
    Program program;
    unsigned settings; /* how many its environment has */
} HostGit;

/*
 * For the checkout or git directory at the real path `dir`, which the caller knows to be one: a run
 * can make any other directory look like a bare repository. Nothing above it is searched.
 */
HostGit *host_git_new(const char *dir, GError **error);
/* For a bare repository that wsfs has made to show files of `checkout`. */
HostGit *host_git_new_bare(const char *dir, const char *checkout, GError **error);
/* Lets it fetch what a partial clone lacks, which it otherwise does without. */
void host_git_allow_fetch(HostGit *git);
/* Has it write to the directory `objects`, and only read the objects of that repository. */
void host_git_borrow(HostGit *git, const char *common_dir, const char *objects);
void host_git_set_variable(HostGit *git, const char *name, const char *value);
void host_git_free(HostGit *git);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HostGit, host_git_free)

#define GIT_ARGUMENTS PROGRAM_ARGUMENTS
#define GIT_SUBMODULE_MODE "160000 "

/*
 * Returns git's exit status, or -1. Unless it is 0, *error has git's last words. `input` and
 * `output` may be NULL; a NUL that is not counted follows the output.
 */
int host_git_run(const HostGit *git, const char *const *arguments, GBytes *input, GBytes **output,
                 GError **error);

/* The output of a command that must succeed, without its last newline; or NULL. */
char *host_git_text(const HostGit *git, const char *const *arguments, GError **error);

/* The same as char *, for output in which each word ends with a NUL. */
GPtrArray *host_git_words(const HostGit *git, const char *const *arguments, GError **error);

/* With these standard streams, where -1 is the caller's own. Returns the exit status, or -1. */
int host_git_run_on(const HostGit *git, const char *const *arguments, const int stdio[3],
                    GError **error);

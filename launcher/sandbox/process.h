/* What a forked process does to shed what it inherited: descriptors, arguments, privileges. */
#pragma once

#include <dirent.h>

#include "policy/base/fd.h"
#include "policy/base/text.h"

typedef enum {
    FILTER_COMMAND,
    FILTER_NESTED, /* the command under --nested */
    FILTER_ROOT,   /* added to either when root has started the run */
    FILTER_WORKER,
    FILTER_SERVER,
    FILTER_PROXY,
} Filter;

/* Closes every descriptor above 2 but those in `keep`, where negative ones are skipped. */
bool process_close_others(const int *keep, size_t count, GError **error);

/*
 * Lets go of every file but devices, and so of its locks. `descriptors` is /proc/self/fd. Each
 * number is pointed at that listing, since threads that still run must not find another file under
 * it.
 */
void process_release_files(DIR *descriptors);

/* Makes `stdio` the descriptors 0 to 2. A negative one stands for /dev/null. */
bool process_set_stdio(const int stdio[3], GError **error);

/* Overwrites what /proc shows as the command line and environment, and forbids tracing. */
bool process_conceal(const char *title, GError **error);

/* For g_spawn: in a session of its own, a program hears nothing of Ctrl-C and Ctrl-Z. */
void process_leave_terminal(void *unused);

/* To the hard limit. */
void process_raise_file_limit(void);

/* No capabilities, and no way to gain any by exec. */
bool process_drop_privileges(GError **error);

/* Installs a seccomp filter of filters.c. */
bool process_filter(Filter filter, GError **error);

/*
 * Aborts unless process_filter(), the last step of confinement, has been done. Code that reads what
 * runs have stored is reached only by way of functions that begin with this; see tests/lint.
 */
void process_require_confined(void);

/*
 * Installs FILTER_COMMAND, but a call for a user namespace waits for process_refuse_reported() on
 * the result. It is -1, with no filter installed, where a container already listens to this
 * process.
 */
Fd process_filter_reporting(void);

/* Fails the call that is waiting with EPERM. False if it has been interrupted. */
bool process_refuse_reported(int listener);

/* The number in a file such as a sysctl, or `fallback`. */
long process_read_setting(const char *path, long fallback);

/* "was killed by signal 9 (Killed)" or "exited with status 1". */
char *process_describe_end(int wait_status);

/* Adds a pointer to `wsfs doctor` to an error that it would explain, and returns false. */
bool process_recommend_doctor(GError **error);

/* Paths and messages as text, for every layer. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define WSFS_ERROR (g_quark_from_static_string("wsfs"))

/* Sets *error to one line, "step path: cause; fix", and returns false. */
bool text_fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The same with ": " and the text of errno appended. The error's code is errno. */
bool text_fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/*
 * Valid UTF-8 that is safe on a terminal and in JSON. A backslash doubles; each byte of a control
 * character, a direction override or an invalid sequence becomes \xNN. Messages carry raw paths and
 * are escaped once, where they are printed.
 */
char *text_escape(const char *raw);

/* "--OPTION VALUE" as it would be typed in a shell. */
char *text_option(const char *option, const char *value);

/* Prints "wsfs: " and the escaped message as one line on stderr. */
void text_warn(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* What follows `dir` in `path` without the slash: "" for `dir` itself, NULL for a path outside. */
const char *path_below(const char *path, const char *dir);

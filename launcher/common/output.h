/* Text and JSON on stdout, as every subcommand prints them. */
#pragma once

#include <json.h>
#include <sys/stat.h>

#include "launcher/store/workspace.h"

/* A report: an object that starts with "version": 1. */
json_object *output_report(void);

/* Adds `raw` as escaped text (see text_escape), or null for NULL. */
void output_add_text(json_object *object, const char *key, const char *raw);
json_object *output_text(const char *raw);

/* Prints the object as one line on stdout, and frees it. */
void output_print(json_object *report);

/* Each returns what it has added. */
json_object *output_add(json_object *object, const char *key, json_object *value);
json_object *output_append_object(json_object *array);

void output_add_number(json_object *object, const char *key, gint64 number);

/* An array of the strings, escaped. */
json_object *output_strings(const GPtrArray *strings);

/* Prints one line on stdout, escaped. */
void output_line(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* As git uses them: for what goes or needs a look, for what comes, and for ids. */
typedef enum {
    COLOUR_RED = 31,
    COLOUR_GREEN,
    COLOUR_YELLOW,
} Colour;

/* Whether stdout is a terminal that the user wants colours on. */
bool output_has_colour(void);

/* Prints a part of a line, escaped, and in that colour if there are any. */
void output_word(Colour colour, const char *raw);

/*
 * Between two looks at the store, which must be polled since inotify does not see what another NFS
 * client writes. False when nobody reads any more, as after `wsfs log -f | head -1`.
 */
bool output_pause(void);

/* Asks on stderr if the input is a terminal, and else takes the answer to be yes. */
bool output_confirm(const char *question);

/* "file", "directory", "symlink" or "other". */
const char *output_type_name(mode_t mode);

/* Seconds since 1970 as local time, to the minute. */
char *output_time(gint64 time);

/* Prints a path on a line: escaped on a terminal, and else the very bytes, for `cd "$(...)"`. */
void output_path(const char *path);

/* A workspace that was just made: its link, or as JSON also its name and project. */
void output_workspace(const Workspace *workspace, bool as_json);

/* "allow it with ...": the `wsfs allow` command for a remedy, or else the option for the next run.
 */
char *output_advice(const Workspace *workspace, const char *remedy);

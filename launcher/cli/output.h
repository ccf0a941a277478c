/* The --json output that every reporting command shares. */
#pragma once

#include <glib.h>
#include <json.h>

/* A report: an object that starts with "version": 1. */
json_object *output_report(void);

/* Adds `raw` as escaped text (see text_escape), or null for NULL. */
void output_add_text(json_object *object, const char *key, const char *raw);
json_object *output_text(const char *raw);

/* Prints the object as one line on stdout, and frees it. */
void output_print(json_object *report);

/*
 * Merges texts by lines. Unlike git, it takes changes to neighbouring lines for independent, since
 * that is what a line which the user appends after the agent's looks like.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define MERGE_LIMIT ((guint64)16 * 1024 * 1024)

/* By git's measure: no NUL near the start. */
bool merge_is_text(const char *data, size_t size);

/* `base` with the changes of both sides. NULL if they change the same lines, or one is no text. */
GBytes *merge_texts(GBytes *base, GBytes *ours, GBytes *theirs);

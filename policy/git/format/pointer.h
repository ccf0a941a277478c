/* The small files that hold paths: `.git`, `gitdir`, `commondir` and `alternates`. */
#pragma once

#include <glib.h>

#define GIT_POINTER_LIMIT ((size_t)8192)
#define GIT_GITDIR "gitdir: "

/* A copy of the bytes. NULL reads as empty, here and below. */
GString *git_text_of(GBytes *content);

/* The path after `prefix`, without the line's end; NULL if malformed. */
char *git_pointer_parse(GBytes *content, const char *prefix);
GBytes *git_pointer_format(const char *prefix, const char *path);

/* The paths that an alternates file lists, unquoted. */
GStrv git_alternates_parse(GBytes *content);

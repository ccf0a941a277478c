/* A reflog in which each entry starts where the one before it ended, as the stash's does. */
#pragma once

#include <glib.h>

/*
 * Its lines (char *), the oldest first, each without the old id: "ID WHO\tMESSAGE". Like git, it
 * skips any other line.
 */
GPtrArray *git_reflog_parse(GBytes *content);
GBytes *git_reflog_format(const GPtrArray *entries);

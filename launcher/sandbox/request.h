/*
 * A request from inside a sandbox to its supervisor. It is one packet of words, each ended by a
 * NUL:
 *
 *     REQUEST_PROTOCOL, "merged" or "apart", directory, NAME=VALUE..., "", verb, argument...
 *
 * It brings no descriptor, so nothing outside ever touches a file that the sandbox has chosen.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define REQUEST_PROTOCOL "wsfs request 1"
#define REQUEST_SIZE_LIMIT ((size_t)128 * 1024)
#define REQUEST_WORD_LIMIT 8192U

typedef struct {
    bool merged;     /* the asker's stdout and stderr go to one place */
    char *directory; /* the asker's: absolute, without "." or "..", and not to be trusted further */
    GStrv environment; /* each entry has a name and an "=" */
    GStrv words;       /* the verb, and its arguments */
} Request;

void request_clear(Request *request);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Request, request_clear)

GString *request_encode(const Request *request);

/* Takes any bytes. Clear `request` after a failure too. */
bool request_parse(const char *data, size_t size, Request *request, GError **error);

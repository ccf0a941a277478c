/*
 * The part of HTTP/1 that the proxy reads. Pure functions. What passes is written afresh, so the
 * next hop cannot read another target or another end of the body into it.
 */
#pragma once

#include "launcher/plan/host.h"

/* Of a request's or a response's head, in bytes. */
#define HTTP_HEAD_LIMIT ((size_t)64 * 1024)

typedef enum {
    HTTP_BODY_NONE,
    HTTP_BODY_SIZED,
    HTTP_BODY_CHUNKED,
} HttpBody;

typedef struct {
    char *method;
    bool tunnel; /* CONNECT */
    Host target; /* always with a port */
    char *path;  /* with the query; NULL for a tunnel */
    char *version;
    GString *fields; /* the lines to pass on */
    HttpBody body;
    guint64 body_size;
} HttpRequest;

/* `head` ends with its empty line. Errors repeat nothing of it. */
HttpRequest *http_request_parse(const GString *head, GError **error);
void http_request_free(HttpRequest *request);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpRequest, http_request_free)

/*
 * The head to send for a request that is no tunnel: its Host is the target, and it closes the
 * connection. `proxy_fields` is NULL for the target itself, and lines or "" for another proxy.
 */
char *http_request_head(const HttpRequest *request, const char *proxy_fields);

/* The head to send for a response, or NULL for a malformed one. A final one closes. */
char *http_response_head(const GString *head, bool *final);

/* Reads the line that starts a chunk. */
bool http_chunk_size(const GString *line, guint64 *size);

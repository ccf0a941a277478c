/*
 * The part of HTTP/1 that the proxy reads, by RFC 9110 and 9112. What passes is written afresh, so
 * the next hop cannot read another target or another end of the body into it.
 */
#pragma once

#include "launcher/plan/host.h"

/* Of a head or a trailer, in bytes. */
#define HTTP_HEAD_LIMIT ((size_t)64 * 1024)

typedef enum {
    HTTP_BODY_NONE,
    HTTP_BODY_SIZED,
    HTTP_BODY_CHUNKED,
    HTTP_BODY_TO_END, /* only of a response */
} HttpBody;

/* What requests and responses have in common. */
typedef struct {
    int minor;        /* of the version */
    GQueue fields;    /* to pass on; see fields.h */
    char *connection; /* the value of that field, or NULL */
    HttpBody body;
    guint64 body_size;
} HttpMessage;

typedef struct {
    HttpMessage message;
    char *method;
    bool tunnel;    /* CONNECT */
    bool for_proxy; /* an OPTIONS that goes no further, and need have no target */
    bool trailers;  /* the client has said that it takes them */
    Host target;    /* always with a port */
    char *path;     /* with the query, and perhaps empty; NULL for a tunnel */
} HttpRequest;

typedef struct {
    HttpMessage message;
    int status;
    char *reason;
} HttpResponse;

/* `head` ends with its empty line. An error repeats nothing of it; its code is the status to send.
 */
HttpRequest *http_request_parse(const GString *head, GError **error);
void http_request_free(HttpRequest *request);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpRequest, http_request_free)

/*
 * The head to send for a request that is no tunnel: its Host is the target, and it closes the
 * connection. `proxy_fields` is NULL for the target itself, and lines or "" for another proxy.
 */
char *http_request_head(const HttpRequest *request, const char *proxy_fields);

/* The same for the answer to `request`. A final one closes. */
HttpResponse *http_response_parse(const GString *head, const HttpRequest *request, GError **error);
void http_response_free(HttpResponse *response);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpResponse, http_response_free)
char *http_response_head(const HttpResponse *response, const HttpRequest *request);

/* Reads the line that starts a chunk. */
bool http_chunk_size(const GString *line, guint64 *size);

/* The last chunk of `message` with what passes of its trailer, or NULL for a malformed trailer. */
char *http_last_chunk(const HttpMessage *message, const GString *trailer);

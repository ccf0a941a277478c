#include "launcher/proxy/body.h"

#include <errno.h>

#include "launcher/proxy/stream.h"

#define CHUNK_LINE_LIMIT 4096

/* Sets *size to 0 for the last chunk, which is still to be sent. Extensions do not pass. */
static int pass_chunk(int from, int to, bool unchunk, guint64 *size)
{
    g_autoptr(GString) line = g_string_new(NULL);
    int result = stream_read_line(from, line, CHUNK_LINE_LIMIT, STREAM_NO_DEADLINE);

    if (result < 0 || !http_chunk_size(line, size))
        return -EPROTO;
    if (*size == 0)
        return 0;

    g_string_printf(line, "%" G_GINT64_MODIFIER "x\r\n", *size);
    result = stream_write_text(to, unchunk ? "" : line->str);
    if (result == 0)
        result = stream_copy(from, to, *size);
    if (result == 0 &&
        stream_read_head(from, g_string_truncate(line, 0), 2, STREAM_NO_DEADLINE) < 0)
        return -EPROTO;
    return result == 0 ? stream_write_text(to, unchunk ? "" : "\r\n") : result;
}

static int pass_chunks(int from, int to, const HttpMessage *message, bool unchunk)
{
    g_autoptr(GString) trailer = g_string_new(NULL);
    guint64 size = 0;
    int result;

    do
        result = pass_chunk(from, to, unchunk, &size);
    while (result == 0 && size > 0);
    if (result < 0)
        return result;

    result = stream_read_head(from, trailer, HTTP_HEAD_LIMIT, STREAM_NO_DEADLINE);
    g_autofree char *last = result == 0 ? http_last_chunk(message, trailer) : NULL;
    return last ? stream_write_text(to, unchunk ? "" : last) : -EPROTO;
}

int body_pass(int from, int to, const HttpMessage *message, bool unchunk)
{
    if (message->body == HTTP_BODY_CHUNKED)
        return pass_chunks(from, to, message, unchunk);
    return stream_copy(from, to,
                       message->body == HTTP_BODY_TO_END ? STREAM_TO_END : message->body_size);
}

#include "launcher/common/work.h"

#include <string.h>
#include <sys/socket.h>

#include "policy/base/text.h"

typedef struct {
    guint64 kind, size;
} Header;

void work_send(int channel, WorkMessage kind, const void *data, size_t size)
{
    const Header header = {kind, size};
    ssize_t sent = send(channel, &header, sizeof header, MSG_NOSIGNAL);

    /* A peer that has gone shows at the next receive. */
    for (size_t at = 0; sent > 0 && at < size; at += sent)
        sent = TEMP_FAILURE_RETRY(send(channel, (const char *)data + at, size - at, MSG_NOSIGNAL));
}

void work_send_error(int channel, const GError *error)
{
    work_send(channel, WORK_ERROR, error->message, strlen(error->message));
}

static bool receive_all(int channel, void *data, size_t size)
{
    ssize_t got = 1;

    for (size_t at = 0; got > 0 && at < size; at += got)
        got = TEMP_FAILURE_RETRY(recv(channel, (char *)data + at, size - at, 0));
    return got > 0;
}

GBytes *work_receive(int channel, WorkMessage *kind)
{
    Header header;

    if (!receive_all(channel, &header, sizeof header) || header.size > WORK_MESSAGE_LIMIT)
        return NULL;

    g_autofree char *data = g_malloc0(header.size + 1);
    if (!receive_all(channel, data, header.size))
        return NULL;
    *kind = (WorkMessage)header.kind;
    return g_bytes_new_take(g_steal_pointer(&data), header.size);
}

GBytes *work_ask(const Work *work, GBytes *question, GError **error)
{
    WorkMessage kind;

    work_send(work->launcher, WORK_QUESTION, g_bytes_get_data(question, NULL),
              g_bytes_get_size(question));

    g_autoptr(GBytes) reply = work_receive(work->launcher, &kind);
    if (reply && kind == WORK_ANSWER)
        return g_steal_pointer(&reply);
    text_fail(error, "%s",
              reply ? (const char *)g_bytes_get_data(reply, NULL) : "ask the launcher: no answer");
    return NULL;
}

void work_return(const Work *work, const void *data, size_t size)
{
    work_send(work->launcher, WORK_RESULT, data, size);
}

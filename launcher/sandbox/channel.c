#include "launcher/sandbox/channel.h"

#include <string.h>
#include <sys/socket.h>

#define HEADER_SIZE offsetof(Message, text)

typedef union {
    struct cmsghdr header;
    char space[CMSG_SPACE(MESSAGE_MAX_FDS * sizeof(int)) + CMSG_SPACE(sizeof(struct ucred))];
} Control;

void message_clear(Message *message)
{
    while (message->fd_count > 0)
        fd_clear(&message->fds[--message->fd_count]);
}

bool channel_open(Fd *one, Fd *other, GError **error)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return text_fail_errno(error, "make a socket pair");
    *one = ends[0];
    *other = ends[1];
    return true;
}

static void send_text(int channel, MessageKind kind, int value, const char *text)
{
    Message message = {.kind = kind, .value = value};

    g_strlcpy(message.text, text, sizeof message.text);
    (void)!TEMP_FAILURE_RETRY(write(channel, &message, HEADER_SIZE + strlen(message.text)));
}

void channel_send(int channel, MessageKind kind, int value)
{
    send_text(channel, kind, value, "");
}

void channel_send_error(int channel, const GError *error)
{
    send_text(channel, MESSAGE_FAILED, 0, error->message);
}

bool channel_send_fds(int channel, MessageKind kind, int value, const int *fds, size_t count,
                      GError **error)
{
    Message message = {.kind = kind, .value = value};
    Control control = {.space = {0}};
    struct iovec data = {&message, HEADER_SIZE};
    struct msghdr packet = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_SPACE(count * sizeof(int))};

    g_assert(count > 0 && count <= MESSAGE_MAX_FDS);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
    memcpy(CMSG_DATA(&control.header), fds, count * sizeof(int));
    if (TEMP_FAILURE_RETRY(sendmsg(channel, &packet, MSG_NOSIGNAL)) < 0)
        return text_fail_errno(error, "pass descriptors between wsfs's processes");
    return true;
}

static void unpack(const struct cmsghdr *header, Message *message)
{
    struct ucred credentials;

    if (header->cmsg_type == SCM_CREDENTIALS) {
        memcpy(&credentials, CMSG_DATA(header), sizeof credentials);
        message->sender = credentials.pid;
    } else if (header->cmsg_type == SCM_RIGHTS) {
        message->fd_count = MIN((header->cmsg_len - CMSG_LEN(0)) / sizeof(int), MESSAGE_MAX_FDS);
        memcpy(message->fds, CMSG_DATA(header), message->fd_count * sizeof(int));
    }
}

bool channel_receive(int channel, Message *message)
{
    Control control = {.space = {0}};
    struct iovec data = {message, HEADER_SIZE + sizeof message->text - 1};
    struct msghdr packet = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t size;

    /* A peer that left with our messages unread gives ECONNRESET once, ahead of its last words. */
    do
        size = recvmsg(channel, &packet, MSG_CMSG_CLOEXEC);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));

    message->fd_count = 0;
    for (struct cmsghdr *part = CMSG_FIRSTHDR(&packet); size > 0 && part;
         part = CMSG_NXTHDR(&packet, part))
        unpack(part, message);
    if (size < (ssize_t)HEADER_SIZE)
        return false;
    message->text[size - HEADER_SIZE] = '\0';
    return true;
}

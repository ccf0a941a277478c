/* Messages between wsfs's processes, over sequenced-packet sockets. */
#pragma once

#include <limits.h>

#include "policy/base/fd.h"
#include "policy/base/text.h"

#define MESSAGE_MAX_FDS 4

typedef enum {
    MESSAGE_FAILED,     /* `text` says why */
    MESSAGE_ENTER,      /* `wsfs enter` to init; see enter.h */
    MESSAGE_VIEW,       /* init to the server: fuse_fd, spare_fd, view_fd and a /proc */
    MESSAGE_DEVICE,     /* the server to its second process: spare_fd; see server/drain.h */
    MESSAGE_SERVED,     /* the server has finished; `value`: the errno of a lost write, or 0 */
    MESSAGE_NAMESPACES, /* init to the supervisor: see graft.h */
    MESSAGE_LISTENER,   /* init to the supervisor: see process_filter_reporting() */

    MESSAGE_STREAMS, /* to wsfs inside: pipes to its handler's stdin, stdout and stderr */

    /* To the command's parent. */
    MESSAGE_START,          /* `value`: whether the command takes the terminal on its stdin */
    MESSAGE_SIGNAL_COMMAND, /* `value` is the signal */
    MESSAGE_SIGNAL_GROUP,

    /* From it. */
    MESSAGE_PTY,     /* to `wsfs enter`: the master of the command's terminal */
    MESSAGE_STARTED, /* from the command itself, before its exec */
    MESSAGE_STOPPED, /* `value` is the signal */
    MESSAGE_EXITED,  /* `value` is the wait status */

    MESSAGE_UPLINK, /* init to the supervisor: see namespaces_send_uplink() */
} MessageKind;

typedef struct {
    MessageKind kind;
    int value;
    char text[2 * PATH_MAX];
    Fd fds[MESSAGE_MAX_FDS];
    size_t fd_count;
    pid_t sender; /* on a channel with SO_PASSCRED */
} Message;

/* Closes the descriptors that were not stolen. */
void message_clear(Message *message);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Message, message_clear)

bool channel_open(Fd *one, Fd *other, GError **error);

/* A peer that has gone shows at the next receive. These two need only write(), and SIGPIPE blocked.
 */
void channel_send(int channel, MessageKind kind, int value);
void channel_send_error(int channel, const GError *error);

bool channel_send_fds(int channel, MessageKind kind, int value, const int *fds, size_t count,
                      GError **error);

/* Waits for a message. False when the peer has gone. */
bool channel_receive(int channel, Message *message);

/*
 * Moving bytes between blocking TCP sockets, with a thread for each direction. Functions that
 * return an int give 0 or a negative errno.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define STREAM_NO_DEADLINE G_MAXINT64
#define STREAM_TO_END G_MAXUINT64

/* What all copies together may hold besides their sockets. */
#define STREAM_PIPE_DESCRIPTORS 32

gint64 stream_deadline(int seconds);

/*
 * Appends a line with its "\n" to `text`, and takes nothing more from the socket. -EMSGSIZE if
 * `text` would grow past `limit`, -ETIMEDOUT at the monotonic `deadline`, -ENODATA at the end.
 */
int stream_read_line(int fd, GString *text, size_t limit, gint64 deadline);

/* The same for all lines up to and with an empty one. */
int stream_read_head(int fd, GString *text, size_t limit, gint64 deadline);

/* Reads and drops everything up to the end or the deadline. */
int stream_discard(int fd, gint64 deadline);

/* Every failure to write is -EPIPE, here and in stream_copy(). */
int stream_write_text(int fd, const char *text);

/* Copies `size` bytes, or STREAM_TO_END; -ENODATA if there are fewer. */
int stream_copy(int from, int to, guint64 size);

/* Makes the coming close a reset, so that a broken stream does not pass for a complete one. */
void stream_break_off(int fd);

/* One direction of a relay. After 0, `to` sees the end of the stream; after a failure, a reset. */
typedef int (*StreamFlow)(int from, int to, void *data);

/* Runs both directions, and returns when both have ended. NULL copies everything unchanged. */
void stream_relay(int client, int server, StreamFlow up, StreamFlow down, void *data);

/* Copying between the caller's terminal, on stdin and stdout, and a terminal in the sandbox. */
#pragma once

#include <poll.h>
#include <termios.h>

#include "policy/base/fd.h"
#include "policy/base/text.h"

#define RELAY_POLL_COUNT 2

typedef struct {
    Fd master; /* -1 for no relay; the functions then do nothing */
    bool raw;
    struct termios saved;
    char typed[4096]; /* read from the caller, and not yet taken by the sandbox */
    size_t typed_size;
} Relay;

/* Puts the caller's terminal in raw mode and passes its size on; or puts it back as it was. */
void relay_resume(Relay *relay);
void relay_pause(Relay *relay);

void relay_resize(const Relay *relay);

/* Says what to wait for, and acts on what poll() made of it. */
void relay_watch(const Relay *relay, struct pollfd ready[RELAY_POLL_COUNT]);
void relay_copy(Relay *relay, const struct pollfd ready[RELAY_POLL_COUNT]);

/* Shows what the sandbox has written so far, restores the terminal and closes the master. */
void relay_end(Relay *relay);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Relay, relay_end)

#include "launcher/supervisor/relay.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>

#include "policy/base/file.h"

/* More than a terminal can hold; a process that is still writing must not keep wsfs for ever. */
#define LAST_READS 64

void relay_resize(const Relay *relay)
{
    struct winsize size;

    if (relay->master >= 0 && ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(relay->master, TIOCSWINSZ, &size);
}

/* Has the kernel stop wsfs until its job is in the foreground. */
static void await_foreground(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGTTOU);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    tcdrain(STDIN_FILENO);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

void relay_resume(Relay *relay)
{
    if (relay->master < 0)
        return;
    await_foreground();
    if (!relay->raw && tcgetattr(STDIN_FILENO, &relay->saved) < 0)
        return;

    struct termios modes = relay->saved;
    cfmakeraw(&modes);
    relay->raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &modes) == 0;
    fcntl(relay->master, F_SETFL, O_NONBLOCK);
    relay_resize(relay);
}

void relay_pause(Relay *relay)
{
    if (relay->raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &relay->saved);
    relay->raw = false;
}

void relay_watch(const Relay *relay, struct pollfd ready[RELAY_POLL_COUNT])
{
    bool waiting = relay->typed_size > 0;

    ready[0] = (struct pollfd){relay->master < 0 || waiting ? -1 : STDIN_FILENO, POLLIN, 0};
    ready[1] = (struct pollfd){relay->master, waiting ? POLLIN | POLLOUT : POLLIN, 0};
}

static bool has_ended(ssize_t result)
{
    return result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR);
}

/* Returns what read() did. */
static ssize_t show_output(const Relay *relay)
{
    char output[4096];
    ssize_t size = read(relay->master, output, sizeof output);

    if (size > 0)
        file_send(STDOUT_FILENO, output, size);
    return size;
}

/* Returns false when the caller's terminal has hung up. */
static bool read_typed(Relay *relay)
{
    ssize_t size = read(STDIN_FILENO, relay->typed, sizeof relay->typed);

    relay->typed_size = MAX(size, 0);
    return !has_ended(size);
}

static void pass_typed(Relay *relay)
{
    ssize_t taken = write(relay->master, relay->typed, relay->typed_size);

    if (taken > 0) {
        relay->typed_size -= taken;
        memmove(relay->typed, relay->typed + taken, relay->typed_size);
    }
}

void relay_copy(Relay *relay, const struct pollfd ready[RELAY_POLL_COUNT])
{
    if (ready[1].revents & POLLOUT)
        pass_typed(relay);
    if (((ready[1].revents & ~POLLOUT) && has_ended(show_output(relay))) ||
        (ready[0].revents && !read_typed(relay)))
        relay_end(relay);
}

void relay_end(Relay *relay)
{
    for (int i = 0; relay->master >= 0 && i < LAST_READS && show_output(relay) > 0; i++)
        continue;
    relay_pause(relay);
    fd_clear(&relay->master);
}

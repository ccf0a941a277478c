#include "launcher/check/transcript.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "policy/base/file.h"
#include "policy/base/text.h"

#define LIMIT ((size_t)TRANSCRIPT_LIMIT_MIB * 1024 * 1024)

/* The collecting process exits with 0, this, or an errno. */
#define EXIT_PAST_LIMIT 255

/* A transcript is a series of these, each followed by its bytes. */
typedef struct {
    guint32 fd;
    guint32 size;
} Chunk;

/* The state of the collecting process. Arrays go by the descriptor that a stream stands for. */
typedef struct {
    Fd source[3];
    bool live[3];
    int store;
    size_t size;
    int error;
} Pump;

bool transcript_streams_meet(void)
{
    struct stat out;
    struct stat err;

    if (fstat(STDOUT_FILENO, &out) < 0 || fstat(STDERR_FILENO, &err) < 0)
        return false;
    if (S_ISCHR(out.st_mode) && !isatty(STDOUT_FILENO))
        return false;
    return out.st_dev == err.st_dev && out.st_ino == err.st_ino;
}

static void pump_keep(Pump *pump, int fd, const char *data, size_t size)
{
    Chunk chunk = {fd, (guint32)size};

    if (pump->size > LIMIT)
        return;
    pump->size += size;
    if (file_send(pump->store, &chunk, sizeof(chunk)) < 0 || file_send(pump->store, data, size) < 0)
        pump->error = errno;
}

/*
 * When our reader leaves, as `head` does, the command goes on and its result is still whole. Past
 * the limit that serves nobody, and closing the pipe ends a command that would write for ever.
 */
static void pump_once(Pump *pump, int fd)
{
    char data[64 * 1024];
    ssize_t size = read(pump->source[fd], data, sizeof(data));

    if (size < 0)
        pump->error = errno;
    if (size > 0)
        pump_keep(pump, fd, data, size);
    if (size > 0 && pump->live[fd] && file_send(fd, data, size) < 0) {
        pump->live[fd] = false;
        if (errno != EPIPE)
            pump->error = errno;
    }
    if (size <= 0 || (pump->size > LIMIT && !pump->live[fd]))
        fd_clear(&pump->source[fd]);
}

/* Unlike poll(), epoll reports the pipes in the order in which they became readable. */
static int pump_run(Pump *pump, int epoll)
{
    while (pump->source[STDOUT_FILENO] >= 0 || pump->source[STDERR_FILENO] >= 0) {
        struct epoll_event event;

        if (TEMP_FAILURE_RETRY(epoll_wait(epoll, &event, 1, -1)) < 0)
            return errno;
        pump_once(pump, event.data.fd);
    }
    if (pump->error)
        return pump->error;
    return pump->size > LIMIT ? EXIT_PAST_LIMIT : 0;
}

/* Signals are for the command, whose last words must still come through. */
static G_GNUC_NORETURN void become_pump(Capture *capture, Pump *pump, int epoll)
{
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE};

    for (size_t i = 0; i < G_N_ELEMENTS(ignored); i++)
        signal(ignored[i], SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int fd = 0; fd < 3; fd++)
        fd_clear(&capture->stdio[fd]);
    _exit(pump_run(pump, epoll));
}

static bool open_pipe(Capture *capture, Pump *pump, int epoll, int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    pump->source[fd] = ends[0];
    capture->stdio[fd] = ends[1];
    return epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event) == 0;
}

static bool open_descriptors(Capture *capture, Pump *pump, int epoll, bool merged)
{
    pump->store = capture->store = memfd_create("wsfs-output", MFD_CLOEXEC);
    capture->stdio[STDIN_FILENO] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (capture->store < 0 || capture->stdio[STDIN_FILENO] < 0 ||
        !open_pipe(capture, pump, epoll, STDOUT_FILENO))
        return false;
    if (!merged)
        return open_pipe(capture, pump, epoll, STDERR_FILENO);
    capture->stdio[STDERR_FILENO] = fcntl(capture->stdio[STDOUT_FILENO], F_DUPFD_CLOEXEC, 0);
    return capture->stdio[STDERR_FILENO] >= 0;
}

Capture *capture_start(bool merged, bool live, GError **error)
{
    g_autoptr(Capture) capture = g_new(Capture, 1);
    Pump pump = {.source = {-1, -1, -1}, .live = {false, live, live}};
    g_auto(Fd) epoll = epoll_create1(EPOLL_CLOEXEC);

    /* A caller that ignores SIGCHLD would make the child's status vanish. */
    signal(SIGCHLD, SIG_DFL);
    *capture = (Capture){.pid = -1, .stdio = {-1, -1, -1}, .store = -1};
    if (epoll >= 0 && open_descriptors(capture, &pump, epoll, merged))
        capture->pid = fork();
    if (capture->pid == 0)
        become_pump(capture, &pump, epoll);
    fd_clear(&pump.source[STDOUT_FILENO]);
    fd_clear(&pump.source[STDERR_FILENO]);
    if (capture->pid < 0) {
        text_fail_errno(error, "collect the command's output");
        return NULL;
    }
    return g_steal_pointer(&capture);
}

/* The child's exit status, or an errno in its place. */
static int capture_wait(Capture *capture)
{
    int status = 0;

    for (int fd = 0; fd < 3; fd++)
        fd_clear(&capture->stdio[fd]);
    if (capture->pid > 0 && TEMP_FAILURE_RETRY(waitpid(capture->pid, &status, 0)) < 0)
        return errno;
    capture->pid = -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : ECANCELED;
}

bool capture_finish(Capture *capture, GBytes **transcript, GError **error)
{
    int status = capture_wait(capture);

    errno = status;
    *transcript = NULL;
    if (status == 0)
        file_read(capture->store, G_MAXINT32, transcript);
    return *transcript || status == EXIT_PAST_LIMIT ||
           text_fail_errno(error, "pass on the command's output");
}

void capture_free(Capture *capture)
{
    capture_wait(capture);
    fd_clear(&capture->store);
    g_free(capture);
}

/* The bytes of the chunk at *offset, which it moves on; NULL at the end. */
static const char *next_chunk(GBytes *transcript, size_t *offset, Chunk *chunk)
{
    const char *head = g_bytes_get_region(transcript, sizeof(*chunk), *offset, 1);

    if (!head)
        return NULL;
    memcpy(chunk, head, sizeof(*chunk));
    const char *data = g_bytes_get_region(transcript, 1, *offset + sizeof(*chunk), chunk->size);
    *offset += sizeof(*chunk) + chunk->size;
    return chunk->fd == STDOUT_FILENO || chunk->fd == STDERR_FILENO ? data : NULL;
}

bool transcript_play(GBytes *transcript, GError **error)
{
    const char *data;
    Chunk chunk;

    for (size_t offset = 0; (data = next_chunk(transcript, &offset, &chunk));) {
        if (file_send((int)chunk.fd, data, chunk.size) < 0 && errno != EPIPE)
            return text_fail_errno(error, "pass on the command's output");
    }
    return true;
}

GString *transcript_stream(GBytes *transcript, int fd)
{
    GString *stream = g_string_new(NULL);
    const char *data;
    Chunk chunk;

    for (size_t offset = 0; (data = next_chunk(transcript, &offset, &chunk));) {
        if ((int)chunk.fd == fd)
            g_string_append_len(stream, data, chunk.size);
    }
    return stream;
}

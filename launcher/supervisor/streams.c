#include "launcher/supervisor/streams.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "launcher/sandbox/channel.h"
#include "launcher/sandbox/process.h"
#include "launcher/sandbox/tree.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

static const char *const NAMES[] = {"input", "output", "error"};

static bool is_same_file(int one, int other)
{
    struct stat a;
    struct stat b;

    return fstat(one, &a) == 0 && fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* Input is the same file by way of a read-only mount, so that it can be sought and mapped. */
static Fd open_read_only(int file)
{
    g_autofree char *path = g_file_read_link(fd_path(file).text, NULL);

    /* Root needs no user namespace, and in one would lose its access to other users' files. */
    if (!path || (unshare(CLONE_NEWNS) < 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0))
        return -1;
    g_auto(Fd) tree = tree_bind(AT_FDCWD, path, TREE_READ_ONLY);
    return tree < 0 ? -1 : is_same_file(tree, file) ? fd_reopen(tree, O_RDONLY) : sys_fail(ENOENT);
}

static bool replace_input(Streams *streams, int i, GError **error)
{
    g_auto(Fd) ours = -1;
    g_auto(Fd) theirs = -1;
    g_auto(Message) answer = {0};

    if (!channel_open(&ours, &theirs, error))
        return false;
    pid_t pid = fork();
    if (pid == 0) {
        Fd copy = open_read_only(streams->given[i]);

        if (copy < 0)
            channel_send(theirs, MESSAGE_FAILED, errno);
        else
            channel_send_fds(theirs, MESSAGE_STREAMS, 0, &copy, 1, NULL);
        _exit(0);
    }
    fd_clear(&theirs);
    if (pid > 0 && channel_receive(ours, &answer) && answer.fd_count == 1)
        streams->copies[i] = g_steal_fd(&answer.fds[0]);
    if (pid > 0)
        waitpid(pid, NULL, 0);
    if (streams->copies[i] < 0)
        return text_fail(error, "pass standard %s read-only: %s; send it through a pipe", NAMES[i],
                         g_strerror(answer.value ?: errno));
    lseek(streams->copies[i], lseek(streams->given[i], 0, SEEK_CUR), SEEK_SET);
    return true;
}

/* Moves what the pipe holds at this moment. Returns 0 or an errno. */
static int move_waiting(int pipe, int file)
{
    int size = 0;

    ioctl(pipe, FIONREAD, &size);
    g_autofree char *data = g_malloc(size);
    ssize_t count = read(pipe, data, size);
    return count < 0 || file_send(file, data, count) < 0 ? errno : 0;
}

/*
 * Goes on until the pipe has no writer, even if wsfs is killed or `wsfs enter` has left a process
 * behind. When the channel is shut, it answers with the errno of a failed write, or 0.
 */
static void copy_output(int pipe, int file, int channel)
{
    struct pollfd ready[] = {{pipe, POLLIN, 0}, {channel, POLLIN, 0}};
    int failure = 0;

    while ((ready[0].fd >= 0 || ready[1].fd >= 0) && poll(ready, G_N_ELEMENTS(ready), -1) > 0) {
        if (ready[0].fd >= 0)
            failure = move_waiting(pipe, file);
        if (failure || ready[0].revents == POLLHUP)
            fd_clear(&ready[0].fd);
        if (ready[1].revents) {
            channel_send(channel, MESSAGE_EXITED, failure);
            fd_clear(&ready[1].fd);
        }
    }
}

/* Output is a pipe, since a descriptor for appending can also truncate. */
static bool replace_output(Streams *streams, int i, GError **error)
{
    g_auto(Fd) theirs = -1;
    int ends[2];
    sigset_t all;

    if (!channel_open(&streams->channels[i], &theirs, error))
        return false;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return text_fail_errno(error, "make a pipe for standard %s", NAMES[i]);

    g_auto(Fd) reader = ends[0];
    streams->copies[i] = ends[1];
    pid_t pid = fork();
    if (pid == 0) {
        sigfillset(&all);
        sigprocmask(SIG_SETMASK, &all, NULL);
        setsid();
        if (process_set_stdio((int[]){reader, streams->given[i], theirs}, NULL) &&
            process_close_others(NULL, 0, NULL))
            copy_output(STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO);
        _exit(0);
    }
    return pid > 0 || text_fail_errno(error, "start a process for standard %s", NAMES[i]);
}

static bool replace(Streams *streams, int i, GError **error)
{
    int file = streams->given[i];
    int flags = fcntl(file, F_GETFL);
    struct stat st;

    if (fstat(file, &st) < 0 || st.st_nlink == 0 || !(S_ISREG(st.st_mode) || S_ISBLK(st.st_mode)))
        return true;
    if ((flags & O_ACCMODE) == O_RDONLY)
        return (st.st_uid != geteuid() && access(fd_path(file).text, W_OK) < 0) ||
               replace_input(streams, i, error);

    /* Root could make even a new file a setuid program. */
    if (i == STDIN_FILENO || (st.st_size == 0 && !(flags & O_APPEND) && geteuid() != 0))
        return true;

    /* One pipe for both keeps their order. */
    if (i == STDERR_FILENO && streams->channels[STDOUT_FILENO] >= 0 &&
        is_same_file(file, streams->given[STDOUT_FILENO])) {
        streams->fds[i] = streams->fds[STDOUT_FILENO];
        return true;
    }
    return replace_output(streams, i, error);
}

bool streams_open(Streams *streams, const int given[3], GError **error)
{
    *streams = (Streams){given, {given[0], given[1], given[2]}, {-1, -1, -1}, {-1, -1, -1}};
    for (int i = 0; i < 3; i++) {
        if (!replace(streams, i, error))
            return false;
        if (streams->copies[i] >= 0)
            streams->fds[i] = streams->copies[i];
    }
    return true;
}

bool streams_finish(const Streams *streams, GError **error)
{
    int failure = 0;

    for (int i = 0; i < 3; i++) {
        g_auto(Message) answer = {0};

        if (streams->channels[i] >= 0) {
            shutdown(streams->channels[i], SHUT_WR);
            failure =
                (channel_receive(streams->channels[i], &answer) ? answer.value : EPIPE) ?: failure;
        } else if (streams->copies[i] >= 0) {
            lseek(streams->given[i], lseek(streams->copies[i], 0, SEEK_CUR), SEEK_SET);
        }
    }
    return !failure || text_fail(error, "write the command's output: %s", g_strerror(failure));
}

void streams_clear(Streams *streams)
{
    for (int i = 0; i < 3; i++) {
        fd_clear(&streams->copies[i]);
        fd_clear(&streams->channels[i]);
    }
}

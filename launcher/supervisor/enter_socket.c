#include "launcher/supervisor/enter_socket.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "launcher/sandbox/channel.h"
#include "launcher/sandbox/enter.h"

/* The store has made it, in a runtime directory that it has found to be the user's alone. */
static Fd open_directory(const char *path, GError **error)
{
    Fd dir = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (dir < 0)
        text_fail_errno(error, "open the socket directory %s", path);
    return dir;
}

/* By way of the descriptor: the directory that was checked, and a path that always fits. */
static struct sockaddr_un address_of(int dir, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", dir, name);
    return address;
}

static pid_t pid_of(const char *name)
{
    const char *dot = strchr(name, '.');

    return dot ? (pid_t)strtol(dot + 1, NULL, 10) : 0;
}

/* A socket refuses between bind and listen too, so it is stale only if its process is gone. */
static Fd try_connect(int dir, const char *name)
{
    g_auto(Fd) fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = address_of(dir, name);

    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return g_steal_fd(&fd);
    if (errno == ECONNREFUSED && kill(pid_of(name), 0) < 0)
        unlinkat(dir, name, 0);
    return -1;
}

Fd enter_socket_open(const Workspace *workspace, char **path, GError **error)
{
    /* "TIME.PID", with a time of fixed width: names sort by age. */
    g_autofree char *name =
        g_strdup_printf("%016" G_GINT64_MODIFIER "x.%d", g_get_monotonic_time(), getpid());
    g_autoptr(GPtrArray) names = store_list_dir(workspace->socket_dir, error);
    g_auto(Fd) dir = names ? open_directory(workspace->socket_dir, error) : -1;
    struct sockaddr_un address = address_of(dir, name);

    if (dir < 0)
        return -1;
    for (guint i = 0; i < names->len; i++)
        if (kill(pid_of(names->pdata[i]), 0) < 0)
            fd_clear(&(Fd){try_connect(dir, names->pdata[i])});

    g_auto(Fd) fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    *path = g_build_filename(workspace->socket_dir, name, NULL);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(fd, SOMAXCONN) == 0)
        return g_steal_fd(&fd);
    text_fail_errno(error, "make a socket in %s", workspace->socket_dir);
    return -1;
}

Fd enter_socket_connect(const Workspace *workspace, pid_t pid, GArray *live, GError **error)
{
    g_autoptr(GPtrArray) names = store_list_dir(workspace->socket_dir, error);
    g_auto(Fd) dir = names && names->len > 0 ? open_directory(workspace->socket_dir, error) : -1;
    Fd chosen = -1;

    if (!names || (names->len > 0 && dir < 0))
        return -1;
    for (guint i = names->len; i-- > 0;) {
        pid_t owner = pid_of(names->pdata[i]);
        g_auto(Fd) fd =
            owner > 0 && (pid == 0 || pid == owner) ? try_connect(dir, names->pdata[i]) : -1;

        if (fd >= 0)
            g_array_append_val(live, owner);
        if (chosen < 0)
            chosen = g_steal_fd(&fd);
    }
    if (chosen < 0 && pid != 0)
        text_fail(error, "enter %s: process %d is not one of its runs", workspace->name, pid);
    else if (chosen < 0)
        text_fail(error,
                  "enter %s: it is not running on this machine; start it with `wsfs run -w %s`",
                  workspace->name, workspace->name);
    return chosen;
}

bool enter_socket_send(int channel, const Workspace *workspace, char **variables, char **command,
                       const int stdio[3], GError **error)
{
    g_autofree char *directory = g_build_filename(workspace->link, workspace->start, NULL);
    g_autoptr(GVariant) request = g_variant_new(ENTER_REQUEST, directory, variables, command);
    ssize_t size = (ssize_t)g_variant_get_size(request);
    g_auto(Fd) file = memfd_create("request", MFD_CLOEXEC);
    const int fds[] = {stdio[0], stdio[1], stdio[2], file};

    if (file < 0 || write(file, g_variant_get_data(request), size) != size)
        return text_fail_errno(error, "enter %s: write the request", workspace->name);
    return channel_send_fds(channel, MESSAGE_ENTER, ENTER_PROTOCOL, fds, G_N_ELEMENTS(fds), error);
}

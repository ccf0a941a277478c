#include "launcher/net/ports.h"

#include <fcntl.h>
#include <sys/file.h>

#include "policy/base/file.h"
#include "policy/base/text.h"

static char *dir_of(const Workspace *workspace)
{
    return g_strconcat(workspace->socket_dir, "-ports", NULL);
}

static char *own_file(const Workspace *workspace)
{
    g_autofree char *dir = dir_of(workspace);

    return g_strdup_printf("%s/%d", dir, getpid());
}

GArray *ports_list(const Workspace *workspace)
{
    GArray *ports = g_array_new(FALSE, FALSE, sizeof(PortPair));
    g_autofree char *dir = dir_of(workspace);
    g_autoptr(GPtrArray) names = store_list_dir(dir, NULL);

    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *path = g_build_filename(dir, names->pdata[i], NULL);
        g_auto(Fd) file = open(path, O_RDONLY | O_CLOEXEC);
        PortPair table[PORTS_TABLE_SIZE] = {{0}};

        /* A run that was killed has left its file, but not its lock. */
        if (file < 0 || flock(file, LOCK_SH | LOCK_NB) == 0)
            continue;
        file_read_at(file, (char *)table, sizeof table, 0);
        for (size_t j = 0; j < G_N_ELEMENTS(table) && table[j].host; j++)
            g_array_append_val(ports, table[j]);
    }
    return ports;
}

Fd ports_open(const Workspace *workspace, GError **error)
{
    g_autofree char *dir = dir_of(workspace);
    g_autofree char *path = own_file(workspace);

    if (!store_make_dir(dir, error))
        return -1;

    g_auto(Fd) file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file >= 0 && flock(file, LOCK_EX) == 0)
        return g_steal_fd(&file);
    text_fail_errno(error, "make %s", path);
    return -1;
}

void ports_remove(const Workspace *workspace)
{
    g_autofree char *path = own_file(workspace);

    unlink(path);
}

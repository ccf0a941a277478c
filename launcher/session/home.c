#include "launcher/session/home.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "launcher/sandbox/mountpoint.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define LIST_LIMIT ((size_t)1024 * 1024)

Fd home_open_dir(const Plan *plan, const char *dir)
{
    g_auto(Fd) home = open(plan->private_home, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GArray) own = g_array_new(FALSE, FALSE, sizeof(guint64));
    MountPoints points = {home, own};

    if (home < 0 || !mountpoint_adopt(&points, home))
        return -1;
    return mountpoint_open(&points, path_below(dir, plan->home), true);
}

/* Paths from the home's top, each ended by a NUL, as the list is stored. */
static GString *list_mount_points(const Plan *plan)
{
    GString *points = g_string_new(NULL);

    for (guint i = 0; i < plan->mounts->len; i++) {
        const char *path =
            path_below(((const PlanMount *)plan->mounts->pdata[i])->target, plan->home);

        if (path && *path)
            g_string_append_len(points, path, (gssize)strlen(path) + 1);
    }
    return points;
}

/* A list that is too long, or no regular file, counts as empty. */
static GString *read_list(int fd)
{
    g_autoptr(GBytes) list = NULL;

    if (file_read(fd, LIST_LIMIT, &list) < 0)
        return g_string_new(NULL);
    return g_string_new_len(g_bytes_get_data(list, NULL), (gssize)g_bytes_get_size(list));
}

static bool has_point(const GString *points, const char *path)
{
    for (size_t at = 0; at < points->len; at += strlen(points->str + at) + 1)
        if (strcmp(points->str + at, path) == 0)
            return true;
    return false;
}

/* What a run has filled since is its own. */
static void remove_point(const Plan *plan, const char *path)
{
    g_autofree char *whole = g_build_filename(plan->private_home, path, NULL);
    g_autofree char *parent = g_path_get_dirname(whole);
    g_auto(Fd) dir = open_real(parent, O_PATH);
    const char *name = strrchr(whole, '/') + 1;
    struct stat st;

    if (dir >= 0 && fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        (!S_ISREG(st.st_mode) || st.st_size == 0))
        unlinkat(dir, name, S_ISDIR(st.st_mode) ? AT_REMOVEDIR : 0);
}

static void remove_unused(const Plan *plan, int list, const GString *used)
{
    g_autoptr(GString) noted = read_list(list);
    bool any = noted->len == 0;

    for (size_t at = 0; at < noted->len; at += strlen(noted->str + at) + 1) {
        if (has_point(used, noted->str + at))
            continue;
        remove_point(plan, noted->str + at);
        any = true;
    }
    if (any)
        (void)!ftruncate(list, 0);
}

static void note_used(int list, const GString *used)
{
    g_autoptr(GString) noted = read_list(list);

    for (size_t at = 0; at < used->len; at += strlen(used->str + at) + 1)
        if (!has_point(noted, used->str + at))
            (void)!write(list, used->str + at, strlen(used->str + at) + 1);
}

static bool lock(int fd, int command, short type)
{
    return TEMP_FAILURE_RETRY(fcntl(fd, command, &(struct flock){.l_type = type})) == 0;
}

Fd home_claim_mount_points(const Plan *plan)
{
    g_autofree char *path = g_build_filename(plan->workspace->dir, "mount-points", NULL);
    g_auto(Fd) list = open(path, O_RDWR | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0600);
    g_autoptr(GString) used = list_mount_points(plan);

    /* Removing a name takes off what other sandboxes have mounted on it, so none may be running. */
    if (lock(list, F_OFD_SETLK, F_WRLCK))
        remove_unused(plan, list, used);
    if (!lock(list, F_OFD_SETLKW, F_RDLCK))
        return -1;
    note_used(list, used);
    return g_steal_fd(&list);
}

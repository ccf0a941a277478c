#include "launcher/keeper/fusermount.h"

#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>

#include "launcher/sandbox/channel.h"

/* PATH is never searched: a sandbox may be able to write to a directory on it. */
static const char *const PROGRAMS[] = {
    "/usr/bin/fusermount3",
    "/bin/fusermount3",
    "/run/wrappers/bin/fusermount3",
    "/usr/local/bin/fusermount3",
};

const char *fusermount_program(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(PROGRAMS); i++)
        if (access(PROGRAMS[i], X_OK) == 0)
            return PROGRAMS[i];
    return NULL;
}

static void use_as_stdin(gpointer fd)
{
    dup2(GPOINTER_TO_INT(fd), STDIN_FILENO);
}

/* Runs the helper. It sends the descriptor of a new mount over `channel`, which may be -1. */
static bool call(const char *step, const char *option, const char *dir, int channel, GError **error)
{
    const char *argv[] = {fusermount_program(), option, "--", dir, NULL};
    const char *environment[] = {"_FUSE_COMMFD=0", NULL};
    g_autofree char *complaint = NULL;
    int status = 0;

    if (!argv[0])
        return text_fail(error, "%s %s: fusermount3 is missing; install the fuse3 package", step,
                         dir);
    if (!g_spawn_sync("/", (char **)argv, (char **)environment, G_SPAWN_STDOUT_TO_DEV_NULL,
                      channel < 0 ? NULL : use_as_stdin, GINT_TO_POINTER(channel), NULL, &complaint,
                      &status, error))
        return false;
    return status == 0 ||
           text_fail(error, "%s %s: %s", step, dir, g_strdelimit(g_strstrip(complaint), "\n", ' '));
}

int fusermount_attach(const char *dir, GError **error)
{
    g_auto(Fd) ours = -1;
    g_auto(Fd) theirs = -1;
    g_auto(Message) answer = {0};

    if (!channel_open(&ours, &theirs, error) ||
        !call("mount", "-onosuid,nodev,fsname=wsfs,subtype=wsfs", dir, theirs, error))
        return -1;

    /* Its answer is one byte, and no message of ours, but the descriptor comes the same way. */
    fd_clear(&theirs);
    channel_receive(ours, &answer);
    if (answer.fd_count == 1)
        return g_steal_fd(&answer.fds[0]);
    fusermount_detach(dir, true, NULL);
    text_fail(error, "mount %s: fusermount3 sent no descriptor", dir);
    return -1;
}

bool fusermount_detach(const char *dir, bool lazy, GError **error)
{
    return call("unmount", lazy ? "-uz" : "-u", dir, -1, error);
}

bool fusermount_is_view(const char *dir)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    char line[4 * PATH_MAX];
    struct mntent entry;
    bool found = false;

    if (!table)
        return false;
    while (getmntent_r(table, &entry, line, sizeof(line)))
        if (strcmp(entry.mnt_dir, dir) == 0)
            found = strcmp(entry.mnt_type, "fuse.wsfs") == 0;
    endmntent(table);
    return found;
}

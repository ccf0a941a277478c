/* wsfs umount */
#include <fcntl.h>
#include <sys/file.h>

#include "launcher/cli/subcommand.h"
#include "launcher/plan/hostpath.h"
#include "launcher/session/fusermount.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"

#define PATIENCE_MILLISECONDS 5000

/* The mount's keeper locks the directory until the run is on record as ended. It may be stopped. */
static void await_keeper(const char *dir)
{
    g_auto(Fd) fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    for (int i = 0; i < PATIENCE_MILLISECONDS; i++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
            return;
        g_usleep(G_TIME_SPAN_MILLISECOND);
    }
}

static bool unmount(const Options *options, GError **error)
{
    if (g_strv_length(options->arguments) != 1)
        return text_fail(error, "umount: give one directory; see 'wsfs umount --help'");

    g_autofree char *dir = hostpath_resolve_here(options->arguments[0]);
    if (!fusermount_is_view(dir))
        return text_fail(error, "unmount %s: no wsfs view is mounted there", dir);
    if (!fusermount_detach(dir, false, error))
        return false;
    await_keeper(dir);
    return true;
}

static int run_umount(const Options *options, GError **error)
{
    return unmount(options, error) ? 0 : -1;
}

const Subcommand cmd_umount = {
    .brief = "Remove such a mount",
    .spec.name = "umount",
    .spec.arguments = "DIR",
    .spec.summary = "Remove a view that 'wsfs mount' made.",
    .spec.takes = TAKES_MANY,
    .run = run_umount,
};

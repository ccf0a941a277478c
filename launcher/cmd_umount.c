/* wsfs umount */
#include <fcntl.h>
#include <sys/file.h>

#include "launcher/commands.h"
#include "launcher/fusermount.h"
#include "launcher/hostpath.h"
#include "launcher/options.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"

#define PATIENCE_MILLISECONDS 5000

static const OptionsSpec SPEC = {
    .name = "umount",
    .arguments = "DIR",
    .summary = "Remove a view that 'wsfs mount' made.",
};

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

int cmd_umount(int argc, char **argv, GError **error)
{
    g_autoptr(Options) options = options_parse(&SPEC, argc, argv, error);

    return options && unmount(options, error) ? 0 : -1;
}

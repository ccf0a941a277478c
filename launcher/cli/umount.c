/* `wsfs umount`: remove a view from the host. */
#include "launcher/cli/subcommand.h"
#include "launcher/keeper/keeper.h"
#include "launcher/plan/hostpath.h"
#include "policy/base/text.h"

static int run_umount(const Options *options, GError **error)
{
    if (g_strv_length(options->arguments) != 1) {
        text_fail(error, "umount: give one directory; see 'wsfs umount --help'");
        return -1;
    }

    g_autofree char *dir = hostpath_resolve_here(options->arguments[0]);

    return keeper_unmount(dir, error) ? 0 : -1;
}

const Subcommand cmd_umount = {
    .brief = "Remove such a mount",
    .spec.name = "umount",
    .spec.arguments = "DIR",
    .spec.summary = "Remove a view that 'wsfs mount' made.",
    .spec.takes = TAKES_MANY,
    .run = run_umount,
};

/* `wsfs umount`: remove a view from the host. */
#include "launcher/cli/subcommand.h"
#include "launcher/keeper/keeper.h"
#include "launcher/plan/hostpath.h"

static int run_umount(const Options *options, GError **error)
{
    g_autofree char *dir = hostpath_resolve_here(options->arguments[0]);

    return keeper_unmount(dir, error) ? 0 : -1;
}

const Subcommand cmd_umount = {
    .spec.name = "umount",
    .spec.arguments = "DIR",
    .spec.summary = "Remove a mounted view that is not in use",
    .spec.takes = TAKES_ONE,
    .run = run_umount,
};

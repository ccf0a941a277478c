/* wsfs bwrap, which is also what the link wsfs-bwrap runs. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "launcher/cli/run.h"
#include "launcher/cli/subcommand.h"
#include "launcher/plan/bwrap.h"
#include "launcher/store/store.h"

static int run_bwrap(const Options *options, GError **error)
{
    if (g_strcmp0(options->arguments[0], "--version") == 0) {
        puts("wsfs " WSFS_VERSION);
        return 0;
    }

    g_autoptr(Bwrap) bwrap = bwrap_parse(options->arguments, error);
    if (!bwrap)
        return -1;
    if (bwrap->die_with_parent)
        prctl(PR_SET_PDEATHSIG, (long)SIGKILL);

    Workspace *workspace = store_resolve(NULL, bwrap->directory, STORE_USE, error);
    g_autoptr(Plan) plan = workspace ? bwrap_plan(bwrap, workspace, error) : NULL;
    return plan ? run_plan(plan, error) : -1;
}

const Subcommand cmd_bwrap = {
    .brief = "Run a command as a bubblewrap command line describes",
    .spec.name = "bwrap",
    .spec.arguments = "FLAG... [--] COMMAND...",
    .spec.summary = "Run a command with bubblewrap's flags, and with wsfs's guards and history.\n"
                    "A flag that cannot be honoured is an error.",
    .spec.takes = TAKES_WORDS,
    .run = run_bwrap,
};

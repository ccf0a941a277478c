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

/* Codex takes a bwrap only if its help names the last three. Past a symlink, that is wsfs's own. */
const Subcommand cmd_bwrap = {
    .spec.name = "bwrap",
    .spec.arguments = "FLAG... [--] COMMAND...",
    .spec.summary = "Take bubblewrap's flags (--bind, --perms, --as-pid-1, --argv0, ...)",
    .spec.details = "The command runs with wsfs's guards and history. A flag that cannot be\n"
                    "honoured is an error. `wsfs-bwrap` does the same.",
    .spec.takes = TAKES_WORDS,
    .run = run_bwrap,
};

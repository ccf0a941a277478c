/* `wsfs mount`: the view on the host. */
#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/keeper/keeper.h"
#include "launcher/plan/hostpath.h"
#include "launcher/supervisor/session.h"
#include "policy/base/text.h"

static void print_text(const Keeper *keeper)
{
    output_path(keeper->workspace);
}

static void print_json(const Keeper *keeper)
{
    json_object *report = output_report();

    output_add_text(report, "mount", keeper->dir);
    output_add_text(report, "workspace", keeper->workspace);
    output_print(report);
}

static int run_mount(const Options *options, GError **error)
{
    if (g_strv_length(options->arguments) != 1) {
        text_fail(error, "mount: give one directory; see 'wsfs mount --help'");
        return -1;
    }

    g_autofree char *dir = hostpath_resolve_here(options->arguments[0]);
    g_autoptr(Plan) plan = session_plan(&options->request, PLAN_MOUNT, NULL, error);

    if (!plan)
        return -1;

    g_autofree char *workspace = g_build_filename(dir, plan->workspace->project, NULL);
    const Keeper keeper = {
        .plan = plan,
        .dir = dir,
        .workspace = workspace,
        .foreground = options_flag(options, "foreground"),
        .trace = options_flag(options, "trace"),
        .ready = options->json ? print_json : print_text,
    };
    return keeper_mount(&keeper, error) ? 0 : -1;
}

const Subcommand cmd_mount = {
    .brief = "Mount the same view on the host",
    .spec.name = "mount",
    .spec.arguments = "DIR",
    .spec.summary = "Mount the view on the host, and print where the workspace is in it.",
    .spec.takes = TAKES_WORKSPACE | TAKES_RULES | TAKES_JSON | TAKES_MANY,
    .spec.own = {{"foreground", 'f', NULL, "Stay until it is unmounted"},
                 {"trace", 0, NULL, "Print each operation on stderr"}},
    .run = run_mount,
};

/* `wsfs mount`: the view on the host. */
#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/keeper/keeper.h"
#include "launcher/plan/hostpath.h"
#include "launcher/supervisor/session.h"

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
    .spec.name = "mount",
    .spec.arguments = "DIR",
    .spec.summary = "Mount a run's view on the host, to look at its rules",
    .spec.details = "It confines no one. It prints where the workspace is in DIR, which must be\n"
                    "an empty directory outside the view. It needs fusermount3.",
    .spec.takes = TAKES_WORKSPACE | TAKES_POLICY | TAKES_PROFILE | TAKES_JSON | TAKES_ONE,
    .spec.verbs = VERB_BIT(RULE_RO) | VERB_BIT(RULE_RW) | VERB_BIT(RULE_HIDE) |
                  VERB_BIT(RULE_HOLD) | VERB_BIT(RULE_NATIVE) | VERB_BIT(RULE_PROTECT_REF) |
                  VERB_BIT(RULE_WORKTREES) | VERB_BIT(RULE_UNDO) | VERB_BIT(RULE_NO_UNDO) |
                  VERB_BIT(RULE_UNDO_LIMIT) | VERB_BIT(RULE_NO_GUARD) | VERB_BIT(RULE_INCLUDE) |
                  VERB_BIT(RULE_LOCK),
    .spec.own = {{"foreground", 'f', NULL, "Stay until it is unmounted"},
                 {"trace", 0, NULL, "Print each operation on stderr"}},
    .run = run_mount,
};

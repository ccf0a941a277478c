/* `wsfs checkpoint` */
#include "fs/history/checkpoint.h"
#include "launcher/cli/subcommand.h"
#include "launcher/delegate/worker_process.h"
#include "launcher/store/runs.h"
#include "launcher/store/store.h"
#include "launcher/worker/jobs.h"
#include "policy/base/text.h"

static bool check_label(const Options *options, GError **error)
{
    const char *label = options->arguments[0];

    if (label && options->arguments[1])
        return text_fail(error,
                         "checkpoint: unexpected argument '%s'; quote a label that has spaces",
                         options->arguments[1]);
    if (label && strlen(label) > CHECKPOINT_LABEL_LIMIT)
        return text_fail(error, "checkpoint: the label is longer than %d bytes",
                         CHECKPOINT_LABEL_LIMIT);
    if (label && *label && !label[strspn(label, "0123456789.@")])
        return text_fail(error, "checkpoint %s: that would be taken for a step's id; add a letter",
                         label);
    return true;
}

static int run_checkpoint(const Options *options, GError **error)
{
    if (!check_label(options, error))
        return -1;

    g_autoptr(Workspace) workspace =
        store_resolve(options->request.workspace, options->request.directory, STORE_USE, error);
    if (!workspace)
        return -1;
    return runs_add_checkpoint(workspace, 0, options->arguments[0], error) ? 0 : -1;
}

static int answer_checkpoint(const Asker *asker, G_GNUC_UNUSED const Request *request,
                             const Options *options, GError **error)
{
    const Work work = {checkpoint_work, WORK_TIDIES, asker->plan->workspace, .options = options,
                       .data = &asker->number};

    if (!check_label(options, error))
        return -1;
    return worker_run(&work, NULL, error);
}

const Subcommand cmd_checkpoint = {
    .spec.name = "checkpoint",
    .spec.arguments = "[LABEL]",
    .spec.summary = "Mark a moment to come back to",
    .spec.details = "`undo` and `diff` take the label for --to.",
    .spec.takes = TAKES_WORKSPACE | TAKES_MANY,
    .run = run_checkpoint,
    .answer = answer_checkpoint,
};

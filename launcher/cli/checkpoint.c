/* `wsfs checkpoint` */
#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/history/timeline.h"
#include "launcher/store/store.h"
#include "policy/base/text.h"

static int mark(const Workspace *workspace, unsigned run, const Options *options, GError **error)
{
    const char *label = options->arguments[0];

    if (label && options->arguments[1]) {
        text_fail(error, "checkpoint: unexpected argument '%s'; quote a label that has spaces",
                  options->arguments[1]);
        return -1;
    }
    return history_checkpoint(workspace, label, run, error) ? 0 : -1;
}

static int run_checkpoint(const Options *options, GError **error)
{
    g_autoptr(Workspace) workspace =
        store_resolve(options->request.workspace, options->request.directory, STORE_USE, error);

    return workspace ? mark(workspace, 0, options, error) : -1;
}

static int answer_checkpoint(const Asker *asker, G_GNUC_UNUSED const Request *request,
                             const Options *options, GError **error)
{
    return mark(asker->plan->workspace, asker->number, options, error);
}

const Subcommand cmd_checkpoint = {
    .brief = "Mark a moment to come back to",
    .spec.name = "checkpoint",
    .spec.arguments = "[LABEL]",
    .spec.summary = "Mark this moment, for `wsfs undo --to LABEL` and `wsfs diff --to LABEL`.",
    .spec.takes = TAKES_WORKSPACE | TAKES_MANY,
    .run = run_checkpoint,
    .answer = answer_checkpoint,
};

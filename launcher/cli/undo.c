/* `wsfs undo` */
#include "launcher/cli/reversal.h"
#include "launcher/cli/subcommand.h"

/* The undo that has just kept files, which --force then means to finish; or NULL. */
static const Reversal *unfinished(const Timeline *timeline)
{
    guint count = timeline->reversals->len;
    const Reversal *last =
        count > 0 ? &g_array_index(timeline->reversals, Reversal, count - 1) : NULL;

    if (!last || !last->left_files || !g_str_equal(last->kind, REVERSAL_UNDO))
        return NULL;
    for (guint i = 0; i < timeline->steps->len; i++) {
        const Step *step = timeline->steps->pdata[i];

        if (step->id.moment >= last->begin && step_stands(step))
            return NULL;
    }
    return last;
}

static int run_undo(const Options *options, GError **error)
{
    const char *to = options_value(options, "to");
    bool dry_run = options_flag(options, "dry-run"), force = options_flag(options, "force");
    g_auto(Subject) subject;

    if (!subject_open(&subject, options, !dry_run, error))
        return -1;

    const Reversal *last = force ? unfinished(subject.timeline) : NULL;
    if (to)
        subject.range = range_since(subject.timeline, to, error);
    else if (last)
        subject.range = range_again(subject.timeline, last);
    else
        subject.range = range_last(subject.timeline, error);
    if (!subject.range)
        return -1;
    return reversal_run(&subject, subject.paths ? REVERSAL_PART : REVERSAL_UNDO, dry_run, force,
                        options->json, error);
}

const Subcommand cmd_undo = {
    .brief = "Take back what the last run changed",
    .spec.name = "undo",
    .spec.arguments = "[PATH...]",
    .spec.summary =
        "Take back the last run that changed anything. Again, and it goes one run further back.",
    .spec.takes = TAKES_WORKSPACE | TAKES_JSON | TAKES_MANY,
    .spec.own = {{"to", 0, "STEP", "Go back to this step or checkpoint"},
                 {"dry-run", 'n', NULL, "Only say what would be done"},
                 {"force", 0, NULL, "Also put back what others have changed since"}},
    .run = run_undo,
};

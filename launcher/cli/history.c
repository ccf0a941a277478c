/* `wsfs history`: the runs that are kept, with their steps and the checkpoints between them. */
#include <stdio.h>
#include <string.h>

#include "launcher/cli/reversal.h"
#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/history/playback.h"
#include "policy/base/text.h"

typedef struct {
    const Timeline *timeline;
    json_object *runs, *checkpoints; /* NULL for text */
    guint next_checkpoint;
} Listing;

static char *clock_time(gint64 microseconds)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(microseconds / G_USEC_PER_SEC);

    return time ? g_date_time_format(time, "%T") : g_strdup("?");
}

/* Those up to that moment and time. */
static void add_checkpoints(Listing *listing, guint64 moment, gint64 time)
{
    const GArray *all = listing->timeline->checkpoints;

    for (; listing->next_checkpoint < all->len; listing->next_checkpoint++) {
        const Checkpoint *checkpoint = &g_array_index(all, Checkpoint, listing->next_checkpoint);

        if (checkpoint->moment > moment || checkpoint->time > time)
            break;
        if (checkpoint->moment <= listing->timeline->dropped)
            continue;

        g_autofree char *id = g_strdup_printf(CHECKPOINT_ID, checkpoint->moment);
        g_autofree char *clock = clock_time(checkpoint->time);
        const char *label = *checkpoint->label ? checkpoint->label : NULL;
        if (listing->checkpoints) {
            json_object *row = output_append_object(listing->checkpoints);

            output_add_text(row, "id", id);
            output_add_number(row, "time", checkpoint->time / G_USEC_PER_SEC);
            output_add_text(row, "label", label);
            output_add(row, "inside", json_object_new_boolean(checkpoint->run != 0));
        } else {
            output_line("  %-8s %s  checkpoint%s%s%s", id, clock,
                        checkpoint->run ? " from inside" : "",
                        !label            ? ""
                        : checkpoint->run ? ": "
                                          : " ",
                        checkpoint->label);
        }
    }
}

static const char *label_of(const Timeline *timeline, guint index)
{
    guint64 moment = ((const Step *)timeline->steps->pdata[index])->id.moment;
    guint64 previous = index > 0 ? ((const Step *)timeline->steps->pdata[index - 1])->id.moment : 0;

    for (guint i = timeline->checkpoints->len; i-- > 0;) {
        const Checkpoint *checkpoint = &g_array_index(timeline->checkpoints, Checkpoint, i);

        if (checkpoint->moment <= moment && checkpoint->moment > previous && *checkpoint->label)
            return checkpoint->label;
    }
    return NULL;
}

static void add_step(Listing *listing, guint index, json_object *steps)
{
    Step *step = listing->timeline->steps->pdata[index];
    g_autoptr(GPtrArray) alone = g_ptr_array_new();

    g_ptr_array_add(alone, step);

    g_autoptr(Changeset) set = playback_steps(listing->timeline, alone, NULL);
    ChangeCount count = changeset_count(set);
    bool undone = !step->is_reversal && !step_stands(step);
    g_autofree char *id = g_strdup_printf("%u.%u", step->id.run, step->id.number);
    add_checkpoints(listing, step->id.moment, G_MAXINT64);
    if (steps) {
        json_object *row = output_append_object(steps);

        output_add_text(row, "id", id);
        output_add_number(row, "time", step->time / G_USEC_PER_SEC);
        output_add_text(row, "label", label_of(listing->timeline, index));
        output_add_number(row, "files", count.files);
        output_add_number(row, "refs", count.refs);
        output_add(row, "undone", json_object_new_boolean(undone));
        output_add(row, "complete", json_object_new_boolean(count.lost == 0 && !step->gap));
        return;
    }

    g_autofree char *clock = clock_time(step->time), *text = reversal_count_text(&count);
    output_line("  %-8s %s  %s%s%s", id, clock,
                text               ? text
                : set->has_unsaved ? "only what is not saved"
                                   : "no net change",
                count.lost > 0 || step->gap ? ", not all saved" : "", undone ? " (undone)" : "");
}

static void add_run(Listing *listing, const HistoryRun *run)
{
    const GPtrArray *steps = listing->timeline->steps;
    json_object *rows = NULL;
    guint first = 0;

    while (first < steps->len && ((const Step *)steps->pdata[first])->id.run != run->number)
        first++;
    if (first == steps->len && run->changes->len == 0 && !run->live)
        return;
    add_checkpoints(listing, G_MAXUINT64, run->started * G_USEC_PER_SEC);
    if (listing->runs) {
        json_object *row = output_run_json(run);

        json_object_array_add(listing->runs, row);
        rows = output_add(row, "steps", json_object_new_array());
    } else {
        output_run(run);
    }
    if (first == steps->len && !rows && run->changes->len > 0)
        puts("  nothing saved");
    for (guint i = first; i < steps->len; i++)
        if (((const Step *)steps->pdata[i])->id.run == run->number)
            add_step(listing, i, rows);
}

/* A label may come from inside, and a shell's completion expands what it is given. */
static void print_names(const Timeline *timeline)
{
    for (guint i = 0; i < timeline->checkpoints->len; i++) {
        const char *label = g_array_index(timeline->checkpoints, Checkpoint, i).label;

        if (*label && !label[strspn(label, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-")])
            puts(label);
    }
    for (guint i = 0; i < timeline->steps->len; i++) {
        const Step *step = timeline->steps->pdata[i];

        printf("%u.%u\n", step->id.run, step->id.number);
    }
}

static int run_history(const Options *options, GError **error)
{
    g_auto(Subject) subject;

    if (!subject_open(&subject, options, false, error))
        return -1;
    if (options_flag(options, "names")) {
        print_names(subject.timeline);
        return 0;
    }

    g_autoptr(GArray) numbers = runs_list(subject.workspace, error);
    if (!numbers)
        return -1;

    json_object *report = options->json ? output_report() : NULL;
    Listing listing = {.timeline = subject.timeline};
    if (report) {
        output_add_text(report, "workspace", subject.workspace->name);
        listing.runs = output_add(report, "runs", json_object_new_array());
        listing.checkpoints = output_add(report, "checkpoints", json_object_new_array());
    } else {
        output_line("Workspace %s: %s", subject.workspace->name, subject.workspace->project);
    }
    for (guint i = 0; i < numbers->len; i++) {
        g_autoptr(HistoryRun) run =
            history_read(subject.workspace, g_array_index(numbers, unsigned, i));

        add_run(&listing, run);
    }
    add_checkpoints(&listing, G_MAXUINT64, G_MAXINT64);
    if (report)
        output_print(report);
    else if (subject.timeline->dropped > 0)
        puts("Older steps are no longer kept.");
    return 0;
}

const Subcommand cmd_history = {
    .brief = "List the runs, their steps and the checkpoints",
    .spec.name = "history",
    .spec.summary = "List the runs that changed anything, their steps, and the checkpoints.",
    .spec.takes = TAKES_WORKSPACE | TAKES_JSON,
    .spec.own = {{"names", 0, NULL, "Print only what --to takes, for completion"}},
    .run = run_history,
};

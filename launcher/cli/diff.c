/* `wsfs diff` */
#include <signal.h>
#include <stdio.h>

#include "launcher/cli/reversal.h"
#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/history/patch.h"
#include "launcher/history/selection.h"
#include "launcher/worker/held_report.h"
#include "policy/base/text.h"

#define FILE_LIMIT ((off_t)256 * 1024 * 1024)
#define HELD_SHOWN 20U

/* Whatever the user's settings say, `git apply` has to take it. */
#define DIFF                                                                                       \
    "diff", "--no-ext-diff", "--no-textconv", "--no-relative", "--src-prefix=a/",                  \
        "--dst-prefix=b/", "-M"

static void ignore_signal(int number G_GNUC_UNUSED)
{
}

static int show(const Patch *patch, bool stat, GError **error)
{
    const char *form = stat ? "--stat" : isatty(STDOUT_FILENO) ? "--patch" : "--binary";

    /* Ctrl-C is the pager's. A handler, unlike SIG_IGN, is not inherited. */
    signal(SIGINT, ignore_signal);
    int status = host_git_run_on(patch->git, GIT_ARGUMENTS(DIFF, form, PATCH_TREES),
                                 (const int[]){-1, -1, -1}, error);
    if (status > 0 && status < 128)
        text_fail(error, "git diff: exit status %d", status);
    return status == 0 || status >= 128 ? status : -1;
}

static GPtrArray *list_held(const Subject *subject)
{
    GPtrArray *held = held_list(subject->workspace);

    for (guint i = held->len; i-- > 0;)
        if (!selection_covers(subject->paths, ((const HeldChange *)held->pdata[i])->entry->path))
            g_ptr_array_remove_index(held, i);
    return held;
}

/* The patch has none of git's own files, and does not say which of the others are held. */
static void name_held(const Subject *subject)
{
    g_autoptr(GPtrArray) held = list_held(subject);

    for (guint i = 0; i < MIN(held->len, HELD_SHOWN); i++)
        text_warn("held from the host: %s",
                  history_short_path(((const HeldChange *)held->pdata[i])->entry->path,
                                     subject->workspace->project));
    if (held->len > HELD_SHOWN)
        text_warn("and %u more; see `wsfs review`", held->len - HELD_SHOWN);
}

static int print_json(const Subject *subject, const Patch *patch, const GPtrArray *notes,
                      GError **error)
{
    g_autoptr(GArray) stats = patch ? patch_stats(patch, error) : g_array_new(FALSE, FALSE, 1);

    if (!stats)
        return -1;

    g_autoptr(GPtrArray) held = list_held(subject);
    json_object *report = output_report();
    output_add_text(report, "workspace", subject->workspace->name);
    output_add(report, "files", output_stats(stats));
    output_add(report, "incomplete", output_strings(notes));
    output_add(report, "held", held_json(held, subject->workspace));
    output_print(report);
    return 0;
}

static void add_notes(GPtrArray *notes, const Subject *subject, const Patch *patch)
{
    const Changeset *set = subject->range->set;

    g_ptr_array_extend(notes, set->gaps, (GCopyFunc)(void (*)(void))g_strdup, NULL);
    g_ptr_array_extend(notes, patch->omitted, (GCopyFunc)(void (*)(void))g_strdup, NULL);
    for (guint i = 0; i < set->excluded->len; i++)
        if (selection_covers(subject->paths, set->excluded->pdata[i]))
            g_ptr_array_add(notes,
                            g_strdup_printf("%s is left out: changes there are not saved",
                                            history_short_path(set->excluded->pdata[i],
                                                               subject->workspace->project)));
}

static int run_diff(const Options *options, GError **error)
{
    const char *to = options_value(options, "to");
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    g_auto(Subject) subject;

    if (!subject_open(&subject, options, false, error))
        return -1;
    subject.range =
        to ? range_since(subject.timeline, to, error) : range_last(subject.timeline, error);
    if (g_error_matches(*error, WSFS_ERROR, RANGE_EMPTY)) {
        g_clear_error(error);
        return options->json ? print_json(&subject, NULL, notes, error) : 0;
    }

    g_autoptr(OwnRun) view = subject.range ? reversal_view(&subject, subject.range, error) : NULL;
    g_autoptr(Patch) patch =
        view ? patch_new(subject.range->set, view->direct, subject.paths, FILE_LIMIT, error) : NULL;
    if (!patch)
        return -1;
    add_notes(notes, &subject, patch);
    if (options->json)
        return print_json(&subject, patch, notes, error);

    int status = show(patch, options_flag(options, "stat"), error);
    for (guint i = 0; status >= 0 && i < notes->len; i++)
        text_warn("%s", (const char *)notes->pdata[i]);
    if (status >= 0)
        name_held(&subject);
    return status;
}

const Subcommand cmd_diff = {
    .brief = "Show what the last run changed, as a patch",
    .spec.name = "diff",
    .spec.arguments = "[PATH...]",
    .spec.summary = "Show what `wsfs undo` would take back, as a patch that `git apply` takes.",
    .spec.takes = TAKES_WORKSPACE | TAKES_JSON | TAKES_MANY,
    .spec.own = {{"to", 0, "STEP", "Show all since this step or checkpoint"},
                 {"stat", 0, NULL, "Only count the lines"}},
    .run = run_diff,
};

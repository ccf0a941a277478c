/* `wsfs trust`: a rule file for every run in this repository. */
#include <stdio.h>

#include "launcher/cli/subcommand.h"
#include "launcher/common/output.h"
#include "launcher/plan/hostpath.h"
#include "launcher/store/trusted.h"
#include "launcher/supervisor/session.h"
#include "policy/base/file.h"
#include "policy/base/text.h"

/* The rules and not the file's text, in which they could be disguised. */
static void show(const char *file, const GPtrArray *rules, bool as_json)
{
    g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < rules->len; i++)
        g_ptr_array_add(lines, rule_text(rules->pdata[i]));
    for (guint i = 0; !as_json && i < lines->len; i++)
        output_line("%s", (const char *)lines->pdata[i]);
    if (as_json) {
        json_object *report = output_report();

        output_add_text(report, "file", file);
        output_add(report, "rules", output_strings(lines));
        output_print(report);
    }
}

static int run_trust(const Options *options, GError **error)
{
    const char *given = options->arguments[0];
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    g_autofree char *file = given ? hostpath_absolute(given) : NULL;
    g_autoptr(GBytes) content = NULL;

    if (g_strv_length(options->arguments) + options_flag(options, "forget") != 1) {
        text_fail(error, "trust: give one FILE, or --forget; see 'wsfs trust --help'");
        return -1;
    }
    if (file && file_read_path(file, 0, RULE_FILE_LIMIT, &content) < 0) {
        text_fail_errno(error, "read rules %s", file);
        return -1;
    }
    if (file && !rule_file_parse(file, content, rules, error))
        return -1;

    /* Rules that no run could start with are refused here. */
    const PlanRequest request = {options->request.directory, .rules = rules, .skips_trusted = true};
    g_autoptr(Plan) plan = session_plan(&request, PLAN_EXPLAIN, NULL, error);
    if (!plan)
        return -1;

    const StorePaths *paths = &plan->workspace->paths;
    const char *repository = plan->git ? plan->git->common_dir : plan->workspace->project;
    if (!file)
        return trusted_forget(paths, repository, error) ? 0 : -1;
    show(file, rules, options->json);
    if (!output_confirm("Use these rules for every run in this repository?"))
        return 1;
    return trusted_write(paths, repository, file, content, error) ? 0 : -1;
}

const Subcommand cmd_trust = {
    .spec.name = "trust",
    .spec.arguments = "(FILE | --forget)",
    .spec.summary = "Use a file's rules for every run in this repository",
    .spec.details = "It shows the rules and keeps a copy, so no run can widen them.",
    .spec.takes = TAKES_DIRECTORY | TAKES_JSON | TAKES_MANY,
    .spec.own = {{"forget", 0, NULL, "Drop the copy"}},
    .run = run_trust,
};

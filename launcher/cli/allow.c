/* `wsfs allow`: more rules for a sandbox that is running, and for a workspace's later runs. */
#include <string.h>

#include "launcher/cli/subcommand.h"
#include "launcher/plan/hostpath.h"
#include "launcher/store/store.h"
#include "launcher/supervisor/allow.h"
#include "launcher/supervisor/session.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define SAVED_HEADER "# wsfs allow --save, format 1. A rule file: remove a line to take it back.\n"

/* As a line of a rule file, which must read back as the same rule. */
static bool add_line(GString *text, const Rule *rule, const char *here, GError **error)
{
    bool from_here = rule_verb_takes_path(rule->verb) && rule_anchor(rule->value) == ANCHOR_CWD;
    g_autofree char *value =
        from_here ? g_build_filename(here, rule->value, NULL) : g_strdup(rule->value);
    g_autoptr(GString) line = g_string_new(value);
    g_autoptr(GPtrArray) again = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);

    if (rule->verb == RULE_SKIPPED)
        return text_fail(error, "allow: %s", rule->value);
    g_string_replace(line, " ", "\\ ", 0);
    g_string_replace(line, "#", "\\#", 0);
    g_string_prepend(g_string_prepend_c(line, ' '), rule_verb_name(rule->verb));
    g_string_append_c(line, '\n');

    g_autoptr(GBytes) bytes = g_bytes_new(line->str, line->len);
    if (!widen_parse("allow", bytes, again, NULL) || again->len != 1 ||
        strcmp(((const Rule *)again->pdata[0])->value, value) != 0)
        return text_fail(error,
                         "allow --%s %s: a rule file cannot hold this name; name its directory",
                         rule_verb_name(rule->verb), value);
    g_string_append(text, line->str);
    return true;
}

/* Against the rules that the workspace's next run will have. */
static bool check_for_later(const Options *options, const char *text, GError **error)
{
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    const PlanRequest request = {.directory = options->request.directory,
                                 .workspace = options->request.workspace,
                                 .rules = none};
    g_autoptr(Plan) plan = session_plan(&request, PLAN_EXPLAIN, NULL, error);
    g_autoptr(WiderPlan) wider = plan ? widen_plan(plan, text, error) : NULL;

    return wider && widen_check_skipped(wider, plan->rules->len, error);
}

/* A line that is there already moves to the end, where it is strongest. */
static bool save(const Workspace *workspace, const char *text, GError **error)
{
    g_autofree char *path = widen_saved_path(workspace);
    g_auto(Fd) lock = store_lock(&workspace->paths, error);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GBytes) old = NULL;

    if (lock < 0)
        return false;
    if (file_read_path(path, 0, RULE_FILE_LIMIT, &old) < 0 && errno != ENOENT)
        return text_fail_errno(error, "read %s", path);

    g_autoptr(GString) content = g_string_new(old ? g_bytes_get_data(old, NULL) : SAVED_HEADER);
    if (!g_str_has_suffix(content->str, "\n"))
        g_string_append_c(content, '\n');
    for (char **line = lines; **line; line++) {
        g_autofree char *whole = g_strconcat("\n", *line, "\n", NULL);

        g_string_replace(content, whole, "\n", 0);
        g_string_append(content, whole + 1);
    }
    return store_write_file(path, content->str, error);
}

static bool allow(const Options *options, const char *text, GError **error)
{
    bool saves = options_flag(options, "save");

    if (saves && !check_for_later(options, text, error))
        return false;
    g_autoptr(Workspace) workspace =
        store_resolve(options->request.workspace, options->request.directory,
                      saves ? STORE_USE : STORE_PREVIEW, error);
    int runs = workspace ? allow_send(workspace, text, error) : -1;
    if (runs < 0)
        return false;
    if (saves)
        return save(workspace, text, error);
    return runs > 0 ||
           text_fail(error, "allow: %s is not running on this machine; add --save for its next run",
                     workspace->name);
}

static int run_allow(const Options *options, GError **error)
{
    const GPtrArray *rules = options->request.rules;
    g_autofree char *given = hostpath_absolute(options->request.directory ?: ".");
    g_autofree char *here = path_resolve("/", given);
    g_autoptr(GString) text = g_string_new(NULL);
    bool ok = rules->len > 0 ||
              text_fail(error, "allow: give --ro, --rw, --forward, --allow-host or --no-undo");

    for (guint i = 0; ok && i < rules->len; i++)
        ok = add_line(text, rules->pdata[i], here, error);
    if (ok && text->len >= WIDEN_TEXT_LIMIT)
        ok = text_fail(error, "allow: the rules are longer than %zu KiB", WIDEN_TEXT_LIMIT / 1024);
    return ok && allow(options, text->str, error) ? 0 : -1;
}

const Subcommand cmd_allow = {
    .spec.name = "allow",
    .spec.arguments = "[NAME]",
    .spec.summary = "Grant a path, port or host to a running sandbox",
    .spec.takes = TAKES_WORKSPACE | TAKES_NAME,
    .spec.verbs = VERB_BIT(RULE_RO) | VERB_BIT(RULE_RW) | VERB_BIT(RULE_ALLOW_HOST) |
                  VERB_BIT(RULE_FORWARD) | VERB_BIT(RULE_NO_UNDO),
    .spec.own = {{"save", 0, NULL, "Keep them for the workspace's later runs too"}},
    .run = run_allow,
};

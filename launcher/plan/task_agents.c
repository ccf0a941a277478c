#include "launcher/plan/task_agents.h"

#include <string.h>

#include "launcher/plan/hostpath.h"
#include "launcher/plan/mounts.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/owned.h"
#include "policy/rules/variable.h"

#define MEMORY_ORIGIN "profile claude, the project's memory"

/* An entry in a list or an object of JSON. */
#define JSON_ENTRY "(?<=[[{,])(\\s*\")", "(\"(\\s*:\\s*(\"\\w+\"|true|false))?)(?=\\s*[]},])", ","

/* In each file, the text before and after the path of a trusted directory, and between two such. */
static const struct {
    const char *file, *before, *after, *between;
} TRUST_ENTRIES[] = {
    {"config.toml", "(\\[projects\\.\")", "(\"\\]\\s*trust_level *= *\"\\w+\")", "\n"}, /* Codex */
    {"config.json", JSON_ENTRY},         /* Copilot */
    {"trustedFolders.json", JSON_ENTRY}, /* Gemini CLI */
    {"trust.json", JSON_ENTRY},          /* pi */
};

/* NULL if the workspace is no task. */
static char *find_main_checkout(const Plan *plan)
{
    if (!plan->git || !path_type(plan->git->git_dir, GIT_TASK_FILE))
        return NULL;
    return g_str_has_suffix(plan->git->common_dir, "/.git")
               ? g_path_get_dirname(plan->git->common_dir)
               : g_strdup(plan->git->common_dir);
}

static char *memory_of(const Plan *plan, const char *project)
{
    g_autofree char *written =
        variable_expand("${CLAUDE_CONFIG_DIR:-~/.claude}/projects", &(char *){NULL});
    g_autofree char *projects = hostpath_expand(written, plan->home, "/");
    g_autofree char *key =
        g_strcanon(g_strdup(project), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS, '-');

    return g_build_filename(projects, key, "memory", NULL);
}

void task_agents_hold_memory(const Plan *plan, GPtrArray *rules)
{
    g_autofree char *main_top =
        g_strcmp0(plan->profile, "claude") == 0 ? find_main_checkout(plan) : NULL;
    g_autofree char *memory = main_top ? memory_of(plan, main_top) : NULL;
    Rule *rule = memory && g_file_test(memory, G_FILE_TEST_IS_DIR)
                     ? rule_new(RULE_HOLD, memory, MEMORY_ORIGIN, NULL)
                     : NULL;

    if (rule) {
        rule->source = RULE_FROM_PROFILE;
        g_ptr_array_add(rules, rule);
    }
}

void task_agents_want_mounts(const Plan *plan, GPtrArray *wanted)
{
    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];
        g_autofree char *own =
            g_str_equal(rule->origin, MEMORY_ORIGIN) ? memory_of(plan, plan->top) : NULL;

        if (own && plan_is_private(plan, own))
            mounts_add(wanted, MOUNT_SYMLINK, rule->value, own, "the project's memory");
    }
}

/* Of all that the host's file has on each project, only the trust is taken. */
static char *add_claudes_trust(const Plan *plan, int fd, const char *dir, const char *text)
{
    g_autoptr(json_object) host = seeds_read_json(&(Seed){0}, fd);
    json_object *project = json_object_object_get(json_object_object_get(host, "projects"), dir);

    if (!json_object_get_boolean(json_object_object_get(project, "hasTrustDialogAccepted")))
        return NULL;

    g_autoptr(json_object) copy = json_tokener_parse(text);
    g_autofree char *main_top = find_main_checkout(plan);
    const char *const tops[] = {main_top, plan->workspace->project, plan->workspace->link};
    json_object *projects = json_object_new_object();
    for (size_t i = 0; i < G_N_ELEMENTS(tops); i++)
        json_object_object_add(projects, tops[i],
                               json_tokener_parse("{\"hasTrustDialogAccepted\": true}"));
    json_object_object_add(copy, "projects", projects);
    return g_strdup(json_object_to_json_string_ext(copy, JSON_C_TO_STRING_PRETTY));
}

/* Repeats the entry of `dir` for the task. NULL if there is none. */
static char *repeat_entry(const Plan *plan, const char *file, const char *dir, const char *text)
{
    g_autofree char *quoted = g_regex_escape_string(dir, -1);

    /* TOML forbids a second entry, and these characters would need escapes. */
    if (strstr(text, plan->top) || strpbrk(plan->top, "\"\\\n"))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(TRUST_ENTRIES); i++) {
        g_autofree char *pattern =
            g_strconcat(TRUST_ENTRIES[i].before, quoted, TRUST_ENTRIES[i].after, NULL);
        g_autofree char *twice =
            g_strdup_printf("\\g<1>%s\\g<2>%s\\g<0>", plan->top, TRUST_ENTRIES[i].between);
        g_autoptr(GRegex) entry = g_str_equal(file, TRUST_ENTRIES[i].file)
                                      ? g_regex_new(pattern, G_REGEX_RAW, 0, NULL)
                                      : NULL;

        if (entry && g_regex_match(entry, text, 0, NULL))
            return g_regex_replace(entry, text, -1, 0, twice, 0, NULL);
    }
    return NULL;
}

char *task_agents_add_trust(const Plan *plan, const Seed *seed, int fd, char *text)
{
    g_autofree char *dir = text ? find_main_checkout(plan) : NULL;
    const char *file = strrchr(seed->path, '/') + 1;

    /* Trust in a directory covers what is in it. */
    for (; dir && *dir; *strrchr(dir, '/') = '\0') {
        char *trusting = g_str_equal(file, ".claude.json") ? add_claudes_trust(plan, fd, dir, text)
                                                           : repeat_entry(plan, file, dir, text);

        if (trusting) {
            g_free(text);
            return trusting;
        }
    }
    return text;
}

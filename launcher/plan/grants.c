#include "launcher/plan/grants.h"

#include <string.h>

#include "launcher/plan/hostpath.h"
#include "launcher/store/runs.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define SIZE_LIMIT ((size_t)64 * 1024 * 1024)

static const RuleVerb recorded_verbs[] = {RULE_RW, RULE_HOLD, RULE_NO_GUARD, RULE_WORKTREES};

char *grants_settled_value(const Plan *plan, const Rule *rule)
{
    if (rule_anchor(rule->value) == ANCHOR_WORKSPACE)
        return g_strdup(rule->value);

    g_autofree char *path = hostpath_expand(rule->value, plan->home, plan->caller_dir);
    return path_resolve("/", path);
}

static void add_word(GString *words, const char *word)
{
    g_string_append_len(words, word, (gssize)strlen(word) + 1);
}

static void add_grant(GString *words, RuleVerb verb, const char *value)
{
    add_word(words, rule_verb_name(verb));
    add_word(words, value);
}

bool grants_record(const Plan *plan, unsigned run, GError **error)
{
    g_autofree char *path = runs_grants_path(plan->workspace, run);
    const GPtrArray *trees = policy_trees(plan->policy);
    g_autoptr(GString) words = g_string_new(NULL);

    add_word(words, GRANTS_FORMAT);
    /* Paths come from the policy, which has left out those that it would not grant. */
    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        if (tree->rule->verb == RULE_RW && tree->rule->source != RULE_FROM_WSFS)
            add_grant(words, RULE_RW, tree->path);
    }
    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb == RULE_HOLD) {
            g_autofree char *value = grants_settled_value(plan, rule);

            add_grant(words, rule->verb, value);
        } else if (rule->verb == RULE_NO_GUARD || rule->verb == RULE_WORKTREES ||
                   (rule->verb == RULE_RW && rule_anchor(rule->value) == ANCHOR_WORKSPACE)) {
            add_grant(words, rule->verb, rule->value);
        }
    }
    return g_file_set_contents_full(path, words->str, (gssize)words->len, G_FILE_SET_CONTENTS_NONE,
                                    0600, error);
}

static Rule *parse_grant(const char *verb, const char *value)
{
    for (size_t i = 0; i < G_N_ELEMENTS(recorded_verbs); i++)
        if (g_str_equal(verb, rule_verb_name(recorded_verbs[i])))
            return rule_new(recorded_verbs[i], value, "the run's grants", NULL);
    return NULL;
}

bool grants_parse(GBytes *content, GPtrArray *rules)
{
    size_t size;
    const char *data = g_bytes_get_data(content, &size);

    if (size == 0 || data[size - 1] != '\0' || !g_str_equal(data, GRANTS_FORMAT))
        return false;
    for (const char *verb = data + sizeof GRANTS_FORMAT; verb < data + size;) {
        const char *value = strchr(verb, '\0') + 1;
        Rule *rule = value < data + size ? parse_grant(verb, value) : NULL;

        if (!rule)
            return false;
        g_ptr_array_add(rules, rule);
        verb = strchr(value, '\0') + 1;
    }
    return true;
}

bool grants_read(const Workspace *workspace, unsigned run, GPtrArray *rules, GError **error)
{
    g_autofree char *path = runs_grants_path(workspace, run);
    g_autoptr(GBytes) content = NULL;

    if (file_read_path(path, 0, SIZE_LIMIT, &content) < 0)
        return errno == ENOENT || text_fail_errno(error, "read %s", path);
    return grants_parse(content, rules) ||
           text_fail(error,
                     "read %s: it is damaged, or from a newer wsfs; remove it, and give the "
                     "run's --rw and --no-guard options again",
                     path);
}

GHashTable *grants_places(const Workspace *workspace)
{
    GHashTable *places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) runs = runs_list(workspace, NULL);

    for (guint i = 0; runs && i < runs->len; i++) {
        g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);

        grants_read(workspace, g_array_index(runs, unsigned, i), rules, NULL);
        for (guint j = 0; j < rules->len; j++) {
            const Rule *rule = rules->pdata[j];

            if (*rule->value == '/')
                g_hash_table_add(places, g_strdup(rule->value));
        }
    }
    return places;
}

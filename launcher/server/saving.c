#include "launcher/server/saving.h"

#include "launcher/plan/grants.h"
#include "launcher/plan/widen.h"

#define USUAL_LIMIT ((guint64)2 << 30)

guint64 saving_limit(const Plan *plan)
{
    guint64 limit = USUAL_LIMIT;

    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb == RULE_UNDO_LIMIT)
            rule_parse_size(rule->value, &limit);
    }
    return limit;
}

void saving_add_grants(StepSaver *saver, const Policy *policy)
{
    const GPtrArray *trees = policy_trees(policy);

    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        if (tree->rule->verb == RULE_RW && tree->rule->source != RULE_FROM_WSFS)
            save_add_rule(saver, rule_verb_name(RULE_RW), tree->path);
    }
}

StepSaver *saving_new_steps(const Plan *plan, unsigned run, Fd dir, bool own)
{
    Scope *scope = scope_new(plan->workspace->project, plan->git, own);
    StepSaver *saver = save_new(
        scope, step_writer_new(dir, run, own ? STEP_NO_LIMIT : saving_limit(plan)), plan->git, own);

    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];
        bool is_pattern = rule_anchor(rule->value) == ANCHOR_WORKSPACE;

        if (rule->verb == RULE_UNDO || rule->verb == RULE_NO_UNDO) {
            g_autofree char *value = grants_settled_value(plan, rule);

            scope_add_rule(scope, value, rule->verb == RULE_UNDO);
        } else if (rule->verb == RULE_HOLD) {
            g_autofree char *value = grants_settled_value(plan, rule);

            save_add_rule(saver, rule_verb_name(rule->verb), value);
        } else if (rule->verb == RULE_NO_GUARD || rule->verb == RULE_WORKTREES ||
                   (rule->verb == RULE_RW && is_pattern)) {
            save_add_rule(saver, rule_verb_name(rule->verb), rule->value);
        }
    }
    saving_add_grants(saver, plan->policy);
    return saver;
}

static void add_rules(Extent *extent, const Plan *plan, const GPtrArray *rules)
{
    for (guint i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        if (rule->verb == RULE_UNDO || rule->verb == RULE_NO_UNDO) {
            g_autofree char *value = grants_settled_value(plan, rule);

            extent_add_rule(extent, value, rule->verb == RULE_UNDO);
        }
    }
}

void saving_set_rules(Saver *saver, const Plan *plan, const char *allowed)
{
    g_autoptr(GPtrArray) more = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    g_autoptr(GBytes) text = g_bytes_new_static(allowed, strlen(allowed));

    widen_parse(RULE_ALLOWED, text, more, NULL);
    extent_clear_rules(saver_extent(saver));
    add_rules(saver_extent(saver), plan, plan->rules);
    add_rules(saver_extent(saver), plan, more);
}

Saver *saving_new(const Plan *plan, unsigned run, Fd dir, bool own)
{
    Extent *extent = extent_new(plan->policy, plan->workspace->project,
                                plan->git ? plan->git->common_dir : NULL, own);
    bool has_command = !own && plan->command && *plan->command;
    g_autofree char *line = has_command ? command_line(plan->command, false) : g_strdup("wsfs");

    add_rules(extent, plan, plan->rules);
    return saver_new(dir, run, own ? SAVER_EVERYTHING : saving_limit(plan), extent, line);
}

#include "launcher/server/saving.h"

#include "launcher/plan/grants.h"
#include "launcher/plan/widen.h"

#define USUAL_LIMIT ((guint64)2 << 30)

/* The `undo-limit` in force, in bytes. */
static guint64 saving_limit(const Plan *plan)
{
    guint64 limit = USUAL_LIMIT;

    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb == RULE_UNDO_LIMIT)
            rule_parse_size(rule->value, &limit);
    }
    return limit;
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

#include "launcher/plan/narrow.h"

#include "policy/base/path.h"
#include "policy/base/text.h"

static bool is_written_by_user(const Plan *run, const char *path)
{
    for (guint i = 0; i < run->rules->len; i++) {
        const Rule *rule = run->rules->pdata[i];
        bool opens = rule->source == RULE_FROM_USER && rule->verb == RULE_RW;
        g_autofree char *dir = opens ? plan_granted_path(run, rule) : NULL;

        if (dir && path_below(path, dir))
            return true;
    }
    return path_below(path, run->workspace->project) != NULL;
}

/* Within what the user has made writable, the rules of others restrict; elsewhere they grant. */
static bool may_restrict(const Plan *run, const Rule *rule)
{
    g_autofree char *path = plan_granted_path(run, rule);

    return rule_verb_takes_path(rule->verb) && (!path || is_written_by_user(run, path));
}

static bool is_taken(const Plan *run, const Rule *rule)
{
    switch (rule->verb) {
    case RULE_NET:
    case RULE_ALLOW_HOST:
    case RULE_FORWARD:
    case RULE_PUBLISH:
    case RULE_SOCKET:
    case RULE_SSH:
        return false;
    default:
        return rule->source == RULE_FROM_USER ||
               ((rule->source == RULE_FROM_PROFILE || rule->verb == RULE_HOLD) &&
                may_restrict(run, rule));
    }
}

void narrow_copy_rules(const Plan *run, GPtrArray *rules)
{
    for (guint i = 0; i < run->rules->len; i++)
        if (is_taken(run, run->rules->pdata[i]))
            g_ptr_array_add(rules, rule_copy(run->rules->pdata[i], NULL));
}

void narrow_drop_unseen(const Plan *run, GPtrArray *rules)
{
    for (guint i = rules->len; i-- > 0;) {
        const Rule *rule = rules->pdata[i];
        g_autofree char *path = plan_granted_path(run, rule);
        mode_t type = path ? path_type("/", path) : 0;

        if (type == 0)
            continue;
        PolicySight sight = policy_see(run->policy, path, S_ISDIR(type));
        if (sight.source == POLICY_FROM_HOME || sight.rule == &GUARDS[GUARD_NOT_GRANTED])
            g_ptr_array_remove_index(rules, i);
    }
}

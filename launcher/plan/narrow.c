#include "launcher/plan/narrow.h"

#include "launcher/plan/environment.h"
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

bool narrow_set_call(Plan *plan, char *const *command, const char *directory, char **variables,
                     GPtrArray *env_rules, GError **error)
{
    Workspace *workspace = plan->workspace;
    const char *start =
        path_below(directory, workspace->link) ?: path_below(directory, workspace->project);
    g_autoptr(GString) path = g_string_new(g_environ_getenv(variables, "PATH"));

    if (!start)
        return text_fail(error, "check in %s: it is not in the workspace, %s", directory,
                         workspace->link);
    workspace->start = g_intern_string(start);
    g_free(plan->cwd);
    plan->cwd = g_build_filename(plan->top, start, NULL);
    g_strfreev(plan->command);
    plan->command = g_strdupv((char **)command);

    plan->variables = variables;
    g_ptr_array_extend(plan->rules, env_rules, rule_copy, NULL);
    g_string_replace(path, ":" PLAN_BIN_DIR, "", 0);
    g_strfreev(plan->environment);
    plan->environment = environment_new(plan, path->len > 0 ? path->str : NULL);
    return true;
}

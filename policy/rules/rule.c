#include "policy/rules/rule.h"

#include <string.h>

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/build/build.h"

RuleAnchor rule_anchor(const char *value)
{
    if (*value == '/')
        return ANCHOR_ROOT;
    if (path_below(value, "~"))
        return ANCHOR_HOME;
    return path_below(value, "..") ? ANCHOR_CWD : ANCHOR_WORKSPACE;
}

/* Each check returns NULL for a good value, or what is wrong with it and the fix. */
typedef const char *(*ValueCheck)(const char *value);

static const char *check_path(const char *value)
{
    if (*value == '!')
        return "a rule cannot be negated; make an exception with a later line such as "
               "\"rw PATTERN\", or write \\! for a name that starts with !";
    if (g_str_has_prefix(value, "${") || path_below(value, "$HOME") || path_below(value, "$PWD") ||
        g_str_has_prefix(value, "$XDG_"))
        return "variables are not expanded; write ~/ for the home and ./ for the workspace";
    if (value[0] == '~' && g_ascii_isalpha(value[1]) && strchr(value, '/'))
        return "~USER is not expanded; write ~/PATH or an absolute path";
    if (rule_anchor(value) == ANCHOR_WORKSPACE && path_climbs(value))
        return "a pattern stays within the workspace and has no \"..\"; write an absolute path";
    return NULL;
}

static const char *check_env(const char *value)
{
    size_t length = strcspn(value, "=");

    if (length > 1 && strcmp(value + length - 1, "*") == 0)
        length--;
    for (size_t i = 0; i < length; i++)
        if (!g_ascii_isalnum(value[i]) && value[i] != '_')
            length = 0;
    if (length == 0 || g_ascii_isdigit(*value))
        return "expected NAME, PREFIX* or NAME=VALUE, with only letters, digits and _ in the name";
    return NULL;
}

static const char *check_net(const char *value)
{
    static const char *const modes[] = {"host", "none", "profile", NULL};

    return g_strv_contains(modes, value) ? NULL : "expected host, none or profile";
}

GuardSet policy_guard_named(const char *name)
{
    static const struct {
        const char *name;
        GuardSet guard;
    } guards[] = {
        {"git-config", GUARD_GIT_CONFIG},
        {"git-hooks", GUARD_GIT_HOOKS},
        {"nested-repos", GUARD_NESTED_REPOS},
        {"path", GUARD_PATH},
    };
    GuardSet found = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(guards); i++)
        if (strcmp(name, guards[i].name) == 0)
            found = guards[i].guard;
    return found;
}

static const char *check_guard(const char *value)
{
    return policy_guard_named(value) ? NULL
                                     : "expected git-config, git-hooks, nested-repos or path";
}

static const char *check_empty(const char *value)
{
    return *value ? "it takes no value" : NULL;
}

static const struct {
    const char *name;
    const char *example; /* of a value; NULL when it takes none */
    ValueCheck check;    /* NULL for hosts and ports, which the network's plan parses */
} VERBS[] = {
    [RULE_RO] = {"ro", "./docs", check_path},
    [RULE_RW] = {"rw", "~/.cache/ccache", check_path},
    [RULE_HIDE] = {"hide", ".env", check_path},
    [RULE_NATIVE] = {"native", "./target", check_path},
    [RULE_SOCKET] = {"socket", "/run/postgresql/.s.PGSQL.5432", check_path},
    [RULE_ENV] = {"env", "NAME=VALUE", check_env},
    [RULE_NET] = {"net", "none", check_net},
    [RULE_ALLOW_HOST] = {"allow-host", "example.org", NULL},
    [RULE_FORWARD] = {"forward", "5432", NULL},
    [RULE_PUBLISH] = {"publish", "3000", NULL},
    [RULE_NESTED] = {"nested", NULL, check_empty},
    [RULE_NO_GUARD] = {"no-guard", "git-hooks", check_guard},
    [RULE_GUARD] = {"guard", "path", NULL},
};

static bool check_value(RuleVerb verb, const char *value, const char *origin, GError **error)
{
    const char *name = VERBS[verb].name;

    if (*value == '\0' && VERBS[verb].example)
        return text_fail(error, "%s: %s: needs a value, as in \"%s %s\"", origin, name, name,
                         VERBS[verb].example);
    if (verb != RULE_ENV && strlen(value) > RULE_VALUE_LIMIT)
        return text_fail(error, "%s: %s: the value is longer than %d bytes", origin, name,
                         RULE_VALUE_LIMIT);

    const char *fault = VERBS[verb].check ? VERBS[verb].check(value) : NULL;
    return !fault || text_fail(error, "%s: %s %.200s: %s", origin, name, value, fault);
}

Rule *rule_new(RuleVerb verb, const char *value, const char *origin, GError **error)
{
    if (!value)
        value = "";
    if (!check_value(verb, value, origin, error))
        return NULL;

    Rule *rule = g_new0(Rule, 1);
    rule->verb = verb;
    rule->value = g_strdup(value);
    rule->origin = g_strdup(origin);
    return rule;
}

void rule_free(Rule *rule)
{
    if (!rule)
        return;
    g_free((char *)rule->value);
    g_free((char *)rule->origin);
    g_free(rule);
}

const char *rule_verb_name(RuleVerb verb)
{
    return VERBS[verb].name;
}

bool rule_verb_takes_path(RuleVerb verb)
{
    return VERBS[verb].check == check_path;
}

char *rule_text(const Rule *rule)
{
    return g_strconcat(rule_verb_name(rule->verb), *rule->value ? " " : "", rule->value, NULL);
}

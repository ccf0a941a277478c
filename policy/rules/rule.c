#include "policy/rules/rule.h"

#include <fnmatch.h>
#include <string.h>

#include "policy/base/name.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/rules/variable.h"

#define GUARD(name, why, ...)                                                                      \
    {                                                                                              \
        RULE_GUARD, name, RULE_BUILT_IN, why, .source = RULE_FROM_WSFS, __VA_ARGS__                \
    }

const Rule GUARDS[GUARD_COUNT] = {
    [GUARD_GIT_WORKTREES] =
        GUARD("git-worktrees", "other worktrees keep their registration, HEAD, index and files"),
    [GUARD_GIT_POINTERS] = GUARD("git-pointers", "git on the host must not be led to other files"),
    [GUARD_GIT_HOOKS] =
        GUARD("git-hooks", "git on the host runs hooks", .liftable = true, .holds = true),
    [GUARD_GIT_CONFIG] = GUARD("git-config", "git on the host runs programs that its settings name",
                               .liftable = true, .holds = true),
    [GUARD_GIT_OBJECTS] =
        GUARD("git-objects", "a run can add to the history, but not destroy it", .liftable = true),
    [GUARD_GIT_REFS] =
        GUARD("git-refs", "refs change only through git, and other worktrees' branches not at all",
              .liftable = true),
    [GUARD_GIT_STASH] = GUARD("git-stash", "a workspace sees and drops only its own stash entries",
                              .liftable = true),
    [GUARD_GIT_SECRETS] =
        GUARD("git-secrets", "passwords and tokens in git's config stay outside", .liftable = true),
    [GUARD_NESTED_REPOS] =
        GUARD("nested-repos", "git on the host obeys the hooks and settings of nested repositories",
              .liftable = true, .holds = true),
    [GUARD_NO_REPOSITORY] = GUARD("no-repository", "a check depends on files alone"),
    [GUARD_PATH] =
        GUARD("path", "your shell would run this in place of the real command", .liftable = true),
    [GUARD_PID_FILES] = GUARD("pid-files", "a second server would damage the data of the first"),
    [GUARD_OWN_STATE] = GUARD("wsfs-state", "a run cannot rewrite its own rules or a later run's"),
    [GUARD_PRIVATE_STATE] =
        GUARD("wsfs-private", "other workspaces' homes and runs are out of reach"),
    [GUARD_LINKS] = GUARD("links", "a run sees no link but that of its own workspace"),
    [GUARD_SCRATCH] = GUARD("scratch", "the server's temporary files are its own"),
    [GUARD_NOT_GRANTED] = GUARD("not-granted", "only the workspace and what rules grant is there"),
};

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
        return "only hide can be negated; make an exception with a later line such as "
               "\"rw PATTERN\", or write \\! for a name that starts with !";
    if (g_str_has_prefix(value, "${"))
        return variable_is_valid(value)
                   ? NULL
                   : "expected ${NAME}, or ${NAME:-PATH} with an absolute or ~/ path";
    if (path_below(value, "$HOME") || path_below(value, "$PWD") || g_str_has_prefix(value, "$XDG_"))
        return "a bare $NAME is not expanded; write ${NAME}, ~/ for the home or ./ for the "
               "workspace";
    if (value[0] == '~' && g_ascii_isalpha(value[1]) && strchr(value, '/'))
        return "~USER is not expanded; write ~/PATH or an absolute path";
    if (rule_anchor(value) == ANCHOR_WORKSPACE && path_climbs(value))
        return "a pattern stays within the workspace and has no \"..\"; write an absolute path";
    return NULL;
}

static const char *check_hide(const char *value)
{
    if (*value != '!')
        return check_path(value);
    if (!value[1] || value[1] == '$' || rule_anchor(value + 1) == ANCHOR_HOME)
        return "an exception is a pattern within the workspace; elsewhere, write a later ro or rw";
    return check_path(value + 1);
}

static const char *check_host_file(const char *value)
{
    RuleAnchor anchor = rule_anchor(value);

    if (g_str_has_prefix(value, "${"))
        return check_path(value);
    return anchor == ANCHOR_ROOT || anchor == ANCHOR_HOME ? NULL
                                                          : "expected an absolute or ~/ path";
}

static const char *check_device(const char *value)
{
    return path_below(value, "/dev") ? NULL : "expected a path in /dev";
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
    static const char *const modes[] = {"public", "lan", "host", "none", "profile", NULL};

    return g_strv_contains(modes, value) ? NULL : "expected public, lan, host, none or profile";
}

GuardId rule_guard_named(const char *name)
{
    for (GuardId id = 0; id < GUARD_COUNT; id++)
        if (GUARDS[id].liftable && strcmp(name, GUARDS[id].value) == 0)
            return id;
    return GUARD_NONE;
}

static const char *check_guard(const char *value)
{
    return rule_guard_named(value) ? NULL
                                   : "expected git-config, git-hooks, git-objects, git-refs, "
                                     "git-secrets, git-stash, nested-repos or path";
}

static const char *check_ref(const char *value)
{
    if (strpbrk(value, " \t~:") || *value == '/' || g_str_has_suffix(value, "/"))
        return "expected one branch or tag, or a glob such as release/* or refs/notes/*";
    return NULL;
}

static const char *check_start(const char *value)
{
    return g_str_equal(value, "link") || g_str_equal(value, "real") ? NULL
                                                                    : "expected link or real";
}

static const char *check_directory(const char *value)
{
    RuleAnchor anchor = rule_anchor(value);

    return anchor == ANCHOR_ROOT || anchor == ANCHOR_HOME ? NULL
                                                          : "write ~/PATH or an absolute path";
}

static const char *check_pattern(const char *value)
{
    return rule_anchor(value) == ANCHOR_WORKSPACE
               ? check_path(value)
               : "write a pattern within the checkout, such as .env or ./config/*.key";
}

static const char *check_command(const char *value)
{
    static const char *const operators[] = {"&&", "||", "|", ";", "&", "<", ">", "2>&1", NULL};
    g_auto(GStrv) words = NULL;

    if (!g_shell_parse_argv(value, NULL, &words, NULL) || !words[0])
        return "expected a command, with its quotes closed";
    for (char **word = words; *word; word++)
        if (g_strv_contains(operators, *word))
            return "no shell reads it; write one rule for each command, or use sh -c '...'";
    return strchr(words[0], '=') ? "set variables with an env rule" : NULL;
}

static const char *check_file(const char *value)
{
    static const char letters[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./";
    g_autofree char *path = g_strndup(value, strspn(value, letters));
    g_autofree char *plain = g_canonicalize_filename(path, "/");

    return value[strlen(path)] == ' ' && strchr(path, '/') && g_str_equal(path, plain + 1)
               ? NULL
               : "expected a relative path such as agent/hooks.json, a space and the content";
}

bool rule_protects_ref(const GPtrArray *rules, const char *name, bool ignore_case)
{
    const char *short_name = path_below(name, "refs/heads") ?: path_below(name, "refs/tags");

    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];
        const char *subject = g_str_has_prefix(rule->value, "refs/") ? name : short_name;
        g_autofree char *folded = ignore_case ? name_fold(name_of(rule->value)) : NULL;

        if (rule->verb == RULE_PROTECT_REF && subject &&
            fnmatch(folded ?: rule->value, subject, 0) == 0)
            return true;
    }
    return false;
}

#define REMOTE_NAME "[[:alnum:]_][[:alnum:]._/-]*"

static const char *check_remote(const char *value)
{
    return g_regex_match_simple("^(fetch|push)(=" REMOTE_NAME ")?$|^push=" REMOTE_NAME ":[^ :]+$",
                                value, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0)
               ? NULL
               : "expected fetch or push, fetch=REMOTE, push=REMOTE or push=REMOTE:BRANCH";
}

/* Not check_path() itself: these rules give no access. */
static const char *check_undo(const char *value)
{
    return *value == '$' ? "variables are not expanded here; write ~/PATH or a pattern"
                         : check_path(value);
}

bool rule_parse_size(const char *value, guint64 *size)
{
    static const char units[] = "KMGT";
    char *unit;
    guint64 number = g_ascii_strtoull(value, &unit, 10);
    const char *found = *unit ? strchr(units, g_ascii_toupper(*unit)) : NULL;
    unsigned shift = found ? 10 * (unsigned)(found - units + 1) : 0;
    const char *rest = unit + (found != NULL);

    if (!g_ascii_isdigit(*value) || number > (guint64)G_MAXINT64 >> shift ||
        (*rest && !g_str_equal(rest, "B") && !(found && g_str_equal(rest, "iB"))))
        return false;
    *size = number << shift;
    return true;
}

static const char *check_size(const char *value)
{
    return rule_parse_size(value, &(guint64){0})
               ? NULL
               : "expected a whole number with K, M, G or T, or 0";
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
    [RULE_HIDE] = {"hide", ".env", check_hide},
    [RULE_HOLD] = {"hold", ".vscode", check_path},
    [RULE_NATIVE] = {"native", "./target", check_path},
    [RULE_SOCKET] = {"socket", "/run/postgresql/.s.PGSQL.5432", check_path},
    [RULE_SSH] = {"ssh", NULL, check_empty},
    [RULE_DEVICE] = {"device", "/dev/kvm", check_device},
    [RULE_ENV] = {"env", "NAME=VALUE", check_env},
    [RULE_NET] = {"net", "none", check_net},
    [RULE_ALLOW_HOST] = {"allow-host", "example.org", NULL},
    [RULE_FORWARD] = {"forward", "5432", NULL},
    [RULE_PUBLISH] = {"publish", "3000", NULL},
    [RULE_NESTED] = {"nested", NULL, check_empty},
    [RULE_PROTECT_REF] = {"protect-ref", "main", check_ref},
    [RULE_WORKTREES] = {"worktrees", NULL, check_empty},
    [RULE_CHECK] = {"check", "npm run lint", check_command},
    [RULE_SIGN] = {"sign", NULL, check_empty},
    [RULE_GIT_REMOTE] = {"git-remote", "push", check_remote},
    [RULE_UNDO] = {"undo", "node_modules/patched", check_undo},
    [RULE_NO_UNDO] = {"no-undo", "build/", check_undo},
    [RULE_UNDO_LIMIT] = {"undo-limit", "2G", check_size},
    [RULE_NO_GUARD] = {"no-guard", "git-hooks", check_guard},
    [RULE_INCLUDE] = {"include", "claude", NULL},
    [RULE_SEED] = {"seed", "~/.agent/state.json", check_host_file},
    [RULE_LOCK] = {"lock", "~/.agent/login.lock", check_host_file},
    [RULE_PROGRAMS] = {"programs", "~/.agent/mcp.json", check_host_file},
    [RULE_START] = {"start", "real", check_start},
    [RULE_LINKS] = {"links", "~/work", check_directory},
    [RULE_WORKTREE_DIR] = {"worktree-dir", "~/tasks", check_directory},
    [RULE_COPY] = {"copy", ".env", check_pattern},
    [RULE_SETUP] = {"setup", "npm ci", NULL},
    [RULE_CACHE] = {"cache", "~/.npm", check_host_file},
    [RULE_FILE] = {"file", "agent/hooks.json {}", check_file},
    [RULE_GUARD] = {"guard", "path", NULL},
    [RULE_SKIPPED] = {"#", NULL, NULL},
};

static bool check_value(RuleVerb verb, const char *value, const char *origin, GError **error)
{
    const char *name = VERBS[verb].name;

    if (*value == '\0' && VERBS[verb].example)
        return text_fail(error, "%s: %s: needs a value, as in \"%s %s\"", origin, name, name,
                         VERBS[verb].example);
    if (verb != RULE_ENV && verb != RULE_SKIPPED && strlen(value) > RULE_VALUE_LIMIT)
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

    bool expands = rule_verb_takes_path(verb) && g_str_has_prefix(value, "${");
    if (expands && verb == RULE_HIDE && variable_is_relative(value)) {
        text_fail(error, "%s: hide %s: the variable is not an absolute path", origin, value);
        return NULL;
    }

    Rule *rule = g_new0(Rule, 1);
    g_autofree char *why = NULL;
    rule->verb = verb;
    rule->holds = verb == RULE_HOLD;
    rule->value = expands ? variable_expand(value, &why) : g_strdup(value);
    if (why) {
        rule->verb = RULE_SKIPPED;
        rule->value = g_strdup_printf("%s %s: skipped: %s", VERBS[verb].name, value, why);
    }
    rule->origin = g_strdup(origin);
    return rule;
}

void *rule_copy(const void *rule, G_GNUC_UNUSED void *unused)
{
    Rule *copy = g_memdup2(rule, sizeof *copy);

    copy->value = g_strdup(copy->value);
    copy->origin = g_strdup(copy->origin);
    return copy;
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
    return verb == RULE_HIDE || VERBS[verb].check == check_path ||
           VERBS[verb].check == check_host_file;
}

char *rule_text(const Rule *rule)
{
    return g_strconcat(rule_verb_name(rule->verb), *rule->value ? " " : "", rule->value, NULL);
}

/*
 * A command's words also name data, such as the directories that a server is to serve. So only
 * executables and scripts count, and never a directory.
 */
#include "launcher/plan/agent_programs.h"

#include <string.h>

#include "launcher/plan/hostpath.h"
#include "launcher/plan/seeds.h"
#include "launcher/plan/tools.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define REASON "an agent's settings start it"

/* At the top of a package or a venv. A repository's config can have a token in a URL. */
#define SECRETS "{.env,.env.*,.envrc,.npmrc,.pypirc,.condarc,pip.conf,.git}"

/* These load the rest of their package. */
static const char *const MODULE_SUFFIXES[] = {".js", ".mjs", ".cjs", ".ts", ".py", NULL};
static const char *const SCRIPT_SUFFIXES[] = {".sh", ".bash", ".rb", ".jar", NULL};

/* The nearest directory above `path`, and below the home, that has such a name in it; or NULL. */
static char *find_above(const Plan *plan, const char *path, const char *name, const char *other)
{
    g_autofree char *dir = g_strdup(path);

    for (char *end; (end = strrchr(dir, '/')) > dir + strlen(plan->home);) {
        *end = '\0';
        if (path_type(dir, name) || path_type(dir, other))
            return g_steal_pointer(&dir);
    }
    return NULL;
}

/* A profile grants an agent's directory in parts, and a package.json in it must not undo that. */
static bool is_granted_in_parts(const Plan *plan, const GPtrArray *written, const char *dir)
{
    g_autofree char *real = path_resolve("/", dir);

    for (guint i = 0; i < written->len; i++) {
        const Rule *rule = written->pdata[i];
        g_autofree char *path =
            rule->source == RULE_FROM_PROFILE ? plan_granted_path(plan, rule) : NULL;

        if (path && path_below(path, real))
            return true;
    }
    return false;
}

static void grant_package(Plan *plan, const GPtrArray *written, const char *package)
{
    guint first = plan->rules->len;

    if (package && !is_granted_in_parts(plan, written, package))
        tools_grant_path(plan, package, REASON);

    g_auto(GStrv) secrets = plan->rules->len > first ? hostpath_glob(package, SECRETS) : NULL;
    for (char **secret = secrets; secret && *secret; secret++)
        plan_add_rule(plan, RULE_HIDE, *secret, "a server's secrets");
}

static void grant_word(Plan *plan, const GPtrArray *written, const char *word)
{
    bool from_home = g_str_has_prefix(word, "~/") || g_str_has_prefix(word, "$HOME/");
    g_autofree char *whole =
        from_home ? g_strconcat(plan->home, strchr(word, '/'), NULL) : g_strdup(word);
    g_autofree char *path = path_climbs(word) ? NULL : hostpath_in_home(whole, plan->home);

    if (!path || !g_file_test(path, G_FILE_TEST_IS_REGULAR) || plan_may_be_planted(plan, path))
        return;

    const char *suffix = strrchr(path, '.') ?: "";
    bool is_module = g_strv_contains(MODULE_SUFFIXES, suffix);
    if (!is_module && !g_strv_contains(SCRIPT_SUFFIXES, suffix) &&
        !g_file_test(path, G_FILE_TEST_IS_EXECUTABLE))
        return;

    g_autofree char *venv = find_above(plan, path, "pyvenv.cfg", "conda-meta");
    g_autofree char *package =
        is_module ? find_above(plan, path, "package.json", "pyproject.toml") : NULL;
    grant_package(plan, written, package);
    grant_package(plan, written, venv);
    tools_grant_path(plan, path, REASON);
}

/* `words` is a list, or one string that is a path or a line for the shell. */
static void grant_words(Plan *plan, const GPtrArray *written, json_object *words)
{
    g_auto(GStrv) split = NULL;

    if (json_object_is_type(words, json_type_array))
        for (size_t i = 0; i < json_object_array_length(words); i++)
            grant_words(plan, written, json_object_array_get_idx(words, i));
    if (!json_object_is_type(words, json_type_string))
        return;
    grant_word(plan, written, json_object_get_string(words));
    g_shell_parse_argv(json_object_get_string(words), NULL, &split, NULL);
    for (char **word = split; word && *word; word++)
        grant_word(plan, written, *word);
}

static void grant_commands(Plan *plan, const GPtrArray *written, json_object *value)
{
    if (json_object_is_type(value, json_type_array))
        for (size_t i = 0; i < json_object_array_length(value); i++)
            grant_commands(plan, written, json_object_array_get_idx(value, i));
    if (!json_object_is_type(value, json_type_object))
        return;

    json_object_iter member;
    json_object_object_foreachC(value, member)
    {
        if (strcmp(member.key, "command") == 0 || strcmp(member.key, "args") == 0)
            grant_words(plan, written, member.val);
        else
            grant_commands(plan, written, member.val);
    }
}

void agent_programs_grant(Plan *plan, const GPtrArray *written)
{
    g_autoptr(GPtrArray) files = seeds_list(plan, written, RULE_PROGRAMS);
    guint first = plan->rules->len;

    for (guint i = 0; i < files->len; i++) {
        const Seed *file = files->pdata[i];
        g_autofree char *real = path_resolve("/", file->path);
        /* A run that could write the file would choose the next run's grants. */
        g_auto(Fd) fd = plan_may_be_planted(plan, real) ? -1 : seeds_open(plan, file);
        g_autoptr(json_object) settings = fd >= 0 ? seeds_read_json(file, fd) : NULL;

        grant_commands(plan, written, settings);
    }
    for (guint i = first; i < plan->rules->len; i++) {
        Rule *rule = plan->rules->pdata[i];

        rule->inferred = rule->verb == RULE_RO;
    }
}

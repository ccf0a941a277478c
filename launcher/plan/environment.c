#include "launcher/plan/environment.h"

#include <string.h>
#include <unistd.h>

#include "launcher/plan/git_access.h"
#include "launcher/plan/hostpath.h"
#include "launcher/plan/mounts.h"
#include "launcher/plan/registries.h"
#include "launcher/plan/searchpath.h"
#include "launcher/plan/sockets.h"
#include "launcher/plan/system.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/rules/variable.h"

/* Sets the "NAME=VALUE" `entry`. */
static GStrv put(GStrv environment, const char *entry)
{
    size_t length = strcspn(entry, "=");
    g_autofree char *name = g_strndup(entry, length);

    return g_environ_setenv(environment, name, entry + length + 1, TRUE);
}

/* For "NAME=[SCHEME://][LOGIN@]HOST". */
static GStrv put_without_login(GStrv environment, const char *entry)
{
    g_autoptr(GString) plain = g_string_new(entry);
    const char *scheme = strstr(entry, "://"), *at = strrchr(entry, '@');
    const char *start = scheme ? scheme + strlen("://") : strchr(entry, '=') + 1;

    if (at && at >= start)
        g_string_erase(plain, start - entry, at + 1 - start);
    return put(environment, plain->str);
}

/* Whether something of the host's is at or below `path`, in the private home. */
static bool leads_to_grant(const Plan *plan, const char *path)
{
    const GPtrArray *trees = policy_trees(plan->policy);

    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        if (path_below(tree->path, path) ||
            (tree->as_written && path_below(tree->as_written, path)))
            return true;
    }
    return false;
}

static bool has_path(const Plan *plan, const char *value, bool to_write)
{
    g_autofree char *path = hostpath_in_home(value, plan->home) ?: g_strdup(value);
    const PlanMount *mount = path[0] == '/' ? mounts_find(plan->mounts, path) : NULL;

    if (!mount || mount->kind == MOUNT_TMPFS)
        return false;
    g_autofree char *plain = g_canonicalize_filename(path, "/");
    if (!to_write)
        return mount->kind == MOUNT_SYMLINK || !plan_is_private(plan, plain) ||
               leads_to_grant(plan, plain);
    if (mount->kind == MOUNT_BIND || mount->kind == MOUNT_NATIVE || plan_is_private(plan, plain))
        return true;
    return mount->kind == MOUNT_VIEW && policy_see(plan->policy, plain, true).access == POLICY_RW;
}

static bool is_allowed(const Plan *plan, const char *entry)
{
    const char *kind = variable_kind(entry);
    bool is_run = plan->mode != PLAN_SEALED;

    if (g_str_equal(kind, "visible"))
        return has_path(plan, strchr(entry, '=') + 1, false);
    if (g_str_equal(kind, "writable"))
        return is_run && has_path(plan, strchr(entry, '=') + 1, true);
    return g_str_equal(kind, "always") || (is_run && g_str_equal(kind, "run"));
}

/*
 * Where no hard link reaches the home, pnpm makes a store in the project, and each side then
 * rejects the other's node_modules. Up to version 10 it reads npm's variables, and npm warns of
 * that one.
 */
static GStrv put_pnpm_store(const Plan *plan, GStrv environment)
{
    g_autofree char *place = variable_actual_place("${PNPM_HOME:-~/.local/share/pnpm}/store");
    g_autofree char *store = hostpath_expand(place, plan->home, "/");

    if (!has_path(plan, store, true))
        return environment;
    if (path_type(plan->workspace->project, "pnpm-lock.yaml") && plan->mode != PLAN_SEALED)
        environment = g_environ_setenv(environment, "npm_config_store_dir", store, TRUE);
    return g_environ_setenv(environment, "pnpm_config_store_dir", store, TRUE);
}

static GStrv put_own(const Plan *plan, GStrv environment)
{
    g_autofree char *runtime = system_runtime_dir();
    const char *home = g_getenv("HOME");

    if (plan->mode == PLAN_SEALED) {
        environment = put(environment, "LANG=C.UTF-8");
        environment = put(environment, "TERM=dumb");
    }
    /* uv warns when it cannot hard-link from the private home into the view. */
    environment = put(environment, "UV_LINK_MODE=copy");
    environment = put_pnpm_store(plan, environment);
    /* Only our own ids are mapped, so a real chown fails with EINVAL, which fakeroot passes on. */
    environment = put(environment, "FAKEROOTDONTTRYCHOWN=1");
    if (!home || home[0] != '/')
        home = plan->home;
    environment = g_environ_setenv(environment, "HOME", home, TRUE);
    environment = g_environ_setenv(environment, "PWD", plan->cwd, TRUE);
    environment = g_environ_setenv(environment, "XDG_RUNTIME_DIR", runtime, TRUE);
    return g_environ_setenv(environment, "WSFS_WORKSPACE", plan->workspace->name, TRUE);
}

/* A family of names leaves alone what wsfs has set, such as PATH in its safe order. */
static GStrv put_rule(const Plan *plan, GStrv environment, const Rule *rule, GStrv own)
{
    bool is_family = g_str_has_suffix(rule->value, "*");

    if (strchr(rule->value, '='))
        return put(environment, rule->value);
    for (char **entry = plan->variables; *entry; entry++) {
        if (!variable_matches(*entry, rule->value))
            continue;
        g_autofree char *name = g_strndup(*entry, strcspn(*entry, "="));
        if (!is_family || !g_environ_getenv(own, name))
            environment = put(environment, *entry);
    }
    return environment;
}

/*
 * Adds to any settings that an `env` rule has put there, as `git -c` does. GIT_CONFIG_COUNT would
 * not do: Codex takes GIT_CONFIG_KEY_n for a secret and drops it, and git dies without it.
 */
static GStrv put_git_config(GStrv environment, GStrv taken)
{
    g_auto(GStrv) pairs = taken;
    g_autoptr(GString) text = g_string_new(g_environ_getenv(environment, "GIT_CONFIG_PARAMETERS"));

    for (char **pair = pairs; *pair; pair += 2) {
        g_autofree char *key = g_shell_quote(pair[0]);
        g_autofree char *value = g_shell_quote(pair[1]);

        g_string_append_printf(text, "%s%s=%s", text->len ? " " : "", key, value);
    }
    return g_environ_setenv(environment, "GIT_CONFIG_PARAMETERS", text->str, TRUE);
}

GStrv environment_new(const Plan *plan, const char *path)
{
    GStrv environment = registries_variables(plan);

    for (char **entry = plan->variables; *entry; entry++) {
        if (is_allowed(plan, *entry))
            environment = put(environment, *entry);
        else if (plan->mode != PLAN_SEALED && g_str_equal(variable_kind(*entry), "proxy"))
            environment = put_without_login(environment, *entry);
    }
    environment = put_own(plan, environment);

    const char *given = g_environ_getenv(environment, "PATH");
    g_autofree char *ordered =
        path ? g_strdup(path)
             : searchpath_reorder(plan, given && *given ? given : SEARCHPATH_DEFAULT);
    /* Last, so that every name still finds what it finds on the host. */
    g_autofree char *whole =
        g_strconcat(ordered, plan->mode == PLAN_SEALED ? "" : ":" PLAN_BIN_DIR, NULL);
    environment = g_environ_setenv(environment, "PATH", whole, TRUE);
    environment = net_plan_environment(&plan->net, environment);

    g_auto(GStrv) own = g_strdupv(environment);
    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb == RULE_ENV)
            environment = put_rule(plan, environment, rule, own);
    }
    environment = net_plan_java_options(&plan->net, environment);
    environment = sockets_environment(plan, environment);
    return plan->mode == PLAN_SEALED ? environment
                                     : put_git_config(environment, git_access_config(plan));
}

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

typedef enum {
    PASS_ALWAYS,
    PASS_VISIBLE,  /* a path: only if the sandbox has it */
    PASS_WRITABLE, /* a path: only if the sandbox can write there; else the default serves better */
} Condition;

/* A name that ends in "*" is a prefix. */
static const struct {
    const char *names;
    Condition condition;
    bool sealed; /* also for `wsfs check` */
} ALLOWED[] = {
    /* who the user is, and where programs are */
    {"USER LOGNAME PATH", PASS_ALWAYS, true},
    /* language and time */
    {"LANG LANGUAGE LC_* TZ", PASS_ALWAYS, false},
    /* the terminal */
    {"TERM COLORTERM TERM_PROGRAM TERM_PROGRAM_VERSION TERMINFO TERMINFO_DIRS COLUMNS LINES "
     "NO_COLOR FORCE_COLOR CLICOLOR CLICOLOR_FORCE COLORFGBG LS_COLORS",
     PASS_ALWAYS, false},
    /* preferences */
    {"SHELL EDITOR VISUAL PAGER LESS MANPATH CI", PASS_ALWAYS, false},
    /* git's identity and user files */
    {"GIT_AUTHOR_* GIT_COMMITTER_* EMAIL GIT_EDITOR GIT_PAGER GIT_CONFIG_GLOBAL "
     "GIT_CONFIG_NOSYSTEM XDG_CONFIG_HOME",
     PASS_ALWAYS, false},
    /* jj's */
    {"JJ_USER JJ_EMAIL JJ_CONFIG JJ_EDITOR", PASS_ALWAYS, false},
    /* the way to the network */
    {"http_proxy https_proxy all_proxy no_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY "
     "SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE GIT_SSL_CAINFO REQUESTS_CA_BUNDLE "
     "NODE_EXTRA_CA_CERTS",
     PASS_ALWAYS, false},
    /* which version of a tool to use */
    {"RUSTUP_TOOLCHAIN RUSTUP_AUTO_INSTALL PYENV_VERSION RBENV_VERSION NODENV_VERSION "
     "GOENV_VERSION GOTOOLCHAIN GEM_PATH",
     PASS_ALWAYS, true},
    /* where tools are installed */
    {"RUSTUP_HOME NVM_DIR VOLTA_HOME FNM_DIR PYENV_ROOT UV_PYTHON_INSTALL_DIR UV_TOOL_DIR "
     "PIPX_HOME RBENV_ROOT ASDF_DATA_DIR MISE_DATA_DIR JAVA_HOME GOROOT VIRTUAL_ENV CONDA_PREFIX "
     "NODENV_ROOT GOENV_ROOT BUN_INSTALL PNPM_HOME COREPACK_HOME PIXI_HOME GEM_HOME DOTNET_ROOT "
     "PLAYWRIGHT_BROWSERS_PATH PUPPETEER_CACHE_DIR CYPRESS_CACHE_FOLDER",
     PASS_VISIBLE, true},
    /* where tools keep their caches */
    {"XDG_CACHE_HOME XDG_DATA_HOME XDG_STATE_HOME CARGO_HOME GOPATH", PASS_WRITABLE, false},
};

/* Sets the "NAME=VALUE" `entry`. */
static GStrv put(GStrv environment, const char *entry)
{
    size_t length = strcspn(entry, "=");
    g_autofree char *name = g_strndup(entry, length);

    return g_environ_setenv(environment, name, entry + length + 1, TRUE);
}

/* Whether `entry` sets one of the space-separated `names`. */
static bool is_among(const char *entry, const char *names)
{
    size_t entry_length = strcspn(entry, "=");

    while (*names && entry_length > 0 && entry[entry_length] == '=') {
        size_t length = strcspn(names, " ");
        bool is_prefix = length > 0 && names[length - 1] == '*';
        size_t compared = is_prefix ? length - 1 : length;

        if ((is_prefix || length == entry_length) && strncmp(entry, names, compared) == 0)
            return true;
        names += length + (names[length] == ' ');
    }
    return false;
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

static bool holds(const Plan *plan, Condition condition, const char *value)
{
    if (condition == PASS_ALWAYS)
        return true;
    g_autofree char *path = hostpath_in_home(value, plan->home) ?: g_strdup(value);
    const PlanMount *mount = path[0] == '/' ? mounts_find(plan->mounts, path) : NULL;

    if (!mount || mount->kind == MOUNT_TMPFS)
        return false;
    g_autofree char *plain = g_canonicalize_filename(path, "/");
    if (condition == PASS_VISIBLE)
        return mount->kind == MOUNT_SYMLINK || !plan_is_private(plan, plain) ||
               leads_to_grant(plan, plain);
    if (mount->kind == MOUNT_BIND || mount->kind == MOUNT_NATIVE || plan_is_private(plan, plain))
        return true;
    return mount->kind == MOUNT_VIEW && policy_see(plan->policy, plain, true).access == POLICY_RW;
}

static bool is_allowed(const Plan *plan, const char *entry)
{
    for (size_t i = 0; i < G_N_ELEMENTS(ALLOWED); i++)
        if (is_among(entry, ALLOWED[i].names))
            return (ALLOWED[i].sealed || plan->mode != PLAN_SEALED) &&
                   holds(plan, ALLOWED[i].condition, strchr(entry, '=') + 1);
    return false;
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

    if (!holds(plan, PASS_WRITABLE, store))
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
        if (!is_among(*entry, rule->value))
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

    for (char **entry = plan->variables; *entry; entry++)
        if (is_allowed(plan, *entry))
            environment = put(environment, *entry);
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

#include "launcher/plan/shortcuts.h"

#include "launcher/plan/hostpath.h"
#include "launcher/plan/kernel.h"
#include "launcher/plan/mounts.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/rules/variable.h"

/* None holds settings, so no miss in one is worth a line in the log. */
static const struct {
    const char *path; /* see variable_actual_place() */
    const char *mark; /* at the top of a project that uses it */
} CACHES[] = {
    {"~/.npm", "package.json"},
    {"${PNPM_HOME:-~/.local/share/pnpm}/store", "pnpm-lock.yaml"},
    {"~/.cache/yarn", "yarn.lock"},
    {"~/.cache/uv", "pyproject.toml"},
    {"${CARGO_HOME:-~/.cargo}/registry", "Cargo.toml"},
    {"${GOPATH:-~/go}/pkg", "go.mod"},
    {"~/.cache/go-build", "go.mod"},
    {"~/.m2/repository", "pom.xml"},
    {"~/.gradle/caches", "gradlew"},
};

static bool is_plain(const Plan *plan, const char *dir)
{
    const PlanMount *around = mounts_find(plan->mounts, dir);

    for (guint i = 0; i < plan->mounts->len; i++) {
        const char *below = path_below(((const PlanMount *)plan->mounts->pdata[i])->target, dir);

        if (below && *below)
            return false;
    }
    return around && around->kind == MOUNT_VIEW && !policy_has_rules_below(plan->policy, dir);
}

static void add_toolchain(const Plan *plan, const PolicyTree *tree, GPtrArray *shortcuts)
{
    /* Programs are installed into a `bin`, and the log should say why that fails. */
    if (!tree->is_dir || tree->rule->source != RULE_FROM_WSFS || tree->rule->verb != RULE_RO ||
        g_str_has_suffix(tree->path, "/bin") || plan_may_be_planted(plan, tree->path))
        return;
    /* Borrowed objects may borrow in turn, by a path that only the view makes right. */
    if (plan->git && g_strv_contains((const char *const *)plan->git->alternates, tree->path))
        return;

    /* nvm and pyenv are repositories, whose config the view shows without its secrets. */
    g_autofree char *dir =
        g_build_filename(tree->path, path_type(tree->path, ".git") ? "versions" : NULL, NULL);
    if (is_plain(plan, dir) && policy_see(plan->policy, dir, true).rule == tree->rule)
        mounts_add(shortcuts, MOUNT_SYSTEM, dir, dir, tree->rule->reason);
}

static void add_cache(const Plan *plan, const char *value, GPtrArray *shortcuts)
{
    g_autofree char *place = variable_actual_place(value);
    g_autofree char *written = hostpath_expand(place, plan->home, "/");
    g_autofree char *dir = hostpath_in_home(written, plan->home);

    if (!dir || !plan_is_private(plan, dir) || !is_plain(plan, dir))
        return;
    g_autofree char *source =
        g_build_filename(plan->private_home, path_below(dir, plan->home), NULL);
    mounts_add(shortcuts, MOUNT_BIND, source, dir, "a cache in the private home");
}

GPtrArray *shortcuts_list(const Plan *plan)
{
    const GPtrArray *trees = policy_trees(plan->policy);
    GPtrArray *shortcuts = mounts_new();

    /* A check has to see what is read. */
    if (plan->mode == PLAN_SEALED)
        return shortcuts;

    /* The view passes on no socket. In a bind of the host's files only Landlock keeps them away. */
    bool keeps_sockets_away = !plan->nested && landlock_abi() >= LANDLOCK_ABI_SOCKETS;
    for (guint i = 0; keeps_sockets_away && i < trees->len; i++)
        add_toolchain(plan, trees->pdata[i], shortcuts);
    for (size_t i = 0; i < G_N_ELEMENTS(CACHES); i++)
        if (path_type(plan->workspace->project, CACHES[i].mark))
            add_cache(plan, CACHES[i].path, shortcuts);
    return shortcuts;
}

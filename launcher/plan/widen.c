#include "launcher/plan/widen.h"

#include <string.h>

#include "launcher/plan/mounts.h"
#include "launcher/plan/placement.h"
#include "policy/base/file.h"
#include "policy/base/text.h"

bool widen_parse(const char *name, GBytes *text, GPtrArray *rules, GError **error)
{
    guint first = rules->len;

    if (!rule_file_parse(name, text, rules, error))
        return false;
    for (guint i = first; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        if (rule->verb != RULE_RO && rule->verb != RULE_RW && rule->verb != RULE_ALLOW_HOST &&
            rule->verb != RULE_FORWARD && rule->verb != RULE_NO_UNDO)
            return text_fail(error, "%s: expected ro, rw, forward, allow-host or no-undo",
                             rule->origin);
    }
    return true;
}

static void set_origin(Rule *rule, char *origin)
{
    g_free((char *)rule->origin);
    rule->origin = origin;
}

char *widen_saved_path(const Workspace *workspace)
{
    return g_build_filename(workspace->dir, "allowed", NULL);
}

bool widen_read_saved(const Workspace *workspace, GPtrArray *rules, GError **error)
{
    g_autofree char *path = widen_saved_path(workspace);
    g_autoptr(GBytes) text = NULL;
    guint first = rules->len;

    if (file_read_path(path, 0, RULE_FILE_LIMIT, &text) < 0)
        return errno == ENOENT || text_fail_errno(error, "read %s", path);
    if (!widen_parse(path, text, rules, error))
        return false;
    for (guint i = first; i < rules->len; i++) {
        Rule *rule = rules->pdata[i];

        set_origin(rule, g_strconcat(RULE_ALLOWED " --save, ", rule->origin, NULL));
    }
    return true;
}

void widen_free(WiderPlan *wider)
{
    net_plan_clear(&wider->net);
    policy_free(wider->policy);
    g_ptr_array_unref(wider->mounts);
    g_ptr_array_unref(wider->rules);
    g_ptr_array_unref(wider->warnings);
    g_strfreev(wider->writable);
    g_free(wider);
}

/*
 * A grant of an ancestor would make it another directory for the kernel, which then takes off all
 * that is mounted below. So a server that has it as one leaves it to the view that will cover it.
 */
static bool is_on_ancestor(const Plan *plan, const Rule *rule)
{
    g_autofree char *path = plan_granted_path(plan, rule);

    return path && policy_see(plan->policy, path, true).access == POLICY_ANCESTOR;
}

static WiderPlan *add_rules(const Plan *plan, const char *text, bool for_server, GError **error)
{
    g_autoptr(GBytes) content = g_bytes_new(text, strlen(text));
    g_autoptr(WiderPlan) wider = g_memdup2(plan, sizeof *plan);

    wider->net = (NetPlan){0};
    wider->policy = NULL;
    wider->writable = NULL;
    wider->mounts = mounts_new();
    wider->warnings = g_ptr_array_new_with_free_func(g_free);
    wider->spec.rules = wider->rules = g_ptr_array_copy(plan->rules, rule_copy, NULL);
    if (!widen_parse(RULE_ALLOWED, content, wider->rules, error))
        return NULL;
    for (guint i = wider->rules->len; i-- > plan->rules->len;) {
        set_origin(wider->rules->pdata[i], g_strdup(RULE_ALLOWED));
        if (for_server && is_on_ancestor(plan, wider->rules->pdata[i]))
            g_ptr_array_remove_index(wider->rules, i);
    }
    wider->writable = policy_writable_paths(&wider->spec);
    wider->policy = policy_new(&wider->spec, error);
    return wider->policy ? g_steal_pointer(&wider) : NULL;
}

const Policy *widen_policy(const Plan *plan, const char *text, GError **error)
{
    const WiderPlan *wider = add_rules(plan, text, true, error);

    return wider ? wider->policy : NULL;
}

WiderPlan *widen_plan(const Plan *plan, const char *text, GError **error)
{
    g_autoptr(WiderPlan) wider = add_rules(plan, text, false, error);

    if (!wider || !net_plan_init(&wider->net, wider->rules, false, error) ||
        !placement_plan(wider, error))
        return NULL;
    return g_steal_pointer(&wider);
}

bool widen_check_skipped(const WiderPlan *wider, guint first, GError **error)
{
    for (guint i = first; i < wider->rules->len; i++) {
        const Rule *rule = wider->rules->pdata[i];
        const char *warning = policy_rule_warning(wider->policy, rule);
        g_autofree char *text = rule_text(rule);

        if (warning)
            return text_fail(error, "allow --%s: %s", text, warning);
    }
    return true;
}

static bool has_mount(const Plan *plan, const PlanMount *wanted)
{
    for (guint i = 0; i < plan->mounts->len; i++) {
        const PlanMount *mount = plan->mounts->pdata[i];

        if (mount->kind == wanted->kind && strcmp(mount->target, wanted->target) == 0)
            return true;
    }
    return false;
}

static bool has_tree(const Plan *plan, const PolicyTree *wanted)
{
    const GPtrArray *trees = policy_trees(plan->policy);

    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        if (strcmp(tree->path, wanted->path) == 0 && (tree->writable || !wanted->writable))
            return true;
    }
    return false;
}

/* Whether `path` is one of `dirs` or below one; or with `strictly`, only below. */
static bool is_within(const GPtrArray *dirs, const char *path, bool strictly)
{
    for (guint i = 0; i < dirs->len; i++) {
        const char *rest = path_below(path, dirs->pdata[i]);

        if (rest && (*rest || !strictly))
            return true;
    }
    return false;
}

/* Keeps only the topmost paths. */
static void add_path(GPtrArray *paths, const char *path)
{
    if (is_within(paths, path, false))
        return;
    for (guint i = paths->len; i-- > 0;)
        if (path_below(paths->pdata[i], path))
            g_ptr_array_remove_index(paths, i);
    g_ptr_array_add(paths, g_strdup(path));
}

/* A mount point cannot be replaced, so a file in a view is placed by way of its directory. */
static void add_view(GPtrArray *views, const Plan *old, const Plan *wider, const PolicyTree *tree)
{
    const PlanMount *mount = mounts_find(wider->mounts, tree->path);
    g_autofree char *dir = g_path_get_dirname(tree->path);

    if (!mount || mount->kind != MOUNT_VIEW)
        return;
    if (!has_mount(old, mount) || strcmp(mount->target, tree->path) == 0)
        add_path(views, mount->target);
    else
        add_path(views, tree->is_dir ? tree->path : dir);
}

static void keep(Graft *graft, const char *path)
{
    if (path && is_within(graft->views, path, true))
        add_path(graft->kept, path);
}

Graft widen_graft(const Plan *old, const Plan *wider)
{
    const GPtrArray *trees = policy_trees(wider->policy);
    Graft graft = {g_ptr_array_new_with_free_func(g_free), g_ptr_array_new_with_free_func(g_free),
                   g_ptr_array_new(), g_ptr_array_new()};

    /* Every server may write the workspace. */
    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        if (!has_tree(old, tree) && !path_below(tree->path, old->workspace->project))
            add_view(graft.views, old, wider, tree);
    }
    keep(&graft, old->workspace->project);
    keep(&graft, old->git ? old->git->common_dir : NULL);
    for (guint i = 0; i < wider->mounts->len; i++) {
        PlanMount *mount = wider->mounts->pdata[i];
        bool is_new = !has_mount(old, mount);

        if (mount->kind == MOUNT_SYMLINK && is_new)
            g_ptr_array_add(graft.symlinks, mount);
        else if (mount->kind != MOUNT_SYMLINK && !is_new)
            keep(&graft, mount->target);
        if (mount->kind == MOUNT_TMPFS || mount->kind == MOUNT_DEV)
            g_ptr_array_add(graft.fresh, mount->target);
    }
    return graft;
}

void graft_clear(Graft *graft)
{
    g_ptr_array_unref(graft->views);
    g_ptr_array_unref(graft->kept);
    g_ptr_array_unref(graft->fresh);
    g_ptr_array_unref(graft->symlinks);
}

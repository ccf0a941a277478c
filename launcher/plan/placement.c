/*
 * Planning has two steps. First everything that wants a place asks for one, in any order. Then the
 * requests are sorted, parents first, and each is held against the mount that it would land in.
 */
#include "launcher/plan/placement.h"

#include <string.h>

#include "launcher/plan/devices.h"
#include "launcher/plan/git_access.h"
#include "launcher/plan/links.h"
#include "launcher/plan/mounts.h"
#include "launcher/plan/sockets.h"
#include "launcher/plan/ssh.h"
#include "launcher/plan/system.h"
#include "launcher/plan/task_agents.h"
#include "launcher/plan/user_gitconfig.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

/* Whether a view of `dir` that shows only one file would take away what the system provides. */
static bool must_stay(const GPtrArray *wanted, const char *dir)
{
    for (guint i = 0; i < wanted->len; i++) {
        const PlanMount *mount = wanted->pdata[i];
        bool is_fixed =
            mount->kind == MOUNT_SYSTEM || mount->kind == MOUNT_TMPFS || mount->kind == MOUNT_DEV;

        if (is_fixed && path_below(mount->target, dir))
            return true;
    }
    const PlanMount *around = mounts_find(wanted, dir);
    return around && (around->kind == MOUNT_SYSTEM || around->kind == MOUNT_DEV);
}

/* A mount point cannot be replaced, so a writable file is placed by way of its directory. */
static void want_writable_file(const Plan *plan, GPtrArray *wanted, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    const PlanMount *around = mounts_find(wanted, path);

    if (around && around->kind == MOUNT_VIEW)
        return;
    if (!must_stay(wanted, parent)) {
        mounts_add(wanted, MOUNT_VIEW, parent, parent, "holds a writable file");
        return;
    }
    mounts_add(wanted, MOUNT_VIEW, path, path, "granted");
    g_ptr_array_add(plan->warnings,
                    g_strdup_printf("rw %s: it can be written in place but not replaced by rename; "
                                    "move it to a directory of its own",
                                    path));
}

static void want_as_written(GPtrArray *wanted, const PolicyTree *tree)
{
    if (tree->as_written && strcmp(tree->as_written, tree->path) != 0)
        g_free(mounts_add_symlinks(wanted, tree->as_written, "leads to a grant"));
}

static void want_tree(const Plan *plan, GPtrArray *wanted, const PolicyTree *tree)
{
    if (tree->writable && !tree->is_dir)
        want_writable_file(plan, wanted, tree->path);
    else
        mounts_add(wanted, MOUNT_VIEW, tree->path, tree->path, tree->rule->reason ?: "granted");
    want_as_written(wanted, tree);
}

/* What lies in the workspace is there twice: at its real path, and below the link. */
static void want_binds(const Plan *plan, GPtrArray *wanted, const GPtrArray *trees, MountKind kind)
{
    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];
        const char *rest = path_below(tree->path, plan->workspace->project);
        g_autofree char *in_link = g_build_filename(plan->workspace->link, rest, NULL);

        mounts_add(wanted, kind, tree->path, tree->path, "granted");
        if (rest)
            mounts_add(wanted, kind, tree->path, in_link, "granted");
        want_as_written(wanted, tree);
    }
}

static void want_grants(const Plan *plan, GPtrArray *wanted)
{
    const GPtrArray *trees = policy_trees(plan->policy);

    for (guint i = 0; i < trees->len; i++)
        want_tree(plan, wanted, trees->pdata[i]);
    want_binds(plan, wanted, policy_native_trees(plan->policy), MOUNT_NATIVE);
    want_binds(plan, wanted, policy_sockets(plan->policy), MOUNT_SOCKET);
}

/* Where the host has no such directory, the private home has the cache. */
static bool want_caches(const Plan *plan, GPtrArray *wanted, GError **error)
{
    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];
        g_autofree char *dir = rule->verb == RULE_CACHE ? plan_granted_path(plan, rule) : NULL;

        if (!dir || !path_type("/", dir) || policy_see(plan->policy, dir, true).rule != rule)
            continue;
        if (!S_ISDIR(path_type("/", dir)) || path_below(dir, plan->workspace->project))
            return text_fail(error, "%s: cache %s: expected a directory outside the workspace",
                             rule->origin, rule->value);
        mounts_add(wanted, MOUNT_CACHE, dir, dir, "a cache");
    }
    return true;
}

static void want_home(const Plan *plan, GPtrArray *wanted)
{
    const StorePaths *paths = &plan->workspace->paths;
    const char *const store[] = {paths->data_dir, paths->runtime_dir};
    const char *written = g_getenv("HOME");

    mounts_add(wanted, MOUNT_BIND, plan->private_home, plan->home, "the private home");
    /* The view covers it, and so hears of what is missed there. A check's home is no input. */
    if (plan->mode != PLAN_SEALED)
        mounts_add(wanted, MOUNT_VIEW, plan->home, plan->home, "the private home");
    if (written && written[0] == '/')
        g_free(mounts_add_symlinks(wanted, written, "leads to the home"));
    for (size_t i = 0; i < G_N_ELEMENTS(store); i++) {
        const PlanMount *around = mounts_find(wanted, store[i]);

        if (around && around->kind == MOUNT_SYSTEM && path_type("/", store[i]))
            mounts_add(wanted, MOUNT_TMPFS, NULL, store[i], "covers wsfs's own state");
    }
}

/* Whether the view has a place for all that is wanted in `dir`. The private home makes its own. */
static bool view_can_hold(const Plan *plan, const GPtrArray *wanted, const char *dir)
{
    for (guint i = 0; i < wanted->len; i++) {
        const PlanMount *mount = wanted->pdata[i];

        if (path_below(mount->target, dir) && !path_below(mount->target, plan->home) &&
            (mount->kind != MOUNT_VIEW ||
             policy_see(plan->policy, mount->target, true).access == POLICY_HIDDEN))
            return false;
    }
    return policy_see(plan->policy, dir, true).access == POLICY_ANCESTOR;
}

/* The view hears of a missed name only in a directory that it serves, such as /home or /srv. */
static void want_ancestors(const Plan *plan, GPtrArray *wanted)
{
    for (guint i = 0, count = wanted->len; i < count; i++) {
        const char *target = ((const PlanMount *)wanted->pdata[i])->target;
        g_autofree char *top = g_strndup(target, 1 + strcspn(target + 1, "/"));

        if (!mounts_find(wanted, top) && view_can_hold(plan, wanted, top))
            mounts_add(wanted, MOUNT_VIEW, top, top, "leads to a grant");
    }
}

/* The sort is stable, so of two mounts on one target the one asked for later lies on top. */
static int compare_targets(gconstpointer a, gconstpointer b)
{
    return strcmp((*(const PlanMount *const *)a)->target, (*(const PlanMount *const *)b)->target);
}

/* Whether the view `around` has something at the mount's target to put it on. */
static bool is_shown(const Plan *plan, const PlanMount *around, const PlanMount *mount)
{
    g_autofree char *path =
        g_build_filename(around->source, path_below(mount->target, around->target), NULL);
    bool is_dir = mount->kind != MOUNT_SOCKET && mount->kind != MOUNT_TEXT;
    PolicySight sight = policy_see(plan->policy, path, is_dir);

    if (sight.access == POLICY_HIDDEN)
        return false;
    return sight.source == POLICY_FROM_HOME || mount->kind == MOUNT_NATIVE || path_type("/", path);
}

/* As a mount of its own it keeps its name, and files leave it for the private home only as copies.
 */
static bool is_writable_root(const Plan *plan, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);

    return policy_see(plan->policy, parent, true).access == POLICY_ANCESTOR &&
           plan_host_is_writable(plan, path) && path_type(path, "") == S_IFDIR;
}

static bool is_needed_in_view(const Plan *plan, const PlanMount *around, const PlanMount *mount)
{
    switch (mount->kind) {
    case MOUNT_VIEW:
        return strcmp(mount->source, mount->target) != 0 || is_writable_root(plan, mount->target);
    case MOUNT_BIND:
        return plan_is_private(plan, mount->target);
    case MOUNT_SYSTEM: /* the grant decides */
    case MOUNT_SYMLINK:
        return false;
    default:
        return is_shown(plan, around, mount);
    }
}

static bool is_needed(const Plan *plan, const PlanMount *around, const PlanMount *mount)
{
    if (!around)
        return true;
    switch (around->kind) {
    case MOUNT_VIEW:
        return is_needed_in_view(plan, around, mount);
    case MOUNT_SYSTEM:
        return mount->kind != MOUNT_SYMLINK && mount->kind != MOUNT_SYSTEM;
    case MOUNT_NATIVE:
        return mount->kind == MOUNT_VIEW && strcmp(mount->source, mount->target) != 0;
    case MOUNT_SYMLINK:
    case MOUNT_PROC:
        return false;
    default:
        return true;
    }
}

static bool is_among_links(const GPtrArray *wanted, const PlanMount *link)
{
    g_autofree char *dir = g_path_get_dirname(link->target);
    const PlanMount *around = mounts_find(wanted, dir);

    return around && around->kind == MOUNT_LINKS;
}

/* The host's symlinks in the home are made in the private home, before a view covers that. */
static void place_home_symlinks(const Plan *plan, const GPtrArray *wanted)
{
    for (guint i = 0; i < wanted->len; i++) {
        const PlanMount *link = wanted->pdata[i];
        const char *rest = path_below(link->target, plan->home);

        if (link->kind != MOUNT_SYMLINK || !rest || !plan_is_private(plan, link->target) ||
            is_among_links(wanted, link) ||
            mounts_find(plan->mounts, link->target)->kind == MOUNT_SYMLINK)
            continue;
        mounts_add(plan->mounts, MOUNT_SYMLINK, link->source, link->target, link->reason);
    }
}

static bool place(Plan *plan, const GPtrArray *wanted, GError **error)
{
    for (guint i = 0; i < wanted->len; i++) {
        const PlanMount *mount = wanted->pdata[i];
        const PlanMount *around = mounts_find(plan->mounts, mount->target);

        if (mount->kind == MOUNT_SYMLINK && path_below(mount->target, plan->home) &&
            !is_among_links(wanted, mount))
            continue;
        if (is_needed(plan, around, mount))
            mounts_append(plan->mounts, mount);
        else if (mount->kind == MOUNT_SOCKET && around->kind == MOUNT_VIEW)
            return text_fail(error, "socket %s: the rules hide it; grant its directory with --ro",
                             mount->source);
        if (mount->kind == MOUNT_BIND)
            place_home_symlinks(plan, wanted);
    }
    return true;
}

bool placement_plan(Plan *plan, GError **error)
{
    g_autoptr(GPtrArray) wanted = mounts_new();

    system_want_mounts(plan, wanted);
    want_home(plan, wanted);
    want_grants(plan, wanted);
    user_gitconfig_want_mounts(plan, wanted);
    git_access_want_mounts(plan, wanted);
    ssh_want_mounts(plan, wanted);
    sockets_want_mounts(plan, wanted);
    task_agents_want_mounts(plan, wanted);
    if (!want_caches(plan, wanted, error) || !devices_want_mounts(plan, wanted, error))
        return false;
    links_want_mounts(plan, wanted);
    if (plan->mode != PLAN_SEALED)
        want_ancestors(plan, wanted);
    g_ptr_array_sort(wanted, compare_targets);
    return place(plan, wanted, error);
}

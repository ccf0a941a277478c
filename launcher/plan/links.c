#include "launcher/plan/links.h"

#include <string.h>

#include "launcher/plan/mounts.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define NEIGHBOUR_LIMIT 500U

static bool shows_host(const Plan *plan, const char *path, bool is_dir)
{
    PolicySight sight = policy_see(plan->policy, path, is_dir);

    return sight.access >= POLICY_RO && sight.source != POLICY_FROM_HOME;
}

static bool is_system(const GPtrArray *wanted, const char *path)
{
    const PlanMount *mount = mounts_find(wanted, path);

    return mount && mount->kind == MOUNT_SYSTEM;
}

/* It is looked at only where its type decides, since it may be a hung mount. */
static bool is_hidden(const Plan *plan, const char *path)
{
    bool as_file = policy_see(plan->policy, path, false).access == POLICY_HIDDEN;
    bool as_dir = policy_see(plan->policy, path, true).access == POLICY_HIDDEN;

    return as_file != as_dir && S_ISDIR(path_type(path, "")) ? as_dir : as_file;
}

/* The names in `dir` at which the sandbox has something of the host's, or a way to it. */
static GHashTable *list_visible(const Plan *plan, const GPtrArray *wanted, const char *dir)
{
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    bool is_served = shows_host(plan, dir, true);
    g_autoptr(GDir) listing = is_served || is_system(wanted, dir) ? g_dir_open(dir, 0, NULL) : NULL;

    for (guint i = 0; i < wanted->len; i++) {
        const char *target = ((const PlanMount *)wanted->pdata[i])->target;
        const char *rest = path_below(target, dir);

        if (rest && *rest && !path_below(target, plan->workspace->link))
            g_hash_table_add(names, g_strndup(rest, strcspn(rest, "/")));
    }
    for (const char *name; listing && g_hash_table_size(names) <= NEIGHBOUR_LIMIT &&
                           (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(dir, name, NULL);

        if (!is_served || !is_hidden(plan, path))
            g_hash_table_add(names, g_strdup(name));
    }
    return names;
}

static void want_neighbours(const Plan *plan, GPtrArray *wanted, const char *real_dir,
                            const char *link_dir)
{
    g_autoptr(GHashTable) names = list_visible(plan, wanted, real_dir);
    g_autoptr(GList) all = g_hash_table_get_keys(names);

    if (g_hash_table_size(names) > NEIGHBOUR_LIMIT) {
        g_ptr_array_add(
            plan->warnings,
            g_strdup_printf(
                "%s has more than %u names, so ../ from the link leads to none; use --start real",
                real_dir, NEIGHBOUR_LIMIT));
        return;
    }
    for (const GList *name = all; name; name = name->next) {
        g_autofree char *real = g_build_filename(real_dir, name->data, NULL);
        g_autofree char *beside = g_build_filename(link_dir, name->data, NULL);
        bool is_taken = path_below(plan->workspace->link, beside);

        for (guint i = 0; !is_taken && i < wanted->len; i++)
            is_taken = path_below(((const PlanMount *)wanted->pdata[i])->target, beside);
        if (!is_taken)
            mounts_add(wanted, MOUNT_SYMLINK, real, beside, "what ../ is from the project");
    }
}

/* Whether set-up can make names in `dir`: in the private home, or on a tmpfs of the sandbox. */
static bool is_own(const Plan *plan, const GPtrArray *wanted, const char *dir)
{
    const PlanMount *around = mounts_find(wanted, dir);

    if (!around || around->kind == MOUNT_TMPFS || around->kind == MOUNT_LINKS)
        return true;
    return path_below(dir, plan->home) && plan_is_private(plan, dir);
}

static void want_tmpfs(GPtrArray *wanted, const char *dir)
{
    mounts_add(wanted, MOUNT_LINKS, NULL, dir, "holds the workspace's link");
}

void links_want_mounts(const Plan *plan, GPtrArray *wanted)
{
    const Workspace *workspace = plan->workspace;
    const StorePaths *paths = &workspace->paths;
    g_autofree char *real_dir = g_path_get_dirname(workspace->project);
    g_autofree char *link_dir = g_path_get_dirname(workspace->link);
    bool has_only_links =
        g_str_equal(link_dir, paths->links_dir) || g_str_equal(link_dir, paths->new_links_dir);

    /* Where a new name beside the project would reach the host, one beside the link must fail. */
    if (has_only_links && (!is_own(plan, wanted, link_dir) || shows_host(plan, real_dir, true)))
        want_tmpfs(wanted, link_dir);
    if (!g_str_equal(real_dir, link_dir) && is_own(plan, wanted, link_dir))
        want_neighbours(plan, wanted, real_dir, link_dir);
    mounts_add(wanted, MOUNT_VIEW, workspace->project, workspace->link, "the workspace's link");

    if (g_str_equal(workspace->alias, workspace->link))
        return;
    if (!is_own(plan, wanted, paths->links_dir))
        want_tmpfs(wanted, paths->links_dir);
    mounts_add(wanted, MOUNT_SYMLINK, workspace->link, workspace->alias, "leads to the link");
}

#include "launcher/plan/searchpath.h"

#include "launcher/plan/hostpath.h"
#include "launcher/plan/mounts.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

static GStrv split(const char *path)
{
    GStrv entries = g_strsplit(path, ":", -1);

    for (char **entry = entries; *entry; entry++) {
        if (**entry == '\0') {
            g_free(*entry);
            *entry = g_strdup(".");
        }
    }
    return entries;
}

GStrv searchpath_entries(void)
{
    const char *path = g_getenv("PATH");

    return split(path && *path ? path : SEARCHPATH_DEFAULT);
}

static bool is_in_workspace(const Workspace *workspace, const char *entry)
{
    return (entry[0] != '/' && entry[0] != '~') || path_below(entry, workspace->project) ||
           path_below(entry, workspace->link);
}

GStrv searchpath_early_dirs(const Plan *plan)
{
    const Workspace *workspace = plan->workspace;
    g_auto(GStrv) entries = searchpath_entries();
    g_autoptr(GStrvBuilder) dirs = g_strv_builder_new();
    g_autofree char *start = g_build_filename(workspace->project, workspace->start, NULL);
    guint count = g_strv_length(entries);

    /* wsfs and the agent are as likely to be in ~/.local/bin as in a system directory. */
    while (count > 0 && is_in_workspace(workspace, entries[count - 1]))
        count--;
    for (guint i = 0; i + 1 < count; i++) {
        g_autofree char *dir = hostpath_expand(entries[i], plan->home, start);

        g_strv_builder_add(dirs, dir);
    }
    return g_strv_builder_end(dirs);
}

static bool is_read_only(const Plan *plan, const char *path)
{
    const PlanMount *mount = mounts_find(plan->mounts, path);

    /* Whatever this run's rules say of the workspace, an earlier run could write there. */
    if (!mount || path_below(path, plan->workspace->project))
        return false;
    if (mount->kind == MOUNT_SYSTEM)
        return true;
    return mount->kind == MOUNT_VIEW && policy_see(plan->policy, path, true).access == POLICY_RO;
}

static bool is_beyond_reach(const Plan *plan, const char *entry)
{
    /* An entry that the sandbox does not have may be a hung mount, and is not looked at. */
    const PlanMount *mount = entry[0] == '/' ? mounts_find(plan->mounts, entry) : NULL;

    if (!mount || mount->kind == MOUNT_TMPFS || mount->kind == MOUNT_BIND)
        return false;
    g_autoptr(PathTrace) trace = path_trace("/", entry, NULL, NULL);
    for (guint i = 0; i < trace->links->len; i++)
        if (plan_host_is_writable(plan, trace->links->pdata[i]))
            return false;
    return is_read_only(plan, trace->real);
}

static bool is_activated(const char *entry)
{
    g_autofree char *prefix = g_path_get_dirname(entry);

    return g_strcmp0(prefix, g_getenv("VIRTUAL_ENV")) == 0 ||
           g_strcmp0(prefix, g_getenv("CONDA_PREFIX")) == 0;
}

char *searchpath_reorder(const Plan *plan, const char *path)
{
    g_auto(GStrv) entries = split(path);
    g_autoptr(GString) first = g_string_new(NULL);
    g_autoptr(GString) last = g_string_new(NULL);
    const char *venv = NULL;

    for (char **entry = entries; *entry; entry++) {
        bool stays = is_beyond_reach(plan, *entry);

        g_string_append_printf(stays ? first : last, ":%s", *entry);
        if (!stays && !venv && is_activated(*entry))
            venv = *entry;
    }
    if (venv)
        g_ptr_array_add(
            plan->warnings,
            g_strdup_printf("%s goes last on PATH, since a run can write it; to use its "
                            "python, activate it again inside",
                            venv));
    g_string_append(first, last->str);
    return g_strdup(first->str + MIN(first->len, 1));
}

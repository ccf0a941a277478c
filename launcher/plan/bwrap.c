/*
 * Flags become rules. Rules and mounts do not order themselves in the same way, so the finished
 * plan is then held against each flag.
 */
#include "launcher/plan/bwrap.h"

#include <string.h>
#include <unistd.h>

#include "launcher/plan/explanation.h"
#include "launcher/plan/hostpath.h"
#include "launcher/plan/mounts.h"
#include "launcher/plan/planner.h"
#include "launcher/plan/system.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

/* The caller's values of these describe the host. PATH passes, but in its safe order. */
static const char *const OWN_VARIABLES[] = {"HOME", "PWD", "PATH", "XDG_RUNTIME_DIR", NULL};

typedef struct {
    const Bwrap *bwrap;
    const char *home;
    GPtrArray *rules;
} Translation;

static bool add_rule(const Translation *work, RuleVerb verb, const char *value, const char *origin,
                     GError **error)
{
    Rule *rule = rule_new(verb, value, origin, error);

    if (rule)
        g_ptr_array_add(work->rules, rule);
    return rule != NULL;
}

static bool is_bind(const BwrapMount *mount)
{
    return mount && mount->kind <= BWRAP_DEVICES;
}

static bool is_root(const BwrapMount *mount)
{
    return strcmp(mount->real, "/") == 0;
}

/* The bind or mask that provides the real `path`, leaving `except` out; or NULL. */
static const BwrapMount *provider(const Bwrap *bwrap, const char *path, const BwrapMount *except)
{
    for (guint i = bwrap->mounts->len; i > 0; i--) {
        const BwrapMount *mount = bwrap->mounts->pdata[i - 1];

        if (mount != except && mount->kind <= BWRAP_MASK && path_below(path, mount->real))
            return mount;
    }
    return NULL;
}

static bool add_devices(const Translation *work, const BwrapMount *mount, GError **error)
{
    if (path_type("/", mount->real) != S_IFDIR)
        return add_rule(work, RULE_DEVICE, mount->path, mount->flag, error);
    if (strcmp(mount->real, "/dev") == 0)
        return text_fail(error, "%s: wsfs grants devices one by one; name each", mount->flag);

    g_auto(GStrv) nodes = hostpath_glob(mount->real, "*");
    for (char **node = nodes; *node; node++)
        if (path_type("/", *node) == S_IFCHR &&
            !add_rule(work, RULE_DEVICE, *node, mount->flag, error))
            return false;
    return true;
}

static bool add_bind(const Translation *work, const BwrapMount *mount, GError **error)
{
    const BwrapMount *around = provider(work->bwrap, mount->real, mount);

    if (is_root(mount))
        return mount->kind != BWRAP_RO
                   ? text_fail(error, "%s: wsfs makes only named directories writable", mount->flag)
                   : !is_bind(provider(work->bwrap, work->home, NULL)) ||
                         add_rule(work, RULE_RO, "~", mount->flag, error);
    if (mount->kind == BWRAP_DEVICES && path_below(mount->real, "/dev") &&
        system_is_kernel(mount->real))
        return add_devices(work, mount, error);
    if (path_type("/", mount->real) == S_IFSOCK)
        return add_rule(work, RULE_SOCKET, mount->path, mount->flag, error);
    if (mount->kind != BWRAP_RO)
        return add_rule(work, RULE_RW, mount->path, mount->flag, error);

    /* The system is there already, and faster than a grant. So is what a program needs of /sys. */
    bool is_default = system_contains(mount->real) && !path_below(mount->real, work->home) &&
                      (!around || is_root(around));
    return is_default || path_below(mount->real, "/sys") ||
           add_rule(work, RULE_RO, mount->path, mount->flag, error);
}

static bool add_mask(const Translation *work, const BwrapMount *mount, GError **error)
{
    const BwrapMount *around = provider(work->bwrap, mount->real, mount);
    const char *in_home = path_below(mount->real, work->home);
    bool is_granted = is_bind(around) && !is_root(around);

    /* Elsewhere wsfs shows nothing of the host's, or has a fresh directory or the private home. */
    if (is_granted || (in_home ? *in_home != '\0' : system_contains(mount->real)))
        return add_rule(work, RULE_HIDE, mount->path, mount->flag, error);
    return true;
}

/* wsfs makes these writable unasked, and no rule on a directory above changes that. */
static bool limit_root(const Translation *work, const char *path, const char *what, GError **error)
{
    const BwrapMount *mount = provider(work->bwrap, path, NULL);

    if (!is_bind(mount))
        return text_fail(error, "bwrap: no flag binds %s, %s, which wsfs would show", path, what);
    return mount->kind != BWRAP_RO || add_rule(work, RULE_RO, path, mount->flag, error);
}

static bool limit_roots(const Translation *work, const char *project, GError **error)
{
    g_autoptr(GitLayout) git = NULL;

    if (!limit_root(work, project, "the workspace", error) ||
        !git_layout_find(project, &git, error))
        return false;
    return !git || strcmp(git->top, project) != 0 || path_below(git->common_dir, project) ||
           limit_root(work, git->common_dir, "the workspace's repository", error);
}

static char *name_of(const char *entry)
{
    return g_strndup(entry, strcspn(entry, "="));
}

/* A name that no rule can have, such as that of an exported shell function, is left out. */
static void add_variables(const Translation *work)
{
    for (char **entry = work->bwrap->environment; *entry; entry++) {
        g_autofree char *name = name_of(*entry);
        bool is_inherited = g_strv_contains((const char *const *)environ, *entry);

        if (!is_inherited || (!g_strv_contains(OWN_VARIABLES, name) && !strchr(name, '*')))
            add_rule(work, RULE_ENV, is_inherited ? name : *entry, "option", NULL);
    }
}

/* Some variables pass by default, and may hold a password, as https_proxy does. */
static void drop_unset_variables(Plan *plan, const Bwrap *bwrap)
{
    for (char **entry = environ; *entry; entry++) {
        g_autofree char *name = name_of(*entry);

        if (!g_environ_getenv(bwrap->environment, name) && !g_strv_contains(OWN_VARIABLES, name) &&
            g_strv_contains((const char *const *)plan->environment, *entry))
            plan->environment = g_environ_unsetenv(plan->environment, name);
    }
}

static bool translate(const Translation *work, const char *project, GError **error)
{
    const Bwrap *bwrap = work->bwrap;

    /* First, so that the flags for paths within them win. */
    if (!limit_roots(work, project, error))
        return false;
    for (guint i = 0; i < bwrap->mounts->len; i++) {
        const BwrapMount *mount = bwrap->mounts->pdata[i];

        if ((is_bind(mount) && !add_bind(work, mount, error)) ||
            (mount->kind == BWRAP_MASK && !add_mask(work, mount, error)))
            return false;
    }
    add_variables(work);

    /* Harnesses put a helper in front of the command that needs it. It would change root's uid. */
    if (!bwrap->disable_userns && geteuid() != 0)
        add_rule(work, RULE_NESTED, "", "option", NULL);
    return !bwrap->unshare_net || add_rule(work, RULE_NET, "none", "option", error);
}

/* Why the plan does not do what the flag asks, or NULL. */
static const char *shortfall(const Plan *plan, const BwrapMount *mount)
{
    static const char *const kernel_dirs[] = {"/proc", "/dev", "/dev/pts", "/dev/mqueue", NULL};
    PathVerdict verdict = explanation_for(plan, mount->real).verdict;
    bool shows_host = verdict >= VERDICT_RO;

    if (mount->kind == BWRAP_MASK && system_is_kernel(mount->real))
        return g_strv_contains(kernel_dirs, mount->real)
                   ? NULL
                   : "wsfs masks nothing in /proc, /sys or /dev";
    if (is_root(mount) || system_is_kernel(mount->real))
        return NULL;
    if (mount->kind == BWRAP_SYMLINK) {
        g_autofree char *dir = g_path_get_dirname(mount->path);
        g_autofree char *target = path_resolve(dir, mount->target);

        return strcmp(target, mount->real) == 0 ? NULL : "wsfs has only the host's own symlinks";
    }
    if (mount->kind == BWRAP_DIR)
        return mounts_any_below(plan->mounts, mount->real) ||
                       (shows_host && path_type("/", mount->real) == S_IFDIR)
                   ? NULL
                   : "wsfs makes no directory there; use /tmp";
    if (mount->kind == BWRAP_MASK)
        return shows_host ? "a rule of wsfs's shows it" : NULL;
    if (verdict == VERDICT_HIDDEN)
        return "wsfs hides it; see 'wsfs explain'";
    return mount->kind == BWRAP_RO && verdict >= VERDICT_HELD ? "a rule of wsfs's makes it writable"
                                                              : NULL;
}

static bool check(const Plan *plan, const Bwrap *bwrap, GError **error)
{
    for (guint i = 0; i < bwrap->mounts->len; i++) {
        const BwrapMount *mount = bwrap->mounts->pdata[i];
        const char *fault = shortfall(plan, mount);

        if (fault)
            return text_fail(error, "%s: %s", mount->flag, fault);
    }
    return !bwrap->disable_userns || !plan->nested ||
           text_fail(error, "--disable-userns: your rule file has the line \"nested\"");
}

Plan *bwrap_plan(const Bwrap *bwrap, Workspace *workspace, GError **error)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    g_autofree char *profile = g_strdup("none");
    const Translation work = {bwrap, workspace->paths.home, rules};
    const PlanRequest request = {
        .directory = bwrap->directory, .profile = profile, .rules = rules, .host_network = true};

    if (!translate(&work, workspace->project, error)) {
        g_free(workspace);
        return NULL;
    }

    g_autoptr(Plan) plan = plan_new(workspace, &request, PLAN_RUN, bwrap->command, error);
    if (!plan || !check(plan, bwrap, error))
        return NULL;

    /* The harness knows the project by the path that it has bound. */
    g_free(plan->cwd);
    plan->cwd = g_strdup(plan->caller_dir);
    plan->environment = g_environ_setenv(plan->environment, "PWD", plan->cwd, TRUE);
    drop_unset_variables(plan, bwrap);
    plan->filters = g_ptr_array_ref(bwrap->filters);
    plan->argv0 = g_intern_string(bwrap->argv0);
    plan->no_terminal = bwrap->new_session;
    plan->own_cgroup = bwrap->unshare_cgroup;
    return g_steal_pointer(&plan);
}

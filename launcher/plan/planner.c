#include "launcher/plan/planner.h"

#include <errno.h>
#include <string.h>

#include "launcher/plan/agent_programs.h"
#include "launcher/plan/endpoints.h"
#include "launcher/plan/environment.h"
#include "launcher/plan/git_access.h"
#include "launcher/plan/hostpath.h"
#include "launcher/plan/mounts.h"
#include "launcher/plan/narrow.h"
#include "launcher/plan/placement.h"
#include "launcher/plan/programs.h"
#include "launcher/plan/registries.h"
#include "launcher/plan/searchpath.h"
#include "launcher/plan/seeds.h"
#include "launcher/plan/ssh.h"
#include "launcher/plan/system.h"
#include "launcher/plan/task_agents.h"
#include "launcher/plan/tools.h"
#include "launcher/plan/widen.h"
#include "launcher/store/task.h"
#include "launcher/store/trusted.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

static bool read_profile(Plan *plan, const PlanRequest *request, const Task *task, GPtrArray *rules,
                         GError **error)
{
    const char *config_dir = plan->workspace->paths.config_dir;
    const char *name = request->profile;

    if (!name && task && plan->command && plan->mode != PLAN_SEALED)
        name = task->profile;
    if (!name && plan->command && plan->mode != PLAN_SEALED)
        name = rule_profile_for_command(plan->command[0]);
    if (!name || strcmp(name, "none") == 0)
        return true;

    plan->profile = g_intern_string(name);
    task_agents_hold_memory(plan, rules);
    return rule_profile_read(name, config_dir, rules, error);
}

static void drop_rules(GPtrArray *rules, RuleVerb verb)
{
    for (guint i = rules->len; i-- > 0;) {
        if (((const Rule *)rules->pdata[i])->verb == verb)
            g_ptr_array_remove_index(rules, i);
    }
}

/* What every run may reach is not meant for a check, and would keep each one unverified. */
static void drop_ways_out(GPtrArray *rules)
{
    static const RuleVerb ways_out[] = {RULE_SOCKET, RULE_NET, RULE_ALLOW_HOST, RULE_FORWARD,
                                        RULE_PUBLISH};

    for (size_t i = 0; i < G_N_ELEMENTS(ways_out); i++)
        drop_rules(rules, ways_out[i]);
}

/* Where the store keeps things cannot differ from run to run. */
static bool check_no_settings(const GPtrArray *rules, const char *usual, GError **error)
{
    for (guint i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        if ((rule->verb == RULE_LINKS || rule->verb == RULE_WORKTREE_DIR) &&
            !g_str_has_prefix(rule->origin, usual))
            return text_fail(error, "%s: %s holds for all of wsfs; move the line to %s",
                             rule->origin, rule_verb_name(rule->verb), usual);
    }
    return true;
}

static bool take_from_run(const PlanRequest *request, GPtrArray *rules, GPtrArray *own_state)
{
    narrow_copy_rules(request->within, rules);
    for (char *const *path = request->within->spec.own_state; *path; path++)
        g_ptr_array_add(own_state, g_strdup(*path));
    return true;
}

/* Reads the rules that people wrote, weakest first, and notes the files that they come from. */
static bool read_rules(Plan *plan, const PlanRequest *request, GPtrArray *rules,
                       GPtrArray *own_state, GError **error)
{
    const char *config_dir = plan->workspace->paths.config_dir;
    g_autofree char *usual = g_build_filename(config_dir, "policy", NULL);
    const char *repository = plan->git ? plan->git->common_dir : plan->workspace->project;
    g_autoptr(Task) task = NULL;

    if (request->within)
        return take_from_run(request, rules, own_state);
    g_ptr_array_add(own_state, hostpath_absolute(usual));
    if (!task_read(plan->workspace, &task, error) ||
        !read_profile(plan, request, task, rules, error) ||
        ((path_type(config_dir, "policy") || (errno != ENOENT && errno != ENOTDIR)) &&
         !rule_file_read(usual, rules, error)) ||
        (!request->skips_trusted &&
         !trusted_read(&plan->workspace->paths, repository, rules, plan->warnings, error)))
        return false;
    if (task)
        g_ptr_array_extend(rules, task->rules, rule_copy, NULL);
    if (!widen_read_saved(plan->workspace, rules, error))
        return false;
    if (plan->mode == PLAN_SEALED)
        drop_ways_out(rules);
    for (char **file = request->policy_files; file && *file; file++) {
        if (!rule_file_read(*file, rules, error))
            return false;
        g_ptr_array_add(own_state, hostpath_absolute(*file));
    }
    for (guint i = 0; i < request->rules->len; i++) {
        const Rule *given = request->rules->pdata[i];
        Rule *rule = rule_new(given->verb, given->value, given->origin, error);

        if (!rule)
            return false;
        g_ptr_array_add(rules, rule);
    }
    return rule_follow_includes(rules, plan->workspace->paths.config_dir, error) &&
           check_no_settings(rules, usual, error);
}

/* An unset variable is an everyday matter, so only `explain` speaks of it. */
static void note_skipped(Plan *plan)
{
    for (guint i = 0; plan->mode == PLAN_EXPLAIN && i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb == RULE_SKIPPED && rule->source == RULE_FROM_USER)
            g_ptr_array_add(plan->warnings, g_strdup_printf("%s: %s", rule->origin, rule->value));
    }
}

static bool grant_defaults(Plan *plan, const GPtrArray *written, GError **error)
{
    if (plan->mode == PLAN_MOUNT)
        return true;
    if (!system_check_home(plan->home, error))
        return false;
    tools_grant(plan);
    ssh_grant(plan, written);
    if (plan->mode != PLAN_SEALED)
        plan->git_files = git_user_files(plan->home);
    for (char **file = plan->git_files; file && *file; file++)
        plan_add_rule(plan, RULE_HOLD, *file, "git's user settings");
    return system_grant_around_link(plan, error);
}

/* Any of them may be a symlink into the workspace, and any may be the next run's. */
static void protect_profiles(const Plan *plan, GPtrArray *own_state)
{
    g_autofree char *dir = g_build_filename(plan->workspace->paths.config_dir, "profiles", NULL);
    g_autoptr(GDir) listing = g_dir_open(dir, 0, NULL);

    g_ptr_array_add(own_state, hostpath_absolute(dir));
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        g_ptr_array_add(own_state, g_build_filename(dir, name, NULL));
}

/*
 * As the caller names them, so that the policy also freezes the symlinks on the way. The usual
 * places count even when a variable has moved them: a later run may lack the variable.
 */
static void protect_store(GPtrArray *own_state)
{
    static const char *const places[][2] = {
        {"HOME", ".config/wsfs"},  {"XDG_CONFIG_HOME", "wsfs"}, {"HOME", ".local/share/wsfs"},
        {"XDG_DATA_HOME", "wsfs"}, {"WSFS_HOME", NULL},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        bool is_home = strcmp(places[i][0], "HOME") == 0;
        const char *base = is_home ? g_get_home_dir() : g_getenv(places[i][0]);

        if (base && base[0] == '/')
            g_ptr_array_add(own_state, g_build_filename(base, places[i][1], NULL));
    }
}

static char *const *keep_list(const Plan *plan, const void *list)
{
    GStrv copy = g_strdupv((char **)list);

    g_ptr_array_add(plan->spec_lists, copy);
    return copy;
}

/* `written` are the rules that people wrote. They go after the built-in ones, which depend on them.
 */
static bool make_policy(Plan *plan, const Plan *within, GPtrArray *written, GPtrArray *own_state,
                        GError **error)
{
    const Workspace *workspace = plan->workspace;
    g_auto(GStrv) path_dirs = searchpath_early_dirs(plan);
    g_auto(GStrv) programs = programs_paths();
    g_auto(GStrv) system_dirs = plan->mode == PLAN_MOUNT ? NULL : system_real_dirs(plan);
    g_autofree char *launched = plan->command ? g_path_get_basename(plan->command[0]) : NULL;
    const char *const path_names[] = {"wsfs", "git", "pasta", launched, NULL};
    g_autofree char *usual_state = g_build_filename(plan->home, ".local/share/wsfs/state", NULL);
    const char *const private_state[] = {workspace->paths.state_dir, usual_state,
                                         workspace->paths.runtime_dir, NULL};
    g_autofree char *usual_links = path_resolve(plan->home, STORE_USUAL_LINKS);
    const char *const links_dirs[] = {workspace->paths.links_dir, workspace->paths.new_links_dir,
                                      usual_links, NULL};

    protect_store(own_state);
    protect_profiles(plan, own_state);
    g_ptr_array_add(own_state, NULL);
    PolicySpec spec = {
        .workspace = workspace->project,
        .cwd = plan->caller_dir,
        .home = plan->home,
        .private_home = plan->private_home != NULL,
        .link = workspace->link,
        .links_dirs = keep_list(plan, links_dirs),
        .git = plan->git,
        .hide_git = plan->mode == PLAN_SEALED,
        .own_state = keep_list(plan, own_state->pdata),
        .private_state = keep_list(plan, private_state),
        .path_dirs = keep_list(plan, path_dirs),
        .path_names = keep_list(plan, path_names),
        .programs = keep_list(plan, programs),
        .system_dirs = keep_list(plan, system_dirs),
        .rules = written,
    };
    plan->writable = policy_writable_paths(&spec);
    if (!grant_defaults(plan, written, error))
        return false;
    agent_programs_grant(plan, written);
    g_auto(GStrv) copied = registries_find(plan);
    spec.copied = keep_list(plan, copied);
    for (guint i = 0; i < written->len; i++)
        g_ptr_array_add(plan->rules, g_steal_pointer(&written->pdata[i]));
    if (within)
        narrow_drop_unseen(within, plan->rules);
    spec.rules = plan->rules;
    plan->spec = spec;
    plan->policy = policy_new(&spec, error);
    return plan->policy != NULL;
}

static bool settle_rules(Plan *plan, const PlanRequest *request, GError **error)
{
    g_autoptr(GPtrArray) own_state = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) written = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);

    if (request->host_network)
        plan_add_rule(plan, RULE_NET, "host", "as bubblewrap has it");
    if (!read_rules(plan, request, written, own_state, error))
        return false;
    /* A check has the caches of its own home, which no run can fill. */
    if (plan->mode == PLAN_SEALED)
        drop_rules(written, RULE_CACHE);
    if (!make_policy(plan, request->within, written, own_state, error))
        return false;

    note_skipped(plan);
    const GPtrArray *skipped = policy_warnings(plan->policy);
    for (guint i = 0; i < skipped->len; i++)
        g_ptr_array_add(plan->warnings, g_strdup(skipped->pdata[i]));
    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        plan->nested |= rule->verb == RULE_NESTED;
        if (rule->verb == RULE_START)
            plan->top =
                g_str_equal(rule->value, "real") ? plan->workspace->project : plan->workspace->link;
    }
    plan->cwd = g_build_filename(plan->top, plan->workspace->start, NULL);
    return net_plan_init(&plan->net, plan->rules, plan->mode == PLAN_SEALED, error);
}

static bool settle_workspace(Plan *plan, const PlanRequest *request, GError **error)
{
    const Workspace *workspace = plan->workspace;

    plan->caller_dir = request->within ? g_strdup(request->within->caller_dir)
                                       : hostpath_resolve_here(request->directory ?: ".");
    plan->home = workspace->paths.home;
    plan->top = workspace->link;
    if (plan->mode != PLAN_MOUNT)
        plan->private_home = plan->mode == PLAN_SEALED ? workspace->check_home : workspace->home;
    if (!git_layout_find(workspace->project, &plan->git, error))
        return false;
    /* A repository further up, such as one for the dotfiles in the home, is no part of it. */
    if (plan->git && strcmp(plan->git->top, workspace->project) != 0)
        g_clear_pointer(&plan->git, git_layout_free);
    return true;
}

static bool settle_sandbox(Plan *plan, GError **error)
{
    if (!git_access_plan(plan, error) || !placement_plan(plan, error))
        return false;
    plan->environment = environment_new(plan, NULL);
    endpoints_plan(plan);
    seeds_check(plan);
    return true;
}

static GStrv command_or_shell(char *const *command)
{
    const char *shell = g_getenv("SHELL");
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    if (command && *command)
        return g_strdupv((char **)command);
    g_strv_builder_add(words, shell && *shell ? shell : "/bin/sh");
    return g_strv_builder_end(words);
}

Plan *plan_new(Workspace *workspace, const PlanRequest *request, PlanMode mode,
               char *const *command, GError **error)
{
    g_autoptr(Plan) plan = g_new0(Plan, 1);

    plan->mode = mode;
    plan->no_terminal = mode == PLAN_SEALED;
    plan->variables = environ;
    plan->workspace = workspace;
    plan->mounts = mounts_new();
    plan->spec_lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    plan->rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    plan->warnings = g_ptr_array_new_with_free_func(g_free);
    if (mode != PLAN_MOUNT)
        plan->command = command_or_shell(command);
    if (!settle_workspace(plan, request, error) || !settle_rules(plan, request, error))
        return NULL;
    if (mode != PLAN_MOUNT && !settle_sandbox(plan, error))
        return NULL;
    return g_steal_pointer(&plan);
}

Plan *plan_new_within(const Plan *run, GError **error)
{
    Workspace *workspace = g_memdup2(run->workspace, sizeof *workspace);

    /* A check on the host may have wider rules, and must not depend on what a run has done. */
    workspace->check_home = store_intern(g_strconcat(workspace->check_home, "-inside", NULL));
    workspace->check_dir = store_intern(g_strconcat(workspace->check_dir, "-inside", NULL));

    Plan *plan =
        plan_new(workspace, &(PlanRequest){.within = run}, PLAN_SEALED, run->command, error);
    if (plan && run->filters)
        plan->filters = g_ptr_array_ref(run->filters);
    return plan;
}

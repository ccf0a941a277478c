#include "policy/build/build.h"

#include "policy/base/text.h"
#include "policy/build/stages.h"

static Policy *policy_alloc(const PolicySpec *spec)
{
    Policy *policy = g_new0(Policy, 1);

    policy->memory = g_ptr_array_new_with_free_func(g_free);
    policy->rules = spec->rules ? g_ptr_array_ref(spec->rules) : g_ptr_array_new();
    policy->trees = g_ptr_array_new();
    policy->native_trees = g_ptr_array_new();
    policy->sockets = g_ptr_array_new();
    policy->in_force = g_ptr_array_new();
    policy->consulted = g_ptr_array_new_with_free_func(g_free);
    policy->warnings = g_ptr_array_new_with_free_func(g_free);

    Table *table = policy->table = table_new(policy->rules->len);
    table->workspace = table_node(table, spec->workspace);
    table->home = spec->private_home ? table_node(table, spec->home) : NULL;
    table->link = spec->link ? table_node(table, spec->link) : NULL;
    return policy;
}

static GuardSet lifted_guards(const GPtrArray *rules)
{
    GuardSet lifted = {0};

    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        if (rule->verb == RULE_NO_GUARD)
            lifted.has[rule_guard_named(rule->value)] = true;
    }
    return lifted;
}

/* Otherwise one run could close a directory, and the next reopen it and reach what it links to. */
static bool check_readable(const Builder *builder, GError **error)
{
    return !builder->unreadable ||
           text_fail(error,
                     "follow the rules through %s: Permission denied, so what they protect there "
                     "is unknown; run chmod u+x on it",
                     builder->unreadable);
}

static bool is_out_of_sight(const Builder *builder, const char *path)
{
    g_auto(Match) match;

    table_walk(builder->table, path, true, &match);
    if (match_shows_host(&match) || match.hider || match.guard)
        return false;
    for (char *const *system = builder->spec->system_dirs; system && *system; system++)
        if (path_below(path, *system))
            return false;
    return g_file_test(path, G_FILE_TEST_IS_DIR | G_FILE_TEST_IS_REGULAR);
}

/* Git silently skips what it cannot see. It is not granted, as a commit can change where it leads.
 */
static void warn_of_unseen_hooks(const Builder *builder)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    git_discovery_list_obeyed(builder->policy->git, paths);
    for (unsigned i = 0; i < paths->len; i++)
        if (is_out_of_sight(builder, paths->pdata[i]))
            g_ptr_array_add(
                builder->policy->warnings,
                g_strdup_printf("git inside goes without the hooks or settings in %s; "
                                "give it an ro rule, or a hide rule if that is intended",
                                (const char *)paths->pdata[i]));
}

static void add_git_guards(const Builder *builder)
{
    const PolicySpec *spec = builder->spec;
    Policy *policy = builder->policy;
    GitSite site = {
        .workspace = builder_keep(builder, g_strdup(spec->workspace)),
        /* Only a sandbox has the link path; `wsfs mount` shows the workspace once. */
        .link = spec->private_home ? builder_keep(builder, g_strdup(spec->link)) : NULL,
        .home = builder_keep(builder, g_strdup(spec->home)),
        .lifted = builder->lifted,
        .sealed = spec->hide_git,
    };

    if (spec->git) {
        site.git_dir = builder_keep(builder, g_strdup(spec->git->git_dir));
        site.common_dir = builder_keep(builder, g_strdup(spec->git->common_dir));
        site.alternates = g_strdupv(spec->git->alternates);
    }
    policy->git = git_discovery_new(&site);
    git_discovery_list_read(policy->git, policy->consulted);
    for (GuardId id = GUARD_GIT_WORKTREES; id <= GUARD_NO_REPOSITORY; id++)
        if (id == GUARD_NO_REPOSITORY ? site.sealed : !site.lifted.has[id])
            g_ptr_array_add(policy->in_force, (void *)&GUARDS[id]);
    if (spec->private_home && !spec->hide_git)
        warn_of_unseen_hooks(builder);
}

Policy *policy_new(const PolicySpec *spec, GError **error)
{
    g_autoptr(Policy) policy = policy_alloc(spec);
    g_autoptr(GPtrArray) targets = g_ptr_array_new_with_free_func(target_free);
    g_auto(GStrv) writable = policy_writable_paths(spec);
    Builder builder = {policy,  policy->table, spec, lifted_guards(policy->rules),
                       targets, writable,      NULL};

    if (!entries_add(&builder, error))
        return NULL;
    protect_add(&builder);
    if (!trees_settle(&builder, error) || !check_readable(&builder, error))
        return NULL;
    add_git_guards(&builder);
    return trees_check_native(&builder, error) ? g_steal_pointer(&policy) : NULL;
}

void policy_free(Policy *policy)
{
    if (!policy)
        return;

    GPtrArray *arrays[] = {policy->trees,     policy->sockets,  policy->native_trees,
                           policy->consulted, policy->warnings, policy->in_force,
                           policy->rules,     policy->memory};
    g_clear_pointer(&policy->git, git_discovery_free);
    table_free(policy->table);
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_ptr_array_unref(arrays[i]);
    g_free(policy);
}

const GPtrArray *policy_trees(const Policy *policy)
{
    return policy->trees;
}

const GPtrArray *policy_native_trees(const Policy *policy)
{
    return policy->native_trees;
}

const GPtrArray *policy_sockets(const Policy *policy)
{
    return policy->sockets;
}

const GPtrArray *policy_consulted_paths(const Policy *policy)
{
    return policy->consulted;
}

const GPtrArray *policy_warnings(const Policy *policy)
{
    return policy->warnings;
}

const GPtrArray *policy_rules(const Policy *policy)
{
    return policy->in_force;
}

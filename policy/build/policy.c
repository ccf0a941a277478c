/* policy_new() runs the stages of builder.h. */
#include "policy/base/text.h"
#include "policy/build/builder.h"

static Policy *policy_alloc(const PolicySpec *spec)
{
    Policy *policy = g_new0(Policy, 1);

    policy->memory = g_ptr_array_new_with_free_func(g_free);
    policy->rules = spec->rules ? g_ptr_array_ref(spec->rules) : g_ptr_array_new();
    policy->trees = g_ptr_array_new();
    policy->native_trees = g_ptr_array_new();
    policy->sockets = g_ptr_array_new();
    policy->in_force = g_ptr_array_new();
    policy->consulted = g_ptr_array_new();
    policy->warnings = g_ptr_array_new_with_free_func(g_free);
    policy->rule_warnings = g_hash_table_new_full(NULL, NULL, NULL, g_free);

    Table *table = table_new(policy->rules->len);
    policy->table = table;
    entries_find_folding(table, spec);
    table->workspace = table_node(table, spec->workspace);
    table->home = spec->private_home ? table_node(table, spec->home) : NULL;
    table->link = spec->link ? table_node(table, spec->link) : NULL;
    return policy;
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

static bool add_once(GPtrArray *paths, char *path)
{
    if (g_ptr_array_find_with_equal_func(paths, path, g_str_equal, NULL))
        return false;
    g_ptr_array_add(paths, path);
    return true;
}

static bool is_own(const Builder *builder, const GitRepo *repo)
{
    return g_strcmp0(repo->top ?: repo->git_dir, builder->spec->workspace) == 0;
}

/* Git would make the directory anew inside, and a commit would never reach the host's branch. */
static bool check_ref_storage(const Builder *builder, GError **error)
{
    const GPtrArray *repos = builder->policy->git->first->repos;

    if (!builder->spec->private_home || builder->spec->hide_git)
        return true;
    for (unsigned i = 0; i < repos->len; i++) {
        const GitRepo *repo = repos->pdata[i];

        if (is_own(builder, repo) && repo->ref_dir && is_out_of_sight(builder, repo->ref_dir))
            return text_fail(error,
                             "show git its refs: extensions.refStorage puts them in %s, which is "
                             "not granted; give it an rw rule, though no guard covers refs there",
                             repo->ref_dir);
    }
    return true;
}

/*
 * Lists what the server has to read again, and warns of hooks and includes that git inside would
 * silently skip. Those are not granted, since a commit can change where they lead.
 */
static void list_found(const Builder *builder, const GitRepo *repo, GPtrArray *unseen)
{
    const PolicySpec *spec = builder->spec;
    bool own = is_own(builder, repo);
    bool user = !repo->top && !repo->git_dir && spec->git;

    for (unsigned i = 0; i < repo->read->len; i++)
        add_once(builder->policy->consulted, repo->read->pdata[i]);
    for (unsigned i = 0; spec->private_home && !spec->hide_git && i < repo->targets->len; i++) {
        const GitTarget *target = &g_array_index(repo->targets, GitTarget, i);
        bool obeyed = target->guard == GUARD_GIT_HOOKS ? own || user
                                                       : own && target->guard == GUARD_GIT_CONFIG;

        if (obeyed && !target->on_the_way && !target->template &&
            is_out_of_sight(builder, target->path) && add_once(unseen, target->path))
            g_ptr_array_add(
                builder->policy->warnings,
                g_strdup_printf("git inside goes without the hooks or settings in %s; "
                                "give it an ro rule, or a hide rule if that is intended",
                                target->path));
    }
}

static void add_git_guards(const Builder *builder)
{
    const PolicySpec *spec = builder->spec;
    Policy *policy = builder->policy;
    g_autoptr(GPtrArray) unseen = g_ptr_array_new();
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
    for (unsigned i = 0; i < policy->rules->len; i++) {
        const Rule *rule = policy->rules->pdata[i];

        if (rule->verb == RULE_START)
            site.starts_real = g_str_equal(rule->value, "real");
        site.nested |= rule->verb == RULE_NESTED;
        if (rule->verb == RULE_WORKTREES && !site.owned && !site.sealed)
            site.owned = git_owned_new(site.workspace);
    }
    policy->git = git_discovery_new(&site);
    policy->hidden = git_hidden_new(&policy->git->site, policy->rules);
    if (policy->hidden && !site.sealed && git_hidden_misses_index(policy->hidden))
        g_ptr_array_add(
            policy->warnings,
            g_strdup(
                "git's index is split, so git inside takes a tracked file that a rule hides for "
                "deleted; run `git update-index --no-split-index`"));
    policy->shared = git_shared_new(policy->git, policy->rules);
    for (unsigned i = 0; i < policy->git->first->repos->len; i++)
        list_found(builder, policy->git->first->repos->pdata[i], unseen);
    for (GuardId id = GUARD_GIT_WORKTREES; id <= GUARD_NO_REPOSITORY; id++)
        if (id == GUARD_NO_REPOSITORY ? site.sealed : !site.lifted.has[id])
            g_ptr_array_add(policy->in_force, (void *)&GUARDS[id]);
}

Policy *policy_new(const PolicySpec *spec, GError **error)
{
    g_autoptr(Policy) policy = policy_alloc(spec);
    g_autoptr(GPtrArray) targets = g_ptr_array_new_with_free_func(target_free);
    g_auto(GStrv) writable = policy_writable_paths(spec);
    Builder builder = {policy, policy->table, spec, .targets = targets, .writable = writable};

    if (!entries_add(&builder, error))
        return NULL;
    protect_add(&builder);
    if (!trees_settle(&builder, error))
        return NULL;
    /* Otherwise one run could close a directory, and the next reopen it and follow its links. */
    if (builder.unreadable) {
        text_fail(error,
                  "follow the rules through %s: Permission denied, so what they protect there "
                  "is unknown; run chmod u+x on it",
                  builder.unreadable);
        return NULL;
    }
    add_git_guards(&builder);
    if (!check_ref_storage(&builder, error) || !trees_check_native(&builder, error))
        return NULL;
    return g_steal_pointer(&policy);
}

void policy_free(Policy *policy)
{
    if (!policy)
        return;

    GPtrArray *arrays[] = {policy->trees,     policy->sockets,  policy->native_trees,
                           policy->consulted, policy->warnings, policy->in_force,
                           policy->rules,     policy->memory};
    g_clear_pointer(&policy->hidden, git_hidden_free);
    g_clear_pointer(&policy->shared, git_shared_free);
    g_clear_pointer(&policy->git, git_discovery_free);
    g_hash_table_unref(policy->rule_warnings);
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

const char *policy_rule_warning(const Policy *policy, const Rule *rule)
{
    return g_hash_table_lookup(policy->rule_warnings, rule);
}

const GPtrArray *policy_rules(const Policy *policy)
{
    return policy->in_force;
}

bool policy_is_credential(const Policy *policy, const char *path)
{
    const RuleNode *node = policy->table->nodes->pdata[0];

    for (Name name; node && !node->is_store && name_next(&path, &name);)
        node = table_child(node, name);
    return node && node->is_store;
}

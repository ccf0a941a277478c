#include "policy/build/build.h"

#include "policy/base/text.h"
#include "policy/build/builder.h"
#include "policy/rules/sibling.h"

/* Puts a new entry after those of its own rank. */
static int compare_ranks(const void *added, const void *present)
{
    return ((const Entry *)added)->rank >= ((const Entry *)present)->rank ? 1 : -1;
}

Entry *builder_add_entry(Builder *builder, const char *path, Entry entry)
{
    Node *node = table_node(builder->policy, path);
    Entry *kept = table_keep(builder->policy, g_memdup2(&entry, sizeof entry));

    node->entries = g_slist_insert_sorted(node->entries, kept, compare_ranks);
    return kept;
}

static void pin_upwards(Node *node, const Entry *entry)
{
    for (; node && !node->pin; node = node->parent)
        node->pin = entry;
}

void builder_pin(Builder *builder, const PathTrace *trace, const Entry *entry)
{
    if (trace->unreadable)
        builder->unreadable = table_keep(builder->policy, g_strdup(trace->unreadable));
    pin_upwards(table_node(builder->policy, trace->real), entry);
    for (unsigned i = 0; i < trace->links->len; i++) {
        Node *link = table_node(builder->policy, trace->links->pdata[i]);

        link->frozen = entry;
        pin_upwards(link, entry);
    }
}

void builder_open_way(Builder *builder, const char *path, bool listed)
{
    Node *node = table_node(builder->policy, "/");
    Name name;

    while (name_next(&path, &name)) {
        g_autofree char *way = g_strndup(name.text, name.length);
        Node *child = name_map_get(node->children, name);

        if (!node->ways)
            node->ways = g_ptr_array_new_with_free_func(g_free);
        if (listed && !child->listed)
            g_ptr_array_add(node->ways, g_steal_pointer(&way));
        child->listed |= listed;
        node = child;
    }
}

G_GNUC_PRINTF(2, 0)
static char *about_rule(const Rule *rule, const char *format, va_list args)
{
    g_autofree char *text = rule_text(rule);
    g_autofree char *message = g_strdup_vprintf(format, args);

    return g_strdup_printf("%s: %s: %s", rule->origin, text, message);
}

void builder_warn(Builder *builder, const Rule *rule, const char *format, ...)
{
    va_list args;

    if (rule->source != RULE_FROM_USER)
        return;
    va_start(args, format);
    g_ptr_array_add(builder->policy->warnings, about_rule(rule, format, args));
    va_end(args);
}

bool builder_fail(GError **error, const Rule *rule, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *message = about_rule(rule, format, args);
    va_end(args);
    return text_fail(error, "%s", message);
}

static Policy *policy_alloc(const PolicySpec *spec)
{
    Policy *policy = g_new0(Policy, 1);

    policy->memory = g_ptr_array_new_with_free_func(g_free);
    policy->nodes = g_ptr_array_new_with_free_func(table_node_free);
    policy->rules = spec->rules ? g_ptr_array_ref(spec->rules) : g_ptr_array_new();
    policy->patterns = pattern_set_new();
    policy->pattern_entries = g_ptr_array_new();
    g_ptr_array_set_size(policy->pattern_entries, (int)policy->rules->len + 1);
    policy->claims = sibling_claims_new();
    policy->trees = g_ptr_array_new();
    policy->native_trees = g_ptr_array_new();
    policy->sockets = g_ptr_array_new();
    policy->in_force = g_ptr_array_new();
    policy->consulted = g_ptr_array_new_with_free_func(g_free);
    policy->warnings = g_ptr_array_new_with_free_func(g_free);

    policy->workspace_path = table_keep(policy, g_strdup(spec->workspace));
    policy->workspace = table_node(policy, spec->workspace);
    policy->home = spec->private_home ? table_node(policy, spec->home) : NULL;
    policy->link = spec->link ? table_node(policy, spec->link) : NULL;
    return policy;
}

static GuardSet lifted_guards(const GPtrArray *rules)
{
    GuardSet lifted = 0;

    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        if (rule->verb == RULE_NO_GUARD)
            lifted |= policy_guard_named(rule->value);
    }
    return lifted;
}

/* A run can close a directory, and the next open it again, to find what its symlinks led to. */
static bool check_routes(const Builder *builder, GError **error)
{
    return !builder->unreadable ||
           text_fail(error,
                     "follow the rules through %s: Permission denied, so what they protect there "
                     "is unknown; run chmod u+x on it",
                     builder->unreadable);
}

static bool is_out_of_sight(const Builder *builder, const char *path)
{
    g_auto(Verdict) verdict;

    table_walk(builder->policy, path, true, &verdict);
    if (verdict_shows_host(&verdict) || verdict.hider || verdict.guard)
        return false;
    for (char *const *system = builder->spec->system_dirs; system && *system; system++)
        if (path_below(path, *system))
            return false;
    return g_file_test(path, G_FILE_TEST_IS_DIR | G_FILE_TEST_IS_REGULAR);
}

/* Git skips them without a word. They are not granted, since a commit can change where they lead.
 */
static void warn_of_unseen_hooks(const Builder *builder)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    git_guard_list_obeyed(builder->policy->git, paths);
    for (unsigned i = 0; i < paths->len; i++)
        if (is_out_of_sight(builder, paths->pdata[i]))
            g_ptr_array_add(
                builder->policy->warnings,
                g_strdup_printf("git inside goes without the hooks or settings in %s; "
                                "give it an ro rule, or a hide rule if that is intended",
                                (const char *)paths->pdata[i]));
}

Policy *policy_new(const PolicySpec *spec, GError **error)
{
    g_autoptr(Policy) policy = policy_alloc(spec);
    g_autoptr(GPtrArray) targets = g_ptr_array_new_with_free_func(target_free);
    g_autoptr(GPtrArray) writable = g_ptr_array_new();
    Builder builder = {policy, spec, lifted_guards(policy->rules), targets, writable, NULL};

    if (!targets_add(&builder, error))
        return NULL;
    protect_add(&builder);
    if (!trees_settle(&builder, error) || !check_routes(&builder, error))
        return NULL;
    policy->git = git_guard_new(spec, builder.lifted, error);
    if (!policy->git || !trees_check_native(&builder, error))
        return NULL;
    if (spec->private_home && !spec->hide_git)
        warn_of_unseen_hooks(&builder);
    git_guard_list_rules(policy->git, policy->in_force);
    git_guard_list_consulted(policy->git, policy->consulted);
    return g_steal_pointer(&policy);
}

void policy_free(Policy *policy)
{
    if (!policy)
        return;

    GPtrArray *arrays[] = {policy->nodes,    policy->pattern_entries, policy->trees,
                           policy->sockets,  policy->native_trees,    policy->consulted,
                           policy->warnings, policy->in_force,        policy->rules,
                           policy->memory};
    g_clear_pointer(&policy->git, git_guard_free);
    pattern_set_free(policy->patterns);
    sibling_claims_free(policy->claims);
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

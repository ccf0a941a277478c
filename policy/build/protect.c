/* What is protected without being asked for, apart from git. */
#include <errno.h>
#include <fcntl.h>

#include "policy/base/text.h"
#include "policy/build/builder.h"
#include "policy/rules/built_in.h"
#include "policy/rules/variable.h"

/* Hidden as if by a first line, so only a rule that names a store, or a path in it, shows it. */
static const BuiltIn CREDENTIAL_STORES[] = {PROFILE_CREDENTIALS, PROFILE_LOGINS};

static const Entry OWN_STATE_ENTRY = {&GUARDS[GUARD_OWN_STATE], .effect = EFFECT_RO};
static const Entry PRIVATE_STATE_ENTRY = {&GUARDS[GUARD_PRIVATE_STATE], .effect = EFFECT_HIDE};
static const Entry NO_REPOSITORY_ENTRY = {&GUARDS[GUARD_NO_REPOSITORY], .effect = EFFECT_HIDE};
static const Entry LINKS_ENTRY = {&GUARDS[GUARD_LINKS], .effect = EFFECT_HIDE};
static const Entry PATH_ENTRY = {&GUARDS[GUARD_PATH], .effect = EFFECT_RO};

/* Keeps a search out of mounts that the run has no use for: they may hang. */
static bool is_in_use(const char *path, const void *data)
{
    const Builder *builder = data;
    struct statx st;

    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, 0, &st) <
        0)
        return errno == EACCES; /* the search reports it */
    if (!(st.stx_attributes & (STATX_ATTR_MOUNT_ROOT | STATX_ATTR_AUTOMOUNT)) ||
        path_below(builder->spec->home, path))
        return true;
    for (unsigned i = 0; i < builder->targets->len; i++) {
        const Target *target = builder->targets->pdata[i];

        if (path_below(path, target->trace->real) || path_below(target->trace->real, path) ||
            path_below(target->as_written, path))
            return true;
    }
    return false;
}

static void list_once(Builder *builder, const Rule *rule)
{
    if (!g_ptr_array_find(builder->policy->in_force, rule, NULL))
        g_ptr_array_add(builder->policy->in_force, (void *)rule);
}

static void revoke_inferred(const Builder *builder, const char *store)
{
    for (unsigned i = 0; i < builder->targets->len; i++) {
        const Target *target = builder->targets->pdata[i];

        if (target->rule->inferred && target->entry && path_below(target->trace->real, store))
            target->entry->reach = REACH_TIGHTEN;
    }
}

/* The agent of this run has its own copy of such a file, or else needs the host's. */
static bool is_seeded(const Builder *builder, const PathTrace *trace)
{
    for (unsigned i = 0; i < builder->targets->len; i++) {
        const Target *target = builder->targets->pdata[i];

        if (target->rule->verb == RULE_SEED && strcmp(target->trace->name, trace->name) == 0)
            return true;
    }
    return false;
}

/* A copy needs a directory to be in, so those that the host lacks are private too. */
static void keep_copy_private(Builder *builder, const char *path, const Rule *rule)
{
    g_autofree char *dir = g_path_get_dirname(path);

    if (path_type(dir, ""))
        builder_keep_private(builder, path, rule);
    else
        keep_copy_private(builder, dir, rule);
}

/* Most stores are missing, in a place that no rule shows. A start spends nothing on those. */
static bool is_out_of_play(const Builder *builder, const PathTrace *trace)
{
    g_auto(Match) match;

    table_walk(builder->table, trace->real, true, &match);
    return trace->error == ENOENT && trace->links->len == 0 && !match.grant && !match.node;
}

static void hide_store_at(Builder *builder, const BuiltIn *store, const char *place)
{
    const char *in_home = path_below(place, "~");
    g_autoptr(PathTrace) trace =
        path_trace(in_home ? builder->spec->home : "/", in_home ?: place, is_in_use, builder);

    if (is_out_of_play(builder, trace))
        return;
    table_node(builder->table, trace->name)->is_store = true;
    table_node(builder->table, trace->real)->is_store = true;
    if (is_seeded(builder, trace))
        return;

    Rule *rule = builder_add_rule(builder, RULE_HIDE, place, store->reason);
    if (builder->spec->copied &&
        g_strv_contains((const char *const *)builder->spec->copied, trace->name))
        keep_copy_private(builder, trace->name, rule);

    Entry entry = {rule, .effect = EFFECT_HIDE, .reach = REACH_GRANTED};
    const Entry *added = builder_add_entry(builder, trace->real, entry);
    if (strcmp(trace->name, trace->real) != 0)
        builder_add_entry(builder, trace->name, entry);
    revoke_inferred(builder, trace->real);

    g_auto(Match) match;
    table_walk(builder->table, trace->real, true, &match);
    if (match.hider == added)
        list_once(builder, rule);
    if (!match_shows_host(&match))
        builder_pin(builder, trace, added);
}

static void hide_store(Builder *builder, const BuiltIn *store)
{
    g_autofree char *usual = variable_usual_place(store->value);
    g_autofree char *actual = variable_actual_place(store->value);

    hide_store_at(builder, store, usual);
    if (strcmp(actual, usual) != 0)
        hide_store_at(builder, store, actual);
}

static void add_guard(Builder *builder, const char *path, const Entry *entry)
{
    g_autoptr(PathTrace) trace = path_trace("/", path, NULL, NULL);
    RuleNode *node = table_node(builder->table, trace->real);

    if (!node->guard || (node->guard->effect != EFFECT_HIDE && !entry->rule->liftable))
        node->guard = entry;
    builder_pin(builder, trace, entry);
    list_once(builder, entry->rule);
}

static void add_guards(Builder *builder, char *const *paths, const Entry *entry)
{
    for (; paths && *paths; paths++)
        add_guard(builder, *paths, entry);
}

static void guard_links(Builder *builder)
{
    const PolicySpec *spec = builder->spec;

    add_guards(builder, spec->links_dirs, &LINKS_ENTRY);
    if (spec->links_dirs) {
        RuleNode *first = table_node(builder->table, spec->links_dirs[0]);

        first->ways = first->ways ?: g_ptr_array_new_with_free_func(g_free);
        builder_open_way(builder, spec->links_dirs[0], true);
    }
    if (spec->link) {
        g_autoptr(PathTrace) link = path_trace(spec->link, "", NULL, NULL);

        table_node(builder->table, spec->link)->guard = &LINKS_ENTRY;
        builder_pin(builder, link, &LINKS_ENTRY);
        builder_open_way(builder, spec->link, true);
    }
}

static void guard_path_dir(Builder *builder, const char *dir)
{
    g_autoptr(PathTrace) trace = path_trace("/", dir, is_in_use, builder);

    builder_pin(builder, trace, &PATH_ENTRY);
    for (char *const *name = builder->spec->path_names; name && *name; name++) {
        g_autofree char *path = g_build_filename(trace->real, *name, NULL);
        RuleNode *node = table_node(builder->table, path);

        /* The name itself, not where it leads: a venv's python is a link to the system's. */
        if (!node->guard)
            node->guard = &PATH_ENTRY;
    }
}

static void guard_path(Builder *builder)
{
    char *const *dirs = builder->spec->path_dirs;

    if (builder->lifted.has[GUARD_PATH])
        return;
    for (char *const *path = builder->spec->programs; path && *path; path++) {
        g_autofree char *real = path_resolve("/", *path);

        /* One that the workspace builds is the run's own. */
        if (!path_below(real, builder->spec->workspace))
            add_guard(builder, *path, &PATH_ENTRY);
    }
    if (!dirs || !*dirs)
        return;
    list_once(builder, &GUARDS[GUARD_PATH]);
    for (; *dirs; dirs++)
        guard_path_dir(builder, *dirs);
}

static void hide_repository(Builder *builder, const GitLayout *git)
{
    g_autofree char *pointer = g_build_filename(git->top, ".git", NULL);

    add_guard(builder, pointer, &NO_REPOSITORY_ENTRY);
    if (!path_below(builder->spec->workspace, git->common_dir))
        add_guard(builder, git->common_dir, &NO_REPOSITORY_ENTRY);
}

void protect_add(Builder *builder)
{
    const PolicySpec *spec = builder->spec;

    for (size_t i = 0; i < G_N_ELEMENTS(CREDENTIAL_STORES); i++)
        hide_store(builder, &CREDENTIAL_STORES[i]);
    add_guards(builder, spec->own_state, &OWN_STATE_ENTRY);
    add_guards(builder, spec->private_state, &PRIVATE_STATE_ENTRY);
    guard_links(builder);
    guard_path(builder);
    if (spec->hide_git && spec->git)
        hide_repository(builder, spec->git);
}

/* From rules to entries: what each path leads to, and whether that can be trusted. */
#include <errno.h>

#include "policy/base/text.h"
#include "policy/build/builder.h"

void target_free(void *data)
{
    Target *target = data;

    path_trace_free(target->trace);
    g_free(target->as_written);
    g_free(target);
}

static Effect effect_of(const Rule *rule)
{
    if (rule->verb == RULE_HIDE)
        return *rule->value == '!' ? EFFECT_UNHIDE : EFFECT_HIDE;
    /* To the host, what is held or cached is read-only. */
    return rule->verb == RULE_RO || rule->verb == RULE_HOLD || rule->verb == RULE_CACHE ? EFFECT_RO
                                                                                        : EFFECT_RW;
}

static Target *add_target(Builder *builder, const Rule *rule, const char *base, const char *path)
{
    Target *target = g_new0(Target, 1);
    g_autofree char *joined = g_build_filename(base, path, NULL);

    target->rule = rule;
    target->trace = path_trace(base, path, NULL, NULL);
    target->as_written = g_canonicalize_filename(joined, "/");
    g_ptr_array_add(builder->targets, target);
    return target;
}

/* What no rule has to name. */

static void add_built_in(Builder *builder, RuleVerb verb, const char *path, const char *reason,
                         bool root)
{
    Rule *rule = builder_add_rule(builder, verb, path, reason);
    Target *target = add_target(builder, rule, path, "");

    g_ptr_array_add(builder->policy->in_force, rule);
    target->entry = builder_add_entry(
        builder, path, (Entry){rule, .effect = effect_of(rule), .firm = true, .root = root});
}

static void add_roots(Builder *builder)
{
    const char *workspace = builder->spec->workspace;
    const GitLayout *git = builder->spec->git;

    add_built_in(builder, RULE_RW, workspace, "the workspace", true);
    if (!git || builder->spec->hide_git)
        return;
    /* Those within the workspace go with it, so that `ro .` covers them. */
    if (!path_below(git->common_dir, workspace))
        add_built_in(builder, RULE_RW, git->common_dir, "the repository", true);
    if (!path_below(git->git_dir, workspace) && !path_below(git->git_dir, git->common_dir))
        add_built_in(builder, RULE_RW, git->git_dir, "the checkout's git directory", true);
    for (char **path = git->alternates; path && *path; path++)
        if (!path_below(*path, workspace) && !path_below(*path, git->common_dir))
            add_built_in(builder, RULE_RO, *path, "objects that the repository borrows", true);
}

/* Reading rules. */

static void add_pattern(Builder *builder, const Rule *rule, unsigned rank, const char *pattern)
{
    static const PatternKind kinds[] = {[EFFECT_HIDE] = PATTERN_HIDES,
                                        [EFFECT_RO] = PATTERN_RESTRICTS,
                                        [EFFECT_RW] = PATTERN_ALLOWS,
                                        [EFFECT_UNHIDE] = PATTERN_UNHIDES};
    Entry entry = {rule, rank, effect_of(rule), REACH_GRANTED,
                   .firm = rule->source != RULE_FROM_USER};
    g_autofree char *folded = builder->table->workspace->folds ? name_fold(name_of(pattern)) : NULL;

    builder->table->pattern_entries->pdata[rank] =
        builder_keep(builder, g_memdup2(&entry, sizeof entry));
    pattern_set_add(builder->table->patterns, folded ?: pattern, rank, kinds[entry.effect]);
}

static bool is_anchored(const char *value)
{
    const char *slash = strchr(value, '/');

    return path_below(value, ".") || (slash && slash[strspn(slash, "/")] != '\0');
}

/* A value within the workspace is one path if it is anchored and has no wildcard. */
static void read_in_workspace(Builder *builder, const Rule *rule, unsigned rank, const char *value)
{
    bool is_path = rule->verb == RULE_NATIVE || rule->verb == RULE_SOCKET;
    g_autofree char *literal = is_anchored(value) ? pattern_literal(value) : NULL;

    /* In a pattern an escaped ".." is an ordinary name, which matches nothing. */
    if (!is_path && (!literal || path_climbs(literal))) {
        add_pattern(builder, rule, rank, value);
        /* `hide .env` is about the content too, where the project's .env is a symlink. */
        if (rule->verb == RULE_HIDE && !strchr(value, '/') &&
            S_ISLNK(path_type(builder->spec->workspace, value)))
            add_target(builder, rule, builder->spec->workspace, value)->rank = rank;
        return;
    }

    Target *target = add_target(builder, rule, builder->spec->workspace, is_path ? value : literal);
    target->rank = rank;
    target->dir_only = !is_path && !path_below(value, ".") && g_str_has_suffix(value, "/");
}

/* The directory that a rule's value starts from. Moves *value past a "~". */
static const char *base_of(const PolicySpec *spec, const char **value)
{
    RuleAnchor anchor = rule_anchor(*value);

    *value += anchor == ANCHOR_HOME;
    if (anchor == ANCHOR_ROOT || anchor == ANCHOR_HOME)
        return anchor == ANCHOR_ROOT ? "/" : spec->home;
    return anchor == ANCHOR_CWD && spec->cwd ? spec->cwd : spec->workspace;
}

/* Outside the workspace, everything in a directory is taken for the directory. */
static char *without_any_depth(const char *value)
{
    return g_strndup(value, strlen(value) - (g_str_has_suffix(value, "/**") ? strlen("**") : 0));
}

static char *path_of(const PolicySpec *spec, const char *value)
{
    const char *base = base_of(spec, &value);
    g_autofree char *plain = without_any_depth(value);
    g_autofree char *path = g_build_filename(".", plain, NULL);

    return path_resolve(base, path);
}

static bool exists(const PolicySpec *spec, const char *value)
{
    g_autofree char *path = path_of(spec, value);

    return path_type(path, "");
}

/* `hide .env .key` is one name, and would protect neither. */
static bool check_not_list(Builder *builder, const Rule *rule, GError **error)
{
    static const char fault[] =
        "the whole value is one name; write one rule for each, or [ ] for a space";
    size_t length = strcspn(rule->value, " \t,;#");

    if (length == 0 || !rule->value[length] || effect_of(rule) == EFFECT_RW)
        return true;

    g_autofree char *first = g_strndup(rule->value, length);
    g_autofree char *whole = g_strndup(rule->value, length + strcspn(rule->value + length, "/"));
    if (!g_str_has_prefix(first, "*.") &&
        (!exists(builder->spec, first) || exists(builder->spec, whole)))
        return true;
    if (rule->verb == RULE_HIDE && rule->source == RULE_FROM_USER)
        return builder_fail(error, rule, "%s", fault);
    builder_warn(builder, rule, "%s", fault);
    return true;
}

/*
 * In an ignore file, a leading slash is the project's top, so such a `hide` holds there too.
 * Returns whether it can also be about the host.
 */
static bool hide_from_top(Builder *builder, const Rule *rule, unsigned rank)
{
    const PolicySpec *spec = builder->spec;
    const char *value = rule->value;
    g_autofree char *top = g_strndup(value, 1 + strcspn(value + 1, "/"));
    g_autofree char *plain = without_any_depth(value);

    if (path_below(value, spec->home) || path_below(value, spec->workspace) || path_climbs(value))
        return true;
    read_in_workspace(builder, rule, rank, value);
    return !strpbrk(plain, "*?") || path_type(top, "");
}

static void read_rule(Builder *builder, const Rule *rule, unsigned rank)
{
    const char *value = rule->value;
    RuleAnchor anchor = rule_anchor(value);

    if (effect_of(rule) == EFFECT_UNHIDE) {
        add_pattern(builder, rule, rank, value + 1);
    } else if (anchor == ANCHOR_WORKSPACE) {
        read_in_workspace(builder, rule, rank, value);
    } else if (anchor != ANCHOR_ROOT || rule->verb != RULE_HIDE || rule->source == RULE_FROM_WSFS ||
               hide_from_top(builder, rule, rank)) {
        const char *base = base_of(builder->spec, &value);
        g_autofree char *path = without_any_depth(value);

        if (rule->verb == RULE_SEED)
            *strchrnul(strrchr(path, '/') ?: path, '#') = '\0';
        add_target(builder, rule, base, path)->rank = rank;
    }
}

static int compare_paths(const void *first, const void *second)
{
    return strcmp(*(char *const *)first, *(char *const *)second);
}

void entries_find_folding(Table *table, const PolicySpec *spec)
{
    g_autoptr(GPtrArray) dirs = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(dirs, g_strdup(spec->workspace));
    if (spec->git && !path_below(spec->git->common_dir, spec->workspace))
        g_ptr_array_add(dirs, g_strdup(spec->git->common_dir));
    for (unsigned i = 0; spec->rules && i < spec->rules->len; i++) {
        const Rule *rule = spec->rules->pdata[i];
        bool grants = rule->verb == RULE_RO || rule->verb == RULE_RW || rule->verb == RULE_HOLD;

        if (grants && rule->source != RULE_FROM_WSFS &&
            rule_anchor(rule->value) != ANCHOR_WORKSPACE)
            g_ptr_array_add(dirs, path_of(spec, rule->value));
    }

    /* Parents first, since a node is made like its parent. */
    g_ptr_array_sort(dirs, compare_paths);
    for (unsigned i = 0; i < dirs->len; i++) {
        const char *dir = dirs->pdata[i];
        const char *in_workspace = path_below(dir, spec->workspace);

        if ((!in_workspace || !*in_workspace) && dir[1] && path_type(dir, "") == S_IFDIR)
            table_node(table, dir)->folds = path_ignores_case(dir);
    }
}

/* Trust. */

GStrv policy_writable_paths(const PolicySpec *spec)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();

    g_strv_builder_add(paths, spec->workspace);
    if (spec->git)
        g_strv_builder_add(paths, spec->git->common_dir);
    if (spec->private_state)
        g_strv_builder_addv(paths, (const char **)spec->private_state);
    for (unsigned i = 0; spec->rules && i < spec->rules->len; i++) {
        const Rule *rule = spec->rules->pdata[i];

        if ((rule->verb == RULE_RW || rule->verb == RULE_NATIVE) &&
            rule_anchor(rule->value) != ANCHOR_WORKSPACE) {
            g_autofree char *path = path_of(spec, rule->value);
            g_strv_builder_add(paths, path);
        }
    }
    return g_strv_builder_end(paths);
}

/* A symlink on the way to `trace` that an earlier run may have left, or NULL. */
static const char *doubtful_link(const Builder *builder, const PathTrace *trace)
{
    for (unsigned i = 0; i < trace->links->len; i++) {
        const char *link = trace->links->pdata[i];

        if (g_strcmp0(link, builder->spec->link) == 0)
            continue;
        for (char **dir = builder->writable; *dir; dir++)
            if (path_below(link, *dir))
                return link;
    }
    return NULL;
}

/* Why no rule can be about this path, or NULL. */
static const char *out_of_bounds(const char *path)
{
    const char *shared_memory = path_below(path, "/dev/shm");

    if (strcmp(path, "/") == 0)
        return "no rule can cover all of /; name directories in it";
    if (shared_memory && *shared_memory)
        return NULL;
    if (path_below(path, "/proc") || path_below(path, "/sys") || path_below(path, "/dev"))
        return "the sandbox has a /proc, /sys and /dev of its own, which no rule changes; remove "
               "the rule";
    return NULL;
}

/* Why the rule cannot do what it says, or NULL. */
static const char *fault_of(const Target *target)
{
    const Rule *rule = target->rule;
    const PathTrace *trace = target->trace;

    if (trace->error == ENOENT && strpbrk(rule->value, "*?") && strpbrk(target->as_written, "*?") &&
        (rule_anchor(rule->value) != ANCHOR_WORKSPACE || rule->verb == RULE_NATIVE))
        return "wildcards work only in ro, rw and hide patterns within the workspace, such as "
               "./src/*.key; name a file or directory";
    if (rule->verb == RULE_SOCKET)
        return NULL;
    /* People link files such as a shell's history to /dev/null. */
    return out_of_bounds(rule->verb == RULE_HIDE && S_ISCHR(trace->type) ? trace->name
                                                                         : trace->real);
}

/* Entries. */

/* Adds the entry where the path leads and, if it names a symlink, at the symlink too. */
static void add_entries(Builder *builder, Target *target, Reach reach)
{
    const Rule *rule = target->rule;
    const PathTrace *trace = target->trace;
    bool is_link = strcmp(trace->name, trace->real) != 0;
    Entry entry = {rule, target->rank, effect_of(rule), reach,
                   .firm = rule->source != RULE_FROM_USER};

    entry.dir_only = target->dir_only && !is_link;
    entry.one_file = rule->verb == RULE_RW && S_ISREG(trace->type) &&
                     !path_below(trace->real, builder->spec->workspace);
    target->entry = builder_add_entry(builder, trace->real, entry);
    if (is_link) {
        entry.reach = MAX(reach, REACH_GRANTED);
        builder_add_entry(builder, trace->name, entry);
    }
}

/* A symlink that a run may have left can make a rule cover more, but never grant more. */
static bool add_doubtful(Builder *builder, Target *target, const char *link, GError **error)
{
    const Rule *rule = target->rule;
    const PathTrace *trace = target->trace;
    g_autofree char *why = g_strdup_printf(
        "%s is a symlink that a run could have made; if you mean %s, name that", link, trace->real);

    if (rule->verb == RULE_NATIVE)
        return builder_fail(error, rule, "%s", why);
    if (effect_of(rule) != EFFECT_RW)
        add_entries(builder, target, REACH_TIGHTEN);
    if (rule->verb != RULE_HIDE && !path_below(trace->real, builder->spec->workspace))
        builder_warn(builder, rule, "grants nothing: %s", why);
    else if (!target->entry)
        builder_warn(builder, rule, "skipped: %s", why);
    return true;
}

static void serve_directory(Builder *builder, const char *dir)
{
    const PolicySpec *spec = builder->spec;
    g_auto(Match) match;

    table_walk(builder->table, dir, true, &match);
    if (match.rule != &GUARDS[GUARD_NOT_GRANTED])
        return;
    add_built_in(builder, RULE_RO, dir, "a system directory with a hidden name", false);
    if (spec->private_home && path_below(spec->home, dir))
        builder_add_entry(builder, spec->home, (Entry){match.rule, .effect = EFFECT_PRIVATE});
}

/* The system's directories are plain binds. To hide a name there, its directory is served. */
static bool hide_in_system(Builder *builder, const Rule *rule, const char *hidden, GError **error)
{
    for (char *const *system = builder->spec->system_dirs; system && *system; system++) {
        if (path_below(*system, hidden))
            return builder_fail(error, rule,
                                "%s is part of every sandbox; hide paths in it, or start a path in "
                                "the workspace with ./",
                                *system);
        if (!path_below(hidden, *system))
            continue;

        g_autofree char *dir = g_strdup(hidden);
        do
            *strrchr(dir, '/') = '\0';
        while (strcmp(dir, *system) != 0 && !g_file_test(dir, G_FILE_TEST_IS_DIR));
        serve_directory(builder, dir);
    }
    return true;
}

/*
 * A profile grants single files so that the rest of their directory is private to the workspace. It
 * stays so under a broad grant.
 */
static void keep_directory_private(Builder *builder, const Target *target)
{
    g_autofree char *dir = g_path_get_dirname(target->trace->real);

    if (target->trace->links->len == 0)
        builder_keep_private(builder, dir, target->rule);
}

/* Within a grant, the socket's name has to be there for the launcher to bind over it. */
static void add_socket(Builder *builder, Target *target)
{
    Entry entry = {target->rule, target->rank, EFFECT_RO, REACH_GRANTED, .firm = true};

    if (S_ISSOCK(target->trace->type))
        target->entry = builder_add_entry(builder, target->trace->real, entry);
    else
        target->entry = builder_keep(builder, g_memdup2(&entry, sizeof entry));
}

static bool place_target(Builder *builder, Target *target, GError **error)
{
    const Rule *rule = target->rule;
    const PathTrace *trace = target->trace;
    const char *link = doubtful_link(builder, trace);
    const char *fault = fault_of(target);

    if (rule->verb == RULE_SEED) {
        keep_directory_private(builder, target);
        builder_keep_private(builder, trace->name, rule);
    }
    /* These show nothing by themselves. */
    if (rule->verb == RULE_SEED || rule->verb == RULE_LOCK || rule->verb == RULE_PROGRAMS)
        return true;
    if (link)
        return add_doubtful(builder, target, link, error);
    if (fault)
        return strcmp(rule->origin, RULE_BUILT_IN) == 0 || builder_fail(error, rule, "%s", fault);
    if (rule->verb == RULE_SOCKET) {
        add_socket(builder, target);
        return true;
    }
    if (rule->verb == RULE_RW && rule->source == RULE_FROM_PROFILE && !S_ISDIR(trace->type))
        keep_directory_private(builder, target);

    bool can_grant = S_ISDIR(trace->type) || S_ISREG(trace->type);
    bool anywhere = can_grant || rule->verb == RULE_HIDE || rule->verb == RULE_NATIVE;
    add_entries(builder, target, anywhere ? REACH_ANYWHERE : REACH_GRANTED);
    return true;
}

static bool serve_system_dirs(Builder *builder, GError **error)
{
    for (unsigned i = 0; i < builder->targets->len; i++) {
        const Target *target = builder->targets->pdata[i];

        if (target->rule->verb != RULE_HIDE || !target->entry ||
            target->entry->reach != REACH_ANYWHERE)
            continue;
        if (!hide_in_system(builder, target->rule, target->trace->real, error) ||
            !hide_in_system(builder, target->rule, target->trace->name, error))
            return false;
    }
    return true;
}

bool entries_add(Builder *builder, GError **error)
{
    const GPtrArray *rules = builder->policy->rules;

    add_roots(builder);
    unsigned roots = builder->targets->len;
    for (unsigned i = 0; i < rules->len; i++) {
        Rule *rule = rules->pdata[i];

        g_ptr_array_add(builder->policy->in_force, rule);
        if (rule->verb == RULE_NO_GUARD)
            builder->lifted.has[rule_guard_named(rule->value)] = true;
        if (!rule_verb_takes_path(rule->verb))
            continue;
        if (!check_not_list(builder, rule, error))
            return false;
        read_rule(builder, rule, i + 1);
    }

    for (unsigned i = roots; i < builder->targets->len; i++)
        if (!place_target(builder, builder->targets->pdata[i], error))
            return false;
    return serve_system_dirs(builder, error);
}

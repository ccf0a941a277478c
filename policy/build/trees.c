/* Once every rule has had its say: which paths are mounted, which are pinned, which are skipped. */
#include <errno.h>

#include "policy/base/text.h"
#include "policy/build/builder.h"
#include "policy/git/guard.h"
#include "policy/git/native.h"

static PolicyTree *add_tree(Builder *builder, GPtrArray *trees, const Target *target, bool writable)
{
    PolicyTree *tree = builder_keep(builder, g_new(PolicyTree, 1));

    *tree = (PolicyTree){
        .path = builder_keep(builder, g_strdup(target->trace->real)),
        .as_written = builder_keep(builder, g_strdup(target->as_written)),
        .is_dir = S_ISDIR(target->trace->type) || target->rule->verb == RULE_NATIVE,
        .writable = writable,
        .rule = target->rule,
    };
    g_ptr_array_add(trees, tree);
    return tree;
}

static void add_file(Builder *builder, RuleNode *dir, const char *path, const Entry *entry)
{
    const char *name = strrchr(path, '/') + 1;
    FileGrant *file = builder_keep(builder, g_malloc(sizeof *file + strlen(name) + 1));

    file->entry = entry;
    file->is_lock = entry->rule->verb == RULE_LOCK;
    memcpy(file->name, name, strlen(name) + 1);
    dir->files = g_slist_prepend(dir->files, file);
}

/* Without a writable file of the host's beside it, there is nothing to share a lock for. */
static void share_lock(Builder *builder, const Target *target)
{
    g_autofree char *path = g_path_get_dirname(target->trace->name);
    RuleNode *dir = table_node(builder->table, path);
    Entry entry = {target->rule, target->rank, .effect = EFFECT_RW};

    if (dir->files)
        add_file(builder, dir, target->trace->name,
                 builder_keep(builder, g_memdup2(&entry, sizeof entry)));
}

/* In a directory that is writable anyway, siblings need no help. */
static void allow_siblings(Builder *builder, const Target *target)
{
    g_autofree char *dir = g_path_get_dirname(target->trace->real);
    g_auto(Match) match;

    table_walk(builder->table, dir, true, &match);
    if (match_shows_host(&match) && match.access == POLICY_RW)
        return;

    add_file(builder, table_node(builder->table, dir), target->trace->real, target->entry);
    if (!builder->table->claims) {
        builder->table->claims = g_new0(SiblingClaims, 1);
        builder->table->claims->paths =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    }
}

/* A workspace that is read-only at the top is still writable where a rule makes an exception. */
static bool has_exception(const Builder *builder)
{
    const GPtrArray *patterns = builder->table->pattern_entries;

    for (unsigned i = 0; i < patterns->len; i++)
        if (patterns->pdata[i] && ((const Entry *)patterns->pdata[i])->effect == EFFECT_RW)
            return true;
    return false;
}

static bool holds_writable(const Builder *builder, const char *dir)
{
    for (unsigned i = 0; i < builder->targets->len; i++) {
        const Target *target = builder->targets->pdata[i];
        const char *below = path_below(target->trace->real, dir);

        /* These make no tree of their own. */
        if (below && *below && target->entry && target->entry->effect == EFFECT_RW &&
            (!target->trace->type || path_below(dir, builder->spec->workspace)))
            return true;
    }
    return strcmp(dir, builder->spec->workspace) == 0 && has_exception(builder);
}

static bool has_tree(const GPtrArray *trees, const Target *target)
{
    for (unsigned i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        if (strcmp(tree->path, target->trace->real) == 0 &&
            (target->trace->links->len == 0 || strcmp(tree->as_written, target->as_written) == 0))
            return true;
    }
    return false;
}

/* `match` is on the target's path, which is shown. */
static void settle_shown(Builder *builder, const Target *target, const Match *match)
{
    const PathTrace *trace = target->trace;
    bool writable = match->access == POLICY_RW;
    bool inside = path_below(trace->real, builder->spec->workspace) && !target->entry->root;

    if (target->entry->reach == REACH_TIGHTEN)
        return;
    builder_open_way(builder, trace->real, trace->type != 0);
    if (writable && S_ISREG(trace->type))
        allow_siblings(builder, target);
    if (inside || target->entry->reach != REACH_ANYWHERE || !trace->type)
        return;

    if (S_ISDIR(trace->type)) {
        table_node(builder->table, trace->real)->frozen = target->entry;
        writable = writable || holds_writable(builder, trace->real);
    }
    if (!has_tree(builder->policy->trees, target))
        add_tree(builder, builder->policy->trees, target, writable)->rule = match->rule;
}

static void warn_if_idle(Builder *builder, const Target *target, const Match *match)
{
    const Rule *rule = target->rule;
    const PathTrace *trace = target->trace;
    bool granted = match->grant && match->grant->effect != EFFECT_PRIVATE;

    if (target->entry->reach == REACH_TIGHTEN || rule->verb == RULE_NATIVE ||
        rule->verb == RULE_HIDE)
        return;
    if (trace->error && !granted && *rule->value == '/') {
        /* In a gitignore file, a leading slash means the top. */
        g_autofree char *meant = g_build_filename(builder->spec->workspace, rule->value, NULL);

        if (g_file_test(meant, G_FILE_TEST_EXISTS)) {
            builder_warn(builder, rule, "skipped: %s; for the workspace's, write .%s",
                         g_strerror(trace->error), rule->value);
            return;
        }
    }
    if (trace->error && !granted)
        builder_warn(builder, rule, "skipped: %s", g_strerror(trace->error));
    else if (target->entry->reach == REACH_GRANTED && !granted)
        builder_warn(builder, rule, "skipped: it is neither a file nor a directory%s",
                     S_ISSOCK(trace->type) ? "; use the rule \"socket\"" : "");
    else if (match->rule->verb == RULE_GUARD && match->access < POLICY_RO)
        builder_warn(builder, rule, "skipped: %s", match->rule->reason);
}

static void settle_socket(Builder *builder, const Target *target, const Match *match)
{
    const PathTrace *trace = target->trace;

    if (!S_ISSOCK(trace->type))
        builder_warn(builder, target->rule, "skipped: %s",
                     trace->error ? g_strerror(trace->error) : "it is not a socket");
    else if (match->guard && match->guard->effect == EFFECT_HIDE)
        builder_warn(builder, target->rule, "skipped: %s", match->guard->rule->reason);
    else if (!has_tree(builder->policy->sockets, target))
        add_tree(builder, builder->policy->sockets, target, true);
}

/* Whether a run could get round the rule, or widen it for the next run, by changing its path. */
static bool needs_pin(const Builder *builder, const Target *target, const Match *match)
{
    RuleVerb verb = target->rule->verb;

    if (verb == RULE_NATIVE || target->entry->root ||
        !path_below(target->trace->real, builder->spec->workspace))
        return true;
    return verb != RULE_RW && verb != RULE_SOCKET && match->access != POLICY_RW;
}

static void settle(Builder *builder, const Target *target)
{
    const PathTrace *trace = target->trace;
    g_auto(Match) match;

    table_walk(builder->table, trace->real, !trace->type || S_ISDIR(trace->type), &match);
    if (needs_pin(builder, target, &match))
        builder_pin(builder, trace, target->entry);
    if (target->rule->verb == RULE_SOCKET)
        settle_socket(builder, target, &match);
    else
        warn_if_idle(builder, target, &match);
    if (target->rule->verb != RULE_HIDE && match_shows_host(&match) &&
        (target->rule->verb != RULE_SOCKET || S_ISSOCK(trace->type)))
        settle_shown(builder, target, &match);
}

static int compare_trees(const void *first, const void *second)
{
    return strcmp((*(const PolicyTree *const *)first)->path,
                  (*(const PolicyTree *const *)second)->path);
}

bool trees_settle(Builder *builder, GError **error)
{
    const char *workspace = builder->spec->workspace;
    g_auto(Match) match;

    table_walk(builder->table, workspace, true, &match);
    if (!match_shows_host(&match))
        return builder_fail(error, match.rule, "it hides the workspace %s", workspace);

    for (unsigned i = 0; i < builder->targets->len; i++) {
        const Target *target = builder->targets->pdata[i];

        if (target->entry)
            settle(builder, target);
    }
    for (unsigned i = 0; i < builder->targets->len; i++) {
        const Target *target = builder->targets->pdata[i];

        if (target->rule->verb == RULE_LOCK)
            share_lock(builder, target);
    }
    g_ptr_array_sort(builder->policy->trees, compare_trees);
    return true;
}

/* Native paths. No rule holds below a plain bind, so none may be expected to. */

static const Rule *restriction_at(const RuleNode *node)
{
    for (const GSList *item = node->entries; item; item = item->next) {
        const Entry *entry = item->data;

        if (entry->effect == EFFECT_RO || entry->effect == EFFECT_HIDE || entry->root)
            return entry->rule;
    }
    if (node->guard)
        return node->guard->rule;
    /* A symlink that some restricting rule was followed through. */
    return node->frozen && node->frozen->effect != EFFECT_RW ? node->frozen->rule : NULL;
}

static bool is_within(const RuleNode *node, const RuleNode *top)
{
    while (node && node != top)
        node = node->parent;
    return node != NULL;
}

bool policy_has_rules_below(const Policy *policy, const char *dir)
{
    g_auto(Match) match;

    table_walk(policy->table, dir, true, &match);
    for (unsigned i = 0; match.node && i < policy->table->nodes->len; i++) {
        const RuleNode *node = policy->table->nodes->pdata[i];
        bool differs = node->entries || (node->guard && node->guard->effect == EFFECT_HIDE);

        if (differs && is_within(node->parent, match.node))
            return true;
    }
    return match.cursor.set != NULL;
}

static const Rule *restriction_below(const Policy *policy, const RuleNode *top)
{
    for (unsigned i = 0; i < policy->table->nodes->len; i++) {
        const RuleNode *node = policy->table->nodes->pdata[i];

        if (is_within(node, top) && restriction_at(node))
            return restriction_at(node);
    }
    return NULL;
}

static const Rule *native_conflict(const Policy *policy, const Target *target)
{
    const char *path = target->trace->real;
    g_auto(Match) at;
    g_auto(Match) parent;
    g_autofree char *dir = g_path_get_dirname(path);

    table_walk(policy->table, path, true, &at);
    table_walk(policy->table, dir, true, &parent);
    const Entry *pending = table_pattern(policy->table, pattern_cursor_pending(&at.cursor, false));
    const Rule *below = restriction_below(policy, at.node);

    if (at.access != POLICY_RW)
        return at.rule;
    if (parent.hider && !parent.home_hidden)
        return parent.hider->rule;
    if (at.matched && at.matched->effect != EFFECT_RW)
        return at.matched->rule;
    if (below)
        return below;
    return pending ? pending->rule : git_guard_below(policy->git, path);
}

static bool check_native(Builder *builder, const Target *target, GError **error)
{
    const PathTrace *trace = target->trace;
    const Rule *rule = target->rule;

    if (!S_ISDIR(trace->type) && trace->error != ENOENT)
        return builder_fail(error, rule, "%s", g_strerror(trace->error ? trace->error : ENOTDIR));
    if (path_below(builder->spec->workspace, trace->real))
        return builder_fail(error, rule,
                            "it would take the whole workspace out of the rules; name a "
                            "directory of build output or a cache");

    const Rule *conflict = native_conflict(builder->policy, target);
    if (conflict) {
        g_autofree char *text = rule_text(conflict);
        return builder_fail(error, rule,
                            "a plain bind would switch off \"%s\" (%s); name another directory%s",
                            text, conflict->origin,
                            conflict->liftable ? ", or lift the guard with --no-guard" : "");
    }

    g_autoptr(GError) cause = NULL;
    return git_native_add(&builder->policy->git->site, trace->real, &cause) ||
           builder_fail(error, rule,
                        "%s; git would obey a repository made there, so name another directory, or "
                        "use --no-guard nested-repos",
                        cause->message);
}

bool trees_check_native(Builder *builder, GError **error)
{
    Policy *policy = builder->policy;

    for (unsigned i = 0; i < builder->targets->len; i++) {
        const Target *target = builder->targets->pdata[i];

        if (target->rule->verb != RULE_NATIVE)
            continue;
        if (!check_native(builder, target, error))
            return false;
        if (!has_tree(policy->native_trees, target))
            add_tree(builder, policy->native_trees, target, true);
    }
    g_ptr_array_sort(policy->native_trees, compare_trees);
    return true;
}

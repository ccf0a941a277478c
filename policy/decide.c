#include "policy/policy.h"

#include <errno.h>

#include "policy/base/text.h"
#include "policy/rules/sibling.h"
#include "policy/rules/table.h"

PolicySight policy_see(const Policy *policy, const char *path, bool is_dir)
{
    g_auto(Verdict) verdict;

    table_walk(policy, path, is_dir, &verdict);
    PolicySight sight = {verdict.access, verdict.source, POLICY_CACHE_WATCHED, false, verdict.rule};
    if (verdict_shows_host(&verdict))
        git_guard_see(policy->git, path, is_dir, &sight);
    if (verdict.side_of || sibling_is_sqlite(name_of(strrchr(path, '/') + 1)))
        sight.cache = POLICY_CACHE_NEVER;
    return sight;
}

GStrv policy_added_names(const Policy *policy, const char *dir)
{
    g_auto(Verdict) verdict;

    table_walk(policy, dir, true, &verdict);
    if (verdict_shows_host(&verdict))
        return git_guard_added_names(policy->git, dir);
    if (verdict.access != POLICY_ANCESTOR || !verdict.node->ways)
        return NULL;

    const GPtrArray *ways = verdict.node->ways;
    GStrv names = g_new0(char *, ways->len + 1);
    for (unsigned i = 0; i < ways->len; i++)
        names[i] = g_strdup(ways->pdata[i]);
    return names;
}

GBytes *policy_shown_content(const Policy *policy, const char *path, GBytes *stored)
{
    return git_guard_shown_content(policy->git, path, stored);
}

PolicyDecision policy_validate(const Policy *policy, const char *path, GBytes *before,
                               GBytes *after)
{
    return git_guard_judge(policy->git, path, before, after);
}

/* Changes. */

static PolicyDecision allow(const Verdict *verdict)
{
    return (PolicyDecision){.rule = verdict->rule};
}

static PolicyDecision refuse(int error, const Rule *rule, const char *detail)
{
    PolicyDecision decision = {.error = error, .rule = rule};

    g_strlcpy(decision.detail, detail, sizeof decision.detail);
    return decision;
}

static PolicyDecision refuse_for(const Entry *entry, const char *detail)
{
    return refuse(entry->effect == EFFECT_RO ? EROFS : EACCES, entry->rule, detail);
}

/* May what is at this path be changed? */
static PolicyDecision decide_change(const Verdict *at, PolicyOp op)
{
    bool private = at->source == POLICY_FROM_HOME;
    bool moves = op == POLICY_RENAME || op == POLICY_REMOVE;

    if (at->access == POLICY_HIDDEN)
        return refuse(ENOENT, at->rule, "");
    if (at->access == POLICY_ANCESTOR && private && op == POLICY_ATTRIBUTES)
        return allow(at);
    if (at->access != POLICY_RW)
        return refuse(EROFS, at->rule, "");
    if (moves && !private && at->node && at->node->frozen)
        return refuse_for(at->node->frozen, "the rule depends on this name");
    return allow(at);
}

/* A file that is granted alone stays a regular file; only its lock may be a directory. */
static bool fits_file_grant(const Verdict *at, PolicyOp op, mode_t type)
{
    if (at->side_of)
        return S_ISREG(type) || (S_ISDIR(type) && op == POLICY_CREATE);
    return S_ISREG(type) || !at->grant || !at->grant->one_file;
}

/* May something of this type be given this name? */
static PolicyDecision decide_name(const Policy *policy, const Verdict *at, PolicyOp op, mode_t type)
{
    const Node *node = at->node;

    if (at->access != POLICY_RW && at->temporary && op == POLICY_CREATE && !at->guard)
        return refuse(EEXIST, at->rule, "the host has a file of this name");
    if (at->access != POLICY_RW)
        return refuse(at->access == POLICY_RO ? EROFS : EACCES, at->rule, "");
    if (at->source == POLICY_FROM_HOME)
        return allow(at);
    if (!fits_file_grant(at, op, type))
        return refuse(EACCES, at->rule, "the rule grants a regular file");
    if (node && node->frozen && op != POLICY_CREATE)
        return refuse_for(node->frozen, "the rule depends on this name");
    if (node && node->pin && (S_ISLNK(type) || (S_ISDIR(type) && op != POLICY_CREATE)))
        return refuse_for(node->pin, "the rule's path leads through this name");

    const Entry *pending = table_pattern(policy, pattern_cursor_pending(&at->cursor, true));
    if (pending && S_ISLNK(type))
        return refuse_for(pending, "the rule's pattern leads through this name");
    return allow(at);
}

/* A symlink can stand in for a directory, so its new name must be free for one too. */
static PolicyDecision decide_new(const Policy *policy, const Verdict *at, const char *path,
                                 const PolicyChange *change)
{
    PolicyDecision decision = decide_name(policy, at, change->op, change->type);

    if (decision.error || !S_ISLNK(change->type))
        return decision;

    g_auto(Verdict) as_dir;
    table_walk(policy, path, true, &as_dir);
    return decide_name(policy, &as_dir, change->op, change->type);
}

/* Rename, link and carry: the content keeps its rule, and the new name is one that could be made.
 */
static PolicyDecision decide_move(const Policy *policy, const PolicyChange *change,
                                  const Verdict *from, const Verdict *to)
{
    if (change->op == POLICY_CARRY && from->access != POLICY_RW) {
        if (from->access == to->access && from->rule == to->rule)
            return allow(from);
        return refuse(from->access == POLICY_RO ? EROFS : EACCES, from->rule,
                      "it would move away from its rule");
    }

    PolicyDecision decision = decide_change(from, change->op);
    if (decision.error)
        return decision;
    if (change->op != POLICY_LINK && S_ISDIR(change->type) && from->source == POLICY_FROM_HOST) {
        if (from->node && from->node->pin)
            return refuse_for(from->node->pin, "the rule's path leads through this name");
        if (from->side_of)
            return refuse(EACCES, from->rule, "the rule grants a regular file");
    }
    return decide_new(policy, to, change->to, change);
}

static void record_claims(const Policy *policy, const PolicyChange *change, const Verdict *at,
                          const Verdict *to)
{
    if (at->temporary && change->op == POLICY_CREATE)
        sibling_claim(policy->claims, change->path);
    if (at->temporary && (change->op == POLICY_REMOVE || change->op == POLICY_RENAME))
        sibling_release(policy->claims, change->path);
    if (to->temporary)
        sibling_claim(policy->claims, change->to);
}

PolicyDecision policy_decide(const Policy *policy, const PolicyChange *change)
{
    g_auto(Verdict) at;
    g_auto(Verdict) to = {.source = POLICY_FROM_HOME};
    PolicyDecision decision;

    table_walk(policy, change->path, S_ISDIR(change->type), &at);
    if (change->op == POLICY_LINK || change->op == POLICY_RENAME || change->op == POLICY_CARRY) {
        table_walk(policy, change->to, S_ISDIR(change->type), &to);
        decision = decide_move(policy, change, &at, &to);
    } else if (change->op == POLICY_CREATE) {
        decision = decide_new(policy, &at, change->path, change);
    } else {
        decision = decide_change(&at, change->op);
    }

    /* Git on the host never works in the private home. */
    if (!decision.error && (at.source == POLICY_FROM_HOST || to.source == POLICY_FROM_HOST))
        git_guard_decide(policy->git, change, &decision);
    if (!decision.error)
        record_claims(policy, change, &at, &to);
    return decision;
}

void policy_commit(const Policy *policy, const PolicyChange *change)
{
    g_auto(Verdict) at;
    g_auto(Verdict) to = {0};

    table_walk(policy, change->path, S_ISDIR(change->type), &at);
    if (change->to)
        table_walk(policy, change->to, S_ISDIR(change->type), &to);
    record_claims(policy, change, &at, &to);
}

/* Whether each name below the one directory has the rule of its namesake below the other. */
static bool same_below(const Verdict *a, const Verdict *b)
{
    if (a->node || b->node || !pattern_cursor_equal(&a->cursor, &b->cursor))
        return false;
    /* The grant's rank decides which patterns count. */
    return a->grant == b->grant || a->cursor.states.count == 0;
}

bool policy_must_walk(const Policy *policy, const char *from, const char *to)
{
    g_auto(Verdict) source;
    g_auto(Verdict) target;

    table_walk(policy, from, true, &source);
    table_walk(policy, to, true, &target);
    if (!same_below(&source, &target))
        return true;
    return (source.source == POLICY_FROM_HOST || target.source == POLICY_FROM_HOST) &&
           git_guard_must_walk(policy->git, from, to);
}

/* Remedies. */

/* An option as it would be typed in a shell. */
static char *option_text(const char *option, const char *value)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-+=:,@";
    g_autofree char *quoted = value[strspn(value, plain)] ? g_shell_quote(value) : NULL;

    return g_strdup_printf("--%s %s", option, quoted ? quoted : value);
}

/* A path as the value of a rule that names nothing else. */
static char *exact_value(const Policy *policy, const char *path)
{
    const char *inside = path_below(path, policy->workspace_path);

    if (!inside || strpbrk(inside, "*?[\\"))
        return g_strdup(path);
    return g_strconcat(*inside ? "./" : ".", inside, NULL);
}

/* A grant of a missing path is skipped, so a new name needs one of a directory, other than /. */
static char *nearest_existing(const char *path)
{
    char *existing = g_strdup(path);

    while (!g_file_test(existing, G_FILE_TEST_EXISTS) && strrchr(existing, '/') != existing)
        *strrchr(existing, '/') = '\0';
    return existing;
}

char *policy_remedy(const Policy *policy, const Rule *rule, const char *path)
{
    if (rule->liftable)
        return option_text("no-guard", rule->value);
    if (rule == &TABLE_NOT_GRANTED) {
        g_autofree char *existing = nearest_existing(path);
        return g_file_test(existing, G_FILE_TEST_EXISTS) ? option_text("rw", existing) : NULL;
    }
    if (rule->verb != RULE_RO && rule->verb != RULE_HIDE)
        return NULL;

    g_auto(Verdict) verdict;
    table_walk(policy, path, true, &verdict);
    /* The rule is not about `path` itself but about what lies below: the same rule lifts it. */
    if (verdict.access == POLICY_RW && verdict.rule != rule)
        return option_text("rw", rule->value);

    g_autofree char *value = exact_value(policy, path);
    return option_text("rw", value);
}

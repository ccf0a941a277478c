#include "policy/policy.h"

#include <errno.h>

#include "policy/base/text.h"
#include "policy/git/change.h"
#include "policy/git/disk.h"
#include "policy/git/leftover.h"
#include "policy/git/shown.h"
#include "policy/git/validate.h"
#include "policy/parts.h"

PolicySight policy_see(const Policy *policy, const char *path, bool is_dir)
{
    g_auto(Match) match;

    table_walk(policy->table, path, is_dir, &match);
    PolicySight sight = {match.access, match.source, POLICY_CACHE_WATCHED, false, match.rule};
    if (match_shows_host(&match)) {
        git_shown_see(&policy->git->site, path, is_dir, &sight);
        git_shared_see(policy->shared, path, &sight);
        if (!is_dir && sight.access != POLICY_HIDDEN &&
            (git_hidden_is_config(policy->git, path) || git_hidden_is_index(policy->hidden, path)))
            sight.source = POLICY_FROM_SHOWN;
    }
    if (match.side_of || sibling_is_sqlite(name_of(strrchr(path, '/') + 1)))
        sight.cache = POLICY_CACHE_NEVER;
    return sight;
}

GStrv policy_added_names(const Policy *policy, const char *dir)
{
    g_auto(Match) match;

    table_walk(policy->table, dir, true, &match);
    if (match_shows_host(&match))
        return git_shown_names(&policy->git->site, dir) ?: git_shared_names(policy->shared, dir);
    if (match.access != POLICY_ANCESTOR || !match.node->ways)
        return NULL;

    const GPtrArray *ways = match.node->ways;
    GStrv names = g_new0(char *, ways->len + 1);
    for (unsigned i = 0; i < ways->len; i++)
        names[i] = g_strdup(ways->pdata[i]);
    return names;
}

GBytes *policy_shown_content(const Policy *policy, const char *path, GBytes *stored)
{
    if (git_hidden_is_index(policy->hidden, path))
        return git_hidden_show(policy->hidden, policy->table, path, stored);

    g_autoptr(GBytes) shown = git_shown_content(&policy->git->site, path, stored)
                                  ?: git_shared_content(policy->shared, path, stored);
    GBytes *without_secrets =
        git_hidden_is_config(policy->git, path) ? git_hidden_drop_secrets(shown ?: stored) : NULL;
    return without_secrets ?: g_steal_pointer(&shown);
}

bool policy_has_secrets(const Policy *policy, const char *path)
{
    g_autoptr(GBytes) stored =
        git_hidden_is_config(policy->git, path) ? git_file_read(path, GIT_FILE_LIMIT) : NULL;
    g_autoptr(GBytes) shown = stored ? git_hidden_drop_secrets(stored) : NULL;

    return shown != NULL;
}

GPtrArray *policy_tracked_paths(const Policy *policy, unsigned most)
{
    const GitSite *site = &policy->git->site;
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GBytes) content =
        most && site->git_dir ? git_file_follow(site->git_dir, "index", GIT_FILE_LIMIT) : NULL;

    if (content &&
        !git_index_allow(
            &(GitIndex){content, git_hash_of_repository(site->common_dir), .paths = paths}, NULL))
        most = 0;
    g_ptr_array_set_size(paths, (int)MIN(paths->len, most));
    return paths;
}

/* Changes. */

static void ask_table(const Table *table, const PolicyChange *change, const Match *from,
                      const Match *to, Rights rights[2])
{
    /* What is read-only or hidden may move with its directory, if it stays under the same rule. */
    if (change->op == POLICY_CARRY && from->access != POLICY_RW) {
        if (from->access != to->access || from->rule != to->rule)
            rights_deny(&rights[0], MAY_MOVE,
                        (Denial){from->rule, from->access == POLICY_RO ? EROFS : EACCES,
                                 "it would move away from its rule"});
        if (rights[0].denied)
            table_limit(table, to, change->to, change->type, &rights[1]);
        return;
    }
    table_limit(table, from, change->path, change->type, &rights[0]);
    if (change->to)
        table_limit(table, to, change->to, change->type, &rights[1]);
}

static PolicyDecision refuse(const Denial *denial)
{
    PolicyDecision decision = {
        .error = denial->error, .hold = denial->rule->holds, .rule = denial->rule};

    g_strlcpy(decision.detail, denial->detail ?: "", sizeof decision.detail);
    return decision;
}

/* No other built-in rule holds than those for the user's config files. */
static bool is_config(const Rule *rule, const GitEnd *end)
{
    return (rule->verb == RULE_HOLD && rule->source == RULE_FROM_WSFS) ||
           end->at.role == GIT_CONFIG;
}

/* Secrets are left out by the file's name, so it gets no other. `mv` then copies what is shown. */
static bool would_show_secrets(const Policy *policy, const PolicyChange *change)
{
    if (!change->to || !S_ISREG(change->type) || !policy_has_secrets(policy, change->path))
        return false;
    if (change->op == POLICY_CARRY)
        return !git_hidden_is_config(policy->git, change->to);

    g_autofree char *lock = g_strconcat(change->to, ".lock", NULL);
    return !g_str_equal(change->path, lock);
}

/* Whatever guards are lifted, the new text of such a file has to get its secrets back. */
static bool would_lose_secrets(const Policy *policy, const PolicyChange *change)
{
    const char *path = change->to ?: change->path;

    return (change->op == POLICY_WRITE || change->op == POLICY_RENAME) && S_ISREG(change->type) &&
           !g_str_has_suffix(path, ".lock") && policy_has_secrets(policy, path);
}

/* A change needs its rights from the rule table, and then the same rights from git's guards. */
PolicyDecision policy_decide(const Policy *policy, const PolicyChange *change)
{
    g_auto(Match) from;
    g_auto(Match) target = {0};
    const Match *to = change->to ? &target : &from;
    Rights rights[2] = {0};

    table_walk(policy->table, change->path, S_ISDIR(change->type), &from);
    if (change->to)
        table_walk(policy->table, change->to, S_ISDIR(change->type), &target);
    ask_table(policy->table, change, &from, to, rights);
    const Denial *denial = rights_check(change, &rights[0], &rights[1]);
    if (denial && !denial->rule->holds)
        return refuse(denial);

    /* Git on the host never works in the private home. */
    if (from.source == POLICY_FROM_HOME && to->source == POLICY_FROM_HOME)
        return (PolicyDecision){.rule = to->rule};

    g_auto(GitChange) git = {0};
    git_change_weigh(policy->git, change, &git);
    const Denial *guarded = rights_check(change, &git.from.rights, &git.to.rights);
    if (guarded && !guarded->rule->holds)
        return refuse(guarded);

    if (would_show_secrets(policy, change))
        return refuse(&(Denial){&GUARDS[GUARD_GIT_SECRETS], EXDEV, "copy the file instead"});

    const GitEnd *end = change->to ? &git.to : &git.from;
    bool has_secrets = would_lose_secrets(policy, change);
    PolicyDecision decision = {
        .rule = git.validated ? &GUARDS[end->guard] : to->rule,
        .validated = git.validated || has_secrets,
        .awaits_rename = git.validated && g_str_has_suffix(change->path, ".lock"),
    };
    git_shared_decide(policy->shared, change, &decision);
    if (!decision.error && (denial || guarded))
        decision = refuse(denial ?: guarded);
    decision.is_config = has_secrets || (S_ISREG(change->type) && is_config(to->rule, end));
    return decision;
}

PolicyDecision policy_validate(const Policy *policy, const char *path, GBytes *before,
                               GBytes *after)
{
    PolicyDecision decision = git_validate(policy->git, policy->table, path, before, after);

    if (!decision.error)
        git_shared_validate(policy->shared, path, after, &decision);
    if (!decision.error && after && git_hidden_is_index(policy->hidden, path))
        decision.replacement = git_hidden_restore(policy->hidden, policy->table, path, after);
    return decision;
}

bool policy_is_git_config(const Policy *policy, const char *path)
{
    g_auto(GitEnd) end = git_end_by_disk(policy->git, path, false);

    return is_config(policy_see(policy, path, false).rule, &end) ||
           policy_has_secrets(policy, path);
}

static void claim_if_temporary(const Table *table, const char *path, mode_t type, bool claimed)
{
    g_auto(Match) match;

    table_walk(table, path, S_ISDIR(type), &match);
    if (match.temporary)
        sibling_set_claimed(table->claims, path, claimed);
}

void policy_commit(const Policy *policy, const PolicyChange *change)
{
    const Table *table = policy->table;

    if (change->op != POLICY_ATTRIBUTES)
        git_leftover_note(policy->git, change);
    if (change->op == POLICY_WRITE || change->op == POLICY_ATTRIBUTES)
        return;
    if (table->claims && change->op != POLICY_LINK)
        claim_if_temporary(table, change->path, change->type, change->op == POLICY_CREATE);
    if (table->claims && change->to)
        claim_if_temporary(table, change->to, change->type, true);
    git_discovery_note(policy->git, change);
    git_shared_commit(policy->shared, change);
}

GStrv policy_leftovers(const Policy *policy)
{
    return git_leftover_list(policy->git);
}

/* On the host, any directory may hold a repository or another worktree. */
static bool may_hold_guarded(const Table *table, const char *dir)
{
    g_auto(Match) match;

    table_walk(table, dir, true, &match);
    return match.source != POLICY_FROM_HOME || match.node;
}

bool policy_must_walk(const Policy *policy, const char *from, const char *to)
{
    return may_hold_guarded(policy->table, from) || may_hold_guarded(policy->table, to);
}

/* Remedies. */

/* A path as the value of a rule that names nothing else. */
static char *exact_value(const Policy *policy, const char *path)
{
    const char *inside = path_below(path, policy->git->site.workspace);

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

static bool is_new_entry(const GitSite *site, const char *path)
{
    GitPath at = git_path_find(site, path, true);

    return at.role == GIT_FOREIGN && !path_type(path, "") &&
           (g_strcmp0(at.rest, "worktrees") == 0 || g_strcmp0(git_path_in_entry(&at), "") == 0);
}

char *policy_remedy(const Policy *policy, const Rule *rule, const char *path)
{
    if (rule->liftable)
        return text_option("no-guard", rule->value);
    if (rule == &GUARDS[GUARD_GIT_WORKTREES])
        return is_new_entry(&policy->git->site, path) ? g_strdup("--worktrees") : NULL;
    if (rule == &GUARDS[GUARD_NOT_GRANTED]) {
        g_autofree char *existing = nearest_existing(path);
        return g_file_test(existing, G_FILE_TEST_EXISTS) ? text_option("rw", existing) : NULL;
    }
    if (rule->verb != RULE_RO && rule->verb != RULE_HIDE && rule->verb != RULE_HOLD)
        return NULL;

    g_auto(Match) match;
    table_walk(policy->table, path, true, &match);
    /* The rule is not about `path` itself but about what lies below: the same rule lifts it. */
    if (match.access == POLICY_RW && match.rule != rule)
        return text_option("rw", rule->value);

    g_autofree char *value = exact_value(policy, path);
    return text_option("rw", value);
}

void policy_take_rules(const Policy *policy, const Policy *other)
{
    Table *table = other->table;

    table->claims = policy->table->claims ?: table->claims;
    ((Policy *)policy)->table = table;
}

#include "policy/rules/table.h"

#include "policy/rules/sibling.h"

const Rule TABLE_NOT_GRANTED = {RULE_GUARD, "not-granted", RULE_BUILT_IN,
                                .reason = "only the workspace and what rules grant is there"};
const Rule TABLE_LINKS = {RULE_GUARD, "links", RULE_BUILT_IN,
                          .reason = "a run sees no link but that of its own workspace"};
static const Rule PRIVATE_HOME = {RULE_RW, "~", RULE_BUILT_IN,
                                  .reason = "the workspace's private home, not the host's"};
static const Rule SCRATCH = {RULE_GUARD, "scratch", RULE_BUILT_IN,
                             .reason = "the server's temporary files are its own"};

static const Entry SCRATCH_ENTRY = {&SCRATCH, .effect = EFFECT_HIDE};

void *table_keep(Policy *policy, void *block)
{
    g_ptr_array_add(policy->memory, block);
    return block;
}

Node *table_node(Policy *policy, const char *path)
{
    Name name;

    if (policy->nodes->len == 0)
        g_ptr_array_add(policy->nodes, g_new0(Node, 1));

    Node *node = policy->nodes->pdata[0];
    while (name_next(&path, &name)) {
        Node *child = name_map_get(node->children, name);

        if (!child) {
            child = g_new0(Node, 1);
            child->parent = node;
            g_ptr_array_add(policy->nodes, child);
            name_map_add(&node->children, name, child);
        }
        node = child;
    }
    return node;
}

void table_node_free(void *data)
{
    Node *node = data;

    g_clear_pointer(&node->children, g_hash_table_unref);
    g_clear_pointer(&node->ways, g_ptr_array_unref);
    g_slist_free(node->entries);
    g_slist_free(node->files);
    g_free(node);
}

const Entry *table_pattern(const Policy *policy, unsigned rank)
{
    return policy->pattern_entries->pdata[rank];
}

static bool grants_host(const Entry *grant)
{
    return grant && grant->effect != EFFECT_PRIVATE;
}

/*
 * Precedence. Entries are applied from the root down, and at each path by rank. The later line
 * wins, except that a rule on a directory above uncovers nothing hidden and overrides nothing firm.
 */
static void apply(Verdict *verdict, const Entry *entry)
{
    if (entry->reach != REACH_ANYWHERE && !grants_host(verdict->grant))
        return;
    if (entry->effect == EFFECT_HIDE) {
        if (!verdict->hider || entry->rank >= verdict->hider->rank)
            verdict->hider = entry;
        verdict->home_hidden = false;
        return;
    }
    if (verdict->hider) {
        if (entry->reach == REACH_TIGHTEN || (entry->rank <= verdict->hider->rank && !entry->root))
            return;
        verdict->hider = NULL;
        verdict->home_hidden = false;
    }
    if (!verdict->grant || entry->firm || entry->rank >= verdict->grant->rank)
        verdict->grant = entry;
}

/* Applies the entries of the node just reached and the pattern that matches there. */
static void apply_all(Verdict *verdict, bool is_dir)
{
    /* As in git, no pattern brings back what is in a hidden directory. */
    const Entry *pattern = verdict->hider ? NULL : verdict->matched;
    const Node *node = verdict->node;

    for (const GSList *item = node ? node->entries : NULL; item; item = item->next) {
        const Entry *entry = item->data;

        if (pattern && pattern->rank < entry->rank)
            apply(verdict, g_steal_pointer(&pattern));
        if (is_dir || !entry->dir_only)
            apply(verdict, entry);
    }
    if (pattern)
        apply(verdict, pattern);
    if (node && node->guard && (!verdict->guard || verdict->guard->effect != EFFECT_HIDE))
        verdict->guard = node->guard;
}

/* A name that no rule is about takes after a writable file of its directory that it is named for.
 */
static void adopt_sibling(Verdict *verdict, const Node *dir, Name name)
{
    for (const GSList *item = dir->files; item; item = item->next) {
        const FileGrant *file = item->data;
        SiblingKind kind = sibling_kind(file->name, name);

        if (kind != SIBLING_NONE) {
            verdict->side_of = file->entry;
            verdict->temporary = kind == SIBLING_TEMPORARY;
            return;
        }
    }
}

static void step(const Policy *policy, Verdict *verdict, Name name, bool is_dir)
{
    const Node *dir = verdict->node;

    verdict->node = dir ? name_map_get(dir->children, name) : NULL;
    verdict->matched = table_pattern(policy, pattern_cursor_step(&verdict->cursor, name, is_dir));
    verdict->side_of = NULL;
    verdict->temporary = false;
    if (name_starts(name, POLICY_SCRATCH_PREFIX))
        verdict->guard = &SCRATCH_ENTRY;
    if (dir && !verdict->node && !verdict->matched)
        adopt_sibling(verdict, dir, name);
    apply_all(verdict, is_dir);
    if (verdict->node == policy->workspace)
        pattern_cursor_start(&verdict->cursor, policy->patterns);
}

static void answer(Verdict *verdict, PolicyAccess access, const Rule *rule)
{
    verdict->access = access;
    verdict->rule = rule;
}

static void answer_by_rules(Verdict *verdict, bool in_home)
{
    const Entry *grant = verdict->grant;

    verdict->source = in_home && !grants_host(grant) ? POLICY_FROM_HOME : POLICY_FROM_HOST;
    if (verdict->source == POLICY_FROM_HOME && (!verdict->hider || verdict->home_hidden))
        answer(verdict, POLICY_RW, &PRIVATE_HOME);
    else if (verdict->hider)
        answer(verdict, POLICY_HIDDEN, verdict->hider->rule);
    else if (grants_host(grant))
        answer(verdict, grant->effect == EFFECT_RW ? POLICY_RW : POLICY_RO, grant->rule);
    else
        answer(verdict, POLICY_HIDDEN, &TABLE_NOT_GRANTED);
}

static void answer_for_sibling(const Policy *policy, Verdict *verdict, const char *path)
{
    if (!verdict->temporary || sibling_is_available(policy->claims, path)) {
        answer(verdict, POLICY_RW, verdict->side_of->rule);
        verdict->source = POLICY_FROM_HOST;
    } else if (verdict->source == POLICY_FROM_HOME) {
        /* Not from the private home: a lock file made there would exclude nobody. */
        answer(verdict, POLICY_HIDDEN, &TABLE_NOT_GRANTED);
        verdict->source = POLICY_FROM_HOST;
    }
}

static void answer_by_guard(Verdict *verdict)
{
    const Entry *guard = verdict->guard;

    if (guard == &SCRATCH_ENTRY || (verdict_shows_host(verdict) && guard->effect == EFFECT_HIDE))
        answer(verdict, POLICY_HIDDEN, guard->rule);
    else if (verdict_shows_host(verdict))
        answer(verdict, POLICY_RO, guard->rule);
}

void table_walk(const Policy *policy, const char *path, bool is_dir, Verdict *verdict)
{
    const char *rest = path;
    bool in_home = false;
    Name name;

    *verdict = (Verdict){.node = policy->nodes->pdata[0]};
    while (name_next(&rest, &name)) {
        step(policy, verdict, name, is_dir || *rest != '\0');
        if (policy->home && verdict->node == policy->home) {
            in_home = true;
            verdict->home_hidden = verdict->hider != NULL;
        }
    }

    answer_by_rules(verdict, in_home);
    if (verdict->side_of)
        answer_for_sibling(policy, verdict, path);
    if (verdict->guard)
        answer_by_guard(verdict);
    if (policy->link && verdict->node == policy->link) {
        answer(verdict, POLICY_ANCESTOR, &TABLE_LINKS);
        verdict->source = POLICY_FROM_HOST;
    } else if (verdict->node && verdict->node->ways && !verdict_shows_host(verdict)) {
        verdict->access = POLICY_ANCESTOR;
    }
}

void verdict_clear(Verdict *verdict)
{
    pattern_cursor_clear(&verdict->cursor);
}

bool verdict_shows_host(const Verdict *verdict)
{
    return verdict->source == POLICY_FROM_HOST && verdict->access >= POLICY_RO;
}

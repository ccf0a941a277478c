#include "policy/rules/table.h"

#include <errno.h>

#include "policy/base/text.h"

static const Rule PRIVATE_HOME = {RULE_RW, "~", RULE_BUILT_IN,
                                  .reason = "the workspace's private home, not the host's"};
static const Entry SCRATCH_ENTRY = {&GUARDS[GUARD_SCRATCH], .effect = EFFECT_HIDE};
static const Entry MISSPELT_ENTRY = {&GUARDS[GUARD_NOT_GRANTED], .effect = EFFECT_HIDE};

static void node_free(void *data)
{
    RuleNode *node = data;

    g_clear_pointer(&node->children, g_hash_table_unref);
    g_clear_pointer(&node->ways, g_ptr_array_unref);
    g_slist_free(node->entries);
    g_slist_free(node->files);
    g_free(node);
}

Table *table_new(unsigned rule_count)
{
    Table *table = g_new0(Table, 1);

    table->nodes = g_ptr_array_new_with_free_func(node_free);
    g_ptr_array_add(table->nodes, g_new0(RuleNode, 1));
    table->patterns = pattern_set_new();
    table->pattern_entries = g_ptr_array_new();
    g_ptr_array_set_size(table->pattern_entries, (int)rule_count + 1);
    return table;
}

void table_free(Table *table)
{
    g_ptr_array_unref(table->nodes);
    g_ptr_array_unref(table->pattern_entries);
    pattern_set_free(table->patterns);
    if (table->claims)
        g_hash_table_unref(table->claims->paths);
    g_free(table->claims);
    g_free(table);
}

RuleNode *table_child(const RuleNode *dir, Name name)
{
    g_autofree char *folded = dir->folds ? name_fold(name) : NULL;

    return name_map_get(dir->children, folded ? name_of(folded) : name);
}

RuleNode *table_node(Table *table, const char *path)
{
    RuleNode *node = table->nodes->pdata[0];
    Name name;

    while (name_next(&path, &name)) {
        RuleNode *child = table_child(node, name);

        if (!child) {
            g_autofree char *folded = node->folds ? name_fold(name) : NULL;

            child = g_new0(RuleNode, 1);
            child->parent = node;
            child->folds = node->folds;
            g_ptr_array_add(table->nodes, child);
            name_map_add(&node->children, folded ? name_of(folded) : name, child);
        }
        node = child;
    }
    return node;
}

const Entry *table_pattern(const Table *table, unsigned rank)
{
    return table->pattern_entries->pdata[rank];
}

static bool grants_host(const Entry *grant)
{
    return grant && grant->effect != EFFECT_PRIVATE;
}

/*
 * Precedence. Entries are applied from the root down, and at each path by rank. The later line
 * wins, except that a rule on a directory above uncovers nothing hidden and overrides nothing firm.
 */
static void apply(Match *match, const Entry *entry)
{
    if (entry->reach != REACH_ANYWHERE && !grants_host(match->grant))
        return;
    if (entry->effect == EFFECT_HIDE) {
        if (!match->hider || entry->rank >= match->hider->rank)
            match->hider = entry;
        match->home_hidden = false;
        return;
    }
    if (match->hider) {
        if (entry->reach == REACH_TIGHTEN || (entry->rank <= match->hider->rank && !entry->root))
            return;
        match->hider = NULL;
        match->home_hidden = false;
    }
    /* A firm `hold` is there to keep changes from the host, which a later `ro` does too. */
    bool firm =
        entry->firm && !(entry->rule->holds && match->grant && match->grant->effect == EFFECT_RO);
    if (!match->grant || firm || entry->rank >= match->grant->rank)
        match->grant = entry;
}

/* Applies the entries of the node just reached and the pattern that matches there. */
static void apply_all(Match *match, bool is_dir)
{
    /* As in git, no pattern brings back what is in a hidden directory. */
    const Entry *pattern = match->hider ? NULL : match->matched;
    const RuleNode *node = match->node;

    for (const GSList *item = node ? node->entries : NULL; item; item = item->next) {
        const Entry *entry = item->data;

        if (pattern && pattern->rank < entry->rank)
            apply(match, g_steal_pointer(&pattern));
        if (is_dir || !entry->dir_only)
            apply(match, entry);
    }
    if (pattern)
        apply(match, pattern);
    if (node && node->guard && (!match->guard || match->guard->effect != EFFECT_HIDE))
        match->guard = node->guard;
}

/* A name that no rule covers is writable if it is a sibling of a granted file: see sibling.h. */
static void adopt_sibling(Match *match, const RuleNode *dir, Name name)
{
    for (const GSList *item = dir->files; item; item = item->next) {
        const FileGrant *file = item->data;
        SiblingKind kind = !file->is_lock              ? sibling_kind(file->name, name)
                           : name_is(name, file->name) ? SIBLING_PART
                                                       : SIBLING_NONE;

        if (kind != SIBLING_NONE) {
            match->side_of = file->entry;
            match->temporary = kind == SIBLING_TEMPORARY;
            return;
        }
    }
}

/* Sets the pattern that matches the name. Returns the exception that does, or NULL. */
static const Entry *match_patterns(const Table *table, Match *match, Name name, bool is_dir)
{
    unsigned rank = pattern_cursor_step(&match->cursor, name, is_dir);
    const Entry *hiding = table_pattern(table, match->cursor.hiding);
    bool is_exception = hiding && hiding->effect == EFFECT_UNHIDE;

    match->matched = table_pattern(table, is_exception ? rank : MAX(rank, match->cursor.hiding));
    return is_exception ? hiding : NULL;
}

static void step(const Table *table, Match *match, Name written, bool is_dir)
{
    const RuleNode *dir = match->node;
    const Entry *hidden_above = match->hider;
    g_autofree char *folded = match->folds ? name_fold(written) : NULL;
    Name name = folded ? name_of(folded) : written;
    const Entry *exception = match_patterns(table, match, name, is_dir);

    match->node = dir ? name_map_get(dir->children, name) : NULL;
    if (match->node)
        match->folds = match->node->folds;
    match->side_of = NULL;
    match->temporary = false;
    if (name_starts(name, POLICY_SCRATCH_PREFIX))
        match->guard = &SCRATCH_ENTRY;
    if (dir && !match->node && !match->matched)
        adopt_sibling(match, dir, written);
    apply_all(match, is_dir);
    if (exception && !hidden_above && match->hider && match->hider->rank < exception->rank &&
        match->hider->rule->source != RULE_FROM_WSFS)
        match->hider = NULL;
    if (match->node == table->workspace)
        pattern_cursor_start(&match->cursor, table->patterns);
}

static void answer(Match *match, PolicyAccess access, const Rule *rule)
{
    match->access = access;
    match->rule = rule;
}

static void answer_by_rules(Match *match, bool in_home)
{
    const Entry *grant = match->grant;

    match->source = in_home && !grants_host(grant) ? POLICY_FROM_HOME : POLICY_FROM_HOST;
    if (match->source == POLICY_FROM_HOME && (!match->hider || match->home_hidden))
        answer(match, POLICY_RW, &PRIVATE_HOME);
    else if (match->hider)
        answer(match, POLICY_HIDDEN, match->hider->rule);
    else if (grants_host(grant))
        answer(match, grant->effect == EFFECT_RW ? POLICY_RW : POLICY_RO, grant->rule);
    else
        answer(match, POLICY_HIDDEN, &GUARDS[GUARD_NOT_GRANTED]);
}

static void answer_for_sibling(const Table *table, Match *match, const char *path)
{
    if (!match->temporary || sibling_is_available(table->claims, path)) {
        answer(match, POLICY_RW, match->side_of->rule);
        match->source = POLICY_FROM_HOST;
    } else if (match->source == POLICY_FROM_HOME) {
        /* Not from the private home: a lock file made there would exclude nobody. */
        answer(match, POLICY_HIDDEN, &GUARDS[GUARD_NOT_GRANTED]);
        match->source = POLICY_FROM_HOST;
    }
}

static void answer_by_guard(Match *match)
{
    const Entry *guard = match->guard;

    if (guard == &SCRATCH_ENTRY || (match_shows_host(match) && guard->effect == EFFECT_HIDE))
        answer(match, POLICY_HIDDEN, guard->rule);
    else if (match_shows_host(match))
        answer(match, POLICY_RO, guard->rule);
}

void table_walk(const Table *table, const char *path, bool is_dir, Match *match)
{
    const char *rest = path;
    bool in_home = false;
    Name name;

    *match = (Match){.node = table->nodes->pdata[0]};
    while (name_next(&rest, &name)) {
        step(table, match, name, is_dir || *rest != '\0');
        /* Git's guards and undo know the workspace and its repository under one spelling. */
        if (match->folds && match->grant && match->grant->root &&
            !path_below(path, match->grant->rule->value))
            match->guard = &MISSPELT_ENTRY;
        if (table->home && match->node == table->home) {
            in_home = true;
            match->home_hidden = match->hider != NULL;
        }
        if (!match->node && !match->cursor.states.count && !match->side_of && !match->matched &&
            !match->folds && !strstr(rest, "/" POLICY_SCRATCH_PREFIX))
            break; /* nothing below can change the answer */
    }

    answer_by_rules(match, in_home);
    if (match->side_of)
        answer_for_sibling(table, match, path);
    if (match->guard)
        answer_by_guard(match);
    if (table->link && match->node == table->link) {
        answer(match, POLICY_ANCESTOR, &GUARDS[GUARD_LINKS]);
        match->source = POLICY_FROM_HOST;
    } else if (match->node && match->node->ways && !match_shows_host(match)) {
        match->access = POLICY_ANCESTOR;
    }
}

void match_clear(Match *match)
{
    pattern_cursor_clear(&match->cursor);
}

bool match_shows_host(const Match *match)
{
    return match->source == POLICY_FROM_HOST && match->access >= POLICY_RO;
}

/* From the rules in force to rights. */

static void deny_for(Rights *rights, unsigned denied, const Entry *entry, const char *detail)
{
    if (entry)
        rights_deny(rights, denied,
                    (Denial){entry->rule, entry->effect == EFFECT_RO ? EROFS : EACCES, detail});
}

static void limit_by_access(const Match *at, unsigned asked, Rights *rights)
{
    bool is_private_dir = at->access == POLICY_ANCESTOR && at->source == POLICY_FROM_HOME;

    if (at->temporary && !at->guard)
        rights_deny(rights, MAY_MAKE,
                    (Denial){at->rule, EEXIST, "the host has a file of this name"});
    rights_deny(rights, MAY_MAKE | MAY_TAKE,
                (Denial){at->rule, at->access == POLICY_RO ? EROFS : EACCES, NULL});
    rights_deny(rights, is_private_dir ? asked & ~MAY_CHMOD : asked,
                (Denial){at->rule, at->access == POLICY_HIDDEN ? ENOENT : EROFS, NULL});
}

/* A writable name must not be used to get round a rule. */
static void limit_by_shape(const Table *table, const Match *at, mode_t type, unsigned asked,
                           Rights *rights)
{
    const RuleNode *node = at->node;
    unsigned as_link = S_ISLNK(type) ? MAY_MAKE | MAY_TAKE : 0;
    unsigned as_dir = S_ISDIR(type) ? MAY_TAKE | MAY_MOVE : 0;
    Denial not_a_file = {at->rule, EACCES, "the rule grants a regular file"};

    /* A file that is granted alone stays a regular file; only its lock may be a directory. */
    if (!S_ISREG(type) && at->side_of)
        rights_deny(rights, MAY_TAKE | MAY_MAKE_SPECIAL | as_dir, not_a_file);
    else if (!S_ISREG(type) && at->grant && at->grant->one_file)
        rights_deny(rights, MAY_MAKE | MAY_TAKE, not_a_file);
    if (node) {
        deny_for(rights, asked & (MAY_REMOVE | MAY_MOVE | MAY_TAKE), node->frozen,
                 "the rule depends on this name");
        deny_for(rights, as_link | as_dir, node->pin, "the rule's path leads through this name");
    }
    if (as_link)
        deny_for(rights, as_link, table_pattern(table, pattern_cursor_pending(&at->cursor, true)),
                 "the rule's pattern leads through this name");
}

static void limit(const Table *table, const Match *at, mode_t type, unsigned asked, Rights *rights)
{
    if (at->access != POLICY_RW)
        limit_by_access(at, asked, rights);
    else if (at->source != POLICY_FROM_HOME)
        limit_by_shape(table, at, type, asked, rights);
}

void table_limit(const Table *table, const Match *match, const char *path, mode_t type,
                 Rights *rights)
{
    limit(table, match, type, MAY_ALL, rights);
    if (!S_ISLNK(type))
        return;

    /* A symlink can stand in for a directory, so its new name must be free for one too. */
    g_auto(Match) as_dir;
    table_walk(table, path, true, &as_dir);
    limit(table, &as_dir, type, MAY_MAKE | MAY_TAKE, rights);
}

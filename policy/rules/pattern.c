#include "policy/rules/pattern.h"

#include <fnmatch.h>
#include <stdint.h>
#include <stdlib.h>

#define AFFIX_LIMIT 31

/* How an edge is filed: a wildcard also by the plain text that names must start, or end, with. */
typedef enum {
    BY_NAME,
    BY_GLOB,
    BY_PREFIX,
    BY_SUFFIX
} EdgeKind;

typedef struct {
    const PatternState *from;
    EdgeKind kind;
    Name text;
} EdgeKey;

/* The latest pattern that ends at a state. */
typedef struct {
    unsigned rank;
    bool spares_packages;
} Ending;

/* What is left to match of all the patterns that begin alike. */
struct PatternState {
    EdgeKey edge, affix;     /* of the one edge that leads here */
    PatternState *chain;     /* the next state filed under the same affix */
    PatternState *any_depth; /* the `**` edge, which is taken without reading a name */
    guint32 lengths[2];      /* of the prefixes and suffixes from here; bit N: one has N bytes */
    bool has_edges;
    bool repeats;         /* reached by `**`: it stays, whatever is read */
    bool started;         /* reached by more than a leading `**` */
    bool names_git;       /* ".git" is spelled out on the way here */
    Ending endings[2][2]; /* by whether it is about hiding, and whether the name is a directory */
    unsigned restricts_below; /* the rank of the latest restricting pattern that goes on */
    char text[];              /* of the edge */
};

/* One table for all edges: a table for each state would cost most of a start with many rules. */
struct PatternSet {
    GPtrArray *states; /* the first is the start */
    GHashTable *edges; /* EdgeKey to PatternState */
};

static guint hash_edge(gconstpointer data)
{
    const EdgeKey *key = data;
    guint hash = g_direct_hash(key->from) + key->kind;

    for (size_t i = 0; i < key->text.length; i++)
        hash = (hash ^ (unsigned char)key->text.text[i]) * 16777619U; /* FNV-1a */
    return hash;
}

static gboolean same_edge(gconstpointer one, gconstpointer other)
{
    const EdgeKey *a = one, *b = other;

    return a->from == b->from && a->kind == b->kind && a->text.length == b->text.length &&
           memcmp(a->text.text, b->text.text, a->text.length) == 0;
}

static PatternState *find_edge(const PatternSet *set, EdgeKey key)
{
    return g_hash_table_lookup(set->edges, &key);
}

static PatternState *add_state(PatternSet *set, const PatternState *parent, const char *text)
{
    PatternState *state = g_malloc0(sizeof *state + strlen(text) + 1);

    g_stpcpy(state->text, text);
    state->started = parent != NULL;
    state->names_git = parent && parent->names_git;
    g_ptr_array_add(set->states, state);
    return state;
}

PatternSet *pattern_set_new(void)
{
    PatternSet *set = g_new0(PatternSet, 1);

    set->states = g_ptr_array_new_with_free_func(g_free);
    set->edges = g_hash_table_new(hash_edge, same_edge);
    add_state(set, NULL, "");
    return set;
}

void pattern_set_free(PatternSet *set)
{
    g_hash_table_unref(set->edges);
    g_ptr_array_unref(set->states);
    g_free(set);
}

/* Adding. */

char *pattern_literal(const char *glob)
{
    g_autofree char *literal = g_strdup(glob);
    char *end = literal;

    for (; *glob; *end++ = *glob++) {
        if (*glob == '*' || *glob == '?' || *glob == '[')
            return NULL;
        glob += *glob == '\\' && glob[1];
    }
    *end = '\0';
    return g_steal_pointer(&literal);
}

static void index_glob(PatternSet *set, PatternState *from, PatternState *to)
{
    size_t length = strlen(to->text);
    size_t prefix = strcspn(to->text, "*?[\\");
    size_t suffix = 0;

    while (suffix < length && !strchr("*?[]\\", to->text[length - suffix - 1]))
        suffix++;

    bool at_end = suffix >= prefix;
    size_t kept = MIN(MAX(prefix, suffix), AFFIX_LIMIT);
    to->affix =
        (EdgeKey){from, BY_PREFIX + at_end, {to->text + (at_end ? length - kept : 0), kept}};
    to->chain = find_edge(set, to->affix);
    g_hash_table_insert(set->edges, &to->affix, to);
    from->lengths[at_end] |= 1U << kept;
}

static PatternState *add_edge(PatternSet *set, PatternState *from, char *glob)
{
    g_autofree char *literal = pattern_literal(glob);

    /* That variable makes fnmatch() take the "^" literally. */
    for (char *at = glob; !literal && (at = strstr(at, "[^")) && g_getenv("POSIXLY_CORRECT");)
        at[1] = '!';

    EdgeKey key = {from, literal ? BY_NAME : BY_GLOB, name_of(literal ? literal : glob)};
    PatternState *to = find_edge(set, key);
    if (to)
        return to;
    to = add_state(set, from, key.text.text);
    to->names_git |= name_is(key.text, ".git");
    to->edge = (EdgeKey){from, key.kind, name_of(to->text)};
    g_hash_table_insert(set->edges, &to->edge, to);
    from->has_edges = true;
    if (!literal)
        index_glob(set, from, to);
    return to;
}

static PatternState *add_any_depth(PatternSet *set, PatternState *from)
{
    if (from->repeats)
        return from;
    if (!from->any_depth) {
        from->any_depth = add_state(set, from, "");
        from->any_depth->repeats = true;
        from->any_depth->started = from->started;
    }
    return from->any_depth;
}

void pattern_set_add(PatternSet *set, const char *pattern, unsigned rank, PatternKind kind)
{
    bool restricts = kind == PATTERN_RESTRICTS || kind == PATTERN_HIDES;
    PatternState *state = set->states->pdata[0];
    const char *rest = pattern + strcspn(pattern, "/");
    Name name;

    if (!name_next(&rest, &name))
        state = add_any_depth(set, state);
    for (rest = pattern; name_next(&rest, &name);) {
        g_autofree char *glob = g_strndup(name.text, name.length);
        bool any_depth = name.length > 1 && strspn(glob, "*") == name.length;

        if (name_is(name, "."))
            continue;
        if (restricts)
            state->restricts_below = rank;
        state = any_depth ? add_any_depth(set, state) : add_edge(set, state, glob);
    }
    /* A final `**` matches everything inside, but not the directory itself. */
    if (state->repeats) {
        if (restricts)
            state->restricts_below = rank;
        state = add_edge(set, state, (char[]){"*"});
    }

    /* `hide *.pem` is about the user's keys. pip and npm cannot install without their own. */
    bool by_suffix = g_str_has_prefix(state->text, "*.") && !state->edge.from->started &&
                     state->edge.from->repeats;
    Ending *endings = state->endings[kind >= PATTERN_HIDES];
    endings[true] = (Ending){rank, restricts && by_suffix};
    if (!g_str_has_suffix(pattern, "/"))
        endings[false] = endings[true];
}

/* Matching. */

static const PatternState *const *states_of(const PatternStates *states)
{
    return states->items ? states->items : states->few;
}

static void states_push(PatternStates *states, const PatternState *state)
{
    unsigned count = states->count++;

    if (count < G_N_ELEMENTS(states->few)) {
        states->few[count] = state;
        return;
    }
    if (!states->items)
        states->items = g_memdup2(states->few, sizeof states->few);
    if ((count & (count - 1)) == 0)
        states->items = g_renew(const PatternState *, states->items, (size_t)count * 2);
    states->items[count] = state;
}

static int compare_states(const void *first, const void *second)
{
    uintptr_t a = (uintptr_t) * (const PatternState *const *)first;
    uintptr_t b = (uintptr_t) * (const PatternState *const *)second;

    return (a > b) - (a < b);
}

/* Sorted and without repeats, a set is never larger than the automaton. */
static void states_tidy(PatternStates *states)
{
    const PatternState **items = states->items ? states->items : states->few;
    unsigned kept = 1;

    if (states->count < 2)
        return;
    qsort(items, states->count, sizeof(const PatternState *), compare_states);
    for (unsigned i = 1; i < states->count; i++)
        if (items[i] != items[kept - 1])
            items[kept++] = items[i];
    states->count = kept;
}

typedef struct {
    const PatternSet *set;
    Name name;
    bool is_dir;
    bool in_git_dir;
    bool in_packages;
    unsigned ranks[2]; /* as `endings` */
    PatternStates next;
} Step;

static void enter(Step *step, const PatternState *state)
{
    /* As with git's own ignore rules: `ro *.lock` is not about .git/index.lock. */
    for (int hiding = 0; hiding < 2 && (!step->in_git_dir || state->names_git); hiding++) {
        Ending ending = state->endings[hiding][step->is_dir];

        if (!step->in_packages || !ending.spares_packages)
            step->ranks[hiding] = MAX(step->ranks[hiding], ending.rank);
    }
    if (state->has_edges || state->any_depth)
        states_push(&step->next, state);
    if (state->any_depth)
        states_push(&step->next, state->any_depth);
}

/* No locale is ever set, so fnmatch() goes by bytes, as git does. */
static bool glob_match(const char *glob, Name name)
{
    g_autofree char *text = g_strndup(name.text, name.length);

    /* Unlike git: `app/[id]` must not miss the directory of that very name. */
    return strcmp(glob, text) == 0 || fnmatch(glob, text, 0) == 0;
}

static void follow_globs(Step *step, const PatternState *from, bool at_end)
{
    Name name = step->name;

    for (guint32 lengths = from->lengths[at_end]; lengths; lengths &= lengths - 1) {
        size_t length = __builtin_ctz(lengths);

        if (length > name.length)
            return;
        Name affix = {at_end ? name.text + name.length - length : name.text, length};
        for (const PatternState *to =
                 find_edge(step->set, (EdgeKey){from, BY_PREFIX + at_end, affix});
             to; to = to->chain)
            if (glob_match(to->text, name))
                enter(step, to);
    }
}

void pattern_cursor_start(PatternCursor *cursor, const PatternSet *set)
{
    Step step = {0};

    enter(&step, set->states->pdata[0]);
    states_tidy(&step.next);
    *cursor = (PatternCursor){.set = set, .states = step.next};
}

void pattern_cursor_clear(PatternCursor *cursor)
{
    g_clear_pointer(&cursor->states.items, g_free);
    cursor->states.count = 0;
}

unsigned pattern_cursor_step(PatternCursor *cursor, Name name, bool is_dir)
{
    cursor->hiding = 0;
    if (cursor->states.count == 0)
        return 0;
    cursor->in_git_dir |= name_is(name, ".git");

    Step step = {.set = cursor->set,
                 .name = name,
                 .is_dir = is_dir,
                 .in_git_dir = cursor->in_git_dir,
                 .in_packages = cursor->in_packages};
    for (unsigned i = 0; i < cursor->states.count; i++) {
        const PatternState *state = states_of(&cursor->states)[i];
        const PatternState *named = find_edge(cursor->set, (EdgeKey){state, BY_NAME, name});

        if (state->repeats)
            states_push(&step.next, state);
        if (named)
            enter(&step, named);
        follow_globs(&step, state, false);
        follow_globs(&step, state, true);
    }
    states_tidy(&step.next);
    pattern_cursor_clear(cursor);
    cursor->states = step.next;
    cursor->in_packages |= name_is(name, "node_modules") || name_is(name, "site-packages");
    cursor->hiding = step.ranks[true];
    return step.ranks[false];
}

unsigned pattern_cursor_pending(const PatternCursor *cursor, bool by_name)
{
    unsigned rank = 0;

    for (unsigned i = 0; i < cursor->states.count; i++) {
        const PatternState *state = states_of(&cursor->states)[i];

        if (state->started && !(by_name && (state->edge.kind == BY_GLOB || state->repeats)))
            rank = MAX(rank, state->restricts_below);
    }
    return rank;
}

/*
 * The changes are replayed on a tree that starts empty. A name that a change mentions without
 * having made it was there before, and its node remembers where. A rename moves a node and so
 * carries all below it. In the end each node's place is compared with the one it started in.
 */
#include "launcher/history/effect.h"

#include <string.h>
#include <sys/stat.h>

#include "fs/record/format.h"

/* The journal's writer is not trusted to be modest. These bound the memory and time of a review. */
#define NODE_LIMIT 2000000U
#define DEPTH_LIMIT 4096U
#define TEXT_LIMIT ((size_t)256 * 1024 * 1024)
#define DETAIL_LIMIT 2048U

typedef struct Node Node;

typedef struct {
    Node *parent;
    const char *name;
} Place;

struct Node {
    Place place; /* its key in Effect.tree; the parent is NULL once it is removed */
    Place first;
    const char *detail;
    mode_t mode;
    mode_t first_mode; /* known once the mode has been changed */
    bool is_new;
    bool written;
};

/* A file that was given another hard link. The new names are reported as such anyway. */
typedef struct {
    guint64 file; /* its key in Effect.linked */
    Node *origin; /* the name that the first link was made from */
    bool had_others;
} Linked;

struct Effect {
    Node root;
    GPtrArray *nodes;   /* every one but the root */
    GHashTable *tree;   /* of Node, by place */
    GHashTable *linked; /* of Linked */
    GStringChunk *strings;
    bool overflowed;
};

static guint hash_place(const void *key)
{
    const Place *place = key;

    return g_direct_hash(place->parent) * 31 + g_direct_hash(place->name);
}

/* Names are interned. */
static gboolean same_place(const void *a, const void *b)
{
    const Place *first = a;
    const Place *second = b;

    return first->parent == second->parent && first->name == second->name;
}

Effect *effect_new(void)
{
    Effect *effect = g_new0(Effect, 1);

    effect->nodes = g_ptr_array_new_with_free_func(g_free);
    effect->tree = g_hash_table_new(hash_place, same_place);
    effect->linked = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    effect->strings = g_string_chunk_new(4096);
    return effect;
}

void effect_free(Effect *effect)
{
    g_hash_table_unref(effect->tree);
    g_hash_table_unref(effect->linked);
    g_ptr_array_unref(effect->nodes);
    g_string_chunk_free(effect->strings);
    g_free(effect);
}

static void detach(Effect *effect, Node *node)
{
    g_hash_table_remove(effect->tree, node);
    node->place.parent = NULL;
}

static void attach(Effect *effect, Node *node, Place place)
{
    node->place = place;
    g_hash_table_add(effect->tree, node);
}

static Node *node_at(Effect *effect, Place place)
{
    Node *node = g_hash_table_lookup(effect->tree, &place);

    if (!node) {
        node = g_new0(Node, 1);
        node->first = place;
        g_ptr_array_add(effect->nodes, node);
        attach(effect, node, place);
    }
    return node;
}

static Place place_of(Effect *effect, const char *path)
{
    g_autofree char *names = g_strdup(path + 1);
    char *rest = names;
    Place place = {.parent = &effect->root};

    while (true) {
        place.name = g_string_chunk_insert_const(effect->strings, strsep(&rest, "/"));
        if (!rest)
            return place;
        place.parent = node_at(effect, place);
    }
}

static void add_detail(Effect *effect, Node *node, const char *detail)
{
    if (!detail || !*detail || (node->detail && strlen(node->detail) > DETAIL_LIMIT))
        return;

    g_autofree char *all =
        node->detail ? g_strjoin(", ", node->detail, detail, NULL) : g_strdup(detail);
    if (strlen(all) > DETAIL_LIMIT)
        memcpy(all + strlen(all) - 3, "...", sizeof "...");
    node->detail = g_string_chunk_insert_const(effect->strings, all);
}

static Node *apply_create(Effect *effect, const HistoryChange *change, Place place)
{
    /* A node is there already if the host removed the file. */
    bool known = g_hash_table_contains(effect->tree, &place);
    Node *node = node_at(effect, place);

    node->is_new |= !known;
    node->written = !S_ISDIR(change->mode);
    if (change->from[0] != '/') {
        /* Inode numbers are used again. */
        g_hash_table_remove(effect->linked, &change->file);
    } else if (!g_hash_table_contains(effect->linked, &change->file)) {
        Linked linked = {
            .file = change->file,
            .origin = node_at(effect, place_of(effect, change->from)),
            .had_others = change->links > 2,
        };

        g_hash_table_add(effect->linked, g_memdup2(&linked, sizeof linked));
    }
    return node;
}

static Node *apply_rename(Effect *effect, const HistoryChange *change, Place to)
{
    Place from = place_of(effect, change->from);
    Node *node = node_at(effect, from);

    if (same_place(&from, &to))
        return node;

    bool replaces = change->mode_before || change->kind == RECORD_EXCHANGE;
    Node *other = replaces ? node_at(effect, to) : g_hash_table_lookup(effect->tree, &to);
    detach(effect, node);
    if (other) {
        detach(effect, other);
        other->mode = change->mode_before;
        if (change->kind == RECORD_EXCHANGE)
            attach(effect, other, from);
        else
            add_detail(effect, node, other->detail);
    }
    attach(effect, node, to);
    return node;
}

static void edit_node(Node *node, const HistoryChange *change)
{
    if (change->kind == RECORD_WRITE)
        node->written = true;
    else if (!node->first_mode)
        node->first_mode = change->mode_before;
    node->mode = change->mode;
}

/* A write or a new mode, under every name that is known. False when the file has others. */
static bool apply_edit(Effect *effect, const HistoryChange *change, Node *node)
{
    const Linked *linked = g_hash_table_lookup(effect->linked, &change->file);

    edit_node(node, change);
    if (linked)
        edit_node(linked->origin, change);
    return linked ? !linked->had_others : change->links <= 1 || S_ISDIR(change->mode);
}

bool effect_apply(Effect *effect, const HistoryChange *change)
{
    bool moves = change->kind == RECORD_RENAME || change->kind == RECORD_EXCHANGE;
    bool followed = true;
    Node *node;

    if (effect->nodes->len > NODE_LIMIT || change->path[0] != '/' ||
        (moves && change->from[0] != '/')) {
        effect->overflowed = true;
        return true;
    }

    Place place = place_of(effect, change->path);
    if (moves) {
        node = apply_rename(effect, change, place);
    } else if (change->kind == RECORD_CREATE) {
        node = apply_create(effect, change, place);
    } else {
        node = node_at(effect, place);
        if (change->kind == RECORD_REMOVE)
            detach(effect, node);
        else
            followed = apply_edit(effect, change, node);
    }
    if (change->mode)
        node->mode = change->mode;
    add_detail(effect, node, change->detail);
    return followed;
}

typedef struct {
    const Effect *effect;
    GHashTable *vacated; /* by path: the old nodes that have left that place */
    GPtrArray *entries;
    size_t text; /* spent on paths */
    bool complete;
} Survey;

typedef enum {
    PATH_NOW,     /* NULL if it, or a directory above it, is gone */
    PATH_FIRST,   /* before any change */
    PATH_VACATED, /* its first place, carried along with the directories above it */
} PathKind;

static char *path_of(Survey *survey, const Node *node, PathKind kind)
{
    const char *names[DEPTH_LIMIT];
    size_t depth = 0;
    size_t spent = survey->text;

    for (const Node *at = node; at != &survey->effect->root;) {
        bool first =
            kind == PATH_FIRST || (kind == PATH_VACATED && (at == node || !at->place.parent));
        Place place = first ? at->first : at->place;

        if (!place.parent)
            return NULL;
        survey->text += strlen(place.name) + 1;
        if (depth == DEPTH_LIMIT || survey->text > TEXT_LIMIT) {
            survey->complete = false;
            return NULL;
        }
        names[depth++] = place.name;
        at = place.parent;
    }

    GString *path = g_string_sized_new(survey->text - spent);
    while (depth-- > 0)
        g_string_append(g_string_append_c(path, '/'), names[depth]);
    return g_string_free(path, FALSE);
}

static void entry_free(void *data)
{
    EffectEntry *entry = data;

    g_free(entry->path);
    g_free(entry->from);
    g_free(entry->detail);
    g_free(entry);
}

static EffectEntry *add_entry(Survey *survey, EffectKind kind, const char *path, const Node *node)
{
    EffectEntry *entry = g_new(EffectEntry, 1);

    *entry = (EffectEntry){
        .kind = kind, .path = g_strdup(path), .detail = g_strdup(node->detail), .mode = node->mode};
    g_ptr_array_add(survey->entries, entry);
    return entry;
}

static bool is_edited(const Node *node)
{
    return node->written || (node->first_mode && node->first_mode != node->mode);
}

/* For a new node in the place of `old`. Of a directory, only the mode can differ. */
static bool differs_from(const Node *node, const Node *old)
{
    return node->written || node->mode != (old->first_mode ? old->first_mode : old->mode);
}

static bool has_left(const Node *node)
{
    return !node->is_new && !same_place(&node->place, &node->first);
}

/* Whether `node` has taken the place of an old one of its kind, which then needs no entry. */
static bool takes_over(Survey *survey, const Node *node, const char *path)
{
    const Node *old = g_hash_table_lookup(survey->vacated, path);

    if (!old || S_ISDIR(old->mode) != S_ISDIR(node->mode))
        return false;
    /* What comes in under the name of a directory that was moved away is new. */
    if (S_ISDIR(old->mode) && old->place.parent && old != node)
        return false;
    return g_hash_table_remove(survey->vacated, path);
}

static void survey_present(Survey *survey, const Node *node)
{
    if (!node->is_new && !has_left(node) && !is_edited(node))
        return;

    g_autofree char *path = path_of(survey, node, PATH_NOW);
    if (!path)
        return;

    const Node *old = g_hash_table_lookup(survey->vacated, path);
    bool replaces = takes_over(survey, node, path);
    if (node->is_new && !replaces) {
        add_entry(survey, EFFECT_CREATED, path, node);
    } else if (has_left(node) && old != node) {
        EffectEntry *entry = add_entry(survey, EFFECT_RENAMED, path, node);

        entry->from = path_of(survey, node, PATH_FIRST);
        entry->edited = is_edited(node) || replaces;
    } else if (node->is_new ? differs_from(node, old) : is_edited(node)) {
        add_entry(survey, EFFECT_CHANGED, path, node);
    }
}

static void survey_deleted(Survey *survey)
{
    GHashTableIter iter;
    void *value;

    g_hash_table_iter_init(&iter, survey->vacated);
    while (g_hash_table_iter_next(&iter, NULL, &value)) {
        const Node *node = value;
        g_autofree char *now = path_of(survey, node, PATH_NOW);
        g_autofree char *first = now ? NULL : path_of(survey, node, PATH_FIRST);

        if (first)
            add_entry(survey, EFFECT_DELETED, first, node);
    }
}

static int rank(char c)
{
    return c == '/' ? 1 : (unsigned char)c * 2;
}

static int compare_entries(const void *a, const void *b)
{
    const EffectEntry *first = *(EffectEntry *const *)a;
    const EffectEntry *second = *(EffectEntry *const *)b;
    size_t i = 0;

    while (first->path[i] && first->path[i] == second->path[i])
        i++;
    if (first->path[i] == second->path[i])
        return (second->kind == EFFECT_DELETED) - (first->kind == EFFECT_DELETED);
    return rank(first->path[i]) - rank(second->path[i]);
}

GPtrArray *effect_entries(const Effect *effect, bool *complete)
{
    g_autoptr(GHashTable) vacated = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Survey survey = {
        .effect = effect,
        .vacated = vacated,
        .entries = g_ptr_array_new_with_free_func(entry_free),
        .complete = !effect->overflowed,
    };

    for (guint i = 0; i < effect->nodes->len; i++) {
        Node *node = effect->nodes->pdata[i];
        char *path = has_left(node) ? path_of(&survey, node, PATH_VACATED) : NULL;

        /* Two can have left one path, if a directory was put in the place of another. */
        if (path && g_hash_table_contains(vacated, path)) {
            char *spare = g_strdup_printf("%u", i);

            g_free(path);
            path = spare;
        }
        if (path)
            g_hash_table_insert(vacated, path, node);
    }
    for (guint i = 0; i < effect->nodes->len; i++)
        survey_present(&survey, effect->nodes->pdata[i]);
    survey_deleted(&survey);
    g_ptr_array_sort(survey.entries, compare_entries);
    *complete = survey.complete;
    return survey.entries;
}

const char *effect_kind_name(EffectKind kind)
{
    static const char *const names[EFFECT_KINDS] = {"created", "changed", "deleted", "renamed"};

    return names[kind];
}

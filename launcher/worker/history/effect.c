#include "launcher/worker/history/effect.h"

#include <string.h>

#include "policy/base/text.h"
#include "policy/git/refs/read.h"

/* A few renames can put many files very deep. */
#define TEXT_LIMIT ((size_t)32 * 1024 * 1024)
#define TEXT_PER_SLOT 512U

static bool differs(const Version *before, const Version *after)
{
    if (!before || !after)
        return before != after;
    if (before->mode != after->mode || S_ISDIR(after->mode))
        return before->mode != after->mode;
    if (before->entries && after->entries)
        return before->entries != after->entries;
    return before->file != after->file || before->content != after->content ||
           before->size != after->size || (after->deadline && !after->keeps_size);
}

static bool has_changed(const Slot *slot)
{
    for (const Span *span = slot->spans; span; span = span->earlier)
        if (differs(span->before, span->after))
            return true;
    return false;
}

/* The slot from which the steps have brought what is here, if it was there before them. */
static const Slot *source_of(const Slot *slot)
{
    const File *file = version_file(slot->spans->after);
    const Span *first = file && file->origin ? slot_first_span(file->origin) : NULL;

    return first && file->origin != slot && version_file(first->before) == file ? file->origin
                                                                                : NULL;
}

static void add(GArray *effects, EffectKind kind, const Slot *slot, const Version *version)
{
    Effect effect = {kind, slot, kind == EFFECT_DELETED ? slot_first_path(slot) : slot_path(slot),
                     .mode = version->mode};
    const Slot *source = kind == EFFECT_RENAMED ? source_of(slot) : NULL;

    if (source) {
        effect.from = slot_first_path(source);
        effect.edited = differs(slot_first_span(source)->before, version) ||
                        (slot_first_span(slot)->before && !S_ISDIR(version->mode));
    }
    g_array_append_val(effects, effect);
}

/* `moved` has the files that are told of as renamed. */
static void add_slot(GArray *effects, const Slot *slot, GHashTable *moved)
{
    const Version *before = slot_first_span(slot)->before, *after = slot->spans->after;
    bool has_left =
        before && before->file->origin == slot && g_hash_table_contains(moved, before->file);
    bool is_replaced = before && after && S_ISDIR(before->mode) == S_ISDIR(after->mode) &&
                       !(has_left && S_ISDIR(before->mode));

    if (before && !has_left && !is_replaced)
        add(effects, EFFECT_DELETED, slot, before);
    if (after && source_of(slot))
        add(effects, EFFECT_RENAMED, slot, after);
    else if (after && !is_replaced)
        add(effects, EFFECT_CREATED, slot, after);
    else if (after && has_changed(slot))
        add(effects, EFFECT_CHANGED, slot, after);
}

static int rank(char c)
{
    return c == '/' ? 1 : (unsigned char)c * 2;
}

int effect_compare_paths(const char *one, const char *other)
{
    size_t i = 0;

    while (one[i] && one[i] == other[i])
        i++;
    return rank(one[i]) - rank(other[i]);
}

static int compare_effects(const void *one, const void *other)
{
    const Effect *a = one, *b = other;

    return effect_compare_paths(a->path, b->path)
               ?: (b->kind == EFFECT_DELETED) - (a->kind == EFFECT_DELETED);
}

static void clear_effect(void *data)
{
    g_free(((Effect *)data)->path);
    g_free(((Effect *)data)->from);
}

GArray *effect_list(const Playback *playback)
{
    g_autoptr(GPtrArray) slots = tree_slots(playback->tree);
    g_autoptr(GHashTable) moved = g_hash_table_new(NULL, NULL);
    GArray *effects = g_array_new(FALSE, FALSE, sizeof(Effect));
    size_t text = 0, limit = TEXT_LIMIT + (size_t)slots->len * TEXT_PER_SLOT;

    g_array_set_clear_func(effects, clear_effect);
    for (guint i = 0; i < slots->len; i++) {
        const Slot *slot = slots->pdata[i];

        if (slot->spans && source_of(slot))
            g_hash_table_add(moved, slot->spans->after->file);
    }
    for (guint i = 0, counted = 0; i < slots->len && text < limit; i++) {
        if (((const Slot *)slots->pdata[i])->spans)
            add_slot(effects, slots->pdata[i], moved);
        for (; counted < effects->len; counted++)
            text += strlen(g_array_index(effects, Effect, counted).path);
    }
    if (text >= limit)
        g_ptr_array_add(playback->gaps,
                        g_strdup("the changes are too deep to follow; inspect the whole tree"));
    g_array_sort(effects, compare_effects);
    return effects;
}

const char *effect_kind_name(EffectKind kind)
{
    static const char *const names[EFFECT_KINDS] = {"created", "changed", "deleted", "renamed"};

    return names[kind];
}

bool effect_is_bytecode(const Effect *effect)
{
    if (effect->from)
        return false;
    if (S_ISDIR(effect->mode))
        return g_str_has_suffix(effect->path, "/__pycache__");
    return strstr(effect->path, "/__pycache__/") && g_str_has_suffix(effect->path, ".pyc");
}

size_t effect_rebuilt_top(const Effect *effect)
{
    size_t top = effect->slot->flags & LOG_REBUILT && !effect->from ? effect->slot->top : 0;

    /* A rename above may have changed the length of the path since. */
    return top <= strlen(effect->path) && strchr("/", effect->path[top]) ? top : 0;
}

bool effect_of_ref(const RefChain *chain, const char **old, const char **new)
{
    const RefSpan *spans = (const RefSpan *)(void *)chain->spans->data;

    *old = spans[0].old;
    *new = spans[chain->spans->len - 1].new;
    return chain->spans->len > 1 || !git_ref_same(chain->name, *old, *new);
}

static Weight weight_of(const Effect *effect)
{
    const Slot *slot = effect->slot;

    if (slot->flags & LOG_ADDITIVE)
        return effect->kind == EFFECT_CHANGED && effect->mode != slot_first_span(slot)->before->mode
                   ? WEIGHT_WORK
                   : WEIGHT_TRACE;
    if (effect_is_bytecode(effect) || (slot->flags & LOG_EXCLUDED && slot->top == 0))
        return WEIGHT_LIGHT;
    return slot->flags & (LOG_REBUILT | LOG_EXCLUDED) && !effect->from ? WEIGHT_REBUILT
                                                                       : WEIGHT_WORK;
}

static bool is_lost(const Effect *effect)
{
    const Version *before = slot_first_span(effect->slot)->before;

    if (!version_is_regular(before) || before->size == 0 || effect->slot->flags & LOG_EXCLUDED)
        return false;
    return before->content->saved.place != CONTENT_STORED &&
           !(before->file->names && before->file->current->content == before->content);
}

Tally effect_tally(const Timeline *timeline, const Playback *playback)
{
    g_autoptr(GArray) effects = effect_list(playback);
    Tally tally = {.work = g_ptr_array_new_with_free_func(g_free),
                   .lost = g_ptr_array_new_with_free_func(g_free)};
    const char *old, *new;

    for (guint i = 0; i < playback->refs->len; i++) {
        const RefChain *chain = playback->refs->pdata[i];

        if (effect_of_ref(chain, &old, &new)) {
            tally.weight = WEIGHT_WORK;
            tally.refs += !strchr(chain->name, ' ') || g_str_has_prefix(chain->name, GIT_STASH " ");
            tally.git = true;
        }
    }
    for (guint i = 0; i < effects->len; i++) {
        const Effect *effect = &g_array_index(effects, Effect, i);
        const Effect *next = i + 1 < effects->len ? effect + 1 : NULL;
        Weight weight = weight_of(effect);

        tally.weight = MAX(tally.weight, weight);
        if (weight < WEIGHT_REBUILT ||
            (next && !effect->from && path_below(next->path, effect->path)))
            continue;
        if (timeline_is_gits(timeline, effect->path))
            tally.git = true;
        else
            tally.files++;
        if (weight == WEIGHT_WORK)
            g_ptr_array_add(tally.work, g_strdup(effect->path));
        if (is_lost(effect))
            g_ptr_array_add(tally.lost, g_strdup(effect->path));
    }
    return tally;
}

void tally_clear(Tally *tally)
{
    g_clear_pointer(&tally->work, g_ptr_array_unref);
    g_clear_pointer(&tally->lost, g_ptr_array_unref);
}

char *effect_count_text(unsigned files, unsigned refs)
{
    GString *text = g_string_new(NULL);

    if (files > 0)
        g_string_printf(text, "%u file%s", files, files == 1 ? "" : "s");
    if (refs > 0)
        g_string_append_printf(text, "%s%u ref%s", text->len > 0 ? " and " : "", refs,
                               refs == 1 ? "" : "s");
    return g_string_free(text, text->len == 0);
}

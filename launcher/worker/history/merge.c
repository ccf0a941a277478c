#include "launcher/worker/history/merge.h"

#include <string.h>

#define TEXT_PROBE 8000U

/* Past so many added and removed lines, all between the first and the last counts as changed. */
#define EDIT_LIMIT 3000

typedef struct {
    const char *text;
    size_t length; /* with its newline */
} Line;

/* The lines from `start` up to `end` of the base become `count` others. */
typedef struct {
    int start, end;
    const Line *lines;
    int count;
} Hunk;

bool merge_is_text(const char *data, size_t size)
{
    return size == 0 || !memchr(data, '\0', MIN(size, TEXT_PROBE));
}

static GArray *split(GBytes *bytes)
{
    size_t size;
    const char *at = g_bytes_get_data(bytes, &size);
    GArray *lines =
        merge_is_text(at, size) ? g_array_sized_new(FALSE, FALSE, sizeof(Line), 1) : NULL;

    while (lines && size > 0) {
        const char *newline = memchr(at, '\n', size);
        Line line = {at, newline ? (size_t)(newline + 1 - at) : size};

        g_array_append_val(lines, line);
        at += line.length;
        size -= line.length;
    }
    return lines;
}

static bool same_line(const Line *one, const Line *other)
{
    return one->length == other->length && memcmp(one->text, other->text, one->length) == 0;
}

/*
 * Myers's search for the fewest edits. After `edits` of them, a path on the diagonal `k` has passed
 * k more lines of the old text than of the new. Each round's cells follow those of the one before,
 * and hold how many old lines the best such path has passed.
 */
static int *cell(const GArray *rounds, int edits, int k)
{
    return &g_array_index(rounds, int, edits *(edits + 1) / 2 + (k + edits) / 2);
}

static bool comes_by_adding(const GArray *rounds, int edits, int k)
{
    return k == -edits ||
           (k != edits && *cell(rounds, edits - 1, k - 1) < *cell(rounds, edits - 1, k + 1));
}

/* Returns the number of edits, or -1. */
static int search(GArray *rounds, const Line *old, int old_count, const Line *new, int new_count)
{
    for (int edits = 0; edits <= EDIT_LIMIT; edits++) {
        g_array_set_size(rounds, rounds->len + (guint)edits + 1);
        for (int k = -edits; k <= edits; k += 2) {
            int x = 0;

            if (edits > 0)
                x = comes_by_adding(rounds, edits, k) ? *cell(rounds, edits - 1, k + 1)
                                                      : *cell(rounds, edits - 1, k - 1) + 1;
            while (x < old_count && x - k < new_count && same_line(&old[x], &new[x - k]))
                x++;
            *cell(rounds, edits, k) = x;
            if (x == old_count && x - k == new_count)
                return edits;
        }
    }
    return -1;
}

/* Of Hunk, the last one first. */
static GArray *find_hunks(const GArray *base, const GArray *side)
{
    const Line *old = (const Line *)(void *)base->data, *new = (const Line *)(void *)side->data;
    int old_count = (int)base->len, new_count = (int)side->len, common = 0;
    g_autoptr(GArray) rounds = g_array_new(FALSE, FALSE, sizeof(int));
    GArray *hunks = g_array_new(FALSE, FALSE, sizeof(Hunk));

    while (common < old_count && common < new_count && same_line(&old[common], &new[common]))
        common++;
    while (old_count > common && new_count > common &&
           same_line(&old[old_count - 1], &new[new_count - 1])) {
        old_count--;
        new_count--;
    }

    int edits = search(rounds, old, old_count, new, new_count);
    if (edits < 0)
        g_array_append_vals(hunks, &(Hunk){common, old_count, new + common, new_count - common}, 1);
    for (int k = old_count - new_count; edits > 0; edits--) {
        bool adds = comes_by_adding(rounds, edits, k);
        int x = *cell(rounds, edits - 1, k += adds ? 1 : -1);
        Hunk edit = {x, x + !adds, new + x - k, adds};
        Hunk *next = hunks->len > 0 ? &g_array_index(hunks, Hunk, hunks->len - 1) : NULL;

        if (next && next->start == edit.end)
            *next = (Hunk){edit.start, next->end, edit.lines, edit.count + next->count};
        else
            g_array_append_val(hunks, edit);
    }
    return hunks;
}

static bool same_hunk(const Hunk *one, const Hunk *other)
{
    bool same = one->start == other->start && one->end == other->end && one->count == other->count;

    for (int i = 0; same && i < one->count; i++)
        same = same_line(&one->lines[i], &other->lines[i]);
    return same;
}

/* Two additions at one place each precede the other. */
static bool precedes(const Hunk *one, const Hunk *other)
{
    return !other || one->end <= other->start;
}

/* False if they would be joined to a last line that has no newline. */
static bool append(GString *text, const Line *lines, int count)
{
    if (count > 0 && text->len > 0 && text->str[text->len - 1] != '\n')
        return false;
    for (int i = 0; i < count; i++)
        g_string_append_len(text, lines[i].text, (gssize)lines[i].length);
    return true;
}

static bool combine(GString *text, const GArray *base, const GArray *ours, const GArray *theirs)
{
    const Line *lines = (const Line *)(void *)base->data;
    int done = 0;

    for (guint i = ours->len, k = theirs->len; i > 0 || k > 0;) {
        const Hunk *one = i > 0 ? &g_array_index(ours, Hunk, i - 1) : NULL;
        const Hunk *other = k > 0 ? &g_array_index(theirs, Hunk, k - 1) : NULL;
        bool takes_one = one && precedes(one, other), takes_other = other && precedes(other, one);

        if (one && other && same_hunk(one, other))
            takes_one = takes_other = true;
        else if (takes_one == takes_other)
            return false;

        const Hunk *hunk = takes_one ? one : other;
        if (!append(text, lines + done, hunk->start - done) ||
            !append(text, hunk->lines, hunk->count))
            return false;
        done = hunk->end;
        i -= takes_one;
        k -= takes_other;
    }
    return append(text, lines + done, (int)base->len - done);
}

GBytes *merge_texts(GBytes *base, GBytes *ours, GBytes *theirs)
{
    g_autoptr(GArray) lines = split(base), our_lines = split(ours), their_lines = split(theirs);

    if (!lines || !our_lines || !their_lines)
        return NULL;

    g_autoptr(GArray) our_hunks = find_hunks(lines, our_lines);
    g_autoptr(GArray) their_hunks = find_hunks(lines, their_lines);
    g_autoptr(GString) text = g_string_new(NULL);
    return combine(text, lines, our_hunks, their_hunks)
               ? g_string_free_to_bytes(g_steal_pointer(&text))
               : NULL;
}

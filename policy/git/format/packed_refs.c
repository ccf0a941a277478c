#include <string.h>

#include "policy/git/format/pointer.h"
#include "policy/git/format/refs.h"

#define HEADER "# pack-refs with:"
#define SCAN_SIZE 1024 /* where a search stops halving */

bool git_ref_name_is_valid(const char *name)
{
    static const char *const banned[] = {"//", "/.", "..", "@{", ".lock/"};
    g_autofree char *framed = g_strconcat("/", name, "/", NULL);

    for (const char *c = name; *c; c++)
        if (g_ascii_iscntrl(*c) || strchr(" ~^:?*[\\", *c))
            return false;
    for (size_t i = 0; i < G_N_ELEMENTS(banned); i++)
        if (strstr(framed, banned[i]))
            return false;
    return !g_str_has_suffix(name, ".") && !g_str_equal(name, "@");
}

GHashTable *git_packed_refs_parse(GBytes *content, GitHash hash)
{
    g_autoptr(GHashTable) refs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) text = git_text_of(content);
    size_t digits = 2 * (size_t)hash;
    const char *previous = "";
    bool sorted = false, may_peel = false;

    for (char *line = text->str, *end; line < text->str + text->len; line = end + 1) {
        if (!(end = strchr(line, '\n')))
            return NULL;
        *end = '\0';
        if (line == text->str && g_str_has_prefix(line, HEADER)) {
            sorted = strstr(line, "sorted") != NULL;
            continue;
        }
        if (may_peel && *line == '^' && git_starts_with_id(line + 1, digits) && !line[1 + digits]) {
            may_peel = false;
            continue;
        }
        if (!git_starts_with_id(line, digits) || line[digits] != ' ')
            return NULL;

        const char *name = line + digits + 1;
        if (strcmp(name, sorted ? previous : "") <= 0 ||
            !g_hash_table_insert(refs, g_strdup(name), g_strndup(line, digits)))
            return NULL;
        previous = name;
        may_peel = true;
    }
    return g_steal_pointer(&refs);
}

/* Where the line around `at` begins, or the ref's line if that holds its peeled id. */
static size_t start_of_record(const char *data, size_t low, size_t at)
{
    while (at > low && (data[at - 1] != '\n' || data[at] == '^'))
        at--;
    return at;
}

char *git_packed_refs_find(GBytes *content, GitHash hash, const char *name)
{
    size_t size, digits = 2 * (size_t)hash, low = 0;
    const char *data = g_bytes_get_data(content, &size) ?: "";
    const char *first_end = memchr(data, '\n', size);
    bool is_sorted = first_end && *data == '#' && memmem(data, first_end - data, " sorted", 7);
    g_autofree char *wanted = g_strconcat(" ", name, "\n", NULL);
    size_t high = size, length = strlen(wanted);

    while (is_sorted && high - low > SCAN_SIZE) {
        size_t middle = start_of_record(data, low, low + (high - low) / 2);

        if (middle == low || middle + digits > size)
            break;
        if (memcmp(data + middle + digits, wanted, MIN(length, size - middle - digits)) <= 0)
            low = middle;
        else
            high = middle;
    }

    const char *found = memmem(data + low, high - low, wanted, length);
    return found && found >= data + digits ? g_strndup(found - digits, digits) : g_strdup("");
}

GBytes *git_packed_refs_set(GBytes *content, GitHash hash, const char *name, const char *id)
{
    g_autoptr(GString) text = git_text_of(content);
    GString *changed = g_string_sized_new(text->len);
    int order = -1; /* of the last ref, which a peeled id belongs to, against `name` */

    for (char *line = text->str, *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        if (g_ascii_isxdigit(*line))
            order = strcmp(line + 2 * (size_t)hash + 1, name);
        if (order >= 0 && id)
            g_string_append_printf(changed, "%s %s\n", g_steal_pointer(&id), name);
        if (order != 0)
            g_string_append_c(g_string_append(changed, line), '\n');
    }
    if (id)
        g_string_append_printf(changed, "%s %s\n", id, name);
    return g_string_free_to_bytes(changed);
}

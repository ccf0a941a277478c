#include "launcher/check/facts.h"

#include <fcntl.h>
#include <string.h>

#include "launcher/check/names.h"
#include "policy/base/fd.h"

/* Well past a filesystem's tick; a write that has set ctime can also copy its data. */
#define SETTLING_TIME (3 * NS_PER_SECOND)

G_STATIC_ASSERT(sizeof(Fact) == 10 * sizeof(guint64));

typedef struct {
    Fact fact;
    char *dir;
    const char *name;
} Row;

/* The stored form: facts sorted by directory, and the strings that they point into. */
typedef struct {
    const Fact *facts;
    size_t count;
    const char *text;
    size_t text_size;
} Table;

typedef struct {
    const Policy *policy;
    gint64 verified_at;
    const char *dir;
    int dir_fd; /* or the negative errno of opening it */
} Verifier;

FactsBuilder *facts_builder_new(void)
{
    return g_array_new(false, false, sizeof(Row));
}

static const char *name_of(const char *path)
{
    return path[1] ? strrchr(path, '/') + 1 : ".";
}

void facts_add(FactsBuilder *builder, const char *path, const Fact *fact)
{
    Row row = {*fact, g_path_get_dirname(path), name_of(path)};

    g_array_append_val(builder, row);
}

/*
 * A directory comes before what is in it. That names the cause rather than an effect, and makes NFS
 * drop the absent names that it has cached for a directory before they are asked for.
 */
static int compare_rows(const void *left, const void *right)
{
    const Row *a = left;
    const Row *b = right;
    int order = strcmp(a->dir, b->dir);

    return order ? order : strcmp(a->name, b->name);
}

static guint32 add_text(GString *text, const char *string)
{
    guint32 offset = (guint32)text->len;

    g_string_append_len(text, string, (gssize)strlen(string) + 1);
    return offset;
}

GVariant *facts_build(FactsBuilder *builder)
{
    g_autoptr(GArray) rows = builder;
    g_autofree Fact *facts = g_new(Fact, rows->len);
    g_autoptr(GString) text = g_string_new(NULL);

    g_array_sort(rows, compare_rows);
    for (guint i = 0; i < rows->len; i++) {
        const Row *row = &g_array_index(rows, Row, i);
        bool same_dir = i > 0 && strcmp(row->dir, text->str + facts[i - 1].dir) == 0;

        facts[i] = row->fact;
        facts[i].dir = same_dir ? facts[i - 1].dir : add_text(text, row->dir);
        facts[i].name = add_text(text, row->name);
        g_free(row->dir);
    }
    size_t words = rows->len * (sizeof(Fact) / sizeof(guint64));
    return g_variant_new(
        "(@at@ay)", g_variant_new_fixed_array(G_VARIANT_TYPE_UINT64, facts, words, sizeof(guint64)),
        g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, text->str, text->len, 1));
}

/* Valid as long as `facts`, whose serialised data it points into. */
static Table table_of(GVariant *facts)
{
    Table table;
    gsize words;

    g_variant_get_data(facts);
    g_autoptr(GVariant) rows = g_variant_get_child_value(facts, 0);
    g_autoptr(GVariant) text = g_variant_get_child_value(facts, 1);
    table.facts = g_variant_get_fixed_array(rows, &words, sizeof(guint64));
    table.count = words * sizeof(guint64) / sizeof(Fact);
    table.text = g_variant_get_fixed_array(text, &table.text_size, 1);
    return table;
}

size_t facts_count(GVariant *facts)
{
    return table_of(facts).count;
}

const Fact *facts_find(GVariant *facts, const char *path)
{
    Table table = table_of(facts);
    g_autofree char *dir = g_path_get_dirname(path);

    for (size_t low = 0, high = table.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const Fact *fact = &table.facts[middle];
        int order = strcmp(dir, table.text + fact->dir);

        if (order == 0 && (order = strcmp(name_of(path), table.text + fact->name)) == 0)
            return fact;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return NULL;
}

bool facts_well_formed(GVariant *facts)
{
    Table table = table_of(facts);

    for (size_t i = 0; i < table.count; i++) {
        const Fact *fact = &table.facts[i];

        if (fact->kind > FACT_LISTING || fact->compare > COMPARE_ALWAYS ||
            fact->dir >= table.text_size || fact->name >= table.text_size)
            return false;
    }
    return table.text_size == 0 || table.text[table.text_size - 1] == '\0';
}

bool facts_stamp_settled(const Stamp *stamp, gint64 time)
{
    return stamp->ctime < time - SETTLING_TIME;
}

static bool stamp_suffices(const Verifier *verifier, const Fact *fact)
{
    if (fact->compare == COMPARE_UNTIL_SETTLED)
        return facts_stamp_settled(&fact->stamp, verifier->verified_at);
    return fact->compare == COMPARE_NEVER;
}

static bool same_content(const Verifier *verifier, const Fact *fact, const char *name)
{
    g_auto(Fd) fd = openat(verifier->dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    Digest digest;

    return fd >= 0 && digest_file(fd, &digest) && digest_equal(&digest, &fact->digest);
}

static const char *compare_listing(const Verifier *verifier, const Fact *fact, const char *name)
{
    g_autofree char *path = g_canonicalize_filename(name, verifier->dir);
    g_autoptr(GPtrArray) listing = names_list(verifier->policy, path);

    if (!listing)
        return "cannot be examined";
    Digest digest = names_digest(listing, path, NULL, NULL);
    return digest_equal(&digest, &fact->digest) ? NULL : "lists other names";
}

static bool is_hidden(const Verifier *verifier, const char *name, const Stamp *now)
{
    g_autofree char *path = g_build_filename(verifier->dir, name, NULL);

    return policy_see(verifier->policy, path, S_ISDIR(now->mode)).access == POLICY_HIDDEN;
}

/* How an existing file departs from the fact, or NULL. */
static const char *compare_present(const Verifier *verifier, const Fact *fact, const char *name,
                                   const Stamp *now)
{
    bool same = stamp_equal(now, &fact->stamp);

    if (fact->kind == FACT_ABSENT)
        return is_hidden(verifier, name, now) ? NULL : "appeared";
    if (same && stamp_suffices(verifier, fact))
        return NULL;
    if (fact->kind == FACT_FILE || fact->kind == FACT_OUTPUT) {
        if (same && same_content(verifier, fact, name))
            return NULL;
        return fact->kind == FACT_FILE ? "changed" : "is not as the command wrote it";
    }
    if (!stamp_same_directory(now, &fact->stamp))
        return "changed";
    return fact->kind == FACT_LISTING ? compare_listing(verifier, fact, name) : NULL;
}

static const char *compare(const Verifier *verifier, const Fact *fact, const char *name)
{
    Stamp now;

    if (verifier->dir_fd >= 0 && stamp_read(verifier->dir_fd, name, AT_SYMLINK_NOFOLLOW, &now))
        return compare_present(verifier, fact, name, &now);

    int error = verifier->dir_fd < 0 ? -verifier->dir_fd : errno;
    if (error != ENOENT && error != ENOTDIR)
        return "cannot be examined";
    return fact->kind == FACT_ABSENT ? NULL : "was removed";
}

/* A symlink on the way needs no care here: each directory on it has a fact of its own. */
static void enter(Verifier *verifier, const char *dir)
{
    fd_clear(&verifier->dir_fd);
    verifier->dir = dir;
    verifier->dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (verifier->dir_fd < 0)
        verifier->dir_fd = -errno;
}

bool facts_hold(GVariant *facts, const Policy *policy, gint64 verified_at, FactChange *change)
{
    Table table = table_of(facts);
    Verifier verifier = {.policy = policy, .verified_at = verified_at, .dir_fd = -1};

    *change = (FactChange){0};
    for (size_t i = 0; i < table.count && !change->what; i++) {
        const Fact *fact = &table.facts[i];

        if (i == 0 || fact->dir != table.facts[i - 1].dir)
            enter(&verifier, table.text + fact->dir);
        change->what = compare(&verifier, fact, table.text + fact->name);
        if (change->what)
            change->path = g_build_filename(verifier.dir, table.text + fact->name, NULL);
    }
    fd_clear(&verifier.dir_fd);
    return !change->what;
}

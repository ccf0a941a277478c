#include "fs/record/git_state.h"

#include <fcntl.h>

#include "policy/base/stamp.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/format/reflog.h"
#include "policy/git/format/refs.h"
#include "policy/git/format/reftable.h"
#include "policy/policy.h"

#define TABLES "reftable/tables.list"

struct GitState {
    char *git_dir, *common_dir;
    Stamp packed_stamp, index_stamp;
    GHashTable *packed; /* or NULL */
    guint64 index;
};

GitState *git_state_new(const GitLayout *layout)
{
    GitState *state = layout ? g_new0(GitState, 1) : NULL;

    if (state) {
        state->git_dir = g_strdup(layout->git_dir);
        state->common_dir = g_strdup(layout->common_dir);
    }
    return state;
}

void git_state_free(GitState *state)
{
    if (!state)
        return;
    g_clear_pointer(&state->packed, g_hash_table_unref);
    g_free(state->git_dir);
    g_free(state->common_dir);
    g_free(state);
}

/* Whether the file is another than *known, which is brought up to date. */
static bool has_changed(const char *path, Stamp *known)
{
    Stamp stamp = {0}, old = *known;

    stamp_read(AT_FDCWD, path, 0, &stamp);
    *known = stamp;
    return !stamp.ino || !stamp_equal(&stamp, &old);
}

static GHashTable *new_table(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

static const char *value_in(GHashTable *refs, const char *name)
{
    const char *value = refs ? g_hash_table_lookup(refs, name) : NULL;

    return value ? value : "";
}

static GHashTable *read_packed(GitState *state)
{
    g_autofree char *path = g_build_filename(state->common_dir, "packed-refs", NULL);

    if (has_changed(path, &state->packed_stamp)) {
        g_autoptr(GBytes) content = git_file_read(path, POLICY_INDEX_LIMIT);

        g_clear_pointer(&state->packed, g_hash_table_unref);
        if (content || errno == ENOENT)
            state->packed =
                content ? git_packed_refs_parse(content, git_hash_of_repository(state->common_dir))
                        : new_table();
    }
    return state->packed;
}

static GHashTable *read_tables(const GitState *state, const char *git_dir)
{
    g_autoptr(GBytes) list = git_file_follow(git_dir, TABLES, POLICY_CONTENT_LIMIT);
    g_auto(GStrv) names = list ? git_reftable_list_parse(list) : NULL;
    g_autofree char *dir = g_build_filename(git_dir, "reftable", NULL);
    g_autoptr(GHashTable) refs = names ? new_table() : NULL;

    for (char **name = names; name && *name; name++) {
        g_autoptr(GBytes) content = git_file_follow(dir, *name, POLICY_INDEX_LIMIT);

        if (!content || !git_reftable_read(content, git_hash_of_repository(state->common_dir),
                                           REFTABLE_REFS, NULL, refs))
            return NULL;
        g_hash_table_remove(refs, "ORIG_HEAD");
    }
    return g_steal_pointer(&refs);
}

static GHashTable *read_stash(const GitState *state)
{
    g_autoptr(GBytes) content = git_file_follow(state->common_dir, STASH_LOG, GIT_FILE_LIMIT);
    g_autoptr(GPtrArray) lines = content ? git_reflog_parse(content) : NULL;
    GHashTable *entries = lines || (!content && errno == ENOENT) ? new_table() : NULL;

    for (guint i = 0; lines && i < lines->len; i++) {
        const char *line = lines->pdata[i];

        g_hash_table_insert(entries,
                            g_strdup_printf(STASH_ENTRY "%.*s", (int)strcspn(line, " "), line),
                            g_strdup_printf("%u %s", i, line));
    }
    return entries;
}

bool git_state_is_name(const char *name)
{
    if (!g_str_has_prefix(name, "refs/"))
        return *name && !name[strspn(name, G_CSET_A_2_Z "_")];
    for (; *name; name++)
        if (*name == ' ' || g_ascii_iscntrl(*name))
            return false;
    return true;
}

/* The directory in which git looks for the ref. One of that name in the other means nothing. */
static const char *home_of(const GitState *state, const char *name)
{
    bool is_own = !strchr(name, '/') || g_str_has_prefix(name, "refs/bisect/") ||
                  g_str_has_prefix(name, "refs/rewritten/") ||
                  g_str_has_prefix(name, "refs/worktree/");

    return is_own ? state->git_dir : state->common_dir;
}

static char *read_loose(const GitState *state, const char *name)
{
    return git_pointer_read(home_of(state, name), name, "");
}

char *git_state_broken_file(const GitState *state, const char *name)
{
    g_autofree char *value = read_loose(state, name);
    size_t digits = value ? strspn(value, "0123456789abcdef") : 0;
    bool is_sound = value && (g_str_has_prefix(value, "ref: ") ||
                              (!value[digits] && (digits == 40 || digits == 64)));

    return !is_sound && S_ISREG(path_type(home_of(state, name), name))
               ? g_build_filename(home_of(state, name), name, NULL)
               : NULL;
}

static char *value_in_files(GitState *state, const char *name)
{
    char *loose = read_loose(state, name);

    return loose ? loose : g_strdup(value_in(read_packed(state), name));
}

char *git_state_value(GitState *state, const char *name)
{
    bool is_entry = g_str_has_prefix(name, STASH_ENTRY);

    if (!is_entry && !path_type(state->common_dir, TABLES))
        return value_in_files(state, name);

    g_autoptr(GHashTable) refs =
        is_entry ? read_stash(state) : read_tables(state, home_of(state, name));
    return g_strdup(value_in(refs, name));
}

GHashTable *git_state_refs(GitState *state, const char *path)
{
    const char *own = path_below(path, state->git_dir);
    const char *name = own ? own : path_below(path, state->common_dir);

    if (g_str_equal(name, "packed-refs"))
        return read_packed(state) ? g_hash_table_ref(state->packed) : NULL;
    if (g_str_equal(name, TABLES))
        return read_tables(state, own ? state->git_dir : state->common_dir);
    if (g_str_equal(name, STASH_LOG))
        return read_stash(state);

    GHashTable *refs = new_table();
    g_hash_table_insert(refs, g_strdup(name), value_in_files(state, name));
    return refs;
}

/* Undo has git change what is recorded, so it must be the very ref that the guards have judged. */
static bool counts(const GitState *state, const char *path, const char *name)
{
    const char *dir = path_below(path, state->git_dir) ? state->git_dir : state->common_dir;
    const char *file = path_below(path, dir);

    if (g_str_equal(file, STASH_LOG))
        return true;
    if (!git_state_is_name(name) || !g_str_equal(dir, home_of(state, name)))
        return false;
    if (g_str_equal(file, TABLES))
        return true;

    /* A loose ref hides a packed one, and the stash's reflog says all that its ref does. */
    g_autofree char *loose = g_str_equal(file, "packed-refs") ? read_loose(state, name) : NULL;
    return !loose && !g_str_equal(name, STASH_REF);
}

void git_state_compare(GitState *state, const char *path, GHashTable *before,
                       GitStateChange changed, void *data)
{
    g_autoptr(GHashTable) after = git_state_refs(state, path);
    GHashTableIter each;
    void *name;

    for (int side = 0; after && side < 2; side++) {
        g_hash_table_iter_init(&each, side == 0 ? before : after);
        while (g_hash_table_iter_next(&each, &name, NULL)) {
            const char *old = value_in(before, name), *new = value_in(after, name);

            if (!git_state_same(name, old, new) &&
                (side == 0 || !g_hash_table_contains(before, name)) && counts(state, path, name))
                changed(data, name, old, new);
        }
    }
}

guint64 git_state_digest(const GitState *state, GBytes *index)
{
    return index ? git_index_digest(index, git_hash_of_repository(state->common_dir)) : 0;
}

guint64 git_state_index(GitState *state, const char *path)
{
    if (has_changed(path, &state->index_stamp)) {
        g_autoptr(GBytes) content = git_file_read(path, POLICY_INDEX_LIMIT);

        state->index = git_state_digest(state, content);
    }
    return state->index;
}

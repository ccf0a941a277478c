#include "policy/git/shared/values.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "policy/base/stamp.h"
#include "policy/git/disk.h"
#include "policy/git/format/refs.h"

#define PARSED_LIMIT 64
#define SYMREF_DEPTH 5 /* git's own limit */

/* A packed-refs or a reftable, as it was when it had that stamp. */
typedef struct {
    Stamp stamp;
    GHashTable *refs;
} Parsed;

struct GitValues {
    const GitSite *site;
    GPtrArray *rules; /* those of protect-ref */

    GMutex lock;             /* over all below; no other lock is taken under it */
    GHashTable *parsed;      /* path to Parsed */
    GHashTable *checked_out; /* the names of the branches that other worktrees are on */
    GHashTable *above;       /* the directories in those names */
    bool ignores_case;       /* the filesystem does, and both sets have lower case too */
    gint64 expires;          /* monotonic; of those three */
};

static void parsed_free(void *data)
{
    g_hash_table_unref(((Parsed *)data)->refs);
    g_free(data);
}

/* A reference to the refs in GIT_DIR/NAME, or NULL. A packed-refs that is missing has none. */
static GHashTable *read_refs(GitValues *values, const char *git_dir, const char *name)
{
    g_autofree char *path = g_build_filename(git_dir, name, NULL);
    bool packed = g_str_equal(name, "packed-refs");
    Parsed *known = g_hash_table_lookup(values->parsed, path);
    Parsed now = {0};

    if (!stamp_read(AT_FDCWD, path, 0, &now.stamp))
        return packed && errno == ENOENT ? git_packed_refs_parse(NULL, GIT_HASH_SHA1) : NULL;
    if (known && stamp_equal(&known->stamp, &now.stamp))
        return g_hash_table_ref(known->refs);

    bool settled = !stamp_unsettled_for(&now.stamp, false);
    g_autoptr(GBytes) content = git_file_follow(git_dir, name, POLICY_INDEX_LIMIT);
    g_autofree char *common_dir = git_pointer_follow(git_dir, "commondir", "");
    GitHash hash = git_hash_of_repository(common_dir ?: git_dir);
    if (content)
        now.refs = (packed ? git_packed_refs_parse : git_reftable_parse)(content, hash);
    if (!now.refs || !settled)
        return now.refs;
    if (g_hash_table_size(values->parsed) >= PARSED_LIMIT)
        g_hash_table_remove_all(values->parsed);
    g_hash_table_insert(values->parsed, g_steal_pointer(&path), g_memdup2(&now, sizeof now));
    return g_hash_table_ref(now.refs);
}

GStrv git_values_tables(const char *git_dir)
{
    g_autoptr(GBytes) list = git_file_follow(git_dir, "reftable/tables.list", POLICY_CONTENT_LIMIT);

    return list || errno == ENOENT ? git_reftable_list_parse(list) : NULL;
}

/* The refs of each table (GHashTable *), or NULL. */
static GPtrArray *read_stack(GitValues *values, const char *git_dir, GStrv tables)
{
    g_autoptr(GPtrArray) stack = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);

    for (; tables && *tables; tables++) {
        g_autofree char *name = g_strconcat("reftable/", *tables, NULL);
        GHashTable *refs = read_refs(values, git_dir, name);

        if (!refs)
            return NULL;
        g_ptr_array_add(stack, refs);
    }
    return tables ? g_steal_pointer(&stack) : NULL;
}

/* "" for a ref that does not exist. */
static const char *value_in(const GPtrArray *stack, const char *name)
{
    const char *value = NULL;

    for (unsigned i = stack ? stack->len : 0; !value && i-- > 0;)
        value = g_hash_table_lookup(stack->pdata[i], name);
    return value ?: "";
}

char *git_values_branch(const char *git_dir)
{
    return git_dir ? git_pointer_read(git_dir, "HEAD", "ref: ") : NULL;
}

static char *branch_in_reftable(GitValues *values, const char *git_dir)
{
    /* That worktree's git may compact the tables between our reading the list and them. */
    for (int tries = 0; tries < 8; tries++) {
        g_auto(GStrv) tables = git_values_tables(git_dir);
        g_autoptr(GPtrArray) stack = read_stack(values, git_dir, tables);
        const char *head = value_in(stack, "HEAD");

        if (stack)
            return g_str_has_prefix(head, "ref: ") ? g_strdup(head + strlen("ref: ")) : NULL;
    }
    return NULL;
}

static void add_name(GitValues *values, const char *name)
{
    g_hash_table_add(values->checked_out, g_strdup(name));
    for (const char *slash = name; (slash = strchr(slash, '/')); slash++)
        g_hash_table_add(values->above, g_strndup(name, slash - name));
}

/* A branch can be a symbolic ref to another. `name` may be NULL. */
static void add_branch(GitValues *values, const char *name, int depth)
{
    if (!name || !g_str_has_prefix(name, "refs/") || depth == SYMREF_DEPTH)
        return;

    g_autofree char *folded = values->ignores_case ? g_ascii_strdown(name, -1) : NULL;
    g_autofree char *target = git_pointer_read(values->site->common_dir, name, "ref: ");
    add_name(values, name);
    if (folded)
        add_name(values, folded);
    add_branch(values, target, depth + 1);
}

/* As for git, a branch stays checked out while it is being rebased or bisected. */
static void add_checked_out(GitValues *values, const char *git_dir)
{
    g_autofree char *head = git_values_branch(git_dir);
    g_autofree char *bisected = git_pointer_read(git_dir, "BISECT_START", "");
    bool is_dummy = g_strcmp0(head, "refs/heads/.invalid") == 0;
    char *names[] = {
        is_dummy ? branch_in_reftable(values, git_dir) : g_strdup(head),
        git_pointer_read(git_dir, "rebase-merge/head-name", ""),
        git_pointer_read(git_dir, "rebase-apply/head-name", ""),
        bisected ? g_strconcat("refs/heads/", bisected, NULL) : NULL,
    };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        add_branch(values, names[i], 0);
        g_free(names[i]);
    }
}

/*
 * Like a snapshot, the answer is used for a moment: a change in that time might as well have come
 * before the other worktree's. The moment grows so that reading takes a twentieth of the time.
 */
static void find_checked_out(GitValues *values)
{
    const GitSite *site = values->site;
    gint64 start = g_get_monotonic_time();

    if (start < values->expires)
        return;

    g_autofree char *entries = g_build_filename(site->common_dir, "worktrees", NULL);
    g_autoptr(GDir) listing = g_dir_open(entries, 0, NULL);
    bool linked = !g_str_equal(site->git_dir, site->common_dir);
    g_autofree char *bare = linked ? git_config_get(site->common_dir, "core.bare") : NULL;
    g_hash_table_remove_all(values->checked_out);
    g_hash_table_remove_all(values->above);
    values->ignores_case = path_type(site->common_dir, "REFS") != 0;
    if (linked && g_strcmp0(bare, "true") != 0)
        add_checked_out(values, site->common_dir);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *entry = g_build_filename(entries, name, NULL);

        if (!g_str_equal(entry, site->git_dir) && !git_owned_has(site->owned, entry))
            add_checked_out(values, entry);
    }

    gint64 end = g_get_monotonic_time();
    values->expires = end + CLAMP(20 * (end - start), 3000, 20000);
}

/* A loose ref above a packed branch makes it unreadable, and one below keeps it from moving on. */
static bool is_in_the_way(const GitValues *values, const char *name)
{
    g_autofree char *dir = g_strdup(name);

    for (char *slash; (slash = strrchr(dir, '/'));) {
        *slash = '\0';
        if (g_hash_table_contains(values->checked_out, dir))
            return true;
    }
    return g_hash_table_contains(values->above, name);
}

static const char *protection(const GitValues *values, const char *name)
{
    const GitSite *site = values->site;
    g_autofree char *folded = values->ignores_case ? g_ascii_strdown(name, -1) : NULL;

    if (g_hash_table_contains(values->checked_out, folded ?: name))
        return "another worktree has it checked out";
    if (is_in_the_way(values, folded ?: name))
        return "its name clashes with a branch that another worktree has checked out";
    /* A reftable holds HEAD and its like among the shared refs. */
    if (!strchr(name, '/') && !g_str_equal(site->git_dir, site->common_dir))
        return "it belongs to the main checkout";
    return rule_protects_ref(values->rules, folded ?: name, values->ignores_case)
               ? "a protect-ref rule names it"
               : NULL;
}

const char *git_values_protection(GitValues *values, const char *name)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&values->lock);

    find_checked_out(values);
    return protection(values, name);
}

bool git_values_is_checked_out(GitValues *values, const char *name)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&values->lock);

    find_checked_out(values);
    return g_hash_table_contains(values->checked_out, name);
}

char *git_values_packed(GitValues *values, const char *git_dir, const char *name)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&values->lock);
    g_autoptr(GHashTable) refs = read_refs(values, git_dir, "packed-refs");

    return refs ? g_strdup(g_hash_table_lookup(refs, name)) : NULL;
}

/* Whether the protected refs that `table` has are the same in both stacks, or are loose. */
static bool keeps(const GitValues *values, GHashTable *table, GPtrArray *const stacks[2],
                  GString *why)
{
    GHashTableIter iter;
    void *name;

    g_hash_table_iter_init(&iter, table);
    while (g_hash_table_iter_next(&iter, &name, NULL)) {
        const char *reason = protection(values, name);

        if (!reason || g_str_equal(value_in(stacks[0], name), value_in(stacks[1], name)) ||
            (strchr(name, '/') && path_type(values->site->common_dir, name) == S_IFREG))
            continue;
        g_string_printf(why, "%s: %s", (char *)name, reason);
        return false;
    }
    return true;
}

/* Whether each ref that `table` adds has a valid name. Git's gc and fetch stop at any other. */
static bool has_valid_names(GHashTable *table, const GPtrArray *old, const char *prefix,
                            GString *why)
{
    GHashTableIter iter;
    void *name, *value;

    g_hash_table_iter_init(&iter, table);
    while (g_hash_table_iter_next(&iter, &name, &value)) {
        if (!*(char *)value || *value_in(old, name) ||
            (g_str_has_prefix(name, prefix) && git_ref_name_is_valid(name)))
            continue;
        g_string_printf(why, "not a ref's name: %s", (char *)name);
        return false;
    }
    return true;
}

/* `stacks` are the old and the new one, and have their first `common` tables in common. */
static bool allow_change(GitValues *values, GPtrArray *const stacks[2], unsigned common,
                         GString *why)
{
    find_checked_out(values);
    for (int side = 0; side < 2; side++)
        for (unsigned i = common; i < stacks[side]->len; i++)
            if (!keeps(values, stacks[side]->pdata[i], stacks, why))
                return false;
    return true;
}

bool git_values_allow_packed(GitValues *values, GBytes *content, GString *why)
{
    const char *git_dir = values->site->common_dir;
    g_autoptr(GHashTable) after = git_packed_refs_parse(content, git_hash_of_repository(git_dir));
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&values->lock);
    g_autoptr(GHashTable) before = read_refs(values, git_dir, "packed-refs");
    g_autoptr(GPtrArray) old = g_ptr_array_new();
    g_autoptr(GPtrArray) new = g_ptr_array_new();

    g_string_assign(why, after ? "cannot read the old file" : "not valid as packed-refs");
    g_ptr_array_add(old, before);
    g_ptr_array_add(new, after);
    /* Git packs nothing else, but would find a packed MERGE_HEAD in every worktree. */
    return before && after && has_valid_names(after, old, "refs/", why) &&
           allow_change(values, (GPtrArray *[]){old, new}, 0, why);
}

bool git_values_allow_tables(GitValues *values, const char *git_dir, GStrv tables, GString *why)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&values->lock);
    g_auto(GStrv) listed = git_values_tables(git_dir);
    g_autoptr(GPtrArray) old = read_stack(values, git_dir, listed);
    g_autoptr(GPtrArray) new = read_stack(values, git_dir, tables);
    unsigned common = 0;

    g_string_assign(why, "a table is missing or not valid");
    if (!old || !new)
        return false;
    while (listed[common] && g_strcmp0(listed[common], tables[common]) == 0)
        common++;
    for (unsigned i = common; i < new->len; i++)
        if (!has_valid_names(new->pdata[i], old, "", why))
            return false;
    return !g_str_equal(git_dir, values->site->common_dir) ||
           allow_change(values, (GPtrArray *[]){old, new}, common, why);
}

GitValues *git_values_new(const GitSite *site, const GPtrArray *rules)
{
    GitValues *values = g_new0(GitValues, 1);

    values->site = site;
    values->rules = g_ptr_array_new();
    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        if (rule->verb == RULE_PROTECT_REF)
            g_ptr_array_add(values->rules, (void *)rule);
    }
    g_mutex_init(&values->lock);
    values->parsed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, parsed_free);
    values->checked_out = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    values->above = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return values;
}

void git_values_free(GitValues *values)
{
    g_ptr_array_unref(values->rules);
    g_hash_table_unref(values->parsed);
    g_hash_table_unref(values->checked_out);
    g_hash_table_unref(values->above);
    g_mutex_clear(&values->lock);
    g_free(values);
}

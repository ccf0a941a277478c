#include "policy/git/shared/protection.h"

#include <string.h>

#include "policy/base/name.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/refs/read.h"
#include "policy/git/refs/store.h"

#define SYMREF_DEPTH 5 /* git's own limit */

struct GitProtection {
    const GitSite *site;
    GPtrArray *rules; /* those of protect-ref */

    GMutex lock;             /* over all below; only the reader's cache is locked under it */
    GHashTable *checked_out; /* the names of the branches that other worktrees are on */
    GHashTable *above;       /* the directories in those names */
    bool has_others;         /* there are other worktrees */
    bool ignores_case;       /* the filesystem does, and both sets have folded names */
    gint64 expires;          /* monotonic; of those four */
};

/* Git itself tells cases apart in a reftable, but to be stricter there does no harm. */
static char *key_of(const GitProtection *protection, const char *name)
{
    return protection->ignores_case ? name_fold(name_of(name)) : g_strdup(name);
}

/* A branch can be a symbolic ref to another. `name` may be NULL. */
static void add_branch(GitProtection *protection, const char *name, int depth)
{
    if (!name || !g_str_has_prefix(name, "refs/") || depth == SYMREF_DEPTH)
        return;

    char *key = key_of(protection, name);
    for (const char *slash = key; (slash = strchr(slash, '/')); slash++)
        g_hash_table_add(protection->above, g_strndup(key, slash - key));
    g_hash_table_add(protection->checked_out, key);

    g_autofree char *value = git_ref_read(protection->site->common_dir, name);
    if (value && g_str_has_prefix(value, GIT_SYMBOLIC))
        add_branch(protection, value + strlen(GIT_SYMBOLIC), depth + 1);
}

/* As for git, a branch stays checked out while it is bisected, or a rebase is about to move it. */
static void add_checked_out(GitProtection *protection, const char *git_dir)
{
    static const char *const lists[] = {"rebase-merge/head-name", "rebase-apply/head-name",
                                        "rebase-merge/update-refs"};
    g_autofree char *head = git_ref_branch(git_dir);
    g_autofree char *start = git_pointer_read(git_dir, "BISECT_START", "");
    g_autofree char *bisected = start ? g_strconcat("refs/heads/", start, NULL) : NULL;

    protection->has_others = true;
    add_branch(protection, head, 0);
    add_branch(protection, bisected, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++) {
        g_autofree char *path = g_build_filename(git_dir, lists[i], NULL);
        g_autoptr(GBytes) list = git_file_read(path, POLICY_CONTENT_LIMIT);
        g_autoptr(GString) text = git_text_of(list);
        g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);

        for (char **line = lines; *line; line++)
            add_branch(protection, *line, 0);
    }
}

/*
 * Like a snapshot, the answer is used for a moment: a change in that time might as well have come
 * before the other worktree's. The moment grows so that reading takes a twentieth of the time.
 */
static void find_checked_out(GitProtection *protection)
{
    const GitSite *site = protection->site;
    gint64 start = g_get_monotonic_time();

    if (start < protection->expires)
        return;

    g_autofree char *entries = g_build_filename(site->common_dir, "worktrees", NULL);
    g_autoptr(GDir) listing = g_dir_open(entries, 0, NULL);
    bool linked = !g_str_equal(site->git_dir, site->common_dir);
    g_autofree char *bare = linked ? git_config_get(site->common_dir, "core.bare") : NULL;
    g_hash_table_remove_all(protection->checked_out);
    g_hash_table_remove_all(protection->above);
    protection->has_others = false;
    protection->ignores_case = path_type(site->common_dir, "REFS") != 0;
    if (linked && g_strcmp0(bare, "true") != 0)
        add_checked_out(protection, site->common_dir);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *entry = g_build_filename(entries, name, NULL);

        if (!g_str_equal(entry, site->git_dir) && !git_owned_has(site->owned, entry))
            add_checked_out(protection, entry);
    }

    gint64 end = g_get_monotonic_time();
    protection->expires = end + CLAMP(20 * (end - start), 3000, 20000);
}

/* A loose ref above a packed branch makes it unreadable, and one below keeps it from moving on. */
static bool is_in_the_way(const GitProtection *protection, const char *name)
{
    g_autofree char *dir = g_strdup(name);

    for (char *slash; (slash = strrchr(dir, '/'));) {
        *slash = '\0';
        if (g_hash_table_contains(protection->checked_out, dir))
            return true;
    }
    return g_hash_table_contains(protection->above, name);
}

const char *git_protection_of(GitProtection *protection, const char *name)
{
    const GitSite *site = protection->site;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&protection->lock);

    find_checked_out(protection);

    g_autofree char *key = key_of(protection, name);
    if (g_hash_table_contains(protection->checked_out, key))
        return "another worktree has it checked out";
    if (is_in_the_way(protection, key))
        return "its name clashes with a branch that another worktree has checked out";
    /* A reftable holds these among the shared refs. */
    if (git_ref_is_per_worktree(key) && !g_str_equal(site->git_dir, site->common_dir))
        return "it belongs to the main checkout";
    if (path_below(key, "refs/replace") && (protection->has_others || protection->rules->len > 0))
        return "it could rewrite a branch that is protected, or another worktree's";
    return rule_protects_ref(protection->rules, key, protection->ignores_case)
               ? "a protect-ref rule names it"
               : NULL;
}

const char *git_protection_against(GitProtection *protection, const GitRefMove *move)
{
    g_autofree char *logged = git_ref_of_entry(move->name);

    /* Git's gc and fetch stop at such a name or value. */
    if (*move->new && !git_ref_name_is_valid(logged ?: move->name))
        return "not a ref's name";
    if (g_str_equal(move->new, GIT_REF_BROKEN))
        return "not a ref's value";
    if (!*move->new &&g_str_equal(move->name, "HEAD"))
        return "a repository needs its HEAD";
    return g_strcmp0(move->repository, protection->site->common_dir) == 0
               ? git_protection_of(protection, logged ?: move->name)
               : NULL;
}

bool git_protection_is_checked_out(GitProtection *protection, const char *name)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&protection->lock);

    find_checked_out(protection);

    g_autofree char *key = key_of(protection, name);
    return g_hash_table_contains(protection->checked_out, key);
}

GitProtection *git_protection_new(const GitSite *site, const GPtrArray *rules)
{
    GitProtection *protection = g_new0(GitProtection, 1);

    protection->site = site;
    protection->rules = g_ptr_array_new();
    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        if (rule->verb == RULE_PROTECT_REF)
            g_ptr_array_add(protection->rules, (void *)rule);
    }
    g_mutex_init(&protection->lock);
    protection->checked_out = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    protection->above = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return protection;
}

void git_protection_free(GitProtection *protection)
{
    g_ptr_array_unref(protection->rules);
    g_hash_table_unref(protection->checked_out);
    g_hash_table_unref(protection->above);
    g_mutex_clear(&protection->lock);
    g_free(protection);
}

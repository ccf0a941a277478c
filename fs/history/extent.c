#include "fs/history/extent.h"

#include "fs/core/thread.h"
#include "fs/history/log.h"
#include "fs/record/notable.h"
#include "policy/base/path.h"
#include "policy/base/tags.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/format/index.h"
#include "policy/rules/pattern.h"

#define MOST_DIRECTORIES 65536U

/* A directory of such a name, or with a tag in it, is one that a tool makes again. */
static const char *const cache_names[] = {"node_modules", "__pycache__", NULL};

typedef struct {
    char *path; /* NULL for a pattern */
    bool saved;
} ExtentRule;

struct Extent {
    const Policy *policy;
    char *workspace, *common_dir;
    bool everything;

    pthread_mutex_t lock; /* covers the rest */
    GArray *rules;        /* of ExtentRule; a rule's rank is its index plus one */
    PatternSet *patterns;
    GHashTable *caches;  /* a directory, to the length of the cache that it lies in, or 0 */
    GHashTable *tracked; /* the directories that have tracked files below them; NULL until needed */
    GHashTable *kept;
};

static GHashTable *new_path_table(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

Extent *extent_new(const Policy *policy, const char *workspace, const char *common_dir,
                   bool everything)
{
    Extent *extent = g_new0(Extent, 1);

    extent->policy = policy;
    extent->workspace = g_strdup(workspace);
    extent->common_dir = g_strdup(common_dir);
    extent->everything = everything;
    pthread_mutex_init(&extent->lock, NULL);
    extent->rules = g_array_new(FALSE, FALSE, sizeof(ExtentRule));
    extent->patterns = pattern_set_new();
    extent->caches = new_path_table();
    extent->kept = new_path_table();
    return extent;
}

void extent_clear_rules(Extent *extent)
{
    HOLD(&extent->lock);
    for (guint i = 0; i < extent->rules->len; i++)
        g_free(g_array_index(extent->rules, ExtentRule, i).path);
    g_array_set_size(extent->rules, 0);
    pattern_set_free(extent->patterns);
    extent->patterns = pattern_set_new();
}

void extent_free(Extent *extent)
{
    extent_clear_rules(extent);
    g_array_unref(extent->rules);
    pattern_set_free(extent->patterns);
    g_hash_table_unref(extent->caches);
    g_clear_pointer(&extent->tracked, g_hash_table_unref);
    g_hash_table_unref(extent->kept);
    g_free(extent->workspace);
    g_free(extent->common_dir);
    g_free(extent);
}

void extent_add_rule(Extent *extent, const char *value, bool saved)
{
    ExtentRule rule = {*value == '/' ? g_strdup(value) : NULL, saved};

    HOLD(&extent->lock);
    g_array_append_val(extent->rules, rule);
    if (!rule.path)
        pattern_set_add(extent->patterns, value, extent->rules->len, false);
}

/*
 * The strongest rule that covers the path, or NULL, and in *top the length of what it names.
 * Patterns are matched against `inside`, unless that is NULL. In a git directory, a rule has to
 * name the very path.
 */
static const ExtentRule *find_rule(const Extent *extent, const char *path, const char *inside,
                                   bool is_dir, bool in_git, unsigned *top)
{
    PatternCursor cursor = {0};
    unsigned best = 0;
    Name name;

    if (extent->rules->len == 0 || extent->everything)
        return NULL;
    pattern_cursor_start(&cursor, extent->patterns);
    for (const char *rest = inside; inside && !in_git && name_next(&rest, &name);) {
        unsigned rank = pattern_cursor_step(&cursor, name, *rest || is_dir);

        if (rank > best) {
            best = rank;
            *top = (unsigned)(rest - path);
        }
    }
    pattern_cursor_clear(&cursor);
    for (guint i = best; i < extent->rules->len; i++) {
        const char *named = g_array_index(extent->rules, ExtentRule, i).path;

        if (named && (in_git ? g_str_equal(path, named) : path_below(path, named) != NULL)) {
            best = i + 1;
            *top = (unsigned)strlen(named);
        }
    }
    return best > 0 ? &g_array_index(extent->rules, ExtentRule, best - 1) : NULL;
}

static bool is_kept(const Extent *extent, const char *path, size_t top)
{
    g_autofree char *dir = g_hash_table_size(extent->kept) > 0 ? g_strdup(path) : NULL;

    for (; dir && *dir && strlen(dir) >= top; *strrchr(dir, '/') = '\0')
        if (g_hash_table_contains(extent->kept, dir))
            return true;
    return false;
}

/*
 * The length of the cache that is or holds `dir`, or 0; only what is longer than `floor` counts.
 * An answer stays, since `rm -r` takes the tag away before the rest.
 */
static unsigned find_cache(Extent *extent, char *dir, size_t floor)
{
    size_t length = strlen(dir), known = length;
    void *top = NULL;

    while (known > floor && !g_hash_table_lookup_extended(extent->caches, dir, NULL, &top))
        dir[known = (size_t)(strrchr(dir, '/') - dir)] = '\0';
    if (g_hash_table_size(extent->caches) > MOST_DIRECTORIES)
        g_hash_table_remove_all(extent->caches);
    while (known < length) {
        const char *name = dir + known + 1;

        dir[known] = '/';
        known += strlen(dir + known);
        if (!top && (g_strv_contains(cache_names, name) || tags_are_in(dir)))
            top = GSIZE_TO_POINTER(known);
        if (top && path_type(dir, ".git"))
            top = NULL;
        g_hash_table_insert(extent->caches, g_strdup(dir), top);
    }
    return GPOINTER_TO_UINT(top);
}

static bool has_tracked_files(Extent *extent, const char *relative)
{
    if (!extent->tracked) {
        g_autoptr(GPtrArray) paths = policy_tracked_paths(extent->policy, G_MAXUINT);

        extent->tracked = new_path_table();
        for (guint i = 0; i < paths->len; i++) {
            for (char *path = paths->pdata[i], *slash; (slash = strrchr(path, '/'));) {
                *slash = '\0';
                if (!g_hash_table_add(extent->tracked, g_strdup(path)))
                    break;
            }
        }
    }
    return g_hash_table_contains(extent->tracked, relative);
}

static unsigned rebuilt_top(Extent *extent, const char *path, bool is_inside, bool is_dir)
{
    g_autofree char *dir = is_dir ? g_strdup(path) : g_path_get_dirname(path);
    size_t floor = is_inside ? strlen(extent->workspace) : 0;
    unsigned top = dir[1] ? find_cache(extent, dir, floor) : 0;

    return top > 0 && is_inside && has_tracked_files(extent, dir + floor + 1) ? 0 : top;
}

PathExtent extent_of(Extent *extent, const char *path, mode_t type, const PolicySight *sight)
{
    if (sight->source == POLICY_FROM_HOME)
        return (PathExtent){0};

    PolicyUndo undo = policy_undo(extent->policy, path, S_ISDIR(type));
    PathExtent found = {
        .is_logged = undo.file != UNDO_NEVER && (undo.file != UNDO_LOCK || extent->everything),
        .is_index = undo.file == UNDO_INDEX,
        .has_refs = undo.has_refs,
        .is_reflog = undo.is_reflog,
        .flags =
            (sight->in_git_dir ? LOG_GIT : 0) | (undo.file == UNDO_ADDITIVE ? LOG_ADDITIVE : 0),
    };
    if (!found.is_logged) {
        found.is_logged =
            undo.file == UNDO_NEVER && !undo.has_refs && notable_find(path, 0, true, NULL);
        return found;
    }

    HOLD(&extent->lock);
    const char *inside = path_below(path, extent->workspace);
    const ExtentRule *rule =
        find_rule(extent, path, inside, S_ISDIR(type), sight->in_git_dir, &found.top);

    /* An agent's sessions and login must not go back in time with the project. */
    found.is_agents =
        !rule && !inside && !extent->everything && sight->rule->source == RULE_FROM_PROFILE;
    if ((found.is_agents || (rule && !rule->saved)) && !is_kept(extent, path, found.top)) {
        found.flags |= LOG_EXCLUDED;
        return found;
    }
    found.is_agents = false;
    found.top = rule || sight->in_git_dir ? 0 : rebuilt_top(extent, path, inside, S_ISDIR(type));
    found.flags |= found.top > 0 ? LOG_REBUILT : 0;
    return found;
}

guint64 extent_index_entries(const Extent *extent, GBytes *index)
{
    if (!index || !extent->common_dir)
        return 0;
    return git_index_digest(index, git_hash_of_repository(extent->common_dir));
}

void extent_keep(Extent *extent, const char *path)
{
    HOLD(&extent->lock);
    if (g_hash_table_size(extent->kept) > MOST_DIRECTORIES)
        g_hash_table_remove_all(extent->kept);
    g_hash_table_add(extent->kept, g_strdup(path));
}

void extent_note(Extent *extent, const char *path, mode_t type, bool moved)
{
    const char *name = strrchr(path, '/') + 1;

    HOLD(&extent->lock);
    if (tags_include(name) || g_str_equal(name, ".git") || (moved && S_ISDIR(type)))
        g_hash_table_remove_all(extent->caches);
    else if (S_ISDIR(type))
        g_hash_table_remove(extent->caches, path);
}

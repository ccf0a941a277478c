#include "fs/record/scope.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "fs/core/thread.h"
#include "fs/record/git_state.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/rules/pattern.h"

#define MOST_DIRECTORIES 65536U

/* The rank of what is excluded by default. Rules come above it. */
#define BUILT_IN 1U

/* A directory that holds one of these is a virtual environment or a cache. */
static const char *const tags[] = {"pyvenv.cfg", "CACHEDIR.TAG", NULL};

/* In the workspace's own git directories. The first row that matches counts. */
static const struct {
    const char *pattern;
    ScopeKind kind;
} git_names[] = {
    {"index", SCOPE_INDEX},
    {"HEAD", SCOPE_REFS},
    /* Git makes and removes the directories below these as it needs them. */
    {"refs/heads", SCOPE_FILE},
    {"refs/tags", SCOPE_FILE},
    {"refs/*", SCOPE_REFS},
    {"packed-refs", SCOPE_REFS},
    {"reftable/tables.list", SCOPE_REFS},
    {"logs/refs/stash", SCOPE_REFS},
    {"logs", SCOPE_ADDITIVE},
    {"logs/*", SCOPE_ADDITIVE},
    /* Objects are never removed, and `shallow` says which of their parents are missing. */
    {"objects/*", SCOPE_NONE},
    {"lfs*", SCOPE_NONE},
    {"shallow*", SCOPE_NONE},
    /* Drafts, caches and notes that the next git command overwrites. */
    {"reftable/*", SCOPE_NONE},
    {"packed-refs.*", SCOPE_NONE},
    {"index.*", SCOPE_NONE},
    {"next-index-*", SCOPE_NONE},
    {"sharedindex_*", SCOPE_NONE},
    {"gc.*", SCOPE_NONE},
    {"info/refs*", SCOPE_NONE},
    {"FETCH_HEAD", SCOPE_NONE},
    {"ORIG_HEAD", SCOPE_NONE},
    {"COMMIT_EDITMSG", SCOPE_NONE},
};

typedef struct {
    char *path; /* NULL for a pattern */
    bool saved;
} ScopeRule;

struct Scope {
    char *workspace, *git_dir, *common_dir;
    bool everything;
    PatternSet *patterns;
    GArray *rules; /* of ScopeRule; the first has the rank above BUILT_IN */

    pthread_mutex_t lock;
    GHashTable *tagged; /* directory to the length of the tagged one that it lies in, or 0 */
    GHashTable *made;   /* the directories that the run has made; to whether it has tagged them */
    GHashTable
        *kept; /* the directories that stay saved, whatever the run has made them look like */
};

Scope *scope_new(const char *workspace, const GitLayout *git, bool everything)
{
    Scope *scope = g_new0(Scope, 1);

    scope->workspace = g_strdup(workspace);
    scope->git_dir = git ? g_strdup(git->git_dir) : NULL;
    scope->common_dir = git ? g_strdup(git->common_dir) : NULL;
    scope->everything = everything;
    scope->patterns = pattern_set_new();
    scope->rules = g_array_new(FALSE, FALSE, sizeof(ScopeRule));
    pthread_mutex_init(&scope->lock, NULL);
    scope->tagged = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    scope->made = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    scope->kept = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return scope;
}

void scope_free(Scope *scope)
{
    for (guint i = 0; i < scope->rules->len; i++)
        g_free(g_array_index(scope->rules, ScopeRule, i).path);
    g_array_unref(scope->rules);
    pattern_set_free(scope->patterns);
    g_hash_table_unref(scope->tagged);
    g_hash_table_unref(scope->made);
    g_hash_table_unref(scope->kept);
    g_free(scope->workspace);
    g_free(scope->git_dir);
    g_free(scope->common_dir);
    g_free(scope);
}

void scope_add_rule(Scope *scope, const char *value, bool saved)
{
    ScopeRule rule = {*value == '/' ? g_strdup(value) : NULL, saved};

    g_array_append_val(scope->rules, rule);
    if (!rule.path)
        pattern_set_add(scope->patterns, value, BUILT_IN + scope->rules->len, false);
}

/* What follows the workspace's git directory in the path, or NULL. */
static const char *in_own_git_dir(const Scope *scope, const char *path)
{
    const char *rest = scope->git_dir ? path_below(path, scope->git_dir) : NULL;

    if (!rest && scope->common_dir)
        rest = path_below(path, scope->common_dir);
    return rest;
}

/* Whether the path is or lies in `part`, such as "/logs", of a git directory of any name. */
static bool is_in_part(const char *path, const char *part)
{
    for (const char *at = path; (at = strstr(at, part)); at++) {
        g_autofree char *dir = g_strndup(path, (size_t)(at - path));

        if (path_below(at, part) && path_type(dir, "objects") && path_type(dir, "HEAD"))
            return true;
    }
    return false;
}

static ScopeKind kind_in_git(const Scope *scope, const char *path, mode_t type,
                             const PolicySight *sight)
{
    const char *rest = in_own_git_dir(scope, path);

    /* Only wsfs's own locks are surely stale when undo finds them. */
    if (g_str_has_suffix(path, ".lock"))
        return scope->everything ? SCOPE_FILE : SCOPE_NONE;
    if (rest && !S_ISDIR(type) && g_str_has_prefix(rest, "refs/") && !git_state_is_name(rest))
        return SCOPE_FILE;
    for (size_t i = 0; rest && i < G_N_ELEMENTS(git_names); i++)
        if (fnmatch(git_names[i].pattern, rest, 0) == 0)
            return git_names[i].kind == SCOPE_REFS && S_ISDIR(type) ? SCOPE_NONE
                                                                    : git_names[i].kind;
    return sight->cache == POLICY_CACHE_PRESENT || is_in_part(path, "/logs") ? SCOPE_ADDITIVE
                                                                             : SCOPE_FILE;
}

typedef struct {
    unsigned rank;
    size_t top; /* G_MAXSIZE for what is not worth a word */
} Match;

static void consider(Match *best, unsigned rank, size_t top)
{
    if (rank > best->rank)
        *best = (Match){rank, top};
}

/* The strongest rule or built-in name that covers the path. `start` is where its tree begins. */
static Match match_rules(const Scope *scope, const char *path, const char *start, bool is_dir)
{
    PatternCursor cursor = {0};
    Match best = {0};
    Name name;

    if (start != path)
        pattern_cursor_start(&cursor, scope->patterns);
    for (const char *rest = start; name_next(&rest, &name);) {
        bool is_bytecode = name_is(name, "__pycache__");

        if ((*rest || is_dir) && (is_bytecode || name_is(name, "node_modules")))
            consider(&best, BUILT_IN, is_bytecode ? G_MAXSIZE : (size_t)(rest - path));
        if (scope->rules->len > 0)
            consider(&best, pattern_cursor_step(&cursor, name, *rest || is_dir),
                     (size_t)(rest - path));
    }
    pattern_cursor_clear(&cursor);
    for (guint i = 0; i < scope->rules->len; i++) {
        const char *dir = g_array_index(scope->rules, ScopeRule, i).path;

        if (dir && path_below(path, dir))
            consider(&best, BUILT_IN + 1 + i, strlen(dir));
    }
    return best;
}

static bool has_tag(const Scope *scope, const char *dir)
{
    void *tagged = NULL;

    if (g_hash_table_lookup_extended(scope->made, dir, NULL, &tagged))
        return tagged != NULL;
    for (const char *const *tag = tags; *tag; tag++)
        if (S_ISREG(path_type(dir, *tag)))
            return true;
    return false;
}

/*
 * The length of the tagged directory that is or holds the first `length` bytes of the path, or 0.
 * An answer stays: `rm -r` takes the tag away before the rest. The workspace itself never counts.
 */
static size_t find_tagged(Scope *scope, const char *path, size_t length, size_t floor)
{
    g_autofree char *dir = g_strndup(path, length);
    size_t known = length;
    void *found = NULL;

    HOLD(&scope->lock);
    while (known > floor && !g_hash_table_lookup_extended(scope->tagged, dir, NULL, &found))
        dir[known = (size_t)(strrchr(dir, '/') - dir)] = '\0';
    if (g_hash_table_size(scope->tagged) > MOST_DIRECTORIES)
        g_hash_table_remove_all(scope->tagged);
    while (known < length) {
        dir[known] = '/';
        known += strlen(dir + known);
        if (!found && has_tag(scope, dir))
            found = GSIZE_TO_POINTER(known);
        g_hash_table_insert(scope->tagged, g_strdup(dir), found);
    }
    return GPOINTER_TO_SIZE(found);
}

static bool is_tag(const char *path)
{
    return g_strv_contains(tags, strrchr(path, '/') + 1);
}

/* Whether a kept directory of at least `top` bytes is or holds the path. */
static bool is_kept(Scope *scope, const char *path, size_t top)
{
    HOLD(&scope->lock);
    g_autofree char *dir = g_hash_table_size(scope->kept) > 0 ? g_strdup(path) : NULL;

    for (; dir && *dir && strlen(dir) >= top; *strrchr(dir, '/') = '\0')
        if (g_hash_table_contains(scope->kept, dir))
            return true;
    return false;
}

/* The directory in which `path` is a tag, if the run has made that; else NULL. */
static char *own_dir_of_tag(Scope *scope, const char *path)
{
    if (!is_tag(path))
        return NULL;

    g_autofree char *dir = g_path_get_dirname(path);
    HOLD(&scope->lock);
    return g_hash_table_contains(scope->made, dir) ? g_steal_pointer(&dir) : NULL;
}

static bool excludes(const Scope *scope, Match match)
{
    return match.rank > BUILT_IN
               ? !g_array_index(scope->rules, ScopeRule, match.rank - BUILT_IN - 1).saved
               : match.rank == BUILT_IN;
}

ScopeKind scope_of(Scope *scope, const char *path, mode_t type, const PolicySight *sight,
                   size_t *top)
{
    bool inside = path_below(path, scope->workspace) != NULL;
    size_t floor = inside ? strlen(scope->workspace) : 0;

    if (sight->source == POLICY_FROM_HOME)
        return SCOPE_NONE;
    if (scope->everything || (sight->in_git_dir && in_own_git_dir(scope, path)))
        return sight->in_git_dir ? kind_in_git(scope, path, type, sight) : SCOPE_FILE;

    Match match = match_rules(scope, path, path + floor, S_ISDIR(type));
    /* An agent's sessions and login must not go back in time with the project. */
    if (match.rank <= BUILT_IN && !inside && sight->rule->source == RULE_FROM_PROFILE)
        match = (Match){BUILT_IN, 0};
    if (match.rank == 0) {
        g_autofree char *own = own_dir_of_tag(scope, path);
        size_t length = S_ISDIR(type) ? strlen(path) : (size_t)(strrchr(path, '/') - path);

        match.top = own ? strlen(own) : find_tagged(scope, path, length, floor);
        match.rank = match.top > 0 ? BUILT_IN : 0;
    }
    *top = match.top;
    if (match.top == G_MAXSIZE)
        return SCOPE_NONE;
    if (excludes(scope, match) && !is_kept(scope, path, match.top))
        return SCOPE_EXCLUDED;
    if (sight->in_git_dir)
        return kind_in_git(scope, path, type, sight);
    /* A grant can hold a bare repository, whose objects others may have come to need. */
    return !inside && (is_in_part(path, "/objects") || is_in_part(path, "/logs")) ? SCOPE_ADDITIVE
                                                                                  : SCOPE_FILE;
}

static gboolean is_below(void *path, void *value G_GNUC_UNUSED, void *dir)
{
    return path_below(path, dir) != NULL;
}

static void keep(Scope *scope, char *dir)
{
    HOLD(&scope->lock);
    if (g_hash_table_size(scope->kept) > MOST_DIRECTORIES)
        g_hash_table_remove_all(scope->kept);
    g_hash_table_add(scope->kept, dir);
}

void scope_note(Scope *scope, const char *path, mode_t type, ScopeKind kind,
                const ScopeKind *source)
{
    char *tagged = S_ISREG(type) ? own_dir_of_tag(scope, path) : NULL;
    bool moved = source != NULL;

    if (S_ISREG(type) && kind == SCOPE_FILE && !tagged && is_tag(path))
        keep(scope, g_path_get_dirname(path));
    if (S_ISDIR(type) && kind == SCOPE_EXCLUDED && moved && *source == SCOPE_FILE)
        keep(scope, g_strdup(path));
    if (!tagged && !S_ISDIR(type))
        return;

    HOLD(&scope->lock);
    if ((moved && !tagged) || g_hash_table_size(scope->made) > MOST_DIRECTORIES) {
        g_hash_table_remove_all(scope->made);
        g_hash_table_remove_all(scope->tagged);
    }
    if (tagged) {
        g_hash_table_foreach_remove(scope->tagged, is_below, tagged);
        g_hash_table_insert(scope->made, tagged, GINT_TO_POINTER(true));
    } else if (!moved) {
        g_hash_table_remove(scope->tagged, path);
        g_hash_table_remove(scope->kept, path);
        g_hash_table_insert(scope->made, g_strdup(path), NULL);
    }
}

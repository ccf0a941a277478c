#include "policy/git/hidden.h"

#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/format/secrets.h"

/* The host's git writes the whole text to the lock first. */
static const char *const config_names[] = {"config", "config.lock", "config.worktree",
                                           "config.worktree.lock"};

bool git_hidden_is_config(const GitDiscovery *git, const char *path)
{
    const GPtrArray *repos = git->first->repos;

    if (git->site.lifted.has[GUARD_GIT_SECRETS])
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(config_names); i++)
        if (git_is_named(path, config_names[i]) && git_path_find(&git->site, path, false).rest)
            return true;
    for (unsigned i = 0; i < repos->len; i++) {
        const GPtrArray *configs = ((const GitRepo *)repos->pdata[i])->configs;

        for (unsigned j = 0; j < configs->len; j++)
            if (g_str_has_prefix(path, configs->pdata[j])) {
                const char *rest = path + strlen(configs->pdata[j]);

                if (!*rest || g_str_equal(rest, ".lock"))
                    return true;
            }
    }
    return false;
}

GBytes *git_hidden_drop_secrets(GBytes *config)
{
    g_autoptr(GString) text = git_text_of(config);
    g_autofree char *kept = git_config_without_secrets(text->str);

    return g_str_equal(kept, text->str) ? NULL : g_bytes_new(kept, strlen(kept));
}

struct GitHidden {
    const GitSite *site;

    /* The last answer, since git looks at its index several times in each command. */
    GMutex lock;
    const Table *table;
    char *path;
    GBytes *stored, *shown;
};

static bool may_hide_in_workspace(const GitSite *site, const Rule *rule)
{
    RuleAnchor anchor = rule_anchor(rule->value);

    if (anchor != ANCHOR_ROOT && anchor != ANCHOR_HOME)
        return true;

    g_autofree char *path = anchor == ANCHOR_HOME ? g_strconcat(site->home, rule->value + 1, NULL)
                                                  : g_strdup(rule->value);
    g_autofree char *real = path_resolve("/", path);
    return path_below(real, site->workspace) || (site->link && path_below(path, site->link));
}

GitHidden *git_hidden_new(const GitSite *site, const GPtrArray *rules)
{
    for (unsigned i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        if (rule->verb == RULE_HIDE && rule->source != RULE_FROM_WSFS &&
            may_hide_in_workspace(site, rule))
            return g_memdup2(&(GitHidden){.site = site}, sizeof(GitHidden));
    }
    return NULL;
}

static void forget(GitHidden *hidden)
{
    g_clear_pointer(&hidden->path, g_free);
    g_clear_pointer(&hidden->stored, g_bytes_unref);
    g_clear_pointer(&hidden->shown, g_bytes_unref);
}

void git_hidden_free(GitHidden *hidden)
{
    forget(hidden);
    g_free(hidden);
}

/* An index that is not validated would reach the host with the bits. */
bool git_hidden_is_index(const GitHidden *hidden, const char *path)
{
    if (!hidden || !g_str_has_suffix(path, "/index"))
        return false;

    GitPath at = git_path_find(hidden->site, path, false);
    return (at.role == GIT_INDEX || at.role == GIT_INDEX_OR_REF) &&
           (at.own || !hidden->site->lifted.has[GUARD_NESTED_REPOS]);
}

static char *checkout_of(const GitSite *site, const char *git_dir)
{
    if (g_strcmp0(git_dir, site->git_dir) == 0)
        return g_strdup(site->workspace);
    if (git_is_named(git_dir, ".git"))
        return g_path_get_dirname(git_dir);

    g_autofree char *dot_git = git_pointer_follow(git_dir, "gitdir", "");
    return dot_git ? g_path_get_dirname(dot_git) : git_config_worktree(git_dir);
}

bool git_hidden_misses_index(const GitHidden *hidden)
{
    const char *git_dir = hidden->site->git_dir;
    g_autoptr(GBytes) index = git_dir ? git_file_follow(git_dir, "index", GIT_FILE_LIMIT) : NULL;
    g_autoptr(GString) base = g_string_new(NULL);

    if (index)
        git_index_allow(&(GitIndex){index, git_hash_of_repository(git_dir), .base = base}, NULL);
    return base->len > 0;
}

typedef struct {
    const Table *table;
    const char *top;
    GHashTable *marked; /* gets the names, or NULL */
} Marking;

static bool is_hidden(const char *name, void *data)
{
    const Marking *marking = data;
    g_autofree char *path = g_strconcat(marking->top, "/", name, NULL);
    g_auto(Match) match;

    table_walk(marking->table, path, false, &match);
    if (match.access != POLICY_HIDDEN || match.rule->verb != RULE_HIDE)
        return false;
    if (marking->marked)
        g_hash_table_add(marking->marked, g_strdup(name));
    return true;
}

static GBytes *mark(const GitSite *site, const Table *table, const char *git_dir, GBytes *index,
                    GHashTable *marked)
{
    g_autofree char *top = index ? checkout_of(site, git_dir) : NULL;

    if (!top)
        return NULL;
    return git_index_set_skipped(index, git_hash_of_repository(git_dir), true, is_hidden,
                                 &(Marking){table, top, marked});
}

GBytes *git_hidden_show(GitHidden *hidden, const Table *table, const char *path, GBytes *stored)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&hidden->lock);
    g_autofree char *git_dir = g_path_get_dirname(path);

    if (!stored)
        return NULL;
    if (hidden->table != table || g_strcmp0(hidden->path, path) != 0 ||
        !g_bytes_equal(hidden->stored, stored)) {
        forget(hidden);
        hidden->table = table;
        hidden->path = g_strdup(path);
        hidden->stored = g_bytes_ref(stored);
        hidden->shown = mark(hidden->site, table, git_dir, stored, NULL);
    }
    return hidden->shown ? g_bytes_ref(hidden->shown) : NULL;
}

static bool is_among(const char *name, void *marked)
{
    return g_hash_table_contains(marked, name);
}

/* A bit that the host's index has by itself stays. */
GBytes *git_hidden_restore(const GitHidden *hidden, const Table *table, const char *path,
                           GBytes *written)
{
    g_autoptr(GHashTable) marked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autofree char *git_dir = g_path_get_dirname(path);
    g_autoptr(GBytes) stored = git_file_read(path, POLICY_INDEX_LIMIT);
    g_autoptr(GBytes) shown = mark(hidden->site, table, git_dir, stored, marked);

    return shown ? git_index_set_skipped(written, git_hash_of_repository(git_dir), false, is_among,
                                         marked)
                 : NULL;
}

#include "policy/git/facts.h"

#include <limits.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/git/file.h"
#include "policy/git/format/config.h"
#include "policy/git/repo.h"

/*
 * A reading is used unchecked for a moment, so that a burst of changes shares its stat calls.
 * That gives nothing away: a write in that time might as well have come before the host's change.
 */
#define TRUSTED_US 3000
#define REREAD_US G_USEC_PER_SEC /* for what a stat of the files cannot show */
#define WARY_US G_USEC_PER_SEC
#define MAX_DIRECTORIES 2048

struct GitFacts {
    GMutex lock; /* over all below */
    GitReader reader;
    GitRepo *user;
    GHashTable *repos;  /* directory to GitRepo */
    GPtrArray *modules; /* of GitRepo: the submodules that name files, which may be anywhere */
    bool modules_shut;  /* a mode may keep some from being found */
    gint64 modules_until;
    gint64 wary_until;
};

bool git_guard_is_lifted(GitGuardId guard, GuardSet lifted)
{
    return (guard == GIT_GUARD_HOOKS && (lifted & GUARD_GIT_HOOKS)) ||
           (guard == GIT_GUARD_CONFIG && (lifted & GUARD_GIT_CONFIG)) ||
           (guard == GIT_GUARD_NESTED && (lifted & GUARD_NESTED_REPOS));
}

static bool still_holds(const GitFacts *facts, GitRepo *repo, gint64 now)
{
    /* The run itself can end these states, and act within that moment. */
    if (repo->shut || repo->blind)
        return false;
    if (now - repo->checked_at < TRUSTED_US && now > facts->wary_until)
        return true;
    repo->checked_at = now;
    return now - repo->read_at < REREAD_US && git_repo_is_current(repo);
}

/*
 * The name that `dir` must hold to count as a bare repository, or NULL. Within the workspace such a
 * layout is ordinary content, a test's fixture say, unless checkouts depend on it.
 */
static const char *sign_of_bare(const GitSite *site, const char *dir)
{
    GitPlace place = git_place_find(site, dir, true);

    if (place.role != GIT_OUTSIDE)
        return place.in_module ? "HEAD" : NULL;
    if (path_below(site->workspace, dir))
        return site->git_dir ? NULL : "HEAD";
    return path_below(dir, site->workspace) ? "worktrees" : "HEAD";
}

static const GitRepo *repo_at(GitFacts *facts, const char *dir, gint64 now)
{
    GitRepo *repo = g_hash_table_lookup(facts->repos, dir);

    if (repo && still_holds(facts, repo, now))
        return repo;
    if (g_hash_table_size(facts->repos) >= MAX_DIRECTORIES)
        g_hash_table_remove_all(facts->repos);
    repo = git_repo_read_at(&facts->reader, dir, sign_of_bare(facts->reader.site, dir));
    g_hash_table_insert(facts->repos, g_strdup(dir), repo);
    return repo;
}

/* `dir` lies below a modules/, and `usual_top` is where a submodule of that name would be. */
static void find_modules(GitFacts *facts, const char *dir, const char *usual_top)
{
    static const char *const bulky[] = {"objects", "refs", "logs", "lfs", NULL};
    bool is_git_dir = git_file_type(dir, "config") == S_IFREG;
    g_autofree char *top = is_git_dir ? git_config_worktree(dir) : NULL;
    g_autoptr(GDir) listing = g_dir_open(dir, 0, NULL);

    facts->modules_shut |= git_path_is_shut(dir, S_IRUSR | S_IXUSR);
    if (!top)
        top = g_strdup(usual_top);
    if (is_git_dir) {
        g_autoptr(GitRepo) repo = git_repo_read_pair(&facts->reader, top, dir);

        if (repo->targets->len > 0 || repo->blind)
            g_ptr_array_add(facts->modules, g_steal_pointer(&repo));
    }
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if ((is_git_dir && g_strv_contains(bulky, name)) || git_file_type(dir, name) != S_IFDIR)
            continue;

        bool inner = is_git_dir && g_str_equal(name, "modules");
        g_autofree char *below = g_build_filename(dir, name, NULL);
        g_autofree char *below_top = g_build_filename(top, inner ? NULL : name, NULL);
        find_modules(facts, below, below_top);
    }
}

/* There may be hundreds, so they are read at the first change and then once a second at most. */
static void refresh_modules(GitFacts *facts, gint64 now)
{
    const GitSite *site = facts->reader.site;

    if (!site->git_dir || facts->reader.starting || now < facts->modules_until)
        return;

    g_autofree char *modules = g_build_filename(site->git_dir, "modules", NULL);
    g_ptr_array_set_size(facts->modules, 0);
    facts->modules_shut = false;
    find_modules(facts, modules, site->workspace);
    if (!facts->modules_shut)
        facts->modules_until = g_get_monotonic_time() + REREAD_US;
}

static bool is_nested_sibling(const GitSite *site, const GitRepo *repo)
{
    const char *rest = repo->top ? path_below(repo->top, site->workspace) : NULL;

    return rest && *rest && g_strcmp0(repo->common_dir, site->common_dir) == 0;
}

static void consult(const GitSite *site, const GitRepo *repo, const char *path, GitFindings *found)
{
    for (unsigned i = 0; i < repo->targets->len; i++) {
        const GitTarget *target = &g_array_index(repo->targets, GitTarget, i);

        if (!target->on_the_way && path_below(path, target->path))
            found->inside = found->inside ? MIN(found->inside, target->guard) : target->guard;
        else if (path_below(target->path, path))
            found->above = target->guard;
    }
    if (is_nested_sibling(site, repo))
        found->inside = GIT_GUARD_WORKTREES;
    found->blind |= repo->blind;

    const char *rest = repo->common_dir ? path_below(path, repo->common_dir) : NULL;
    if (!rest || (repo->top && path_below(site->workspace, repo->common_dir)))
        return;
    if (!found->rests)
        found->rests = g_ptr_array_new();
    g_ptr_array_add(found->rests, (void *)rest);
}

GitFindings git_facts_survey(GitFacts *facts, const char *path, bool is_dir)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&facts->lock);
    const GitSite *site = facts->reader.site;
    gint64 now = g_get_monotonic_time();
    GitFindings found = {0};
    char dir[PATH_MAX];

    if (!still_holds(facts, facts->user, now)) {
        git_repo_free(facts->user);
        facts->user = git_repo_read_user(&facts->reader);
    }
    consult(site, facts->user, path, &found);
    refresh_modules(facts, now);
    for (unsigned i = 0; i < facts->modules->len; i++)
        consult(site, facts->modules->pdata[i], path, &found);
    found.blind |= facts->modules_shut;
    if (!path_below(path, site->workspace)) {
        const GitRepo *repo = repo_at(facts, site->workspace, now);

        consult(site, repo, path, &found);
        found.blind |= repo->shut;
    }

    /* Git cannot work in a directory whose path is longer than this buffer. */
    size_t length = g_strlcpy(dir, path, sizeof dir);
    for (char *slash = strchr(dir + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';

        const GitRepo *repo = repo_at(facts, dir, now);
        consult(site, repo, path, &found);
        found.blind |= repo->shut;
        *slash = '/';
    }
    if (is_dir && length < sizeof dir)
        consult(site, repo_at(facts, dir, now), path, &found);
    return found;
}

bool git_facts_reach_out(GitFacts *facts, const char *top, const char *git_dir)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&facts->lock);
    g_autoptr(GitRepo) repo = git_repo_read_pair(&facts->reader, top, git_dir);
    struct stat st;

    for (unsigned i = 0; i < repo->targets->len; i++) {
        const GitTarget *target = &g_array_index(repo->targets, GitTarget, i);

        if (!target->by_default || lstat(target->path, &st) == 0)
            return true;
    }
    return repo->blind;
}

void git_facts_expect_change(GitFacts *facts)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&facts->lock);

    facts->wary_until = g_get_monotonic_time() + WARY_US;
}

void git_facts_list_read(GitFacts *facts, GPtrArray *paths)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&facts->lock);
    GHashTableIter iterator;
    void *path;

    g_hash_table_iter_init(&iterator, facts->reader.known);
    while (g_hash_table_iter_next(&iterator, &path, NULL))
        g_ptr_array_add(paths, g_strdup(path));
}

static void list_targets(const GitRepo *repo, GitGuardId guard, GPtrArray *paths)
{
    for (unsigned i = 0; i < repo->targets->len; i++) {
        const GitTarget *target = &g_array_index(repo->targets, GitTarget, i);

        if (target->guard == guard && !target->on_the_way && !target->template &&
            !g_ptr_array_find_with_equal_func(paths, target->path, g_str_equal, NULL))
            g_ptr_array_add(paths, g_strdup(target->path));
    }
}

void git_facts_list_obeyed(GitFacts *facts, GPtrArray *paths)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&facts->lock);
    const GitRepo *own = g_hash_table_lookup(facts->repos, facts->reader.site->workspace);

    if (!own || !own->git_dir)
        return;
    list_targets(facts->user, GIT_GUARD_HOOKS, paths);
    list_targets(own, GIT_GUARD_HOOKS, paths);
    list_targets(own, GIT_GUARD_CONFIG, paths);
}

GitFacts *git_facts_new(const GitSite *site, GuardSet lifted)
{
    GitFacts *facts = g_new0(GitFacts, 1);
    GHashTable *known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    g_mutex_init(&facts->lock);
    facts->reader = (GitReader){.site = site, .lifted = lifted, .known = known, .starting = true};
    facts->repos =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)git_repo_free);
    facts->modules = g_ptr_array_new_with_free_func((GDestroyNotify)git_repo_free);
    facts->user = git_repo_read_user(&facts->reader);

    GitFindings found = git_facts_survey(facts, site->workspace, true);
    git_findings_clear(&found);
    facts->reader.starting = false;
    return facts;
}

void git_facts_free(GitFacts *facts)
{
    git_repo_free(facts->user);
    g_ptr_array_unref(facts->modules);
    g_hash_table_unref(facts->repos);
    g_hash_table_unref(facts->reader.known);
    g_mutex_clear(&facts->lock);
    g_free(facts);
}

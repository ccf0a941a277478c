#include "policy/git/discovery.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "policy/base/open.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

#define CACHE_LIMIT 4096

/*
 * A snapshot is used unchecked for a moment, so that a burst of changes shares its stat calls. That
 * gives nothing away: a write in that time might as well have come before the host's change. A new
 * one takes a look at every ancestor, so the moment grows with the depth: it is 3 ms for ordinary
 * paths, and a tenth of a second at depth 1,000.
 */
static gint64 oldest_usable(const char *dir)
{
    gint64 depth = 0;

    for (; *dir; dir++)
        depth += *dir == '/';
    return g_get_monotonic_time() - 3000 - MAX(depth - 16, 0) * 100;
}

static void snapshot_clear(void *data)
{
    GitSnapshot *snapshot = data;

    g_ptr_array_unref(snapshot->repos);
    g_ptr_array_unref(snapshot->git_dirs);
    g_free(snapshot->closed);
}

void git_snapshot_unref(void *snapshot)
{
    g_atomic_rc_box_release_full(snapshot, snapshot_clear);
}

/* Such a repository is not guarded: it could have been given anything before it had a HEAD. */
static bool was_made(const GitDiscovery *git, const char *dir)
{
    g_autofree char *identity = g_hash_table_size(git->made) ? git_dir_identity(dir) : NULL;

    return identity && g_hash_table_contains(git->made, identity);
}

static void add_repo(const GitDiscovery *git, GitSnapshot *snapshot, GitRepo *repo)
{
    const GitSite *site = &git->site;
    const char *inside = repo->top ? path_below(repo->top, site->workspace) : NULL;

    g_ptr_array_add(snapshot->repos, g_atomic_rc_box_acquire(repo));
    if (repo->common_dir && !(repo->top && path_below(site->workspace, repo->common_dir)) &&
        !was_made(git, repo->common_dir))
        g_ptr_array_add(snapshot->git_dirs, repo->common_dir);
    snapshot->unreadable = snapshot->unreadable ?: repo->unreadable;
    snapshot->in_sibling |= inside && *inside && site->common_dir &&
                            g_strcmp0(repo->common_dir, site->common_dir) == 0 &&
                            (!repo->git_dir || (path_type(repo->git_dir, "") &&
                                                !git_owned_has(site->owned, repo->git_dir)));
    snapshot->transient |= repo->unreadable || (repo->top && !repo->git_dir);
}

/* A copy of `outer` to add to, or an empty snapshot. */
static GitSnapshot *snapshot_new(const GitSnapshot *outer)
{
    GitSnapshot *snapshot = g_atomic_rc_box_new(GitSnapshot);

    *snapshot = outer ? *outer : (GitSnapshot){.taken_at = g_get_monotonic_time()};
    snapshot->repos = g_ptr_array_new_with_free_func(git_repo_unref);
    snapshot->git_dirs = outer ? g_ptr_array_copy(outer->git_dirs, NULL, NULL) : g_ptr_array_new();
    snapshot->closed = g_strdup(snapshot->closed);
    for (unsigned i = 0; outer && i < outer->repos->len; i++)
        g_ptr_array_add(snapshot->repos, g_atomic_rc_box_acquire(outer->repos->pdata[i]));
    return snapshot;
}

static void remember(GHashTable *cache, const char *dir, void *value)
{
    if (g_hash_table_size(cache) >= CACHE_LIMIT)
        g_hash_table_remove_all(cache);
    g_hash_table_insert(cache, g_strdup(dir), value);
}

static GitRepo *repo_at(GitDiscovery *git, const char *dir, bool bare)
{
    GitRepo *repo = g_hash_table_lookup(git->repos, dir);

    if (repo && git_repo_is_current(repo))
        return repo;
    repo = *dir ? git_repo_read_at(&git->site, dir, bare) : git_repo_read_user(&git->site);
    remember(git->repos, dir, repo);
    return repo;
}

/*
 * The name that `dir` must hold to count as a bare repository, or NULL. Within the workspace such a
 * layout is ordinary content, a test's fixture say, unless checkouts depend on it.
 */
static const char *sign_of_bare(const GitSite *site, const char *dir)
{
    GitPath at = git_path_find(site, dir, true);

    /* A relative core.hooksPath counts from there too, whatever it holds. */
    if (at.role == GIT_ENTRY)
        return ".";
    if (at.role != GIT_OUTSIDE)
        return at.in_module ? "HEAD" : NULL;
    if (path_below(site->workspace, dir))
        return site->git_dir ? NULL : "HEAD";
    return path_below(dir, site->workspace) ? "worktrees" : "HEAD";
}

/* Moves *fd, unless that is closed, from the parent of `dir` to `dir`: no long path is walked
 * again. */
static bool surely_adds_nothing(const GitSite *site, const char *dir, Fd *fd)
{
    g_auto(Fd) parent = *fd;
    const char *sign = sign_of_bare(site, dir);
    struct stat st;

    *fd = parent < 0 ? open_real(dir, O_PATH | O_DIRECTORY)
                     : open_beneath(parent, strrchr(dir, '/') + 1, O_PATH | O_DIRECTORY, 0);
    if (*fd < 0)
        return *fd == -ENOENT;
    return sys(fstatat(*fd, ".git", &st, AT_SYMLINK_NOFOLLOW)) == -ENOENT &&
           (!sign || sys(fstatat(*fd, sign, &st, AT_SYMLINK_NOFOLLOW)) == -ENOENT);
}

/* Takes over `outer`, and returns it or a copy with what `dir` itself adds. */
static GitSnapshot *extend(GitDiscovery *git, GitSnapshot *outer, const char *dir)
{
    bool checkout = path_type(dir, ".git");
    bool closed = !checkout && errno == EACCES && !outer->closed && git_mode_denies(dir, S_IXUSR);
    const char *sign = checkout ? NULL : sign_of_bare(&git->site, dir);

    if (!checkout && !closed &&
        !(sign && path_type(dir, sign) && (*sign == '.' || git_is_repository(dir))))
        return outer;

    GitSnapshot *snapshot = snapshot_new(outer);
    git_snapshot_unref(outer);
    if (closed) {
        snapshot->closed = g_strdup(dir);
        snapshot->transient = true;
    } else {
        add_repo(git, snapshot, repo_at(git, dir, !checkout));
    }
    return snapshot;
}

/* `dir` lies below a modules/, and `usual_top` is where a submodule of that name would be. */
static void find_modules(GitDiscovery *git, const char *dir, const char *usual_top)
{
    static const char *const bulky[] = {"objects", "refs", "logs", "lfs", NULL};
    bool is_git_dir = path_type(dir, "config") == S_IFREG;
    g_autofree char *top = is_git_dir ? git_config_worktree(dir) : NULL;
    g_autoptr(GDir) listing = g_dir_open(dir, 0, NULL);

    git->modules_closed |= git_mode_denies(dir, S_IRUSR | S_IXUSR);
    if (!top)
        top = g_strdup(usual_top);
    if (is_git_dir) {
        g_autoptr(GitRepo) repo = git_repo_read_pair(&git->site, top, dir);

        if (repo->targets->len > 0 || repo->unreadable)
            g_ptr_array_add(git->modules, g_steal_pointer(&repo));
    }
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if ((is_git_dir && g_strv_contains(bulky, name)) || path_type(dir, name) != S_IFDIR)
            continue;

        bool inner = is_git_dir && g_str_equal(name, "modules");
        g_autofree char *below = g_build_filename(dir, name, NULL);
        g_autofree char *below_top = g_build_filename(top, inner ? NULL : name, NULL);
        find_modules(git, below, below_top);
    }
}

/* There may be hundreds, so they are read at the first change and then once a second at most. */
static void add_modules(GitDiscovery *git, GitSnapshot *snapshot)
{
    if (g_get_monotonic_time() >= git->modules_expire) {
        g_autofree char *modules = g_build_filename(git->site.git_dir, "modules", NULL);

        g_ptr_array_set_size(git->modules, 0);
        git->modules_closed = false;
        find_modules(git, modules, git->site.workspace);
        git->modules_expire = git->modules_closed ? 0 : g_get_monotonic_time() + G_USEC_PER_SEC;
    }
    for (unsigned i = 0; i < git->modules->len; i++)
        add_repo(git, snapshot, git->modules->pdata[i]);
    if (git->modules_closed) {
        snapshot->unreadable = "cannot list the git directories of all submodules";
        snapshot->transient = true;
    }
}

/* The user's config, the workspace's repository and its submodules can name a path anywhere. */
static GitSnapshot *snapshot_of_root(GitDiscovery *git)
{
    GitSnapshot *snapshot = snapshot_new(NULL);

    add_repo(git, snapshot, repo_at(git, "", false));
    if (git->site.git_dir && git->first)
        add_modules(git, snapshot);
    return extend(git, snapshot, git->site.workspace);
}

/* `dir` is "" for the root, and is changed only for the time of the call. */
static GitSnapshot *snapshot_of(GitDiscovery *git, char *dir, gint64 oldest, Fd *fd)
{
    GitSnapshot *snapshot = g_hash_table_lookup(git->snapshots, dir);
    char *slash = strrchr(dir, '/');

    if (snapshot && snapshot->taken_at >= oldest)
        return g_atomic_rc_box_acquire(snapshot);
    if (slash) {
        *slash = '\0';
        snapshot = snapshot_of(git, dir, oldest, fd);
        *slash = '/';
        if (!surely_adds_nothing(&git->site, dir, fd) && !g_str_equal(dir, git->site.workspace))
            snapshot = extend(git, snapshot, dir);
    } else {
        snapshot = snapshot_of_root(git);
    }
    if (!snapshot->transient)
        remember(git->snapshots, dir, g_atomic_rc_box_acquire(snapshot));
    return snapshot;
}

GitSnapshot *git_discovery_snapshot(GitDiscovery *git, const char *path, bool is_dir)
{
    char dir[PATH_MAX]; /* git cannot work in a directory whose path is longer */

    if (g_strlcpy(dir, path, sizeof dir) >= sizeof dir || !is_dir || !dir[1])
        *strrchr(dir, '/') = '\0';

    gint64 oldest = oldest_usable(dir);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&git->lock);
    g_auto(Fd) fd = -1;
    return snapshot_of(git, dir, oldest, &fd);
}

bool git_discovery_was_made(GitDiscovery *git, const char *git_dir)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&git->lock);

    return was_made(git, git_dir);
}

static void note_made(GitDiscovery *git, const char *dir, bool made)
{
    g_autofree char *identity = git_dir_identity(dir);

    if (identity && made)
        g_hash_table_add(git->made, g_steal_pointer(&identity));
    else if (identity)
        g_hash_table_remove(git->made, identity);
}

/* A bare repository is the run's own from when the run gives it a HEAD until it takes that away. */
static void note_head(GitDiscovery *git, const char *path, bool made)
{
    if (!git_is_named(path, "HEAD") || git_path_find(&git->site, path, false).role != GIT_OUTSIDE)
        return;

    g_autofree char *dir = g_path_get_dirname(path);
    note_made(git, dir, made);
}

static bool makes_repository(const char *path)
{
    return path && (git_is_named(path, ".git") || git_is_named(path, "HEAD"));
}

/* Returns whether the change makes or removes a worktree's entry, or its `gitdir`. */
static bool note_entry(const GitSite *site, const PolicyChange *change)
{
    GitPath at = site->owned
                     ? git_path_find(site, change->to ?: change->path, S_ISDIR(change->type))
                     : (GitPath){0};
    g_autofree char *entry = git_path_entry(&at);

    if (!entry || (at.role != GIT_ENTRIES && at.role != GIT_ENTRY_POINTER))
        return false;
    git_owned_update(site->owned, entry, at.role == GIT_ENTRIES && change->op != POLICY_CREATE);
    return true;
}

void git_discovery_note(GitDiscovery *git, const PolicyChange *change)
{
    bool renames = change->op == POLICY_RENAME;

    if (!note_entry(&git->site, change) && !makes_repository(change->path) &&
        !makes_repository(change->to) && !(renames && S_ISDIR(change->type)))
        return;

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&git->lock);
    g_hash_table_remove_all(git->snapshots);
    if (S_ISDIR(change->type) && change->op == POLICY_CREATE && git_is_named(change->path, ".git"))
        note_made(git, change->path, true);
    if (S_ISREG(change->type) && change->op != POLICY_LINK)
        note_head(git, change->path, change->op == POLICY_CREATE);
    if (S_ISREG(change->type) && renames && change->to_was_free)
        note_head(git, change->to, true);
}

GitDiscovery *git_discovery_new(const GitSite *site)
{
    GitDiscovery *git = g_new0(GitDiscovery, 1);

    git->site = *site;
    g_mutex_init(&git->lock);
    git->snapshots = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, git_snapshot_unref);
    git->repos = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, git_repo_unref);
    git->made = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    git->leftovers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    git->modules = g_ptr_array_new_with_free_func(git_repo_unref);
    git->first = git_discovery_snapshot(git, site->workspace, true);
    /* They lack the submodules. */
    g_hash_table_remove_all(git->snapshots);
    return git;
}

void git_discovery_free(GitDiscovery *git)
{
    git_snapshot_unref(git->first);
    g_hash_table_unref(git->snapshots);
    g_hash_table_unref(git->repos);
    g_hash_table_unref(git->made);
    g_hash_table_unref(git->leftovers);
    g_ptr_array_unref(git->modules);
    g_mutex_clear(&git->lock);
    g_clear_pointer(&git->site.owned, git_owned_free);
    g_strfreev(git->site.alternates);
    g_slist_free_full(git->site.native, g_free);
    g_free(git);
}

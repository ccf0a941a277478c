#include "policy/git/repo.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/git/file.h"
#include "policy/git/user.h"

#define SYSTEM_CONFIG "/etc/gitconfig"
#define CLOCK_TICK_US 20000 /* file times come from a clock that is up to this coarse */
#define HOOK_DEPTH 2        /* for dispatchers that run hooks/NAME.d/SCRIPT */
#define MAX_CONFIG_FILES 256

typedef struct {
    char *path;
    bool content; /* else only its identity and mode matter */
    struct stat st;
} Stamp;

typedef struct {
    GitReader *reader;
    GitRepo *repo;
    bool nested;
    bool in_user_config; /* reading the user's config on behalf of a repository */
    bool in_template;
    unsigned files;
} Reading;

static void stat_or_zero(const char *path, struct stat *st)
{
    if (lstat(path, st) < 0)
        *st = (struct stat){.st_ino = (ino_t)errno};
}

static gint64 changed_at(const struct stat *st)
{
    return (gint64)st->st_ctim.tv_sec * G_USEC_PER_SEC + st->st_ctim.tv_nsec / 1000;
}

/* Notes the state of `path`, before it is read, and returns its type. */
static mode_t stamp(GitRepo *repo, const char *path, bool content)
{
    Stamp noted = {.path = g_strdup(path)};

    stat_or_zero(path, &noted.st);
    noted.content = content || !S_ISDIR(noted.st.st_mode);
    if (noted.content && ABS(g_get_real_time() - changed_at(&noted.st)) < CLOCK_TICK_US)
        repo->unsettled = true;
    g_array_append_val(repo->stamps, noted);
    return noted.st.st_mode & S_IFMT;
}

bool git_repo_is_current(const GitRepo *repo)
{
    for (unsigned i = 0; i < repo->stamps->len; i++) {
        const Stamp *noted = &g_array_index(repo->stamps, Stamp, i);
        struct stat st;

        stat_or_zero(noted->path, &st);
        if (st.st_ino != noted->st.st_ino || st.st_mode != noted->st.st_mode)
            return false;
        if (noted->content && changed_at(&st) != changed_at(&noted->st))
            return false;
    }
    return !repo->unsettled;
}

/* After a failed read: what could not be read for want of anything but the file may be anything. */
static void note_failure(GitRepo *repo, const char *path)
{
    if (errno == EACCES)
        repo->blind |= git_path_is_shut(path, S_IRUSR);
    else if (errno != ENOENT && errno != ENOTDIR && errno != EINVAL && errno != ELOOP &&
             errno != ENAMETOOLONG)
        repo->blind = repo->unsettled = true;
}

static void note_known(const Reading *reading, const char *path)
{
    if (reading->reader->starting)
        g_hash_table_add(reading->reader->known, g_strdup(path));
}

static void add_target(Reading *reading, const char *path, GitGuardId guard, bool on_the_way)
{
    GuardSet lifted = reading->reader->lifted;
    GitGuardId blamed = reading->nested ? GIT_GUARD_NESTED : guard;

    if (git_guard_is_lifted(guard, lifted) || git_guard_is_lifted(blamed, lifted))
        return;
    GitTarget target = {g_strdup(path), blamed, on_the_way, reading->in_user_config,
                        reading->in_template};
    g_array_append_val(reading->repo->targets, target);
}

/* Resolves `path`, and keeps the way there from being changed. */
static char *follow(Reading *reading, const char *base, const char *path, GitGuardId guard)
{
    g_autoptr(GPtrArray) turns = g_ptr_array_new_with_free_func(g_free);
    char *end = git_path_resolve(base, path, turns);

    for (unsigned i = 0; i < turns->len; i++) {
        if (path_below(base, turns->pdata[i]))
            continue;
        stamp(reading->repo, turns->pdata[i], false);
        if (!reading->in_user_config || guard == GIT_GUARD_HOOKS)
            add_target(reading, turns->pdata[i], guard, true);
    }
    return end;
}

static void add_linked_hooks(Reading *reading, const char *dir, int depth)
{
    stamp(reading->repo, dir, true);

    DIR *listing = opendir(dir);
    if (!listing) {
        note_failure(reading->repo, dir);
        return;
    }
    note_known(reading, dir);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_type == DT_REG || entry->d_name[0] == '.')
            continue;

        g_autofree char *end = follow(reading, dir, entry->d_name, GIT_GUARD_HOOKS);
        if (!path_below(end, dir))
            add_target(reading, end, GIT_GUARD_HOOKS, false);
        if (stamp(reading->repo, end, false) == S_IFDIR && depth < HOOK_DEPTH)
            add_linked_hooks(reading, end, depth + 1);
        else if (git_path_is_shut(end, S_IRUSR))
            reading->repo->blind = true;
    }
    closedir(listing);
}

static void add_hooks(Reading *reading, const char *base, const char *path)
{
    const GitRepo *repo = reading->repo;
    g_autofree char *dir = follow(reading, base, path, GIT_GUARD_HOOKS);
    const char *in_common_dir = repo->common_dir ? path_below(dir, repo->common_dir) : NULL;

    if (path_below(base, dir) || path_below(reading->reader->site->workspace, dir)) {
        /* The whole checkout cannot be read-only. */
        for (const char *const *name = git_hook_names; *name; name++) {
            g_autofree char *hook = follow(reading, dir, *name, GIT_GUARD_HOOKS);
            add_target(reading, hook, GIT_GUARD_HOOKS, false);
        }
        return;
    }
    /* Husky's hooks, in .husky/_, only start their namesakes one level up. */
    if (g_str_has_suffix(dir, "/.husky/_"))
        *strrchr(dir, '/') = '\0';
    if (g_strcmp0(in_common_dir, "hooks") != 0)
        add_target(reading, dir, GIT_GUARD_HOOKS, false);
    add_linked_hooks(reading, dir, 1);
}

static void add_hooks_path(Reading *reading, const char *path)
{
    const GitRepo *repo = reading->repo;

    if (*path == '/') {
        if (!reading->in_user_config)
            add_hooks(reading, "/", path);
        return;
    }
    if (repo->top)
        add_hooks(reading, repo->top, path);
    /* The hooks of a push start in the git directory. */
    if (repo->git_dir && (!repo->top || !g_str_has_prefix(path, "..")))
        add_hooks(reading, repo->git_dir, path);
}

/* Guards a file that git reads, unless it is at `usual`, where its name guards it. */
static char *add_file(Reading *reading, const char *base, const char *path, const char *usual)
{
    char *end = follow(reading, base, path, GIT_GUARD_CONFIG);
    g_autofree char *lock = g_strconcat(end, ".lock", NULL);

    if (!reading->in_user_config && g_strcmp0(end, usual) != 0) {
        add_target(reading, end, GIT_GUARD_CONFIG, false);
        add_target(reading, lock, GIT_GUARD_CONFIG, false);
    }
    return end;
}

static GBytes *read_content(Reading *reading, const char *path)
{
    stamp(reading->repo, path, true);

    GBytes *content = git_file_read(path, GIT_FILE_LIMIT);
    if (content)
        note_known(reading, path);
    else
        note_failure(reading->repo, path);
    return content;
}

/* Every value counts, whatever its condition or what overrides it: either may change. */
static void add_config(Reading *reading, const char *path, bool usual, int depth)
{
    if (++reading->files > MAX_CONFIG_FILES)
        return;

    g_autofree char *dir = g_path_get_dirname(path);
    g_autofree char *end = add_file(reading, "/", path, usual ? path : NULL);
    g_autoptr(GBytes) content = read_content(reading, end);
    g_autoptr(GitConfig) config = git_config_parse(content);

    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);
        bool hooks = g_str_equal(setting->key, "core.hookspath");
        bool include = git_setting_is_include(setting) && depth < GIT_INCLUDE_DEPTH;
        /* A later run mounts what the user's config names. */
        bool mounted = !reading->repo->git_dir && git_setting_names_list(setting);
        /* New repositories, submodules too, get their hooks and config from there. */
        bool template = !reading->repo->git_dir && g_str_equal(setting->key, "init.templatedir");
        g_autofree char *named = hooks || include || mounted || template
                                     ? git_setting_path(setting, reading->reader->site->home)
                                     : NULL;

        if (named && hooks) {
            add_hooks_path(reading, named);
        } else if (named && include) {
            g_autofree char *file = g_build_filename(*named == '/' ? "/" : dir, named, NULL);
            add_config(reading, file, false, depth + 1);
        } else if (named && *named == '/' && template) {
            reading->in_template = true;
            add_hooks(reading, "/", named);
            reading->in_template = false;
        } else if (named && *named == '/') {
            g_free(add_file(reading, "/", named, NULL));
        }
    }
}

static void add_user_configs(Reading *reading)
{
    g_auto(GStrv) configs = git_user_configs(reading->reader->site->home);

    add_config(reading, SYSTEM_CONFIG, false, 0);
    for (char **path = configs; *path; path++)
        add_config(reading, *path, false, 0);
}

static void add_own_config(Reading *reading, const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);

    add_config(reading, path, true, 0);
}

/* The real path in the pointer file DIR/NAME, or NULL. */
static char *follow_pointer(Reading *reading, const char *dir, const char *name, const char *prefix)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    g_autoptr(GBytes) content = read_content(reading, path);
    g_autofree char *written = git_pointer_parse(content, prefix);

    return written ? follow(reading, dir, written, GIT_GUARD_POINTERS) : NULL;
}

static void read_git_dir(Reading *reading)
{
    const GitSite *site = reading->reader->site;
    GitRepo *repo = reading->repo;

    repo->common_dir = follow_pointer(reading, repo->git_dir, "commondir", "");
    if (repo->common_dir)
        add_own_config(reading, repo->git_dir, "config.worktree");
    else
        repo->common_dir = g_strdup(repo->git_dir);
    add_own_config(reading, repo->common_dir, "config");
    add_own_config(reading, repo->common_dir, "config.worktree");
    add_hooks(reading, repo->common_dir, "hooks");

    g_autofree char *attributes = g_build_filename(repo->common_dir, "info/attributes", NULL);
    g_free(add_file(reading, repo->common_dir, "info/attributes", attributes));
    if (repo->top && git_place_find(site, repo->common_dir, true).role == GIT_OUTSIDE)
        add_target(reading, repo->common_dir, GIT_GUARD_POINTERS, true);

    reading->in_user_config = true;
    add_user_configs(reading);
}

static void target_clear(void *target)
{
    g_free(((GitTarget *)target)->path);
}

static void stamp_clear(void *noted)
{
    g_free(((Stamp *)noted)->path);
}

static Reading start_reading(GitReader *reader)
{
    GitRepo *repo = g_new0(GitRepo, 1);

    repo->targets = g_array_new(FALSE, FALSE, sizeof(GitTarget));
    repo->stamps = g_array_new(FALSE, FALSE, sizeof(Stamp));
    g_array_set_clear_func(repo->targets, target_clear);
    g_array_set_clear_func(repo->stamps, stamp_clear);
    repo->read_at = repo->checked_at = g_get_monotonic_time();
    return (Reading){.reader = reader, .repo = repo};
}

static bool is_nested(const GitSite *site, const char *git_dir)
{
    const char *rest = site->common_dir ? path_below(git_dir, site->common_dir) : NULL;

    return !rest || g_str_has_prefix(rest, "modules/") || strstr(rest, "/modules/");
}

GitRepo *git_repo_read_at(GitReader *reader, const char *dir, const char *sign)
{
    Reading reading = start_reading(reader);
    GitRepo *repo = reading.repo;
    g_autofree char *dot_git = g_build_filename(dir, ".git", NULL);
    g_autofree char *sign_path = g_build_filename(dir, sign, NULL);
    mode_t type = stamp(repo, dot_git, false);

    repo->shut = !type && git_path_is_shut(dir, S_IXUSR);
    reading.nested = !reader->site->git_dir || !g_str_equal(dir, reader->site->workspace);
    if (type == S_IFREG)
        repo->git_dir = follow_pointer(&reading, dir, ".git", "gitdir: ");
    else if (type)
        repo->git_dir = follow(&reading, dir, ".git", GIT_GUARD_POINTERS);
    else if (sign && stamp(repo, sign_path, false) && git_is_repository(dir))
        repo->git_dir = g_strdup(dir);
    if (!repo->git_dir)
        return repo;
    repo->top = type ? g_strdup(dir) : NULL;
    reading.nested = is_nested(reader->site, repo->git_dir);
    read_git_dir(&reading);
    return repo;
}

GitRepo *git_repo_read_pair(GitReader *reader, const char *top, const char *git_dir)
{
    Reading reading = start_reading(reader);

    reading.nested = is_nested(reader->site, git_dir);
    reading.repo->top = g_strdup(top);
    reading.repo->git_dir = g_strdup(git_dir);
    read_git_dir(&reading);
    return reading.repo;
}

GitRepo *git_repo_read_user(GitReader *reader)
{
    Reading reading = start_reading(reader);
    g_auto(GStrv) lists = git_user_lists(reader->site->home);
    g_autofree char *usual = g_build_filename(reader->site->home, ".gitconfig", NULL);

    /* The host's first `git config --global` makes it. */
    note_known(&reading, usual);
    add_user_configs(&reading);
    for (char **path = lists; *path; path++)
        g_free(add_file(&reading, "/", *path, NULL));
    return reading.repo;
}

void git_repo_free(GitRepo *repo)
{
    if (!repo)
        return;
    g_free(repo->top);
    g_free(repo->git_dir);
    g_free(repo->common_dir);
    g_array_unref(repo->targets);
    g_array_unref(repo->stamps);
    g_free(repo);
}

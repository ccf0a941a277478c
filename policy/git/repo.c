#include "policy/git/repo.h"

#include <dirent.h>
#include <errno.h>
#include <pwd.h>
#include <string.h>

#include "policy/base/stamp.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

#define HOOK_DEPTH 2     /* for dispatchers that run hooks/NAME.d/SCRIPT */
#define INCLUDE_DEPTH 10 /* git's own limit */

typedef struct {
    char *path;
    bool content; /* else only its identity and mode matter */
    Stamp stamp;
} Stamped;

typedef struct {
    const GitSite *site;
    GitRepo *repo;
    GHashTable *configs; /* those already read */
    bool nested;
    bool in_user_config; /* reading the user's config on behalf of a repository */
    bool in_system_config;
    bool in_template;
} Reading;

/* A missing file has the errno for its inode number. */
static Stamp stamp_at(const char *path)
{
    struct stat st;

    return lstat(path, &st) < 0 ? (Stamp){.ino = errno} : stamp_of(&st);
}

/* Notes the state of `path`, before it is read, and returns its type. */
static mode_t stamp(GitRepo *repo, const char *path, bool content)
{
    Stamped noted = {g_strdup(path), content, stamp_at(path)};

    noted.content |= !S_ISDIR(noted.stamp.mode);
    if (noted.content && stamp_unsettled_for(&noted.stamp, false))
        repo->expires = 0;
    g_array_append_val(repo->stamps, noted);
    return noted.stamp.mode & S_IFMT;
}

bool git_repo_is_current(const GitRepo *repo)
{
    bool current = !repo->unreadable && g_get_monotonic_time() < repo->expires;

    for (unsigned i = 0; current && i < repo->stamps->len; i++) {
        const Stamped *noted = &g_array_index(repo->stamps, Stamped, i);
        Stamp now = stamp_at(noted->path);

        current = (noted->content ? stamp_equal : stamp_same_directory)(&now, &noted->stamp);
    }
    return current;
}

/* A file that git on the host could read, and wsfs cannot, may name anything. */
static void note_failure(GitRepo *repo, const char *path, int error)
{
    bool absent = error == ENOENT || error == ENOTDIR || error == EINVAL || error == EISDIR ||
                  error == ELOOP || error == ENAMETOOLONG;

    if (!repo->unreadable && (error == EACCES ? git_mode_denies(path, S_IRUSR) : !absent))
        repo->unreadable = g_strdup_printf("cannot read %s: %s", path, g_strerror(error));
}

static void add_target(Reading *reading, const char *path, GuardId guard, bool on_the_way)
{
    const bool *lifted = reading->site->lifted.has;
    GuardId blamed = reading->nested ? GUARD_NESTED_REPOS : guard;

    if (lifted[guard] || lifted[blamed])
        return;
    GitTarget target = {g_strdup(path), blamed, on_the_way, reading->in_user_config,
                        reading->in_template};
    g_array_append_val(reading->repo->targets, target);
}

/* Resolves `path`, and keeps the way there from being changed. */
static char *follow(Reading *reading, const char *base, const char *path, GuardId guard)
{
    g_autoptr(PathTrace) trace = path_trace(*path == '/' ? "/" : base, path, NULL, NULL);
    GPtrArray *turns = trace->links;

    while (trace->left->len > 0)
        g_ptr_array_add(turns, g_ptr_array_steal_index_fast(trace->left, 0));
    for (unsigned i = 0; i < turns->len; i++) {
        if (path_below(base, turns->pdata[i]))
            continue;
        stamp(reading->repo, turns->pdata[i], false);
        if (!reading->in_user_config || guard == GUARD_GIT_HOOKS)
            add_target(reading, turns->pdata[i], guard, true);
    }
    return g_steal_pointer(&trace->real);
}

static void add_linked_hooks(Reading *reading, const char *dir, int depth)
{
    stamp(reading->repo, dir, true);

    DIR *listing = opendir(dir);
    if (!listing) {
        note_failure(reading->repo, dir, errno);
        return;
    }
    g_ptr_array_add(reading->repo->read, g_strdup(dir));
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_type == DT_REG || entry->d_name[0] == '.')
            continue;

        g_autofree char *end = follow(reading, dir, entry->d_name, GUARD_GIT_HOOKS);
        if (!path_below(end, dir))
            add_target(reading, end, GUARD_GIT_HOOKS, false);
        if (stamp(reading->repo, end, false) == S_IFDIR && depth < HOOK_DEPTH)
            add_linked_hooks(reading, end, depth + 1);
        else if (git_mode_denies(end, S_IRUSR))
            note_failure(reading->repo, end, EACCES);
    }
    closedir(listing);
}

static void add_hooks(Reading *reading, const char *base, const char *path)
{
    const GitRepo *repo = reading->repo;
    g_autofree char *dir = follow(reading, base, path, GUARD_GIT_HOOKS);
    const char *in_common_dir = repo->common_dir ? path_below(dir, repo->common_dir) : NULL;

    if (path_below(base, dir) || path_below(reading->site->workspace, dir)) {
        /* The whole checkout cannot be read-only. */
        for (const char *const *name = git_hook_names; *name; name++) {
            g_autofree char *hook = follow(reading, dir, *name, GUARD_GIT_HOOKS);
            add_target(reading, hook, GUARD_GIT_HOOKS, false);
        }
        return;
    }
    /* Husky's hooks, in .husky/_, only start their namesakes one level up. */
    if (g_str_has_suffix(dir, "/.husky/_"))
        *strrchr(dir, '/') = '\0';
    if (g_strcmp0(in_common_dir, "hooks") != 0)
        add_target(reading, dir, GUARD_GIT_HOOKS, false);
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
    char *end = follow(reading, base, path, GUARD_GIT_CONFIG);
    g_autofree char *lock = g_strconcat(end, ".lock", NULL);

    if (!reading->repo->git_dir && !reading->in_system_config)
        g_ptr_array_add(reading->repo->named, g_canonicalize_filename(path, base));
    if (!reading->in_user_config && g_strcmp0(end, usual) != 0) {
        add_target(reading, end, GUARD_GIT_CONFIG, false);
        add_target(reading, lock, GUARD_GIT_CONFIG, false);
    }
    return end;
}

static GBytes *read_content(Reading *reading, const char *path)
{
    stamp(reading->repo, path, true);

    GBytes *content = git_file_read(path, GIT_FILE_LIMIT);
    if (content)
        g_ptr_array_add(reading->repo->read, g_strdup(path));
    else
        note_failure(reading->repo, path, errno);
    return content;
}

/* The value as a path, with "~" expanded; NULL when it names none. */
static char *setting_path(const char *value, const char *home)
{
    if (value && g_str_has_prefix(value, ":(optional)"))
        value += strlen(":(optional)");
    if (!value || !*value)
        return NULL;
    if (*value != '~')
        return g_strdup(value);

    size_t length = strcspn(value + 1, "/");
    if (length == 0)
        return g_strconcat(home, value + 1, NULL);

    g_autofree char *user = g_strndup(value + 1, length);
    struct passwd entry;
    struct passwd *found = NULL;
    char strings[4096];
    getpwnam_r(user, &entry, strings, sizeof strings, &found);
    return g_strconcat(found ? found->pw_dir : home, value + 1 + length, NULL);
}

/* New repositories, submodules too, get their hooks and config from there. */
static void add_template(Reading *reading, const char *path)
{
    reading->in_template = true;
    if (!reading->repo->git_dir && *path == '/')
        add_hooks(reading, "/", path);
    reading->in_template = false;
}

/* A run is shown the ones in the user's config, and warned of the repository's that it cannot see.
 */
static void add_data_file(Reading *reading, const char *path)
{
    bool of_repository = reading->repo->git_dir;

    if (*path == '/' &&
        !(of_repository && (reading->nested || path_below(path, reading->site->workspace))))
        g_free(add_file(reading, "/", path, NULL));
}

/* Of a shell command, only the program is known, or the script that it gives to an interpreter. */
static void add_command(Reading *reading, const char *command, bool even_absolute)
{
    static const char *const interpreters[] = {"sh",     "bash",    "node", "perl",
                                               "python", "python3", "ruby", NULL};
    const GitRepo *repo = reading->repo;
    g_auto(GStrv) words = NULL;

    if (!g_shell_parse_argv(command, NULL, &words, NULL))
        return;

    g_autofree char *program = g_path_get_basename(words[0]);
    bool has_script = words[1] && *words[1] != '-' && g_strv_contains(interpreters, program);
    g_autofree char *path = setting_path(words[has_script], reading->site->home);
    const char *base = repo->top ?: repo->git_dir;
    if (!path || (!has_script && !strchr(path, '/')) ||
        (*path == '/' ? reading->in_user_config || !even_absolute : !base))
        return;

    g_autofree char *end = follow(reading, *path == '/' ? "/" : base, path, GUARD_GIT_HOOKS);
    if (path_type(end, "") != S_IFDIR)
        add_target(reading, end, GUARD_GIT_HOOKS, false);
}

static void add_hook_command(Reading *reading, const char *command)
{
    add_command(reading, command, true);
}

/* A driver that the project brings along. Others often name the interpreter of a venv. */
static void add_relative_command(Reading *reading, const char *command)
{
    add_command(reading, command, false);
}

static void note_ref_storage(Reading *reading, const char *value)
{
    GitRepo *repo = reading->repo;
    const char *payload = strstr(value, "://");

    if (payload && !repo->ref_dir && repo->common_dir && !reading->in_user_config)
        repo->ref_dir = path_resolve(repo->common_dir, payload + strlen("://"));
}

/* Every setting that names a file, but for secrets: http.sslKey, http.sslCert and http.cookieFile.
 */
static const struct {
    const char *key;
    void (*add)(Reading *reading, const char *path);
} path_keys[] = {
    {"core.hookspath", add_hooks_path},
    {"hook.*.command", add_hook_command},
    {"core.fsmonitor", add_hook_command},
    {"filter.*.clean", add_relative_command},
    {"filter.*.smudge", add_relative_command},
    {"filter.*.process", add_relative_command},
    {"diff.*.textconv", add_relative_command},
    {"diff.*.command", add_relative_command},
    {"diff.external", add_relative_command},
    {"merge.*.driver", add_relative_command},
    {"init.templatedir", add_template},
    {"extensions.refstorage", note_ref_storage},
    {"core.excludesfile", add_data_file},
    {"core.attributesfile", add_data_file},
    {"commit.template", add_data_file},
    {"diff.orderfile", add_data_file},
    {"blame.ignorerevsfile", add_data_file},
    {"mailmap.file", add_data_file},
    {"format.signaturefile", add_data_file},
    {"*fsck.skiplist", add_data_file},
    {"gpg.ssh.allowedsignersfile", add_data_file},
    {"gpg.ssh.revocationfile", add_data_file},
    {"http.*sslcainfo", add_data_file},
    {"http.*pinnedpubkey", add_data_file},
    {"sendemail.*aliasesfile", add_data_file},
};

static void add_named(Reading *reading, const GitSetting *setting)
{
    for (size_t i = 0; i < G_N_ELEMENTS(path_keys); i++) {
        g_autofree char *path = git_key_matches(setting->key, path_keys[i].key)
                                    ? setting_path(setting->value, reading->site->home)
                                    : NULL;

        if (path)
            path_keys[i].add(reading, path);
    }
}

/* Every value counts, whatever its condition or what overrides it: either may change. */
static void add_config(Reading *reading, const char *path, bool usual, int depth)
{
    g_autofree char *written_dir = g_path_get_dirname(path);
    g_autofree char *end = add_file(reading, "/", path, usual ? path : NULL);
    g_autofree char *dir = depth ? path_resolve("/", written_dir) : NULL;

    /* Files that include one another are read once at each depth. */
    if (dir && !g_hash_table_add(reading->configs, g_strdup_printf("%d %s/./%s", depth, dir, end)))
        return;

    if (!reading->in_user_config && !usual)
        g_ptr_array_add(reading->repo->configs, g_strdup(end));

    g_autoptr(GBytes) content = read_content(reading, end);
    g_autoptr(GitConfig) config = git_config_parse(content);
    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);
        bool include = git_setting_is_include(setting) && depth < INCLUDE_DEPTH;
        g_autofree char *named = include ? setting_path(setting->value, reading->site->home) : NULL;

        if (named) {
            g_autofree char *file =
                g_build_filename(*named == '/' ? "/" : written_dir, named, NULL);
            add_config(reading, file, false, depth + 1);
        } else {
            add_named(reading, setting);
        }
    }
}

static char *xdg_file(const GitSite *site, const char *name)
{
    const char *xdg = g_getenv("XDG_CONFIG_HOME");

    return xdg && *xdg == '/' ? g_build_filename(xdg, "git", name, NULL)
                              : g_build_filename(site->home, ".config/git", name, NULL);
}

/* The usual files count even where a variable names another: git may also be started without it. */
static void add_user_configs(Reading *reading)
{
    g_autofree char *xdg = xdg_file(reading->site, "config");
    g_autofree char *usual = g_build_filename(reading->site->home, ".gitconfig", NULL);
    const char *const paths[] = {xdg, usual, g_getenv("GIT_CONFIG_GLOBAL"),
                                 g_getenv("GIT_CONFIG_SYSTEM")};

    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        if (paths[i] && *paths[i] == '/')
            add_config(reading, paths[i], false, 0);
    reading->in_system_config = true;
    add_config(reading, "/etc/gitconfig", false, 0);
    reading->in_system_config = false;
    /* The host's first `git config --global` makes it. */
    g_ptr_array_add(reading->repo->read, g_steal_pointer(&usual));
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

    return written ? follow(reading, dir, written, GUARD_GIT_POINTERS) : NULL;
}

static void read_git_dir(Reading *reading)
{
    const GitSite *site = reading->site;
    GitRepo *repo = reading->repo;
    const char *in_own = site->common_dir ? path_below(repo->git_dir, site->common_dir) : NULL;

    reading->nested =
        !in_own || g_str_has_prefix(in_own, "modules/") || strstr(in_own, "/modules/");
    repo->common_dir = follow_pointer(reading, repo->git_dir, "commondir", "");
    /* An entry's `commondir` can come at any time, and can only say this. */
    GitPath at = git_path_find(site, repo->git_dir, true);
    if (!repo->common_dir && g_strcmp0(git_path_in_entry(&at), "") == 0)
        repo->common_dir = git_path_git_dir(&at);
    if (repo->common_dir)
        add_own_config(reading, repo->git_dir, "config.worktree");
    else
        repo->common_dir = g_strdup(repo->git_dir);
    add_own_config(reading, repo->common_dir, "config");
    add_own_config(reading, repo->common_dir, "config.worktree");
    add_hooks(reading, repo->common_dir, "hooks");

    g_autofree char *attributes = g_build_filename(repo->common_dir, "info/attributes", NULL);
    g_free(add_file(reading, repo->common_dir, "info/attributes", attributes));
    if (repo->top && git_path_find(site, repo->common_dir, true).role == GIT_OUTSIDE)
        add_target(reading, repo->common_dir, GUARD_GIT_POINTERS, true);

    reading->in_user_config = true;
    add_user_configs(reading);
}

/* GitTarget and Stamped both start with their path. */
static void path_clear(void *element)
{
    g_free(*(char **)element);
}

static void repo_clear(void *data)
{
    GitRepo *repo = data;

    g_free(repo->top);
    g_free(repo->git_dir);
    g_free(repo->common_dir);
    g_free(repo->ref_dir);
    g_free(repo->unreadable);
    g_array_unref(repo->targets);
    g_array_unref(repo->stamps);
    g_ptr_array_unref(repo->read);
    g_ptr_array_unref(repo->named);
    g_ptr_array_unref(repo->configs);
}

void git_repo_unref(void *repo)
{
    g_atomic_rc_box_release_full(repo, repo_clear);
}

static Reading start_reading(const GitSite *site, const char *top)
{
    GitRepo *repo = g_atomic_rc_box_new0(GitRepo);

    repo->top = g_strdup(top);
    repo->targets = g_array_new(FALSE, FALSE, sizeof(GitTarget));
    repo->stamps = g_array_new(FALSE, FALSE, sizeof(Stamped));
    g_array_set_clear_func(repo->targets, path_clear);
    g_array_set_clear_func(repo->stamps, path_clear);
    repo->read = g_ptr_array_new_with_free_func(g_free);
    repo->named = g_ptr_array_new_with_free_func(g_free);
    repo->configs = g_ptr_array_new_with_free_func(g_free);
    repo->expires = g_get_monotonic_time() + G_USEC_PER_SEC;
    return (Reading){site, repo,
                     .configs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
}

static GitRepo *finish_reading(Reading *reading)
{
    if (reading->repo->git_dir)
        read_git_dir(reading);
    g_hash_table_unref(reading->configs);
    return reading->repo;
}

GitRepo *git_repo_read_at(const GitSite *site, const char *dir, bool bare)
{
    Reading reading = start_reading(site, bare ? NULL : dir);
    GitRepo *repo = reading.repo;
    g_autofree char *dot_git = g_build_filename(dir, ".git", NULL);
    mode_t type = stamp(repo, dot_git, false);

    reading.nested = !site->git_dir || !g_str_equal(dir, site->workspace);
    if (bare)
        repo->git_dir = g_strdup(dir);
    else if (type == S_IFREG)
        repo->git_dir = follow_pointer(&reading, dir, ".git", GIT_GITDIR);
    else
        repo->git_dir = follow(&reading, dir, ".git", GUARD_GIT_POINTERS);
    return finish_reading(&reading);
}

GitRepo *git_repo_read_pair(const GitSite *site, const char *top, const char *git_dir)
{
    Reading reading = start_reading(site, top);

    reading.repo->git_dir = g_strdup(git_dir);
    return finish_reading(&reading);
}

GitRepo *git_repo_read_user(const GitSite *site)
{
    Reading reading = start_reading(site, NULL);
    g_autofree char *ignore = xdg_file(site, "ignore");
    g_autofree char *attributes = xdg_file(site, "attributes");

    add_user_configs(&reading);
    g_free(add_file(&reading, "/", ignore, NULL));
    g_free(add_file(&reading, "/", attributes, NULL));
    return finish_reading(&reading);
}

bool git_repo_reaches_out(const GitSite *site, const char *top, const char *git_dir)
{
    g_autoptr(GitRepo) repo = git_repo_read_pair(site, top, git_dir);

    for (unsigned i = 0; i < repo->targets->len; i++) {
        const GitTarget *target = &g_array_index(repo->targets, GitTarget, i);

        if (!target->by_default || path_type(target->path, ""))
            return true;
    }
    return repo->unreadable;
}

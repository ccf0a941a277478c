#include "launcher/store/git.h"

#include <string.h>

#include "policy/base/path.h"
#include "policy/base/text.h"

/* The keys that name a program under a name of the repository's choosing. */
#define PROGRAM_KEYS "^(filter|hook|pager)\\.|^(diff|merge)\\..*(textconv|command|external|driver)$"

static const char *const settings[][2] = {
    {"core.hooksPath", "/dev/null"},
    {"core.fsmonitor", "false"},
    {"log.showSignature", "false"},
    {"submodule.recurse", "false"},
    {"gc.auto", "0"},
    {"maintenance.auto", "false"},
};

/* Wsfs may have been started by a hook, whose variables lead to another repository. */
static const char *const local_variables[] = {
    "GIT_DIR",           "GIT_COMMON_DIR",       "GIT_WORK_TREE",
    "GIT_INDEX_FILE",    "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",     "GIT_CONFIG",           "GIT_CONFIG_PARAMETERS",
    "GIT_EXTERNAL_DIFF",
};

void host_git_set_variable(HostGit *git, const char *name, const char *value)
{
    git->program.environment = g_environ_setenv(git->program.environment, name, value, TRUE);
}

static void add_setting(HostGit *git, const char *key, const char *value)
{
    g_autofree char *key_name = g_strdup_printf("GIT_CONFIG_KEY_%u", git->settings);
    g_autofree char *value_name = g_strdup_printf("GIT_CONFIG_VALUE_%u", git->settings);
    g_autofree char *count = g_strdup_printf("%u", ++git->settings);

    host_git_set_variable(git, key_name, key);
    host_git_set_variable(git, value_name, value);
    host_git_set_variable(git, "GIT_CONFIG_COUNT", count);
}

static void search_path(HostGit *git, const char *checkout)
{
    g_autofree char *path = program_safe_path(checkout);

    git->program.path = program_find("git", path);
    host_git_set_variable(git, "PATH", path);
}

/* An empty value switches each off, but would make a merge succeed. Git prints scopes and keys. */
static void disable_programs(HostGit *git)
{
    g_autoptr(GBytes) found = NULL;
    size_t size;

    if (host_git_run(git,
                     GIT_ARGUMENTS("config", "-z", "--show-scope", "--name-only", "--get-regexp",
                                   PROGRAM_KEYS),
                     NULL, &found, NULL) != 0)
        return;

    const char *scope = g_bytes_get_data(found, &size);
    for (const char *end = scope + size, *key; scope < end; scope = strchr(key, '\0') + 1) {
        key = strchr(scope, '\0') + 1;
        /* A hook in the user's config may well name a script in the checkout. */
        if (g_str_equal(scope, "local") || g_str_equal(scope, "worktree") ||
            g_str_has_prefix(key, "hook."))
            add_setting(git, key, g_str_has_suffix(key, ".driver") ? "false" : "");
    }
}

static HostGit *start(const char *dir, const char *checkout, GError **error)
{
    g_autoptr(HostGit) git = g_new0(HostGit, 1);
    g_autofree char *parent = g_path_get_dirname(dir);

    git->program.dir = g_strdup(dir);
    git->program.environment = g_get_environ();
    search_path(git, checkout);
    if (!git->program.path) {
        text_fail(error, "run git: it is not on PATH; install it");
        return NULL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(local_variables); i++)
        git->program.environment = g_environ_unsetenv(git->program.environment, local_variables[i]);
    host_git_set_variable(git, "GIT_CEILING_DIRECTORIES", parent);
    host_git_set_variable(git, "GIT_OPTIONAL_LOCKS", "0");
    host_git_set_variable(git, "GIT_NO_LAZY_FETCH", "1");
    host_git_set_variable(git, "GIT_NO_REPLACE_OBJECTS", "1");
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        add_setting(git, settings[i][0], settings[i][1]);
    return g_steal_pointer(&git);
}

HostGit *host_git_new(const char *dir, GError **error)
{
    HostGit *git = start(dir, dir, error);

    if (!git)
        return NULL;
    /* Wsfs has named this very directory: no core.worktree leads elsewhere, and git need not
     * search. */
    if (path_type(dir, ".git"))
        host_git_set_variable(git, "GIT_WORK_TREE", dir);
    else
        add_setting(git, "safe.bareRepository", "all");
    disable_programs(git);
    return git;
}

HostGit *host_git_new_bare(const char *dir, const char *checkout, GError **error)
{
    HostGit *git = start(dir, checkout, error);

    if (git) {
        host_git_set_variable(git, "GIT_DIR", dir);
        add_setting(git, "core.bare", "true");
    }
    return git;
}

void host_git_allow_fetch(HostGit *git)
{
    git->program.environment = g_environ_unsetenv(git->program.environment, "GIT_NO_LAZY_FETCH");
}

void host_git_borrow(HostGit *git, const char *common_dir, const char *objects)
{
    g_autofree char *escaped = g_strescape(common_dir, NULL);
    g_autofree char *quoted = g_strdup_printf("\"%s/objects\"", escaped);

    host_git_set_variable(git, "GIT_OBJECT_DIRECTORY", objects);
    host_git_set_variable(git, "GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted);
}

void host_git_free(HostGit *git)
{
    g_free(git->program.dir);
    g_free(git->program.path);
    g_strfreev(git->program.environment);
    g_free(git);
}

int host_git_run_on(const HostGit *git, const char *const *arguments, const int stdio[3],
                    GError **error)
{
    return program_run_on(&git->program, arguments, stdio, error);
}

int host_git_run(const HostGit *git, const char *const *arguments, GBytes *input, GBytes **output,
                 GError **error)
{
    g_autoptr(GBytes) complaints = NULL;
    int status = program_run(&git->program, arguments, input, output, &complaints, error);

    if (status > 0) {
        g_autofree char *text = g_bytes_get_size(complaints) > 0
                                    ? g_strdup(g_bytes_get_data(complaints, NULL))
                                    : g_strdup_printf("exit status %d", status);

        text_fail(error, "git %s in %s: %.500s", arguments[0], git->program.dir,
                  g_strdelimit(g_strchomp(text), "\n", ' '));
    }
    return status;
}

char *host_git_text(const HostGit *git, const char *const *arguments, GError **error)
{
    g_autoptr(GBytes) output = NULL;
    size_t size;

    if (host_git_run(git, arguments, NULL, &output, error) != 0)
        return NULL;

    const char *text = g_bytes_get_data(output, &size);
    return size > 0 ? g_strndup(text, size - (text[size - 1] == '\n')) : g_strdup("");
}

GPtrArray *host_git_words(const HostGit *git, const char *const *arguments, GError **error)
{
    g_autoptr(GBytes) output = NULL;
    size_t size;

    if (host_git_run(git, arguments, NULL, &output, error) != 0)
        return NULL;

    GPtrArray *words = g_ptr_array_new_with_free_func(g_free);
    const char *word = g_bytes_get_data(output, &size);
    for (const char *end = word + size; word < end; word += strlen(word) + 1)
        g_ptr_array_add(words, g_strdup(word));
    return words;
}

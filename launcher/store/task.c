#include "launcher/store/task.h"

#include "launcher/store/catalog.h"
#include "launcher/store/locate.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/stamp.h"
#include "policy/base/text.h"
#include "policy/git/layout.h"
#include "policy/git/owned.h"

/* Format 1 has no options, a branch of the workspace's name, and the stamps in the same file. */
#define TASK_FORMAT 2
#define TASK_LIMIT ((size_t)64 * 1024 * 1024)
#define GROUP "task"
#define STAMPS "copies"
#define STEM_LIMIT 56

Task *task_new(void)
{
    Task *task = g_new0(Task, 1);

    task->rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    return task;
}

void task_free(Task *task)
{
    g_ptr_array_unref(task->rules);
    g_strfreev(task->command);
    g_free(task);
}

static int load(const Workspace *workspace, const char *name, GKeyFile *file)
{
    g_autofree char *path = g_build_filename(workspace->dir, name, NULL);
    g_autoptr(GBytes) content = NULL;
    int result = file_read_path(path, 0, TASK_LIMIT, &content);

    if (result == 0)
        g_key_file_load_from_bytes(file, content, G_KEY_FILE_NONE, NULL);
    return result;
}

static bool save(const Workspace *workspace, const char *name, GKeyFile *file, GError **error)
{
    g_autofree char *path = g_build_filename(workspace->dir, name, NULL);

    g_key_file_set_integer(file, GROUP, "version", TASK_FORMAT);
    g_autofree char *content = g_key_file_to_data(file, NULL, NULL);
    return store_write_file(path, content, error);
}

/* A key file holds UTF-8 and these hold any bytes, so they are percent-encoded. */
static void set_text(GKeyFile *file, const char *group, const char *key, const char *text)
{
    g_autofree char *encoded = text ? g_uri_escape_string(text, "/", FALSE) : NULL;

    if (encoded)
        g_key_file_set_value(file, group, key, encoded);
}

static const char *get_text(GKeyFile *file, const char *group, const char *key)
{
    g_autofree char *encoded = g_key_file_get_value(file, group, key, NULL);

    return store_intern(g_uri_unescape_string(encoded, NULL));
}

/* Each word of the command and each rule is a group, in their order. */
static bool read_options(GKeyFile *file, const char *name, Task *task)
{
    g_auto(GStrv) groups = g_key_file_get_groups(file, NULL);
    g_autoptr(GStrvBuilder) command = g_strv_builder_new();
    g_autofree char *origin = g_strconcat("task ", name, NULL);

    for (char **group = groups; *group; group++) {
        const char *value = get_text(file, *group, "value");
        RuleVerb verb = RULE_RO;

        if (value && g_str_has_prefix(*group, "word "))
            g_strv_builder_add(command, value);
        if (!g_str_has_prefix(*group, "rule "))
            continue;
        while (verb < RULE_GUARD && g_strcmp0(rule_verb_name(verb), get_text(file, *group, "verb")))
            verb++;

        Rule *rule = verb < RULE_GUARD ? rule_new(verb, value, origin, NULL) : NULL;
        if (!rule)
            return false;
        g_ptr_array_add(task->rules, rule);
    }
    task->command = g_strv_builder_end(command);
    return true;
}

static void write_options(GKeyFile *file, const Task *task)
{
    for (guint i = 0; task->command[i]; i++) {
        g_autofree char *group = g_strdup_printf("word %u", i);

        set_text(file, group, "value", task->command[i]);
    }
    for (guint i = 0; i < task->rules->len; i++) {
        g_autofree char *group = g_strdup_printf("rule %u", i);
        const Rule *rule = task->rules->pdata[i];

        set_text(file, group, "verb", rule_verb_name(rule->verb));
        set_text(file, group, "value", rule->value);
    }
}

bool task_read(const Workspace *workspace, Task **task, GError **error)
{
    g_autoptr(GKeyFile) file = g_key_file_new();
    g_autoptr(Task) found = task_new();
    int result = load(workspace, "task", file);

    *task = NULL;
    if (result < 0)
        return result == -ENOENT ||
               text_fail(error, "read %s/task: %s", workspace->dir, g_strerror(-result));

    int version = g_key_file_get_integer(file, GROUP, "version", NULL);
    found->common_dir = get_text(file, GROUP, "repository");
    found->branch = get_text(file, GROUP, "branch") ?: workspace->name;
    found->made_branch = g_key_file_get_boolean(file, GROUP, "made-branch", NULL);
    found->fork = get_text(file, GROUP, "fork");
    found->from = get_text(file, GROUP, "from");
    found->needs_setup = g_key_file_get_boolean(file, GROUP, "needs-setup", NULL);
    found->profile = get_text(file, GROUP, "profile");
    if (version > TASK_FORMAT)
        return text_fail(error, "read %s/task: a newer wsfs wrote it; upgrade", workspace->dir);
    if (version < 1 || !found->common_dir || !read_options(file, workspace->name, found))
        return text_fail(error,
                         "read %s/task: it is damaged; remove it, and wsfs forgets the task's "
                         "options and leaves worktree and branch to you",
                         workspace->dir);
    *task = g_steal_pointer(&found);
    return true;
}

/* The project's git directory, if it is a linked worktree of the task's repository. */
static char *find_entry(const Workspace *workspace, const Task *task)
{
    g_autoptr(GitLayout) layout = NULL;

    if (!git_layout_find(workspace->project, &layout, NULL) || !layout ||
        !g_str_equal(layout->top, workspace->project) ||
        !g_str_equal(layout->common_dir, task->common_dir) ||
        g_str_equal(layout->git_dir, layout->common_dir))
        return NULL;
    return g_strdup(layout->git_dir);
}

bool task_write(const Workspace *workspace, const Task *task, GError **error)
{
    g_autoptr(GKeyFile) file = g_key_file_new();
    g_autofree char *entry = find_entry(workspace, task);

    if (!entry)
        return text_fail(error, "use %s: it is no worktree of %s", workspace->project,
                         task->common_dir);
    set_text(file, GROUP, "repository", task->common_dir);
    set_text(file, GROUP, "branch", task->branch);
    g_key_file_set_boolean(file, GROUP, "made-branch", task->made_branch);
    set_text(file, GROUP, "fork", task->fork);
    set_text(file, GROUP, "from", task->from);
    g_key_file_set_boolean(file, GROUP, "needs-setup", task->needs_setup);
    set_text(file, GROUP, "profile", task->profile);
    write_options(file, task);

    g_autofree char *mark = g_build_filename(entry, GIT_TASK_FILE, NULL);
    return (path_type(entry, GIT_TASK_FILE) || store_write_file(mark, "", error)) &&
           save(workspace, "task", file, error);
}

bool task_owns_project(const Workspace *workspace, const Task *task)
{
    g_autofree char *entry = find_entry(workspace, task);

    return entry && S_ISREG(path_type(entry, GIT_TASK_FILE));
}

char *task_base(const Task *task, const HostGit *git)
{
    g_autofree char *tips = host_git_text(
        git,
        GIT_ARGUMENTS("rev-list", "--no-walk", "--ignore-missing", "main-worktree/HEAD",
                      "--glob=refs/remotes/*/HEAD", task->fork ?: "main-worktree/HEAD", task->from),
        NULL);
    g_auto(GStrv) ids = g_strsplit(tips ?: "", "\n", -1);
    g_auto(GStrv) arguments =
        program_join(GIT_ARGUMENTS("merge-base", "HEAD"), (const char *const *)ids);

    return host_git_text(git, (const char *const *)arguments, NULL);
}

/* "feat-login" for feat/login. With a repository, a digest of the two follows. */
static char *name_of(const char *branch, const char *common_dir)
{
    g_autofree char *key = g_strconcat(branch, "\n", common_dir, NULL);
    g_autofree char *digest = store_digest(key);
    g_autofree char *stem = catalog_make_name(branch, STEM_LIMIT);

    if (common_dir)
        return g_strdup_printf("%s-%.6s", *stem ? stem : "task", digest);
    return g_strdup(catalog_check_name(branch, NULL) ? branch : *stem ? stem : "task");
}

Task *task_get(const StorePaths *paths, const char *name)
{
    g_autoptr(Workspace) workspace = catalog_get(paths, name, NULL);
    Task *task = NULL;

    return workspace && task_read(workspace, &task, NULL) ? task : NULL;
}

char *task_choose_name(const StorePaths *paths, const char *common_dir, const char *branch)
{
    g_autofree char *plain = name_of(branch, NULL), *unique = name_of(branch, common_dir);
    g_autoptr(Task) holder = task_get(paths, plain);
    bool is_own = holder && holder->common_dir == g_intern_string(common_dir) &&
                  (g_str_equal(holder->branch, branch) || g_str_equal(plain, branch));
    bool is_plain = !catalog_has(paths, plain) || is_own || (!holder && g_str_equal(plain, branch));

    return g_strdup(is_plain && !catalog_has(paths, unique) ? plain : unique);
}

char *task_find_name(const StorePaths *paths, const char *given, const char *directory)
{
    g_autofree char *common_dir = locate_repository(directory);
    g_autofree char *plain = name_of(given, NULL), *unique = name_of(given, common_dir);

    if (common_dir && catalog_has(paths, unique))
        return g_steal_pointer(&unique);

    g_autoptr(Task) task = g_str_equal(plain, given) ? NULL : task_get(paths, plain);
    return g_strdup(task && g_str_equal(task->branch, given) ? plain : given);
}

TaskFiles *task_files_read(const Workspace *workspace)
{
    TaskFiles *files = g_key_file_new();

    if (load(workspace, "task-files", files) < 0)
        load(workspace, "task", files);
    return files;
}

/* 0 if the file is missing or older. */
static StampHash stamp_since(const Workspace *workspace, const char *path, gint64 since)
{
    g_autofree char *whole = g_build_filename(workspace->project, path, NULL);
    struct stat st;

    return lstat(whole, &st) == 0 && stamp_of(&st).ctime >= since ? stamp_hash(&st) : 0;
}

bool task_files_has(TaskFiles *files, const Workspace *workspace, const char *path)
{
    g_autofree char *key = g_uri_escape_string(path, "/", FALSE);
    StampHash noted = g_key_file_get_uint64(files, STAMPS, key, NULL);

    return noted != 0 && noted == stamp_since(workspace, path, 0);
}

bool task_files_add(const Workspace *workspace, const GPtrArray *paths, gint64 since,
                    GError **error)
{
    g_autoptr(TaskFiles) files = task_files_read(workspace);

    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *key = g_uri_escape_string(paths->pdata[i], "/", FALSE);
        StampHash stamp = stamp_since(workspace, paths->pdata[i], since);

        if (stamp != 0)
            g_key_file_set_uint64(files, STAMPS, key, stamp);
    }
    return paths->len == 0 || save(workspace, "task-files", files, error);
}

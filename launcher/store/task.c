#include "launcher/store/task.h"

#include "launcher/store/catalog.h"
#include "launcher/store/locate.h"
#include "policy/base/path.h"
#include "policy/base/stamp.h"
#include "policy/base/text.h"
#include "policy/git/layout.h"
#include "policy/git/owned.h"
#include "policy/git/refs/read.h"

/*
 * Of the files `task` and `task-files`, which starts as a copy of it. Format 1 has no options, a
 * branch of the workspace's name, and the stamps in `task`.
 */
#define TASK_FORMAT 2
#define GROUP "task"
#define COPIES "copies"
#define MADE "made"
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

/* The keys of the command's words are "0", "1", ..., and those of the rules "0 hide", ... */
static bool read_options(GKeyFile *file, const char *name, Task *task)
{
    g_auto(GStrv) rules = g_key_file_get_keys(file, "rules", NULL, NULL);
    g_autofree char *origin = g_strconcat("task ", name, NULL);

    task->command = g_key_file_get_keys(file, "command", NULL, NULL) ?: g_new0(char *, 1);
    for (char **word = task->command; *word; word++) {
        g_autofree char *key = *word;

        *word = g_strdup(store_get(file, "command", key) ?: "");
    }
    for (char **key = rules; key && *key; key++) {
        const char *named = *key + strspn(*key, G_CSET_DIGITS " ");
        const char *value = store_get(file, "rules", *key);
        RuleVerb verb = RULE_RO;

        while (verb < RULE_GUARD && g_strcmp0(rule_verb_name(verb), named) != 0)
            verb++;

        Rule *rule = value && verb < RULE_GUARD ? rule_new(verb, value, origin, NULL) : NULL;
        if (!rule)
            return false;
        g_ptr_array_add(task->rules, rule);
    }
    return true;
}

static void write_options(GKeyFile *file, const Task *task)
{
    for (guint i = 0; task->command[i]; i++) {
        g_autofree char *key = g_strdup_printf("%u", i);

        store_set(file, "command", key, task->command[i]);
    }
    for (guint i = 0; i < task->rules->len; i++) {
        const Rule *rule = task->rules->pdata[i];
        g_autofree char *key = g_strdup_printf("%u %s", i, rule_verb_name(rule->verb));

        store_set(file, "rules", key, rule->value);
    }
}

bool task_read(const Workspace *workspace, Task **task, GError **error)
{
    g_autoptr(GKeyFile) file = g_key_file_new();
    g_autoptr(Task) found = task_new();
    int result = store_load(workspace->dir, "task", file);

    *task = NULL;
    if (result < 0 && result != -EINVAL)
        return result == -ENOENT ||
               text_fail(error, "read %s/task: %s", workspace->dir, g_strerror(-result));

    int version = result == 0 ? g_key_file_get_integer(file, GROUP, "version", NULL) : 0;
    found->common_dir = store_get(file, GROUP, "repository");
    found->branch = store_get(file, GROUP, "branch") ?: workspace->name;
    found->made_branch = g_key_file_get_boolean(file, GROUP, "made-branch", NULL);
    found->fork = store_get(file, GROUP, "fork");
    found->from = store_get(file, GROUP, "from");
    found->needs_setup = g_key_file_get_boolean(file, GROUP, "needs-setup", NULL);
    found->profile = store_get(file, GROUP, "profile");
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
    store_set(file, GROUP, "repository", task->common_dir);
    store_set(file, GROUP, "branch", task->branch);
    g_key_file_set_boolean(file, GROUP, "made-branch", task->made_branch);
    store_set(file, GROUP, "fork", task->fork);
    store_set(file, GROUP, "from", task->from);
    g_key_file_set_boolean(file, GROUP, "needs-setup", task->needs_setup);
    store_set(file, GROUP, "profile", task->profile);
    write_options(file, task);
    g_key_file_set_integer(file, GROUP, "version", TASK_FORMAT);

    g_autofree char *mark = g_build_filename(entry, GIT_TASK_FILE, NULL);
    return (path_type(entry, GIT_TASK_FILE) || store_write_file(mark, "", error)) &&
           store_save(workspace->dir, "task", file, error);
}

bool task_owns_project(const Workspace *workspace, const Task *task)
{
    g_autofree char *entry = find_entry(workspace, task);

    return entry && S_ISREG(path_type(entry, GIT_TASK_FILE));
}

const char *task_target(const Task *task)
{
    g_autofree char *tip = task->from ? git_ref_read(task->common_dir, task->from) : NULL;

    return tip && *tip ? task->from : "main-worktree/HEAD";
}

GStrv task_targets(const Task *task)
{
    const char *branch = path_below(task_target(task), "refs/heads") ?: "HEAD";
    g_autofree char *copies = g_strconcat("--glob=refs/remotes/*/", branch, NULL);

    return program_join(GIT_ARGUMENTS(task_target(task), copies),
                        GIT_ARGUMENTS("main-worktree/HEAD", "--glob=refs/remotes/*/HEAD"));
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

GKeyFile *task_files_read(const Workspace *workspace)
{
    GKeyFile *files = g_key_file_new();

    if (store_load(workspace->dir, "task-files", files) < 0)
        store_load(workspace->dir, "task", files);
    return files;
}

/* 0 if the file is missing. */
static StampHash stamp_at(const Workspace *workspace, const char *path)
{
    g_autofree char *whole = g_build_filename(workspace->project, path, NULL);
    struct stat st;

    return lstat(whole, &st) == 0 ? stamp_hash(&st) : 0;
}

bool task_files_has(GKeyFile *files, const Workspace *workspace, const char *path)
{
    g_autofree char *key = g_uri_escape_string(path, "/", FALSE);
    StampHash noted = g_key_file_get_uint64(files, MADE, key, NULL)
                          ?: g_key_file_get_uint64(files, COPIES, key, NULL);

    return noted != 0 && noted == stamp_at(workspace, path);
}

void task_files_forget_orphans(GKeyFile *files)
{
    const char *source = store_get(files, GROUP, "source");
    g_auto(GStrv) keys = g_key_file_get_keys(files, COPIES, NULL, NULL);

    for (char **key = keys; key && *key; key++) {
        g_autofree char *path = g_uri_unescape_string(*key, NULL);

        if (source && path && path_type(source, path))
            continue;
        g_key_file_set_uint64(files, COPIES, *key, 0);
        g_key_file_set_uint64(files, MADE, *key, 0);
    }
}

bool task_files_add(const Workspace *workspace, const GPtrArray *paths, const char *source,
                    GError **error)
{
    g_autoptr(GKeyFile) files = task_files_read(workspace);
    const char *group = source ? COPIES : MADE;

    store_set(files, GROUP, "source", source);
    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *key = g_uri_escape_string(paths->pdata[i], "/", FALSE);

        g_key_file_set_uint64(files, group, key, stamp_at(workspace, paths->pdata[i]));
    }
    return paths->len == 0 || store_save(workspace->dir, "task-files", files, error);
}

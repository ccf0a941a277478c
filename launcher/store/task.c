#include "launcher/store/task.h"

#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/stamp.h"
#include "policy/base/text.h"
#include "policy/git/layout.h"
#include "policy/git/owned.h"

#define TASK_FORMAT 1
#define TASK_LIMIT ((size_t)64 * 1024 * 1024)
#define GROUP "task"
#define COPIES "copies"

Task *task_new(const char *common_dir, bool made_branch)
{
    const Task task = {g_intern_string(common_dir), made_branch, g_key_file_new()};

    return g_memdup2(&task, sizeof task);
}

void task_free(Task *task)
{
    g_key_file_unref(task->file);
    g_free(task);
}

bool task_read(const Workspace *workspace, Task **task, GError **error)
{
    g_autofree char *path = g_build_filename(workspace->dir, "task", NULL);
    g_autoptr(Task) found = task_new(NULL, false);
    g_autoptr(GBytes) content = NULL;
    int result = file_read_path(path, 0, TASK_LIMIT, &content);

    *task = NULL;
    if (result < 0)
        return result == -ENOENT || text_fail_errno(error, "read %s", path);
    g_key_file_load_from_bytes(found->file, content, G_KEY_FILE_NONE, NULL);

    int version = g_key_file_get_integer(found->file, GROUP, "version", NULL);
    g_autofree char *repository = g_key_file_get_value(found->file, GROUP, "repository", NULL);
    found->common_dir = store_intern(g_uri_unescape_string(repository, NULL));
    found->made_branch = g_key_file_get_boolean(found->file, GROUP, "made-branch", NULL);
    if (version != TASK_FORMAT || !found->common_dir)
        return text_fail(
            error, "read %s: %s", path,
            version > TASK_FORMAT
                ? "a newer wsfs wrote it; upgrade"
                : "it is damaged; remove it, and wsfs leaves worktree and branch to you");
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
    g_autofree char *path = g_build_filename(workspace->dir, "task", NULL);
    g_autofree char *repository = g_uri_escape_string(task->common_dir, "/", FALSE);
    g_autofree char *entry = find_entry(workspace, task);

    if (!entry)
        return text_fail(error, "use %s: git did not make it a worktree of %s", workspace->project,
                         task->common_dir);
    g_key_file_set_integer(task->file, GROUP, "version", TASK_FORMAT);
    g_key_file_set_value(task->file, GROUP, "repository", repository);
    g_key_file_set_boolean(task->file, GROUP, "made-branch", task->made_branch);

    g_autofree char *content = g_key_file_to_data(task->file, NULL, NULL);
    g_autofree char *mark = g_build_filename(entry, GIT_TASK_FILE, NULL);
    return store_write_file(mark, "", error) && store_write_file(path, content, error);
}

bool task_owns_project(const Workspace *workspace, const Task *task)
{
    g_autofree char *entry = find_entry(workspace, task);

    return entry && S_ISREG(path_type(entry, GIT_TASK_FILE));
}

void task_note_copy(Task *task, const char *path, const struct stat *st)
{
    g_autofree char *key = g_uri_escape_string(path, "/", FALSE);

    g_key_file_set_uint64(task->file, COPIES, key, stamp_hash(st));
}

bool task_is_unchanged_copy(const Task *task, const char *path, const struct stat *st)
{
    g_autofree char *key = g_uri_escape_string(path, "/", FALSE);

    return g_key_file_get_uint64(task->file, COPIES, key, NULL) == stamp_hash(st);
}

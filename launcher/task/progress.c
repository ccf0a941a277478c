#include "launcher/task/progress.h"

#include <string.h>

#include "launcher/store/live.h"
#include "launcher/store/subtree.h"
#include "policy/base/file.h"

#define NUMBER_LIMIT 64

GPtrArray *progress_uncommitted(const HostGit *git, const char *top, const Task *task,
                                GError **error)
{
    g_autoptr(GBytes) output = NULL;
    size_t size;

    /* In a submodule, git would go by a config that the helper has not looked at. */
    if (host_git_run(git,
                     GIT_ARGUMENTS("status", "--porcelain", "-z", "--no-renames",
                                   "--untracked-files=all", "--ignore-submodules=dirty"),
                     NULL, &output, error) != 0)
        return NULL;

    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    const char *line = g_bytes_get_data(output, &size);
    for (const char *end = line + size; line < end; line += strlen(line) + 1) {
        const char *path = line + strnlen(line, strlen("XY "));
        g_autofree char *whole = g_build_filename(top, path, NULL);
        struct stat st;

        if (!task || *line != '?' || lstat(whole, &st) < 0 ||
            !task_is_unchanged_copy(task, path, &st))
            g_ptr_array_add(paths, g_strdup(path));
    }
    return paths;
}

int progress_count(const HostGit *git, const char *const *revisions, GError **error)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    g_strv_builder_add_many(words, "rev-list", "--count", NULL);
    g_strv_builder_addv(words, (const char **)revisions);
    g_strv_builder_add(words, "--");

    g_auto(GStrv) arguments = g_strv_builder_end(words);
    g_autofree char *count = host_git_text(git, (const char *const *)arguments, error);
    return count ? (int)g_ascii_strtoll(count, NULL, 10) : -1;
}

guint64 progress_space(const char *dir)
{
    g_autofree char *path = g_build_filename(dir, "size", NULL);
    /* The note is its version, the last use and the size. */
    g_autofree char *use = g_strdup_printf("1 %" G_GINT64_FORMAT " ", live_last_use(dir));
    g_autoptr(GBytes) noted = NULL;

    /* The time of the last use is in seconds, so a use in this very second may not be the last. */
    bool is_settled =
        !live_test(dir, LIVE_ANY) && live_last_use(dir) < g_get_real_time() / G_USEC_PER_SEC - 1;
    if (is_settled && file_read_path(path, 0, NUMBER_LIMIT, &noted) == 0 &&
        g_str_has_prefix(g_bytes_get_data(noted, NULL), use))
        return g_ascii_strtoull((const char *)g_bytes_get_data(noted, NULL) + strlen(use), NULL,
                                10);

    guint64 size = subtree_size(dir);
    g_autofree char *text = g_strdup_printf("%s%" G_GUINT64_FORMAT "\n", use, size);
    if (is_settled)
        g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
    return size;
}

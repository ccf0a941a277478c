/* What a sandbox needs of the user's git config. */
#include "policy/git/layout.h"
#include "policy/git/repo.h"

GStrv git_user_files(const char *home)
{
    g_autofree char *dir = g_strdup(home);
    g_autoptr(GitRepo) user = git_repo_read_user(&(GitSite){.workspace = dir, .home = dir});
    g_autoptr(GStrvBuilder) files = g_strv_builder_new();

    for (unsigned i = 0, first; i < user->named->len; i++) {
        const char *path = user->named->pdata[i];

        g_ptr_array_find_with_equal_func(user->named, path, g_str_equal, &first);
        if (first == i && g_file_test(path, G_FILE_TEST_IS_REGULAR))
            g_strv_builder_add(files, path);
    }
    return g_strv_builder_end(files);
}

GStrv git_sandbox_config(const GitLayout *layout G_GNUC_UNUSED)
{
    static const char *const settings[][2] = {
        /*
         * Expiring reflogs locks the HEAD of every worktree, which fails where those are read-only.
         * This holds for any layout: the host may add a worktree at any time.
         */
        {"gc.reflogExpire", "never"},
        {"gc.reflogExpireUnreachable", "never"},
        {"maintenance.reflog-expire.enabled", "false"},
        /* The host's monitor is out of reach, and newer git warns about FUSE at every command. */
        {"core.fsmonitor", "false"},
    };
    g_autoptr(GStrvBuilder) pairs = g_strv_builder_new();

    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++)
        g_strv_builder_add_many(pairs, settings[i][0], settings[i][1], NULL);
    return g_strv_builder_end(pairs);
}

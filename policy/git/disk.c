#include "policy/git/disk.h"

#include <fcntl.h>
#include <string.h>

#include "policy/base/file.h"

GBytes *git_file_read(const char *path, size_t limit)
{
    GBytes *content = NULL;

    file_read_path(path, O_NOFOLLOW, limit, &content);
    return content;
}

GBytes *git_file_follow(const char *dir, const char *name, size_t limit)
{
    g_autofree char *path = path_resolve(dir, name);

    return git_file_read(path, limit);
}

char *git_pointer_read(const char *dir, const char *name, const char *prefix)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    g_autoptr(GBytes) content = git_file_read(path, GIT_POINTER_LIMIT);

    return git_pointer_parse(content, prefix);
}

char *git_pointer_follow(const char *dir, const char *name, const char *prefix)
{
    g_autofree char *written = git_pointer_read(dir, name, prefix);

    return written ? path_resolve(dir, written) : NULL;
}

GitConfig *git_config_read(const char *dir, const char *name)
{
    g_autoptr(GBytes) content = git_file_follow(dir, name, GIT_FILE_LIMIT);

    return git_config_parse(content);
}

char *git_config_get(const char *git_dir, const char *key)
{
    g_autoptr(GitConfig) shared = git_config_read(git_dir, "config");
    g_autoptr(GitConfig) own = git_config_read(git_dir, "config.worktree");
    const GitSetting *setting = git_config_find(own, key) ?: git_config_find(shared, key);

    return setting ? g_strdup(setting->value ?: "true") : NULL;
}

char *git_config_worktree(const char *git_dir)
{
    g_autofree char *value = git_config_get(git_dir, "core.worktree");

    return value ? path_resolve(git_dir, value) : NULL;
}

char *git_common_dir(const char *git_dir)
{
    return git_pointer_follow(git_dir, "commondir", "") ?: g_strdup(git_dir);
}

GitHash git_hash_of_repository(const char *git_dir)
{
    g_autofree char *common_dir = git_common_dir(git_dir);
    g_autoptr(GBytes) content = git_file_follow(common_dir, "config", GIT_FILE_LIMIT);

    return content || errno == ENOENT ? git_hash_of_config(content) : GIT_HASH_UNKNOWN;
}

bool git_hash_is_in_use(const char *common_dir)
{
    return path_type(common_dir, "index") || path_type(common_dir, "index.lock") ||
           path_type(common_dir, "worktrees");
}

char *git_dir_of_checkout(const char *top)
{
    g_autofree char *dot_git = path_resolve(top, ".git");

    if (path_type(dot_git, "") != S_IFREG)
        return g_steal_pointer(&dot_git);

    g_autofree char *written = git_pointer_read(dot_git, "", GIT_GITDIR);
    return written ? path_resolve(top, written) : NULL;
}

bool git_is_repository(const char *dir)
{
    return path_type(dir, "HEAD") && path_type(dir, "objects") && path_type(dir, "refs");
}

bool git_mode_denies(const char *path, mode_t needed)
{
    g_autofree char *at = g_strdup(path);
    struct stat st;

    while (lstat(at, &st) < 0) {
        if (errno != EACCES)
            return false;
        *strrchr(at, '/') = '\0';
        needed = S_IXUSR;
    }
    if (!S_ISDIR(st.st_mode))
        needed &= ~S_IXUSR;
    return (st.st_mode & needed) != needed && st.st_uid == geteuid();
}

char *git_dir_identity(const char *dir)
{
    struct statx st = {0};

    if (statx(AT_FDCWD, dir, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &st) < 0)
        return NULL;
    return g_strdup_printf("%u:%u %llu %lld.%u", st.stx_dev_major, st.stx_dev_minor, st.stx_ino,
                           st.stx_btime.tv_sec, st.stx_btime.tv_nsec);
}

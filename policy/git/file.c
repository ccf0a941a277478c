#include "policy/git/file.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/base/fd.h"
#include "policy/base/text.h"

#define MAX_SYMLINKS 40 /* as in the kernel */

static bool is_readable(const struct stat *st, size_t limit)
{
    if (S_ISREG(st->st_mode) && (size_t)st->st_size <= limit)
        return true;
    errno = S_ISREG(st->st_mode) ? EFBIG : EINVAL;
    return false;
}

static GBytes *read_once(const char *path, size_t limit)
{
    struct stat st;

    /* Look first, since opening a device can have effects. */
    if (lstat(path, &st) < 0 || !is_readable(&st, limit))
        return NULL;
    g_auto(Fd) fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &st) < 0 || !is_readable(&st, limit))
        return NULL;

    size_t size = (size_t)st.st_size;
    size_t done = 0;
    g_autofree char *data = g_malloc(size + 1);
    while (done < size) {
        ssize_t count = read(fd, data + done, size - done);

        if (count == 0)
            break;
        if (count > 0)
            done += (size_t)count;
        else if (errno != EINTR)
            return NULL;
    }
    return g_bytes_new_take(g_steal_pointer(&data), done);
}

GBytes *git_file_read(const char *path, size_t limit)
{
    GBytes *content = read_once(path, limit);

    /* On NFS, another machine has just replaced it. */
    return !content && errno == ESTALE ? read_once(path, limit) : content;
}

char *git_pointer_parse(GBytes *content, const char *prefix)
{
    size_t size = 0;
    const char *data = content ? g_bytes_get_data(content, &size) : NULL;
    size_t skip = strlen(prefix);

    while (size > 0 && (data[size - 1] == '\n' || data[size - 1] == '\r'))
        size--;
    if (size <= skip || size > GIT_POINTER_LIMIT)
        return NULL;
    if (memcmp(data, prefix, skip) != 0 || memchr(data, '\0', size))
        return NULL;
    return g_strndup(data + skip, size - skip);
}

char *git_pointer_read(const char *dir, const char *name, const char *prefix)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    g_autoptr(GBytes) content = git_file_read(path, GIT_POINTER_LIMIT);

    return git_pointer_parse(content, prefix);
}

GStrv git_alternates_parse(GBytes *content)
{
    size_t size = 0;
    const char *data = content ? g_bytes_get_data(content, &size) : NULL;
    g_autofree char *text = g_strndup(size ? data : "", size);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();

    for (char **line = lines; *line; line++) {
        size_t length = strlen(*line);

        if (length > 2 && **line == '"' && (*line)[length - 1] == '"') {
            (*line)[length - 1] = '\0';
            g_autofree char *unquoted = g_strcompress(*line + 1);
            g_strv_builder_add(paths, unquoted);
        } else if (length > 0 && **line != '#') {
            g_strv_builder_add(paths, *line);
        }
    }
    return g_strv_builder_end(paths);
}

static void leave_directory(GString *path, GPtrArray *turns)
{
    if (path->len == 0)
        return;
    if (turns)
        g_ptr_array_add(turns, g_strdup(path->str));
    g_string_truncate(path, (size_t)(strrchr(path->str, '/') - path->str));
}

char *git_path_resolve(const char *base, const char *path, GPtrArray *turns)
{
    GString *done = g_string_new(*path == '/' || g_str_equal(base, "/") ? "" : base);
    g_autoptr(GString) rest = g_string_new(path);
    int links = 0;

    while (rest->len > 0) {
        size_t length = strcspn(rest->str, "/");
        g_autofree char *name = g_strndup(rest->str, length);
        char text[PATH_MAX];

        g_string_erase(rest, 0, (gssize)MIN(length + 1, rest->len));
        if (g_str_equal(name, ".."))
            leave_directory(done, turns);
        if (length == 0 || g_str_equal(name, ".") || g_str_equal(name, ".."))
            continue;
        g_string_append(g_string_append_c(done, '/'), name);

        ssize_t size = readlink(done->str, text, sizeof text);
        if (size <= 0 || ++links > MAX_SYMLINKS)
            continue;
        leave_directory(done, turns);
        g_string_prepend_len(g_string_prepend_c(rest, '/'), text, size);
        if (text[0] == '/')
            g_string_truncate(done, 0);
    }
    if (done->len == 0)
        g_string_append_c(done, '/');
    return g_string_free(done, FALSE);
}

char *git_path_relative(const char *from, const char *to)
{
    GString *path = g_string_new(NULL);
    g_autofree char *shared = g_strdup(from);

    while (!path_below(to, shared)) {
        *strrchr(shared, '/') = '\0';
        g_string_append(path, "../");
    }
    g_string_append(path, path_below(to, shared));
    return g_string_free(path, FALSE);
}

mode_t git_file_type(const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    struct stat st;

    return lstat(path, &st) == 0 ? st.st_mode & S_IFMT : 0;
}

char *git_dir_of_checkout(const char *top)
{
    char *dot_git = git_path_resolve(top, ".git", NULL);

    if (git_file_type(dot_git, "") != S_IFREG)
        return dot_git;

    g_autoptr(GBytes) content = git_file_read(dot_git, GIT_POINTER_LIMIT);
    g_autofree char *written = git_pointer_parse(content, "gitdir: ");
    g_free(dot_git);
    return written ? git_path_resolve(top, written, NULL) : NULL;
}

bool git_is_repository(const char *dir)
{
    return git_file_type(dir, "HEAD") && git_file_type(dir, "objects") &&
           git_file_type(dir, "refs");
}

bool git_path_is_shut(const char *path, mode_t needed)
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

#include "policy/base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>

#include "policy/base/open.h"

static int check(int dir, const char *name, int flags, size_t limit, struct stat *st)
{
    if (fstatat(dir, name, st, flags) < 0)
        return -errno;
    if (!S_ISREG(st->st_mode))
        return sys_fail(S_ISDIR(st->st_mode) ? EISDIR : EINVAL);
    return (guint64)st->st_size > limit ? sys_fail(EFBIG) : 0;
}

/* The size is taken after the open, which is when NFS asks its server. */
static int read_opened(int fd, size_t limit, GBytes **content)
{
    struct stat st;
    int result = fd < 0 ? fd : check(fd, "", AT_EMPTY_PATH, limit, &st);

    if (result < 0)
        return result;

    g_autofree char *data = g_try_malloc((size_t)st.st_size + 1);
    result = data ? file_read_at(fd, data, (size_t)st.st_size, 0) : sys_fail(ENOMEM);
    if (result < 0)
        return result;
    data[result] = '\0';
    *content = g_bytes_new_take(g_steal_pointer(&data), (size_t)result);
    return 0;
}

int file_read(int fd, size_t limit, GBytes **content)
{
    struct stat st;
    int result = check(fd, "", AT_EMPTY_PATH, limit, &st);
    g_auto(Fd) file = result < 0 ? result : fd_reopen(fd, O_RDONLY);

    return read_opened(file, limit, content);
}

static int read_path_once(const char *path, int flags, size_t limit, GBytes **content)
{
    struct stat st;
    int result = check(AT_FDCWD, path, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0, limit, &st);
    g_auto(Fd) fd =
        result < 0 ? result : sys(open(path, flags | O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));

    return read_opened(fd, limit, content);
}

int file_map(int fd, GBytes **content)
{
    struct stat st;
    int result = check(fd, "", AT_EMPTY_PATH, G_MAXSSIZE, &st);
    g_auto(Fd) file = result < 0 ? result : fd_reopen(fd, O_RDONLY);
    g_autoptr(GMappedFile) map = file < 0 ? NULL : g_mapped_file_new_from_fd(file, FALSE, NULL);

    if (!map)
        return file < 0 ? file : sys_fail(ENOMEM);
    *content = g_mapped_file_get_bytes(map);
    return 0;
}

int file_read_path(const char *path, int flags, size_t limit, GBytes **content)
{
    int result = read_path_once(path, flags, limit, content);

    /* On NFS, another machine has just replaced it. */
    return result == -ESTALE ? read_path_once(path, flags, limit, content) : result;
}

int file_read_at(int fd, char *data, size_t size, off_t offset)
{
    size_t done = 0;
    int length = 1;

    while (done < size && (length > 0 || length == -EINTR)) {
        length = sys(pread(fd, data + done, size - done, offset + (off_t)done));
        done += MAX(length, 0);
    }
    return length < 0 ? length : (int)done;
}

int file_write_at(int fd, const char *data, size_t size, off_t offset)
{
    for (size_t done = 0; done < size;) {
        int length = sys(pwrite(fd, data + done, size - done, offset + (off_t)done));

        if (length < 0)
            return length;
        done += length;
    }
    return 0;
}

int file_write(int fd, GBytes *content)
{
    size_t size;
    const char *data = g_bytes_get_data(content, &size);
    int result = file_write_at(fd, data, size, 0);

    return result < 0 ? result : sys(ftruncate(fd, (off_t)size));
}

int file_send(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        int length = sys(write(fd, (const char *)data + done, size - done));

        if (length >= 0)
            done += length;
        else if (length == -EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (length != -EINTR)
            return length;
    }
    return 0;
}

int file_copy(int from, off_t from_offset, int to, off_t to_offset, off_t size)
{
    const off_t most = 1 << 30, piece = 1 << 17;
    off_t end = from_offset + size;
    int length = 1;

    while (from_offset < end && length > 0)
        length = sys(
            copy_file_range(from, &from_offset, to, &to_offset, MIN(end - from_offset, most), 0));

    /* The kernel copies only within one filesystem. */
    g_autofree char *data = g_malloc(MIN(end - from_offset, piece));
    for (; from_offset < end; from_offset += length, to_offset += length) {
        length = file_read_at(from, data, MIN(end - from_offset, piece), from_offset);

        int result = length > 0 ? file_write_at(to, data, length, to_offset) : length;
        if (result < 0 || length == 0)
            return result < 0 ? result : sys_fail(ENODATA);
    }
    return 0;
}

GPtrArray *file_list(int base, const char *path)
{
    g_auto(Fd) dir = open_beneath(base, path, O_PATH | O_DIRECTORY, 0);
    g_autoptr(GDir) listing = dir < 0 ? NULL : g_dir_open(fd_path(dir).text, 0, NULL);
    GPtrArray *names = listing ? g_ptr_array_new_with_free_func(g_free) : NULL;

    for (const char *name; listing && (name = g_dir_read_name(listing));)
        g_ptr_array_add(names, g_strdup(name));
    return names;
}

mode_t file_entry_type(int dir, const char *name, unsigned char d_type)
{
    struct stat st;

    if (d_type != DT_UNKNOWN)
        return DTTOIF(d_type);
    return fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 ? 0 : st.st_mode & S_IFMT;
}

#include "launcher/sandbox/copy.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "policy/base/file.h"

typedef struct {
    int names;
    ssize_t bytes;
} Allowance;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

static Fd create_file(int dir, const char *name, mode_t mode)
{
    return openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

bool copy_text(const char *text, int dir, const char *name)
{
    g_auto(Fd) fd = create_file(dir, name, 0644);

    return fd >= 0 && file_send(fd, text, strlen(text)) == 0;
}

static bool copy_content(int from, int to, Allowance *left)
{
    ssize_t copied;

    while ((copied = sendfile(to, from, NULL, left->bytes + 1)) > 0) {
        left->bytes -= copied;
        if (left->bytes < 0) {
            errno = EFBIG;
            return false;
        }
    }
    return copied == 0;
}

static bool copy_entry(int from_dir, const char *from_name, int to_dir, const char *to_name,
                       Allowance *left)
{
    struct stat st;

    if (--left->names < 0) {
        errno = EFBIG;
        return false;
    }
    if (fstatat(from_dir, from_name, &st, 0) < 0)
        return false;
    if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
        return true;
    g_auto(Fd) from = openat(from_dir, from_name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (from < 0)
        return false;
    if (S_ISREG(st.st_mode)) {
        g_auto(Fd) file = create_file(to_dir, to_name, (st.st_mode & 0755) | S_IRUSR);
        return file >= 0 && copy_content(from, file, left);
    }

    if (mkdirat(to_dir, to_name, 0755) < 0)
        return false;
    g_auto(Fd) to = openat(to_dir, to_name, O_PATH | O_CLOEXEC);
    g_autoptr(DIR) listing = to < 0 ? NULL : fdopendir(g_steal_fd(&from));
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *name = entry->d_name;

        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
            !copy_entry(dirfd(listing), name, to, name, left) && errno != ENOENT &&
            errno != EACCES && errno != ELOOP)
            return false;
    }
    return listing != NULL;
}

bool copy_tree(const char *source, int dir, const char *name)
{
    Allowance left = {.names = 1000, .bytes = (ssize_t)16 * 1024 * 1024};

    return copy_entry(AT_FDCWD, source, dir, name, &left);
}

#include "launcher/store/subtree.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

/* Each level holds two descriptors. */
#define DEPTH_LIMIT 100
#define BLOCK_SIZE 512

static guint64 size_at(int dir, const char *name, int depth)
{
    struct stat st;

    if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;

    bool enters = S_ISDIR(st.st_mode) && depth < DEPTH_LIMIT && !open_is_mount(dir, name);
    g_auto(Fd) fd = enters ? open_beneath(dir, name, O_PATH | O_DIRECTORY, 0) : -1;
    g_autoptr(GDir) listing = fd < 0 ? NULL : g_dir_open(fd_path(fd).text, 0, NULL);
    guint64 size = (guint64)st.st_blocks * BLOCK_SIZE;

    for (const char *entry; listing && (entry = g_dir_read_name(listing));)
        size += size_at(fd, entry, depth + 1);
    return size;
}

guint64 subtree_size(const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    g_auto(Fd) dir = open_real(parent, O_PATH | O_DIRECTORY);

    return size_at(dir, name, 0);
}

/* Visits the files in `dir`, and adds its directories to `pending`. Sets errno if it fails. */
static bool visit_names(int top, const char *dir, SubtreeVisitor visit, void *data,
                        GPtrArray *pending)
{
    Fd fd = open_beneath(top, dir, O_RDONLY | O_DIRECTORY, 0);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        g_autofree char *path = g_build_filename(dir, entry->d_name, NULL);
        mode_t type = file_entry_type(fd, entry->d_name, entry->d_type);

        if (!S_ISDIR(type))
            visit(path, type, data);
        else if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            g_ptr_array_add(pending, g_steal_pointer(&path));
    }
    return listing ? closedir(listing) == 0 : fd == -ENOENT;
}

bool subtree_walk(const char *top, const char *path, SubtreeVisitor visit, void *data,
                  GError **error)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);
    g_auto(Fd) top_fd = open_real(top, O_PATH | O_DIRECTORY);
    mode_t type = path_type(top, path);

    if (S_ISDIR(type))
        g_ptr_array_add(pending, g_strdup(path));
    else if (type != 0)
        visit(path, type, data);
    while (pending->len > 0) {
        g_autofree char *dir = g_ptr_array_steal_index(pending, pending->len - 1);

        if (visit(dir, S_IFDIR, data) && !visit_names(top_fd, dir, visit, data, pending))
            return text_fail_errno(error, "read %s/%s", top, dir);
    }
    return true;
}

/* Returns 0, a negative errno, or 1 if something too deep was moved up to `top` for another pass.
 */
static int remove_at(int dir, const char *name, int top, int depth)
{
    g_auto(Fd) fd = open_beneath(dir, name, O_PATH | O_DIRECTORY, 0);
    int result = 0;

    if (fd == -ENOTDIR || fd == -ELOOP)
        return sys(unlinkat(dir, name, 0));
    if (fd < 0 || open_is_mount(dir, name))
        return fd == -ENOENT ? 0 : fd < 0 ? fd : -EBUSY;

    chmod(fd_path(fd).text, S_IRWXU);
    if (depth == DEPTH_LIMIT) {
        g_autofree char *spare = g_uuid_string_random();

        return sys(renameat(dir, name, top, spare)) ?: 1;
    }

    bool moved = false;
    g_autoptr(GDir) listing = g_dir_open(fd_path(fd).text, 0, NULL);
    for (const char *entry; result >= 0 && listing && (entry = g_dir_read_name(listing));) {
        result = remove_at(fd, entry, depth == 0 ? fd : top, depth + 1);
        moved |= result > 0;
    }
    if (result < 0 || (moved && depth == 0))
        return result < 0 ? result : 1;
    return sys(unlinkat(dir, name, AT_REMOVEDIR)) ?: moved;
}

bool subtree_remove(const char *path, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    g_auto(Fd) dir = open_real(parent, O_PATH | O_DIRECTORY);
    int result = dir < 0 ? dir : 1;

    while (result > 0)
        result = remove_at(dir, name, -1, 0);
    errno = -result;
    return result == 0 || dir == -ENOENT || text_fail_errno(error, "remove %s", path);
}

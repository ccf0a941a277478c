#include "fs/history/versions.h"

#include <fcntl.h>
#include <xxhash.h>

#include "fs/history/space.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/stamp.h"

int version_checksum(int fd, guint64 offset, guint64 size, guint64 *checksum)
{
    g_autofree char *piece = g_malloc(MIN(size, VERSION_PIECE));

    *checksum = 0;
    for (guint64 done = 0; done < size; done += VERSION_PIECE) {
        size_t wanted = MIN(size - done, VERSION_PIECE);
        int length = file_read_at(fd, piece, wanted, (off_t)(offset + done));

        if (length != (int)wanted)
            return length < 0 ? length : -ENODATA;
        *checksum = XXH3_64bits_withSeed(piece, wanted, *checksum);
    }
    return 0;
}

/* A store that has been copied has other inodes. */
static bool is_linked_file(int dir, const LogVersion *version, const struct stat *st)
{
    Stamp stamp = stamp_of(st);
    struct stat store;

    return stamp.size == version->size && stamp.mtime == version->mtime &&
           (stamp.ino == version->inode ||
            (fstat(dir, &store) == 0 && store.st_ino != version->content.linked_in));
}

static bool is_whole(int dir, const LogVersion *version, int fd)
{
    const LogContent *content = &version->content;
    guint64 checksum;
    struct stat st;

    if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
        return false;
    if (content->linked_in)
        return is_linked_file(dir, version, &st);
    return version_checksum(fd, content->offset, version->size - content->skipped, &checksum) ==
               0 &&
           checksum == content->checksum;
}

VersionState version_open(int dir, const LogVersion *version, Fd *fd)
{
    if (version->content.place != CONTENT_STORED)
        return VERSION_UNSAVED;

    g_auto(Fd) file = open_beneath(dir, version->content.file, O_RDONLY | O_NONBLOCK, 0);
    if (file == -ENOENT) {
        g_autofree char *files = g_path_get_dirname(version->content.file);
        g_autofree char *mark = g_strconcat(files, SPACE_PRUNED, NULL);
        g_auto(Fd) found = open_beneath(dir, mark, O_PATH, 0);

        return found >= 0 ? VERSION_PRUNED : VERSION_DAMAGED;
    }
    if (!is_whole(dir, version, file))
        return VERSION_DAMAGED;
    *fd = g_steal_fd(&file);
    return VERSION_WHOLE;
}

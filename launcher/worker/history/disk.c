#include "launcher/worker/history/disk.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "fs/history/versions.h"
#include "launcher/worker/history/released.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define PIECE ((guint64)64 * 1024)

Fd disk_find(const Disk *disk, const Slot *slot, struct stat *st)
{
    g_autofree char *path = slot_path(slot);

    if (slot->is_held)
        return disk->view ? direct_open(disk->view, path, st) : -EACCES;

    g_auto(Fd) fd = open_real(path, O_PATH | O_NOFOLLOW);
    if (fd < 0)
        return fd == -ENOTDIR || fd == -ELOOP ? -ENOENT : g_steal_fd(&fd);
    return fstat(fd, st) < 0 ? -errno : g_steal_fd(&fd);
}

void bytes_clear(Bytes *bytes)
{
    fd_clear(&bytes->fd);
}

int disk_open_stored(const Disk *disk, const LogVersion *version, Fd *fd)
{
    static const int errors[] = {
        [VERSION_UNSAVED] = ENODATA, [VERSION_PRUNED] = ESTALE, [VERSION_DAMAGED] = EBADMSG};

    if (version->content.place == CONTENT_FAILED)
        return -(version->content.error ?: ENODATA);
    if (released_has_stored(version))
        return -errors[released_open(disk->workspace, version, fd)];
    return -errors[version_open(disk->history, version, fd)];
}

const char *disk_why(int result)
{
    if (result == -ENODATA)
        return "its old version was not saved";
    if (result == -ESTALE)
        return "its old version is no longer kept";
    if (result == -EBADMSG)
        return "its saved version is damaged";
    if (result == -EDQUOT)
        return "its old version was not saved: it did not fit within undo-limit";

    g_autofree char *why =
        g_strconcat("its old version was not saved: ", g_strerror(-result), NULL);
    return g_intern_string(why);
}

static Fd open_live(const Disk *disk, const File *file)
{
    struct stat st;
    g_auto(Fd) found = disk_find(disk, file->names->data, &st);

    if (found < 0)
        return g_steal_fd(&found);
    return S_ISREG(st.st_mode) ? fd_reopen(found, O_RDONLY) : -ENODATA;
}

static Fd open_merged(GBytes *merged)
{
    g_auto(Fd) fd = sys(memfd_create("merged", MFD_CLOEXEC));
    int result = fd < 0 ? fd : file_write(fd, merged);

    return result < 0 ? result : g_steal_fd(&fd);
}

static bool is_live(const File *file, const Content *content)
{
    return file->names && file->current->content == content;
}

/* Opens the last part of the first `end` bytes. `kept` is where that part starts. */
static int open_part(const Disk *disk, const File *file, const Content *content, guint64 end,
                     Bytes *part)
{
    *part = (Bytes){.fd = -1};
    if (!content)
        return -ENODATA;
    if (content->merged || is_live(file, content))
        part->fd = content->merged ? open_merged(content->merged) : open_live(disk, file);
    if (part->fd >= 0)
        return 0;
    if (content->saved.place == CONTENT_STORED && content->size < end)
        return -ENODATA;

    const LogVersion stored = {.inode = content->inode,
                               .size = content->size,
                               .mtime = content->mtime,
                               .content = content->saved};
    part->kept = MIN(content->saved.skipped, end);
    part->offset = (off_t)content->saved.offset;
    return disk_open_stored(disk, &stored, &part->fd);
}

int disk_open(const Disk *disk, const Version *version, bool may_keep, Bytes *bytes)
{
    g_auto(Fd) joined = -1;
    const Content *content = version->content;
    guint64 end = version->size;

    *bytes = (Bytes){.fd = -1};
    if (version->deadline && !version->keeps_size && !is_live(version->file, content))
        return -ENODATA;

    /* A file whose end has been cut off several times is stored in as many parts. */
    for (; end > 0 && !(may_keep && is_live(version->file, content)); content = content->rest) {
        g_auto(Bytes) part;
        int result = open_part(disk, version->file, content, end, &part);

        if (result == 0 && end == version->size &&
            (part.kept == 0 || (may_keep && is_live(version->file, content->rest)))) {
            *bytes = (Bytes){part.kept, g_steal_fd(&part.fd), part.offset};
            return 0;
        }
        if (result == 0 && joined < 0)
            result = MIN(joined = sys(memfd_create("saved", MFD_CLOEXEC)), 0);
        if (result == 0)
            result =
                file_copy(part.fd, part.offset, joined, (off_t)part.kept, (off_t)(end - part.kept));
        if (result < 0)
            return result;
        end = part.kept;
    }
    *bytes = (Bytes){end, g_steal_fd(&joined), (off_t)end};
    return 0;
}

GBytes *disk_read(const Disk *disk, const Version *version, guint64 limit)
{
    g_auto(Bytes) bytes = {.fd = -1};

    if (version->size > limit || disk_open(disk, version, false, &bytes) < 0)
        return NULL;

    g_autofree char *data = g_malloc(version->size + 1);
    if (file_read_at(bytes.fd, data, version->size, bytes.offset) != (int)version->size)
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&data), version->size);
}

static bool same_bytes(const Bytes *one, const Bytes *other, guint64 size)
{
    g_autofree char *data = g_malloc(2 * MIN(size, PIECE));

    for (guint64 done = 0; done < size; done += PIECE) {
        int length = (int)MIN(size - done, PIECE);

        if (file_read_at(one->fd, data, length, one->offset + (off_t)done) != length ||
            file_read_at(other->fd, data + length, length, other->offset + (off_t)done) != length ||
            memcmp(data, data + length, length) != 0)
            return false;
    }
    return true;
}

bool disk_same_content(const Disk *disk, const Version *one, const Version *other)
{
    if (one == other)
        return true;
    if (S_ISDIR(one->mode))
        return one->file == other->file;
    if (S_ISLNK(one->mode))
        return one->target && other->target ? g_str_equal(one->target, other->target)
                                            : one->file == other->file;
    if (!S_ISREG(one->mode))
        return true;
    if (one->entries && other->entries)
        return one->entries == other->entries;
    if (one->size != other->size || (one->deadline && !one->keeps_size) ||
        (other->deadline && !other->keeps_size))
        return false;
    if (one->content == other->content)
        return true;

    g_auto(Bytes) first = {.fd = -1}, second = {.fd = -1};
    if (disk_open(disk, one, false, &first) < 0 || disk_open(disk, other, false, &second) < 0)
        return one->mtime == other->mtime;
    return same_bytes(&first, &second, one->size);
}

bool disk_same(const Disk *disk, const Version *one, const Version *other)
{
    if (!one || !other)
        return one == other;
    return one->mode == other->mode && disk_same_content(disk, one, other);
}

#include "launcher/check/stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

/* File times advance with the scheduler's tick, 10 ms at most, or in whole seconds. */
#define FINE_TICK (NS_PER_SECOND / 50)
#define COARSE_TICK (NS_PER_SECOND + FINE_TICK)

/* Well past either tick; it also gives a write that has set ctime the time to copy its data. */
#define SETTLING_TIME (3 * NS_PER_SECOND)

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

/* NFS and SMB go by another machine's clock; FAT and most FUSE filesystems have no true ctime. */
static const guint32 RELIABLE_FILESYSTEMS[] = {
    EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
    TMPFS_MAGIC,      ZFS_MAGIC,       BCACHEFS_MAGIC,    OVERLAYFS_SUPER_MAGIC,
};

bool stamp_reliable_on(int fd)
{
    struct statfs fs;

    if (fstatfs(fd, &fs) < 0)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(RELIABLE_FILESYSTEMS); i++) {
        if ((guint32)fs.f_type == RELIABLE_FILESYSTEMS[i])
            return true;
    }
    return false;
}

bool stamp_settled_at(const Stamp *stamp, gint64 time)
{
    return stamp->ctime < time - SETTLING_TIME;
}

void stamp_await_tick(const Stamp *stamp)
{
    gint64 tick = stamp->ctime % NS_PER_SECOND ? FINE_TICK : COARSE_TICK;
    gint64 now = stamp_now();

    if (stamp->ctime > now - tick && stamp->ctime < now + tick)
        g_usleep((stamp->ctime + tick - now) / 1000);
}

Digest digest_finish(GChecksum *checksum)
{
    guint8 sum[32];
    gsize length = sizeof(sum);
    Digest digest;

    g_checksum_get_digest(checksum, sum, &length);
    g_checksum_free(checksum);
    memcpy(digest.bytes, sum, sizeof(digest.bytes));
    return digest;
}

bool digest_file(int fd, Digest *digest)
{
    GChecksum *checksum = g_checksum_new(G_CHECKSUM_SHA256);
    guint8 block[32 * 1024];
    ssize_t length;

    while ((length = TEMP_FAILURE_RETRY(read(fd, block, sizeof(block)))) > 0)
        g_checksum_update(checksum, block, length);
    *digest = digest_finish(checksum);
    return length == 0;
}

bool digest_equal(const Digest *a, const Digest *b)
{
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

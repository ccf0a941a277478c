#include "launcher/check/digest.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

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

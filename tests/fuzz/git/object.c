/*
 * Any bytes as a loose object, and as a pack with its index. The checksums are made to fit, or no
 * input would get past them. The first two bytes say where the pack ends and the index starts.
 */
#include <stdint.h>

#include "policy/git/format/object.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void seal(GByteArray *file)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA1);
    guint8 digest[GIT_HASH_SHA1];

    g_checksum_update(checksum, file->data, file->len);
    g_checksum_get_digest(checksum, digest, &(gsize){sizeof digest});
    g_byte_array_append(file, digest, sizeof digest);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t pack_size = size > 2 ? (size_t)data[0] << 8 | data[1] : 0;

    if (pack_size == 0 || pack_size >= size - 2)
        return 0;

    GByteArray *pack = g_byte_array_append(g_byte_array_new(), data + 2, (guint)pack_size);
    GByteArray *index = g_byte_array_append(g_byte_array_new(), data + 2 + pack_size,
                                            (guint)(size - 2 - pack_size));
    seal(pack);
    g_byte_array_append(index, pack->data + pack_size, GIT_HASH_SHA1);
    seal(index);

    g_autoptr(GBytes) pack_bytes = g_byte_array_free_to_bytes(pack);
    g_autoptr(GBytes) index_bytes = g_byte_array_free_to_bytes(index);
    g_autoptr(GBytes) loose = g_bytes_new_static(data + 2, size - 2);
    git_pack_fault(pack_bytes, index_bytes, NULL, GIT_HASH_SHA1);
    g_assert(git_pack_fault(pack_bytes, index_bytes, index_bytes, GIT_HASH_SHA1));
    g_assert(!git_loose_object_is_true(loose, GIT_HASH_SHA1, "0"));
    return 0;
}

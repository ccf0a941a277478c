/* Any bytes give only records with plain paths, and those read back the same, without damage. */
#include <stdint.h>
#include <string.h>

#include "fs/core/held_format.h"
#include "policy/base/path.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void take(void *out, const HeldEntry *record)
{
    g_assert(record->path[0] == '/' && record->path[1] && !path_climbs(record->path));
    held_format_add(out, record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GString) once = g_string_new(HELD_HEADER);
    g_autoptr(GString) twice = g_string_new(HELD_HEADER);

    held_format_read((const char *)data, size, take, once);

    HeldReading again = held_format_read(once->str, once->len, take, twice);
    g_assert(!again.is_damaged && !again.is_torn && g_string_equal(once, twice));
    return 0;
}

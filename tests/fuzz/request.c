/* Any bytes are either one error, or a request that keeps its promises and encodes to those bytes.
 */
#include <stdint.h>
#include <string.h>

#include "launcher/sandbox/request.h"
#include "policy/base/path.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_auto(Request) request = {0};

    if (!request_parse((const char *)data, size, &request, &error)) {
        g_assert_nonnull(error);
        return 0;
    }
    g_assert(!error && request.words[0]);
    g_assert(request.directory[0] == '/' && !path_climbs(request.directory));
    for (char **entry = request.environment; *entry; entry++)
        g_assert(strchr(*entry, '=') > *entry);

    g_autoptr(GString) again = request_encode(&request);
    g_assert(again->len == size && memcmp(again->str, data, size) == 0);
    return 0;
}

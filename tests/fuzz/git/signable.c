/* Any bytes as something to sign: reading is safe, and what passes names its maker in one line. */
#include <stdint.h>
#include <string.h>

#include "policy/git/format/signable.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) content = g_bytes_new_static(data, size);
    g_auto(GitSignable) signable;

    if (git_signable_parse(content, &signable)) {
        g_autofree char *line = g_strconcat("er ", signable.maker, " ", NULL);

        g_assert(memmem(data, size, line, strlen(line)));
        g_assert(!strchr(signable.maker, '\n') && !strchr(signable.title, '\n'));
    }
    return 0;
}

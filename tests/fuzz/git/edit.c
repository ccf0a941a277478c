/* Any two configs, split at a form feed: copying keys changes those keys, and no others. */
#include <stdint.h>

#include "policy/git/format/config_edit.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static unsigned count_changed(const char *before, const char *after)
{
    g_autoptr(GPtrArray) keys = git_config_changed_keys(before, after);

    return keys->len;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *both = g_strndup(size ? (const char *)data : "", size);
    g_auto(GStrv) texts = g_strsplit(both, "\f", 2);

    if (g_strv_length(texts) < 2 || !git_config_is_valid(texts[0]) ||
        !git_config_is_valid(texts[1]))
        return 0;

    g_autoptr(GPtrArray) keys = git_config_changed_keys(texts[0], texts[1]);
    unsigned left = keys->len / 2;
    g_ptr_array_remove_range(keys, 0, left);

    g_autofree char *edited = git_config_copy_keys(texts[0], texts[1], keys);
    g_assert(git_config_is_valid(edited));
    g_assert(count_changed(texts[0], edited) == keys->len);
    g_assert(count_changed(edited, texts[1]) == left);
    return 0;
}

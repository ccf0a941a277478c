/* Any two configs, split at a form feed: reading is safe, and no program is accepted. */
#include <stdint.h>
#include <string.h>

#include "policy/git/format/pointer.h"
#include "policy/git/keys.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *pager(const GitConfig *config)
{
    const GitSetting *setting = git_config_find(config, "core.pager");

    return setting ? setting->value : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const uint8_t *split = size ? memchr(data, '\f', size) : NULL;
    size_t first = split ? (size_t)(split - data) : 0;
    size_t second = split ? first + 1 : 0;
    g_autoptr(GBytes) old = g_bytes_new(data, first);
    g_autoptr(GBytes) new = g_bytes_new(data + second, size - second);
    g_autoptr(GitConfig) before = git_config_parse(old);
    g_autoptr(GitConfig) after = git_config_parse(new);
    g_autoptr(GitConfig) none = git_config_parse(NULL);
    g_autoptr(GString) detail = g_string_new(NULL);

    for (unsigned i = 0; i < after->settings->len; i++) {
        const GitSetting *setting = git_config_at(after, i);

        g_assert(setting->start < setting->end && setting->end <= size - second);
    }
    g_assert(git_keys_allow(&(GitConfigChange){after, after, none, .nested = false}, detail));
    if (git_keys_allow(&(GitConfigChange){before, after, none, .nested = false}, detail))
        g_assert(g_strcmp0(pager(before), pager(after)) == 0);
    if (git_keys_allow(&(GitConfigChange){before, after, none, .nested = true}, detail))
        g_assert(!pager(after) || g_strcmp0(pager(before), pager(after)) == 0);

    g_free(git_pointer_parse(new, "gitdir: "));
    g_strfreev(git_alternates_parse(new));
    return 0;
}

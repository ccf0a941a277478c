/*
 * Any content for each of git's validated files: the first byte picks the file, and a form feed
 * parts the old content from the new. What is accepted for a config names no new program.
 */
#include <stdint.h>
#include <string.h>

#include "policy/build/build.h"
#include "policy/git/format/config.h"

/* Nothing is there, so no answer depends on the machine. */
#define TOP "/nonexistent/project"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const paths[] = {
    TOP "/.git/config",
    TOP "/.git/modules/m/config",
    TOP "/.git/modules/m/config.lock",
    TOP "/.git/modules/m/refs/heads/config",
    TOP "/.git/HEAD",
    TOP "/.git/index",
    TOP "/m/.git",
    TOP "/m/.git/objects/info/alternates",
};

static const Policy *the_policy(void)
{
    static char *none[] = {NULL};
    static const GitLayout git = {(char *)TOP, (char *)TOP "/.git", (char *)TOP "/.git", none};
    static Policy *policy;
    PolicySpec spec = {.workspace = TOP,
                       .home = "/nonexistent",
                       .private_home = true,
                       .link = "/nonexistent/link",
                       .git = &git};

    return policy = policy ?: policy_new(&spec, NULL);
}

static char *pager(GBytes *content)
{
    g_autoptr(GitConfig) config = git_config_parse(content);
    const GitSetting *setting = git_config_find(config, "core.pager");

    return setting ? g_strdup(setting->value) : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;

    const char *path = paths[data[0] % G_N_ELEMENTS(paths)];
    const uint8_t *split = memchr(data + 1, '\f', size - 1);
    const uint8_t *rest = split ? split + 1 : data + 1;
    g_autoptr(GBytes) before = split ? g_bytes_new(data + 1, (size_t)(split - data - 1)) : NULL;
    g_autoptr(GBytes) after = g_bytes_new(rest, (size_t)(data + size - rest));
    PolicyDecision decision = policy_validate(the_policy(), path, before, after);
    g_autoptr(GBytes) replacement = decision.replacement;

    g_assert(decision.rule && !(decision.error && replacement));
    if (decision.error || !g_str_has_suffix(path, "/config"))
        return 0;

    g_autofree char *old = pager(before);
    g_autofree char *new = pager(replacement ?: after);
    g_assert(!new || g_strcmp0(old, new) == 0);
    return 0;
}

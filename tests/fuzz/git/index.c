/* Any bytes as an index: reading is safe, a refusal has a reason, and a base is held to more. */
#include <stdint.h>

#include "policy/git/format/index.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool choose_all(const char *path G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    return true;
}

static void judge(GBytes *content, GitHash hash)
{
    g_autoptr(GString) why = g_string_new(NULL);
    bool allowed = git_index_allow(&(GitIndex){.content = content, hash, false}, why);

    g_assert(allowed == (why->len == 0));
    g_assert(allowed || !git_index_allow(&(GitIndex){.content = content, hash, true}, why));

    const char *const dirs[] = {"a", "b/c", NULL};
    g_autoptr(GString) base = g_string_new(NULL);
    bool avoids = git_index_allow(&(GitIndex){content, hash, .avoided = dirs, .base = base}, why);
    g_assert(allowed || !avoids);

    g_autoptr(GBytes) marked = git_index_set_skipped(content, hash, true, choose_all, NULL);
    g_assert(!marked || !git_index_set_skipped(marked, hash, true, choose_all, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) content = g_bytes_new_static(data, size);

    judge(content, GIT_HASH_SHA1);
    judge(content, GIT_HASH_SHA256);
    return 0;
}

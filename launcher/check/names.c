#include "launcher/check/names.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "launcher/store/paths.h"
#include "policy/base/text.h"
#include "policy/build/build.h"

/* How the path of a cache ends. Each only speeds its tool up, and the tool validates it itself. */
static const char *const TOOL_CACHES[] = {
    "/__pycache__",         /* Python's bytecode */
    "/.mypy_cache",         /* mypy */
    "/.pytype",             /* pytype */
    "/.pytest_cache",       /* pytest */
    "/.ruff_cache",         /* Ruff */
    "/.eslintcache",        /* eslint --cache */
    "/.stylelintcache",     /* stylelint --cache */
    "/node_modules/.cache", /* Prettier, Babel and others */
    ".tsbuildinfo",         /* tsc --incremental */
};

static bool is_cache(const char *path, size_t length)
{
    for (size_t i = 0; i < G_N_ELEMENTS(TOOL_CACHES); i++) {
        size_t size = strlen(TOOL_CACHES[i]);

        if (length >= size && memcmp(path + length - size, TOOL_CACHES[i], size) == 0)
            return true;
    }
    return false;
}

/* A workspace or grant that itself lies in a cache directory is no cache. */
static bool in_cache(const Policy *policy, const char *path)
{
    const GPtrArray *trees = policy_trees(policy);
    const char *rest = path + 1;

    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];
        const char *below = path_below(path, tree->path);

        if (below && below > rest)
            rest = below;
    }
    while (*rest) {
        const char *end = strchrnul(rest, '/');

        if (is_cache(path, end - path))
            return true;
        rest = *end ? end + 1 : end;
    }
    return false;
}

bool names_can_be_input(const Policy *policy, const char *path)
{
    PolicySight as_dir = policy_see(policy, path, true);

    if (as_dir.access == POLICY_ANCESTOR || as_dir.source == POLICY_FROM_HOME)
        return false;
    if (as_dir.access == POLICY_HIDDEN && policy_see(policy, path, false).access == POLICY_HIDDEN)
        return false;
    return !in_cache(policy, path);
}

/* `type` is what the host's listing says, or DT_UNKNOWN. */
static void add_if_shown(GPtrArray *listing, const Policy *policy, const char *dir,
                         const char *name, unsigned char type)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    struct stat st;

    if (policy_see(policy, path, true).access == POLICY_ANCESTOR)
        type = DT_DIR;
    if (type == DT_UNKNOWN && lstat(path, &st) == 0)
        type = (unsigned char)IFTODT(st.st_mode);
    if (type != DT_UNKNOWN && policy_see(policy, path, type == DT_DIR).access != POLICY_HIDDEN)
        g_ptr_array_add(listing, g_strdup_printf("%c%s", type, name));
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

GPtrArray *names_list(const Policy *policy, const char *dir)
{
    g_autoptr(GPtrArray) listing = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) added = policy_added_names(policy, dir);
    g_autoptr(DIR) stream = opendir(dir);
    const struct dirent *entry;

    if (!stream)
        return NULL;
    while (errno = 0, entry = readdir(stream)) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            add_if_shown(listing, policy, dir, entry->d_name, entry->d_type);
    }
    if (errno)
        return NULL;
    for (char **name = added; name && *name; name++)
        add_if_shown(listing, policy, dir, *name, DT_UNKNOWN);
    return g_steal_pointer(&listing);
}

Digest names_digest(GPtrArray *listing, const char *dir, bool (*skip)(void *, const char *path),
                    void *data)
{
    GChecksum *checksum = g_checksum_new(G_CHECKSUM_SHA256);

    g_ptr_array_sort(listing, store_compare_names);
    for (guint i = 0; i < listing->len; i++) {
        const char *entry = listing->pdata[i];
        g_autofree char *path = g_build_filename(dir, entry + 1, NULL);
        bool repeated = i > 0 && strcmp(entry, listing->pdata[i - 1]) == 0;

        if (!repeated && !is_cache(path, strlen(path)) && !(skip && skip(data, path)))
            g_checksum_update(checksum, (const guchar *)entry, (gssize)strlen(entry) + 1);
    }
    return digest_finish(checksum);
}

#include "fs/record/misses.h"

#include <fnmatch.h>

#include "fs/record/report.h"
#include "policy/base/text.h"

#define MOST_PATHS 20000
#define PATIENCE_MILLISECONDS 500

/* What shells and tools look for unasked, and do well without. Matched against the last name. */
static const char *const probes[] = {
    /* The start-up and history files of shells, editors and pagers. */
    ".*profile", ".bash*", ".zsh*", ".zlog*", ".zcompdump*", ".*hist*", ".lesshst", ".lesskey",
    ".viminfo", ".hushlogin", ".sudo_as_admin_successful", ".wget-hsts",
    /* Caches and state, which a tool makes anew in the private home. */
    ".cache", ".config", ".local", "cache", "share", "state", ".npm", ".node-gyp", ".pki",
    "__pycache__", "*.lock", ".package-cache*", ".global-cache*", "registry",
    /* What tools search for upwards from the project. */
    ".git", "HEAD", ".hg", ".jj", ".svn", ".gitignore", ".ignore", ".editorconfig", "node_modules",
    "package.json", "pyproject.toml", "Cargo.toml", "go.mod", "go.work", NULL};

struct Misses {
    pthread_mutex_t lock;
    pthread_cond_t wake;
    GHashTable *seen; /* owns the paths */
    GQueue waiting;   /* the first stays until it is done */
    bool started;
};

Misses *misses_new(void)
{
    Misses *misses = g_new0(Misses, 1);

    pthread_mutex_init(&misses->lock, NULL);
    pthread_cond_init(&misses->wake, NULL);
    misses->seen = g_hash_table_new(g_str_hash, g_str_equal);
    return misses;
}

static void report_if_on_host(Fs *fs, const char *path)
{
    static const Rule not_granted = {
        .verb = RULE_GUARD, .value = "not-granted", .origin = RULE_BUILT_IN};
    struct stat st;

    for (const char *const *probe = probes; *probe; probe++)
        if (fnmatch(*probe, strrchr(path, '/') + 1, 0) == 0)
            return;
    if (lstat(path, &st) < 0)
        return;

    g_autofree char *remedy = text_option("ro", path);
    report_event(fs, &(FsEvent){.kind = FS_EVENT_REFUSED,
                                .op = "lookup",
                                .path = path,
                                .sight = {.access = POLICY_HIDDEN, .rule = &not_granted},
                                .remedy = remedy,
                                .error = ENOENT});
}

static const char *next_path(Misses *misses, bool done)
{
    HOLD(&misses->lock);
    if (done)
        g_queue_pop_head(&misses->waiting);
    while (misses->waiting.length == 0)
        pthread_cond_wait(&misses->wake, &misses->lock);
    return g_queue_peek_head(&misses->waiting);
}

static void *run(void *data)
{
    Fs *fs = data;

    for (const char *path = next_path(fs->misses, false);; path = next_path(fs->misses, true))
        report_if_on_host(fs, path);
    return NULL;
}

/* Within a tool's own directory of the private home, the host's names are beside the point. */
static bool is_deep_in_home(const ViewPath *at)
{
    if (at->sight.source != POLICY_FROM_HOME || at->dir->dev == 0)
        return false;

    const char *below = path_below(at->path, at->fs->config.home);
    return strchr(path_below(below, ".config") ?: below, '/') != NULL;
}

void misses_note(const ViewPath *at)
{
    Fs *fs = at->fs;
    Misses *misses = fs->misses;

    if (!fs->config.observer || report_is_full(fs) || is_deep_in_home(at))
        return;

    HOLD(&misses->lock);
    if (g_hash_table_size(misses->seen) >= MOST_PATHS ||
        g_hash_table_contains(misses->seen, at->path))
        return;

    char *path = g_strdup(at->path);
    g_hash_table_add(misses->seen, path);
    g_queue_push_tail(&misses->waiting, path);
    pthread_cond_signal(&misses->wake);
    misses->started = misses->started || thread_start(run, fs) == 0;
}

static bool is_busy(Misses *misses)
{
    HOLD(&misses->lock);
    return misses->started && misses->waiting.length > 0;
}

/* The host's path may be on a mount that hangs. */
void misses_finish(Fs *fs)
{
    for (int i = 0; i < PATIENCE_MILLISECONDS * 10 && is_busy(fs->misses); i++)
        g_usleep(100);
}

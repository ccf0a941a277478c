#include "launcher/plan/marks.h"

#include <fcntl.h>

#include "fs/record/git_state.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

char *marks_current_branch(const GitLayout *git)
{
    g_autoptr(GitState) state = git_state_new(git);
    g_autofree char *head = git_state_value(state, "HEAD");

    return g_str_has_prefix(head, "ref: ") ? g_strdup(head + strlen("ref: ")) : NULL;
}

static char *dir_of(const Plan *plan)
{
    return g_build_filename(plan->workspace->paths.state_dir, "set-by-runs", NULL);
}

static char *name_of(const char *git_dir, const char *key, const char *value)
{
    g_autofree char *text = g_strjoin("\n", git_dir, key, value, NULL);

    return store_digest(text);
}

static char *find(const Plan *plan, const char *git_dir, const char *key, const char *value)
{
    g_autofree char *dir = dir_of(plan);
    g_autofree char *name = name_of(git_dir, key, value);

    return path_type(dir, name) ? g_build_filename(dir, name, NULL) : NULL;
}

char *marks_find_branch(const Plan *plan, const char *ref)
{
    return find(plan, plan->git->git_dir, "HEAD", ref);
}

char *marks_find_url(const Plan *plan, const char *remote, const char *url)
{
    g_autofree char *key = g_strdup_printf("remote.%s.url", remote);

    return find(plan, plan->git->common_dir, key, url);
}

/* As the set of the names that their marks would have. */
static GHashTable *current_urls(const GitLayout *git)
{
    g_autoptr(GitConfig) config = git_config_read(git->common_dir, "config");
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);

        if (setting->value && git_key_matches(setting->key, "remote.*.url"))
            g_hash_table_add(names, name_of(git->common_dir, setting->key, setting->value));
    }
    return names;
}

Marker *marks_begin(const Plan *plan, GError **error)
{
    g_autofree char *path = dir_of(plan);

    if (!store_make_dir(path, error))
        return NULL;

    int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0) {
        text_fail_errno(error, "open %s", path);
        return NULL;
    }

    const Marker marker = {plan->git, dir, marks_current_branch(plan->git),
                           current_urls(plan->git)};
    return g_memdup2(&marker, sizeof marker);
}

void marks_end(Marker *marker)
{
    close(marker->dir);
    g_free(marker->branch);
    g_hash_table_unref(marker->urls);
    g_free(marker);
}

static void mark(const Marker *marker, const char *name)
{
    fd_clear(&(Fd){openat(marker->dir, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600)});
}

static void mark_branch(const Marker *marker)
{
    g_autofree char *branch = marks_current_branch(marker->git);

    if (!branch || g_strcmp0(branch, marker->branch) == 0)
        return;

    g_autofree char *name = name_of(marker->git->git_dir, "HEAD", branch);
    mark(marker, name);
}

static void mark_urls(const Marker *marker)
{
    g_autoptr(GHashTable) urls = current_urls(marker->git);
    GHashTableIter each;
    void *name;

    g_hash_table_iter_init(&each, urls);
    while (g_hash_table_iter_next(&each, &name, NULL))
        if (!g_hash_table_contains(marker->urls, name))
            mark(marker, name);
}

void marks_observe(const Marker *marker, const FsEvent *event)
{
    if (event->kind < FS_EVENT_CREATE || event->kind > FS_EVENT_EXCHANGE)
        return;

    const char *own = path_below(event->path, marker->git->git_dir) ?: "";
    if (g_str_equal(own, "HEAD") || g_str_equal(own, "reftable/tables.list"))
        mark_branch(marker);
    else if (g_strcmp0(path_below(event->path, marker->git->common_dir), "config") == 0)
        mark_urls(marker);
}

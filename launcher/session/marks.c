#include "launcher/session/marks.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "launcher/plan/git_access.h"
#include "policy/base/file.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

#define BASELINE_LIMIT ((size_t)1024 * 1024)

struct Marker {
    const Plan *plan;
    char *path; /* of the baseline: REPOSITORY.CHECKOUT.RANDOM, the first two digests */
    Fd fd;      /* locked while the run lasts */
};

static char *path_of(const Plan *plan, const char *name)
{
    return g_build_filename(plan->workspace->paths.state_dir, "set-by-runs", name, NULL);
}

static char *name_of(const char *git_dir, const char *key, const char *value)
{
    g_autofree char *text = g_strjoin("\n", git_dir, key, value, NULL);

    return store_digest(text);
}

static char *name_of_url(const GitLayout *git, const char *remote, const char *url)
{
    g_autofree char *key = g_strdup_printf("remote.%s.url", remote);

    return name_of(git->common_dir, key, url);
}

static char *find(const Plan *plan, const char *name)
{
    g_autofree char *path = path_of(plan, name);

    return access(path, F_OK) == 0 || errno != ENOENT ? g_steal_pointer(&path) : NULL;
}

char *marks_find_branch(const Plan *plan, const char *ref)
{
    g_autofree char *name = name_of(plan->git->git_dir, "HEAD", ref);

    return find(plan, name);
}

char *marks_find_url(const Plan *plan, const char *remote, const char *url)
{
    g_autofree char *name = name_of_url(plan->git, remote, url);

    return find(plan, name);
}

/* The names that the marks of the present URLs would have. */
static GPtrArray *read_urls(const GitLayout *git)
{
    g_autoptr(GitConfig) config = git_config_read(git->common_dir, "config");
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);

        if (setting->value && git_key_matches(setting->key, "remote.*.url"))
            g_ptr_array_add(names, name_of(git->common_dir, setting->key, setting->value));
    }
    return names;
}

/* With that of `branch`, which may be NULL. */
static GPtrArray *read_names(const GitLayout *git, const char *branch)
{
    GPtrArray *names = read_urls(git);

    if (branch)
        g_ptr_array_add(names, name_of(git->git_dir, "HEAD", branch));
    return names;
}

static bool is_closed(const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);

    return access(path, R_OK) < 0 && errno != ENOENT;
}

/* A run can take the right to read them away. Its baseline then stays for a later start. */
static bool can_read_names(const GitLayout *git)
{
    return !is_closed(git->common_dir, "config") && !is_closed(git->git_dir, "HEAD");
}

static bool mark(const Plan *plan, const char *name, GError **error)
{
    g_autofree char *path = path_of(plan, name);
    g_auto(Fd) fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    return fd >= 0 || text_fail_errno(error, "note a run's branch or remote in %s", path);
}

/* Each new name joins the baseline, so a mark that the user removes does not come back. */
static bool mark_new(const Plan *plan, const GPtrArray *names, int baseline, GError **error)
{
    g_autoptr(GBytes) content = NULL;
    const char *known =
        file_read(baseline, BASELINE_LIMIT, &content) == 0 ? g_bytes_get_data(content, NULL) : NULL;

    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];

        if (known && strstr(known, name))
            continue;
        if (!mark(plan, name, error))
            return false;
        file_send(baseline, name, strlen(name));
    }
    return true;
}

/* That of a run which is going on, or which ended without its marks. */
static bool apply_baseline(const Plan *plan, const char *name, const GPtrArray *names,
                           bool same_checkout, GError **error)
{
    g_autofree char *path = path_of(plan, name);
    g_auto(Fd) fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT || text_fail_errno(error, "open %s", path);

    bool ended = flock(fd, LOCK_SH | LOCK_NB) == 0;
    if (!mark_new(plan, names, fd, error))
        return false;
    if (ended && same_checkout && can_read_names(plan->git))
        unlink(path);
    return true;
}

/* Other runs must find it whole and locked. On a full disk it stays empty, which marks more. */
static Fd write_baseline(const Plan *plan, const GPtrArray *names, const char *path)
{
    g_autofree char *draft = path_of(plan, "draft.XXXXXX");
    g_auto(Fd) fd = g_mkstemp_full(draft, O_RDWR | O_APPEND | O_CLOEXEC, 0600);

    if (fd < 0)
        return -1;
    flock(fd, LOCK_EX);
    for (guint i = 0; i < names->len; i++)
        file_send(fd, names->pdata[i], strlen(names->pdata[i]));
    return rename(draft, path) == 0 ? g_steal_fd(&fd) : -1;
}

/*
 * Since the plan was read, another run may have taken back a branch or URL, which then gets no
 * mark. A URL that `urls` lacks while the config is unchanged comes from a file that no run can
 * write.
 */
static bool is_as_planned(const Plan *plan, GPtrArray *urls, GError **error)
{
    for (guint i = 0; i < plan->remotes->len; i++) {
        const PlanRemote *remote = &g_array_index(plan->remotes, PlanRemote, i);
        g_autofree char *name = name_of_url(plan->git, remote->name, remote->fetch.written);
        Stamp now = git_access_config_stamp(plan->git);

        if (!g_ptr_array_find_with_equal_func(urls, name, g_str_equal, NULL) &&
            !stamp_equal(&now, &plan->config_stamp))
            return text_fail(error, "the remote %s changed while the run was starting; try again",
                             remote->name);
    }

    g_autofree char *branch = plan->branch ? git_access_current_branch(plan->git) : NULL;
    return !plan->branch || g_strcmp0(plan->branch, branch) == 0 ||
           text_fail(error, "the checkout left %s while the run was starting; try again",
                     plan->branch);
}

Marker *marks_begin(const Plan *plan, GError **error)
{
    g_autofree char *dir = path_of(plan, NULL);
    g_autoptr(GPtrArray) files = store_make_dir(dir, error) ? store_list_dir(dir, error) : NULL;
    g_autofree char *branch = git_access_current_branch(plan->git);
    g_autoptr(GPtrArray) urls = read_urls(plan->git);
    g_autoptr(GPtrArray) all = read_names(plan->git, branch);
    g_autofree char *repository = store_digest(plan->git->common_dir);
    g_autofree char *checkout = store_digest(plan->git->git_dir);
    g_autofree char *stem = g_strjoin(".", repository, checkout, NULL);
    g_autofree char *path = g_strdup_printf("%s/%s.%08x", dir, stem, g_random_int());

    if (!files)
        return NULL;
    for (guint i = 0; i < files->len; i++) {
        const char *name = files->pdata[i];
        bool same = g_str_has_prefix(name, stem);

        if (g_str_has_prefix(name, repository) &&
            !apply_baseline(plan, name, same ? all : urls, same, error))
            return NULL;
    }
    if (!is_as_planned(plan, urls, error))
        return NULL;

    Fd fd = write_baseline(plan, all, path);
    if (fd < 0) {
        text_fail_errno(error, "note the branch and the remotes in %s", dir);
        return NULL;
    }
    const Marker marker = {plan, g_steal_pointer(&path), fd};
    return g_memdup2(&marker, sizeof marker);
}

void marks_end(Marker *marker)
{
    g_autofree char *branch = git_access_current_branch(marker->plan->git);
    g_autoptr(GPtrArray) names = read_names(marker->plan->git, branch);
    bool marked = mark_new(marker->plan, names, marker->fd, NULL);

    close(marker->fd);
    if (marked && can_read_names(marker->plan->git))
        unlink(marker->path);
    g_free(marker->path);
    g_free(marker);
}

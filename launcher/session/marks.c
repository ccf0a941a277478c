#include "launcher/session/marks.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "fs/record/git_state.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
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

/*
 * These two add the names that the marks of the present URLs and branch would have. They return
 * false if they cannot tell, since a run can take away the right to read.
 */
static bool read_urls(const GitLayout *git, GPtrArray *names)
{
    g_autoptr(GBytes) content = git_file_follow(git->common_dir, "config", GIT_FILE_LIMIT);
    bool known = content || errno == ENOENT;
    g_autoptr(GitConfig) config = git_config_parse(content);

    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);

        if (setting->value && git_key_matches(setting->key, "remote.*.url"))
            g_ptr_array_add(names, name_of(git->common_dir, setting->key, setting->value));
    }
    return known;
}

static bool read_branch(const GitLayout *git, GPtrArray *names)
{
    g_autoptr(GitState) state = git_state_new(git);
    g_autofree char *head = git_state_value(state, "HEAD");

    if (g_str_has_prefix(head, "ref: "))
        g_ptr_array_add(names, name_of(git->git_dir, "HEAD", head + strlen("ref: ")));
    /* Beside a reftable that is closed, the file HEAD says nothing. */
    if (!path_type(git->common_dir, "reftable/tables.list") && errno == EACCES)
        return false;
    return *head || path_type(git->git_dir, "HEAD") == S_IFLNK;
}

static bool read_names(const GitLayout *git, GPtrArray *names)
{
    bool known = read_urls(git, names);

    return read_branch(git, names) && known;
}

/* The same for what the plan relies on. */
static void add_planned_urls(const Plan *plan, GPtrArray *names)
{
    for (guint i = 0; i < plan->remotes->len; i++) {
        const PlanRemote *remote = &g_array_index(plan->remotes, PlanRemote, i);

        if (remote->is_local)
            g_ptr_array_add(names, name_of_url(plan->git, remote->name, remote->fetch.written));
    }
}

static void add_planned_branch(const Plan *plan, GPtrArray *names)
{
    if (plan->branch)
        g_ptr_array_add(names, name_of(plan->git->git_dir, "HEAD", plan->branch));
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
static bool apply_baseline(const Plan *plan, const char *name, const GPtrArray *seen,
                           bool same_checkout, GError **error)
{
    g_autofree char *path = path_of(plan, name);
    g_auto(Fd) fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

    if (fd < 0)
        return errno == ENOENT || text_fail_errno(error, "open %s", path);

    bool ended = flock(fd, LOCK_SH | LOCK_NB) == 0;
    bool known = same_checkout ? read_names(plan->git, names) : read_urls(plan->git, names);
    if (!mark_new(plan, seen, fd, error) || !mark_new(plan, names, fd, error))
        return false;
    if (ended && same_checkout && known)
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

static bool has_name(GPtrArray *names, const char *name)
{
    return g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL);
}

/* Since the plan was read, another run may have taken back its change and ended, with no mark. */
static bool is_as_planned(const Plan *plan, GPtrArray *present, GError **error)
{
    g_autoptr(GPtrArray) planned = g_ptr_array_new_with_free_func(g_free);

    add_planned_urls(plan, planned);
    add_planned_branch(plan, planned);
    for (guint i = 0; i < planned->len; i++)
        if (!has_name(present, planned->pdata[i]))
            return text_fail(error, "the branch or a remote changed while the run was starting; "
                                    "try again");
    return true;
}

/* Compares the plan and the repository with every baseline, and adds their names to `seen`. */
static bool apply_baselines(const Plan *plan, const char *stem, GPtrArray *seen, GError **error)
{
    g_autofree char *dir = path_of(plan, NULL);
    g_autofree char *repository = store_digest(plan->git->common_dir);
    g_autoptr(GPtrArray) urls = g_ptr_array_new_with_free_func(g_free);

    read_urls(plan->git, urls);
    add_planned_urls(plan, urls);
    for (guint i = 0; i < urls->len; i++)
        g_ptr_array_add(seen, g_strdup(urls->pdata[i]));
    read_branch(plan->git, seen);
    add_planned_branch(plan, seen);

    g_autoptr(GPtrArray) files = store_make_dir(dir, error) ? store_list_dir(dir, error) : NULL;
    for (guint i = 0; files && i < files->len; i++) {
        const char *name = files->pdata[i];
        bool same = g_str_has_prefix(name, stem);

        if (g_str_has_prefix(name, repository) &&
            !apply_baseline(plan, name, same ? seen : urls, same, error))
            return false;
    }
    return files != NULL;
}

Marker *marks_begin(const Plan *plan, GError **error)
{
    g_autoptr(GPtrArray) seen = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *dir = path_of(plan, NULL);
    g_autofree char *repository = store_digest(plan->git->common_dir);
    g_autofree char *checkout = store_digest(plan->git->git_dir);
    g_autofree char *stem = g_strjoin(".", repository, checkout, NULL);
    g_autofree char *path = g_strdup_printf("%s/%s.%08x", dir, stem, g_random_int());

    if (!apply_baselines(plan, stem, seen, error))
        return NULL;
    read_names(plan->git, names);
    if (!is_as_planned(plan, names, error))
        return NULL;
    /* What has come meanwhile may have been compared with no baseline. */
    for (guint i = names->len; i-- > 0;)
        if (!has_name(seen, names->pdata[i]))
            g_ptr_array_remove_index(names, i);

    Fd fd = write_baseline(plan, names, path);
    if (fd < 0) {
        text_fail_errno(error, "note the branch and the remotes in %s", dir);
        return NULL;
    }
    const Marker marker = {plan, g_steal_pointer(&path), fd};
    return g_memdup2(&marker, sizeof marker);
}

void marks_end(Marker *marker)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    bool known = read_names(marker->plan->git, names);
    bool marked = mark_new(marker->plan, names, marker->fd, NULL);

    close(marker->fd);
    if (marked && known)
        unlink(marker->path);
    g_free(marker->path);
    g_free(marker);
}

#include "fs/cache/warm.h"

#include <dirent.h>
#include <fcntl.h>

#include "fs/cache/cache.h"
#include "fs/core/notifier.h"
#include "fs/core/pool.h"
#include "policy/base/open.h"

#define MOST_FILES 50000
#define MOST_CONTENT ((off_t)64 * 1024 * 1024)
#define MOST_MICROSECONDS (5 * G_USEC_PER_SEC)

/* Of one directory, in buffers of about a thousand names. */
#define MOST_LISTED 8

struct Warm {
    atomic_bool running; /* a notifier has the rest; it stays set once all is done */
    GPtrArray *paths;    /* relative to the workspace, sorted */
    guint next;          /* counts through them twice */
    off_t content;
    gint64 spent;
};

/* As `git status` would: the listing, the attributes that listing expires, and the ignore file. */
static void warm_directory(int top, const char *path)
{
    _Alignas(struct dirent64) char names[32768];
    int dir = open_beneath(top, path, O_RDONLY | O_DIRECTORY, 0);
    struct stat st;

    for (int i = 0; i < MOST_LISTED && getdents64(dir, names, sizeof names) > 0; i++)
        continue;
    fstatat(dir, ".gitignore", &st, AT_SYMLINK_NOFOLLOW);
    fstatat(dir, ".", &st, 0);
    notifier_close(dir);
}

/* Each directory comes with the first path below it. */
static void warm_names(int top, const char *path, const char *previous)
{
    if (!previous)
        warm_directory(top, "");
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        size_t length = (size_t)(slash - path);
        g_autofree char *dir = g_strndup(path, length);

        if (!previous || strncmp(path, previous, length + 1) != 0)
            warm_directory(top, dir);
    }
}

static void warm_next(Fs *fs, int top)
{
    Warm *warm = fs->warm;
    guint number = warm->next % warm->paths->len;
    bool is_first_pass = warm->next++ < warm->paths->len;
    const char *path = warm->paths->pdata[number];
    struct stat st;

    if (is_first_pass)
        warm_names(top, path, number > 0 ? warm->paths->pdata[number - 1] : NULL);

    /* The open brings the content along; see pages.h. */
    int file = open_beneath(top, path, O_PATH, 0);
    if (fstatat(file, "", &st, AT_EMPTY_PATH) == 0 && !is_first_pass && S_ISREG(st.st_mode) &&
        st.st_size <= fs->fill_limit) {
        notifier_close(open_beneath(top, path, O_RDONLY | O_NONBLOCK | O_NOATIME, 0));
        warm->content += MAX(st.st_size, 4096);
    }
    notifier_close(file);
}

static void run(Fs *fs, void *data G_GNUC_UNUSED)
{
    Warm *warm = fs->warm;
    gint64 began = g_get_monotonic_time() - warm->spent;
    unsigned requests = pool_sandbox_requests(fs->pool);
    int top = open_beneath(fs->view_fd, fs->config.workspace + 1, O_PATH | O_DIRECTORY, 0);
    bool is_done = top < 0;

    while (!is_done && pool_sandbox_requests(fs->pool) == requests) {
        warm_next(fs, top);
        warm->spent = g_get_monotonic_time() - began;
        is_done = warm->next == 2 * warm->paths->len || warm->content > MOST_CONTENT ||
                  warm->spent > MOST_MICROSECONDS;
    }
    notifier_close(top);
    if (is_done)
        g_ptr_array_set_size(warm->paths, 0);
    warm->running = is_done;
}

/* Where no watch sees the host's changes, the kernel keeps nothing for long. */
static bool is_worthwhile(const Fs *fs)
{
    g_auto(Fd) workspace = open_real(fs->config.workspace, O_PATH);

    return !fs->config.is_further && fs->view_fd >= 0 && fs->inotify >= 0 &&
           cache_is_local(workspace);
}

void warm_resume(Fs *fs)
{
    if (!fs->warm) {
        fs->warm = g_new0(Warm, 1);
        fs->warm->paths =
            policy_tracked_paths(fs->config.policy, is_worthwhile(fs) ? MOST_FILES : 0);
        fs->warm->running = fs->warm->paths->len == 0;
    }
    if (!atomic_exchange(&fs->warm->running, true) &&
        notifier_send(fs->prefetch_notifier, run, NULL))
        notifier_reinforce(fs->prefetch_notifier, 1);
}

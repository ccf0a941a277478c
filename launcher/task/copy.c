#include "launcher/task/copy.h"

#include <fcntl.h>

#include "launcher/common/activity.h"
#include "launcher/store/subtree.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define THREADS 4
/* Threads that make files in one directory wait for each other, so each takes a stretch. */
#define STRETCH 128

typedef struct {
    const Copy *copy;
    int from, to;
    GPtrArray *files;
    int *results; /* one for each file */
    gint next;
} Copying;

static int copy_symlink(const Copying *self, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_auto(Fd) link = open_beneath(self->from, path, O_PATH, 0);
    g_auto(Fd) dir = link < 0 ? link : open_beneath(self->to, parent, O_PATH | O_DIRECTORY, 0);
    char text[PATH_MAX] = "";
    int result = dir < 0 ? dir : sys(readlinkat(link, "", text, sizeof text - 1));

    return result < 0 ? result : sys(symlinkat(text, dir, name));
}

static int copy_file(const Copying *self, const char *path)
{
    g_auto(Fd) from = open_beneath(self->from, path, O_RDONLY | O_NONBLOCK, 0);
    struct stat st;

    activity_count();
    if (from == -ELOOP)
        return copy_symlink(self, path);
    if (from < 0 || fstat(from, &st) < 0)
        return -errno;

    g_auto(Fd) to =
        open_beneath(self->to, path, O_WRONLY | O_CREAT | O_EXCL, st.st_mode & ACCESSPERMS);
    int result = to < 0 ? to : file_copy(from, 0, to, 0, st.st_size);
    return result < 0 ? result : sys(futimens(to, (struct timespec[]){st.st_atim, st.st_mtim}));
}

static void *copy_stretches(void *data)
{
    Copying *self = data;

    for (guint first; (first = g_atomic_int_add(&self->next, STRETCH)) < self->files->len;)
        for (guint i = first; i < MIN(first + STRETCH, self->files->len); i++)
            self->results[i] = copy_file(self, self->files->pdata[i]);
    return NULL;
}

/* A directory that cannot be made shows when its files are. */
static bool visit(const char *path, mode_t type, void *data)
{
    Copying *self = data;

    if (self->copy->skips(path, S_ISDIR(type), self->copy->data))
        return false;
    if (S_ISDIR(type))
        fd_clear(&(Fd){open_made_dir(self->to, path, 0777)});
    else if (S_ISREG(type) || S_ISLNK(type))
        g_ptr_array_add(self->files, g_strdup(path));
    return true;
}

static bool is_in_skipped_dir(const Copy *copy, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        g_autofree char *dir = g_strndup(path, (size_t)(slash - path));

        if (copy->skips(dir, true, copy->data))
            return true;
    }
    return false;
}

static bool find_files(Copying *self, const GPtrArray *paths, GError **error)
{
    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *parent = g_path_get_dirname(paths->pdata[i]);

        if (is_in_skipped_dir(self->copy, paths->pdata[i]))
            continue;

        g_auto(Fd) made = open_made_dir(self->to, parent, 0777);
        if (made < 0 && made != -ELOOP && made != -ENOTDIR)
            return text_fail_errno(error, "make %s/%s", self->copy->to, parent);
        if (made >= 0 && !subtree_walk(self->copy->from, paths->pdata[i], visit, self, error))
            return false;
    }
    return true;
}

GPtrArray *copy_paths(const Copy *copy, const GPtrArray *paths, GError **error)
{
    g_auto(Fd) from = open_real(copy->from, O_PATH | O_DIRECTORY);
    g_auto(Fd) to = open_real(copy->to, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) copied = g_ptr_array_new_with_free_func(g_free);
    Copying self = {copy, from, to, .files = files};
    GThread *threads[THREADS];

    if (!find_files(&self, paths, error))
        return NULL;

    g_autofree int *results = self.results = g_new0(int, files->len);
    for (size_t i = 0; i < THREADS; i++)
        threads[i] = g_thread_new("copy", copy_stretches, &self);
    for (size_t i = 0; i < THREADS; i++)
        g_thread_join(threads[i]);

    for (guint i = 0; i < files->len; i++) {
        const char *path = files->pdata[i];

        if (results[i] == 0) {
            g_ptr_array_add(copied, g_strdup(path));
        } else if (results[i] != -EEXIST &&
                   (results[i] != -ENOENT || path_type(copy->from, path))) {
            text_fail(error, "copy %s/%s: %s", copy->from, path, g_strerror(-results[i]));
            return NULL;
        }
    }
    return g_steal_pointer(&copied);
}

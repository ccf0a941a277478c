#include "fs/core/notifier.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "fs/core/node.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define MOST_TASKS 100000
#define EXPIRE_ONLY 1

typedef struct {
    GList link;
    Task task; /* or else an invalidation: */
    void *data;
    fuse_ino_t id;
    bool drops;
    sem_t *done;
    char name[];
} Job;

struct Notifier {
    Fs *fs;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    GQueue invalidations, tasks;
    unsigned threads, idle;
    bool stopped;
    sem_t started;
    atomic_int start_result;
};

Notifier *notifier_new(Fs *fs)
{
    Notifier *notifier = g_new0(Notifier, 1);

    notifier->fs = fs;
    pthread_mutex_init(&notifier->lock, NULL);
    pthread_cond_init(&notifier->wake, NULL);
    sem_init(&notifier->started, 0, 0);
    return notifier;
}

static int by_number(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

/* Raw system calls: ThreadSanitizer assumes one descriptor table. */
static int take_own_descriptors(const Fs *fs)
{
    /* A watch ends with its node, which a task may be the last to hold. */
    int kept[] = {fs->config.fuse_fd, fs->config.view_fd, fs->inotify};
    int next = STDERR_FILENO + 1;

    if (syscall(SYS_unshare, CLONE_FILES) < 0 ||
        syscall(SYS_dup3, fs->config.spare_fd, fs->config.fuse_fd, 0) < 0)
        return -errno;
    qsort(kept, G_N_ELEMENTS(kept), sizeof *kept, by_number);
    for (size_t i = 0; i < G_N_ELEMENTS(kept); i++) {
        if (kept[i] > next)
            syscall(SYS_close_range, next, kept[i] - 1, 0);
        next = MAX(next, kept[i] + 1);
    }
    return sys(syscall(SYS_close_range, next, ~0U, 0));
}

static Job *next_job(Notifier *notifier)
{
    HOLD(&notifier->lock);
    notifier->idle++;
    while (notifier->stopped || notifier->invalidations.length + notifier->tasks.length == 0)
        pthread_cond_wait(&notifier->wake, &notifier->lock);
    notifier->idle--;
    return g_queue_pop_head_link(notifier->invalidations.length ? &notifier->invalidations
                                                                : &notifier->tasks)
        ->data;
}

/* libfuse's call for this differs between its versions, and refuses an older kernel. */
void notifier_expire_name_now(Fs *fs, fuse_ino_t dir, const char *name)
{
    uint32_t length = (uint32_t)strlen(name);
    struct {
        struct fuse_out_header header;
        struct fuse_notify_inval_entry_out entry;
    } message = {
        {.len = (uint32_t)sizeof message + length + 1, .error = FUSE_NOTIFY_INVAL_ENTRY},
        {dir, length, EXPIRE_ONLY},
    };
    struct iovec parts[] = {{&message, sizeof message}, {(char *)name, length + 1}};

    syscall(SYS_writev, fs->config.fuse_fd, parts, G_N_ELEMENTS(parts));
}

static void *run(void *data)
{
    Notifier *notifier = data;
    Fs *fs = notifier->fs;
    int result = take_own_descriptors(fs);

    notifier->start_result = result;
    sem_post(&notifier->started);
    if (result < 0)
        return NULL;
    for (;;) {
        g_autofree Job *job = next_job(notifier);

        if (job->task)
            job->task(fs, job->data);
        else if (job->drops)
            fuse_lowlevel_notify_inval_entry(fs->session, job->id, job->name, strlen(job->name));
        else if (*job->name)
            notifier_expire_name_now(fs, job->id, job->name);
        else
            fuse_lowlevel_notify_inval_inode(fs->session, job->id, 0, 0);
        if (job->done)
            sem_post(job->done);
    }
}

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) < 0)
        continue;
}

int notifier_start(Notifier *notifier)
{
    int result = thread_start(run, notifier);

    if (result == 0) {
        wait_for(&notifier->started);
        result = notifier->start_result;
    }

    HOLD(&notifier->lock);
    notifier->threads += result == 0;
    return result;
}

void notifier_reinforce(Notifier *notifier, unsigned most)
{
    pthread_mutex_lock(&notifier->lock);
    bool needed = notifier->tasks.length > notifier->idle && notifier->threads < most;
    pthread_mutex_unlock(&notifier->lock);
    if (needed)
        notifier_start(notifier);
}

bool notifier_stop(Notifier *notifier)
{
    HOLD(&notifier->lock);
    notifier->stopped = true;
    return notifier->idle == notifier->threads;
}

static bool queue(Notifier *notifier, Job fields, const char *name)
{
    HOLD(&notifier->lock);
    if (fields.task && !fields.done && notifier->tasks.length >= MOST_TASKS)
        return false;

    size_t size = strlen(name) + 1;
    Job *job = g_malloc(sizeof *job + size);
    *job = fields;
    job->link.data = job;
    memcpy(job->name, name, size);
    g_queue_push_tail_link(job->task ? &notifier->tasks : &notifier->invalidations, &job->link);
    pthread_cond_signal(&notifier->wake);
    return true;
}

bool notifier_send(Notifier *notifier, Task task, void *data)
{
    return queue(notifier, (Job){.task = task, .data = data}, "");
}

void notifier_expire_name(Fs *fs, fuse_ino_t dir, const char *name)
{
    queue(fs->name_notifier, (Job){.id = dir}, name);
}

void notifier_drop_name(Fs *fs, fuse_ino_t dir, const char *name)
{
    queue(fs->name_notifier, (Job){.id = dir, .drops = true}, name);
}

void notifier_expire_listing(Fs *fs, fuse_ino_t dir)
{
    queue(fs->name_notifier, (Job){.id = dir}, "");
}

void notifier_expire_link(Fs *fs, fuse_ino_t symlink)
{
    queue(fs->page_notifier, (Job){.id = symlink}, "");
}

void notifier_await(Fs *fs, Task task, void *data)
{
    sem_t done;

    sem_init(&done, 0, 0);
    queue(fs->page_notifier, (Job){.task = task, .data = data, .done = &done}, "");
    wait_for(&done);
    sem_destroy(&done);
}

int notifier_open(Fs *fs, const Node *dir, int flags)
{
    pthread_mutex_lock(&fs->lock);
    g_autofree char *path = node_path(dir, NULL);
    pthread_mutex_unlock(&fs->lock);
    return open_beneath(fs->config.view_fd, path + 1, flags | O_DIRECTORY, 0);
}

void notifier_close(int fd)
{
    if (fd >= 0)
        syscall(SYS_close, fd);
}

#include "fs/core/notifier.h"

#include <fcntl.h>
#include <sched.h>
#include <semaphore.h>
#include <string.h>
#include <sys/syscall.h>

#include "fs/cache/watch.h"
#include "fs/core/node.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define MOST_ERRANDS 100000

typedef struct {
    GList link;
    Errand errand; /* or else an invalidation: */
    void *data;
    fuse_ino_t id;
    sem_t *done;
    char name[];
} Job;

struct Courier {
    Fs *fs;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    GQueue invalidations, errands;
    unsigned threads, idle;
    bool stopped;
    sem_t started;
    atomic_int start_result;
};

Courier *courier_new(Fs *fs)
{
    Courier *courier = g_new0(Courier, 1);

    courier->fs = fs;
    pthread_mutex_init(&courier->lock, NULL);
    pthread_cond_init(&courier->wake, NULL);
    sem_init(&courier->started, 0, 0);
    return courier;
}

static int by_number(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

/* Raw system calls: ThreadSanitizer assumes one descriptor table. */
static int take_own_descriptors(const Fs *fs)
{
    /* A watch ends with its node, which an errand may be the last to hold. */
    int kept[] = {fs->config.fuse_fd, fs->config.view_fd, watcher_fd(fs->watcher)};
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

static Job *next_job(Courier *courier)
{
    HOLD(&courier->lock);
    courier->idle++;
    while (courier->stopped || courier->invalidations.length + courier->errands.length == 0)
        pthread_cond_wait(&courier->wake, &courier->lock);
    courier->idle--;
    return g_queue_pop_head_link(courier->invalidations.length ? &courier->invalidations
                                                               : &courier->errands)
        ->data;
}

static void *run(void *data)
{
    Courier *courier = data;
    Fs *fs = courier->fs;
    int result = take_own_descriptors(fs);

    courier->start_result = result;
    sem_post(&courier->started);
    if (result < 0)
        return NULL;
    for (;;) {
        g_autofree Job *job = next_job(courier);

        if (job->errand)
            job->errand(fs, job->data);
        else if (*job->name)
            fuse_lowlevel_notify_inval_entry(fs->session, job->id, job->name, strlen(job->name));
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

int courier_start(Courier *courier)
{
    int result = thread_start(run, courier);

    if (result == 0) {
        wait_for(&courier->started);
        result = courier->start_result;
    }

    HOLD(&courier->lock);
    courier->threads += result == 0;
    return result;
}

void courier_reinforce(Courier *courier, unsigned most)
{
    pthread_mutex_lock(&courier->lock);
    bool needed = courier->errands.length > courier->idle && courier->threads < most;
    pthread_mutex_unlock(&courier->lock);
    if (needed)
        courier_start(courier);
}

bool courier_stop(Courier *courier)
{
    HOLD(&courier->lock);
    courier->stopped = true;
    return courier->idle == courier->threads;
}

static bool queue(Courier *courier, Job fields, const char *name)
{
    HOLD(&courier->lock);
    if (fields.errand && !fields.done && courier->errands.length >= MOST_ERRANDS)
        return false;

    size_t size = strlen(name) + 1;
    Job *job = g_malloc(sizeof *job + size);
    *job = fields;
    job->link.data = job;
    memcpy(job->name, name, size);
    g_queue_push_tail_link(job->errand ? &courier->errands : &courier->invalidations, &job->link);
    pthread_cond_signal(&courier->wake);
    return true;
}

bool courier_send(Courier *courier, Errand errand, void *data)
{
    return queue(courier, (Job){.errand = errand, .data = data}, "");
}

void courier_expire_name(Fs *fs, fuse_ino_t dir, const char *name)
{
    queue(fs->name_courier, (Job){.id = dir}, name);
}

void courier_expire_listing(Fs *fs, fuse_ino_t dir)
{
    queue(fs->name_courier, (Job){.id = dir}, "");
}

void courier_expire_link(Fs *fs, fuse_ino_t symlink)
{
    queue(fs->page_courier, (Job){.id = symlink}, "");
}

void courier_await(Fs *fs, Errand errand, void *data)
{
    sem_t done;

    sem_init(&done, 0, 0);
    queue(fs->page_courier, (Job){.errand = errand, .data = data, .done = &done}, "");
    wait_for(&done);
    sem_destroy(&done);
}

int courier_open(Fs *fs, const Node *dir, int flags)
{
    pthread_mutex_lock(&fs->lock);
    g_autofree char *path = node_path(dir, NULL);
    pthread_mutex_unlock(&fs->lock);
    return open_beneath(fs->config.view_fd, path + 1, flags | O_DIRECTORY, 0);
}

void courier_close(int fd)
{
    if (fd >= 0)
        syscall(SYS_close, fd);
}

#include "fs/core/pool.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>

#include "fs/core/last_dir.h"
#include "fs/core/node.h"
#include "fs/core/notifier.h"

/* Blocked workers can all be waiting for a request behind theirs, so this is only a last resort. */
#define MOST_WORKERS 16384
#define TICK_MILLISECONDS 1
#define QUIET_TICKS 20
#define OPCODE_STATX 52 /* FUSE_STATX, which headers before Linux 6.6 lack */

/* A busy caller's next request comes within microseconds, sooner than a sleeper could wake. */
#define SPIN_MICROSECONDS 50

struct Pool {
    Fs *fs;
    unsigned processors;
    Fd bell; /* wakes the monitor */

    atomic_bool listening; /* a worker waits on the device */
    atomic_bool monitor_sleeps;
    atomic_uint served, drained; /* requests, and times that the queue was found empty */
    atomic_uint sandbox_requests;
    atomic_bool may_spin;
    atomic_int failure;
    atomic_bool ended;

    pthread_mutex_t receiving; /* makes reading a RELEASE and counting it one step */
    pthread_cond_t released;
    unsigned releases, taken;
    bool closed; /* no further request is taken */

    pthread_mutex_t lock;
    pthread_cond_t called;
    unsigned workers, parked, calls;
};

Pool *pool_new(Fs *fs)
{
    Pool *pool = g_new0(Pool, 1);
    cpu_set_t allowed;

    pool->fs = fs;
    pool->processors = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
    thread_init_busy_mutex(&pool->receiving);
    pthread_cond_init(&pool->released, NULL);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->called, NULL);
    return pool;
}

static bool is_release(const struct fuse_buf *request)
{
    return ((const struct fuse_in_header *)request->mem)->opcode == FUSE_RELEASE;
}

static int receive(Pool *pool, struct fuse_buf *request)
{
    HOLD(&pool->receiving);
    while (pool->closed)
        pthread_cond_wait(&pool->released, &pool->receiving);

    int result = fuse_session_receive_buf(pool->fs->session, request);
    pool->taken += result > 0;

    if (result > 0 && is_release(request))
        pool->releases++;
    return result == -EINTR ? -EAGAIN : result;
}

/*
 * Some builds of libfuse 3.18 never answer this request. After one ENOSYS the kernel uses GETATTR
 * instead, as it does with every other libfuse.
 */
static bool decline_statx(const Pool *pool, const struct fuse_buf *request)
{
    const struct fuse_in_header *in = request->mem;
    struct fuse_out_header out = {.len = sizeof out, .error = -ENOSYS, .unique = in->unique};

    return in->opcode == OPCODE_STATX && write(pool->fs->config.fuse_fd, &out, sizeof out) > 0;
}

static void serve(Pool *pool, const struct fuse_buf *request)
{
    bool release = is_release(request);

    if (((const struct fuse_in_header *)request->mem)->pid != 0)
        pool->sandbox_requests++;
    if (!decline_statx(pool, request))
        fuse_session_process_buf(pool->fs->session, request);
    pool->served++;
    if (release) {
        HOLD(&pool->receiving);
        if (--pool->releases == 0)
            pthread_cond_broadcast(&pool->released);
    }
}

unsigned pool_sandbox_requests(const Pool *pool)
{
    return pool->sandbox_requests;
}

void pool_await_releases(Pool *pool)
{
    HOLD(&pool->receiving);
    while (pool->releases > 0)
        pthread_cond_wait(&pool->released, &pool->receiving);
}

/* Spins briefly, if a processor is free for that, and then sleeps. */
static int listen_for_request(Pool *pool, struct fuse_buf *request)
{
    struct pollfd device = {.fd = pool->fs->config.fuse_fd, .events = POLLIN};
    gint64 until = pool->may_spin ? g_get_monotonic_time() + SPIN_MICROSECONDS : 0;
    int result;

    do {
        if (g_get_monotonic_time() >= until) {
            last_dir_drop();
            poll(&device, 1, -1);
        }
        result = receive(pool, request);
    } while (result == -EAGAIN);

    pool->listening = false;
    if (pool->monitor_sleeps && atomic_exchange(&pool->monitor_sleeps, false))
        eventfd_write(pool->bell, 1);
    return result;
}

static void park(Pool *pool)
{
    last_dir_drop();
    HOLD(&pool->lock);
    pool->parked++;
    while (pool->calls == 0)
        pthread_cond_wait(&pool->called, &pool->lock);
    pool->calls--;
}

static void *work(void *data)
{
    Pool *pool = data;
    struct fuse_buf request = {0};
    /* For a umask of the thread's own. */
    int result = unshare(CLONE_FS) < 0 ? -errno : 1;

    while (result > 0 || result == -EAGAIN) {
        result = receive(pool, &request);
        if (result == -EAGAIN) {
            pool->drained++;
            if (atomic_exchange(&pool->listening, true))
                park(pool);
            else
                result = listen_for_request(pool, &request);
        }
        if (result > 0)
            serve(pool, &request);
    }
    pool->failure = result;
    pool->ended = true;
    eventfd_write(pool->bell, 1);
    free(request.mem);
    return NULL;
}

/* Sets one more worker going, unless `limit` are at work. */
static int add_worker(Pool *pool, unsigned limit)
{
    HOLD(&pool->lock);
    if (pool->workers - pool->parked >= limit)
        return 0;
    if (pool->parked > 0) {
        pool->parked--;
        pool->calls++;
        return -pthread_cond_signal(&pool->called);
    }

    int result = thread_start(work, pool);
    pool->workers += result == 0;
    return result;
}

void pool_share(Pool *pool)
{
    if (!pool->listening && !pool->ended)
        add_worker(pool, MOST_WORKERS);
}

/* False when serving is to end. */
static bool pause_monitor(Pool *pool, int milliseconds)
{
    struct pollfd fds[] = {
        {.fd = pool->fs->config.stop_fd, .events = POLLIN},
        {.fd = pool->bell, .events = POLLIN},
    };
    eventfd_t rings;

    poll(fds, G_N_ELEMENTS(fds), milliseconds);
    if (fds[1].revents)
        eventfd_read(pool->bell, &rings);
    return !fds[0].revents && !pool->ended;
}

/* The monitor ticks only while requests come, so an idle view costs nothing. */
static bool sleep_while_idle(Pool *pool, void (*on_idle)(Fs *fs))
{
    on_idle(pool->fs);
    nodes_trim(pool->fs);
    pool->monitor_sleeps = true;
    return !pool->listening || pause_monitor(pool, -1);
}

/* Whether the runnable threads, less the monitor, would each have a processor. */
static bool has_free_processor(const Pool *pool)
{
    char text[128] = "";
    const char *slash =
        pread(pool->fs->config.load_fd, text, sizeof text - 1, 0) > 0 ? strchr(text, '/') : NULL;
    const char *field = slash ? memrchr(text, ' ', slash - text) : NULL;

    return field && pool->processors > 1 && strtoul(field, NULL, 10) <= pool->processors + 1;
}

static bool stop_notifiers(const Fs *fs)
{
    return notifier_stop(fs->prefetch_notifier) && notifier_stop(fs->name_notifier) &&
           notifier_stop(fs->page_notifier);
}

/*
 * A notifier that is waiting for an answer could not exit without it, and a change under way has
 * yet to be reported. A request can also hang on a dead mount, though.
 */
static void wind_down(Pool *pool)
{
    struct pollfd queued = {.fd = pool->fs->config.fuse_fd, .events = POLLIN};

    while (!stop_notifiers(pool->fs)) {
        pool->sandbox_requests++;
        pool_share(pool);
        g_usleep(100);
    }

    /* No process waits for its last RELEASE, and that publishes a draft. */
    gint64 until = g_get_monotonic_time() + G_USEC_PER_SEC;
    while (poll(&queued, 1, 0) > 0 && queued.revents == POLLIN && g_get_monotonic_time() < until) {
        pool_share(pool);
        g_usleep(100);
    }

    pthread_mutex_lock(&pool->receiving);
    unsigned taken = pool->taken;
    pool->closed = true;
    pthread_mutex_unlock(&pool->receiving);

    until = g_get_monotonic_time() + G_USEC_PER_SEC;
    while (pool->served != taken && g_get_monotonic_time() < until)
        g_usleep(100);
}

int pool_run(Pool *pool, void (*on_idle)(Fs *fs))
{
    unsigned served = 0, drained = 0, quiet = 0;

    pool->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (pool->bell < 0 || fcntl(pool->fs->config.fuse_fd, F_SETFL, O_NONBLOCK) < 0)
        return -errno;

    int result = add_worker(pool, 1);
    while (result == 0 && pause_monitor(pool, TICK_MILLISECONDS)) {
        bool progress = pool->served != served;

        pool->may_spin = has_free_processor(pool);
        if (!pool->listening && pool->drained == drained)
            add_worker(pool, progress ? pool->processors : MOST_WORKERS);
        quiet = progress || !pool->listening ? 0 : quiet + 1;
        served = pool->served;
        drained = pool->drained;
        if (quiet > QUIET_TICKS && !sleep_while_idle(pool, on_idle))
            break;
    }
    wind_down(pool);
    return result < 0 ? result : pool->failure;
}

#include "fs/ops/session.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <stdlib.h>

#include "fs/ops/ops.h"

/* RELEASE is a background request, and the kernel holds those back past this number. */
#define MOST_BACKGROUND 256

#define DIRECT_IO_ALLOW_MMAP (1ULL << 36)

/* Features that libfuse 3.14 has no way to ask for, as the kernel numbers them. */
static const uint64_t extra_features =
    FUSE_PARALLEL_DIROPS |    /* lookups in one directory do not wait for each other */
    FUSE_HANDLE_KILLPRIV_V2 | /* the host clears set-uid bits, so no GETXATTR precedes a write */
    FUSE_HANDLE_KILLPRIV | DIRECT_IO_ALLOW_MMAP;

static void op_init(void *data, struct fuse_conn_info *connection)
{
    const Fs *fs = data;
    /*
     * The writeback cache stays off: a write that returned is in the backing file. So do reads in
     * the background: nobody could be killed out of one, and a notifier that waited for its page
     * would keep the connection alive for ever once the workers had died.
     */
    unsigned wanted = FUSE_CAP_POSIX_LOCKS | FUSE_CAP_FLOCK_LOCKS | FUSE_CAP_ATOMIC_O_TRUNC |
                      FUSE_CAP_DONT_MASK | FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_SPLICE_WRITE |
                      FUSE_CAP_CACHE_SYMLINKS;

    if (!fs->config.exact)
        wanted |= FUSE_CAP_READDIRPLUS | FUSE_CAP_READDIRPLUS_AUTO;
    connection->want = wanted & connection->capable;
    connection->max_background = MOST_BACKGROUND;
}

static uint64_t offered_features(const struct fuse_buf *request)
{
    const struct fuse_init_in *init =
        (const void *)((const struct fuse_in_header *)request->mem + 1);

    return init->flags | (init->flags & FUSE_INIT_EXT ? (uint64_t)init->flags2 << 32 : 0);
}

/* libfuse writes its answer into a pipe, and we pass it on with the extra features added. */
static int answer_init(Fs *fs, const struct fuse_buf *request)
{
    uint64_t features = offered_features(request) & extra_features;
    int device = fs->config.fuse_fd;
    struct {
        struct fuse_out_header header;
        struct fuse_init_out init;
    } answer = {0};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;

    g_auto(Fd) from_libfuse = ends[0];
    g_auto(Fd) to_us = ends[1];
    g_auto(Fd) saved = dup(device);
    if (saved < 0 || dup3(to_us, device, O_CLOEXEC) < 0)
        return -errno;
    fuse_session_process_buf(fs->session, request);

    int length = sys(read(from_libfuse, &answer, sizeof answer));
    if (dup3(saved, device, O_CLOEXEC) < 0)
        return -errno;
    if (length < 0 || answer.header.error)
        return -EPROTO;
    fs->direct_maps = features & DIRECT_IO_ALLOW_MMAP;
    answer.init.flags |= (uint32_t)features;
    answer.init.flags2 |= (uint32_t)(features >> 32);
    return MIN(sys(write(device, &answer, length)), 0);
}

int session_start(Fs *fs)
{
    struct fuse_lowlevel_ops ops = {.init = op_init};
    char name[] = "wsfs";
    char *argv[] = {name, NULL};
    struct fuse_args args = FUSE_ARGS_INIT(1, argv);
    g_autofree char *device = g_strdup_printf("/dev/fd/%d", fs->config.fuse_fd);
    struct fuse_buf request = {0};

    ops_add_lookup(&ops);
    ops_add_attributes(&ops);
    ops_add_names(&ops);
    ops_add_rename(&ops);
    ops_add_open(&ops);
    ops_add_io(&ops);
    ops_add_listing(&ops);
    ops_add_locks(&ops);
    ops_add_replayed(&ops);
    fs->session = fuse_session_new(&args, &ops, sizeof ops, fs);
    fuse_opt_free_args(&args);
    if (!fs->session || fuse_session_mount(fs->session, device) != 0)
        return -EINVAL;

    int result = fuse_session_receive_buf(fs->session, &request);
    if (result >= 0)
        result = result > 0 ? answer_init(fs, &request) : -ENODEV;
    free(request.mem);
    return result;
}

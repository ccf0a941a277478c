#include "fs/ops/config_lock.h"

#include "fs/core/pool.h"

#define LOCK_NAME "config.lock"
#define PAUSE_MICROSECONDS 2000
#define MOST_PAUSES 500

/* A reader does not need the lock, and its holder may be waiting for the reader. */
#define MOST_READER_PAUSES 25

static bool is_passing_lock(ViewPath *at)
{
    int result = view_path_stat(at);

    if (result < 0)
        return result == -ENOENT;

    HOLD(&at->fs->lock);
    const Node *node = node_find(at->fs, at->dir, at->name);
    bool is_own = node && node->own_stamp && node_is(node, &at->st);
    return !is_own && time(NULL) - at->st.st_ctime <= 1;
}

bool config_lock_outwait(Call *call, unsigned *pauses)
{
    ViewPath *at = &call->at;
    fuse_req_t req = call->req;
    const char *op = call->event.op;

    if (!at->sight.in_git_dir || !g_str_equal(at->name, LOCK_NAME) || request_is_from_outside(req))
        return false;
    if (++*pauses > MOST_PAUSES || !is_passing_lock(at))
        return false;

    fuse_ino_t dir = node_id(call->fs, at->dir);
    pool_share(call->fs->pool);
    call_clear(call);
    g_usleep(PAUSE_MICROSECONDS);
    *call = (Call){0};
    call_begin(call, req, op, dir, LOCK_NAME);
    return true;
}

static bool is_locked_by_another(Fs *fs, const Node *file, pid_t reader)
{
    HOLD(&fs->lock);
    const Node *lock = node_find(fs, file->parent, LOCK_NAME);
    const Draft *draft = g_hash_table_lookup(fs->drafts, lock);

    return draft && draft->maker != reader && g_str_equal(file->name, "config");
}

void config_lock_give_way(fuse_req_t req, fuse_ino_t id)
{
    /* Readers go on one by one, or they would meet again at the lock. */
    static pthread_mutex_t queue = PTHREAD_MUTEX_INITIALIZER;
    Fs *fs = fuse_req_userdata(req);
    const Node *file = node_from_id(fs, id);
    pid_t reader = fuse_req_ctx(req)->pid;
    unsigned pauses = 0;

    if (fs->draft_count == 0 || !is_locked_by_another(fs, file, reader))
        return;
    pool_share(fs->pool);

    HOLD(&queue);
    do
        g_usleep(PAUSE_MICROSECONDS);
    while (++pauses < MOST_READER_PAUSES && is_locked_by_another(fs, file, reader));
}

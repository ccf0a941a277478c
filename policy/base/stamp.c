#include "policy/base/stamp.h"

#include <fcntl.h>

/* File times advance with the scheduler's tick, 10 ms at most, or in up to two whole seconds. */
#define FINE_TICK (NS_PER_SECOND / 50)
#define COARSE_TICK (2 * NS_PER_SECOND)

/* Unsigned, so that a time beyond the year 2262 wraps around. */
static gint64 nanoseconds(guint64 seconds, guint64 fraction)
{
    return (gint64)(seconds * NS_PER_SECOND + fraction);
}

Stamp stamp_of(const struct stat *st)
{
    return (Stamp){
        .ino = st->st_ino,
        .size = st->st_size,
        .mtime = nanoseconds(st->st_mtim.tv_sec, st->st_mtim.tv_nsec),
        .ctime = nanoseconds(st->st_ctim.tv_sec, st->st_ctim.tv_nsec),
        .mode = st->st_mode,
        .uid = st->st_uid,
        .gid = st->st_gid,
        .links = (guint32)st->st_nlink,
    };
}

bool stamp_read(int dir_fd, const char *name, int flags, Stamp *stamp)
{
    struct statx st;

    if (statx(dir_fd, name, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &st) < 0)
        return false;
    *stamp = (Stamp){
        .ino = st.stx_ino,
        .size = st.stx_size,
        .mtime = nanoseconds(st.stx_mtime.tv_sec, st.stx_mtime.tv_nsec),
        .ctime = nanoseconds(st.stx_ctime.tv_sec, st.stx_ctime.tv_nsec),
        .mode = st.stx_mode,
        .uid = st.stx_uid,
        .gid = st.stx_gid,
        .links = st.stx_nlink,
    };
    return true;
}

bool stamp_equal(const Stamp *a, const Stamp *b)
{
    return stamp_same_directory(a, b) && a->size == b->size && a->mtime == b->mtime &&
           a->ctime == b->ctime && a->links == b->links;
}

bool stamp_same_directory(const Stamp *a, const Stamp *b)
{
    return a->ino == b->ino && a->mode == b->mode && a->uid == b->uid && a->gid == b->gid;
}

gint64 stamp_now(void)
{
    return g_get_real_time() * 1000;
}

StampHash stamp_hash(const struct stat *st)
{
    Stamp stamp = stamp_of(st);
    const guint64 parts[] = {stamp.ino,   stamp.size,  stamp.mode,
                             stamp.links, stamp.ctime, stamp.mtime};
    guint64 hash = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        hash = (hash ^ parts[i]) * 0x9e3779b97f4a7c15ULL;
        hash ^= hash >> 29;
    }
    return hash | 1;
}

gint64 stamp_unsettled_for(const Stamp *stamp, bool coarse)
{
    gint64 tick = coarse || stamp->ctime % NS_PER_SECOND == 0 ? COARSE_TICK : FINE_TICK;

    return MAX(stamp->ctime + tick - stamp_now(), 0);
}

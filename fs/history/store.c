#include "fs/history/store.h"

#include <fcntl.h>
#include <string.h>
#include <xxhash.h>

#include "policy/base/file.h"
#include "policy/base/open.h"

/* Parts of the limit: what is saved between two accounts, and the size of a pack. */
#define ACCOUNT_EVERY 16
#define PACK_PART 64
#define PACK_LIMIT ((guint64)16 * 1024 * 1024)

typedef struct {
    Fd dir, pack;
    unsigned last; /* the number in the latest name */
    char pack_name[32];
    guint64 pack_size, pack_moment;
} Shelf;

struct VersionStore {
    int dir;
    guint64 dir_inode;
    LogWriter *writer;
    unsigned run;
    guint64 limit, unaccounted;
    Shelf shelves[SPACE_CLASSES];
};

VersionStore *version_store_new(int dir, LogWriter *writer, unsigned run, guint64 limit)
{
    VersionStore *store = g_new0(VersionStore, 1);

    *store = (VersionStore){.dir = dir, .writer = writer, .run = run, .limit = limit};
    for (size_t i = 0; i < SPACE_CLASSES; i++)
        store->shelves[i].dir = store->shelves[i].pack = -1;
    return store;
}

void version_store_free(VersionStore *store)
{
    for (size_t i = 0; i < SPACE_CLASSES; i++) {
        fd_clear(&store->shelves[i].dir);
        fd_clear(&store->shelves[i].pack);
    }
    if (store->dir_inode)
        space_spend(store->dir, store->unaccounted, store->limit);
    g_free(store);
}

static int open_shelf(VersionStore *store, SpaceClass kind)
{
    Shelf *shelf = &store->shelves[kind];
    int dir = log_writer_dir(store->writer);
    struct stat st;

    if (!store->dir_inode && fstat(store->dir, &st) == 0)
        store->dir_inode = st.st_ino;
    if (shelf->dir < 0)
        shelf->dir = dir < 0 ? dir : open_made_dir(dir, space_class_name(kind), 0700);
    return MIN(shelf->dir, 0);
}

int version_store_keep_log(VersionStore *store)
{
    return open_shelf(store, SPACE_ORIGINAL);
}

static void stored(VersionStore *store, SpaceClass kind, const char *name, off_t size,
                   LogContent *content)
{
    content->place = CONTENT_STORED;
    content->file = g_strdup_printf("%u/%s/%s", store->run, space_class_name(kind), name);
    store->unaccounted += kind == SPACE_ORIGINAL ? 0 : (guint64)size;
    if (store->unaccounted <= store->limit / ACCOUNT_EVERY)
        return;
    space_spend(store->dir, store->unaccounted, store->limit);
    store->unaccounted = 0;
    fd_clear(&store->shelves[SPACE_REBUILT].pack);
    fd_clear(&store->shelves[SPACE_MADE].pack);
}

/* Another writer of the run may have taken a name. */
static Fd create(Shelf *shelf, const char *prefix, char name[static 32])
{
    Fd fd;

    do {
        g_snprintf(name, 32, "%s%u", prefix, ++shelf->last);
        fd = open_beneath(shelf->dir, name, O_RDWR | O_CREAT | O_EXCL, 0600);
    } while (fd == -EEXIST);
    return fd;
}

static int open_pack(const VersionStore *store, Shelf *shelf, guint64 moment)
{
    struct stat st;

    /* Another run may have pruned it. */
    if (shelf->pack_size > MIN(store->limit / PACK_PART, PACK_LIMIT) ||
        (shelf->pack_moment != moment && (fstat(shelf->pack, &st) < 0 || st.st_nlink == 0)))
        fd_clear(&shelf->pack);
    shelf->pack_moment = moment;
    if (shelf->pack < 0) {
        shelf->pack = create(shelf, SPACE_PACK, shelf->pack_name);
        shelf->pack_size = 0;
    }
    return MIN(shelf->pack, 0);
}

static int copy_small(VersionStore *store, SpaceClass kind, int fd, off_t size, LogContent *content)
{
    Shelf *shelf = &store->shelves[kind];
    g_autofree char *data = g_malloc(size);
    int result = file_read_at(fd, data, size, (off_t)content->skipped);

    if (result != size)
        return result < 0 ? result : -ENODATA;
    if ((result = open_pack(store, shelf, log_writer_now(store->writer))) < 0 ||
        (result = file_write_at(shelf->pack, data, size, (off_t)shelf->pack_size)) < 0)
        return result;
    content->offset = shelf->pack_size;
    content->checksum = size > 0 ? XXH3_64bits(data, size) : 0;
    shelf->pack_size += size;
    stored(store, kind, shelf->pack_name, size, content);
    return 0;
}

int version_store_copy(VersionStore *store, SpaceClass kind, int fd, off_t size,
                       LogContent *content)
{
    Shelf *shelf = &store->shelves[kind];
    int result = open_shelf(store, kind);
    char name[32];

    size -= (off_t)content->skipped;
    if (result < 0 || size <= STORE_SMALL)
        return result ?: copy_small(store, kind, fd, size, content);

    g_auto(Fd) copy = create(shelf, "", name);
    result = copy < 0 ? copy : file_copy(fd, (off_t)content->skipped, copy, 0, size);
    if (result == 0)
        result = version_checksum(copy, 0, size, &content->checksum);
    /* NFS tells of a full disk only now. */
    if (result == 0)
        result = sys(close(g_steal_fd(&copy)));
    fd_clear(&copy);
    if (result == 0)
        stored(store, kind, name, size, content);
    else
        unlinkat(shelf->dir, name, 0);
    return result;
}

int version_store_link(VersionStore *store, SpaceClass kind, int dir, const char *name, off_t size,
                       LogContent *content)
{
    Shelf *shelf = &store->shelves[kind];
    int result = open_shelf(store, kind) ?: -EEXIST;
    char link[SPACE_LINK_DIGITS + 1];

    while (result == -EEXIST) {
        g_snprintf(link, sizeof link, "%0*u", SPACE_LINK_DIGITS, ++shelf->last);
        result = sys(linkat(dir, name, shelf->dir, link, 0));
    }
    if (result < 0)
        return result;
    content->linked_in = store->dir_inode;
    stored(store, kind, link, size, content);
    return 0;
}

void version_store_unlink(VersionStore *store, const LogContent *content)
{
    unlinkat(store->dir, content->file, 0);
}

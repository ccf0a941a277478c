/*
 * Directory listings. Opening a directory sends us nothing, so a reader has no state here: its
 * offset is a hash of the last name it got, and entries come in the order of their hashes. That
 * stays valid, on any filesystem, while names come and go.
 */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "fs/cache/cache.h"
#include "fs/call.h"
#include "fs/ops/ops.h"
#include "fs/record/report.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define KEPT_LISTINGS 16

/* Set in the last entry's offset, so that the request for what follows it costs nothing. */
#define OFFSET_LAST 1

typedef struct {
    off_t offset;
    ino_t ino;
    const char *name;
    mode_t type;
} Entry;

typedef struct {
    unsigned refs; /* under Fs.lock */
    fuse_ino_t dir;
    GArray *entries;
    GStringChunk *names;
} Listing;

/* The newest listings that are being read in parts. */
struct Listings {
    Listing *kept[KEPT_LISTINGS];
    unsigned next;
};

Listings *listings_new(void)
{
    return g_new0(Listings, 1);
}

static off_t offset_of(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325ULL;

    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return 2 * (off_t)strlen(name);
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 0x100000001b3ULL;
    return (off_t)MAX(hash >> 2, 3) << 1;
}

static bool is_dots(const Entry *entry)
{
    return entry->offset <= 4;
}

static void add(Listing *listing, const char *name, ino_t ino, mode_t type)
{
    Entry entry = {offset_of(name), ino, g_string_chunk_insert(listing->names, name), type};

    g_array_append_val(listing->entries, entry);
}

static bool is_visible(const ViewPath *dir, GString *path, const char *name, mode_t type)
{
    size_t length = path->len;

    g_string_append(path, name);
    PolicySight sight = policy_see(dir->fs->config.policy, path->str, S_ISDIR(type));
    g_string_truncate(path, length);
    /* In the private home, what the host has under a name takes its place. */
    return sight.access != POLICY_HIDDEN &&
           (sight.source == POLICY_FROM_HOME || dir->backing != BACKING_HOME);
}

static int add_backing(Listing *listing, ViewPath *dir, GStrv added)
{
    g_auto(Fd) fd = view_path_open_listing(dir);
    g_autoptr(GString) path = g_string_append_c(g_string_new(dir->path), '/');
    _Alignas(struct dirent64) char buffer[32768];
    int length;

    if (fd < 0) {
        add(listing, "..", 1, S_IFDIR);
        return dir->sight.access == POLICY_ANCESTOR ? 0 : fd;
    }
    while ((length = sys(getdents64(fd, buffer, sizeof buffer))) > 0) {
        for (int at = 0; at < length;) {
            const struct dirent64 *entry = (const struct dirent64 *)&buffer[at];
            const char *name = entry->d_name;

            at += entry->d_reclen;
            if (strcmp(name, ".") == 0 || (added && g_strv_contains((const char **)added, name)))
                continue;
            mode_t type = file_entry_type(fd, name, entry->d_type);
            if (strcmp(name, "..") == 0 || (type && is_visible(dir, path, name, type)))
                add(listing, name, cache_inode_number(dir->fs, dir->st.st_dev, entry->d_ino), type);
        }
    }
    return length;
}

static void add_name(Listing *listing, const ViewPath *dir, const char *name)
{
    g_auto(ViewPath) at = VIEW_PATH_NONE;

    view_path_of_name(&at, dir->fs, dir->node, name);
    if (view_path_stat(&at) == 0)
        add(listing, name, cache_inode_number(dir->fs, at.st.st_dev, at.st.st_ino),
            at.st.st_mode & S_IFMT);
}

static int by_offset(gconstpointer one, gconstpointer other)
{
    const Entry *a = one, *b = other;

    return (a->offset > b->offset) - (a->offset < b->offset);
}

static int read_listing(Listing *listing, ViewPath *dir)
{
    Fs *fs = dir->fs;
    g_auto(GStrv) added = held_add_names(fs->config.held, dir->path,
                                         policy_added_names(fs->config.policy, dir->path));

    pthread_mutex_lock(&fs->lock);
    dir->node->has_pages = true;
    dir->node->pages_stamp =
        dir->replaced ? STAMP_FOREIGN : cache_settled_stamp(&dir->st, dir->node->remote);
    pthread_mutex_unlock(&fs->lock);

    add(listing, ".", cache_inode_number(fs, dir->st.st_dev, dir->st.st_ino), S_IFDIR);
    for (GStrv name = added; name && *name; name++)
        add_name(listing, dir, *name);
    int result = add_backing(listing, dir, added);
    g_array_sort(listing->entries, by_offset);
    return result;
}

static void unref(Listing *listing)
{
    if (!listing || --listing->refs > 0)
        return;
    g_array_unref(listing->entries);
    g_string_chunk_free(listing->names);
    g_free(listing);
}

static Listing **find_kept(const Fs *fs, fuse_ino_t dir)
{
    for (Listing **slot = fs->listings->kept; slot < fs->listings->kept + KEPT_LISTINGS; slot++)
        if (*slot && (*slot)->dir == dir)
            return slot;
    return NULL;
}

/* A reader that starts gets a new listing; one that goes on gets that or a newer one. */
static Listing *take_listing(Fs *fs, fuse_ino_t dir, bool starting)
{
    HOLD(&fs->lock);
    Listing **slot = find_kept(fs, dir);

    if (slot && !starting) {
        (*slot)->refs++;
        return *slot;
    }
    if (slot)
        unref(g_steal_pointer(slot));

    Listing *listing = g_new(Listing, 1);
    *listing =
        (Listing){1, dir, g_array_new(FALSE, FALSE, sizeof(Entry)), g_string_chunk_new(1024)};
    return listing;
}

static void put_listing(Fs *fs, Listing *listing, bool finished)
{
    HOLD(&fs->lock);
    Listing **slot = find_kept(fs, listing->dir);

    if (!finished && !slot) {
        slot = &fs->listings->kept[fs->listings->next++ % KEPT_LISTINGS];
        unref(*slot);
        *slot = listing;
        return;
    }
    if (finished && slot && *slot == listing)
        unref(g_steal_pointer(slot));
    unref(listing);
}

static guint first_after(const GArray *entries, off_t offset)
{
    guint low = 0, high = entries->len;

    while (low < high) {
        guint middle = low + (high - low) / 2;

        if (g_array_index(entries, Entry, middle).offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Looks the entry up ahead of the caller, except where that would not last. */
static void describe(const ViewPath *dir, const Entry *entry, struct fuse_entry_param *described)
{
    g_auto(ViewPath) at = VIEW_PATH_NONE;

    if (is_dots(entry) || dir->fd < 0 || dir->replaced ||
        (dir->sight.cache != POLICY_CACHE_WATCHED && dir->sight.cache != POLICY_CACHE_AT_REST))
        return;
    /* Nobody has asked for it, and it may be hung. */
    if (S_ISDIR(entry->type) && open_is_mount(dir->fd, entry->name))
        return;
    view_path_of_name(&at, dir->fs, dir->node, entry->name);
    at.dir_fd = dir->fd;
    if (at.sight.source == dir->sight.source && at.backing != BACKING_HELD &&
        view_path_stat(&at) == 0)
        cache_enter(&at, described);
    at.dir_fd = -1;
}

typedef struct {
    char *data;
    size_t size, used;
    bool plus;
} Reply;

static bool add_to_reply(Call *call, Reply *reply, const Entry *entry, bool last)
{
    struct fuse_entry_param described = {.attr = {.st_ino = entry->ino, .st_mode = entry->type}};
    off_t offset = entry->offset | (last ? OFFSET_LAST : 0);
    char *at = reply->data + reply->used;
    size_t size = reply->plus ? fuse_add_direntry_plus(call->req, NULL, 0, entry->name, NULL, 0)
                              : fuse_add_direntry(call->req, NULL, 0, entry->name, NULL, 0);

    if (size > reply->size - reply->used)
        return false;
    if (reply->plus) {
        describe(&call->at, entry, &described);
        fuse_add_direntry_plus(call->req, at, size, entry->name, &described, offset);
    } else {
        fuse_add_direntry(call->req, at, size, entry->name, &described.attr, offset);
    }
    reply->used += size;
    return true;
}

static void report_names(Call *call, const Listing *listing, GPtrArray *names)
{
    for (guint i = 0; i < listing->entries->len; i++) {
        const Entry *entry = &g_array_index(listing->entries, Entry, i);

        if (!is_dots(entry))
            g_ptr_array_add(names, g_strdup_printf("%c%s", IFTODT(entry->type), entry->name));
    }
    call->event.names = names;
}

/*
 * There is no OPENDIR, and the kernel does not retry a READDIR. So a reader that starts on a
 * directory that has been replaced gets what the path holds now, as opendir() would give it.
 */
static int open_for_listing(ViewPath *dir, off_t offset)
{
    if (offset != 0 || !node_may_follow_path(dir->fs, dir->node))
        return view_path_open_node(dir, false);

    int result = view_path_open(dir, dir->node->remote ? O_RDONLY | O_DIRECTORY : O_PATH);
    return result < 0 ? view_path_open_node(dir, false) : 0;
}

static int list(Call *call, fuse_ino_t id, off_t offset, Reply *reply, GPtrArray *names)
{
    int result = open_for_listing(&call->at, offset);

    if (result < 0)
        return result;

    Listing *listing = take_listing(call->fs, id, offset == 0);
    GArray *entries = listing->entries;
    if (entries->len == 0) {
        result = read_listing(listing, &call->at);
        call_did(call, FS_EVENT_LIST);
        if (result == 0 && names)
            report_names(call, listing, names);
    }

    guint next = result < 0 ? entries->len : first_after(entries, offset);
    while (next < entries->len && add_to_reply(call, reply, &g_array_index(entries, Entry, next),
                                               next + 1 == entries->len))
        next++;
    put_listing(call->fs, listing, next == entries->len);
    return result;
}

static void handle_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset, bool plus)
{
    const Fs *fs = fuse_req_userdata(req);
    g_auto(Call) call = {0};

    if ((offset & OFFSET_LAST) && !fs->config.trace) {
        fuse_reply_buf(req, NULL, 0);
        return;
    }

    g_autofree char *data = g_malloc(size);
    g_autoptr(GPtrArray) names = report_is_full(fs) ? g_ptr_array_new_with_free_func(g_free) : NULL;
    Reply reply = {.data = data, .size = size, .plus = plus};
    call_begin(&call, req, plus ? "readdirplus" : "readdir", id, NULL);
    if (call_end(&call, offset & OFFSET_LAST ? 0 : list(&call, id, offset, &reply, names)))
        fuse_reply_buf(req, data, reply.used);
}

static void op_readdir(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                       struct fuse_file_info *info G_GNUC_UNUSED)
{
    handle_readdir(req, id, size, offset, false);
}

static void op_readdirplus(fuse_req_t req, fuse_ino_t id, size_t size, off_t offset,
                           struct fuse_file_info *info G_GNUC_UNUSED)
{
    handle_readdir(req, id, size, offset, true);
}

/* ENOSYS tells the kernel to open directories by itself from now on, and to cache listings. */
static void op_opendir(fuse_req_t req, fuse_ino_t id G_GNUC_UNUSED,
                       struct fuse_file_info *info G_GNUC_UNUSED)
{
    fuse_reply_err(req, ENOSYS);
}

void ops_add_listing(struct fuse_lowlevel_ops *ops)
{
    ops->opendir = op_opendir;
    ops->readdir = op_readdir;
    ops->readdirplus = op_readdirplus;
}

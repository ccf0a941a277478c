#include "fs/validated.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/uio.h>

#include "fs/cache/replay.h"
#include "fs/cache/watch.h"
#include "fs/core/handle.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define SIGNATURE "DIRC"
#define SPOILT "#IRC"

/* `size` bytes: the start of `old`, then zeros. */
static char *resized(GBytes *old, size_t kept, size_t size)
{
    char *content = g_malloc0(size + 1);

    if (MIN(kept, size) > 0)
        memcpy(content, g_bytes_get_data(old, NULL), MIN(kept, size));
    return content;
}

static bool starts_with(GBytes *content, GBytes *start)
{
    size_t size = g_bytes_get_size(start);

    return size == 0 ||
           (g_bytes_get_size(content) >= size &&
            memcmp(g_bytes_get_data(content, NULL), g_bytes_get_data(start, NULL), size) == 0);
}

static int replace_content(Call *call, int fd, GBytes *before, GBytes **after)
{
    int result = call_judge(call, before, after);

    if (result < 0 || g_bytes_equal(before, *after))
        return result;
    if (call->decision.append_only && !starts_with(*after, before))
        return -EROFS;

    g_auto(Fd) file = fd_reopen(fd, O_WRONLY);
    return file < 0 ? file : file_write(file, *after);
}

/* Git distrusts the entries that are as new as their index, so the time is kept. */
static int fill(int fd, GBytes *content, const struct stat *like)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, like->st_mtim};
    int result = file_write(fd, content);

    if (result == 0)
        result = sys(fchmod(fd, like->st_mode & ACCESSPERMS));
    return result < 0 ? result : sys(futimens(fd, times));
}

/* Puts a new file at the place in one step. It stays open in *kept, unless that is NULL. */
static int put_copy(const Place *to, GBytes *content, const struct stat *like, unsigned flags,
                    Fd *kept)
{
    guint64 unique;
    int result = sys(getrandom(&unique, sizeof unique, 0));

    if (result < 0)
        return result;

    g_autofree char *scratch =
        g_strdup_printf(POLICY_SCRATCH_PREFIX "%" G_GINT64_MODIFIER "x", unique);
    g_auto(Fd) fd = open_beneath(to->dir_fd, scratch, O_RDWR | O_CREAT | O_EXCL, 0600);
    result = fd < 0 ? fd : fill(fd, content, like);
    if (result == 0 && kept)
        *kept = g_steal_fd(&fd);
    else if (result == 0)
        result = sys(close(g_steal_fd(&fd)));
    if (result == 0)
        result = sys(renameat2(to->dir_fd, scratch, to->dir_fd, to->name, flags));
    if (result < 0)
        unlinkat(to->dir_fd, scratch, 0);
    return result;
}

/* Reads a file of up to `limit` bytes, with the true signature if it has a draft's. */
static int read_whole(int path, size_t limit, GBytes **content, struct stat *st)
{
    int result = sys(fstat(path, st));

    if (result < 0)
        return result;
    if (!S_ISREG(st->st_mode))
        return -EROFS;

    g_auto(Fd) fd = fd_reopen(path, O_RDONLY);
    result = fd < 0 ? fd : sys(fstat(fd, st));
    if (result < 0)
        return result;
    if ((size_t)st->st_size > limit)
        return -EFBIG;

    size_t size = (size_t)st->st_size;
    g_autofree char *data = g_try_malloc(size + 1);
    if (!data)
        return -ENOMEM;
    if ((result = file_read_at(fd, data, size, 0)) < 0)
        return result;

    size_t done = (size_t)result;
    if (done >= strlen(SPOILT) && memcmp(data, SPOILT, strlen(SPOILT)) == 0)
        data[0] = SIGNATURE[0];
    *content = g_bytes_new_take(g_steal_pointer(&data), done);
    return 0;
}

/* Puts a readable copy of the draft at the call's place. One that does not pass may be unfinished.
 */
static int reveal(Call *call, int draft)
{
    Place *place = &call->place;
    g_autoptr(GBytes) content = NULL;
    struct stat st;
    int result = read_whole(draft, POLICY_INDEX_LIMIT, &content, &st);

    if (result < 0 || policy_validate(call->fs->config.policy, place->path, NULL, content).error)
        return result;
    result = place_open_dir(place);
    return result < 0 ? result : put_copy(place, content, &st, 0, NULL);
}

/* The file may be the host's, or have the true signature. A new one takes its place. */
static int restart_draft(Call *call, Handle *handle)
{
    g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
    g_auto(Fd) fresh = -1;
    struct stat st;
    int result = call_allow_here(call, POLICY_WRITE, S_IFREG, true);

    if (result == 0 && !((call->decision.validation >= VALIDATE_INDEX) && handle->truncating))
        result = -EROFS;
    if (result < 0 || (result = place_open_dir(&call->place)) < 0 ||
        (result = sys(fstat(handle->fd, &st))) < 0 ||
        (result = put_copy(&call->place, nothing, &st, 0, &fresh)) < 0 ||
        (result = sys(dup3(fresh, handle->fd, O_CLOEXEC))) < 0)
        return result;
    handle->private = true;
    return 0;
}

static int write_draft(Call *call, Handle *handle, const char *data, size_t size, off_t offset)
{
    int result = handle->private ? 0 : restart_draft(call, handle);

    if (result < 0)
        return result;
    if (offset < 0 && (offset = lseek(handle->fd, 0, SEEK_END)) < 0)
        return -errno;
    if ((size_t)offset + size > POLICY_INDEX_LIMIT)
        return -EFBIG;

    size_t spoilt = offset == 0 && size > 0 && data[0] == SIGNATURE[0];
    const struct iovec parts[] = {{(char *)SPOILT, spoilt}, {(char *)data + spoilt, size - spoilt}};
    int written = sys(pwritev2(handle->fd, parts, G_N_ELEMENTS(parts), offset, 0));

    handle->unrevealed |= written > 0 && handle->copied;
    return written;
}

static bool is_removed(const Place *place)
{
    HOLD(&place->fs->lock);
    return place->node->removed;
}

int judged_close(fuse_req_t req, const char *op, Handle *handle)
{
    g_auto(Call) call = {0};

    if (!handle->copied)
        return 0;
    call_begin_exclusive(&call, req, op, node_id(fuse_req_userdata(req), handle->node), NULL);
    bool due = handle->unrevealed && !is_removed(&call.place);
    handle->unrevealed = false;
    return due ? reveal(&call, handle->fd) : 0;
}

int judged_write(Call *call, Handle *handle, const char *data, size_t size, off_t offset)
{
    if (handle->draft)
        return write_draft(call, handle, data, size, offset);

    g_autoptr(GBytes) before = NULL;
    int result = file_read(handle->fd, POLICY_CONTENT_LIMIT, &before);

    if (result < 0)
        return result;

    size_t kept = handle->truncating ? 0 : g_bytes_get_size(before);
    size_t start = offset < 0 ? kept : (size_t)offset;
    if (start + size > POLICY_CONTENT_LIMIT)
        return -EFBIG;

    size_t length = MAX(kept, start + size);
    char *content = resized(before, kept, length);
    memcpy(content + start, data, size);
    g_autoptr(GBytes) after = g_bytes_new_take(content, length);
    result = replace_content(call, handle->fd, before, &after);
    if (result < 0)
        return result;
    handle->truncating = false;
    return (int)size;
}

int judged_truncate(Call *call, off_t size)
{
    g_autoptr(GBytes) before = NULL;
    int fd = call->place.fd;
    int result =
        (size_t)size > POLICY_CONTENT_LIMIT ? -EFBIG : file_read(fd, POLICY_CONTENT_LIMIT, &before);

    if (result < 0)
        return result;

    g_autoptr(GBytes) after =
        g_bytes_new_take(resized(before, g_bytes_get_size(before), size), size);
    return replace_content(call, fd, before, &after);
}

/* *content stays NULL for an absent file. */
static int read_name(const Place *place, GBytes **content)
{
    g_auto(Fd) fd = open_beneath(place->dir_fd, place->name, O_PATH, 0);
    struct stat st;

    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    if (fstat(fd, &st) < 0)
        return -errno;
    return S_ISREG(st.st_mode) ? file_read(fd, POLICY_CONTENT_LIMIT, content) : -EROFS;
}

static int read_source(const Place *place, size_t limit, GBytes **content, struct stat *st)
{
    g_auto(Fd) fd = open_beneath(place->dir_fd, place->name, O_PATH, 0);

    return fd < 0 ? fd : read_whole(fd, limit, content, st);
}

/* A descriptor on the draft at the call's place, if it has the spoilt signature; else negative. */
static int open_spoilt(Call *call)
{
    Place *place = &call->place;
    PolicyChange change = {.op = POLICY_WRITE, .type = S_IFREG, .path = place->path};
    char start[sizeof SPOILT] = "";

    if (policy_decide(call->fs->config.policy, &change).validation != VALIDATE_INDEX ||
        place_open_dir(place) < 0)
        return -1;

    g_auto(Fd) fd = open_beneath(place->dir_fd, place->name, O_RDONLY | O_NONBLOCK, 0);
    bool is_spoilt = fd >= 0 && read(fd, start, strlen(SPOILT)) > 0 && g_str_equal(start, SPOILT);
    return is_spoilt ? g_steal_fd(&fd) : -1;
}

/* Alone: should the lock be removed or taken anew meanwhile, the copy would bring the old one back.
 */
static int reveal_alone(fuse_req_t req, const char *op, fuse_ino_t id)
{
    g_auto(Call) call = {0};

    call_begin_exclusive(&call, req, op, id, NULL);
    g_auto(Fd) draft = open_spoilt(&call);
    return draft < 0 ? 0 : reveal(&call, draft);
}

/* Quick, by the name. In a git directory that is not called `.git`, only the locks are read again.
 */
static bool may_be_draft(const Place *place)
{
    return strstr(place->name, "index") && !g_str_equal(place->name, "index") &&
           (place->sight.cache == POLICY_CACHE_NEVER || g_str_has_suffix(place->name, ".lock"));
}

int judged_before_reading(Call *call)
{
    fuse_req_t req = call->req;
    g_auto(Fd) draft = may_be_draft(&call->place) && !replay_sent(req) ? open_spoilt(call) : -1;

    if (draft < 0)
        return 0;

    const char *op = call->event.op;
    fuse_ino_t id = node_id(call->fs, call->place.node);
    fd_clear(&draft);
    call_clear(call);
    int result = reveal_alone(req, op, id);
    *call = (Call){0};
    call_begin(call, req, op, id, NULL);
    return result;
}

int judged_publish(Call *call, unsigned flags)
{
    const Place *from = &call->source, *to = &call->place;
    bool is_index = call->decision.validation == VALIDATE_INDEX;
    g_autoptr(GBytes) before = NULL;
    g_autoptr(GBytes) after = NULL;
    struct stat st;
    int result =
        read_source(from, is_index ? POLICY_INDEX_LIMIT : POLICY_CONTENT_LIMIT, &after, &st);

    if (result < 0 || (!is_index && (result = read_name(to, &before)) < 0))
        return result;
    if ((result = call_judge(call, before, &after)) < 0 ||
        (result = put_copy(to, after, &st, flags, NULL)) < 0)
        return result;

    Expectation expected = watch_expect(from, IN_DELETE);
    return watch_outcome(&expected, sys(unlinkat(from->dir_fd, from->name, 0)));
}

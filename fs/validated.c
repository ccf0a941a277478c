#include "fs/validated.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#include "fs/core/replace.h"
#include "fs/gate.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define SIGNATURE "DIRC"
#define MASKED "#IRC"

/* `size` bytes: the start of `old`, then zeros. */
static char *resized(GBytes *old, size_t kept, size_t size)
{
    char *content = g_malloc0(size + 1);

    if (MIN(kept, size) > 0)
        memcpy(content, g_bytes_get_data(old, NULL), MIN(kept, size));
    return content;
}

/* `fd` is a handle's or the call's own. */
static int replace_content(Call *call, const int *fd, GBytes *before, GBytes **after)
{
    int result = gate_validate(call, *fd, before, after);

    if (result < 0 || g_bytes_equal(before, *after))
        return result;

    g_auto(Fd) file = fd_reopen(*fd, O_WRONLY);
    return file < 0 ? file : file_write(file, *after);
}

/* Reads an index, with the true signature if it has a draft's. */
static int read_index(int fd, GBytes **content)
{
    int result = file_read(fd, POLICY_INDEX_LIMIT, content);
    size_t size;

    if (result < 0)
        return result;

    char *data = g_bytes_unref_to_data(*content, &size);
    if (size >= strlen(MASKED) && memcmp(data, MASKED, strlen(MASKED)) == 0)
        data[0] = SIGNATURE[0];
    *content = g_bytes_new_take(data, size);
    return 0;
}

/* Swaps the draft that `fd` is open on for `content`. Without a handle, the policy is asked. */
static int redraft(Call *call, Handle *handle, int fd, GBytes *content, Fd *kept)
{
    struct stat st;
    int result = sys(fstat(fd, &st));

    if (result == 0)
        result =
            gate_begin(call, (Change){.kind = CHANGE_REDRAFT, .type = S_IFREG, .handle = handle});
    if (result < 0)
        return result;
    if (!handle && call->decision.validation < VALIDATE_INDEX)
        return gate_commit(call, -EROFS);
    return gate_commit(call, replace_file(call->at.dir_fd, call->at.name, content, &st, 0, kept));
}

/* Puts a readable copy in the place of a draft. One that does not pass may be unfinished. */
static int unmask(Call *call, Handle *handle, int draft)
{
    g_autoptr(GBytes) content = NULL;
    int result = read_index(draft, &content);

    if (result < 0 || policy_validate(call->fs->config.policy, call->at.path, NULL, content).error)
        return result;
    return redraft(call, handle, draft, content, NULL);
}

/* The file may be the host's, or have the true signature. A new one takes its place. */
static int restart_draft(Call *call, Handle *handle)
{
    g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
    g_auto(Fd) fresh = -1;
    int result = handle->content == CONTENT_TRUNCATING
                     ? redraft(call, NULL, handle->fd, nothing, &fresh)
                     : -EROFS;

    if (result == 0 && (result = sys(dup3(fresh, handle->fd, O_CLOEXEC))) >= 0)
        handle->content = CONTENT_OWN;
    return result;
}

static int write_draft(Handle *handle, const char *data, size_t size, off_t offset)
{
    if (offset < 0 && (offset = lseek(handle->fd, 0, SEEK_END)) < 0)
        return -errno;
    if ((size_t)offset + size > POLICY_INDEX_LIMIT)
        return -EFBIG;

    size_t masked = offset == 0 && size > 0 && data[0] == SIGNATURE[0];
    const struct iovec parts[] = {{(char *)MASKED, masked}, {(char *)data + masked, size - masked}};
    int written = sys(pwritev2(handle->fd, parts, G_N_ELEMENTS(parts), offset, 0));

    if (written > 0)
        handle->content = CONTENT_WRITTEN;
    return written;
}

static bool is_removed(const ViewPath *at)
{
    HOLD(&at->fs->lock);
    return at->node->removed;
}

int validated_close(fuse_req_t req, const char *op, Handle *handle)
{
    g_auto(Call) call = {0};

    if (handle->validation != VALIDATE_INDEX_IN_PLACE)
        return 0;
    call_begin_exclusive(&call, req, op, node_id(fuse_req_userdata(req), handle->node), NULL);
    if (handle->content != CONTENT_WRITTEN || is_removed(&call.at))
        return 0;
    handle->content = CONTENT_OWN;
    return unmask(&call, handle, handle->fd);
}

static int write_content(Call *call, Handle *handle, const char *data, size_t size, off_t offset)
{
    g_autoptr(GBytes) before = NULL;
    int result = file_read(handle->fd, POLICY_CONTENT_LIMIT, &before);

    if (result < 0)
        return result;

    size_t kept = handle->content == CONTENT_TRUNCATING ? 0 : g_bytes_get_size(before);
    size_t start = offset < 0 ? kept : (size_t)offset;
    if (start + size > POLICY_CONTENT_LIMIT)
        return -EFBIG;

    size_t length = MAX(kept, start + size);
    char *content = resized(before, kept, length);
    memcpy(content + start, data, size);
    g_autoptr(GBytes) after = g_bytes_new_take(content, length);
    result = replace_content(call, &handle->fd, before, &after);
    if (result < 0)
        return result;
    handle->content = CONTENT_FOUND;
    return (int)size;
}

int validated_write(Call *call, Handle *handle, const char *data, size_t size, off_t offset)
{
    bool is_draft = handle->validation != VALIDATE_CONTENT;
    int result = is_draft && handle->content < CONTENT_OWN ? restart_draft(call, handle) : 0;

    if (result >= 0)
        result =
            gate_begin(call, (Change){.kind = CHANGE_WRITE, .type = S_IFREG, .handle = handle});
    if (result < 0)
        return result;
    return gate_commit(call, is_draft ? write_draft(handle, data, size, offset)
                                      : write_content(call, handle, data, size, offset));
}

int validated_truncate(Call *call, off_t size)
{
    g_autoptr(GBytes) before = NULL;
    int result = (size_t)size > POLICY_CONTENT_LIMIT
                     ? -EFBIG
                     : file_read(call->at.fd, POLICY_CONTENT_LIMIT, &before);

    if (result < 0)
        return result;

    g_autoptr(GBytes) after =
        g_bytes_new_take(resized(before, g_bytes_get_size(before), size), size);
    return replace_content(call, &call->at.fd, before, &after);
}

/* A descriptor on the draft at the call's path, if it has the masked signature; else negative. */
static int open_masked(Call *call)
{
    ViewPath *at = &call->at;
    char start[sizeof MASKED] = "";

    if (gate_would_write(at, S_IFREG).validation != VALIDATE_INDEX || view_path_open_dir(at) < 0)
        return -1;

    g_auto(Fd) fd = open_beneath(at->dir_fd, at->name, O_RDONLY | O_NONBLOCK, 0);
    bool is_masked = fd >= 0 && read(fd, start, strlen(MASKED)) > 0 && g_str_equal(start, MASKED);
    return is_masked ? g_steal_fd(&fd) : -1;
}

/* Exclusive: if the lock were removed meanwhile, the copy would bring it back. */
static int unmask_alone(fuse_req_t req, const char *op, fuse_ino_t id)
{
    g_auto(Call) call = {0};

    call_begin_exclusive(&call, req, op, id, NULL);
    g_auto(Fd) draft = open_masked(&call);
    return draft < 0 ? 0 : unmask(&call, NULL, draft);
}

/* By the name. In a git directory that is not called `.git`, only locks are read again. */
static bool may_be_draft(const ViewPath *at)
{
    return strstr(at->name, "index") && !g_str_equal(at->name, "index") &&
           (at->sight.in_git_dir || g_str_has_suffix(at->name, ".lock"));
}

int validated_before_reading(Call *call)
{
    fuse_req_t req = call->req;
    g_auto(Fd) draft =
        may_be_draft(&call->at) && !request_is_from_outside(req) ? open_masked(call) : -1;

    if (draft < 0)
        return 0;

    const char *op = call->event.op;
    fuse_ino_t id = node_id(call->fs, call->at.node);
    fd_clear(&draft);
    call_clear(call);
    int result = unmask_alone(req, op, id);
    *call = (Call){0};
    call_begin(call, req, op, id, NULL);
    return result;
}

int validated_rename(Call *call, unsigned flags)
{
    const ViewPath *from = &call->source, *to = &call->at;
    bool is_index = call->decision.validation == VALIDATE_INDEX;
    bool is_large = call->decision.validation != VALIDATE_CONTENT;
    g_auto(Fd) source = open_beneath(from->dir_fd, from->name, O_PATH, 0);
    g_auto(Fd) old = is_large ? -ENOENT : open_beneath(to->dir_fd, to->name, O_PATH, 0);
    g_autoptr(GBytes) before = NULL;
    g_autoptr(GBytes) after = NULL;
    struct stat st;
    int result = source;

    if (result >= 0)
        result = is_index ? read_index(source, &after)
                          : file_read(source, is_large ? POLICY_INDEX_LIMIT : POLICY_CONTENT_LIMIT,
                                      &after);
    if (result == 0 && old != -ENOENT)
        result = old < 0 ? old : file_read(old, POLICY_CONTENT_LIMIT, &before);
    if (result == 0)
        result = sys(fstat(source, &st));
    /* On NFS, a file that is open when it loses its name stays under another. */
    fd_clear(&source);
    fd_clear(&old);
    if (result < 0)
        return result == -EINVAL || result == -EISDIR ? -EROFS : result;
    if ((result = gate_validate(call, -1, before, &after)) < 0 ||
        (result = replace_file(to->dir_fd, to->name, after, &st, flags, NULL)) < 0)
        return result;
    return sys(unlinkat(from->dir_fd, from->name, 0));
}

int validated_remove(Call *call)
{
    const ViewPath *at = &call->at;
    g_autoptr(GBytes) rest = NULL;
    struct stat st;
    int result = sys(fstatat(at->dir_fd, at->name, &st, AT_SYMLINK_NOFOLLOW));

    if (result < 0 || (result = gate_validate(call, -1, NULL, &rest)) < 0)
        return result;
    return rest ? replace_file(at->dir_fd, at->name, rest, &st, 0, NULL)
                : sys(unlinkat(at->dir_fd, at->name, 0));
}

#include "fs/call.h"

#include "fs/core/pool.h"
#include "fs/record/report.h"

static void init(Call *call, Fs *fs, const char *op)
{
    call->fs = fs;
    call->source = VIEW_PATH_NONE;
    call->event = (FsEvent){.kind = FS_EVENT_OTHER, .op = op};
}

static Node *start(Call *call, fuse_req_t req, const char *op, fuse_ino_t id)
{
    Fs *fs = fuse_req_userdata(req);
    Node *node = node_from_id(fs, id);

    init(call, fs, op);
    call->req = req;
    call->remote = node->remote;
    if (node->remote)
        pool_share(fs->pool);
    return node;
}

static void begin(Call *call, Node *node, const char *name, int (*take)(pthread_rwlock_t *))
{
    call->holds_names = take(&call->fs->names) == 0;
    if (name)
        view_path_of_name(&call->at, call->fs, node, name);
    else
        view_path_of_node(&call->at, call->fs, node);
}

void call_begin(Call *call, fuse_req_t req, const char *op, fuse_ino_t id, const char *name)
{
    begin(call, start(call, req, op, id), name, pthread_rwlock_rdlock);
}

void call_begin_exclusive(Call *call, fuse_req_t req, const char *op, fuse_ino_t id,
                          const char *name)
{
    begin(call, start(call, req, op, id), name, pthread_rwlock_wrlock);
}

void call_begin_direct(Call *call, Fs *fs, const char *op, Node *dir, const char *name)
{
    init(call, fs, op);
    begin(call, dir, name, pthread_rwlock_wrlock);
}

void call_begin_open(Call *call, fuse_req_t req, const char *op, const Handle *handle)
{
    call->at.node = start(call, req, op, node_id(fuse_req_userdata(req), handle->node));
}

void call_find_path(Call *call)
{
    if (call->at.path)
        return;
    call_take_turn(call);
    view_path_of_node(&call->at, call->fs, call->at.node);
}

void call_take_turn(Call *call)
{
    if (!call->reporting && !report_is_full(call->fs))
        call->reporting = pthread_rwlock_wrlock(&call->fs->observing) == 0;
}

void call_did(Call *call, FsEventKind kind)
{
    call->event.kind = kind;
    call->event.st = &call->at.st;
}

static void complete_event(Call *call)
{
    FsEvent *event = &call->event;
    const Rule *refuser = event->kind == FS_EVENT_REFUSED ? event->sight.rule : NULL;

    event->path = call->at.path;
    event->from = call->source.path;
    event->sight = call->at.sight;
    if (refuser)
        event->sight.rule = refuser;
}

void call_report_first(Call *call)
{
    complete_event(call);
    report_event(call->fs, &call->event);
    call->event = (FsEvent){.kind = FS_EVENT_OTHER, .op = call->event.op};
}

static void report_call(Call *call)
{
    Fs *fs = call->fs;
    FsEventKind kind = call->event.kind;
    bool is_change = kind >= FS_EVENT_CREATE && kind <= FS_EVENT_EXCHANGE;
    bool is_wanted = report_is_full(fs) || (kind >= FS_EVENT_REFUSED && kind != FS_EVENT_OTHER);

    complete_event(call);
    if (call->reporting || (is_change && !report_is_full(fs)))
        call_take_turn(call);
    else if (is_change || (is_wanted && !request_is_from_outside(call->req)))
        report_event(fs, &call->event);
}

bool call_end(Call *call, int result)
{
    if (result < 0)
        call->event.error = -result;
    if (result == -EMFILE && !report_is_full(call->fs)) {
        call->event.kind = FS_EVENT_FAILED;
        call->event.detail =
            "all programs of a run share one limit on open files; raise ulimit -Hn";
    }
    if (result == -ESTALE && call->at.path)
        view_path_revalidate(&call->at);
    if (result == -ESTALE && call->source.path)
        view_path_revalidate(&call->source);
    if (call->at.path)
        report_call(call);
    else
        report_operation(call->fs, call->at.node, call->event.op, result);
    /* On NFS an open descriptor would keep a file that the caller unlinks next. */
    if (call->remote)
        call_clear(call);
    if (result < 0 && call->req)
        fuse_reply_err(call->req, -result);
    return result >= 0;
}

void call_clear(Call *call)
{
    if (!call->at.path)
        return;
    if (call->reporting) {
        report_in_turn(call->fs, &call->event);
        pthread_rwlock_unlock(&call->fs->observing);
    }
    view_path_clear(&call->at);
    view_path_clear(&call->source);
    if (call->holds_names)
        pthread_rwlock_unlock(&call->fs->names);
}

void call_reply(Call *call, int result)
{
    if (call_end(call, result))
        fuse_reply_err(call->req, 0);
}

void call_reply_entry(Call *call, int result, const struct fuse_entry_param *entry)
{
    if (call_end(call, result) && fuse_reply_entry(call->req, entry) != 0 && entry->ino) {
        HOLD(&call->fs->lock);
        node_forget(call->fs, node_from_id(call->fs, entry->ino), 1);
    }
}

void call_use_umask(const Call *call)
{
    static _Thread_local mode_t current = (mode_t)-1;
    mode_t wanted = fuse_req_ctx(call->req)->umask;

    if (wanted != current)
        umask(current = wanted);
}

#include "fs/call.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "fs/core/pool.h"
#include "fs/record/report.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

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
    call->pid = fuse_req_ctx(req)->pid;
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
    if (!call->at.path)
        view_path_of_node(&call->at, call->fs, call->at.node);
}

void call_did(Call *call, FsEventKind kind)
{
    call->event.kind = kind;
    call->event.st = &call->at.st;
}

PolicyChange call_describe(const Call *call, bool backwards)
{
    static const PolicyOp ops[] = {
        [CHANGE_CREATE] = POLICY_CREATE,
        [CHANGE_LINK] = POLICY_LINK,
        [CHANGE_REMOVE] = POLICY_REMOVE,
        [CHANGE_RENAME] = POLICY_RENAME,
        [CHANGE_OPEN] = POLICY_WRITE,
        [CHANGE_WRITE] = POLICY_WRITE,
        [CHANGE_ATTRIBUTES] = POLICY_ATTRIBUTES,
        [CHANGE_REPLACE] = POLICY_WRITE,
        [CHANGE_DROP] = POLICY_REMOVE,
    };
    const Change *change = &call->change;
    const char *at = call->at.path, *source = call->source.path;

    if (backwards)
        return (PolicyChange){
            .op = POLICY_RENAME, .type = call->at.st.st_mode & S_IFMT, .path = at, .to = source};
    return (PolicyChange){
        .op = ops[change->kind],
        .type = change->type & S_IFMT,
        .path = source ? source : at,
        .to = source ? at : NULL,
        .link_text = change->link_text,
        .withdrawn =
            change->attributes.sets_mode ? call->at.st.st_mode & ~change->mode & ACCESSPERMS : 0,
        .to_was_free = !change->replaces,
    };
}

void call_set_detail(Call *call, const char *detail)
{
    g_strlcpy(call->detail, detail, sizeof call->detail);
    call->event.detail = *detail ? call->detail : NULL;
}

int call_refuse(Call *call, const PolicyDecision *refusal)
{
    call->event.kind = FS_EVENT_REFUSED;
    call->event.sight.rule = refusal->rule;
    call_set_detail(call, refusal->detail);
    return -refusal->error;
}

static int open_stand_in(ViewPath *at, const Draft *draft, int flags)
{
    at->fd =
        draft ? fd_reopen(draft->fd, flags & O_ACCMODE) : sys(memfd_create("shown", MFD_CLOEXEC));
    return at->fd < 0 || draft ? MIN(at->fd, 0) : file_write(at->fd, at->shown);
}

int call_make_handle(Call *call, Node *node, int flags, bool *alone, Handle **made)
{
    Fs *fs = call->fs;
    ViewPath *at = &call->at;
    bool changes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);
    g_autoptr(Draft) draft = draft_of(fs, node);

    if (draft && !node_stands_for(fs, node, &at->st)) {
        draft_detach(fs, draft);
        g_clear_pointer(&draft, draft_unref);
    }
    if (!draft && call->draft)
        draft = draft_attach(fs, node, call->draft);

    bool stands_in = draft || (at->shown && !changes);
    g_auto(Fd) backing = stands_in ? g_steal_fd(&at->fd) : -1;
    int result = stands_in ? open_stand_in(at, draft, flags) : 0;
    if (result < 0)
        return result;
    *alone &= !stands_in;

    Handle *handle = *made = handle_new(fs, node, &at->fd, &at->st, stands_in, flags, alone);
    if (!handle)
        return -ESTALE;
    handle->direct |= stands_in;
    if (!draft)
        handle->pinned = g_steal_fd(&backing);
    handle->privileged = at->st.st_mode & (S_ISUID | S_ISGID);
    if (draft && changes) {
        draft->writers++;
        handle->draft = g_steal_pointer(&draft);
    }
    return 0;
}

void call_report_also(Call *call, FsEvent event)
{
    event.op = call->event.op;
    report_event(call->fs, &event);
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
    bool is_trouble = kind >= FS_EVENT_REFUSED && kind != FS_EVENT_OTHER;

    complete_event(call);
    if ((is_trouble || report_is_full(fs)) && !request_is_from_outside(call->req))
        report_event(fs, &call->event);
}

void call_report(Call *call, int result)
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
}

bool call_end(Call *call, int result)
{
    call_report(call, result);
    if (result < 0)
        fuse_reply_err(call->req, -result);
    return result >= 0;
}

void call_clear(Call *call)
{
    if (!call->at.path)
        return;
    g_clear_pointer(&call->draft, draft_unref);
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

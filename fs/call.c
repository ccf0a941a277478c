#include "fs/call.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "fs/cache/replay.h"
#include "fs/core/pool.h"
#include "policy/base/text.h"

bool call_reports_in_full(const Fs *fs)
{
    return fs->config.exact || fs->config.trace;
}

void call_take_turn(Call *call)
{
    if (!call->reporting && !call_reports_in_full(call->fs))
        call->reporting = pthread_rwlock_wrlock(&call->fs->observing) == 0;
}

static void begin(Call *call, fuse_req_t req, const char *op, fuse_ino_t id, const char *name,
                  int (*take)(pthread_rwlock_t *))
{
    Fs *fs = fuse_req_userdata(req);
    Node *node = node_from_id(fs, id);

    call->fs = fs;
    call->req = req;
    call->source = PLACE_NONE;
    call->event = (FsEvent){.kind = FS_EVENT_OTHER, .op = op};

    call->remote = node->remote;
    if (node->remote)
        pool_share(fs->pool);
    if (take)
        call->holds_names = take(&fs->names) == 0;
    else
        call_take_turn(call);
    if (name)
        place_of_name(&call->place, fs, node, name);
    else
        place_of_node(&call->place, fs, node);
}

void call_begin(Call *call, fuse_req_t req, const char *op, fuse_ino_t id, const char *name)
{
    begin(call, req, op, id, name, pthread_rwlock_rdlock);
}

void call_begin_exclusive(Call *call, fuse_req_t req, const char *op, fuse_ino_t id,
                          const char *name)
{
    begin(call, req, op, id, name, pthread_rwlock_wrlock);
}

void call_begin_report(Call *call, fuse_req_t req, const char *op, fuse_ino_t id)
{
    begin(call, req, op, id, NULL, NULL);
}

static int obey(Call *call)
{
    if (call->decision.error) {
        call->event.kind = FS_EVENT_REFUSED;
        call->event.sight.rule = call->decision.rule;
    }
    call->event.detail = *call->decision.detail ? call->decision.detail : NULL;
    return -call->decision.error;
}

int call_allow(Call *call, const PolicyChange *change, bool judged)
{
    /* Whatever becomes of a replayed operation, it must never reach the host. */
    if (replay_sent(call->req))
        return -EPERM;
    call->decision = policy_decide(call->fs->config.policy, change);
    if (!call->decision.error && call->decision.validation && !(judged && S_ISREG(change->type)))
        call->decision.error = EROFS;
    return obey(call);
}

int call_allow_here(Call *call, PolicyOp op, mode_t type, bool judged)
{
    PolicyChange change = {.op = op, .type = type & S_IFMT, .path = call->place.path};

    return call_allow(call, &change, judged);
}

int call_judge(Call *call, GBytes *before, GBytes **after)
{
    call->decision = policy_validate(call->fs->config.policy, call->place.path, before, *after);
    if (call->decision.replacement) {
        g_bytes_unref(*after);
        *after = g_steal_pointer(&call->decision.replacement);
    }
    return obey(call);
}

void call_did(Call *call, FsEventKind kind)
{
    call->event.kind = kind;
    call->event.st = &call->place.st;
}

static void trace(const FsEvent *event)
{
    static const char *const verdicts[] = {
        [POLICY_HIDDEN] = "hidden",
        [POLICY_ANCESTOR] = "passage",
        [POLICY_RO] = "ro",
        [POLICY_RW] = "rw",
    };
    const Rule *rule = event->sight.rule;
    g_autofree char *text = rule_text(rule);
    g_autofree char *line = g_strdup_printf(
        "%s %s%s%s: %s by %s (%s)%s%s = %s", event->op, event->from ? event->from : "",
        event->from ? " -> " : "", event->path,
        event->kind == FS_EVENT_REFUSED ? "refused" : verdicts[event->sight.access], text,
        rule->origin, event->detail ? ", " : "", event->detail ? event->detail : "",
        event->error ? strerrorname_np(event->error) : "ok");
    g_autofree char *escaped = text_escape(line);

    fprintf(stderr, "%s\n", escaped);
}

static void deliver(const Fs *fs, const FsEvent *event)
{
    if (fs->config.trace)
        trace(event);
    if (fs->config.observer)
        fs->config.observer(fs->config.observer_data, event);
}

static void report(Fs *fs, const FsEvent *event)
{
    pthread_rwlock_rdlock(&fs->observing);
    deliver(fs, event);
    pthread_rwlock_unlock(&fs->observing);
}

static void complete(const Call *call, FsEvent *event)
{
    const Rule *refuser = event->kind == FS_EVENT_REFUSED ? event->sight.rule : NULL;

    event->path = call->place.path;
    event->from = call->source.path;
    event->sight = call->place.sight;
    if (refuser)
        event->sight.rule = refuser;
}

void call_emit(Call *call, FsEventKind kind)
{
    FsEvent event = {.kind = kind, .op = call->event.op, .st = &call->place.st};

    complete(call, &event);
    report(call->fs, &event);
}

static bool is_change(FsEventKind kind)
{
    return kind >= FS_EVENT_CREATE && kind <= FS_EVENT_EXCHANGE;
}

static void report_call(Call *call)
{
    Fs *fs = call->fs;
    bool in_full = call_reports_in_full(fs);
    FsEventKind kind = call->event.kind;

    complete(call, &call->event);
    if (is_change(kind) && !in_full)
        call_take_turn(call);
    else if (is_change(kind) || ((in_full || kind == FS_EVENT_REFUSED) && !replay_sent(call->req)))
        report(fs, &call->event);
}

bool call_end(Call *call, int result)
{
    const Place *place = &call->place;

    if (result < 0)
        call->event.error = -result;
    if (result == -ESTALE) {
        place_revalidate(place);
        if (call->source.path)
            place_revalidate(&call->source);
    }
    report_call(call);
    /* On NFS an open descriptor would keep a file that the caller unlinks next. */
    if (call->remote)
        call_clear(call);
    if (result < 0)
        fuse_reply_err(call->req, -result);
    return result >= 0;
}

void call_clear(Call *call)
{
    if (!call->place.path)
        return;
    if (call->reporting) {
        deliver(call->fs, &call->event);
        pthread_rwlock_unlock(&call->fs->observing);
    }
    place_clear(&call->place);
    place_clear(&call->source);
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

void call_trace(Fs *fs, Node *node, const char *op, int result)
{
    g_auto(Place) place = PLACE_NONE;

    if (!fs->config.trace && !(fs->config.exact && result < 0))
        return;
    place_of_node(&place, fs, node);

    FsEvent event = {
        .kind = FS_EVENT_OTHER,
        .op = op,
        .path = place.path,
        .sight = place.sight,
        .error = -MIN(result, 0),
    };
    report(fs, &event);
}

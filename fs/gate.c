#include "fs/gate.h"

#include <fcntl.h>

#include "fs/cache/cache.h"
#include "fs/carry.h"
#include "fs/hold/hold.h"
#include "fs/record/report.h"
#include "fs/save.h"

static const struct {
    PolicyOp op;
    FsEventKind event;
    bool changes_names;
    bool can_validate; /* validated.h has a way to do it */
} kinds[] = {
    [CHANGE_CREATE] = {POLICY_CREATE, FS_EVENT_CREATE, true, true},
    [CHANGE_LINK] = {POLICY_LINK, FS_EVENT_CREATE, true, false},
    [CHANGE_REMOVE] = {POLICY_REMOVE, FS_EVENT_REMOVE, true, true},
    [CHANGE_RENAME] = {POLICY_RENAME, FS_EVENT_RENAME, true, true},
    [CHANGE_OPEN] = {POLICY_WRITE, FS_EVENT_OTHER, false, true},
    [CHANGE_WRITE] = {POLICY_WRITE, FS_EVENT_WRITE, false, true},
    [CHANGE_ATTRIBUTES] = {POLICY_ATTRIBUTES, FS_EVENT_ATTRIBUTES, false, false},
    [CHANGE_REDRAFT] = {POLICY_WRITE, FS_EVENT_OTHER, true, true},
};

/* The change in the policy's terms. `backwards` is the second half of an exchange. */
static PolicyChange describe(const Call *call, bool backwards)
{
    const Change *change = &call->change;
    const char *at = call->at.path, *source = call->source.path;

    if (backwards)
        return (PolicyChange){
            .op = POLICY_RENAME, .type = call->at.st.st_mode & S_IFMT, .path = at, .to = source};
    return (PolicyChange){
        .op = kinds[change->kind].op,
        .type = change->type & S_IFMT,
        .path = source ? source : at,
        .to = source ? at : NULL,
        .link_text = change->link_text,
        .to_was_free = !change->replaces,
    };
}

/* A change that is to be held has no error from here on. */
static int obey(Call *call)
{
    if (hold_allows(call->fs, &call->decision))
        call->decision.error = 0;
    /* On the policy's EXDEV the caller copies, so that is no refusal. */
    if (call->decision.error && call->decision.error != EXDEV) {
        call->event.kind = FS_EVENT_REFUSED;
        call->event.sight.rule = call->decision.rule;
    }
    call->event.detail = *call->decision.detail ? call->decision.detail : NULL;
    return -call->decision.error;
}

/*
 * No file may have a name both in the private home and on the host: a later run could write it
 * through the home, whatever that run's rules say of the other name.
 */
static bool would_join_trees(const Call *call, const ViewPath *from)
{
    if (!call->source.path || (call->source.sight.source == POLICY_FROM_HOME) ==
                                  (call->at.sight.source == POLICY_FROM_HOME))
        return false;
    return call->change.kind == CHANGE_LINK || S_ISDIR(from->st.st_mode) || from->st.st_nlink > 1;
}

static int decide(Call *call, bool backwards)
{
    const Change *change = &call->change;
    const ViewPath *from = backwards ? &call->at : &call->source;
    PolicyChange asked = describe(call, backwards);
    PolicyDecision *decision = &call->decision;
    bool can_validate =
        kinds[change->kind].can_validate && S_ISREG(asked.type) && !change->exchanges;
    bool held_forwards = backwards && decision->hold;

    *decision = policy_decide(call->fs->config.policy, &asked);
    if (decision->validation && !can_validate && !decision->error) {
        decision->error = EROFS;
        decision->hold = decision->rule->holds;
    }
    /* libgit2 tries to link a lock into place, and renames it when that fails. */
    if (change->kind == CHANGE_LINK && asked.to && event_is_lock_of(asked.path, asked.to))
        decision->hold = false;
    if (!hold_allows(call->fs, decision))
        return obey(call);
    if (would_join_trees(call, from))
        return -EXDEV;
    if (decision->spares && (change->kind == CHANGE_REMOVE || change->replaces) &&
        !change->exchanges)
        return -EALREADY;

    int result = 0;
    if (asked.op == POLICY_RENAME && S_ISDIR(asked.type))
        result = carry_check(from, asked.to, change->carry, decision);
    result = result < 0 ? result : obey(call);
    decision->hold |= held_forwards;
    if (!can_validate)
        decision->validation = VALIDATE_NOTHING;
    return result;
}

static int hold(Call *call, int fd)
{
    int result = hold_redirect(call, fd);

    call->decision.hold = false;
    if (!call->decision.error)
        return result;
    /* Not every program copies on EXDEV, and the user could not guess the reason for this one. */
    call->event.kind = FS_EVENT_REFUSED;
    call->event.sight.rule = call->decision.rule;
    return obey(call);
}

static int open_directories(Call *call)
{
    int result = call->change.kind == CHANGE_RENAME ? view_path_open_dir(&call->source) : 0;

    return result < 0 ? result : view_path_make_dir(&call->at);
}

/* Keeps the watcher from taking the change for one of the host's. */
static void announce(Call *call)
{
    Expectation *expected = call->expected;

    expected[0] = expected[1] = (Expectation){0};
    switch (call->change.kind) {
    case CHANGE_CREATE:
    case CHANGE_LINK:
        expected[0] = watcher_expect(&call->at, IN_CREATE);
        break;
    case CHANGE_REMOVE:
        expected[0] = watcher_expect(&call->at, IN_DELETE);
        break;
    case CHANGE_RENAME:
        /* An exchange raises its events in pairs that do not say so; the watcher sorts them out. */
        if (call->decision.validation)
            expected[0] = watcher_expect(&call->source, IN_DELETE);
        else if (!call->change.exchanges &&
                 (expected[0] = watcher_expect(&call->source, IN_MOVED_FROM)).key)
            expected[1] = watcher_expect(&call->at, IN_MOVED_TO);
        break;
    case CHANGE_WRITE:
    case CHANGE_ATTRIBUTES:
        call->before = call->at.st;
        cache_change_begin(call->fs,
                           call->change.handle ? call->change.handle->node : call->at.node);
        break;
    case CHANGE_OPEN:
    case CHANGE_REDRAFT:
        break;
    }
}

/* Then gate_validate() needs the table's lock, which comes before the one that saving takes. */
static bool may_be_held_later(const Call *call)
{
    ChangeKind kind = call->change.kind;
    PolicyValidation validation = call->decision.validation;

    if (kind == CHANGE_RENAME)
        return validation && validation != VALIDATE_INDEX;
    return validation && (kind == CHANGE_WRITE || kind == CHANGE_REMOVE);
}

int gate_begin(Call *call, Change change)
{
    int result = 0;

    call->change = change;
    if (!change.handle) {
        /* Whatever becomes of a replayed operation, it must never reach the host. */
        result = call->req && request_is_from_outside(call->req) ? -EPERM : decide(call, false);
        if (result == 0 && change.exchanges)
            result = decide(call, true);
        if (result == 0)
            result = hold(call, -1);
        if (result == 0 && may_be_held_later(call))
            result = hold_lock(call);
    }
    if (result == 0 && kinds[change.kind].changes_names)
        result = open_directories(call);
    else if (result == 0 && !change.handle && change.kind != CHANGE_OPEN)
        result = view_path_make_backing(&call->at);
    if (result == 0)
        result = save_begin(call);
    if (result == 0)
        announce(call);
    return result < 0 ? hold_commit(call, result) : result;
}

/* The journal hears of the first write through a handle. Only then is the file's path needed. */
static int commit_write(Call *call, Handle *handle, int result)
{
    Fs *fs = call->fs;
    struct stat st = {.st_mode = S_IFREG};
    bool report = result >= 0 &&
                  (!atomic_exchange(&handle->written, true) || call->at.path || report_is_full(fs));

    /* On NFS an fstat would first write the file out. */
    cache_change_end(fs, handle->node, call->remote && !report ? -1 : handle->fd, &st);
    save_commit(call, result, &st);
    if (handle->privileged)
        cache_expire_attributes(fs, node_id(fs, handle->node));
    if (report) {
        call_find_path(call);
        call->at.st = st;
        call->event.held = call->at.held;
        call_did(call, FS_EVENT_WRITE);
    }
    return result;
}

static void commit_rename(Call *call)
{
    ViewPath *from = &call->source, *to = &call->at;
    bool exchanges = call->change.exchanges;

    call_take_turn(call);
    if (call->change.replaces && !exchanges)
        cache_remove(to);
    cache_move(from, to, exchanges);
    call->event.kind = exchanges ? FS_EVENT_EXCHANGE : FS_EVENT_RENAME;
    call->event.st = &from->st;
    call->event.before = call->change.replaces ? &to->st : NULL;
}

static void tell_policy(const Call *call)
{
    for (int backwards = 0; backwards <= call->change.exchanges; backwards++) {
        PolicyChange made = describe(call, backwards);

        policy_commit(call->fs->config.policy, &made);
    }
}

int gate_commit(Call *call, int result)
{
    ChangeKind kind = call->change.kind;
    ViewPath *at = &call->at;
    int after = 0;

    watcher_settle(&call->expected[0], result);
    watcher_settle(&call->expected[1], result);
    result = hold_commit(call, result);
    if (result >= 0 && at->path && kind != CHANGE_OPEN) {
        if (!call->event.held)
            tell_policy(call);
        carry_note_change(at, &call->source, call->change.type);
    }
    if (kind == CHANGE_WRITE && call->change.handle)
        return commit_write(call, call->change.handle, result);
    if (kind == CHANGE_WRITE || kind == CHANGE_ATTRIBUTES) {
        after = cache_change_end(call->fs, at->node, at->fd, &at->st);
        call->event.before = &call->before;
    }
    if (result < 0 || kinds[kind].event == FS_EVENT_OTHER) {
        save_commit(call, result, &at->st);
        return result;
    }

    if (kind == CHANGE_CREATE || kind == CHANGE_LINK)
        after = at->fd >= 0 ? sys(fstat(at->fd, &at->st)) : view_path_stat(at);
    if (kind == CHANGE_REMOVE)
        cache_remove(at);
    if (kind == CHANGE_RENAME)
        commit_rename(call);
    else if (after == 0)
        call_did(call, kinds[kind].event);
    save_commit(call, result, &at->st);
    return after < 0 ? after : result;
}

static bool starts_with(GBytes *content, GBytes *start)
{
    size_t size = g_bytes_get_size(start);

    return size == 0 ||
           (g_bytes_get_size(content) >= size &&
            memcmp(g_bytes_get_data(content, NULL), g_bytes_get_data(start, NULL), size) == 0);
}

int gate_validate(Call *call, int fd, GBytes *before, GBytes **after)
{
    PolicyDecision *decision = &call->decision;
    PolicyValidation validation = decision->validation;

    *decision = policy_validate(call->fs->config.policy, call->at.path, before, *after);
    if (decision->replacement) {
        g_bytes_unref(*after);
        *after = g_steal_pointer(&decision->replacement);
    }
    if (!decision->error && fd >= 0 && decision->append_only && !starts_with(*after, before)) {
        decision->error = EROFS;
        decision->hold = decision->rule->holds;
    }

    /* An index that the host must not have is no use inside either. */
    decision->hold &= validation != VALIDATE_INDEX;

    int result = obey(call);
    decision->hold |= fd >= 0 && hold_needs_store(&call->at, fd);
    if (result == 0 && decision->hold) {
        /* What a held change removes on the host, it announces by itself. */
        watcher_settle(&call->expected[0], -ECANCELED);
        result = hold(call, fd);
    }
    if (result == 0 && call->change.kind == CHANGE_RENAME)
        result = open_directories(call);
    decision->validation = validation;
    return result;
}

PolicyDecision gate_would_write(const ViewPath *at, mode_t type)
{
    g_autofree char *inside = S_ISDIR(type) ? g_build_filename(at->path, "wsfs-probe", NULL) : NULL;
    PolicyChange change = {
        .op = inside ? POLICY_CREATE : POLICY_WRITE,
        .type = inside ? S_IFREG : type & S_IFMT,
        .path = inside ? inside : at->path,
    };
    PolicyDecision decision = policy_decide(at->fs->config.policy, &change);

    if (hold_allows(at->fs, &decision))
        decision.error = 0;
    return decision;
}

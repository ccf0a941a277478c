#include "fs/gate.h"

#include <fcntl.h>
#include <stdio.h>

#include "fs/act.h"
#include "fs/carry.h"
#include "fs/hard_links.h"
#include "fs/hold/copy.h"
#include "fs/hold/hold.h"
#include "fs/pid_file.h"
#include "fs/publish.h"
#include "policy/base/file.h"

/* Deciding. */

/*
 * No file may have a name both in the private home and on the host: a later run could write it
 * through the home, whatever that run's rules say of the other name. And a set-id bit that a file
 * got in a plainly bound cache has to pass the gate, as that of a copy.
 */
static bool would_join_trees(const Call *call, const ViewPath *from)
{
    if (!call->source.path ||
        (call->source.backing == BACKING_HOME) == (call->at.backing == BACKING_HOME))
        return false;
    return call->change.kind == CHANGE_LINK || S_ISDIR(from->st.st_mode) || from->st.st_nlink > 1 ||
           (from->st.st_mode & (S_ISUID | S_ISGID));
}

static PolicyDecision ask_policy(const Call *call, const PolicyChange *asked)
{
    PolicyDecision decision = policy_decide(call->fs->config.policy, asked);
    bool is_link = asked->op == POLICY_LINK;

    /* These would give the name a file whose content has not been looked at. */
    if (decision.validated && !decision.error && (is_link || call->change.exchanges)) {
        decision.error = EROFS;
        decision.hold = decision.rule->holds;
    }
    /* libgit2 tries to link a lock into place, and renames it when that fails. */
    if (is_link && event_is_lock_of(asked->path, asked->to))
        decision.hold = false;
    return decision;
}

/* `backwards` is the second half of an exchange. */
static int decide(Call *call, bool backwards)
{
    const ViewPath *from = backwards ? &call->at : &call->source;
    PolicyChange asked = call_describe(call, backwards);
    PolicyDecision decision = ask_policy(call, &asked);

    if (hold_allows(call->fs, &decision)) {
        if (would_join_trees(call, from))
            return -EXDEV;
        if (decision.spares && !call->change.exchanges) {
            call->decision = decision;
            return -EALREADY;
        }
        if (asked.op == POLICY_RENAME && S_ISDIR(asked.type))
            TRY(carry_check(from, asked.to, call->change.carry, &decision));
    }
    /* On the policy's EXDEV the caller copies, so that is no refusal. */
    if (!hold_allows(call->fs, &decision))
        return decision.error == EXDEV ? -EXDEV : call_refuse(call, &decision);
    call->decision = decision;
    call->holds |= decision.error != 0;
    return 0;
}

/* Anyone on the host could run such a file as root. */
static bool makes_set_id_root(const Call *call)
{
    const Change *change = &call->change;
    bool sets_mode = change->kind == CHANGE_CREATE || change->attributes.sets_mode;

    return call->req && call->fs->uid == 0 && !S_ISDIR(change->type) && sets_mode &&
           (change->mode & (S_ISUID | S_ISGID));
}

static int admit(Call *call)
{
    const Change *change = &call->change;

    /* Whatever becomes of a replayed operation, it must never reach the host. */
    if (request_is_from_outside(call->req) || makes_set_id_root(call))
        return -EPERM;
    /* That only takes away what a run has made, so it needs no right. */
    if (change->kind == CHANGE_DROP)
        return 0;

    TRY(decide(call, false));
    if (change->exchanges)
        TRY(decide(call, true));
    TRY(pid_file_check(call));
    if (change->kind != CHANGE_RENAME || !change->replaces)
        return 0;
    if (change->flags & RENAME_NOREPLACE)
        return -EEXIST;
    return is_same_file(&call->source.st, &call->at.st) ? -EALREADY : 0;
}

/* Drafts. */

/* Whether the content must pass publish.h. A held file's need not, unless it is held by key. */
static bool content_counts(const Call *call)
{
    if (!S_ISREG(call->change.type) || call->change.exchanges)
        return false;
    return call->holds ? call->decision.is_config : call->decision.validated;
}

static int begin_draft(Call *call, GBytes *content)
{
    TRY(draft_new(content, &call->draft));
    call->draft->awaits_rename = call->decision.awaits_rename;
    call->draft->maker = call->pid;
    if (call->decision.is_config)
        call->draft->base = content ? g_bytes_ref(content) : g_bytes_new(NULL, 0);
    call->draft->is_config = call->decision.is_config;
    return 0;
}

/* The backing gets an empty file, which for a lock is what keeps git on the host out. */
static int create_draft(Call *call)
{
    call->change.opens = false;
    TRY(begin_draft(call, NULL));
    TRY(hold_redirect(call));
    return act_make(call);
}

/* The draft starts as a copy of the file, which stays as it is. */
static int open_draft(Call *call, bool empties)
{
    ViewPath *at = &call->at;
    g_autoptr(GBytes) content = NULL;

    if (at->node)
        TRY(view_path_open_file(at, O_PATH, call->change.is_retry));
    if (at->fd < 0)
        return -EROFS;
    TRY(view_path_access(at, W_OK));
    if (call->decision.is_config && at->shown)
        return begin_draft(call, at->shown);
    if (call->decision.is_config || !empties)
        TRY(file_read(at->fd, POLICY_INDEX_LIMIT, &content));
    return begin_draft(call, content);
}

static Change replacement_by(Draft *draft)
{
    return (Change){.kind = CHANGE_REPLACE, .type = S_IFREG, .replaces = true, .draft = draft};
}

/* Unless somebody has the draft open no close will follow, so this is published at once. */
static int truncate_draft(Call *call)
{
    g_autoptr(Draft) open = draft_of(call->fs, call->at.node);

    if (open)
        return act_write_draft(open, &call->change);
    TRY(open_draft(call, call->change.offset == 0));
    TRY(act_write_draft(call->draft, &call->change));
    call->change = replacement_by(call->draft);
    return publish(call);
}

/* Whether the new name of a rename or link has to get a copy of the source. */
static bool needs_copy(const Call *call)
{
    const ViewPath *source = &call->source;

    if (S_ISDIR(call->change.type) || call->change.exchanges)
        return false;
    if (content_counts(call))
        return true;
    if (call->holds && (source->shown || !hold_takes_source(call)))
        return true;

    /* JGit links to its lock only to count the names. */
    g_autoptr(Draft) draft = draft_at(call->fs, source->dir, source->name, &source->st);
    return draft && (call->change.kind == CHANGE_RENAME || call->holds);
}

/* Removals. */

static const Change FILE_REMOVAL = {.kind = CHANGE_REMOVE, .type = S_IFREG};

static int remove_part_on_host(Call *call, const ViewPath *at)
{
    if (!hold_has_part_on_host(at))
        return 0;
    TRY(hold_take(call, at->path));
    TRY(act_make_on_host(call, at, FILE_REMOVAL));
    return hold_enter(call, at->path);
}

/*
 * A removal may have been held only because of its turn, as a repository's config is while its
 * index is there. If it is allowed by now, it is made, so that the directory can go as well.
 */
static int make_held_removals(Call *call, Node *dir)
{
    Fs *fs = call->fs;
    g_autoptr(GPtrArray) names = file_list(fs->root_fd, call->at.path + 1);

    for (unsigned i = 0; names && i < names->len; i++) {
        g_auto(ViewPath) at = VIEW_PATH_NONE;

        view_path_of_name(&at, fs, dir, names->pdata[i]);
        if (at.backing != BACKING_HELD || !S_ISREG(held_type(fs->root_fd, at.path)) ||
            !hold_may_remove_on_host(&at, S_IFREG))
            continue;
        TRY(act_make_on_host(call, &at, FILE_REMOVAL));
        TRY(act_make_part(call, &at, (Change){.kind = CHANGE_DROP}));
    }
    return 0;
}

/* What a change takes along from the host, apart from its own ends. */
static int clear_host(Call *call)
{
    const Change *change = &call->change;

    /* Undo takes back the host's side by itself. */
    if (!call->has_table || change->exchanges || change->hold)
        return 0;
    if (change->kind == CHANGE_RENAME)
        return remove_part_on_host(call, &call->source);
    if (change->kind != CHANGE_REMOVE)
        return 0;
    if (!S_ISDIR(change->type))
        return remove_part_on_host(call, &call->at);

    Node *dir = call->holds ? NULL : node_take(call->fs, call->at.dir, call->at.name);
    int result = dir ? make_held_removals(call, dir) : 0;
    node_put(call->fs, dir);
    return result;
}

/* The change is a single system call, on the host or in the store. */
static int make_directly(Call *call)
{
    TRY(hold_redirect(call));
    /* An open changes nothing yet, and finds the file that the writes will go to. */
    if (call->change.kind == CHANGE_OPEN) {
        TRY(act_make(call));
        return hard_links_separate(call);
    }
    TRY(hard_links_separate(call));
    return act_make(call);
}

static int carry_out(Call *call)
{
    const Change *change = &call->change;

    TRY(admit(call));
    TRY(hold_begin(call));
    TRY(clear_host(call));

    if (change->kind == CHANGE_REPLACE || (call->source.path && needs_copy(call)))
        return publish(call);
    if (!content_counts(call))
        return make_directly(call);
    if (change->kind == CHANGE_CREATE && change->opens)
        return create_draft(call);
    if (change->kind == CHANGE_OPEN)
        return open_draft(call, change->flags & O_TRUNC);
    if (change->kind == CHANGE_WRITE)
        return truncate_draft(call);
    if (change->kind == CHANGE_REMOVE && !call->holds)
        return publish(call);
    return make_directly(call);
}

int gate_apply(Call *call, Change change)
{
    call->change = change;
    if (change.handle && change.handle->draft)
        return act_write_draft(change.handle->draft, &change);
    if (change.handle)
        return act_make(call);

    g_clear_pointer(&call->draft, draft_unref);
    call->holds = change.hold || change.kind == CHANGE_DROP;

    int result = hold_end(call, carry_out(call));
    if (result >= 0)
        pid_file_note(call);
    if (change.kind != CHANGE_REMOVE)
        return result;
    if (call->fs->draft_count > 0)
        draft_detach(call->fs, NULL);
    /* The caller goes on as if a spared file had gone. */
    return result == -EALREADY ? 0 : result;
}

static bool is_removed(const ViewPath *at)
{
    HOLD(&at->fs->lock);
    return at->node->removed;
}

int gate_close(Call *call, Handle *handle, bool is_final)
{
    Draft *draft = handle->draft;
    ViewPath *at = &call->at;
    Change replacement = replacement_by(draft);
    int result = 0;

    /* Another writer may be in the middle of its work. */
    is_final &= draft->writers == 1;
    if (draft->awaits_rename || !(is_final ? draft->changed : draft->written))
        return 0;
    if (!is_final && publish_may_be_unfinished(draft))
        return 0;
    draft->changed = draft->written = false;
    replacement.hold = call->change.hold;
    /* As on any filesystem, what is written to a file that has lost its name goes nowhere. */
    if (!is_removed(at) && view_path_open(at, O_PATH) == 0)
        result = gate_apply(call, replacement);
    draft_detach(call->fs, draft);
    if (is_final || draft->is_config || call->event.kind != FS_EVENT_REFUSED)
        return result;
    /* It may only be unfinished. The last close will tell. */
    draft->changed = true;
    call->event = (FsEvent){.kind = FS_EVENT_OTHER, .op = call->event.op};
    return 0;
}

bool gate_would_write(const ViewPath *at, mode_t type)
{
    g_autofree char *inside = S_ISDIR(type) ? g_build_filename(at->path, "wsfs-probe", NULL) : NULL;
    PolicyChange change = {
        .op = inside ? POLICY_CREATE : POLICY_WRITE,
        .type = inside ? S_IFREG : type & S_IFMT,
        .path = inside ? inside : at->path,
    };
    PolicyDecision decision = policy_decide(at->fs->config.policy, &change);

    return hold_allows(at->fs, &decision);
}

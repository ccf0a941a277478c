#include "fs/publish.h"

#include <fcntl.h>
#include <stdio.h>

#include "fs/act.h"
#include "fs/core/replace.h"
#include "fs/hold/config.h"
#include "fs/hold/copy.h"
#include "fs/hold/hold.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/git/format/config_edit.h"

#define LARGEST_IN_MEMORY ((off_t)16 * 1024 * 1024)

static void set_content(Change *fresh, GBytes *content)
{
    g_clear_pointer(&fresh->content, g_bytes_unref);
    fresh->content = content;
}

static bool was_synced(const ViewPath *from)
{
    HOLD(&from->fs->lock);
    const Node *node = from->node ?: node_find(from->fs, from->dir, from->name);

    return node && node->synced;
}

/* Content that no writer can change any more. A large pack is copied on the disk, and mapped. */
static int read_snapshot(const ViewPath *from, int fd, off_t size, GBytes **content)
{
    if (size <= LARGEST_IN_MEMORY)
        return file_read(fd, LARGEST_IN_MEMORY, content);

    g_auto(Fd) source = fd_reopen(fd, O_RDONLY);
    TRY(source);
    g_auto(Fd) copy = replace_open_unnamed(from->dir_fd);
    TRY(copy);
    TRY(file_copy(source, 0, copy, 0, size));
    return file_map(copy, content);
}

/* The fresh file is to be like the one at `from`, with the content of its draft if it has one. */
static int read_file(Call *call, ViewPath *from, const Draft *draft, Change *fresh)
{
    struct stat st;

    TRY(view_path_open_dir(from));
    g_auto(Fd) fd = view_path_reach(from);
    TRY(fd);
    TRY(sys(fstat(fd, &st)));
    if ((st.st_mode & S_IFMT) != (call->change.type & S_IFMT))
        return -ESTALE;
    if (draft)
        draft_describe(draft, &st);
    *fresh = replace_like(&st, NULL);
    fresh->syncs = was_synced(from);
    if (draft)
        return file_read(draft->fd, POLICY_INDEX_LIMIT, &fresh->content);
    if (!call->holds)
        return read_snapshot(from, fd, st.st_size, &fresh->content);
    if (!from->shown)
        return hold_read(call, fd, st.st_mode, &fresh->content);
    /* What the view keeps from a run under one name, it keeps from it under another. */
    fresh->content = g_bytes_ref(from->shown);
    return 0;
}

/* What the name has now. */
static int read_old(ViewPath *at, GBytes **old)
{
    TRY(view_path_open_dir(at));
    g_auto(Fd) fd = view_path_reach(at);
    TRY(fd);

    int result = file_read(fd, POLICY_CONTENT_LIMIT, old);
    return result == -EINVAL || result == -EISDIR ? -EROFS : result;
}

/* Afterwards either the content is fit for the host, or the call holds. */
static int validate(Call *call, Change *fresh)
{
    g_autoptr(GBytes) old = NULL;

    if (call->decision.is_config) {
        int result = read_old(&call->at, &old);

        if (result < 0 && result != -ENOENT)
            return result;
        if (fresh->content && g_bytes_get_size(fresh->content) > POLICY_CONTENT_LIMIT)
            return -EFBIG;
    }

    PolicyDecision verdict =
        policy_validate(call->fs->config.policy, call->at.path, old, fresh->content);
    if (verdict.replacement)
        set_content(fresh, verdict.replacement);
    if (!hold_allows(call->fs, &verdict))
        return call_refuse(call, &verdict);
    if (verdict.error) {
        call->holds = true;
        return hold_begin(call);
    }
    fresh->mode |= S_IRUSR; /* git on the host has to read it */
    call_set_detail(call, verdict.detail);
    return 0;
}

/* Configs. */

/* Whether the run has git's lock for the call's path, as the source of a rename or beside it. */
static bool run_has_lock(const Call *call, int dir, const char *lock)
{
    const ViewPath *source = &call->source;
    struct stat st;

    if (fstatat(dir, lock, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    if (source->path && event_is_lock_of(source->path, call->at.path))
        return source->backing == BACKING_HOST;

    g_autoptr(Draft) draft = draft_at(call->fs, call->at.dir, lock, &st);
    return draft != NULL;
}

/* Gives the host those keys of a held config that the policy allows. */
static int share_keys(Call *call, const char *before, const Change *fresh)
{
    const Held *held = call->fs->config.held;
    g_autofree char *text = hold_config_choose(call, before);
    struct stat st = call->at.st;

    if (!text)
        return 0;

    g_auto(Fd) old = held_reach(held->host, call->at.path, &st);
    fd_clear(&old);
    g_autoptr(GBytes) content = g_bytes_new(text, strlen(text));
    Change part = replace_like(&st, content);
    part.mtime.tv_nsec = UTIME_NOW;
    part.syncs = fresh->syncs;
    TRY(act_make_on_host(call, &call->at, part));
    return hold_config_note_host(held, call->at.path, text);
}

static int write_config(Call *call, Change *fresh, bool has_lock)
{
    GBytes *base = call->change.draft ? call->change.draft->base : NULL;
    g_autoptr(GBytes) written = g_steal_pointer(&fresh->content);

    if (!call->holds) {
        fresh->content = hold_config_complete(call, base, written);
        TRY(validate(call, fresh));
    }
    TRY(hold_redirect(call));
    if (!call->holds)
        return act_make_part(call, &call->at, *fresh);

    /* The store gets the whole text, and then the host gets its part. */
    g_autofree char *before = held_read_text(call->fs->config.held->files, call->at.path);
    set_content(fresh, hold_config_complete(call, base, written));
    TRY(act_make_part(call, &call->at, *fresh));
    if (has_lock)
        TRY(share_keys(call, before ?: "", fresh));
    if (hold_config_is_empty(call))
        TRY(act_make_part(call, &call->at, (Change){.kind = CHANGE_DROP, .type = S_IFREG}));
    return 0;
}

/* Nothing reaches the host's config without git's lock. Without it, all that changes is held. */
static int publish_config(Call *call, Change *fresh)
{
    g_autofree char *above = g_path_get_dirname(call->at.path);
    g_autofree char *lock = g_strconcat(call->at.name, ".lock", NULL);
    g_auto(Fd) dir =
        hold_config_may_reach_host(call) ? held_reach(call->fs->root_fd, above, NULL) : -1;

    if (dir >= 0 && run_has_lock(call, dir, lock))
        return write_config(call, fresh, true);
    if (dir < 0 || mknodat(dir, lock, S_IFREG | 0600, 0) < 0) {
        call->holds = true;
        return call->fs->config.held ? write_config(call, fresh, false) : -EBUSY;
    }

    int result = write_config(call, fresh, true);
    unlinkat(dir, lock, 0);
    return result;
}

bool publish_may_be_unfinished(const Draft *draft)
{
    g_autoptr(GBytes) content = NULL;

    if (!draft->base || file_read(draft->fd, POLICY_CONTENT_LIMIT, &content) < 0)
        return false;

    g_autoptr(GitConfig) old = git_config_parse(draft->base);
    g_autoptr(GitConfig) new = git_config_parse(content);
    g_autoptr(GHashTable) keys = g_hash_table_new(g_str_hash, g_str_equal);
    for (unsigned i = 0; i < new->settings->len; i++)
        g_hash_table_add(keys, git_config_at(new, i)->key);
    for (unsigned i = 0; i < old->settings->len; i++)
        if (!g_hash_table_contains(keys, git_config_at(old, i)->key))
            return true;
    return !new->valid;
}

/* Any file. */

static int publish_file(Call *call, Change *fresh)
{
    if (!call->holds && call->decision.validated)
        TRY(validate(call, fresh));
    TRY(hold_redirect(call));
    return act_make_part(call, &call->at, fresh->content ? *fresh : call->change);
}

static int remove_source(Call *call, bool was_config)
{
    ViewPath *source = &call->source;
    const Change removal = {.kind = CHANGE_REMOVE, .type = call->change.type};

    if (!call->holds || source->backing != BACKING_HOST)
        return act_make_part(call, source, removal);

    /* Whoever has the source open goes on with the held file, if its mode allows that. */
    g_auto(Fd) copy = was_config ? -1 : view_path_reach(&call->at);
    if (copy >= 0)
        hold_follow(call->fs, source->path, &source->st, copy);
    return act_make_on_host(call, source, removal);
}

static int publish_from(Call *call, ViewPath *from, Draft *draft, Change *fresh)
{
    const Change *change = &call->change;
    bool is_config = call->decision.is_config && S_ISREG(change->type);
    struct stat replaced = call->at.st;

    if (change->kind == CHANGE_REMOVE)
        *fresh = replace_like(&replaced, NULL);
    else
        TRY(read_file(call, from, draft, fresh));
    fresh->replaces = change->replaces || change->kind == CHANGE_REMOVE;
    fresh->flags = change->kind == CHANGE_RENAME ? change->flags : 0;

    g_autoptr(GBytes) written = fresh->content ? g_bytes_ref(fresh->content) : NULL;
    TRY(is_config && written ? publish_config(call, fresh) : publish_file(call, fresh));
    if (change->kind == CHANGE_REPLACE && draft->base) {
        g_bytes_unref(draft->base);
        draft->base = g_steal_pointer(&written);
    }
    if (change->kind == CHANGE_RENAME || change->kind == CHANGE_REMOVE)
        call->at.st = replaced;
    return change->kind == CHANGE_RENAME ? remove_source(call, is_config) : 0;
}

int publish(Call *call)
{
    ViewPath *from = call->source.path ? &call->source : &call->at;
    g_autoptr(Draft) of_source =
        call->source.path ? draft_at(call->fs, from->dir, from->name, &from->st) : NULL;
    Change fresh = {0};

    /* On NFS, a file that is open when it loses its name stays under another. */
    fd_clear(&call->at.fd);

    int result = publish_from(call, from, of_source ?: call->change.draft, &fresh);
    set_content(&fresh, NULL);
    if (result < 0)
        return result;
    if (of_source && call->change.kind == CHANGE_RENAME) {
        of_source->changed = of_source->written = false;
        draft_detach(call->fs, of_source);
    }
    act_conclude(call);
    return 0;
}

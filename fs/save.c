#include "fs/save.h"

#include <fcntl.h>

#include "fs/core/pool.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/git/format/moves.h"

/* Above this size, saving a file keeps a worker for long. */
#define SLOW_COPY ((off_t)1024 * 1024)

static RunCommand *find_command(const Call *call)
{
    Commands *commands = call->fs->config.commands;

    if (!commands || call->pid == 0)
        return NULL;

    RunCommand *known = commands_find(commands, call->pid, false);
    if (known)
        return known;
    pool_share(call->fs->pool);
    return commands_find(commands, call->pid, true);
}

/* A reader could open the file again to write it. */
static bool is_open(const ViewPath *at)
{
    HOLD(&at->fs->lock);
    const Node *node = node_find_alias(at->fs, &at->st);

    return node && node->handles;
}

static SaveEnd end_of(const ViewPath *at, mode_t type)
{
    SaveEnd end = {at->path ?: "", .dir = at->dir_fd, .name = at->name, .fd = -1};

    if (!at->path)
        return end;
    end.extent = extent_of(saver_extent(at->fs->config.saver), at->path, type, &at->sight);
    if (at->backing == BACKING_HELD) {
        end.extent.flags |= LOG_HELD;
        end.extent.is_logged |= end.extent.has_refs;
        end.extent.has_refs = false;
        end.becomes_held = at->becomes_held;
    }
    return end;
}

/* The caller frees *path. Hold saver_lock(): a rename moves its node before it lets go of that. */
static SaveEnd end_of_handle(Fs *fs, const Handle *handle, char **path)
{
    pthread_mutex_lock(&fs->lock);
    bool is_attached = handle->node->attached;
    *path = node_path(handle->node, NULL);
    pthread_mutex_unlock(&fs->lock);

    ViewPath at = {.fs = fs, .path = *path, .sight = policy_see(fs->config.policy, *path, false)};
    if (held_resolve(fs->config.held, *path) >= HELD_HERE)
        at.backing = BACKING_HELD;

    SaveEnd end = end_of(&at, S_IFREG);
    end.fd = handle->fd;
    end.path = is_attached ? *path : "";
    return end;
}

static GBytes *read_end(const SaveEnd *end)
{
    g_auto(Fd) named = end->fd >= 0 ? -1 : open_beneath(end->dir, end->name, O_PATH, 0);
    GBytes *content = NULL;

    file_read(end->fd >= 0 ? end->fd : named, POLICY_INDEX_LIMIT, &content);
    return content;
}

/* What cannot be told by value is saved as a file. */
static void add_refs(const Fs *fs, SaveChange *save, SaveEnd *end, GBytes *after)
{
    g_autoptr(GPtrArray) moves = policy_ref_changes(fs->config.policy, end->path, after);

    end->extent.is_logged |= !moves;
    for (guint i = 0; moves && i < moves->len; i++) {
        const GitRefMove *move = moves->pdata[i];

        save->refs = save->refs ?: git_moves_new();
        git_moves_add(save->refs, move->repository, move->name, move->old, move->new);
    }
}

/* Returns whether git only refreshes its index, as `git status` does. */
static bool look_at_git(Call *call)
{
    const Change *change = &call->change;
    SaveChange *save = &call->saving.change;
    SaveEnd *at = &save->at, *from = &save->from;
    bool has_source = change->kind == CHANGE_RENAME || change->kind == CHANGE_LINK;
    bool empties = change->kind == CHANGE_REMOVE ||
                   (change->kind == CHANGE_WRITE && change->write.kind == WRITE_TRUNCATE);
    g_autoptr(GBytes) content = change->content ? g_bytes_ref(change->content) : NULL;

    if (has_source && (at->extent.has_refs || at->extent.is_index))
        content = read_end(from);
    if (change->kind == CHANGE_RENAME && from->extent.has_refs)
        add_refs(call->fs, save, from, NULL);
    if (at->extent.has_refs && (content || empties))
        add_refs(call->fs, save, at, content);
    if (!at->extent.is_index)
        return false;

    Extent *extent = saver_extent(call->fs->config.saver);
    g_autoptr(GBytes) before = read_end(at);
    at->entries = extent_index_entries(extent, before);
    call->saving.entries = from->entries = extent_index_entries(extent, content);
    return at->entries != 0 && at->entries == from->entries && !from->extent.is_logged;
}

/* A file keeps what history it had when it gets a name where less is saved. */
static void carry_extent(Call *call)
{
    const unsigned lesser = LOG_EXCLUDED | LOG_REBUILT;
    PathExtent *at = &call->saving.change.at.extent;
    const PathExtent *from = &call->saving.change.from.extent;

    if ((at->flags & LOG_EXCLUDED) && !(from->flags & LOG_EXCLUDED))
        extent_keep(saver_extent(call->fs->config.saver), call->saving.change.at.path);
    at->is_logged = true;
    at->is_agents &= from->is_agents;
    at->flags &= from->flags | ~lesser;
}

/* A file that comes from where nothing is logged is made, and one that goes there is removed. */
static void join_ends(Call *call)
{
    SaveChange *save = &call->saving.change;
    SaveEnd *at = &save->at, *from = &save->from;

    if (!from->extent.is_logged) {
        *from = (SaveEnd){"", .fd = -1, .is_new = true};
        save->kind = LOG_CREATE;
        at->is_in_use |= call->change.exchanges;
        call->fs->arrivals += !(at->extent.flags & LOG_GIT);
    } else if (!at->extent.is_logged && !S_ISDIR(save->type)) {
        *at = *from;
        *from = (SaveEnd){"", .fd = -1, .is_new = true};
        at->is_in_use = true;
        save->kind = call->change.exchanges ? LOG_CREATE : LOG_REMOVE;
    } else {
        carry_extent(call);
        at->extent.flags |= from->extent.flags & LOG_HELD;
    }
}

/*
 * No record names the files in a directory that moves, and by their new names they could pass for
 * git's drafts or locks, which are not saved.
 */
static bool hides_files(const SaveEnd *from, const SaveEnd *to, mode_t type)
{
    bool enters_git = to->extent.flags & ~from->extent.flags & LOG_GIT;

    return S_ISDIR(type) && from->extent.is_logged && (!to->extent.is_logged || enters_git);
}

/* Whether a change to one of git's unsaved files reaches another name, which may be the user's. */
static bool reaches_other_names(const Call *call)
{
    const Change *change = &call->change;
    struct stat st = call->at.st;

    if (!(call->saving.change.at.extent.flags & LOG_GIT))
        return false;
    if (change->kind != CHANGE_WRITE && !change->attributes.sets_mode)
        return false;
    if (change->handle && fstat(change->handle->fd, &st) < 0)
        return false;
    return S_ISREG(st.st_mode) && st.st_nlink > 1;
}

static void describe(Call *call)
{
    static const LogKind kinds[] = {
        [CHANGE_CREATE] = LOG_CREATE,  [CHANGE_LINK] = LOG_LINK,
        [CHANGE_REMOVE] = LOG_REMOVE,  [CHANGE_RENAME] = LOG_RENAME,
        [CHANGE_WRITE] = LOG_WRITE,    [CHANGE_ATTRIBUTES] = LOG_ATTRIBUTES,
        [CHANGE_REPLACE] = LOG_CREATE, [CHANGE_DROP] = LOG_DROP,
    };
    const Change *change = &call->change;
    const ViewPath *at = &call->at;
    SaveChange *save = &call->saving.change;

    *save = (SaveChange){
        .kind = change->exchanges ? LOG_EXCHANGE : kinds[change->kind],
        .type = change->type & S_IFMT,
        .from = end_of(&call->source, change->type),
        .offset = change->offset,
        .stays_open = change->opens || (change->handle && change->kind == CHANGE_WRITE),
        .detail = call->event.detail,
        .command = save->command,
    };
    save->from.is_new = !call->source.path;
    save->from.fd = change->kind == CHANGE_LINK ? call->source.fd : -1;
    if (change->handle) {
        save->at = end_of_handle(call->fs, change->handle, &call->saving.path);
        save->at.is_in_use = true;
        return;
    }
    save->at = end_of(at, change->type);
    save->at.is_new = change->kind == CHANGE_CREATE || change->kind == CHANGE_LINK;
    save->at.is_in_use = save->at.extent.is_logged && !save->at.is_new && is_open(at);
    save->at.becomes_held &= change->kind != CHANGE_DROP;
    if (change->kind == CHANGE_WRITE || change->kind == CHANGE_ATTRIBUTES) {
        save->at.fd = at->fd;
        save->at.path = at->replaced && at->node && !at->node->attached ? "" : at->path;
    }
}

static struct stat identify(Fs *fs, const Handle *handle)
{
    HOLD(&fs->lock);
    return (struct stat){.st_dev = handle->node->dev, .st_ino = handle->node->ino};
}

/* Most writes, and the times and mode that a program sets before it closes, need no record. */
static bool continues(Call *call)
{
    Saver *saver = call->fs->config.saver;
    const Change *change = &call->change;
    SaveChange *save = &call->saving.change;

    if (change->kind != CHANGE_WRITE && change->kind != CHANGE_ATTRIBUTES)
        return false;
    save->at.st = change->handle ? identify(call->fs, change->handle) : call->at.st;
    if (!saver_is_being_written(saver, &save->at.st))
        return false;
    save->command = find_command(call);
    /* On NFS an fstat would first write the file out. */
    if (change->handle && !call->remote)
        fstat(change->handle->fd, &save->at.st);
    return saver_continues(saver, &save->at.st, change->kind == CHANGE_WRITE ? change->offset : -1,
                           save->command);
}

static void clear(Saving *saving)
{
    g_clear_pointer(&saving->change.refs, g_ptr_array_unref);
    g_clear_pointer(&saving->change.command, g_atomic_rc_box_release);
    g_clear_pointer(&saving->path, g_free);
    saving->state = SAVING_NOTHING;
}

static int refuse(Call *call, int error)
{
    if (call->change.handle)
        call_find_path(call);
    call->event.kind = FS_EVENT_UNSAVED;
    call->event.detail = g_strerror(-error);
    clear(&call->saving);
    return call->req ? -ENOSPC : error;
}

/* Returns 0, also for a change that needs no record. */
static int announce(Call *call)
{
    Handle *handle = call->change.handle;
    Saving *saving = &call->saving;
    SaveChange *save = &saving->change;
    unsigned arrivals = call->fs->arrivals;

    describe(call);
    if (look_at_git(call)) {
        save->at.st = call->at.st;
        saving->state = SAVING_REFRESHES;
        return 0;
    }
    if (save->kind == LOG_RENAME || save->kind == LOG_EXCHANGE) {
        bool hides =
            hides_files(&save->from, &save->at, save->type) ||
            (call->change.exchanges && hides_files(&save->at, &save->from, call->at.st.st_mode));

        /* `mv` then copies, and what it deletes is saved. */
        if (hides && call->req) {
            clear(saving);
            return -EXDEV;
        }
        if (save->at.extent.is_logged || save->from.extent.is_logged)
            join_ends(call);
    }
    if (save->kind == LOG_LINK && save->from.extent.is_logged &&
        !(save->from.extent.flags & LOG_GIT))
        carry_extent(call);
    if (!save->at.extent.is_logged)
        save->at.extent.is_logged = reaches_other_names(call);
    if (!save->at.extent.is_logged) {
        if (handle && !save->at.extent.has_refs)
            handle->unlogged = arrivals + 1;
        if (!save->refs)
            return 0;
        save->kind = LOG_REF;
    }
    if (call->req && call->at.st.st_size > SLOW_COPY)
        pool_share(call->fs->pool);
    if (!handle && !save->command)
        save->command = find_command(call);

    int result = saver_begin(call->fs->config.saver, save);
    saving->state = SAVING_ANNOUNCED;
    return result < 0 ? refuse(call, result) : 0;
}

int save_begin(Call *call)
{
    Saver *saver = call->fs->config.saver;
    const Handle *handle = call->change.handle;
    SaveChange *save = &call->saving.change;

    if (!saver || (handle && handle->unlogged == call->fs->arrivals + 1))
        return 0;
    if (continues(call)) {
        call->saving.state = SAVING_CONTINUES;
        return 0;
    }
    if (!handle)
        return announce(call);

    save->command = save->command ?: find_command(call);
    HOLD(saver_lock(saver));
    return announce(call);
}

static void commit_announced(Call *call, int result, const struct stat *after)
{
    Saver *saver = call->fs->config.saver;
    const Change *change = &call->change;
    SaveChange *save = &call->saving.change;
    bool is_in_place = save->kind == LOG_WRITE || save->kind == LOG_ATTRIBUTES;
    struct stat st = *after;

    /* A change in place may have been made in part. */
    if (result < 0 && !is_in_place) {
        saver_commit(saver, save, false, NULL);
        return;
    }
    if (change->kind == CHANGE_RENAME)
        fstatat(save->at.dir, save->at.name, &st, AT_SYMLINK_NOFOLLOW);
    if (!is_in_place && save->kind != LOG_REMOVE && save->kind != LOG_REF)
        extent_note(saver_extent(saver), save->at.path, change->type, save->kind != LOG_CREATE);
    if (st.st_ino == 0)
        st.st_mode = 0;
    save->at.entries = call->saving.entries;
    call->at.becomes_held = call->source.becomes_held = false;
    saver_commit(saver, save, true, &st);
}

void save_commit(Call *call, int result, const struct stat *after)
{
    Saver *saver = call->fs->config.saver;
    const struct stat *before = &call->saving.change.at.st;

    if (call->saving.state == SAVING_ANNOUNCED)
        commit_announced(call, result, after);
    else if (call->saving.state == SAVING_REFRESHES && result >= 0)
        saver_refreshed(saver, before, after);
    else if (call->saving.state == SAVING_CONTINUES)
        saver_continued(saver, after->st_ino ? after
                                             : &(struct stat){.st_dev = before->st_dev,
                                                              .st_ino = before->st_ino});
    clear(&call->saving);
}

void save_close(Fs *fs, Handle *handle)
{
    Saver *saver = fs->config.saver;
    g_autofree char *path = NULL;

    if (!saver || !(handle_writes(handle) || handle->made))
        return;

    struct stat st = identify(fs, handle);
    if (!saver_is_being_written(saver, &st))
        return;

    HOLD(saver_lock(saver));
    SaveEnd end = end_of_handle(fs, handle, &path);
    if (fstat(handle->fd, &end.st) == 0)
        saver_close(saver, &end, handle->node->remote);
}

static void *tell_results(void *saver)
{
    for (;;)
        saver_tell_results(saver);
    return NULL;
}

int save_start(Fs *fs)
{
    return fs->config.saver ? thread_start(tell_results, fs->config.saver) : 0;
}

void save_finish(Fs *fs)
{
    if (fs->config.saver)
        saver_finish(fs->config.saver);
}

#include "fs/save_steps.h"

#include <fcntl.h>
#include <limits.h>

#include "fs/core/pool.h"
#include "fs/record/format.h"
#include "fs/record/git_state.h"
#include "fs/record/known.h"
#include "policy/base/open.h"

#define MOST_EXCLUDED 64U
#define SLOW_COPY ((off_t)1024 * 1024)

struct StepSaver {
    Scope *scope;
    bool strict;
    atomic_uint arrivals; /* counts renames from where nothing is saved, starting at 1 */

    pthread_mutex_t lock; /* covers the rest */
    StepWriter *writer;
    GitState *git;
    gint64 step;
    gint64 refs_time;     /* refs that change together have the same */
    bool is_held;         /* the change that is being recorded */
    GHashTable *files;    /* of Known */
    GHashTable *excluded; /* the paths that this step's log names as such */
};

static bool changes_names(ChangeKind kind)
{
    return kind != CHANGE_WRITE && kind != CHANGE_ATTRIBUTES;
}

StepSaver *save_new(Scope *scope, StepWriter *writer, const GitLayout *git, bool strict)
{
    StepSaver *saver = g_new0(StepSaver, 1);

    saver->scope = scope;
    saver->strict = strict;
    saver->arrivals = 1;
    pthread_mutex_init(&saver->lock, NULL);
    saver->writer = writer;
    saver->git = git_state_new(git);
    saver->files = known_new();
    saver->excluded = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return saver;
}

void save_free(StepSaver *saver)
{
    scope_free(saver->scope);
    step_writer_free(saver->writer);
    git_state_free(saver->git);
    g_hash_table_unref(saver->files);
    g_hash_table_unref(saver->excluded);
    g_free(saver);
}

void save_add_rule(StepSaver *saver, const char *verb, const char *value)
{
    HOLD(&saver->lock);
    step_writer_add_rule(saver->writer, verb, value);
}

static int turn(StepSaver *saver)
{
    gint64 step = step_writer_turn(saver->writer);

    if (step != saver->step || known_is_full(saver->files)) {
        known_forget_all(saver->files);
        g_hash_table_remove_all(saver->excluded);
    }
    saver->step = step;
    return (int)MIN(step, 0);
}

static Known *find_open(const StepSaver *saver, Fs *fs, const Handle *handle)
{
    HOLD(&fs->lock);
    return known_find(saver->files, handle->node->dev, handle->node->ino);
}

static void add(StepSaver *saver, StepRecordKind record, const Known *file, const char *path,
                const char *more)
{
    Stamp stamp = file->stamp;
    bool is_index = file->kind == SCOPE_INDEX && S_ISREG(stamp.mode);
    const char *flags = is_index                       ? FLAG_INDEX
                        : file->kind == SCOPE_ADDITIVE ? FLAG_ADDITIVE
                        : saver->is_held               ? FLAG_HELD
                                                       : NULL;

    if (is_index)
        stamp.ino = record == STEP_CREATE ? 0 : git_state_index(saver->git, path);
    step_add_file(step_writer_pending(saver->writer), record, g_get_real_time(), &stamp, flags,
                  path, more);
}

static void settle(StepSaver *saver, Known *file, const char *path)
{
    add(saver, STEP_SETTLED, file, path, NULL);
    step_writer_flush(saver->writer);
    file->unsettled = false;
}

/* The run could give itself the right to read it, too. */
static Fd open_to_save(const ViewPath *at, int fd, mode_t mode)
{
    Fd file = at ? open_beneath(at->dir_fd, at->name, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0)
                 : fd_reopen(fd, O_RDONLY | O_NONBLOCK);
    g_auto(Fd) found = file == -EACCES && at ? view_path_reach(at) : -1;

    fd = at ? found : fd;
    if (file == -EACCES && !(mode & S_IRUSR) &&
        chmod(fd_path(fd).text, (mode & ALLPERMS) | S_IRUSR) == 0) {
        file = fd_reopen(fd, O_RDONLY | O_NONBLOCK);
        chmod(fd_path(fd).text, mode & ALLPERMS);
    }
    return file;
}

/* Whether the file can go into the store as it is. A reader here could open it again to write. */
static bool is_leaving(const Call *call)
{
    HOLD(&call->fs->lock);
    const Node *node = node_find_alias(call->fs, &call->at.st);

    return call->at.st.st_nlink == 1 &&
           (!node || !node->handles || call->step_saving.at == SCOPE_INDEX);
}

/* Saves the content from `start` on: of `fd`, or with -1 of the name that the call takes away. */
static int keep(StepSaver *saver, Call *call, Known *file, int fd, off_t start, char **field)
{
    const ViewPath *at = fd < 0 ? &call->at : NULL;

    if (file->safe_from == 0)
        return 0;
    if (call->req && (off_t)file->stamp.size > SLOW_COPY)
        pool_share(call->fs->pool);

    g_auto(Fd) source = open_to_save(at, fd, file->stamp.mode);
    int result = source < 0 ? source
                            : step_writer_keep(saver->writer, &source, &file->stamp, start,
                                               at && is_leaving(call), field);
    /* After a failure too: a later version would be taken for this one. */
    file->safe_from = start;
    if (result < 0)
        *field = g_strdup_printf("%c%d", CONTENT_LOST, -result);
    return result;
}

/* Announces that the name at the call's path will lose its file. */
static int add_removal(StepSaver *saver, Call *call)
{
    const ViewPath *at = &call->at;
    Known *file = known_meet(saver->files, &at->st, call->step_saving.at);
    g_autofree char *content = NULL;
    int result = 0;

    if (S_ISREG(at->st.st_mode)) {
        result = keep(saver, call, file, -1, 0, &content);
    } else if (S_ISLNK(at->st.st_mode)) {
        content = g_malloc0(PATH_MAX + 2);
        *content = CONTENT_TARGET;
        result = sys(readlinkat(at->dir_fd, at->name, content + 1, PATH_MAX));
    }
    add(saver, STEP_REMOVE, file, at->path, content);
    return MIN(result, 0);
}

static bool is_saved(ScopeKind kind)
{
    return kind >= SCOPE_FILE && kind != SCOPE_REFS;
}

/*
 * A file that comes from where nothing is saved counts as made, and one that goes there as removed.
 * A directory is followed, since what is in it would have to be copied.
 */
static bool is_followed(const Call *call)
{
    return (is_saved(call->step_saving.at) && is_saved(call->step_saving.source)) ||
           call->change.exchanges || S_ISDIR(call->change.type);
}

/* The source of a rename keeps a name, so it has to be copied. */
static int add_departure(StepSaver *saver, const Call *call)
{
    Call leaving = {.fs = call->fs,
                    .req = call->req,
                    .at = call->source,
                    .step_saving.at = call->step_saving.source};

    leaving.at.st.st_nlink += !S_ISDIR(leaving.at.st.st_mode);
    return add_removal(saver, &leaving);
}

static int add_rename(StepSaver *saver, Call *call)
{
    StepSaving *saving = &call->step_saving;
    const ViewPath *at = &call->at, *source = &call->source;
    int result = 0;

    if (call->change.exchanges)
        add(saver, STEP_ATTRIBUTES, known_meet(saver->files, &at->st, saving->at), at->path, NULL);
    else if (call->change.replaces && is_saved(saving->at))
        result = add_removal(saver, call) ?: result;

    if (is_followed(call)) {
        add(saver, call->change.exchanges ? STEP_EXCHANGE : STEP_RENAME,
            known_meet(saver->files, &source->st, saving->source), at->path, source->path);
    } else if (is_saved(saving->at)) {
        add(saver, STEP_CREATE,
            &(Known){.stamp.mode = call->change.type & S_IFMT, .kind = saving->at}, at->path, NULL);
    } else {
        result = add_departure(saver, call);
    }
    return result;
}

static int add_write(StepSaver *saver, Call *call, int fd, const struct stat *st, const char *path)
{
    Known *file = known_meet(saver->files, st, call->step_saving.at);
    off_t offset = call->change.offset;
    g_autofree char *content = NULL;
    int result = 0;

    if (offset >= 0 && offset < MIN(file->safe_from, st->st_size)) {
        /* Taking back an append must not copy what the append did not. */
        bool cuts_tail = saver->strict && offset > STEP_SMALL_FILE;

        result = keep(saver, call, file, fd, cuts_tail ? offset : 0, &content);
    } else if (file->safe_from == NOT_SAVED && st->st_size > 0 && st->st_size <= STEP_SMALL_FILE &&
               file->kind != SCOPE_ADDITIVE) {
        /* The length would not be enough once the user's editor has saved the file. */
        result = keep(saver, call, file, fd, 0, &content);
    } else if (file->safe_from == NOT_SAVED) {
        content = g_strdup_printf("%c", CONTENT_PREFIX);
        file->safe_from = st->st_size;
    }
    add(saver, STEP_WRITE, file, path, content);
    file->recorded = g_get_monotonic_time();
    file->unsettled = true;
    return result;
}

/* Writes the records ahead. On a failure to save, only a strict saver stops the change. */
static int flush(StepSaver *saver, int result)
{
    int written = step_writer_flush(saver->writer);

    if (!saver->strict || (result == 0 && written == 0))
        return 0;
    step_writer_outcome(saver->writer, false);
    g_hash_table_remove_all(saver->files);
    return result < 0 ? result : written;
}

static void note_excluded(StepSaver *saver, const char *path, size_t top)
{
    g_autofree char *dir = g_strndup(path, top);

    if (turn(saver) < 0 || g_hash_table_size(saver->excluded) >= MOST_EXCLUDED ||
        g_hash_table_contains(saver->excluded, dir))
        return;
    record_add(step_writer_pending(saver->writer), STEP_EXCLUDED, "us", (guint64)g_get_real_time(),
               dir);
    step_writer_flush(saver->writer);
    g_hash_table_add(saver->excluded, g_steal_pointer(&dir));
}

/* A rename holds StepSaver.lock until it has moved its node, so this path is the log's. */
static char *path_of_open(Fs *fs, const Node *node, bool *attached)
{
    HOLD(&fs->lock);
    *attached = node->attached;
    return node_path(node, NULL);
}

static void begin_refs(StepSaver *saver, Call *call, const char *path)
{
    call->step_saving.refs = git_state_refs(saver->git, path);
    call->step_saving.refs_path = g_strdup(path);
}

/* A write through a handle has no path, and mostly needs none. Hold StepSaver.lock. */
static int begin_open_write(StepSaver *saver, Call *call, Handle *handle)
{
    const Known *file = find_open(saver, call->fs, handle);
    off_t offset = call->change.offset;
    int result = file ? turn(saver) : 0;
    struct stat st;
    bool attached;
    size_t top;

    file = find_open(saver, call->fs, handle);
    call->step_saving.at = SCOPE_FILE;
    if (result == 0 && known_is_being_written(file) && (offset < 0 || offset >= file->safe_from))
        return 0;

    g_autofree char *path = path_of_open(call->fs, handle->node, &attached);
    PolicySight sight = policy_see(call->fs->config.policy, path, false);
    call->step_saving.at = scope_of(saver->scope, path, S_IFREG, &sight, &top);
    if (call->step_saving.at == SCOPE_EXCLUDED)
        note_excluded(saver, path, top);
    if (call->step_saving.at == SCOPE_REFS) {
        begin_refs(saver, call, path);
        return 0;
    }
    if (!is_saved(call->step_saving.at) || fstat(handle->fd, &st) < 0 || st.st_nlink == 0) {
        call->step_saving.at = SCOPE_NONE;
        handle->unsaved = saver->arrivals;
        return 0;
    }
    result = turn(saver);
    saver->is_held = held_resolve(call->fs->config.held, path) >= HELD_HERE;
    if (result >= 0)
        result = add_write(saver, call, handle->fd, &st, attached ? path : "");
    saver->is_held = false;
    return flush(saver, result);
}

static int add_change(StepSaver *saver, Call *call)
{
    const ViewPath *at = &call->at;
    const StepSaving *saving = &call->step_saving;
    const char *path = at->replaced && at->node && !at->node->attached ? "" : at->path;

    int result;

    switch (call->change.kind) {
    case CHANGE_REPLACE:
    case CHANGE_CREATE:
        result = call->change.replaces ? add_removal(saver, call) : 0;
        call->before = at->st;
        add(saver, STEP_CREATE,
            &(Known){.stamp.mode = call->change.type & S_IFMT, .kind = saving->at}, at->path, NULL);
        return result;
    case CHANGE_LINK:
        add(saver, STEP_LINK, known_meet(saver->files, &call->source.st, saving->at), at->path,
            is_saved(saving->source) ? call->source.path : NULL);
        return 0;
    case CHANGE_REMOVE:
        return add_removal(saver, call);
    case CHANGE_RENAME:
        return add_rename(saver, call);
    case CHANGE_WRITE:
        return add_write(saver, call, at->fd, &at->st, path);
    default:
        if (!known_is_being_written(known_find(saver->files, at->st.st_dev, at->st.st_ino)))
            add(saver, STEP_ATTRIBUTES, known_meet(saver->files, &at->st, saving->at), path, NULL);
        return 0;
    }
}

static ScopeKind classify(StepSaver *saver, const ViewPath *at, mode_t type)
{
    size_t top;
    ScopeKind kind =
        at->path ? scope_of(saver->scope, at->path, type, &at->sight, &top) : SCOPE_NONE;

    if (kind == SCOPE_EXCLUDED) {
        HOLD(&saver->lock);
        note_excluded(saver, at->path, top);
    }
    return kind;
}

/* `git status` replaces the index with one that has the same entries. */
static bool only_refreshes_index(StepSaver *saver, const Call *call)
{
    if (call->step_saving.at != SCOPE_INDEX || !call->change.replaces ||
        is_saved(call->step_saving.source))
        return false;

    guint64 entries = git_state_index(saver->git, call->at.path);
    return entries != 0 && entries == git_state_digest(saver->git, call->change.content);
}

/* What is saved is the file on the disk, whatever the view shows in its place. */
static void use_stored_size(ViewPath *at)
{
    struct stat st;

    if (at->shown && (at->fd >= 0 ? fstat(at->fd, &st)
                                  : fstatat(at->dir_fd, at->name, &st, AT_SYMLINK_NOFOLLOW)) == 0)
        at->st.st_size = st.st_size;
}

int save_steps_begin(Call *call)
{
    StepSaver *saver = call->fs->config.step_saver;
    const Change *change = &call->change;
    StepSaving *saving = &call->step_saving;
    int result = 0;

    *saving = (StepSaving){0};
    if (!saver || change->kind == CHANGE_OPEN || change->kind == CHANGE_DROP ||
        (change->handle && change->handle->unsaved == saver->arrivals))
        return 0;
    if (change->kind == CHANGE_WRITE && change->handle) {
        pthread_mutex_lock(&saver->lock);
        result = begin_open_write(saver, call, change->handle);
        if (!(saving->locked = saving->at == SCOPE_REFS))
            pthread_mutex_unlock(&saver->lock);
        return result;
    }
    if (!changes_names(change->kind) && call->at.st.st_nlink == 0)
        return 0;

    saving->at = classify(saver, &call->at, change->type);
    saving->source = classify(saver, &call->source, change->type);
    if (saving->at < SCOPE_FILE && (change->kind != CHANGE_RENAME || !is_saved(saving->source)))
        return 0;

    use_stored_size(&call->at);
    use_stored_size(&call->source);
    pthread_mutex_lock(&saver->lock);
    if (saving->at == SCOPE_REFS)
        begin_refs(saver, call, call->at.path);
    if (saving->at == SCOPE_REFS ? !is_saved(saving->source) : only_refreshes_index(saver, call)) {
        saving->at = SCOPE_NONE;
    } else {
        result = turn(saver);
        saver->is_held = call->at.backing == BACKING_HELD || call->source.backing == BACKING_HELD;
        result = flush(saver, result < 0 ? result : add_change(saver, call));
        saver->is_held = false;
        saving->announced = true;
    }
    saving->locked = true;
    if (result < 0)
        save_steps_commit(call, result, &call->at.st);
    return result;
}

static void add_ref(void *data, const char *name, const char *old, const char *new)
{
    StepSaver *saver = data;
    GString *pending = step_writer_pending(saver->writer);

    if (pending->len == 0)
        saver->refs_time = g_get_real_time();
    if (pending->len > 0 || turn(saver) == 0)
        record_add(pending, STEP_REF, "usss", (guint64)saver->refs_time, name, old, new);
}

void save_ref(StepSaver *saver, const char *name, const char *old, const char *new)
{
    HOLD(&saver->lock);
    add_ref(saver, name, old, new);
    step_writer_flush(saver->writer);
}

/* By now `source.st` describes what is at the new name. */
static void commit_rename(StepSaver *saver, const Call *call)
{
    const StepSaving *saving = &call->step_saving;
    const struct stat *st = &call->source.st;

    if (call->change.replaces && !call->change.exchanges)
        known_lose_name(saver->files, &call->at.st);
    if (!is_saved(saving->source) && !call->source.sight.in_git_dir)
        saver->arrivals++;
    if (is_followed(call))
        settle(saver, known_meet(saver->files, st, saving->at), call->at.path);
    else if (is_saved(saving->at))
        settle(saver, known_own(saver->files, st, saving->at), call->at.path);
    else
        known_remove(saver->files, st);
}

static void commit_change(StepSaver *saver, const Call *call)
{
    const ViewPath *at = &call->at;
    ChangeKind kind = call->change.kind;

    if (kind == CHANGE_REMOVE) {
        known_lose_name(saver->files, &at->st);
    } else if (kind == CHANGE_RENAME) {
        commit_rename(saver, call);
    } else if (kind == CHANGE_CREATE || kind == CHANGE_REPLACE) {
        if (call->change.replaces)
            known_lose_name(saver->files, &call->before);

        Known *file = known_own(saver->files, &at->st, call->step_saving.at);

        /* One that is open is settled when it is closed. */
        file->unsettled = true;
        if (at->fd < 0)
            settle(saver, file, at->path);
    } else if (kind != CHANGE_LINK) {
        Known *file = known_find(saver->files, at->st.st_dev, at->st.st_ino);

        if (file)
            file->stamp = stamp_of(&at->st);
        if (file && !(kind == CHANGE_ATTRIBUTES && known_is_being_written(file)))
            settle(saver, file, at->replaced && !at->node->attached ? "" : at->path);
    }
}

/* The records that had their content have been taken back. */
static void forget_saved(StepSaver *saver, const Call *call)
{
    const struct stat *ends[] = {&call->at.st, &call->source.st};

    for (size_t i = 0; i < G_N_ELEMENTS(ends); i++) {
        Known *file = known_find(saver->files, ends[i]->st_dev, ends[i]->st_ino);

        if (file)
            known_forget(file);
    }
}

static void note_written(StepSaver *saver, const struct stat *st)
{
    HOLD(&saver->lock);
    Known *file = known_find(saver->files, st->st_dev, st->st_ino);

    if (file) {
        file->stamp = stamp_of(st);
        file->unsettled = true;
    }
}

void save_steps_commit(Call *call, int result, const struct stat *after)
{
    StepSaver *saver = call->fs->config.step_saver;
    StepSaving *saving = &call->step_saving;
    ChangeKind kind = call->change.kind;

    if (saver && result >= 0 &&
        (kind == CHANGE_CREATE || kind == CHANGE_REPLACE || kind == CHANGE_LINK ||
         kind == CHANGE_RENAME) &&
        (saving->at != SCOPE_NONE || saving->source != SCOPE_NONE))
        scope_note(saver->scope, call->at.path, call->change.type, saving->at,
                   kind == CHANGE_RENAME ? &saving->source : NULL);
    if (!saving->locked) {
        if (kind == CHANGE_WRITE && is_saved(saving->at))
            note_written(saver, after);
        return;
    }

    if (saving->announced) {
        /* A write or a change of attributes may have been made in part. */
        bool stands = result >= 0 || !changes_names(kind);

        step_writer_outcome(saver->writer, stands);
        if (stands)
            commit_change(saver, call);
        else
            forget_saved(saver, call);
    }
    if (saving->refs && result >= 0) {
        git_state_compare(saver->git, saving->refs_path, saving->refs, add_ref, saver);
        step_writer_flush(saver->writer);
    }
    g_clear_pointer(&saving->refs, g_hash_table_unref);
    g_free(saving->refs_path);
    *saving = (StepSaving){0};
    pthread_mutex_unlock(&saver->lock);
}

static void settle_open(StepSaver *saver, Fs *fs, Known *file, const Node *node)
{
    bool attached = false;
    g_autofree char *path = node ? path_of_open(fs, node, &attached) : NULL;

    settle(saver, file, attached ? path : "");
}

void save_steps_close(Fs *fs, Handle *handle)
{
    StepSaver *saver = fs->config.step_saver;
    struct stat st;

    if (!saver || handle->unsaved == saver->arrivals ||
        !(handle_writes(handle) || handle->written || handle->made))
        return;

    /* NFS sets the time when it writes the file out. */
    bool is_late = (handle->node->remote || !fs->session) && fstat(handle->fd, &st) == 0;
    HOLD(&saver->lock);
    Known *file = find_open(saver, fs, handle);
    if (file && file->unsettled) {
        if (is_late)
            file->stamp = stamp_of(&st);
        settle_open(saver, fs, file, handle->node);
    }
}

void save_steps_finish(Fs *fs)
{
    StepSaver *saver = fs->config.step_saver;
    GHashTableIter each;
    void *key;

    if (!saver)
        return;
    pthread_mutex_lock(&saver->lock);
    g_hash_table_iter_init(&each, saver->files);
    while (g_hash_table_iter_next(&each, &key, NULL)) {
        Known *file = key;

        if (!file->unsettled)
            continue;
        pthread_mutex_lock(&fs->lock);
        Node *node =
            node_find_alias(fs, &(struct stat){.st_dev = file->dev, .st_ino = file->stamp.ino});
        if (node)
            node_ref(node);
        pthread_mutex_unlock(&fs->lock);
        settle_open(saver, fs, file, node);
    }
    step_writer_end(saver->writer);
}

#include "launcher/history/timeline.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "fs/record/format.h"
#include "fs/record/git_state.h"
#include "launcher/store/live.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"

#define LOG_LIMIT ((size_t)2047 * 1024 * 1024)

/* Of `moments`, only this much of the end is read: some hundred thousand records. */
#define MOMENTS_READ ((off_t)8 * 1024 * 1024)

static char *dir_path(const Workspace *workspace)
{
    return g_build_filename(workspace->dir, STEP_DIR, NULL);
}

Fd timeline_open_dir(const Workspace *workspace, GError **error)
{
    g_autofree char *path = dir_path(workspace);
    Fd dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (dir < 0 && errno == ENOENT && (mkdir(path, 0700) == 0 || errno == EEXIST))
        dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        text_fail_errno(error, "open %s", path);
    return dir;
}

bool timeline_cut(const Workspace *workspace, const StepMoment *moment, GError **error)
{
    g_auto(Fd) dir = timeline_open_dir(workspace, error);

    if (dir < 0)
        return false;

    g_auto(Fd) moments = steps_open_moments(dir);
    return (moments >= 0 && steps_cut(moments, moment) >= 0) ||
           text_fail_errno(error, "write %s/" STEP_DIR "/" STEP_MOMENTS, workspace->dir);
}

bool history_checkpoint(const Workspace *workspace, const char *label, unsigned run, GError **error)
{
    if (label && strlen(label) > TIMELINE_LABEL_LIMIT)
        return text_fail(error, "checkpoint: the label is longer than %d bytes",
                         TIMELINE_LABEL_LIMIT);
    if (label && *label && !label[strspn(label, "0123456789.@")])
        return text_fail(error, "checkpoint %s: that would be taken for a step's id; add a letter",
                         label);
    return timeline_cut(workspace, &(StepMoment){MOMENT_CHECKPOINT, label, run, 0}, error);
}

static guint64 number_in(const char *field)
{
    return g_ascii_strtoull(field, NULL, 10);
}

static void take_moment(Timeline *timeline, const char *const *fields, guint64 moment)
{
    const char *kind = fields[2];
    Reversal reversal = {kind, (unsigned)number_in(fields[4]), moment,
                         0,    number_in(fields[5]),           false};

    if (g_str_equal(kind, MOMENT_CHECKPOINT)) {
        g_array_append_vals(
            timeline->checkpoints,
            &(Checkpoint){moment, (gint64)number_in(fields[1]), fields[3], reversal.run}, 1);
    } else if (g_str_equal(kind, MOMENT_END)) {
        for (guint i = timeline->reversals->len; i-- > 0;) {
            Reversal *begun = &g_array_index(timeline->reversals, Reversal, i);

            if (begun->run == reversal.run) {
                begun->end = moment;
                begun->left_files = *fields[3];
                break;
            }
        }
    } else if (*kind) {
        g_array_append_val(timeline->reversals, reversal);
    }
}

static bool read_moments(Timeline *timeline, GError **error)
{
    g_auto(Fd) fd = open_beneath(timeline->dir, STEP_MOMENTS, O_RDONLY | O_NONBLOCK, 0);
    off_t size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END), start = MAX(size - MOMENTS_READ, 0);

    if (fd == -ENOENT)
        return true;
    timeline->content = g_malloc0(MAX(size - start, 0) + 1);

    int length = fd < 0 || size < 0 ? -1 : file_read_at(fd, timeline->content, size - start, start);
    if (length < 0)
        return text_fail_errno(error, "read %s/" STEP_DIR "/" STEP_MOMENTS,
                               timeline->workspace->dir);
    for (char *at = timeline->content, *end = at + length; at < end;) {
        Record record;

        record_parse(&at, end, &record);
        if (record.kind == STEP_MOMENT && number_in(record.fields[0]) > STEP_FORMAT)
            return text_fail(error, "read the history of %s: a newer wsfs wrote it; upgrade",
                             timeline->workspace->name);
        if (record.kind == STEP_MOMENT)
            take_moment(timeline, record.fields, (guint64)(start + (at - timeline->content)));
    }
    return true;
}

static bool stood_at(const Step *step, guint64 moment)
{
    guint flips = 0;

    while (flips < step->flips->len && g_array_index(step->flips, guint64, flips) < moment)
        flips++;
    return flips % 2 == 0;
}

/* Going back to a moment makes those steps stand that stood then. A redo spares the later ones. */
static void apply(const Reversal *reversal, Step *step)
{
    bool is_later = step->id.moment >= reversal->target;

    if (step->id.moment >= reversal->begin) {
        step->is_reversal |=
            step->id.run == reversal->run && (!reversal->end || step->id.moment < reversal->end);
        return;
    }
    if (!reversal->end || g_str_equal(reversal->kind, REVERSAL_PART) ||
        (is_later && g_str_equal(reversal->kind, REVERSAL_REDO)))
        return;
    if ((step->flips->len % 2 == 0) != (!is_later && stood_at(step, reversal->target)))
        g_array_append_val(step->flips, reversal->begin);
}

static void step_free(void *data)
{
    Step *step = data;

    g_array_unref(step->flips);
    g_clear_pointer(&step->records, g_array_unref);
    g_free(step->content);
    g_free(step);
}

Timeline *timeline_new(const Workspace *workspace, GError **error)
{
    g_autofree char *path = dir_path(workspace);
    g_autoptr(Timeline) timeline = g_new0(Timeline, 1);

    timeline->workspace = workspace;
    timeline->steps = g_ptr_array_new_with_free_func(step_free);
    timeline->checkpoints = g_array_new(FALSE, FALSE, sizeof(Checkpoint));
    timeline->reversals = g_array_new(FALSE, FALSE, sizeof(Reversal));
    if (git_layout_find(workspace->project, &timeline->git, NULL) && timeline->git &&
        !g_str_equal(timeline->git->top, workspace->project))
        g_clear_pointer(&timeline->git, git_layout_free);
    timeline->dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (timeline->dir < 0)
        return errno == ENOENT || text_fail_errno(error, "open %s", path)
                   ? g_steal_pointer(&timeline)
                   : NULL;

    g_autoptr(GArray) ids = steps_list(timeline->dir);
    timeline->dropped = steps_dropped(timeline->dir);
    if (!read_moments(timeline, error))
        return NULL;
    for (guint i = 0; i < ids->len; i++) {
        Step *step = g_new0(Step, 1);

        step->id = g_array_index(ids, StepId, i);
        step->flips = g_array_new(FALSE, FALSE, sizeof(guint64));
        for (guint j = 0; j < timeline->reversals->len; j++)
            apply(&g_array_index(timeline->reversals, Reversal, j), step);
        g_ptr_array_add(timeline->steps, step);
    }
    return g_steal_pointer(&timeline);
}

void timeline_free(Timeline *timeline)
{
    g_clear_pointer(&timeline->git, git_layout_free);
    fd_clear(&timeline->dir);
    g_ptr_array_unref(timeline->steps);
    g_array_unref(timeline->checkpoints);
    g_array_unref(timeline->reversals);
    g_free(timeline->content);
    g_free(timeline);
}

static Fd open_in_step(const Timeline *timeline, const Step *step, const char *name, int flags)
{
    g_autofree char *dir = step_dir_name(&step->id);
    g_autofree char *path = g_build_filename(dir, name, NULL);

    return open_beneath(timeline->dir, path, flags | O_NONBLOCK, 0);
}

static StepRecord convert(const Step *step, const Record *record)
{
    const char *const *fields = record->fields;
    StepRecord made = {
        record->kind, (gint64)number_in(fields[0]), {0}, "", fields[1], fields[2], fields[3], step};

    if (record->kind == STEP_RULE || record->kind == STEP_REF || record->kind == STEP_EXCLUDED)
        return made;
    made.stamp = (Stamp){
        .mode = (guint32)g_ascii_strtoull(fields[1], NULL, 8),
        .ino = number_in(fields[2]),
        .size = number_in(fields[3]),
        .mtime = (gint64)number_in(fields[4]),
        .links = (guint32)number_in(fields[5]),
    };
    made.flags = fields[6];
    made.path = fields[7];
    made.more = fields[8];
    return made;
}

/* Whether the file that the record describes is still at `path`; with NULL, whether any is. */
static bool is_there(const Timeline *timeline, const StepRecord *record, const char *path)
{
    g_auto(Fd) fd = open_real(path, O_PATH);
    g_autoptr(GitState) git =
        record && strstr(record->flags, FLAG_INDEX) ? git_state_new(timeline->git) : NULL;
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return !record && fd != -ENOENT;
    if (!record || git)
        return !record || record->stamp.ino == git_state_index(git, path);

    /* A file that is made in the place of a removed one often gets its inode number. */
    Stamp stamp = stamp_of(&st);
    return record->stamp.ino == stamp.ino &&
           (record->kind != STEP_REMOVE || S_ISDIR(st.st_mode) ||
            (record->stamp.size == stamp.size && record->stamp.mtime == stamp.mtime));
}

/* How many of the last records announce a change of names that was never made. */
static guint count_unmade(const Timeline *timeline, StepRecord *last, guint count)
{
    bool replaces =
        count > 1 && last[-1].kind == STEP_REMOVE && g_str_equal(last[-1].path, last->path);
    bool is_as_before =
        replaces ? is_there(timeline, last - 1, last->path) : !is_there(timeline, NULL, last->path);

    if (last->kind == STEP_REMOVE || last->kind == STEP_EXCHANGE)
        return is_there(timeline, last, last->kind == STEP_REMOVE ? last->path : last->more);
    if (last->kind == STEP_CREATE || last->kind == STEP_LINK)
        return is_as_before ? 1 + replaces : 0;
    if (last->kind != STEP_RENAME || !is_there(timeline, last, last->more))
        return 0;
    if (is_as_before)
        return 1 + replaces;

    /* What is validated arrives as a copy, before its source goes. */
    *last = (StepRecord){STEP_CREATE, last->time, {.mode = S_IFREG}, "", last->path,
                         "",          "",         last->step};
    return 0;
}

/* The writer was killed. The verdict is stored, since the disk will not go on showing it. */
static void resolve_last_change(const Timeline *timeline, Step *step, const GArray *starts,
                                off_t end)
{
    g_autoptr(GString) closing = g_string_new(NULL);
    guint count = step->records->len;
    StepRecord *last = count > 0 ? &g_array_index(step->records, StepRecord, count - 1) : NULL;
    guint unmade = last ? count_unmade(timeline, last, count) : 0;
    bool rewrites = last && unmade == 0 && last->kind == STEP_CREATE;

    if (unmade > 0 || rewrites)
        end = g_array_index(starts, off_t, count - MAX(unmade, 1));
    if (rewrites)
        step_add_file(closing, STEP_CREATE, last->time, &last->stamp, last->flags, last->path,
                      NULL);
    record_add(closing, STEP_END, "u", (guint64)g_get_real_time());
    g_array_set_size(step->records, count - unmade);

    g_auto(Fd) log = open_in_step(timeline, step, STEP_LOG, O_WRONLY | O_APPEND);
    if (log >= 0 && flock(log, LOCK_EX | LOCK_NB) == 0 && ftruncate(log, end) == 0)
        record_write(log, closing);
}

static bool is_known_kind(char kind)
{
    static const char kinds[] = {STEP_BEGIN,  STEP_RULE,   STEP_REF,      STEP_EXCLUDED,
                                 STEP_CREATE, STEP_LINK,   STEP_WRITE,    STEP_ATTRIBUTES,
                                 STEP_REMOVE, STEP_RENAME, STEP_EXCHANGE, STEP_SETTLED};

    return memchr(kinds, kind, sizeof kinds) != NULL;
}

static void take_log(const Timeline *timeline, Step *step, size_t length)
{
    g_autoptr(GArray) starts = g_array_new(FALSE, FALSE, sizeof(off_t));
    char *end = step->content + length;
    off_t whole = 0;

    for (char *at = step->content; at < end; whole = at - step->content) {
        Record record;

        record_parse(&at, end, &record);
        if (record.kind == STEP_END) {
            step->is_open = false;
            return;
        }
        if (record.kind == RECORD_TORN && at == end)
            break;
        if (!is_known_kind(record.kind)) {
            step->gap = "its log is damaged";
        } else if (record.kind != STEP_BEGIN) {
            StepRecord made = convert(step, &record);

            g_array_append_val(step->records, made);
            g_array_append_val(starts, whole);
        } else if (number_in(record.fields[0]) > STEP_FORMAT) {
            step->gap = "a newer wsfs wrote it; upgrade to read it";
            return;
        } else {
            step->time = (gint64)number_in(record.fields[1]);
        }
    }
    if (!step->is_open && !step->gap)
        resolve_last_change(timeline, step, starts, whole);
}

void timeline_read_step(const Timeline *timeline, Step *step)
{
    if (step->records)
        return;

    /* Asked first: a run that is over by now has written all that it will. */
    step->is_open = live_test(timeline->workspace->dir, step->id.run);

    g_auto(Fd) log = open_in_step(timeline, step, STEP_LOG, O_RDONLY);
    g_autoptr(GBytes) content = NULL;
    struct stat st;
    gsize length;

    step->records = g_array_new(FALSE, FALSE, sizeof(StepRecord));
    if (log < 0 || fstat(log, &st) < 0 || file_read(log, LOG_LIMIT, &content) < 0) {
        /* It is just being made, or its writer was killed before the first change. */
        step->gap = log == -ENOENT ? NULL : "its log cannot be read";
        return;
    }
    /* For a log that had no room for its first record. */
    step->time = st.st_mtime * G_USEC_PER_SEC;
    if ((st.st_mode & ALLPERMS) == STEP_LOG_INCOMPLETE)
        step->gap = "some changes are not on record: the disk was full, or it reached undo-limit";
    step->content = g_bytes_unref_to_data(g_steal_pointer(&content), &length);
    take_log(timeline, step, length);
}

bool timeline_is_behind(const Timeline *timeline, const Timeline *later)
{
    for (guint i = 0; i < timeline->steps->len; i++)
        if (((const Step *)timeline->steps->pdata[i])->is_open)
            return true;
    return later->steps->len != timeline->steps->len || later->dropped != timeline->dropped;
}

void timeline_drop_reversed(const Timeline *timeline, HistoryRun *run)
{
    g_autoptr(GPtrArray) own = g_ptr_array_new();
    bool all_stand = true;
    guint kept = 0, current = 0;

    for (guint i = 0; i < timeline->steps->len; i++) {
        Step *step = timeline->steps->pdata[i];

        if (step->id.run == run->number) {
            g_ptr_array_add(own, step);
            all_stand &= step_stands(step);
        }
    }
    if (all_stand)
        return;
    for (guint i = 0; i < own->len; i++)
        timeline_read_step(timeline, own->pdata[i]);
    for (guint i = 0; i < run->changes->len; i++) {
        HistoryChange change = g_array_index(run->changes, HistoryChange, i);

        while (current + 1 < own->len &&
               ((const Step *)own->pdata[current + 1])->time <= change.time)
            current++;
        if (step_stands(own->pdata[current]))
            g_array_index(run->changes, HistoryChange, kept++) = change;
    }
    g_array_set_size(run->changes, kept);
}

bool timeline_is_gits(const Timeline *timeline, const char *path)
{
    const GitLayout *git = timeline->git;
    const char *inside = path_below(path, timeline->workspace->project);

    /* A bare repository may hold its worktrees. */
    if (git && path_below(path, git->common_dir) &&
        (!inside || path_below(git->common_dir, git->top)))
        return true;
    return strstr(inside ? inside - 1 : path, "/.git/") || g_str_has_suffix(path, "/.git");
}

off_t timeline_content_start(const StepRecord *record)
{
    bool is_saved = *record->more == CONTENT_IN_DATA || *record->more == CONTENT_IN_FILE;
    const char *mark = is_saved ? strchr(record->more, CONTENT_FROM) : NULL;

    return mark ? (off_t)MIN(number_in(mark + 1), record->stamp.size) : 0;
}

Fd timeline_open_content(const Timeline *timeline, const StepRecord *record, off_t *offset)
{
    const char *field = record->more;
    bool is_alone = *field == CONTENT_IN_FILE;
    struct stat st;

    if (*field == CONTENT_LOST)
        return -(int)CLAMP(number_in(field + 1), 1, 4095);
    if (!is_alone && *field != CONTENT_IN_DATA)
        return -ENODATA;

    g_autofree char *name = is_alone ? g_strdup_printf("%" G_GUINT64_FORMAT, number_in(field + 1))
                                     : g_strdup(STEP_DATA);
    g_auto(Fd) fd = open_in_step(timeline, record->step, name, O_RDONLY);
    *offset = is_alone ? 0 : (off_t)number_in(field + 1);
    if (fd < 0 || fstat(fd, &st) < 0 ||
        (guint64)st.st_size + timeline_content_start(record) < *offset + record->stamp.size)
        return -ENODATA;
    return g_steal_fd(&fd);
}

#include "fs/history/reader.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "fs/history/frame.h"
#include "fs/history/space.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define READ_AHEAD ((size_t)32 * 1024)

typedef enum {
    FAULT_NONE,
    FAULT_CUT,
    FAULT_ALTERED,
    FAULT_NEWER,
} Fault;

/* One file of frames. */
typedef struct {
    Fd fd;
    FramePlace place; /* of the next frame */
    guint64 length;   /* as far as it is read */
    guint64 whole;    /* so much must be there; a frame after that may be unfinished */
    Fault fault;
    GString *buffer; /* has the bytes from `buffered` on */
    guint64 buffered;
    const char *at, *end; /* the fields that are left of the current frame */
} Frames;

struct LogReader {
    Frames frames;
    guint64 surely_made; /* see LogRun.summarized */
    LogRecord record;
};

static void frames_open(Frames *frames, int dir, unsigned run, const char *file, guint64 whole)
{
    g_autofree char *path = run > 0 ? g_strdup_printf("%u/%s", run, file) : g_strdup(file);
    struct stat st;

    *frames = (Frames){.place = {run, file, 0}, .whole = whole, .buffer = g_string_new(NULL)};
    frames->fd = dir < 0 ? -ENOENT : open_beneath(dir, path, O_RDONLY | O_NONBLOCK, 0);
    if (frames->fd >= 0 && fstat(frames->fd, &st) == 0 && S_ISREG(st.st_mode))
        frames->length = (guint64)st.st_size;
    else if (frames->fd != -ENOENT)
        frames->fault = FAULT_ALTERED;
}

static void frames_clear(Frames *frames)
{
    fd_clear(&frames->fd);
    g_string_free(frames->buffer, TRUE);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Frames, frames_clear)

/* The first `size` bytes of the next frame, or NULL if the file ends before. */
static const char *peek(Frames *frames, size_t size)
{
    guint64 offset = frames->place.offset, left = frames->length - offset;
    GString *buffer = frames->buffer;

    if (offset + size > frames->buffered + buffer->len && size <= left) {
        g_string_set_size(buffer, MIN(MAX(size, READ_AHEAD), left));

        int length = file_read_at(frames->fd, buffer->str, buffer->len, (off_t)offset);
        g_string_truncate(buffer, MAX(length, 0));
        frames->buffered = offset;
    }
    if (offset + size <= frames->buffered + buffer->len)
        return buffer->str + (offset - frames->buffered);
    if (offset < frames->whole)
        frames->fault = FAULT_CUT;
    return NULL;
}

static bool fail(Frames *frames, Fault fault)
{
    frames->fault = fault;
    return false;
}

static bool take_number(Frames *frames, guint64 *number)
{
    *number = 0;
    for (unsigned shift = 0; shift < 64 && frames->at < frames->end; shift += 7) {
        guchar byte = (guchar)*frames->at++;

        *number |= (guint64)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

/* Puts the fields of each type into the array for that type, in their order. */
static bool take(Frames *frames, const char *types, guint64 *numbers, const char **strings)
{
    for (; *types; types++) {
        if (*types == 'u') {
            if (!take_number(frames, numbers++))
                return fail(frames, FAULT_ALTERED);
            continue;
        }

        const char *nul = memchr(frames->at, '\0', (size_t)(frames->end - frames->at));
        if (!nul)
            return fail(frames, FAULT_ALTERED);
        *strings++ = frames->at;
        frames->at = nul + 1;
    }
    return true;
}

static bool next_frame(Frames *frames)
{
    const char *bytes = frames->fault ? NULL : peek(frames, sizeof(FrameHeader));
    FrameHeader header;
    guint64 format;

    if (!bytes)
        return false;
    memcpy(&header, bytes, sizeof header);

    guint32 size = GUINT32_FROM_LE(header.size);
    if (size > FRAME_LIMIT ||
        GUINT32_FROM_LE(header.size_check) != frame_size_check(frames->place, size))
        return fail(frames, FAULT_ALTERED);
    if (!(bytes = peek(frames, sizeof header + size)))
        return false;
    bytes += sizeof header;
    if (GUINT64_FROM_LE(header.checksum) != frame_checksum(frames->place, bytes, size))
        return fail(frames, FAULT_ALTERED);

    frames->place.offset += sizeof header + size;
    frames->at = bytes;
    frames->end = bytes + size;
    if (!take_number(frames, &format) || format != LOG_FORMAT)
        return fail(frames, format > LOG_FORMAT ? FAULT_NEWER : FAULT_ALTERED);
    return true;
}

static void clear_step(LogStep *step)
{
    g_free(step->command);
    g_clear_pointer(&step->paths, g_ptr_array_unref);
}

static void free_step(void *step)
{
    clear_step(step);
    g_free(step);
}

static bool take_step(Frames *frames, LogRun *run)
{
    enum {
        NUMBER,
        MOMENT,
        TIME,
        LAST_MOMENT,
        LAST_TIME,
        IS_BURST,
        FILES,
        REFS,
        LENGTH,
        NUMBERS
    };
    guint64 n[NUMBERS];
    const char *text;

    if (!take(frames, FRAME_STEP, n, &text) || n[NUMBER] == 0 || n[NUMBER] > run->steps->len + 1)
        return fail(frames, FAULT_ALTERED);
    if (n[NUMBER] > run->steps->len)
        g_ptr_array_add(run->steps, g_new0(LogStep, 1));

    LogStep *step = run->steps->pdata[n[NUMBER] - 1];
    char *command = g_strdup(*text || !step->command ? text : step->command);
    clear_step(step);
    *step = (LogStep){
        .run = run->number,
        .number = (unsigned)n[NUMBER],
        .began = {n[MOMENT], (gint64)n[TIME]},
        .last = {n[LAST_MOMENT] ?: G_MAXUINT64, n[LAST_MOMENT] ? (gint64)n[LAST_TIME] : G_MAXINT64},
        .command = command,
        .is_burst = n[IS_BURST],
        .files = (unsigned)n[FILES],
        .refs = (unsigned)n[REFS],
        .paths = g_ptr_array_new_with_free_func(g_free),
    };
    run->summarized = MAX(run->summarized, n[LENGTH]);
    while (frames->at < frames->end && take(frames, "s", NULL, &text))
        g_ptr_array_add(step->paths, g_strdup(text));
    return true;
}

LogRun *log_run_read(int dir, unsigned number, LogLengths ended, bool is_live)
{
    static const char *const faults[] = {
        [FAULT_CUT] = "its list of steps is missing or cut short",
        [FAULT_ALTERED] = "its list of steps is damaged",
        [FAULT_NEWER] = "a newer wsfs wrote it; upgrade",
    };
    g_autofree char *mark = g_strdup_printf(LOG_INCOMPLETE, number);
    LogRun *run = g_new0(LogRun, 1);
    g_auto(Frames) frames;

    run->number = number;
    run->is_live = is_live;
    run->steps = g_ptr_array_new_with_free_func(free_step);
    run->is_incomplete = file_entry_type(dir, mark, 0) != 0;

    frames_open(&frames, dir, number, LOG_STEPS, ended.steps);
    while (next_frame(&frames) && take_step(&frames, run))
        continue;
    if (frames.fd == -ENOENT && !is_live && space_log_length(dir, number) > 0)
        frames.fault = FAULT_CUT;
    run->log_length = MAX(ended.log, run->summarized);
    run->damage = faults[frames.fault];
    return run;
}

void log_run_free(LogRun *run)
{
    g_ptr_array_unref(run->steps);
    g_free(run);
}

bool log_clock_is_sound(int dir, const GPtrArray *runs)
{
    g_autoptr(GHashTable) moments = g_hash_table_new(g_int64_hash, g_int64_equal);
    struct stat clock = {0};

    fstatat(dir, LOG_CLOCK, &clock, AT_SYMLINK_NOFOLLOW);
    for (guint i = 0; i < runs->len; i++) {
        const GPtrArray *steps = ((const LogRun *)runs->pdata[i])->steps;

        for (guint k = 0; k < steps->len; k++) {
            guint64 *moment = &((LogStep *)steps->pdata[k])->began.moment;

            if (*moment > (guint64)clock.st_size || !g_hash_table_add(moments, moment))
                return false;
        }
    }
    return true;
}

LogReader *log_reader_new(int dir, const LogRun *run)
{
    LogReader *reader = g_new0(LogReader, 1);
    g_auto(Fd) clock = run->is_live ? open_beneath(dir, LOG_CLOCK, O_RDONLY | O_NONBLOCK, 0) : -1;

    /* Under this lock no change is under way, so none of those that are read can still fail. */
    if (clock >= 0)
        flock(clock, LOCK_SH);
    frames_open(&reader->frames, dir, run->number, LOG_FILE, run->log_length);
    reader->surely_made = run->is_live ? G_MAXUINT64 : run->summarized;
    reader->record.run = run->number;
    return reader;
}

void log_reader_free(LogReader *reader)
{
    frames_clear(&reader->frames);
    g_free(reader);
}

static bool take_record(Frames *frames, LogRecord *record)
{
    // clang-format off
    enum { KIND, MOMENT, TIME, STEP, FLAGS, TOP, MODE, DEVICE, INODE, LINKS, SIZE, MTIME, ENTRIES,
           PLACE, OFFSET, SKIPPED, CHECKSUM, LINKED_IN, ERROR, NUMBERS };
    // clang-format on
    enum {
        PATH,
        FROM,
        TARGET,
        FILE_NAME,
        NAME,
        OLD,
        NEW,
        STRINGS
    };
    guint64 n[NUMBERS];
    const char *s[STRINGS];

    if (!take(frames, FRAME_RECORD, n, s) || n[KIND] < 'A' || n[KIND] > 'z' ||
        !strchr("wadhHclrxsfn", (int)n[KIND]) || n[PLACE] > CONTENT_FAILED ||
        n[SIZE] > G_MAXINT64 || n[SKIPPED] > n[SIZE] || n[OFFSET] > G_MAXINT64 - n[SIZE])
        return fail(frames, FAULT_ALTERED);

    LogContent content = {
        (ContentPlace)n[PLACE], s[FILE_NAME],          n[OFFSET], n[SKIPPED], n[CHECKSUM],
        n[LINKED_IN],           (int)(n[ERROR] % 4096)};
    *record = (LogRecord){
        .kind = (LogKind)n[KIND],
        .at = {n[MOMENT], (gint64)n[TIME]},
        .run = record->run,
        .step = (unsigned)n[STEP],
        .flags = (unsigned)n[FLAGS],
        .top = (unsigned)MIN(n[TOP], strlen(s[PATH])),
        .path = s[PATH],
        .from = s[FROM],
        .version = {(mode_t)n[MODE], n[DEVICE], n[INODE], n[LINKS], n[SIZE], (gint64)n[MTIME],
                    n[ENTRIES], s[TARGET], content},
        .name = s[NAME],
        .old = s[OLD],
        .new = s[NEW],
    };
    return true;
}

const LogRecord *log_reader_next(LogReader *reader)
{
    Frames *frames = &reader->frames;
    LogRecord *record = &reader->record;

    if (frames->fault || (frames->at == frames->end && !next_frame(frames)) ||
        !take_record(frames, record))
        return NULL;

    /* A writer that was killed may have announced one last change, and not made it. */
    bool is_last = frames->place.offset == frames->length;
    bool announces = record->kind != LOG_RESULT && record->kind != LOG_NOTE;
    if (is_last && announces && frames->length > reader->surely_made)
        record->flags |= LOG_IN_DOUBT;
    return record;
}

const char *log_reader_damage(const LogReader *reader)
{
    static const char *const faults[] = {
        [FAULT_CUT] = "its log is missing or cut short",
        [FAULT_ALTERED] = "its log is damaged",
        [FAULT_NEWER] = "a newer wsfs wrote it; upgrade",
    };

    return faults[reader->frames.fault];
}

static void read_checkpoints(GArray *checkpoints, int dir, unsigned run, const char **damage)
{
    g_auto(Frames) frames;
    const char *label;
    guint64 n[2];

    frames_open(&frames, dir, run, LOG_CHECKPOINTS, 0);
    frames.whole = frames.length;
    while (next_frame(&frames) && take(&frames, FRAME_CHECKPOINT, n, &label))
        g_array_append_vals(checkpoints,
                            &(LogCheckpoint){{n[0], (gint64)n[1]}, g_strdup(label), run}, 1);
    if (frames.fault)
        *damage = "some checkpoints are damaged";
}

static void clear_checkpoint(void *checkpoint)
{
    g_free(((LogCheckpoint *)checkpoint)->label);
}

static int compare_checkpoints(const void *one, const void *other)
{
    const LogCheckpoint *a = one, *b = other;

    return (a->at.moment > b->at.moment) - (a->at.moment < b->at.moment);
}

GArray *log_checkpoints(int workspace, const char **damage)
{
    GArray *checkpoints = g_array_new(FALSE, FALSE, sizeof(LogCheckpoint));
    g_auto(Fd) dir = open_beneath(workspace, LOG_DIR, O_PATH | O_DIRECTORY, 0);
    g_autoptr(GArray) runs = space_runs(dir);

    g_array_set_clear_func(checkpoints, clear_checkpoint);
    read_checkpoints(checkpoints, workspace, 0, damage);
    for (guint i = 0; i < runs->len; i++)
        read_checkpoints(checkpoints, dir, g_array_index(runs, unsigned, i), damage);
    g_array_sort(checkpoints, compare_checkpoints);
    return checkpoints;
}

const LogCheckpoint *log_checkpoint_find(const GArray *checkpoints, const char *label)
{
    const LogCheckpoint *found = NULL;

    for (guint i = 0; i < checkpoints->len; i++) {
        const LogCheckpoint *each = &g_array_index(checkpoints, LogCheckpoint, i);

        if (g_str_equal(each->label, label) && (!found || found->run > 0 || each->run == 0))
            found = each;
    }
    return found;
}

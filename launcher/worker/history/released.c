#include "launcher/worker/history/released.h"

#include <fcntl.h>
#include <string.h>

#include "fs/record/parse.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"

#define FILE_LIMIT ((size_t)2047 * 1024 * 1024)

/* Such a log lacks records. */
#define INCOMPLETE_MODE 0400

static guint64 number_in(const char *field)
{
    return g_ascii_strtoull(field, NULL, 10);
}

static gint64 time_in(const char *microseconds)
{
    return (gint64)MIN(number_in(microseconds), G_MAXINT64 / 1000) * 1000;
}

static Converted *converted_new(void)
{
    Converted *converted = g_new0(Converted, 1);

    converted->records = g_array_new(FALSE, FALSE, sizeof(LogRecord));
    converted->rules = g_ptr_array_new_with_free_func(g_free);
    converted->strings = g_string_chunk_new(4096);
    return converted;
}

void converted_free(Converted *converted)
{
    g_array_unref(converted->records);
    g_ptr_array_unref(converted->rules);
    g_string_chunk_free(converted->strings);
    g_free(converted);
}

static const char *keep(Converted *converted, const char *text)
{
    return g_string_chunk_insert_const(converted->strings, text);
}

/* The result lasts until the next call. */
static LogRecord *add(Converted *converted, LogKind kind, const LogRecord *like, const char *path)
{
    LogRecord record = {
        kind,       like->at,   like->run, like->step, .path = keep(converted, path),
        .from = "", .name = "", .old = "", .new = "",  .version.target = ""};

    record.version.content.file = "";
    if (strstr(path, "/.git/"))
        record.flags |= LOG_GIT;
    g_array_append_val(converted->records, record);
    return &g_array_index(converted->records, LogRecord, converted->records->len - 1);
}

static char *step_dir(const LogStep *step)
{
    return g_strdup_printf(RELEASED_DIR "/%012" G_GUINT64_FORMAT "-%u.%u",
                           step->began.moment & ~TIME_RELEASED, step->run, step->number);
}

typedef struct {
    Converted *converted;
    LogRecord like; /* has the step and the time */
    char *dir;
    GHashTable *growing; /* inodes of the files that have only been appended to */
    GHashTable *held;    /* paths */
} StepLog;

/*
 * "=" if the file still starts with it, "@OFFSET" or "#NAME" with "+SKIPPED" if stored, ">TARGET"
 * for a symlink, "!ERRNO" if it was lost, and "" if an earlier record says enough.
 */
static void convert_content(StepLog *log, LogVersion *version, const char *field, const char *inode)
{
    LogContent *content = &version->content;
    const char *skipped = strchr(field, '+');

    if (*field == '=')
        g_hash_table_add(log->growing, (char *)inode);
    else if (*field)
        g_hash_table_remove(log->growing, inode);
    if (g_hash_table_contains(log->growing, inode))
        content->place = CONTENT_IN_PLACE;
    if (*field == '>')
        version->target = keep(log->converted, field + 1);
    if (*field == '!')
        *content = (LogContent){CONTENT_FAILED, "", .error = (int)(number_in(field + 1) % 4096)};
    if (*field != '@' && *field != '#')
        return;

    guint64 number = MIN(number_in(field + 1), G_MAXINT64 / 2);
    g_autofree char *file = *field == '@'
                                ? g_strconcat(log->dir, "/data", NULL)
                                : g_strdup_printf("%s/%" G_GUINT64_FORMAT, log->dir, number);
    *content = (LogContent){CONTENT_STORED, keep(log->converted, file), *field == '@' ? number : 0,
                            .skipped = skipped ? MIN(number_in(skipped + 1), version->size) : 0};
}

/* The fields are time, mode, inode, size, mtime, links, flags, path, and content or another path.
 */
static void convert_change(StepLog *log, LogKind kind, const char *const *fields)
{
    LogRecord *record = add(log->converted, kind, &log->like, fields[7]);
    LogVersion *version = &record->version;

    version->mode = (mode_t)g_ascii_strtoull(fields[1], NULL, 8);
    *(strchr(fields[6], 'i') ? &version->entries : &version->inode) = number_in(fields[2]);
    version->size = MIN(number_in(fields[3]), G_MAXINT64 / 2);
    version->mtime = (gint64)number_in(fields[4]);
    version->links = number_in(fields[5]);
    if (strchr(fields[6], 'a'))
        record->flags |= LOG_ADDITIVE;

    /* A result does not say again that its path is held. */
    if (strchr(fields[6], 'h'))
        g_hash_table_add(log->held, (char *)record->path);
    else if (kind != LOG_RESULT)
        g_hash_table_remove(log->held, record->path);
    if (g_hash_table_contains(log->held, record->path))
        record->flags |= LOG_HELD;

    if (kind == LOG_WRITE || kind == LOG_REMOVE)
        convert_content(log, version, fields[8], fields[2]);
    else if (kind == LOG_LINK || kind == LOG_RENAME || kind == LOG_EXCHANGE)
        record->from = keep(log->converted, fields[8]);
}

static void convert_ref(StepLog *log, const char *const *fields, const GitLayout *git)
{
    const char *name = fields[1];
    bool is_shared = g_str_has_prefix(name, "refs/") && !g_str_has_prefix(name, "refs/bisect/") &&
                     !g_str_has_prefix(name, "refs/worktree/") &&
                     !g_str_has_prefix(name, "refs/rewritten/");
    LogRecord *record = add(log->converted, LOG_REF, &log->like,
                            !git        ? ""
                            : is_shared ? git->common_dir
                                        : git->git_dir);

    record->name = keep(log->converted, name);
    record->old = keep(log->converted, fields[2]);
    record->new = keep(log->converted, fields[3]);
}

/* Only the directory is known in which something has changed. */
static void convert_excluded(StepLog *log, const char *dir)
{
    g_autofree char *path = g_strconcat(dir, "/...", NULL);
    LogRecord *record = *dir ? add(log->converted, LOG_WRITE, &log->like, path) : NULL;

    if (record) {
        record->flags = LOG_EXCLUDED;
        record->top = (unsigned)strlen(dir);
        record->version.mode = S_IFREG;
    }
}

static void convert_rule(Converted *converted, const char *verb, const char *value)
{
    if (g_str_equal(verb, "worktrees"))
        g_ptr_array_add(converted->rules, g_strdup("--worktrees"));
    else if (g_strv_contains((const char *const[]){"rw", "hold", "no-guard", NULL}, verb))
        g_ptr_array_add(converted->rules, text_option(verb, value));
}

/* The log has no end, so the last change may not have been made. */
static void doubt_last_change(const GArray *records)
{
    LogRecord *last =
        records->len > 0 ? &g_array_index(records, LogRecord, records->len - 1) : NULL;

    if (!last || last->kind == LOG_RESULT || last->kind == LOG_REF)
        return;
    last->flags |= LOG_IN_DOUBT;
    if (records->len > 1 && last[-1].kind == LOG_REMOVE && last[-1].path == last->path)
        last[-1].flags |= LOG_IN_DOUBT;
}

Converted *released_convert_step(char *text, size_t size, const LogStep *step, const GitLayout *git)
{
    g_autofree char *dir = step_dir(step);
    g_autoptr(GHashTable) growing = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) held = g_hash_table_new(NULL, NULL);
    Converted *converted = converted_new();
    StepLog log = {
        converted, {.at = step->began, .run = step->run, .step = step->number}, dir, growing, held};

    for (char *at = text, *end = text + size; at < end;) {
        Record record;

        record_parse(&at, end, &record);
        if (record.kind == 'E')
            return converted;
        if (record.kind != 'B')
            log.like.at.time = MAX(log.like.at.time, time_in(record.fields[0]));
        if (record.kind == 'P')
            convert_rule(converted, record.fields[1], record.fields[2]);
        else if (record.kind == LOG_REF)
            convert_ref(&log, record.fields, git);
        else if (record.kind == 'u')
            convert_excluded(&log, record.fields[1]);
        else if (record.kind != RECORD_TORN && strchr("clwadrxs", record.kind))
            convert_change(&log, (LogKind)record.kind, record.fields);
        else if (record.kind != 'B' && (record.kind != RECORD_TORN || at < end))
            converted->damage = "its log is damaged";
    }
    doubt_last_change(converted->records);
    return converted;
}

static LogRecord *add_change(Converted *converted, LogKind kind, const LogRecord *like,
                             const HistoryChange *change, mode_t mode)
{
    LogRecord *record = add(converted, kind, like, change->path);

    record->version.mode = mode & S_IFMT ? mode : S_IFREG;
    record->version.inode = change->file;
    record->version.links = change->links;
    record->name = keep(converted, change->detail);
    return record;
}

static void convert_journal_change(Converted *converted, const LogRecord *like,
                                   const HistoryChange *change)
{
    bool links = change->kind == RECORD_CREATE && *change->from == '/';
    LogKind kind = links                         ? LOG_LINK
                   : change->kind == RECORD_MODE ? LOG_ATTRIBUTES
                                                 : (LogKind)change->kind;

    /* The journal tells only the mode of what was at the new name. */
    if (kind == LOG_EXCHANGE || (kind == LOG_RENAME && change->mode_before))
        add_change(converted, kind == LOG_RENAME ? LOG_REMOVE : LOG_ATTRIBUTES, like, change,
                   change->mode_before)
            ->version.inode = 0;

    LogRecord *record = add_change(converted, kind, like, change,
                                   kind == LOG_ATTRIBUTES ? change->mode_before : change->mode);
    record->from = keep(converted, change->from);
    record->version.links -= links && change->links > 1;
    if (kind != LOG_REMOVE)
        add_change(converted, LOG_RESULT, like, change, change->mode);
}

Converted *released_convert_journal(const HistoryRun *journal)
{
    Converted *converted = converted_new();
    LogRecord like = {.at = TIME_START, .run = journal->number, .step = 1};

    for (guint i = 0; i < journal->changes->len; i++) {
        const HistoryChange *change = &g_array_index(journal->changes, HistoryChange, i);

        like.at.time = CLAMP(change->time, 0, G_MAXINT64 / 1000) * 1000;
        convert_journal_change(converted, &like, change);
    }
    return converted;
}

/* NULL with errno. The text is the caller's to alter. */
static char *read_text(const Timeline *timeline, const char *path, size_t *size, struct stat *st)
{
    g_auto(Fd) fd = open_beneath(timeline->dir, path, O_RDONLY | O_NONBLOCK, 0);
    GBytes *content = NULL;

    if (fd < 0 || fstat(fd, st) < 0 || file_read(fd, FILE_LIMIT, &content) < 0)
        return NULL;
    return g_bytes_unref_to_data(content, size) ?: g_strdup("");
}

Converted *released_read(const Timeline *timeline, const Run *run, const LogStep *step)
{
    if (run->source == SOURCE_JOURNAL)
        return released_convert_journal(run->journal);

    g_autofree char *dir = step_dir(step), *path = g_build_filename(dir, "log", NULL);
    struct stat st;
    size_t size = 0;
    g_autofree char *text = read_text(timeline, path, &size, &st);
    Converted *converted = released_convert_step(text ?: dir, size, step, timeline->git);

    if (!text)
        converted->damage = "the log of a step cannot be read";
    else if ((st.st_mode & ALLPERMS) == INCOMPLETE_MODE)
        converted->damage =
            "some changes are not on record: the disk was full, or it reached undo-limit";
    return converted;
}

LogStep *released_add_step(LogRun *run, unsigned number, LogTime began)
{
    LogStep *step = g_new(LogStep, 1);

    *step = (LogStep){.run = run->number,
                      .number = number,
                      .began = began,
                      .last = {began.moment, G_MAXINT64},
                      .command = g_strdup(""),
                      .paths = g_ptr_array_new_with_free_func(g_free)};
    g_ptr_array_add(run->steps, step);
    return step;
}

void released_find_steps(Timeline *timeline)
{
    g_autoptr(GPtrArray) names = file_list(timeline->dir, RELEASED_DIR);

    if (names)
        g_ptr_array_sort(names, store_compare_names);
    for (guint i = 0; names && i < names->len; i++) {
        char *rest;
        guint64 moment = g_ascii_strtoull(names->pdata[i], &rest, 10);
        Run *run =
            *rest == '-' ? timeline_run(timeline, g_ascii_strtoull(rest + 1, &rest, 10)) : NULL;

        if (!run || *rest != '.' || (run->source == SOURCE_LOG && run->log->steps->len > 0))
            continue;
        run->source = SOURCE_STEPS;
        run->log->damage = run->log->steps->len == 0 && number_in(rest + 1) != 1
                               ? "its first steps are no longer kept"
                               : run->log->damage;
        released_add_step(run->log, (unsigned)number_in(rest + 1),
                          (LogTime){moment | TIME_RELEASED, 0});
    }
    for (guint i = 0; i < timeline->runs->len; i++) {
        Run *run = timeline->runs->pdata[i];
        g_autofree char *grants = runs_grants_path(timeline->workspace, run->log->number);

        if (run->log->steps->len > 0 || run->log->log_length > 0 ||
            run->journal->changes->len == 0 || access(grants, F_OK) == 0)
            continue;
        run->source = SOURCE_JOURNAL;
        released_add_step(run->log, 1, TIME_START);
    }
}

/* It took back all from `target` on; a redo, only what undos had done. */
static void add_reversal(const Timeline *timeline, Run *run, const char *kind, guint64 target)
{
    Choice *choice = choice_new((LogTime){target | TIME_RELEASED, 0});

    run->is_redo = g_str_equal(kind, "redo");
    for (guint i = 0; i < timeline->runs->len; i++) {
        Run *other = timeline->runs->pdata[i];

        if (run_is_reversal(other) && time_compare(other->began, choice->since) >= 0)
            g_hash_table_add(choice->reversals, other);
    }
    for (guint i = 0; !run->is_redo && i < timeline->steps->len; i++) {
        Step *step = timeline->steps->pdata[i];

        if (time_compare(step->log->began, choice->since) >= 0 &&
            time_compare(step->log->began, run->began) < 0)
            g_hash_table_add(choice->steps, step);
    }
    /* Which paths it was limited to is not known. */
    choice->names = g_str_equal(kind, "part") ? g_new0(char *, 1) : NULL;
    g_ptr_array_add(run->choices, choice);
}

/* The fields are format, time, kind, label, run and target. */
void released_read_moments(Timeline *timeline)
{
    struct stat st;
    size_t size = 0;
    g_autofree char *text = read_text(timeline, RELEASED_DIR "/moments", &size, &st);
    guint checkpoints = 0;

    for (char *at = text; text && at < text + size;) {
        Record record;

        record_parse(&at, text + size, &record);

        const char *kind = record.fields[2];
        LogTime moment = {(guint64)(at - text) | TIME_RELEASED, 0};
        Run *run = timeline_run(timeline, number_in(record.fields[4]));
        if (g_str_equal(kind, "checkpoint")) {
            LogCheckpoint checkpoint = {{moment.moment, time_in(record.fields[1])},
                                        g_strdup(record.fields[3]),
                                        (unsigned)number_in(record.fields[4])};

            g_array_insert_val(timeline->checkpoints, checkpoints++, checkpoint);
        } else if (run && g_str_equal(kind, "end")) {
            run->has_ended = true;
        } else if (run && *kind && !run_is_reversal(run)) {
            run->began = moment;
            add_reversal(timeline, run, kind, number_in(record.fields[5]));
        }
    }
}

bool released_has_stored(const LogVersion *version)
{
    return version->content.place == CONTENT_STORED &&
           g_str_has_prefix(version->content.file, RELEASED_DIR "/");
}

VersionState released_open(int workspace, const LogVersion *version, Fd *fd)
{
    const LogContent *content = &version->content;
    g_auto(Fd) file = open_beneath(workspace, content->file, O_RDONLY | O_NONBLOCK, 0);
    struct stat st;

    if (file < 0 || fstat(file, &st) < 0 || !S_ISREG(st.st_mode) ||
        (guint64)st.st_size + content->skipped < content->offset + version->size)
        return VERSION_DAMAGED;
    *fd = g_steal_fd(&file);
    return VERSION_WHOLE;
}

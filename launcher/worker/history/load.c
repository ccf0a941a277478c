#include "launcher/worker/history/load.h"

#include <fcntl.h>

#include "fs/history/space.h"
#include "launcher/plan/plan.h"
#include "launcher/worker/history/released.h"
#include "policy/base/open.h"
#include "policy/base/stamp.h"

void records_open(Records *records, const Timeline *timeline, const Run *run)
{
    *records = (Records){.timeline = timeline, .run = run};
    if (run->source == SOURCE_LOG)
        records->reader = log_reader_new(timeline->history, run->log);
    records_next(records);
}

static const LogRecord *next_converted(Records *records)
{
    const GPtrArray *steps = records->run->log->steps;

    while (!records->converted || records->next_record == records->converted->records->len) {
        g_clear_pointer(&records->converted, converted_free);
        if (records->next_step == steps->len)
            return NULL;
        records->converted =
            released_read(records->timeline, records->run, steps->pdata[records->next_step++]);
        records->damage = records->converted->damage ?: records->damage;
        records->next_record = 0;
    }
    return &g_array_index(records->converted->records, LogRecord, records->next_record++);
}

void records_next(Records *records)
{
    records->number++;
    records->record = records->reader ? log_reader_next(records->reader) : next_converted(records);
    if (!records->record && records->reader)
        records->damage = log_reader_damage(records->reader);
}

void records_clear(Records *records)
{
    g_clear_pointer(&records->reader, log_reader_free);
    g_clear_pointer(&records->converted, converted_free);
}

static void free_run(void *data)
{
    Run *run = data;

    history_run_free(run->journal);
    log_run_free(run->log);
    g_ptr_array_unref(run->steps);
    g_ptr_array_unref(run->choices);
    g_free(run);
}

static void add_run(Timeline *timeline, unsigned number)
{
    Run *run = g_new0(Run, 1);

    run->journal = history_read(timeline->workspace, number);
    run->log = log_run_read(timeline->history, number, run->journal->lengths, run->journal->live);
    run->steps = g_ptr_array_new_with_free_func(g_free);
    run->choices = g_ptr_array_new_with_free_func((GDestroyNotify)choice_free);
    if (run->journal->started == 0 && run->log->steps->len > 0)
        run->log->damage = "its journal is missing or damaged";
    g_ptr_array_add(timeline->runs, run);
}

/* A run whose list of steps is damaged or unwritten must not be passed over, so its log has to tell
 * them. */
static void recover_steps(const Timeline *timeline, const Run *run, LogTime earlier)
{
    GPtrArray *steps = run->log->steps;
    g_auto(Records) records;

    for (records_open(&records, timeline, run); records.record; records_next(&records))
        if (records.record->step == steps->len + 1)
            released_add_step(run->log, steps->len + 1, records.record->at);
    if (steps->len == 0)
        released_add_step(run->log, 1, earlier);
    for (guint i = 0; i < steps->len; i++)
        ((LogStep *)steps->pdata[i])->last = (LogTime){G_MAXINT64, G_MAXINT64};
}

static int compare_steps(const void *one, const void *other)
{
    return time_compare((*(Step *const *)one)->log->began, (*(Step *const *)other)->log->began);
}

static void list_steps(Timeline *timeline)
{
    LogTime latest = {0};

    for (guint i = 0; i < timeline->runs->len; i++) {
        Run *run = timeline->runs->pdata[i];
        bool has_no_record = run->log->is_incomplete && run->log->steps->len == 0;

        if (run->source == SOURCE_LOG && (run->log->damage || has_no_record))
            recover_steps(timeline, run, latest);
        for (guint k = 0; k < run->log->steps->len; k++) {
            Step *step =
                g_memdup2(&(Step){.log = run->log->steps->pdata[k], .run = run}, sizeof *step);

            g_ptr_array_add(run->steps, step);
            g_ptr_array_add(timeline->steps, step);
            if (time_compare(step->log->began, latest) > 0)
                latest = step->log->began;
        }
    }
    g_ptr_array_sort(timeline->steps, compare_steps);
}

/* An undo's log begins with notes of what it is taking back. */
static void read_notes(const Timeline *timeline, Run *run)
{
    const GPtrArray *command = run->journal->command;
    g_auto(Records) records = {0};

    if (run->source != SOURCE_LOG || command->len != 2 || !g_str_equal(command->pdata[0], "wsfs"))
        return;
    run->is_redo = g_str_equal(command->pdata[1], "redo");
    run->has_ended = run->journal->status >= 0 && run->journal->status != EXIT_WSFS;
    for (records_open(&records, timeline, run); records.record && records.record->kind == LOG_NOTE;
         records_next(&records)) {
        Choice *choice = choice_parse(timeline, records.record->name);

        run->began = records.record->at;
        if (choice)
            g_ptr_array_add(run->choices, choice);
    }
    if (records.damage)
        run->log->damage = records.damage;
}

static void mark_undone(const Run *reversal, const Choice *choice)
{
    GHashTableIter each;
    void *key;

    for (g_hash_table_iter_init(&each, choice->reversals);
         g_hash_table_iter_next(&each, &key, NULL);)
        ((Run *)key)->is_reversed = true;
    for (g_hash_table_iter_init(&each, choice->steps); g_hash_table_iter_next(&each, &key, NULL);) {
        Step *step = key;

        if (!step->undone_by || time_compare(choice->since, step->undone_from) < 0) {
            step->undone_by = reversal;
            step->undone_from = choice->since;
        }
    }
}

/* The latest undo counts, and each earlier one unless one that counts has reversed it. */
static void find_undone(const Timeline *timeline)
{
    for (guint i = timeline->runs->len; i-- > 0;) {
        const Run *run = timeline->runs->pdata[i];
        const Choice *choice = run_is_reversal(run) ? run->choices->pdata[0] : NULL;

        if (choice && !choice->names && run->has_ended && !run->is_reversed)
            mark_undone(run, choice);
    }
}

static int compare_numbers(const void *one, const void *other)
{
    return (*(const unsigned *)one > *(const unsigned *)other) -
           (*(const unsigned *)one < *(const unsigned *)other);
}

static void add_runs(Timeline *timeline, GArray *numbers, unsigned only)
{
    g_autoptr(GArray) logged = space_runs(timeline->history);
    g_autoptr(GPtrArray) logs = g_ptr_array_new();

    g_array_append_vals(numbers, logged->data, logged->len);
    g_array_sort(numbers, compare_numbers);
    for (guint i = 0; i < numbers->len; i++) {
        unsigned number = g_array_index(numbers, unsigned, i);

        if ((!only || number == only) &&
            (i == 0 || number != g_array_index(numbers, unsigned, i - 1))) {
            add_run(timeline, number);
            g_ptr_array_add(logs, timeline_run(timeline, number)->log);
        }
    }
    if (!log_clock_is_sound(timeline->history, logs))
        timeline->damage = "the clock that orders the steps is damaged";
}

Timeline *load_timeline(const Workspace *workspace, unsigned only, GError **error)
{
    g_autoptr(GArray) numbers = runs_list(workspace, error);

    if (!numbers)
        return NULL;

    Timeline *timeline = g_new0(Timeline, 1);
    timeline->workspace = workspace;
    timeline->dir = open(workspace->dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    timeline->history = space_open(workspace->dir, false);
    timeline->runs = g_ptr_array_new_with_free_func(free_run);
    timeline->steps = g_ptr_array_new();
    timeline->checkpoints = log_checkpoints(timeline->dir, &timeline->damage);
    if (git_layout_find(workspace->project, &timeline->git, NULL) && timeline->git &&
        !g_str_equal(timeline->git->top, workspace->project))
        g_clear_pointer(&timeline->git, git_layout_free);

    add_runs(timeline, numbers, only);
    released_find_steps(timeline);
    list_steps(timeline);
    released_read_moments(timeline);
    for (guint i = 0; i < timeline->runs->len; i++)
        read_notes(timeline, timeline->runs->pdata[i]);
    find_undone(timeline);
    return timeline;
}

/* One run's part in a replay. */
typedef struct {
    Records records;
    bool has_chosen; /* the choice has some of it */
} Stream;

static bool is_chosen(const Choice *choice, const Stream *stream)
{
    const Run *run = stream->records.run;
    const LogRecord *record = stream->records.record;
    const Step *step = run_step(run, record->step);

    if (g_hash_table_contains(choice->reversals, run))
        return true;
    if (time_compare(record->at, choice->since) < 0)
        return false;
    if (record->step == 0)
        return stream->has_chosen;
    if (!step || !g_hash_table_contains(choice->steps, step))
        return false;
    return !step->undone_by || choice->has_undone ||
           g_hash_table_contains(choice->reversals, step->undone_by) ||
           time_compare(record->at, step->undone_from) < 0;
}

static void add_gap(GPtrArray *gaps, const Run *run, const char *what)
{
    char *gap = what ? g_strdup_printf("run %u: %s", run->log->number, what) : NULL;

    if (gap && !g_ptr_array_find_with_equal_func(gaps, gap, g_str_equal, NULL))
        g_ptr_array_add(gaps, g_steal_pointer(&gap));
    g_free(gap);
}

/* When the first of the chosen steps began. */
static LogTime find_start(const Timeline *timeline, const Choice *choice)
{
    for (guint i = 0; i < timeline->steps->len; i++) {
        const Step *step = timeline->steps->pdata[i];

        if (g_hash_table_contains(choice->steps, step) ||
            g_hash_table_contains(choice->reversals, step->run))
            return step->log->began;
    }
    return (LogTime){G_MAXINT64, G_MAXINT64};
}

static bool has_worked_since(const Run *run, LogTime start)
{
    for (guint i = 0; i < run->log->steps->len; i++)
        if (time_compare(((const LogStep *)run->log->steps->pdata[i])->last, start) >= 0)
            return true;
    return false;
}

static int compare_streams(const void *one, const void *other, void *data G_GNUC_UNUSED)
{
    const Records *a = &((const Stream *)one)->records, *b = &((const Stream *)other)->records;

    return time_compare(a->record->at, b->record->at)
               ?: compare_numbers(&a->run->log->number, &b->run->log->number);
}

/* Queues the stream by its current record, or ends it. */
static void queue_stream(GQueue *queue, Stream *stream, GPtrArray *gaps)
{
    if (stream->records.record) {
        g_queue_insert_sorted(queue, stream, compare_streams, NULL);
        return;
    }
    add_gap(gaps, stream->records.run, stream->records.damage);
    records_clear(&stream->records);
    g_free(stream);
}

typedef struct {
    const Timeline *timeline;
    void (*visit)(const LogRecord *, void *);
    void *data;
    GQueue queue;
    GPtrArray *gaps;
} Visit;

static void join_visit(Visit *self, const Run *run)
{
    Stream *stream = g_new0(Stream, 1);

    records_open(&stream->records, self->timeline, run);
    queue_stream(&self->queue, stream, self->gaps);
}

/* Up to the time `end`, or with NULL all that is queued. */
static void visit_until(Visit *self, const LogTime *end)
{
    for (Stream *stream; (stream = g_queue_peek_head(&self->queue));) {
        if (end && time_compare(stream->records.record->at, *end) >= 0)
            return;
        self->visit(stream->records.record, self->data);
        records_next(&stream->records);
        queue_stream(&self->queue, g_queue_pop_head(&self->queue), self->gaps);
    }
}

/* A log is opened when its run's first step is due: there can be more runs than descriptors. */
bool records_visit(const Timeline *timeline, void (*visit)(const LogRecord *, void *), void *data)
{
    g_autoptr(GPtrArray) gaps = g_ptr_array_new_with_free_func(g_free);
    Visit self = {timeline, visit, data, G_QUEUE_INIT, gaps};
    /* The numbers of the runs are a better guide than a damaged clock. */
    bool merges = !timeline->damage;

    for (guint i = 0; i < timeline->runs->len; i++) {
        const Run *run = timeline->runs->pdata[i];

        if (!merges || run->steps->len == 0)
            join_visit(&self, run);
        visit_until(&self, NULL);
    }
    for (guint i = 0; merges && i < timeline->steps->len; i++) {
        const Step *step = timeline->steps->pdata[i];

        visit_until(&self, &step->log->began);
        if (step == step->run->steps->pdata[0])
            join_visit(&self, step->run);
    }
    visit_until(&self, NULL);
    return gaps->len == 0;
}

static void playback_current(Playback *playback, const Records *records, bool is_chosen)
{
    LogRecord record = *records->record;

    /* An undo records all its refs before git moves any. */
    if (record.kind == LOG_REF && run_is_reversal(records->run) && !records->run->has_ended)
        record.flags |= LOG_IN_DOUBT;
    playback_record(playback, &record, records->number, is_chosen);
    if (is_chosen)
        g_hash_table_add(playback->runs, GUINT_TO_POINTER(record.run));
}

Playback *load_playback(const Timeline *timeline, const Choice *choice, LoadScope scope,
                        guint64 limit)
{
    Playback *playback = playback_new();
    LogTime start = find_start(timeline, choice);
    GQueue queue = G_QUEUE_INIT;

    if (timeline->damage)
        g_ptr_array_add(playback->gaps, g_strdup(timeline->damage));
    for (guint i = 0; i < timeline->runs->len; i++) {
        const Run *run = timeline->runs->pdata[i];
        bool has_chosen = choice_has_run(choice, run);

        if (!has_chosen && (scope == LOAD_ALONE || !has_worked_since(run, start)))
            continue;

        Stream *stream = g_new0(Stream, 1);
        stream->has_chosen = has_chosen;
        add_gap(playback->gaps, run, run->log->damage);
        if (has_chosen && run->log->is_incomplete)
            add_gap(
                playback->gaps, run,
                "some changes are not on record: the disk was full, or its log reached its limit");
        records_open(&stream->records, timeline, run);
        queue_stream(&queue, stream, playback->gaps);
    }
    for (Stream *stream; (stream = g_queue_pop_head(&queue));
         queue_stream(&queue, stream, playback->gaps)) {
        Records *records = &stream->records;

        if (limit == 0) {
            playback->is_cut_short = true;
            records->record = NULL;
            continue;
        }
        limit--;
        playback_current(playback, records, is_chosen(choice, stream));
        records_next(records);
    }
    return playback;
}

#include "launcher/worker/journal.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/record/parse.h"
#include "launcher/common/output.h"
#include "launcher/store/live.h"
#include "policy/base/file.h"
#include "policy/base/text.h"

#define COMMAND_WIDTH 60U

/* A large odd factor, which keeps one device's inode numbers apart from another's. */
#define DEVICE_SPREAD G_GUINT64_CONSTANT(0x9e3779b97f4a7c15)

/* Well above what a run's writers allow themselves. */
#define JOURNAL_LIMIT ((size_t)256 * 1024 * 1024)

static guint64 number_in(const char *field, unsigned base)
{
    return g_ascii_strtoull(field, NULL, base);
}

static void add_gap(GPtrArray *gaps, unsigned number, const char *what)
{
    char *gap = g_strdup_printf("run %u: %s", number, what);

    if (g_ptr_array_find_with_equal_func(gaps, gap, g_str_equal, NULL))
        g_free(gap);
    else
        g_ptr_array_add(gaps, gap);
}

static void add_general_gap(HistoryRun *run, const char *what)
{
    add_gap(run->change_gaps, run->number, what);
    add_gap(run->refusal_gaps, run->number, what);
}

static void take_gap(HistoryRun *run, const char *which)
{
    if (strcmp(which, RECORD_GAP_CHANGES) == 0)
        add_gap(run->change_gaps, run->number,
                "the journal reached its limit; of the later changes it has only those that could "
                "run outside");
    else if (strcmp(which, RECORD_GAP_NOTABLE) == 0)
        add_gap(run->change_gaps, run->number,
                "even changes that could run outside went unrecorded; inspect the whole tree");
    else if (strcmp(which, RECORD_GAP_REFUSALS) == 0)
        add_gap(run->refusal_gaps, run->number,
                "the journal reached its limit; later refusals are missing");
    else
        add_general_gap(run, "the journal could not be written for a time; records are missing");
}

static void take_brokered(HistoryRun *run, const char *time, const char *op, const char *subject,
                          const char *detail)
{
    const HistoryBrokered brokered = {op, subject, detail, (gint64)number_in(time, 10)};

    g_array_append_val(run->brokered, brokered);
}

static void take_refusal(HistoryRun *run, GHashTable *seen, const char *const *fields)
{
    g_autofree char *key =
        g_strjoin("\n", fields[2], fields[3], fields[4], fields[8], fields[6], NULL);
    HistoryRefusal *refusal = g_hash_table_lookup(seen, key);

    if (!refusal) {
        refusal = g_new(HistoryRefusal, 1);
        *refusal = (HistoryRefusal){
            .time = (gint64)number_in(fields[0], 10),
            .op = fields[2],
            .subject = fields[3],
            .rule = fields[4],
            .origin = fields[5],
            .detail = fields[6],
            .remedy = fields[7],
            .from = fields[8],
        };
        g_ptr_array_add(run->refusals, refusal);
        g_hash_table_insert(seen, g_steal_pointer(&key), refusal);
    }
    refusal->count += number_in(fields[1], 10);
}

gint64 history_last_change(const HistoryRun *run)
{
    guint count = run->changes->len;

    return count > 0 ? g_array_index(run->changes, HistoryChange, count - 1).time : 0;
}

static void take_change(HistoryRun *run, const Record *record)
{
    HistoryChange change = {
        .kind = record->kind,
        .mode = (mode_t)number_in(record->fields[0], 8),
        .mode_before = (mode_t)number_in(record->fields[1], 8),
        .path = record->fields[2],
        .from = record->fields[3],
        .detail = record->fields[4],
        .time = (gint64)number_in(record->fields[5], 10),
        .file = number_in(record->fields[6], 10) * DEVICE_SPREAD + number_in(record->fields[7], 10),
        .links = number_in(record->fields[8], 10),
    };

    /* The clock may have been set back. */
    change.time = MAX(change.time, history_last_change(run));
    g_array_append_val(run->changes, change);
}

/* Returns false when the rest cannot be understood. */
static bool take_record(HistoryRun *run, GHashTable *seen, const Record *record)
{
    const char *const *fields = record->fields;
    const char *first = fields[0];

    switch (record->kind) {
    case RECORD_BEGIN:
        if (number_in(first, 10) > RECORD_FORMAT) {
            add_general_gap(run, "a newer wsfs wrote its journal; upgrade to read it");
            return false;
        }
        run->started = (gint64)number_in(record->fields[1], 10);
        break;
    case RECORD_ARGUMENT:
        g_ptr_array_add(run->command, (char *)first);
        break;
    case RECORD_NATIVE:
        g_ptr_array_add(run->native, (char *)first);
        break;
    case RECORD_END:
        run->status = (int)number_in(first, 10);
        run->lengths =
            (LogLengths){number_in(record->fields[2], 10), number_in(record->fields[3], 10)};
        break;
    case RECORD_GAP:
        take_gap(run, first);
        break;
    case RECORD_REFUSAL:
        /* Format 1 has signatures and pushes in this form. */
        if (g_str_equal(fields[4], "granted"))
            take_brokered(run, first, fields[2], fields[3], fields[6]);
        else
            take_refusal(run, seen, fields);
        break;
    case RECORD_BROKERED:
        take_brokered(run, first, fields[1], fields[2], fields[3]);
        break;
    case RECORD_CREATE:
    case RECORD_WRITE:
    case RECORD_MODE:
    case RECORD_REMOVE:
    case RECORD_RENAME:
    case RECORD_EXCHANGE:
        take_change(run, record);
        break;
    default:
        add_general_gap(run, "part of its journal is damaged");
    }
    return true;
}

/* Returns whether it was understood to the end. */
static bool take_content(HistoryRun *run, size_t length)
{
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    char *end = run->content + length;

    for (char *at = run->content; at < end;) {
        Record record;

        record_parse(&at, end, &record);
        /* A live run's last record may be on its way. */
        if (record.kind == RECORD_TORN && at == end && run->live)
            break;
        if (!take_record(run, seen, &record))
            return false;
    }
    return true;
}

static void take_missing_end(HistoryRun *run, const Workspace *workspace)
{
    g_autofree char *path = runs_end_path(workspace, run->number);
    g_autofree char *status = g_file_read_link(path, NULL);

    if (status)
        run->status = (int)number_in(status, 10);
    add_gap(run->change_gaps, run->number,
            status ? "the store's disk was full; its last changes may be missing"
                   : "wsfs was killed or the disk was full; its last changes may be missing");
}

HistoryRun *history_read(const Workspace *workspace, unsigned number)
{
    g_autofree char *path = runs_journal_path(workspace, number);
    g_autoptr(GBytes) content = NULL;
    HistoryRun *run = g_new(HistoryRun, 1);

    *run = (HistoryRun){
        .number = number,
        .status = -1,
        .live = live_test(workspace->dir, number),
        .command = g_ptr_array_new(),
        .native = g_ptr_array_new(),
        .changes = g_array_new(FALSE, FALSE, sizeof(HistoryChange)),
        .refusals = g_ptr_array_new_with_free_func(g_free),
        .brokered = g_array_new(FALSE, FALSE, sizeof(HistoryBrokered)),
        .change_gaps = g_ptr_array_new_with_free_func(g_free),
        .refusal_gaps = g_ptr_array_new_with_free_func(g_free),
    };
    int result = file_read_path(path, 0, JOURNAL_LIMIT, &content);
    if (result == 0) {
        gsize length;

        run->content = g_bytes_unref_to_data(g_steal_pointer(&content), &length);
        if (take_content(run, length) && run->status < 0 && !run->live)
            take_missing_end(run, workspace);
    } else if (result != -ENOENT) {
        g_autofree char *gap = g_strdup_printf(
            "read %s: %s", path, result == -EINVAL ? "not a regular file" : g_strerror(-result));

        add_general_gap(run, gap);
    }
    return run;
}

void history_run_free(HistoryRun *run)
{
    g_ptr_array_unref(run->command);
    g_ptr_array_unref(run->native);
    g_array_unref(run->changes);
    g_ptr_array_unref(run->refusals);
    g_array_unref(run->brokered);
    g_ptr_array_unref(run->change_gaps);
    g_ptr_array_unref(run->refusal_gaps);
    g_free(run->content);
    g_free(run);
}

const char *history_short_path(const char *path, const char *project)
{
    const char *relative = path_below(path, project);

    if (!relative)
        return path;
    return *relative ? relative : ".";
}

GString *history_refusal_subject(const HistoryRefusal *refusal, const char *project)
{
    GString *text = g_string_new(NULL);

    if (*refusal->from)
        g_string_printf(text, "%s -> ", history_short_path(refusal->from, project));
    return g_string_append(text, history_short_path(refusal->subject, project));
}

static char *brief_command(const GPtrArray *words)
{
    GString *command = g_string_new(NULL);

    for (guint i = 0; i < words->len; i++)
        g_string_append_printf(command, "%s%s", i > 0 ? " " : "", (const char *)words->pdata[i]);
    if (command->len > COMMAND_WIDTH) {
        const char *cut = g_utf8_find_prev_char(command->str, command->str + COMMAND_WIDTH);

        g_string_truncate(command, cut ? (gsize)(cut - command->str) : 0);
        g_string_append(command, "...");
    }
    return g_strdelimit(g_string_free(command, FALSE), "\t\n", ' ');
}

void output_run(const HistoryRun *run)
{
    g_autofree char *time = output_time(run->started);
    g_autofree char *command = brief_command(run->command);
    g_autofree char *outcome = run->status >= 0 ? g_strdup_printf("exit %d", run->status)
                                                : g_strdup(run->live ? "running" : "killed");

    output_line("Run %u, %s, %s: %s", run->number, time, outcome, command);
}

json_object *output_run_json(const HistoryRun *run)
{
    json_object *object = json_object_new_object();

    output_add_number(object, "run", run->number);
    output_add(object, "command", output_strings(run->command));
    output_add_number(object, "started", run->started);
    output_add(object, "running", json_object_new_boolean(run->live && run->status < 0));
    output_add(object, "status", run->status < 0 ? NULL : json_object_new_int(run->status));
    return object;
}

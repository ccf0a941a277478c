#include "launcher/common/recorder.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/record/format.h"
#include "launcher/plan/grants.h"
#include "launcher/store/catalog.h"
#include "launcher/store/live.h"
#include "launcher/store/runs.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"

/* An agent's prompt is often an argument. The start of the command is enough to tell runs apart. */
#define ARGUMENT_COUNT_LIMIT 32
#define ARGUMENT_LENGTH_LIMIT 256

#define PRUNE_EVERY 20

struct Recorder {
    const Workspace *workspace;
    Fd live;
    Fd journal;
    unsigned number;
    off_t idle_size; /* of the journal while it has nothing to tell */
    bool must_keep;
    bool began;
};

static bool open_journal(Recorder *run, GError **error)
{
    g_autofree char *dir = runs_dir(run->workspace);
    g_autoptr(GArray) numbers = runs_list(run->workspace, error);

    if (!numbers || (numbers->len == 0 && !store_make_dir(dir, error)))
        return false;
    /* Runs prune as they end. This is for a series of them that were killed. */
    if (numbers->len > HISTORY_RUN_LIMIT && numbers->len % PRUNE_EVERY == 1)
        runs_prune(run->workspace);

    run->number = numbers->len > 0 ? g_array_index(numbers, unsigned, numbers->len - 1) : 0;
    do {
        g_autofree char *path = runs_journal_path(run->workspace, ++run->number);

        run->journal = open(path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    } while (run->journal < 0 && errno == EEXIST);
    return (run->journal >= 0 && live_claim(run->live, run->number)) ||
           text_fail_errno(error, "start a journal in %s", dir);
}

static bool write_own(Recorder *run, const GString *records)
{
    run->idle_size += (off_t)records->len;
    return record_write(run->journal, records);
}

static bool write_header(Recorder *run, char *const *command, char *const *native, GError **error)
{
    g_autoptr(GString) header = g_string_new(NULL);

    record_add(header, RECORD_BEGIN, "uu", (guint64)RECORD_FORMAT, (guint64)time(NULL));
    for (size_t i = 0; command && command[i] && i < ARGUMENT_COUNT_LIMIT; i++) {
        g_autofree char *argument = g_strndup(command[i], ARGUMENT_LENGTH_LIMIT);

        record_add(header, RECORD_ARGUMENT, "s", argument);
    }
    for (size_t i = 0; native && native[i]; i++) {
        record_add(header, RECORD_NATIVE, "s", native[i]);
        run->must_keep = true;
    }
    return write_own(run, header) ||
           text_fail_errno(error, "write a journal in %s", run->workspace->dir);
}

Recorder *recorder_open(const Workspace *workspace, char *const *command, char *const *native,
                        GError **error)
{
    g_autoptr(Recorder) run = g_new0(Recorder, 1);

    run->workspace = workspace;
    run->journal = -1;
    run->live = live_enter(workspace->dir, error);
    if (run->live < 0)
        return NULL;
    /* `archive` may have come between resolving the workspace and taking the lock. */
    if (catalog_is_archived(&workspace->paths, workspace->name)) {
        catalog_fail_archived(workspace->name, error);
        return NULL;
    }
    if (!open_journal(run, error) || !write_header(run, command, native, error))
        return NULL;
    run->began = true;
    return g_steal_pointer(&run);
}

Recorder *recorder_begin(const Plan *plan, char *const *command, GError **error)
{
    g_auto(GStrv) native = plan->mode == PLAN_MOUNT ? NULL : plan_native_paths(plan);
    g_autoptr(Recorder) run = recorder_open(plan->workspace, command, native, error);

    return run && grants_record(plan, run->number, error) ? g_steal_pointer(&run) : NULL;
}

int recorder_journal_fd(const Recorder *run)
{
    return run->journal;
}

unsigned recorder_number(const Recorder *run)
{
    return run->number;
}

void recorder_end(Recorder *run, int status)
{
    g_autoptr(GString) record = g_string_new(NULL);
    LogLengths lengths;

    runs_lengths(run->workspace, run->number, &lengths);
    record_add(record, RECORD_END, "uuuu", (guint64)status, (guint64)time(NULL), lengths.log,
               lengths.steps);
    if (!write_own(run, record)) {
        g_autofree char *path = runs_end_path(run->workspace, run->number);
        g_autofree char *text = g_strdup_printf("%d", status);

        text_warn("write a journal in %s: %s; `wsfs review` may miss changes", run->workspace->dir,
                  g_strerror(errno));
        run->must_keep |= symlink(text, path) == 0;
    }
    futimens(run->live, NULL);
}

bool recorder_has_news(const Recorder *run)
{
    struct stat st;

    return fstat(run->journal, &st) < 0 || st.st_size != run->idle_size;
}

/* A run with nothing to tell is not kept, so that no number of them pushes out one that has. */
static void close_journal(Recorder *run)
{
    bool idle = !run->must_keep && !recorder_has_news(run) &&
                !runs_lengths(run->workspace, run->number, &(LogLengths){0});

    /* On NFS, a file that is unlinked while open lingers under another name. */
    fd_clear(&run->journal);
    if (idle || !run->began)
        runs_remove(run->workspace, run->number);
    else
        runs_prune(run->workspace);
}

void recorder_free(Recorder *run)
{
    if (!run)
        return;
    if (run->journal >= 0)
        close_journal(run);
    fd_clear(&run->live);

    g_free(run);
}

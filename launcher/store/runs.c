#include "launcher/store/runs.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "fs/history/checkpoint.h"
#include "fs/history/space.h"
#include "launcher/store/live.h"
#include "launcher/store/subtree.h"
#include "policy/base/fd.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

char *runs_dir(const Workspace *workspace)
{
    return g_build_filename(workspace->dir, "runs", NULL);
}

char *runs_journal_path(const Workspace *workspace, unsigned number)
{
    return g_strdup_printf("%s/runs/%08u", workspace->dir, number);
}

char *runs_end_path(const Workspace *workspace, unsigned number)
{
    return g_strdup_printf("%s/runs/%08u.end", workspace->dir, number);
}

char *runs_grants_path(const Workspace *workspace, unsigned number)
{
    return g_strdup_printf("%s/runs/%08u.grants", workspace->dir, number);
}

static char *pruned_mark(const Workspace *workspace)
{
    return g_build_filename(workspace->dir, "pruned", NULL);
}

GArray *runs_list(const Workspace *workspace, GError **error)
{
    g_autofree char *dir = runs_dir(workspace);
    g_autoptr(GPtrArray) names = store_list_dir(dir, error);

    if (!names)
        return NULL;

    GArray *numbers = g_array_new(FALSE, FALSE, sizeof(unsigned));
    for (guint i = 0; i < names->len; i++) {
        guint64 value = 0;

        if (g_ascii_string_to_unsigned(names->pdata[i], 10, 1, G_MAXINT, &value, NULL))
            g_array_append_vals(numbers, &(unsigned){(unsigned)value}, 1);
    }
    return numbers;
}

bool runs_lengths(const Workspace *workspace, unsigned number, LogLengths *lengths)
{
    g_auto(Fd) dir = space_open(workspace->dir, false);

    return space_lengths(dir, number, lengths);
}

bool runs_add_checkpoint(const Workspace *workspace, unsigned number, const char *label,
                         GError **error)
{
    g_auto(Fd) dir = sys(open(workspace->dir, O_PATH | O_DIRECTORY | O_CLOEXEC));
    gint64 moment = dir < 0 ? dir : checkpoint_add(dir, number, label);

    if (moment == -EDQUOT && number > 0)
        return text_fail(error, "checkpoint: this run has made as many as it may");
    errno = (int)-moment;
    return moment >= 0 || text_fail_errno(error, "write a checkpoint in %s", workspace->dir);
}

void runs_remove(const Workspace *workspace, unsigned number)
{
    g_autofree char *journal = runs_journal_path(workspace, number);
    g_autofree char *grants = runs_grants_path(workspace, number);
    g_autofree char *end = runs_end_path(workspace, number);
    g_auto(Fd) dir = space_open(workspace->dir, false);

    /* The journal goes last: another run can then take the number. */
    space_remove_run(dir, number);
    unlink(grants);
    unlink(end);
    unlink(journal);
}

/* The mark comes first, so that no run ever goes missing in silence. */
static void drop_run(const Workspace *workspace, unsigned number)
{
    g_autofree char *mark = pruned_mark(workspace);
    g_auto(Fd) fd = open(mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd >= 0)
        runs_remove(workspace, number);
}

/*
 * Earlier versions saved steps in `undo`. That stays, with all journals that have no log, until it
 * has not changed for as long as originals are kept. Returns whether it does.
 */
static bool keep_old_steps(const Workspace *workspace)
{
    g_autofree char *path = g_build_filename(workspace->dir, RUNS_OLD_STEPS, NULL);
    struct stat st;

    if (lstat(path, &st) < 0)
        return false;
    if (time(NULL) - st.st_ctime < SPACE_KEEP_SECONDS)
        return true;

    g_autofree char *real = path_resolve("/", path);
    subtree_remove(real, NULL);
    return false;
}

void runs_prune(const Workspace *workspace)
{
    g_autoptr(GArray) numbers = runs_list(workspace, NULL);
    g_auto(Fd) dir = space_open(workspace->dir, false);
    bool has_old_steps = keep_old_steps(workspace);
    guint64 logs = 0;
    gint64 size = 0;

    for (guint kept = 1; numbers && kept <= numbers->len; kept++) {
        unsigned number = g_array_index(numbers, unsigned, numbers->len - kept);
        g_autofree char *path = runs_journal_path(workspace, number);
        struct stat st = {0};

        stat(path, &st);
        size += st.st_size;

        guint64 log = space_log_length(dir, number);
        logs += log;
        if (kept > 1 &&
            (kept > HISTORY_RUN_LIMIT || size > HISTORY_SIZE_LIMIT || logs > HISTORY_LOG_LIMIT) &&
            !space_must_keep(dir, number) && !live_test(workspace->dir, number) &&
            !(log == 0 && has_old_steps))
            drop_run(workspace, number);
    }
}

const char *runs_pruned_notice(const Workspace *workspace)
{
    g_autofree char *mark = pruned_mark(workspace);

    if (access(mark, F_OK) < 0)
        return NULL;
    return "the oldest runs are no longer kept: the workspace's history reached its limit";
}

bool runs_have_held(const Workspace *workspace)
{
    g_autofree char *table = g_build_filename(workspace->held, "table", NULL);

    return access(table, F_OK) == 0;
}

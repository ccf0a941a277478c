#include "launcher/cli/reversal.h"

#include <fcntl.h>
#include <sys/file.h>

#include "launcher/broker/refs.h"
#include "launcher/delegate/worker_process.h"
#include "launcher/plan/grants.h"
#include "launcher/store/store.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"

typedef struct {
    Workspace *workspace;
    char *option;
    HistoryJob job;
    Plan *plan;
    Work work;
} Command;

static void command_clear(Command *command)
{
    g_clear_pointer(&command->plan, plan_free);
    g_clear_pointer(&command->job.chosen, g_ptr_array_unref);
    g_strfreev(command->job.names);
    g_free(command->option);
    g_free(command->workspace);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Command, command_clear)

char *reversal_workspace_option(const Workspace *workspace)
{
    g_autoptr(Workspace) here = store_resolve(NULL, NULL, STORE_HISTORY, NULL);

    return here && g_str_equal(here->name, workspace->name)
               ? g_strdup("")
               : g_strconcat(" -w ", workspace->name, NULL);
}

/* A ref's full name stays as it is, unless a file has that name. */
static char *resolve_name(const Workspace *workspace, const char *given)
{
    g_autofree char *path = workspace_real_path(workspace, given);
    struct stat st;

    if ((g_str_has_prefix(given, "refs/") || g_str_equal(given, "HEAD")) && lstat(path, &st) < 0)
        return g_strdup(given);
    return g_steal_pointer(&path);
}

static bool command_begin(Command *command, const Options *options, GError **error)
{
    const PlanRequest *request = &options->request;
    Workspace *workspace =
        store_resolve(request->workspace, request->directory, STORE_HISTORY, error);

    *command = (Command){
        workspace, .work = {.workspace = workspace, .options = options, .data = &command->job}};
    if (!workspace)
        return false;
    command->job.option = command->option = reversal_workspace_option(workspace);
    command->job.names = *options->arguments ? g_strdupv(options->arguments) : NULL;
    for (char **name = command->job.names; name && *name; name++) {
        g_autofree char *given = *name;

        *name = resolve_name(workspace, given);
        if (!*given)
            return text_fail(error, "%s: an argument is empty", options->spec->name);
    }
    return true;
}

int reversal_report(WorkFunction function, WorkRights rights, const Options *options,
                    GError **error)
{
    g_auto(Command) command;

    if (!command_begin(&command, options, error))
        return -1;
    command.work.function = function;
    command.work.rights = rights;
    command.work.needs_scratch = function == review_work;
    return worker_run(&command.work, NULL, error);
}

/* Most runs have the same grants, and an undo has those of all its runs. The last of each stays. */
static void add_distinct(GPtrArray *rules, const GPtrArray *grants)
{
    g_autoptr(GHashTable) last = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (guint i = 0; i < grants->len; i++)
        g_hash_table_insert(last, rule_text(grants->pdata[i]), grants->pdata[i]);
    for (guint i = 0; i < grants->len; i++) {
        g_autofree char *text = rule_text(grants->pdata[i]);

        if (g_hash_table_lookup(last, text) == grants->pdata[i])
            g_ptr_array_add(rules, grants->pdata[i]);
    }
}

/* The worker names only runs. What those were granted, the launcher has recorded itself. */
static bool choose_and_plan(Command *command, WorkFunction choose, GError **error)
{
    g_autoptr(GPtrArray) grants = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    g_autoptr(GPtrArray) rules = g_ptr_array_new();
    Work *work = &command->work;

    work->function = choose;
    if (!(command->job.chosen = worker_run_for_words(work, error)))
        return false;

    g_auto(GStrv) runs =
        g_strsplit(command->job.chosen->len > 0 ? command->job.chosen->pdata[0] : "", " ", -1);
    for (char **run = runs; *run; run++) {
        g_autoptr(GError) damage = NULL;
        guint64 number = 0;

        if (!g_ascii_string_to_unsigned(*run, 10, 1, G_MAXINT, &number, error))
            return false;
        if (!grants_read(command->workspace, (unsigned)number, grants, &damage))
            text_warn("%s", damage->message);
    }
    add_distinct(rules, grants);
    g_ptr_array_extend(rules, work->options->request.rules, NULL, NULL);
    work->plan = command->plan = worker_plan(command->workspace, rules, error);
    return command->plan != NULL;
}

int reversal_diff(const Options *options, GError **error)
{
    g_auto(Command) command;

    if (!command_begin(&command, options, error) ||
        !choose_and_plan(&command, diff_choose_work, error))
        return -1;
    command.work.function = diff_work;
    command.work.needs_scratch = true;
    return worker_run(&command.work, NULL, error);
}

/* A worker that is not on record is making a dry run. */
static GBytes *move_refs(const Work *work, GBytes *question, GError **error)
{
    GBytes *reply = broker_move_refs(work->plan, question, work->run == 0);

    if (!reply)
        text_fail(error, "move the refs: the request makes no sense");
    return reply;
}

/* Waits for other undos. */
static Fd lock(const Workspace *workspace, GError **error)
{
    g_autofree char *path = g_build_filename(workspace->dir, "undo-lock", NULL);
    g_auto(Fd) fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd >= 0 && TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) == 0)
        return g_steal_fd(&fd);
    text_fail_errno(error, "lock %s", path);
    return -1;
}

int reversal_undo(WorkFunction choose, bool dry_run, const Options *options, GError **error)
{
    g_auto(Command) command;

    if (!command_begin(&command, options, error))
        return -1;

    g_auto(Fd) locked = dry_run ? -1 : lock(command.workspace, error);
    if ((!dry_run && locked < 0) || !choose_and_plan(&command, choose, error))
        return -1;
    command.work.function = undo_work;
    command.work.answer = move_refs;
    return (dry_run ? worker_run : worker_run_recorded)(&command.work, NULL, error);
}

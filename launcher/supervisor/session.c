#include "launcher/supervisor/session.h"

#include <fcntl.h>

#include "launcher/common/recorder.h"
#include "launcher/delegate/held_changes.h"
#include "launcher/delegate/worker_process.h"
#include "launcher/plan/planner.h"
#include "launcher/store/store.h"
#include "launcher/supervisor/home.h"
#include "launcher/supervisor/streams.h"
#include "launcher/worker/jobs.h"
#include "policy/base/open.h"
#include "policy/base/text.h"

Plan *session_plan(const PlanRequest *request, PlanMode mode, char *const *command, GError **error)
{
    StoreIntent intent = mode == PLAN_EXPLAIN ? STORE_PREVIEW : STORE_USE;
    Workspace *workspace = store_resolve(request->workspace, request->directory, intent, error);

    return workspace ? plan_new(workspace, request, mode, command, error) : NULL;
}

/*
 * Before the server watches: it would report a new directory to the kernel, which then drops the
 * name and whatever is being mounted on it.
 */
static bool make_native_dirs(char *const *paths, GError **error)
{
    for (; *paths; paths++) {
        g_auto(Fd) root = open_real("/", O_PATH);
        g_auto(Fd) dir = open_made_dir(root, *paths + 1, 0777);

        if (dir < 0)
            return text_fail_errno(error, "make the native directory %s", *paths);
    }
    return true;
}

static char *describe_refusals(const Workspace *workspace, unsigned run)
{
    const Work work = {refusals_work, WORK_READS, workspace, .data = &run};
    g_autoptr(GBytes) text = NULL;

    return worker_run(&work, &text, NULL) == 0 ? g_strdup(g_bytes_get_data(text, NULL)) : NULL;
}

bool session_run(const Plan *plan, ServerHooks hooks, RequestHandler handler, const int stdio[3],
                 JobExit *result, GError **error)
{
    g_auto(Fd) mount_points = plan->mode == PLAN_RUN ? home_claim_mount_points(plan) : -1;
    g_auto(GStrv) native = plan_native_paths(plan);

    if (!make_native_dirs(native, error) || !home_seed(plan, error))
        return false;

    g_autoptr(Recorder) recorder = recorder_begin(plan, plan->command, error);
    if (!recorder)
        return false;
    hooks.journal_fd = recorder_journal_fd(recorder);
    hooks.run = recorder_number(recorder);
    Requests requests = {.handler = handler,
                         .asker = {plan, recorder_number(recorder), hooks.journal_fd, getpid()},
                         .listener = -1};
    gint64 start = g_get_real_time();
    g_auto(Streams) streams;
    bool ran = streams_open(&streams, stdio, error) &&
               supervisor_run(plan, &hooks, &requests, streams.fds, result, error);
    ran = streams_finish(&streams, ran ? error : NULL) && ran;
    if (ran && plan->mode == PLAN_RUN)
        held_changes_accept_trusted(plan, hooks.run, hooks.journal_fd, start);
    recorder_end(recorder, ran ? result->status : EXIT_WSFS);
    result->run = hooks.run;
    if (ran && result->status != 0 && recorder_has_news(recorder))
        result->refusals = describe_refusals(plan->workspace, hooks.run);
    g_clear_pointer(&recorder, recorder_free);
    held_changes_tidy(plan->workspace);
    return ran;
}

bool session_run_within(const Asker *asker, const Plan *plan, ServerHooks hooks, const int stdio[3],
                        JobExit *result, GError **error)
{
    hooks.journal_fd = asker->journal_fd;
    hooks.run = asker->number;
    return store_make_dir(plan->private_home, error) &&
           supervisor_run(plan, &hooks, &(Requests){.listener = -1}, stdio, result, error);
}

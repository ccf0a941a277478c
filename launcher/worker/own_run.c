#include "launcher/worker/own_run.h"

#include <signal.h>

#include "fs/record/observe.h"
#include "launcher/history/held_list.h"
#include "launcher/history/timeline.h"
#include "launcher/plan/planner.h"
#include "launcher/server/saving.h"

OwnRun *own_run_new(const Workspace *workspace, GPtrArray *rules, bool held, GError **error)
{
    const PlanRequest request = {.rules = rules};
    Plan *plan =
        plan_new(g_memdup2(workspace, sizeof *workspace), &request, PLAN_MOUNT, NULL, error);

    if (!plan)
        return NULL;

    OwnRun *run = g_new0(OwnRun, 1);
    run->plan = plan;
    run->config = (FsConfig){
        .policy = plan->policy,
        .workspace = workspace->project,
        .home = plan->home,
        .home_fd = -1,
    };
    run->config.held = run->held = held ? held_store_open(workspace, error) : NULL;
    run->direct = direct_new(&run->config);
    if (held && !run->held)
        g_clear_pointer(&run, own_run_free);
    return run;
}

bool own_run_record(OwnRun *run, const char *command, GError **error)
{
    g_auto(GStrv) words = g_strsplit(command, " ", -1);

    run->recorder = recorder_begin(run->plan->workspace, words, NULL, error);
    return run->recorder && own_run_join(run, run->recorder, error);
}

bool own_run_join(OwnRun *run, const Recorder *recorder, GError **error)
{
    Fd dir = timeline_open_dir(run->plan->workspace, error);

    if (dir < 0)
        return false;
    /* A write past `ulimit -f` is to fail, and be told of. */
    signal(SIGXFSZ, SIG_IGN);
    run->config.saver = saving_new(run->plan, recorder_number(recorder), dir, true);
    run->journal = journal_new(recorder_journal_fd(recorder), run->plan->policy);
    run->config.observer = journal_observe;
    run->config.observer_data = run->journal;
    direct_free(run->direct);
    run->direct = direct_new(&run->config);
    return true;
}

void own_run_end(OwnRun *run, int status)
{
    g_clear_pointer(&run->config.saver, save_free);
    g_clear_pointer(&run->journal, journal_free);
    if (run->recorder)
        recorder_end(run->recorder, status);
    g_clear_pointer(&run->recorder, recorder_free);
}

void own_run_free(OwnRun *run)
{
    direct_free(run->direct);
    g_clear_pointer(&run->config.saver, save_free);
    journal_free(run->journal);
    recorder_free(run->recorder);
    g_clear_pointer(&run->held, held_free);
    plan_free(run->plan);
    g_free(run);
}

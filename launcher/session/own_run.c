#include "launcher/session/own_run.h"

#include "fs/record/observe.h"
#include "launcher/plan/planner.h"

OwnRun *own_run_new(const Workspace *workspace, GPtrArray *rules, GError **error)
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
    run->direct = direct_new(&run->config);
    return run;
}

bool own_run_record(OwnRun *run, const char *command, GError **error)
{
    g_auto(GStrv) words = g_strsplit(command, " ", -1);

    run->recorder = recorder_begin(run->plan->workspace, words, NULL, error);
    if (!run->recorder)
        return false;
    run->journal = journal_new(recorder_journal_fd(run->recorder), run->plan->policy);
    run->config.observer = journal_observe;
    run->config.observer_data = run->journal;
    direct_free(run->direct);
    run->direct = direct_new(&run->config);
    return true;
}

void own_run_end(OwnRun *run, int status)
{
    g_clear_pointer(&run->journal, journal_free);
    recorder_end(run->recorder, status);
    g_clear_pointer(&run->recorder, recorder_free);
}

void own_run_free(OwnRun *run)
{
    direct_free(run->direct);
    journal_free(run->journal);
    recorder_free(run->recorder);
    plan_free(run->plan);
    g_free(run);
}

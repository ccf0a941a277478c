#include "launcher/worker/own_run.h"

#include <signal.h>

#include "fs/history/space.h"
#include "fs/record/observe.h"
#include "launcher/server/saving.h"
#include "launcher/worker/held_list.h"
#include "policy/base/text.h"

OwnRun *own_run_new(const Plan *plan, bool held, GError **error)
{
    const Workspace *workspace = plan->workspace;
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

bool own_run_record(OwnRun *run, unsigned number, int journal_fd, GError **error)
{
    Fd dir = space_open(run->plan->workspace->dir, true);

    if (dir < 0)
        return text_fail_errno(error, "open the history in %s", run->plan->workspace->dir);
    /* A write past `ulimit -f` is to fail, and be told of. */
    signal(SIGXFSZ, SIG_IGN);
    run->config.saver = saving_new(run->plan, number, dir, true);
    run->journal = journal_new(journal_fd, run->plan->policy);
    run->config.observer = journal_observe;
    run->config.observer_data = run->journal;
    direct_free(run->direct);
    run->direct = direct_new(&run->config);
    return true;
}

void own_run_free(OwnRun *run)
{
    direct_free(run->direct);
    g_clear_pointer(&run->config.saver, saver_free);
    journal_free(run->journal);
    g_clear_pointer(&run->held, held_free);
    g_free(run);
}

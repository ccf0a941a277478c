/* A checkpoint that a run asks for. */
#include "launcher/sandbox/process.h"
#include "launcher/store/runs.h"
#include "launcher/worker/jobs.h"

int checkpoint_work(const Work *work, GError **error)
{
    process_require_confined();

    unsigned run = *(const unsigned *)work->data;
    return runs_add_checkpoint(work->workspace, run, work->options->arguments[0], error) ? 0 : -1;
}

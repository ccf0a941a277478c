#include "launcher/delegate/worker_process.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "launcher/common/recorder.h"
#include "launcher/delegate/worker_rights.h"
#include "launcher/plan/planner.h"
#include "launcher/sandbox/process.h"
#include "launcher/store/store.h"
#include "launcher/store/subtree.h"
#include "policy/base/text.h"

static bool detach(const Work *work, pid_t launcher, const char *scratch, GError **error)
{
    const int keep[] = {work->launcher, work->run ? work->journal_fd : -1};

    /* A write past `ulimit -f` is to fail, and be told of. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != launcher ||
        prctl(PR_SET_NAME, "wsfs-worker") < 0 || signal(SIGXFSZ, SIG_IGN) == SIG_ERR ||
        (scratch && !g_setenv("TMPDIR", scratch, TRUE)))
        return text_fail_errno(error, "start a worker");
    return process_close_others(keep, G_N_ELEMENTS(keep), error);
}

/* The life of the forked worker; returns its exit status. */
static int be_worker(Work work, int channel, pid_t launcher, const char *scratch)
{
    g_autoptr(GError) error = NULL;
    int status = -1;

    work.launcher = channel;
    /* A replay reads the logs of its runs side by side. */
    process_raise_file_limit();
    if (detach(&work, launcher, scratch, &error) && worker_confine(&work, scratch, &error))
        status = work.function(&work, &error);
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        text_fail(&error, "write to standard output: the report is incomplete");
    if (!error)
        return status;
    fflush(stdout);
    work_send_error(channel, error);
    return EXIT_WSFS;
}

static void answer(const Work *work, int channel, GBytes *question)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) reply = work->answer(work, question, &error);

    if (reply)
        work_send(channel, WORK_ANSWER, g_bytes_get_data(reply, NULL), g_bytes_get_size(reply));
    else
        work_send_error(channel, error);
}

/* Until the worker hangs up. False if it has failed. */
static bool listen_to(const Work *work, int channel, GBytes **result, GError **error)
{
    for (;;) {
        WorkMessage kind;
        g_autoptr(GBytes) message = work_receive(channel, &kind);

        if (!message)
            return true;
        if (kind == WORK_QUESTION && work->answer)
            answer(work, channel, message);
        else if (kind == WORK_RESULT && !*result)
            *result = g_steal_pointer(&message);
        else
            return text_fail(error, "%s", (const char *)g_bytes_get_data(message, NULL));
    }
}

/* SIG_IGN would also discard the Ctrl-C that ended a run, which is pending until wsfs exits. */
static void do_nothing(G_GNUC_UNUSED int number)
{
}

/* *wait_status is set once there has been a worker. */
static bool fork_and_wait(const Work *work, const char *scratch, GBytes **result, int *wait_status,
                          GError **error)
{
    pid_t launcher = getpid();
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return text_fail_errno(error, "make a channel to a worker");

    g_auto(Fd) ours = ends[0];
    g_auto(Fd) theirs = ends[1];
    fflush(stdout);
    pid_t pid = fork();
    if (pid == 0)
        _exit(be_worker(*work, theirs, launcher, scratch));
    if (pid < 0)
        return text_fail_errno(error, "start a worker");
    fd_clear(&theirs);

    /* Ctrl-C is for the worker, or for its pager. */
    sighandler_t on_interrupt = signal(SIGINT, do_nothing);
    bool succeeded = listen_to(work, ours, result, error);
    fd_clear(&ours);
    TEMP_FAILURE_RETRY(waitpid(pid, wait_status, 0));
    (void)signal(SIGINT, on_interrupt);
    return succeeded;
}

int worker_run(const Work *work, GBytes **result, GError **error)
{
    g_autofree char *scratch = NULL;
    g_autoptr(GBytes) returned = NULL;
    int wait_status = 0;

    if (work->needs_scratch && !(scratch = g_dir_make_tmp("wsfs-XXXXXX", error)))
        return -1;
    bool succeeded = fork_and_wait(work, scratch, &returned, &wait_status, error);
    if (scratch) {
        g_autofree char *real = realpath(scratch, NULL);

        subtree_remove(real ?: scratch, NULL);
    }
    if (!succeeded)
        return -1;
    if (WIFSIGNALED(wait_status)) {
        g_autofree char *end = process_describe_end(wait_status);

        /* The caller's shell is to see these as if there were one process. */
        if (WTERMSIG(wait_status) == SIGINT || WTERMSIG(wait_status) == SIGPIPE)
            (void)raise(WTERMSIG(wait_status));
        text_fail(error, "the worker %s", end);
        return -1;
    }
    if (result)
        *result = returned ? g_steal_pointer(&returned) : g_bytes_new_static("", 0);
    return WEXITSTATUS(wait_status);
}

GPtrArray *worker_run_for_words(const Work *work, GError **error)
{
    g_autoptr(GBytes) result = NULL;
    size_t size;

    if (worker_run(work, &result, error) < 0)
        return NULL;

    GPtrArray *words = g_ptr_array_new_with_free_func(g_free);
    const char *data = g_bytes_get_data(result, &size);
    for (size_t at = 0; at < size; at += strlen(data + at) + 1)
        g_ptr_array_add(words, g_strdup(data + at));
    return words;
}

int worker_report(WorkFunction function, const Options *options, GError **error)
{
    g_autoptr(Workspace) workspace =
        store_resolve(options->request.workspace, options->request.directory, STORE_HISTORY, error);
    const Work work = {function, WORK_READS, workspace, .options = options};

    return workspace ? worker_run(&work, NULL, error) : -1;
}

Plan *worker_plan(const Workspace *workspace, GPtrArray *rules, GError **error)
{
    const PlanRequest request = {.rules = rules};

    return plan_new(g_memdup2(workspace, sizeof *workspace), &request, PLAN_MOUNT, NULL, error);
}

int worker_run_recorded(const Work *work, GBytes **result, GError **error)
{
    const char *const command[] = {"wsfs", work->options->spec->name, NULL};
    g_autoptr(Recorder) recorder = recorder_begin(work->plan, (char *const *)command, error);
    Work recorded = *work;

    if (!recorder)
        return -1;
    recorded.rights = WORK_CHANGES;
    recorded.run = recorder_number(recorder);
    recorded.journal_fd = recorder_journal_fd(recorder);

    int status = worker_run(&recorded, result, error);
    recorder_end(recorder, status < 0 ? EXIT_WSFS : status);
    return status;
}

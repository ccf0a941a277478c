#include "launcher/supervisor/job.h"

#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "launcher/sandbox/channel.h"

typedef struct {
    int number;
    bool fatal;    /* by default */
    bool to_group; /* as a terminal would send it, whoever did */
} PassedSignal;

static const PassedSignal passed_signals[] = {
    {SIGHUP, true, false},  {SIGINT, true, true},   {SIGQUIT, true, true},  {SIGTERM, true, false},
    {SIGUSR1, true, false}, {SIGUSR2, true, false}, {SIGALRM, true, false}, {SIGTSTP, false, true},
    {SIGTTIN, false, true}, {SIGTTOU, false, true}, {SIGCONT, false, true}, {SIGWINCH, false, true},
};

static const PassedSignal *find_signal(int number)
{
    for (size_t i = 0; i < G_N_ELEMENTS(passed_signals); i++)
        if (passed_signals[i].number == number)
            return &passed_signals[i];
    return NULL;
}

static bool is_terminal_stop(int number)
{
    return number == SIGTTIN || number == SIGTTOU;
}

/* Through an open directory, a process reaches everything around it on the host. */
static bool check_streams(const int stdio[3], GError **error)
{
    static const char *const names[] = {"input", "output", "error"};
    struct stat st;

    for (int i = 0; i < 3; i++)
        if (fstat(stdio[i], &st) == 0 && S_ISDIR(st.st_mode))
            return text_fail(error, "pass standard %s to the sandbox: it is a directory", names[i]);
    return true;
}

bool job_begin(Job *job, const int stdio[3], GError **error)
{
    sigset_t blocked;

    *job = (Job){.signals = -1, .channel = -1, .terminal = -1};
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGPIPE);
    for (size_t i = 0; i < G_N_ELEMENTS(passed_signals); i++)
        sigaddset(&blocked, passed_signals[i].number);
    sigprocmask(SIG_BLOCK, &blocked, &job->caller_mask);

    /* Were SIGCHLD left ignored, no child could be waited for. */
    job->signals = signalfd(-1, &blocked, SFD_CLOEXEC | SFD_NONBLOCK);
    if (job->signals < 0 || signal(SIGCHLD, SIG_DFL) == SIG_ERR)
        return text_fail_errno(error, "watch for signals");
    return check_streams(stdio, error);
}

void job_end(Job *job)
{
    pid_t holder = job->terminal < 0 ? 0 : tcgetpgrp(job->terminal);
    struct signalfd_siginfo late;

    if (holder > 0 && killpg(holder, 0) < 0 && errno == ESRCH)
        tcsetpgrp(job->terminal, getpgrp());
    while (read(job->signals, &late, sizeof late) > 0)
        continue;
    fd_clear(&job->terminal);
    fd_clear(&job->signals);
    if (job->ended_by_ctrl_c) {
        sigaddset(&job->caller_mask, SIGINT);
        kill(getpid(), SIGINT);
    }
    sigprocmask(SIG_SETMASK, &job->caller_mask, NULL);
}

static bool in_foreground(const Job *job)
{
    return job->terminal >= 0 && tcgetpgrp(job->terminal) == getpgrp();
}

static bool command_has_terminal(const Job *job)
{
    return job->terminal >= 0 && tcgetpgrp(job->terminal) == job->group;
}

/* In a pipeline, or under another program, the command gets the terminal only when it uses it. */
bool job_share_terminal(Job *job, const int stdio[3])
{
    job->terminal = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    job->wants_terminal = tcgetpgrp(stdio[0]) >= 0 && isatty(stdio[1]);
    return job->wants_terminal && in_foreground(job);
}

int job_next_signal(Job *job, bool *from_kernel)
{
    struct signalfd_siginfo info;

    /* Not what wsfs sent to its own group, nor the SIGPIPE of its own writes. */
    while (read(job->signals, &info, sizeof info) == sizeof info) {
        *from_kernel = info.ssi_code == SI_KERNEL;
        job->ctrl_c |= *from_kernel && info.ssi_signo == SIGINT;
        if ((pid_t)info.ssi_pid != getpid() && find_signal((int)info.ssi_signo))
            return (int)info.ssi_signo;
    }
    return 0;
}

bool job_signal_is_fatal(int number)
{
    struct sigaction action;

    return find_signal(number)->fatal && sigaction(number, NULL, &action) == 0 &&
           action.sa_handler != SIG_IGN;
}

static void resume_command(Job *job)
{
    if (job->wants_terminal && in_foreground(job))
        tcsetpgrp(job->terminal, job->group);
    job->stop_asked = false;
    channel_send(job->channel, MESSAGE_SIGNAL_GROUP, SIGCONT);
}

void job_pass_signal(Job *job, int number, bool from_kernel)
{
    const PassedSignal *passed = find_signal(number);

    if (number == SIGCONT) {
        resume_command(job);
        return;
    }
    if (is_terminal_stop(number) && command_has_terminal(job)) {
        /* A neighbour in the pipeline, such as a pager, needs the terminal back. */
        job->wants_terminal = false;
        tcsetpgrp(job->terminal, getpgrp());
        kill(0, SIGCONT);
        return;
    }
    job->interrupted |= passed->fatal;
    job->stop_asked |= number == SIGTSTP || is_terminal_stop(number);
    channel_send(job->channel,
                 from_kernel || passed->to_group ? MESSAGE_SIGNAL_GROUP : MESSAGE_SIGNAL_COMMAND,
                 number);
}

/* Stops wsfs, alone or with its group, until it is continued. False if it could not be stopped. */
static bool suspend(int number, bool whole_group)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, number);
    kill(whole_group ? 0 : getpid(), number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    /* The kernel discards the stop when no shell is there to continue the group. */
    return sigpending(&set) == 0 && sigismember(&set, SIGCONT);
}

void job_command_stopped(Job *job, int number)
{
    bool needs_terminal = is_terminal_stop(number) && job->terminal >= 0;
    bool had_terminal = command_has_terminal(job);

    if (needs_terminal && (had_terminal || in_foreground(job))) {
        job->wants_terminal = true;
        resume_command(job);
        return;
    }
    if (!needs_terminal && !had_terminal && !job->stop_asked)
        return; /* the sandbox's own affair: whoever stopped the command continues it */

    if (had_terminal)
        tcsetpgrp(job->terminal, getpgrp());
    /* The terminal would have stopped the caller's whole group. Its SIGCONT resumes the command. */
    if (suspend(needs_terminal ? number : SIGTSTP, had_terminal || needs_terminal))
        return;
    if (needs_terminal && job->hung_up)
        return;
    if (needs_terminal)
        channel_send(job->channel, MESSAGE_SIGNAL_GROUP, SIGHUP);
    job->hung_up |= needs_terminal;
    resume_command(job);
}

JobExit job_exit(Job *job, int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return (JobExit){.status = WEXITSTATUS(wait_status), .killed = job->interrupted};

    /* Ctrl-C reached only the command's group, but is meant for a script that started wsfs too. */
    bool had_terminal = command_has_terminal(job);
    if (WTERMSIG(wait_status) == SIGINT && !job->interrupted && (had_terminal || job->relayed)) {
        if (had_terminal)
            tcsetpgrp(job->terminal, getpgrp());
        kill(0, SIGINT);
        job->ctrl_c = true;
    }
    job->ended_by_ctrl_c = WTERMSIG(wait_status) == SIGINT && job->ctrl_c;
    return (JobExit){.status = 128 + WTERMSIG(wait_status), .killed = true};
}

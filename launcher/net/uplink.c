/*
 * pasta gets the tap device and nothing else of the sandbox's. It confines itself in namespaces of
 * its own, where it runs `cat` on a pipe from wsfs, and it ends when that does. So it goes with
 * wsfs even under AppArmor, which cancels a parent-death signal.
 */
#include "launcher/net/uplink.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "launcher/net/fence.h"
#include "launcher/plan/net.h"
#include "launcher/sandbox/process.h"
#include "launcher/store/program.h"
#include "policy/base/file.h"

#define TAP_FD 3
#define COMPLAINTS_LIMIT ((size_t)1024 * 1024)
#define TRIAL_MILLISECONDS 20000

/* It forwards no port and maps no address. With its addresses given, it starts offline too. */
#define PASTA_OPTIONS                                                                              \
    "--foreground --quiet --fd 3 -t none -u none -T none -U none --no-map-gw "                     \
    "-M 02:00:00:00:00:01 -a " FENCE_IPV4 " -n 29 -g 192.0.0.1"

struct Uplink {
    Fence fence;
    char *program;
    GPid pid;      /* 0 unless pasta has been started */
    Fd ended;      /* its pidfd */
    Fd lifeline;   /* to its stdin */
    Fd complaints; /* its stderr */
};

Uplink *uplink_new(Message *message, bool lan, const char *checkout, GError **error)
{
    if (message->fd_count != 2) {
        text_fail(error, "receive the sandbox's network device: too many open files");
        return NULL;
    }

    g_autofree char *path = program_safe_path(checkout);
    g_autoptr(Uplink) uplink = g_new(Uplink, 1);
    *uplink = (Uplink){
        .fence = {g_steal_fd(&message->fds[0]), g_steal_fd(&message->fds[1]), lan, .changes = -1},
        .program = program_find("pasta", path) ?: program_find("pasta", "/usr/bin"),
        .ended = -1,
        .lifeline = -1,
        .complaints = -1};
    if (!uplink->program) {
        text_fail(error, "set up the network: pasta is not on PATH; " NET_NEEDS);
        return NULL;
    }
    return fence_build(&uplink->fence, error) ? g_steal_pointer(&uplink) : NULL;
}

static GStrv pasta_arguments(const Uplink *uplink)
{
    const Fence *fence = &uplink->fence;
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_auto(GStrv) options = g_strsplit(PASTA_OPTIONS, " ", -1);
    g_autofree char *ids = g_strdup_printf("%u:%u", geteuid(), getegid());

    /* As root it would turn into nobody, who cannot make its namespaces. */
    g_strv_builder_add_many(words, uplink->program, "--runas", ids, NULL);
    g_strv_builder_addv(words, (const char **)options);

    /* It wants to be told a device of the host's, but sends by the host's routes. */
    if (fence->ipv6 && *fence->link_local_device)
        g_strv_builder_add_many(words, "-i", fence->link_local_device, "-a", FENCE_IPV6, "-g",
                                "fe80::1", NULL);
    else
        g_strv_builder_add_many(words, "-i", "lo", "--ipv4-only", NULL);
    g_strv_builder_add(words, "cat");
    return g_strv_builder_end(words);
}

static bool start_pasta(Uplink *uplink, GError **error)
{
    static const char *const environment[] = {"PATH=/usr/bin:/bin:/run/current-system/sw/bin",
                                              NULL};
    g_auto(GStrv) arguments = pasta_arguments(uplink);

    uplink->complaints = memfd_create("pasta", MFD_CLOEXEC);
    if (uplink->complaints < 0)
        return text_fail_errno(error, "start pasta");
    if (!g_spawn_async_with_pipes_and_fds("/", (const char *const *)arguments, environment,
                                          G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_STDOUT_TO_DEV_NULL,
                                          process_leave_terminal, NULL, -1, -1, uplink->complaints,
                                          &uplink->fence.tap, &(int){TAP_FD}, 1, &uplink->pid,
                                          &uplink->lifeline, NULL, NULL, error))
        return false;
    uplink->ended = (Fd)syscall(SYS_pidfd_open, uplink->pid, 0);
    return uplink->ended >= 0 || text_fail_errno(error, "watch pasta");
}

/* Returns its wait status. */
static int stop_pasta(Uplink *uplink)
{
    int status = 0;

    fd_clear(&uplink->lifeline);
    fd_clear(&uplink->ended);
    if (uplink->pid > 0) {
        kill(-uplink->pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(uplink->pid, &status, 0));
    }
    uplink->pid = 0;
    return status;
}

static bool explain_end(const Uplink *uplink, int status, GError **error)
{
    g_autofree char *end = process_describe_end(status);
    g_autoptr(GBytes) said = NULL;

    file_read(uplink->complaints, COMPLAINTS_LIMIT, &said);

    g_autofree char *text =
        g_strchomp(g_strconcat("\n", said ? g_bytes_get_data(said, NULL) : "", NULL));
    const char *last = WIFEXITED(status) ? strrchr(text, '\n') : NULL;
    return text_fail(error, "%s %s%s%s", uplink->program, end, last ? ": " : "",
                     last ? last + 1 : "");
}

void uplink_watch(const Uplink *uplink, struct pollfd polls[UPLINK_POLLS])
{
    polls[0] = polls[1] = (struct pollfd){.fd = -1, .events = POLLIN};
    if (!uplink)
        return;
    polls[0].fd = uplink->fence.changes;
    polls[1].fd = uplink->pid ? uplink->ended : uplink->fence.tap;
}

void uplink_tend(Uplink *uplink, const struct pollfd polls[UPLINK_POLLS])
{
    g_autoptr(GError) error = NULL;

    if (polls[0].revents)
        fence_update(&uplink->fence, &error);
    else if (polls[1].revents && uplink->pid)
        explain_end(uplink, stop_pasta(uplink), &error);
    else if (polls[1].revents)
        start_pasta(uplink, &error);
    if (!error)
        return;
    stop_pasta(uplink);
    fence_shut(&uplink->fence);
    text_warn("the sandbox has lost the internet: %s; run `wsfs doctor`", error->message);
}

const char *uplink_try(Uplink *uplink, GError **error)
{
    if (!start_pasta(uplink, error))
        return NULL;
    fd_clear(&uplink->lifeline);
    poll(&(struct pollfd){uplink->ended, POLLIN, 0}, 1, TRIAL_MILLISECONDS);

    int status = stop_pasta(uplink);
    return status == 0 || explain_end(uplink, status, error) ? uplink->program : NULL;
}

void uplink_free(Uplink *uplink)
{
    stop_pasta(uplink);
    fence_clear(&uplink->fence);
    fd_clear(&uplink->complaints);
    g_free(uplink->program);
    g_free(uplink);
}

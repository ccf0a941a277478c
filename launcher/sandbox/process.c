#include "launcher/sandbox/process.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "launcher/sandbox/filters-bpf.h"

/* Of /proc/PID/stat, counted from the state, which follows the name. */
enum {
    STAT_ARG_START = 45,
    STAT_ARG_END,
    STAT_ENV_START,
    STAT_ENV_END,
};

bool process_close_others(const int *keep, size_t count, GError **error)
{
    for (unsigned first = 3;;) {
        unsigned kept = UINT_MAX;

        for (size_t i = 0; i < count; i++)
            if (keep[i] >= (int)first)
                kept = MIN(kept, (unsigned)keep[i]);
        if (kept > first && close_range(first, kept - 1, 0) < 0)
            return text_fail_errno(error, "close inherited descriptors");
        if (kept == UINT_MAX)
            return true;
        first = kept + 1;
    }
}

bool process_set_stdio(const int stdio[3], GError **error)
{
    g_auto(Fd) null = open("/dev/null", O_RDWR | O_CLOEXEC);
    Fd copies[3];
    bool done = null >= 0;

    /* Copies first: one of the three may have the number that another is to get. */
    for (int i = 0; i < 3; i++) {
        copies[i] = done ? fcntl(stdio[i] < 0 ? null : stdio[i], F_DUPFD_CLOEXEC, 3) : -1;
        done = copies[i] >= 0;
    }
    for (int i = 0; i < 3; i++) {
        done = done && dup2(copies[i], i) == i;
        fd_clear(&copies[i]);
    }
    return done || text_fail_errno(error, "set up the standard streams");
}

static char *wipe_area(char *const *fields, int start_field, size_t *size)
{
    guint64 start = g_ascii_strtoull(fields[start_field], NULL, 10);
    char *area = (char *)(uintptr_t)start; /* NOLINT(performance-no-int-to-ptr) */

    *size = g_ascii_strtoull(fields[start_field + 1], NULL, 10) - start;
    return memset(area, 0, *size);
}

bool process_conceal(const char *title, GError **error)
{
    g_autofree char *status = NULL;
    size_t size;

    if (!g_file_get_contents("/proc/self/stat", &status, NULL, error))
        return false;
    const char *name_end = strrchr(status, ')');
    g_auto(GStrv) fields = g_strsplit(name_end ? name_end + 2 : "", " ", 0);
    if (g_strv_length(fields) <= STAT_ENV_END)
        return text_fail(error, "read /proc/self/stat: it has too few fields");

    clearenv();
    wipe_area(fields, STAT_ENV_START, &size);
    char *arguments = wipe_area(fields, STAT_ARG_START, &size);
    g_strlcpy(arguments, title, size - 1);
    /* When the last byte is not NUL the kernel shows only the first string, and so no length. */
    arguments[size - 1] = ' ';

    if (prctl(PR_SET_NAME, title) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return text_fail_errno(error, "forbid tracing of the sandbox's init");
    return true;
}

bool process_drop_privileges(GError **error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    unsigned long capability = 0;

    /* EINVAL is the end of the list. EPERM is an ordinary user, for whom no_new_privs is enough. */
    while (prctl(PR_CAPBSET_DROP, capability) == 0)
        capability++;
    if ((errno != EINVAL && errno != EPERM) || syscall(SYS_capset, &header, none) < 0)
        return text_fail_errno(error, "drop capabilities");
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return text_fail_errno(error, "set no_new_privs");
    return true;
}

static bool is_confined;

void process_require_confined(void)
{
    if (!is_confined)
        abort();
}

bool process_filter(Filter filter, GError **error)
{
    static const struct sock_fprog programs[] = {
        [FILTER_COMMAND] = {G_N_ELEMENTS(bpf_command), (struct sock_filter *)bpf_command},
        [FILTER_NESTED] = {G_N_ELEMENTS(bpf_nested), (struct sock_filter *)bpf_nested},
        [FILTER_ROOT] = {G_N_ELEMENTS(bpf_root), (struct sock_filter *)bpf_root},
        [FILTER_WORKER] = {G_N_ELEMENTS(bpf_worker), (struct sock_filter *)bpf_worker},
        [FILTER_PROXY] = {G_N_ELEMENTS(bpf_proxy), (struct sock_filter *)bpf_proxy},
        [FILTER_SERVER] = {G_N_ELEMENTS(bpf_server), (struct sock_filter *)bpf_server},
    };

    /* SPEC_ALLOW is the default from Linux 5.16; before it, a filter slows all code down. */
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                &programs[filter]) < 0)
        return text_fail_errno(error, "install the seccomp filter");
    is_confined = true;
    return true;
}

Fd process_filter_reporting(void)
{
    const struct sock_fprog program = {G_N_ELEMENTS(bpf_reporting),
                                       (struct sock_filter *)bpf_reporting};

    return (Fd)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                       SECCOMP_FILTER_FLAG_SPEC_ALLOW | SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
}

bool process_refuse_reported(int listener)
{
    struct seccomp_notif call = {0};

    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return false;
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND,
          &(struct seccomp_notif_resp){.id = call.id, .error = -EPERM});
    return true;
}

long process_read_setting(const char *path, long fallback)
{
    g_auto(Fd) fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[32] = "";

    if (fd < 0 || read(fd, text, sizeof text - 1) <= 0)
        return fallback;
    return strtol(text, NULL, 10);
}

char *process_describe_end(int wait_status)
{
    if (WIFSIGNALED(wait_status))
        return g_strdup_printf("was killed by signal %d (%s)", WTERMSIG(wait_status),
                               strsignal(WTERMSIG(wait_status)));
    return g_strdup_printf("exited with status %d", WEXITSTATUS(wait_status));
}

bool process_recommend_doctor(GError **error)
{
    g_autofree char *cause = (*error)->message;

    (*error)->message = g_strconcat(cause, "; run `wsfs doctor`", NULL);
    return false;
}

void process_release_files(DIR *descriptors)
{
    int inert = dirfd(descriptors);

    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        struct statx st;
        char first = 0;

        /* A device goes by its type: its path changes when the mount that it was on is detached. */
        if (fd > STDERR_FILENO && readlinkat(inert, entry->d_name, &first, 1) > 0 && first == '/' &&
            statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &st) == 0 &&
            !S_ISCHR(st.stx_mode))
            dup2(inert, fd);
    }
}

void process_leave_terminal(G_GNUC_UNUSED void *unused)
{
    sigset_t none;

    setsid();
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void process_raise_file_limit(void)
{
    struct rlimit files;

    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

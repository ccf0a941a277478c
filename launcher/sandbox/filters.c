/*
 * The seccomp filters, as tables. This is a program that the build runs: it prints them as BPF,
 * because compiling them with libseccomp at each start would cost milliseconds.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/fuse.h>
#include <linux/kd.h>
#include <sched.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "launcher/sandbox/build-config.h"
#include "policy/base/fd.h"

typedef struct {
    const char *calls; /* names, between spaces; those that this architecture lacks are skipped */
    uint32_t action;
    struct scmp_arg_cmp when[2]; /* ALWAYS, or conditions on arguments */
    const char *reason;
} Row;

#define ALLOW SCMP_ACT_ALLOW
#define REFUSE SCMP_ACT_ERRNO(EPERM)
#define REPORT SCMP_ACT_NOTIFY        /* the supervisor refuses it, and logs it */
#define ABSENT SCMP_ACT_ERRNO(ENOSYS) /* callers fall back on an older call */

/* clang-format off */
#define ALWAYS {{0}}
/* The kernel ignores the upper half of an int argument, so the filter must too. */
#define IS(arg, value) {{arg, SCMP_CMP_MASKED_EQ, UINT32_MAX, value}}
#define HAS(arg, flag) {{arg, SCMP_CMP_MASKED_EQ, flag, flag}}
#define LACKS(arg, flag) {{arg, SCMP_CMP_MASKED_EQ, flag, 0}}
#define IS_SET(arg) {{arg, SCMP_CMP_NE, 0, 0}}
/* The mode follows the flags, and means nothing without one that makes a file. */
#define MAKES_SETUID(arg, flag) \
    {{arg, SCMP_CMP_MASKED_EQ, flag, flag}, {(arg) + 1, SCMP_CMP_MASKED_EQ, S_ISUID, S_ISUID}}
/* clang-format on */

#ifdef __s390__
#define CLONE_FLAGS 1
#else
#define CLONE_FLAGS 0
#endif

/* The 32-bit ABI that the machine also runs. A command gets the same rows for it. */
#if defined(__x86_64__)
#define COMPAT_ARCH SCMP_ARCH_X86
#elif defined(__aarch64__)
#define COMPAT_ARCH SCMP_ARCH_ARM
#else
#define COMPAT_ARCH 0
#endif

typedef struct {
    const char *name;
    uint32_t otherwise;
    uint32_t report; /* what REPORT stands for */
    const Row *rows;
    const Row *more[2]; /* or NULL */
} Program;

/* The command may make any call but these. */
static const Row command_rows[] = {
    {"ioctl", REFUSE, IS(1, TIOCSTI), "types into the caller's terminal"},
    {"ioctl", REFUSE, IS(1, TIOCLINUX), "pastes into a virtual console"},
    {"ioctl", REFUSE, IS(1, KDSKBENT), "changes what a console's key types"},
    {"ioctl", REFUSE, IS(1, KDSKBSENT), "changes what a console's function key types"},
    {"ioctl", REFUSE, IS(1, TIOCSETD), "loads a line discipline onto the caller's terminal"},
    {"add_key keyctl request_key", REFUSE, ALWAYS, "keyrings are shared with the host's session"},
    {"bpf", REFUSE, ALWAYS, "runs code in the kernel"},
    {"perf_event_open", REFUSE, ALWAYS, "observes the kernel and other processes"},
    {"io_uring_setup io_uring_enter io_uring_register", ABSENT, ALWAYS,
     "its operations are not seen by this filter"},
    {"userfaultfd", REFUSE, ALWAYS, "holds the kernel still in the middle of a call"},
    {"open_by_handle_at", REFUSE, ALWAYS, "opens a file without a path"},
    /* On i386 this refuses every socket made with socketcall(), whose arguments are in memory. */
    {"socket", SCMP_ACT_ERRNO(EAFNOSUPPORT), IS(0, AF_VSOCK),
     "reaches the hypervisor from any network namespace"},
    {"syslog", REFUSE, ALWAYS, "reads the kernel's log"},
    {"init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff acct "
     "quotactl iopl ioperm settimeofday stime clock_settime clock_settime64",
     REFUSE, ALWAYS, "administer the machine; a second lock behind the missing capabilities"},
    {0},
};

/* Nor these, without --nested. */
static const Row namespace_rows[] = {
    {"unshare", REPORT, HAS(0, CLONE_NEWUSER), "a new user namespace brings capabilities"},
    {"clone", REPORT, HAS(CLONE_FLAGS, CLONE_NEWUSER), "the same"},
    {"clone3", ABSENT, ALWAYS, "its flags are in memory, where a filter cannot read them"},
    {"setns", REFUSE, ALWAYS, "joins another namespace"},
    {"mount umount umount2 pivot_root chroot open_tree move_mount fsopen fsconfig fsmount fspick "
     "mount_setattr",
     REFUSE, ALWAYS, "change what is mounted"},
    {0},
};

/* Nor these, in a run of root's with a native path: anyone could run such a file as root. */
static const Row root_rows[] = {
    {"chmod fchmod creat mknod", REFUSE, HAS(1, S_ISUID), "makes a set-uid file"},
    {"fchmodat fchmodat2 mknodat", REFUSE, HAS(2, S_ISUID), "the same"},
    {"open", REFUSE, MAKES_SETUID(1, O_CREAT), "the same"},
    {"open", REFUSE, MAKES_SETUID(1, O_TMPFILE), "the same"},
    {"openat", REFUSE, MAKES_SETUID(2, O_CREAT), "the same"},
    {"openat", REFUSE, MAKES_SETUID(2, O_TMPFILE), "the same"},
    {"openat2", ABSENT, ALWAYS, "its mode is in memory, where a filter cannot read it"},
    {0},
};

/* A worker starts git, so it has the command's rows, and these. */
static const Row worker_rows[] = {
    {"connect bind listen sendmsg sendmmsg", REFUSE, ALWAYS,
     "reach the network, or a service of the user's"},
    {"sendto", REFUSE, IS_SET(4), "the same, with an address"},
    {"ptrace process_vm_readv process_vm_writev pidfd_getfd", REFUSE, ALWAYS,
     "reach into the user's other processes"},
    {0},
};

/* What any program with threads needs. */
static const Row basic_rows[] = {
    {"brk munmap mremap madvise", ALLOW, ALWAYS, "memory"},
    {"clone", ALLOW, HAS(CLONE_FLAGS, CLONE_THREAD), "threads, but no processes"},
    {"futex futex_time64 set_robust_list rseq gettid exit exit_group", ALLOW, ALWAYS, "threads"},
    {"prctl", ALLOW, IS(0, PR_SET_NAME), "their names"},
    {"tgkill rt_sigaction rt_sigprocmask rt_sigreturn sigreturn restart_syscall", ALLOW, ALWAYS,
     "signals between threads"},
    {"clock_gettime clock_gettime64 gettimeofday time nanosleep clock_nanosleep "
     "clock_nanosleep_time64",
     ALLOW, ALWAYS, "timeouts and the journal's times"},
    {"getpid getuid getuid32 geteuid geteuid32 getgid getgid32 getegid getegid32 getgroups "
     "getgroups32 getrlimit ugetrlimit uname sysinfo",
     ALLOW, ALWAYS, "facts about itself"},
    {"prlimit64", ALLOW, IS(0, 0), "its own descriptor limit"},
    {"getrandom", ALLOW, ALWAYS, "temporary names, and hash seeds"},
    {"poll ppoll ppoll_time64 eventfd2", ALLOW, ALWAYS, "waiting for work"},
#if WSFS_SANITIZED
    {"sigaltstack prctl getppid unlink", ALLOW, ALWAYS, "the sanitizers' runtime"},
#endif
    {0},
};

/* The proxy may make only those and these. It has no Unix socket, and changes no file. */
static const Row proxy_rows[] = {
    {"socket", ALLOW, IS(0, AF_INET), "connections"},
    {"socket", ALLOW, IS(0, AF_INET6), "connections"},
    {"socket", ALLOW, IS(0, AF_NETLINK), "which ports have servers; which addresses to prefer"},
    {"bind listen accept4 connect shutdown getsockname getpeername getsockopt setsockopt", ALLOW,
     ALWAYS, "connections"},
    {"read write writev send sendto sendmsg sendmmsg recv recvfrom recvmsg splice pipe2 close dup2 "
     "dup3 fcntl fcntl64",
     ALLOW, ALWAYS, "passing data on"},
    {"ioctl", ALLOW, IS(1, FIONREAD), "the size of a resolver's answer"},
    {"pwrite64", ALLOW, ALWAYS, "the table of published ports"},
    {"openat", ALLOW, LACKS(2, O_ACCMODE | O_CREAT | O_TRUNC), "the resolver's settings"},
    {"statx stat fstat fstat64 newfstatat fstatat64 access faccessat lseek _llseek pread64", ALLOW,
     ALWAYS, "the same"},
    {"mmap mmap2 mprotect", ALLOW, ALWAYS, "memory, and the resolver's modules"},
    {"sched_yield sched_getaffinity sched_getattr sched_setattr", ALLOW, ALWAYS, "GLib's threads"},
    {0},
};

/* The server may make only the basic calls and these. It starts no program, opens no socket and
 * traces nothing. */
static const Row server_rows[] = {
    {"read readv write writev splice vmsplice pipe2", ALLOW, ALWAYS, "requests and replies"},
    {"ioctl", ALLOW, IS(1, FUSE_DEV_IOC_CLONE), "a second descriptor for the connection"},
    {"open openat openat2 close close_range dup dup2 dup3", ALLOW, ALWAYS, "backing files"},
    {"fcntl fcntl64 flock", ALLOW, ALWAYS, "descriptor flags, and the sandbox's locks"},
    {"statx stat lstat fstat fstat64 newfstatat fstatat64 statfs statfs64 fstatfs fstatfs64 access "
     "faccessat faccessat2 readlink readlinkat getdents64",
     ALLOW, ALWAYS, "lookups and listings"},
    {"pread64 preadv preadv2 pwrite64 pwritev pwritev2 lseek _llseek copy_file_range fallocate "
     "fadvise64 truncate truncate64 ftruncate ftruncate64 fsync fdatasync",
     ALLOW, ALWAYS, "content"},
    {"mkdir mkdirat mknodat symlinkat linkat unlinkat renameat renameat2 umask", ALLOW, ALWAYS,
     "names"},
    {"chmod fchmod fchmodat chown fchown fchown32 fchownat utimensat utimensat_time64", ALLOW,
     ALWAYS, "attributes"},
    {"getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr "
     "removexattr lremovexattr fremovexattr",
     ALLOW, ALWAYS, "extended attributes"},
    {"inotify_init1 inotify_add_watch inotify_rm_watch", ALLOW, ALWAYS, "changes on the host"},
    {"ioctl", ALLOW, IS(1, FIONREAD), "how many of those are queued"},
    {"memfd_create", ALLOW, ALWAYS, "content that is shown in place of a file's own"},
    {"mmap mmap2 mprotect", ALLOW, LACKS(2, PROT_EXEC), "memory, but no new code"},
    {"unshare", ALLOW, IS(0, CLONE_FILES), "a thread with a descriptor table of its own"},
    {"unshare", ALLOW, IS(0, CLONE_FS), "a thread with a umask of its own"},
    {"sched_yield sched_getaffinity sched_setaffinity getcpu", ALLOW, ALWAYS,
     "polling briefly, near the caller"},
    {0},
};

static int add_row(scmp_filter_ctx filter, const Row *row, uint32_t report)
{
    uint32_t action = row->action == REPORT ? report : row->action;
    unsigned conditions = (row->when[0].op != 0) + (row->when[1].op != 0);
    g_auto(GStrv) calls = g_strsplit(row->calls, " ", 0);

    for (char **call = calls; *call; call++) {
        int number = seccomp_syscall_resolve_name(*call);
        int result = number == __NR_SCMP_ERROR
                         ? -ENOSYS
                         : seccomp_rule_add_array(filter, action, number, conditions, row->when);
        if (result < 0) {
            g_printerr("add a rule for %s: %s\n", *call, g_strerror(-result));
            return result;
        }
    }
    return 0;
}

static int export_filter(int fd, const Program *program)
{
    scmp_filter_ctx filter = seccomp_init(program->otherwise);

    if (!filter)
        return -ENOMEM;
    /* Any other ABI, such as x32, has other numbers for the same calls. */
    int result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    if (result == 0)
        result = seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2); /* a binary search */
    if (result == 0 && COMPAT_ARCH != 0 && program->otherwise == ALLOW &&
        program->more[1] != worker_rows)
        result = seccomp_arch_add(filter, COMPAT_ARCH);
    for (const Row *row = program->rows; result == 0 && row->calls; row++)
        result = add_row(filter, row, program->report);
    for (size_t i = 0; i < G_N_ELEMENTS(program->more); i++)
        for (const Row *row = program->more[i]; result == 0 && row && row->calls; row++)
            result = add_row(filter, row, program->report);
    if (result == 0)
        result = seccomp_export_bpf(filter, fd);
    seccomp_release(filter);
    return result;
}

static int print_filter(const Program *program)
{
    const char *name = program->name;
    g_auto(Fd) fd = memfd_create(name, 0);
    int result = fd < 0 ? -errno : export_filter(fd, program);
    struct sock_filter step;

    if (result < 0) {
        g_printerr("compile the filter %s: %s\n", name, g_strerror(-result));
        return result;
    }
    printf("static const struct sock_filter %s[] = {\n", name);
    for (off_t at = 0; pread(fd, &step, sizeof step, at) == sizeof step; at += sizeof step)
        printf("    {%#x, %u, %u, %#x},\n", step.code, step.jt, step.jf, step.k);
    printf("};\n");
    return 0;
}

int main(void)
{
    static const Program programs[] = {
        {"bpf_reporting", ALLOW, REPORT, command_rows, {namespace_rows}},
        {"bpf_command", ALLOW, REFUSE, command_rows, {namespace_rows}},
        {"bpf_nested", ALLOW, REFUSE, command_rows, {NULL}},
        {"bpf_root", ALLOW, REFUSE, root_rows, {NULL}},
        {"bpf_worker", ALLOW, REFUSE, command_rows, {namespace_rows, worker_rows}},
        {"bpf_server", ABSENT, REFUSE, server_rows, {basic_rows}},
        {"bpf_proxy", ABSENT, REFUSE, proxy_rows, {basic_rows}},
    };

    /* Level 5 has NOTIFY. Saying so keeps the building machine's kernel out of it. */
    if (seccomp_api_set(5) < 0)
        return 1;
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
        if (print_filter(&programs[i]) < 0)
            return 1;
    return fflush(stdout) != 0;
}

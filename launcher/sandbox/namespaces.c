#include "launcher/sandbox/namespaces.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "launcher/plan/net.h"
#include "launcher/sandbox/channel.h"

#define NOBODY 65534

pid_t namespaces_fork(bool network, GError **error)
{
    unsigned long flags = SIGCHLD | CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC |
                          CLONE_NEWUTS | (network ? CLONE_NEWNET : 0);
#ifdef __s390__
    pid_t pid = (pid_t)syscall(SYS_clone, NULL, flags, NULL, NULL, NULL);
#else
    pid_t pid = (pid_t)syscall(SYS_clone, flags, NULL, NULL, NULL, NULL);
#endif

    if (pid < 0 && errno == ENOSPC)
        text_fail(error, "create a user namespace: they are turned off, or their limit is reached");
    else if (pid < 0)
        text_fail_errno(error, "create a user namespace");
    return pid;
}

static bool write_setting(const char *path, const char *text, GError **error)
{
    g_auto(Fd) fd = open(path, O_WRONLY | O_CLOEXEC);

    if (fd < 0 || write(fd, text, strlen(text)) < 0)
        return text_fail_errno(error, "set up the user namespace: write %s", path);
    return true;
}

static bool map_id(const char *path, unsigned inside, unsigned outside, GError **error)
{
    g_autofree char *line = g_strdup_printf("%u %u 1\n", inside, outside);

    return write_setting(path, line, error);
}

bool namespaces_map_ids(uid_t uid, gid_t gid, GError **error)
{
    return write_setting("/proc/self/setgroups", "deny", error) &&
           map_id("/proc/self/uid_map", uid, uid, error) &&
           map_id("/proc/self/gid_map", gid, gid, error);
}

bool namespaces_rename_root(GError **error)
{
    gid_t gid = getegid();

    if (unshare(CLONE_NEWUSER) < 0)
        return text_fail_errno(error, "create a second user namespace for --nested");
    return map_id("/proc/self/uid_map", NOBODY, 0, error) &&
           map_id("/proc/self/gid_map", NOBODY, gid, error);
}

bool namespaces_set_up_network(GError **error)
{
    g_auto(Fd) fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};

    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0)
        return text_fail_errno(error, "bring up the sandbox's loopback interface");

    /* Some containers have /proc/sys read-only. Only ping and ports below 1024 are lost there. */
    g_autofree char *groups = g_strdup_printf("%u %u", getegid(), getegid());
    write_setting("/proc/sys/net/ipv4/ping_group_range", groups, NULL);
    write_setting("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0", NULL);
    return true;
}

bool namespaces_send_uplink(int channel, GError **error)
{
    g_auto(Fd) tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);

    if (tap < 0)
        return text_fail(error, "open /dev/net/tun: %s; " NET_NEEDS, g_strerror(errno));

    g_auto(Fd) routes = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    return routes < 0
               ? text_fail_errno(error, "make a netlink socket")
               : channel_send_fds(channel, MESSAGE_UPLINK, 0, (int[]){tap, routes}, 2, error);
}

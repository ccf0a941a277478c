#include "launcher/proxy/resets.h"

#include <arpa/inet.h>
#include <glib-unix.h>
#include <linux/filter.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>

#include "launcher/net/fence.h"
#include "launcher/proxy/refusals.h"
#include "launcher/proxy/side.h"
#include "policy/base/text.h"

#define IPV4_HEADER_SIZE 20 /* of a reset, which has no options */

typedef union {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
} Address;

/* Only over IPv4 does a raw socket get the IP header. */
static guint32 tcp_offset(int family)
{
    return family == AF_INET ? IPV4_HEADER_SIZE : 0;
}

/*
 * When a connection fails outside, pasta before 2025 sends a reset without ACK. The kernel ignores
 * that, and the client would wait for minutes. So it is sent again as it should be.
 */
static void repair(int fd, const Address *sender, struct tcphdr *reset)
{
    bool ipv4 = sender->any.sa_family == AF_INET;
    guint32 sum = (guint16)~ntohs(reset->th_sum) + (guint32)TH_ACK;
    Address own = {.any.sa_family = sender->any.sa_family};
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(sizeof(struct in6_pktinfo))];
    } source = {.room = ""};

    if (ipv4) {
        const struct in_pktinfo info = {.ipi_spec_dst = sender->ipv4.sin_addr};

        source.header = (struct cmsghdr){CMSG_LEN(sizeof info), IPPROTO_IP, IP_PKTINFO};
        memcpy(CMSG_DATA(&source.header), &info, sizeof info);
        inet_pton(AF_INET, FENCE_IPV4, &own.ipv4.sin_addr);
    } else {
        const struct in6_pktinfo info = {.ipi6_addr = sender->ipv6.sin6_addr};

        source.header = (struct cmsghdr){CMSG_LEN(sizeof info), IPPROTO_IPV6, IPV6_PKTINFO};
        memcpy(CMSG_DATA(&source.header), &info, sizeof info);
        inet_pton(AF_INET6, FENCE_IPV6, &own.ipv6.sin6_addr);
    }
    reset->th_flags |= TH_ACK;
    reset->th_sum = htons((guint16) ~(sum + (sum >> 16)));
    sendmsg(fd,
            &(struct msghdr){.msg_name = &own,
                             .msg_namelen = sizeof own,
                             .msg_iov = &(struct iovec){reset, sizeof *reset},
                             .msg_iovlen = 1,
                             .msg_control = &source,
                             .msg_controllen = source.header.cmsg_len},
            MSG_DONTWAIT);
}

static gboolean take_reset(int fd, G_GNUC_UNUSED GIOCondition condition, G_GNUC_UNUSED void *data)
{
    Address sender = {0};
    socklen_t size = sizeof sender;
    guint32 packet[16] = {0};
    char name[INET6_ADDRSTRLEN] = "";
    Host target;

    if (recvfrom(fd, packet, sizeof packet, MSG_DONTWAIT, &sender.any, &size) < 0)
        return G_SOURCE_CONTINUE;

    struct tcphdr reset;
    memcpy(&reset, (char *)packet + tcp_offset(sender.any.sa_family), sizeof reset);
    getnameinfo(&sender.any, size, name, sizeof name, NULL, 0, NI_NUMERICHOST);
    if (!(reset.th_flags & TH_ACK))
        repair(fd, &sender, &reset);
    else if (host_init(&target, name, ntohs(reset.th_sport), NULL))
        refusals_add_closed(&target);
    return G_SOURCE_CONTINUE;
}

/*
 * Of those from pasta it takes the ones without ACK. Of those on the loopback it takes the kernel's
 * answer where nothing listens, whose sequence number is 0.
 */
static bool watch(int family)
{
    guint32 tcp = tcp_offset(family);
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_IFINDEX),
        BPF_JUMP(BPF_JMP | BPF_JEQ, FENCE_LOOPBACK_INDEX, 2, 0),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, tcp + offsetof(struct tcphdr, th_flags)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, TH_RST, 4, 5),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, tcp + offsetof(struct tcphdr, th_flags)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, TH_RST | TH_ACK, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, tcp + offsetof(struct tcphdr, th_seq)),
        BPF_JUMP(BPF_JMP | BPF_JEQ, 0, 0, 1),
        BPF_STMT(BPF_RET, G_MAXUINT16),
        BPF_STMT(BPF_RET, 0),
    };
    const struct sock_fprog filter = {G_N_ELEMENTS(steps), steps};
    Fd fd = side_socket(SIDE_INSIDE, family, SOCK_RAW, IPPROTO_TCP);
    bool ipv4 = family == AF_INET;

    /* A transparent socket may send in another host's name. */
    return fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0 &&
           setsockopt(fd, ipv4 ? IPPROTO_IP : IPPROTO_IPV6,
                      ipv4 ? IP_TRANSPARENT : IPV6_TRANSPARENT, &(int){1}, sizeof(int)) == 0 &&
           g_unix_fd_add(fd, G_IO_IN, take_reset, NULL);
}

bool resets_watch(GError **error)
{
    return (watch(AF_INET) && (watch(AF_INET6) || errno == EAFNOSUPPORT)) ||
           text_fail_errno(error, "watch for refused connections");
}

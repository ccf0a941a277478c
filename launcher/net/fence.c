#include "launcher/net/fence.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/filter.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/ioctl.h>

#include "launcher/plan/address.h"
#include "policy/base/text.h"

#define DEVICE "wsfs0"
#define DEVICE_MTU 65520 /* pasta's largest */

/* In an Ethernet frame. */
#define TYPE_OFFSET 12
#define IPV4_DESTINATION_OFFSET 30
#define IPV6_DESTINATION_OFFSET 38

/* A LAN's IPv6 addresses are public ones, and its subnet has this size. */
#define IPV6_SUBNET_BITS 64U

typedef struct {
    struct nlmsghdr header;
    char body[128];
} Request;

static void append(Request *request, const void *data, size_t size)
{
    memcpy(request->body + (request->header.nlmsg_len - NLMSG_HDRLEN), data, size);
    request->header.nlmsg_len += NLMSG_ALIGN(size);
}

static void append_attribute(Request *request, unsigned short type, const void *data, guint8 size)
{
    append(request, &(struct rtattr){RTA_LENGTH(size), type}, sizeof(struct rtattr));
    append(request, data, size);
}

/* What exists already counts as made. */
static bool create(const Fence *fence, Request *request)
{
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } answer;

    request->header.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | NLM_F_CREATE;
    if (send(fence->routes, request, request->header.nlmsg_len, 0) < 0 ||
        recv(fence->routes, &answer, sizeof answer, 0) < 0)
        return false;
    errno = -answer.result.error;
    return errno == 0 || errno == EEXIST;
}

static bool add_address(const Fence *fence, guint8 family, const char *text)
{
    Request request = {.header = {.nlmsg_len = NLMSG_HDRLEN, .nlmsg_type = RTM_NEWADDR}};
    guint8 size = address_size(family);
    struct ifaddrmsg address = {family, (guint8)(size * 8), IFA_F_NODAD, RT_SCOPE_UNIVERSE,
                                fence->index};
    struct in6_addr bytes;

    inet_pton(family, text, &bytes);
    append(&request, &address, sizeof address);
    append_attribute(&request, IFA_LOCAL, &bytes, size);
    return create(fence, &request);
}

static bool add_route(const Fence *fence, const AddressRange *range)
{
    Request request = {.header = {.nlmsg_len = NLMSG_HDRLEN, .nlmsg_type = RTM_NEWROUTE}};
    int device = range->open ? fence->index : FENCE_LOOPBACK_INDEX;
    struct rtmsg route = {.rtm_family = range->family,
                          .rtm_dst_len = range->bits,
                          .rtm_table = range->open ? RT_TABLE_MAIN : RT_TABLE_LOCAL,
                          .rtm_protocol = RTPROT_BOOT,
                          .rtm_scope = range->open ? RT_SCOPE_LINK : RT_SCOPE_HOST,
                          .rtm_type = range->open ? RTN_UNICAST : RTN_LOCAL};

    /* The local table comes first, and this would cover all. To have no route is as good. */
    if (!range->open && range->bits == 0)
        return true;
    append(&request, &route, sizeof route);
    append_attribute(&request, RTA_DST, range->bytes, address_size(range->family));
    append_attribute(&request, RTA_OIF, &device, sizeof device);
    return create(fence, &request);
}

static void add_step(GArray *program, guint16 code, guint32 value, unsigned skip_if_false)
{
    g_array_append_vals(program, &(struct sock_filter){code, 0, (guint8)skip_if_false, value}, 1);
}

/* Steps that pass or drop a frame for the range, and go on to the next range for any other. */
static void add_to_filter(GArray *program, const AddressRange *range)
{
    bool ipv6 = range->family == AF_INET6;
    unsigned destination = ipv6 ? IPV6_DESTINATION_OFFSET : IPV4_DESTINATION_OFFSET;
    unsigned words = (range->bits + 31) / 32;

    add_step(program, BPF_LD | BPF_H | BPF_ABS, TYPE_OFFSET, 0);
    add_step(program, BPF_JMP | BPF_JEQ, ipv6 ? ETH_P_IPV6 : ETH_P_IP, 3 * words + 1);
    for (unsigned i = 0; i < words; i++) {
        guint32 mask = G_MAXUINT32 << (32 - MIN(32, range->bits - 32 * i));
        guint32 word;

        memcpy(&word, range->bytes + i * sizeof word, sizeof word);
        add_step(program, BPF_LD | BPF_W | BPF_ABS, destination + 4 * i, 0);
        add_step(program, BPF_ALU | BPF_AND, mask, 0);
        add_step(program, BPF_JMP | BPF_JEQ, ntohl(word) & mask, 3 * (words - 1 - i) + 1);
    }
    add_step(program, BPF_RET, range->open ? G_MAXUINT32 : 0, 0);
}

static bool enforce(const Fence *fence, const GArray *ranges, GError **error)
{
    g_autoptr(GArray) program = g_array_new(FALSE, FALSE, sizeof(struct sock_filter));
    bool routed = true;

    for (guint i = 0; i < ranges->len; i++)
        add_to_filter(program, &g_array_index(ranges, AddressRange, i));
    add_step(program, BPF_RET, 0, 0);

    struct sock_fprog filter = {(guint16)MIN(program->len, G_MAXUINT16), (void *)program->data};
    if (ioctl(fence->tap, TUNATTACHFILTER, &filter) < 0)
        return text_fail_errno(error, "close %u ranges of addresses", ranges->len);
    for (guint i = 0; routed && i < ranges->len; i++)
        routed = add_route(fence, &g_array_index(ranges, AddressRange, i));
    return routed || text_fail_errno(error, "add a route to the sandbox");
}

/* Appends the address to `own`, unless it is link-local. */
static void take_address(Fence *fence, const struct ifaddrs *entry, GArray *own)
{
    const struct sockaddr_in *ipv4 = (void *)entry->ifa_addr;
    const struct sockaddr_in6 *ipv6 = (void *)entry->ifa_addr;
    AddressRange range = {.family =
                              entry->ifa_addr ? (guint8)entry->ifa_addr->sa_family : AF_UNSPEC};

    if (range.family == AF_INET) {
        memcpy(range.bytes, &ipv4->sin_addr, sizeof ipv4->sin_addr);
        range.bits = 32;
    } else if (range.family != AF_INET6 || IN6_IS_ADDR_LOOPBACK(&ipv6->sin6_addr)) {
        return;
    } else if (IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr)) {
        g_strlcpy(fence->link_local_device, entry->ifa_name, IF_NAMESIZE);
        return;
    } else {
        memcpy(range.bytes, &ipv6->sin6_addr, sizeof ipv6->sin6_addr);
        range.bits = fence->lan ? 128 : IPV6_SUBNET_BITS;
    }
    g_array_append_val(own, range);
}

/* Of AddressRange. */
static GArray *read_own_addresses(Fence *fence, GError **error)
{
    struct ifaddrs *list;

    if (getifaddrs(&list) < 0) {
        text_fail_errno(error, "list this machine's addresses");
        return NULL;
    }

    GArray *own = g_array_new(FALSE, FALSE, sizeof(AddressRange));
    fence->link_local_device[0] = '\0';
    for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
        take_address(fence, entry, own);
    freeifaddrs(list);
    return own;
}

bool fence_update(Fence *fence, GError **error)
{
    char notice;

    while (recv(fence->changes, &notice, 1, MSG_DONTWAIT) > 0 || errno == ENOBUFS)
        continue;

    g_autoptr(GArray) own = read_own_addresses(fence, error);
    g_autoptr(GArray) ranges = own ? address_ranges(own, fence->lan, fence->ipv6) : NULL;
    return ranges && enforce(fence, ranges, error);
}

/* A persistent device goes with the namespace, in the background; closing another takes long. */
static bool make_device(Fence *fence)
{
    struct ifreq tap = {.ifr_name = DEVICE, .ifr_flags = IFF_TAP | IFF_NO_PI};
    struct ifreq size = {.ifr_name = DEVICE, .ifr_mtu = DEVICE_MTU};
    struct ifreq state = {.ifr_name = DEVICE, .ifr_flags = IFF_UP | IFF_NOARP};
    struct ifreq index = {.ifr_name = DEVICE};
    /* The kernel's own greetings would start pasta. */
    const struct sock_fprog drop_all = {1, &(struct sock_filter){.code = BPF_RET}};

    if (ioctl(fence->tap, TUNSETIFF, &tap) < 0 || ioctl(fence->tap, TUNSETPERSIST, 1L) < 0 ||
        ioctl(fence->tap, TUNATTACHFILTER, &drop_all) < 0 ||
        ioctl(fence->routes, SIOCSIFMTU, &size) < 0 ||
        ioctl(fence->routes, SIOCGIFINDEX, &index) < 0)
        return false;
    fence->index = index.ifr_ifindex;
    return ioctl(fence->routes, SIOCSIFFLAGS, &state) == 0 &&
           add_address(fence, AF_INET, FENCE_IPV4);
}

bool fence_build(Fence *fence, GError **error)
{
    const struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                       .nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};

    fence->changes = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fence->changes < 0 || bind(fence->changes, (const void *)&groups, sizeof groups) < 0)
        return text_fail_errno(error, "watch this machine's addresses");
    if (!make_device(fence))
        return text_fail_errno(error, "make the sandbox's network device");

    g_autoptr(GArray) own = read_own_addresses(fence, error);
    for (guint i = 0; own && *fence->link_local_device && !fence->ipv6 && i < own->len; i++)
        if (g_array_index(own, AddressRange, i).family == AF_INET6)
            fence->ipv6 = add_address(fence, AF_INET6, FENCE_IPV6);
    return own && fence_update(fence, error);
}

void fence_shut(Fence *fence)
{
    ioctl(fence->routes, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = DEVICE});
    fence_clear(fence);
}

void fence_clear(Fence *fence)
{
    fd_clear(&fence->tap);
    fd_clear(&fence->routes);
    fd_clear(&fence->changes);
}

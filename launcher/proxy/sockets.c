#include "launcher/proxy/sockets.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

/* The ports of the sockets in one of `states` that have at least `queued` bytes to send. */
static GArray *list(Side side, guint32 states, guint32 queued)
{
    static Fd channels[] = {[SIDE_HOST] = -1, [SIDE_INSIDE] = -1};
    GArray *ports = g_array_new(FALSE, FALSE, sizeof(guint16));
    struct nlmsghdr answer[512];
    const struct {
        struct nlmsghdr header;
        struct inet_diag_req body;
    } request = {{sizeof request, TCPDIAG_GETSOCK, NLM_F_REQUEST | NLM_F_DUMP, 0, 0},
                 {.idiag_states = states}};

    if (channels[side] < 0)
        channels[side] = side_socket(side, AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);
    if (send(channels[side], &request, sizeof request, 0) < 0)
        return ports;
    for (ssize_t size; (size = recv(channels[side], answer, sizeof answer, 0)) > 0;) {
        for (struct nlmsghdr *part = answer; NLMSG_OK(part, size); part = NLMSG_NEXT(part, size)) {
            const struct inet_diag_msg *socket = NLMSG_DATA(part);

            if (part->nlmsg_type != TCPDIAG_GETSOCK)
                return ports;
            if (socket->idiag_wqueue >= queued)
                g_array_append_vals(ports, &(guint16){ntohs(socket->id.idiag_sport)}, 1);
        }
    }
    return ports;
}

GArray *sockets_listening(Side side)
{
    return list(side, 1U << TCP_LISTEN, 0);
}

bool sockets_has_port(const GArray *ports, guint16 port)
{
    for (guint i = 0; i < ports->len; i++)
        if (g_array_index(ports, guint16, i) == port)
            return true;
    return false;
}

bool sockets_are_sending(void)
{
    /* The end of the stream counts as one byte. */
    g_autoptr(GArray) ports =
        list(SIDE_INSIDE, 1U << TCP_FIN_WAIT1 | 1U << TCP_LAST_ACK | 1U << TCP_CLOSING, 2);

    return ports->len > 0;
}

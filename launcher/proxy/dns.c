#include "launcher/proxy/dns.h"

#include <arpa/inet.h>
#include <glib-unix.h>
#include <poll.h>
#include <stdio.h>

#include "launcher/proxy/dial.h"
#include "launcher/proxy/listener.h"
#include "policy/base/text.h"

#define DNS_PORT 53
#define ANSWER_MILLISECONDS 5000
#define THREAD_LIMIT 64
#define QUEUE_LIMIT 1024
#define MESSAGE_LIMIT 4096

/* In the third and fourth byte of a message. */
#define FLAG_RESPONSE 0x80
#define CODE_SERVER_FAILURE 2

typedef struct {
    int socket;
    struct msghdr header; /* of the query, which also addresses the answer */
    struct sockaddr_storage client;
    struct cmsghdr control[4];
    struct iovec data;
    guint8 message[MESSAGE_LIMIT];
} Query;

/* The host's resolver with the address that the client asked at, or else its first. */
static char *choose_resolver(GInetAddress *asked)
{
    g_autofree char *settings = NULL;
    char *chosen = NULL;

    g_file_get_contents("/etc/resolv.conf", &settings, NULL, NULL);
    g_auto(GStrv) lines = g_strsplit(settings ?: "", "\n", -1);
    for (char **line = lines; *line; line++) {
        char name[INET6_ADDRSTRLEN] = "";
        bool found = sscanf(*line, "nameserver %45[0-9a-fA-F.:]", name) == 1;
        g_autoptr(GInetAddress) address = found ? g_inet_address_new_from_string(name) : NULL;

        if (address && (!chosen || g_inet_address_equal(address, asked))) {
            g_free(chosen);
            chosen = g_strdup(name);
        }
    }
    return chosen ?: g_strdup("127.0.0.1");
}

static void serve_stream(int client)
{
    struct sockaddr_storage own = {0};
    socklen_t size = sizeof own;

    if (getsockname(client, (void *)&own, &size) < 0)
        return;

    g_autoptr(GSocketAddress) asked = g_socket_address_new_from_native(&own, size);
    g_autofree char *resolver = choose_resolver(g_inet_socket_address_get_address((void *)asked));
    dial_and_relay(client, SIDE_HOST, (const char *[]){resolver, NULL}, DNS_PORT);
}

static GInetAddress *asked_address(const Query *query)
{
    const guint8 *info = CMSG_DATA(query->control);
    bool ipv4 = query->client.ss_family == AF_INET;

    return g_inet_address_new_from_bytes(info + (ipv4 ? offsetof(struct in_pktinfo, ipi_addr) : 0),
                                         query->client.ss_family);
}

static void answer(void *data, G_GNUC_UNUSED void *unused)
{
    g_autofree Query *query = data;
    g_autoptr(GInetAddress) asked = asked_address(query);
    g_autofree char *name = choose_resolver(asked);
    g_autoptr(GSocketAddress) resolver = g_inet_socket_address_new_from_string(name, DNS_PORT);
    g_autoptr(GSocket) socket = g_socket_new(g_socket_address_get_family(resolver),
                                             G_SOCKET_TYPE_DATAGRAM, G_SOCKET_PROTOCOL_UDP, NULL);
    struct pollfd server = {socket ? g_socket_get_fd(socket) : -1, POLLIN, 0};
    ssize_t size = -1;

    if (socket && g_socket_connect(socket, resolver, NULL, NULL) &&
        send(server.fd, query->message, query->data.iov_len, 0) >= 0 &&
        poll(&server, 1, ANSWER_MILLISECONDS) > 0)
        size = recv(server.fd, query->message, MESSAGE_LIMIT, 0);
    if (size >= 0) {
        query->data.iov_len = size;
    } else {
        /* Offline, a client is to fail at once. */
        query->message[2] |= FLAG_RESPONSE;
        query->message[3] = CODE_SERVER_FAILURE;
    }
    sendmsg(query->socket, &query->header, MSG_DONTWAIT);
}

static gboolean take_query(int socket, G_GNUC_UNUSED GIOCondition condition, void *pool)
{
    g_autofree Query *query = g_new0(Query, 1);

    query->socket = socket;
    query->data = (struct iovec){query->message, MESSAGE_LIMIT};
    query->header = (struct msghdr){.msg_name = &query->client,
                                    .msg_namelen = sizeof query->client,
                                    .msg_iov = &query->data,
                                    .msg_iovlen = 1,
                                    .msg_control = query->control,
                                    .msg_controllen = sizeof query->control};

    ssize_t size = recvmsg(socket, &query->header, MSG_DONTWAIT);
    query->data.iov_len = size;
    if (size > 0 && g_thread_pool_unprocessed(pool) < QUEUE_LIMIT)
        g_thread_pool_push(pool, g_steal_pointer(&query), NULL);
    return G_SOURCE_CONTINUE;
}

static bool enable(int socket, int level, int option)
{
    return setsockopt(socket, level, option, &(int){1}, sizeof(int)) == 0;
}

static bool listen_for_datagrams(GThreadPool *pool)
{
    const struct sockaddr_in any = {.sin_family = AF_INET, .sin_port = htons(DNS_PORT)};
    const struct sockaddr_in6 any6 = {.sin6_family = AF_INET6, .sin6_port = htons(DNS_PORT)};
    Fd ipv4 = side_socket(SIDE_INSIDE, AF_INET, SOCK_DGRAM, 0);
    Fd ipv6 = side_socket(SIDE_INSIDE, AF_INET6, SOCK_DGRAM, 0);

    /* IPv6 may be off. */
    if (enable(ipv6, IPPROTO_IPV6, IPV6_V6ONLY) && enable(ipv6, IPPROTO_IPV6, IPV6_FREEBIND) &&
        enable(ipv6, IPPROTO_IPV6, IPV6_RECVPKTINFO) &&
        bind(ipv6, (const void *)&any6, sizeof any6) == 0)
        g_unix_fd_add(ipv6, G_IO_IN, take_query, pool);
    return enable(ipv4, IPPROTO_IP, IP_PKTINFO) &&
           bind(ipv4, (const void *)&any, sizeof any) == 0 &&
           g_unix_fd_add(ipv4, G_IO_IN, take_query, pool);
}

bool dns_start(GError **error)
{
    const ListenerSpec spec = {SIDE_INSIDE, {"0.0.0.0", "::"}, DNS_PORT, 0, serve_stream};
    Listener *listener = listener_new(&spec, error);

    if (!listener)
        return false;
    listener_start(listener);
    return listen_for_datagrams(g_thread_pool_new(answer, NULL, THREAD_LIMIT, FALSE, NULL)) ||
           text_fail_errno(error, "listen for DNS queries");
}

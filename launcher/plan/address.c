#include "launcher/plan/address.h"

#include <arpa/inet.h>
#include <string.h>

static const char private_class[] = "private";

typedef struct {
    const char *prefix;
    guint8 bits;
    const char *class; /* NULL for public */
    unsigned ipv4_at;  /* if not 0, the class is that of the IPv4 address at this byte */
} Range;

/* In both tables the first match decides, and the last row matches everything. */
static const Range ipv4_ranges[] = {
    {"0.0.0.0", 8, "unspecified", 0}, /* Linux connects 0.0.0.0 to the loopback */
    {"10.0.0.0", 8, private_class, 0},
    {"100.64.0.0", 10, private_class, 0}, /* carrier-grade NAT; mesh VPNs and clouds use it too */
    {"127.0.0.0", 8, "loopback", 0},
    {"168.63.129.16", 32, private_class, 0}, /* Azure's platform services, at a public number */
    {"169.254.0.0", 16, "link-local", 0},
    {"172.16.0.0", 12, private_class, 0},
    {"192.0.0.0", 24, "reserved", 0}, /* protocol assignments */
    {"192.0.2.0", 24, "reserved", 0}, /* documentation */
    {"192.168.0.0", 16, private_class, 0},
    {"198.18.0.0", 15, private_class, 0}, /* benchmarking, and so test networks */
    {"198.51.100.0", 24, "reserved", 0},  /* documentation */
    {"203.0.113.0", 24, "reserved", 0},   /* documentation */
    {"224.0.0.0", 4, "multicast", 0},
    {"240.0.0.0", 4, "reserved", 0}, /* with the broadcast address */
    {"0.0.0.0", 0, NULL, 0},
};

/* IPv4-mapped addresses are missing because a Host spells them as IPv4. */
static const Range ipv6_ranges[] = {
    {"::", 128, "unspecified", 0},
    {"::1", 128, "loopback", 0},
    {"64:ff9b::", 96, NULL, 12}, /* NAT64, the way to IPv4 hosts on an IPv6-only network */
    {"64:ff9b:1::", 48, private_class, 0}, /* NAT64 with a layout that only the site knows */
    {"2001::", 23, "reserved", 0},         /* protocol assignments, Teredo among them */
    {"2001:db8::", 32, "reserved", 0},     /* documentation */
    {"2002::", 16, NULL, 2},               /* 6to4 */
    {"3fff::", 20, "reserved", 0},         /* documentation */
    {"2000::", 3, NULL, 0},                /* global unicast */
    {"fc00::", 7, private_class, 0},
    {"fe80::", 10, "link-local", 0},
    {"fec0::", 10, private_class, 0}, /* the former site-local range */
    {"ff00::", 8, "multicast", 0},
    {"::", 0, "reserved", 0}, /* with the IPv4-compatible and IPv4-translated forms */
};

static bool contains(const Range *range, int family, const guint8 *address)
{
    guint8 prefix[sizeof(struct in6_addr)] = {0};

    inet_pton(family, range->prefix, prefix);
    for (unsigned bit = 0; bit < range->bits; bit++) {
        if ((address[bit / 8] ^ prefix[bit / 8]) & (0x80U >> (bit % 8)))
            return false;
    }
    return true;
}

static const Range *range_of(int family, const guint8 *address)
{
    const Range *range = family == AF_INET ? ipv4_ranges : ipv6_ranges;

    while (!contains(range, family, address))
        range++;
    return range;
}

const char *address_class(const Host *address)
{
    guint8 bytes[sizeof(struct in6_addr)] = {0};

    if (inet_pton(AF_INET, address->name, bytes) == 1)
        return range_of(AF_INET, bytes)->class;
    if (inet_pton(AF_INET6, address->name, bytes) != 1)
        return "unknown";

    const Range *range = range_of(AF_INET6, bytes);
    return range->ipv4_at ? range_of(AF_INET, bytes + range->ipv4_at)->class : range->class;
}

const char *address_refusal(const GArray *patterns, const Host *address)
{
    return host_is_listed(patterns, address) ? NULL : address_class(address);
}

guint8 address_size(int family)
{
    return family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static bool is_open(const Range *row, bool lan)
{
    return !row->class || (lan && row->class == private_class);
}

static AddressRange from_row(const Range *row, guint8 family, bool lan)
{
    AddressRange range = {.family = family, .bits = row->bits, .open = is_open(row, lan)};

    inet_pton(family, row->prefix, range.bytes);
    return range;
}

/* What is closed among the IPv4 ranges is closed inside such an IPv6 address too. */
static void add_embedded(GArray *ranges, const Range *row)
{
    for (guint i = 0, count = ranges->len; i < count; i++) {
        const AddressRange *ipv4 = &g_array_index(ranges, AddressRange, i);
        AddressRange range = from_row(row, AF_INET6, false);

        if (ipv4->family != AF_INET || ipv4->open)
            continue;
        memcpy(range.bytes + row->ipv4_at, ipv4->bytes, address_size(AF_INET));
        range.bits += ipv4->bits;
        range.open = false;
        g_array_append_val(ranges, range);
    }
}

static void add_family(GArray *ranges, guint8 family, const GArray *own, bool lan)
{
    const Range *rows = family == AF_INET ? ipv4_ranges : ipv6_ranges;
    size_t count = family == AF_INET ? G_N_ELEMENTS(ipv4_ranges) : G_N_ELEMENTS(ipv6_ranges);

    for (guint i = 0; i < own->len; i++) {
        const AddressRange *range = &g_array_index(own, AddressRange, i);

        if (range->family == family && is_open(range_of(family, range->bytes), lan))
            g_array_append_val(ranges, *range);
    }
    for (size_t i = 0; i < count; i++) {
        AddressRange range = from_row(&rows[i], family, lan);

        if (rows[i].ipv4_at)
            add_embedded(ranges, &rows[i]);
        g_array_append_val(ranges, range);
    }
}

GArray *address_ranges(const GArray *own, bool lan, bool with_ipv6)
{
    GArray *ranges = g_array_new(FALSE, FALSE, sizeof(AddressRange));

    add_family(ranges, AF_INET, own, lan);
    if (with_ipv6)
        add_family(ranges, AF_INET6, own, lan);
    return ranges;
}

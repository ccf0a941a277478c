/* No address here is ever connected to. */
#include "launcher/plan/address.h"
#include "tests/unit/net/common.h"

static void expect_class(const char *class, const char *addresses)
{
    g_auto(GStrv) texts = g_strsplit(addresses, " ", -1);

    for (char **text = texts; *text; text++) {
        Host address;

        assert_true(host_init(&address, *text, 443, NULL));
        expect_text(*text, address_class(&address), class);
    }
}

static void ipv4_ranges_hold_their_first_and_last(G_GNUC_UNUSED void **state)
{
    expect_class("unspecified", "0.0.0.0 0.255.255.255");
    expect_class("loopback", "127.0.0.0 127.255.255.255");
    expect_class("private", "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.0 "
                            "192.168.255.255 100.64.0.0 100.127.255.255 198.18.0.0 "
                            "198.19.255.255 168.63.129.16");
    expect_class("link-local", "169.254.0.0 169.254.255.255");
    expect_class("multicast", "224.0.0.0 239.255.255.255");
    expect_class("reserved", "192.0.0.192 192.0.2.1 198.51.100.1 203.0.113.1 240.0.0.0 "
                             "255.255.255.255");
}

static void their_neighbours_are_public(G_GNUC_UNUSED void **state)
{
    expect_class(NULL, "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 "
                       "128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 "
                       "192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 "
                       "2001:200:: 2600::1 2a00::1");
}

static void ipv6_ranges(G_GNUC_UNUSED void **state)
{
    expect_class("unspecified", "::");
    expect_class("loopback", "::1");
    expect_class("private", "fc00:: fdff::1 fec0::1 64:ff9b:1::1");
    expect_class("link-local", "fe80::1 febf::1");
    expect_class("multicast", "ff02::1");
    expect_class("reserved", "::2 100::1 2001::1 2001:db8::1 3fff::1 4000::1");
}

static void ipv4_inside_ipv6_keeps_its_class(G_GNUC_UNUSED void **state)
{
    expect_class("loopback", "::ffff:127.0.0.1 64:ff9b::127.0.0.1 2002:7f00:1::");
    expect_class("private", "::ffff:10.0.0.1 64:ff9b::a00:1 2002:c0a8:1::1");
    expect_class("link-local", "::ffff:169.254.0.1 64:ff9b::169.254.0.1");
    expect_class("unspecified", "::ffff:0.0.0.0");
    expect_class("reserved", "::127.0.0.1 ::ffff:0:127.0.0.1 ::11.0.0.1");
    expect_class(NULL, "::ffff:11.0.0.1 64:ff9b::11.0.0.1 2002:b00:1::");
}

static void only_the_address_itself_lifts_a_refusal(G_GNUC_UNUSED void **state)
{
    static const char *const rows[][2] = {
        {"10.0.0.1:443", NULL},       {"[::ffff:10.0.0.1]:80", NULL},
        {"10.0.0.1:22", "private"},   {"10.0.0.2:443", "private"},
        {"[fd00::1]:22", NULL},       {"[fd00::1]:443", "private"},
        {"127.0.0.1:80", "loopback"}, {"[64:ff9b::10.0.0.1]:443", "private"},
        {"11.0.0.1:22", NULL},        {"example.org:443", "unknown"},
    };
    g_autoptr(GArray) patterns = patterns_of("localhost *.example 10.0.0.1 [fd00::1]:22");

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        Host address = host_of(rows[i][0]);

        expect_text(rows[i][0], address_refusal(patterns, &address), rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ipv4_ranges_hold_their_first_and_last),
        cmocka_unit_test(their_neighbours_are_public),
        cmocka_unit_test(ipv6_ranges),
        cmocka_unit_test(ipv4_inside_ipv6_keeps_its_class),
        cmocka_unit_test(only_the_address_itself_lifts_a_refusal),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

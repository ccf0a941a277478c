/* Host names and addresses in one spelling, and the `allow-host` patterns that match them. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define HOST_NAME_LIMIT 253

typedef struct {
    /* Lower case, without trailing dot or brackets. An IPv4-mapped address is spelled as IPv4. */
    char name[HOST_NAME_LIMIT + 1];
    bool is_address;
    guint16 port; /* 0 when none was given */
} Host;

typedef struct {
    Host host;     /* port 0 stands for 80 and 443 */
    bool wildcard; /* every name below `host`, but not `host` itself */
} HostPattern;

/* A decimal number from 1 to 65535 and nothing else. */
bool host_parse_port(const char *text, guint16 *port, GError **error);

/* A name in ASCII, or an address without brackets. */
bool host_init(Host *host, const char *name, guint16 port, GError **error);

/* NAME, IPV4 or [IPV6], with an optional :PORT. Errors do not repeat the text. */
bool host_parse(const char *text, Host *host, GError **error);

/* What host_parse() reads. */
char *host_text(const Host *host);

/* Whether this is "localhost" or a name below it, which always mean the loopback. */
bool host_is_localhost(const Host *host);

/* The same, or one of the two addresses that it stands for. */
bool host_is_loopback(const Host *host);

/* As host_parse(), and also *.NAME, a name in Unicode, and an IPv6 address without brackets. */
bool host_pattern_parse(const char *text, HostPattern *pattern, GError **error);

/* Whether one of `patterns`, an array of HostPattern, matches the host and its port. */
bool host_is_listed(const GArray *patterns, const Host *host);

/* The option with the host as its value, for a shell. */
char *host_option(const char *option, const Host *host);

/* The option that lists the host. */
char *host_remedy(const Host *host);

/* Which addresses are on the public internet. Pure functions. */
#pragma once

#include "launcher/plan/host.h"

/* NULL for an address on the public internet; else "loopback", "private", "link-local", ... */
const char *address_class(const Host *address);

/* NULL if the address is public or is listed with its port; else its class. */
const char *address_refusal(const GArray *patterns, const Host *address);

typedef struct {
    guint8 family;
    guint8 bytes[16];
    guint8 bits;
    bool open;
} AddressRange;

/* In bytes. */
guint8 address_size(int family);

/*
 * Of AddressRange, where the first match decides: the public internet is open, and with `lan`
 * private networks are, but the ranges in `own` are not.
 */
GArray *address_ranges(const GArray *own, bool lan, bool with_ipv6);

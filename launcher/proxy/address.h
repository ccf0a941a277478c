/* Which addresses a listed name may lead to. Pure functions. */
#pragma once

#include "launcher/plan/host.h"

/* NULL for an address on the public internet; else "loopback", "private", "link-local", ... */
const char *address_class(const Host *address);

/* NULL if the address is public or is listed with its port; else its class. */
const char *address_refusal(const GArray *patterns, const Host *address);

/*
 * DNS for a host whose resolver has a closed address. The proxy answers on port 53 of all those
 * addresses, since the host may get another resolver at any time. It passes queries on unread.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

bool dns_start(GError **error);

/*
 * One connection to the HTTP proxy: a single request, which is judged, and its tunnel or answer.
 * So WebSockets need CONNECT. A request goes by its URL alone, whatever its Host field says.
 */
#pragma once

#include "launcher/proxy/upstream.h"

typedef struct {
    _Atomic(GArray *) patterns; /* of HostPattern; replaced, not changed, while connections run */
    Upstreams *upstreams;
} ConnectionConfig;

/* Returns when the connection is over. Any number of threads may be in it. */
void connection_serve(const ConnectionConfig *config, int fd);

/* One connection to the HTTP proxy: a single request, which is judged, and its tunnel or answer. */
#pragma once

#include "fs/record/journal.h"
#include "launcher/proxy/upstream.h"

typedef struct {
    _Atomic(GArray *) patterns; /* of HostPattern; replaced, not changed, while connections run */
    Upstreams *upstreams;
    Journal *journal; /* or NULL */
} ConnectionConfig;

/* Returns when the connection is over. Any number of threads may be in it. */
void connection_serve(const ConnectionConfig *config, int fd);

/* Completes and frees the journal. Connections may still run; their refusals go unrecorded. */
void connection_close_journal(ConnectionConfig *config);

/* One connection to the HTTP proxy: a single request, which is judged, and its tunnel or answer. */
#pragma once

#include "fs/record/journal.h"
#include "launcher/net/proxy/upstream.h"

typedef struct {
    GArray *patterns; /* of HostPattern */
    Upstreams *upstreams;
    Journal *journal; /* or NULL */
} SessionConfig;

/* Returns when the connection is over. Any number of threads may be in it. */
void session_serve(const SessionConfig *config, int client);

/* Completes and frees the journal. Sessions may still run; their refusals go unrecorded. */
void session_close_journal(SessionConfig *config);

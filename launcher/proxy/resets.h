/* Watching the TCP resets that answer the sandbox's attempts to connect. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Has the main loop record connections to closed addresses. It takes capabilities to begin. */
bool resets_watch(GError **error);

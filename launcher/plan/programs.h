/* Where wsfs's own programs are. */
#pragma once

#include <glib.h>

/* The path of wsfs-proxy, which is found from wsfs's own and never through PATH. */
char *programs_find_proxy(GError **error);

/* Every path that a later start of wsfs may run: wsfs as it was called, and the proxy's places. */
GStrv programs_paths(void);

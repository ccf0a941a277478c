/* What the kernel knows of either side's TCP sockets. */
#pragma once

#include "launcher/proxy/side.h"

/* Of guint16: the ports on which something listens. A port can occur twice. */
GArray *sockets_listening(Side side);

bool sockets_has_port(const GArray *ports, guint16 port);

/* Whether a socket that was closed inside has data that has not been taken yet. */
bool sockets_are_sending(void);

/* The sandbox's ports on the host's loopback. */
#pragma once

#include "launcher/plan/net.h"

/* For the whole run. */
bool publish_port(PortPair ports, GError **error);

/* Has the main loop publish any other port for as long as a server inside listens on it. */
void publish_automatically(guint seed);

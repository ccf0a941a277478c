/* Ports of the host, or of a private host, which the proxy stands in for inside. */
#pragma once

#include "launcher/plan/host.h"

/* Takes the port inside. Nothing passes before forward_commit(). */
bool forward_prepare(const Host *target, GError **error);

/* Runs the main loop for up to `milliseconds` while names are resolved. The rest follow later. */
void forward_commit(guint milliseconds);
void forward_cancel(void);

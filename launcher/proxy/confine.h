/* What the proxy gives up once it listens. */
#pragma once

#include "policy/base/text.h"

/*
 * The calling thread and those that it starts have no capabilities and, where the kernel has
 * Landlock, can neither change nor execute a file. The process cannot be traced.
 */
bool confine_thread(GError **error);

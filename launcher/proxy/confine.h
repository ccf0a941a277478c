/* What the proxy gives up before it serves. */
#pragma once

#include "policy/base/text.h"

/*
 * The calling thread and those that it starts have no capabilities, and cannot start a program or
 * make a Unix socket. They change no file and, where the kernel has Landlock, read only system
 * settings and libraries. The process cannot be traced.
 */
bool confine_thread(GError **error);

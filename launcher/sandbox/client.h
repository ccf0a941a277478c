/* wsfs inside a sandbox, where it only asks its supervisor. */
#pragma once

#include "launcher/sandbox/request.h"

/*
 * Sends the request, passes the handler's output on to stdout and stderr, and returns its exit
 * status, or -1. The handler reads what `input` gives; nothing for -1. SIGPIPE stays ignored.
 */
int client_ask(const Request *request, int input, GError **error);

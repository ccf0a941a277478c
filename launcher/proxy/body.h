/* Passing the body of a request or a response, and nothing after it. */
#pragma once

#include "launcher/proxy/http.h"

/*
 * Chunks are framed afresh, or with `unchunk` not at all. 0 or a negative errno: -EPROTO for a
 * malformed chunk or trailer, and else as in stream.h.
 */
int body_pass(int from, int to, const HttpMessage *message, bool unchunk);

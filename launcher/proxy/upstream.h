/* The proxies that the caller's own environment names. */
#pragma once

#include "launcher/proxy/http.h"
#include "policy/base/fd.h"

typedef struct Upstreams Upstreams;
typedef struct Upstream Upstream;

/* Reads http_proxy, https_proxy, all_proxy and no_proxy. No error shows a password. */
Upstreams *upstreams_new(char **environment, GError **error);
void upstreams_free(Upstreams *upstreams);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Upstreams, upstreams_free)

/* The proxy for this request, or NULL to connect directly. */
const Upstream *upstreams_choose(const Upstreams *upstreams, const HttpRequest *request);

/*
 * A connection that is ready for the request. *proxy_fields is set as http_request_head() needs it,
 * and lives as long as `upstream`.
 */
Fd upstream_connect(const Upstream *upstream, const HttpRequest *request, const char **proxy_fields,
                    GError **error);

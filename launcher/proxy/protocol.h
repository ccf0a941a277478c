/*
 * How wsfs starts wsfs-proxy. The arguments are pairs of a word and a value: "proxy PORT",
 * "allow-host PATTERN", "forward PORT", "publish PORT" and "journal FD".
 *
 * The proxy's stdin and stderr are one socket to wsfs. It writes PROTOCOL_READY there once it
 * listens, or else the reason why not. Later wsfs may send one more pattern, ended by a NUL, which
 * PROTOCOL_READY confirms. When wsfs shuts the socket down, the proxy delivers what is on its way,
 * and exits.
 */
#pragma once

#define PROTOCOL_READY '\0'

enum {
    PROTOCOL_USERNS_FD = 3,
    PROTOCOL_NETNS_FD,
    PROTOCOL_JOURNAL_FD,
};

/*
 * What wsfs and wsfs-proxy say to each other. The proxy's arguments are pairs of a word and a
 * value:
 *
 *   network MODE       host, none or connected
 *   proxy PORT         the HTTP proxy
 *   publish HOST:PORT  two port numbers
 *   seed NUMBER        chooses the host's port where the sandbox's number is taken
 *
 * Its stdin and stderr are one socket to wsfs, on which each text ends with a NUL. The proxy
 * answers its start and each order: with an empty text, or with the reason for a failure. The
 * orders are:
 *
 *   allow-host PATTERN, forward HOST:PORT   prepare a grant
 *   commit MILLISECONDS                     put those in force; wait that long for names to resolve
 *   cancel -                                drop them
 *
 * When wsfs shuts the socket down, the proxy delivers what is on its way, and exits.
 */
#pragma once

enum {
    PROTOCOL_USERNS_FD = 3,
    PROTOCOL_NETNS_FD,
    PROTOCOL_JOURNAL_FD,
    PROTOCOL_PORTS_FD, /* see ports.h */
};

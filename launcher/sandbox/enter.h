/*
 * The inside of `wsfs enter`. Init forks the entering command itself, so it has the very same
 * namespaces, filter and Landlock domain, and can signal and debug the rest of the sandbox.
 */
#pragma once

#include "launcher/plan/plan.h"

/*
 * MESSAGE_ENTER has this value, and four descriptors: the standard streams, and a file with a
 * GVariant of ENTER_REQUEST: directory, variables to set, and arguments (none for the shell). If
 * stdin and stdout are terminals, the command gets a new one in their place.
 */
#define ENTER_PROTOCOL 1
#define ENTER_REQUEST "(^ay^aay^aay)"
#define ENTER_REQUEST_TYPE "(ayaayaay)"

/* Accepts a connection on the socket, and leaves it to a new process. */
void enter_accept(const Plan *plan, int enter_socket);

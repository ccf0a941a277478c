/* Connections that were refused, for `wsfs log`. */
#pragma once

#include "launcher/plan/host.h"

/* Between these two, refusals go to the run's journal. */
void refusals_open(int journal_fd);
void refusals_close(void);

/* From any thread. */
void refusals_add(const char *subject, const char *reason, const char *remedy);

/* For a connection to a closed address. Where the host has no server either, it is no refusal. */
void refusals_add_closed(const Host *target);

/*
 * The default network. pasta turns the packets that pass the fence into connections of the host's.
 * It starts with the first of them, so a run that stays offline does not pay for it.
 */
#pragma once

#include <poll.h>

#include "launcher/sandbox/channel.h"

#define UPLINK_POLLS 2

typedef struct Uplink Uplink;

/* Takes the descriptors of a MESSAGE_UPLINK. No program in `checkout` counts as pasta. */
Uplink *uplink_new(Message *message, bool lan, const char *checkout, GError **error);

/* What to wait for, and what to do after the wait. `uplink` may be NULL. */
void uplink_watch(const Uplink *uplink, struct pollfd polls[UPLINK_POLLS]);
void uplink_tend(Uplink *uplink, const struct pollfd polls[UPLINK_POLLS]);

/* Starts pasta and lets it end, for `wsfs doctor`. Returns its path, or NULL. */
const char *uplink_try(Uplink *uplink, GError **error);

void uplink_free(Uplink *uplink);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Uplink, uplink_free)

/*
 * A git config is held by key. The store has the text as the run last wrote it, and the table the
 * host's text of that moment. The keys in which the two differ are the held ones, and the view
 * shows the host's present file with them applied. A key that is held never follows the others to
 * the host, whatever a later run may write. All but the first two functions need the table's lock.
 */
#pragma once

#include "fs/call.h"

/* Whether the host could be given any key of the config that the call writes. */
bool hold_config_may_reach_host(const Call *call);

/*
 * The text that the run has written, with the keys that it could not see: those that the view keeps
 * from it, and what others have changed since it read `base`. With NULL it has read the present
 * one.
 */
GBytes *hold_config_complete(const Call *call, GBytes *base, GBytes *written);

/* Brings what the host has changed into the store's text. */
int hold_config_catch_up(const Held *held, const HeldEntry *entry);

/*
 * The store's text has been changed from `before`. Returns the host's text with the changed keys
 * that the policy allows; NULL if the host is to stay as it is.
 */
char *hold_config_choose(Call *call, const char *before);

/* The host has been given that text. */
int hold_config_note_host(const Held *held, const char *path, const char *text);

/* Whether nothing is left to hold at the call's path. */
bool hold_config_is_empty(const Call *call);

/* Passwords and tokens, as people keep them in git's config. */
#pragma once

#include <glib.h>

/* Any text, with "LOGIN@" taken out of each URL whose login has a password or may be a token. */
char *git_text_without_logins(const char *text);

/* A config without these logins, and without the settings whose value is a secret. */
char *git_config_without_secrets(const char *text);

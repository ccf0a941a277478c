/*
 * The caller's user and group inside. sssd, nscd and LDAP are reached through sockets that the
 * sandbox lacks, so an entry that only they know is looked up outside and added to the files.
 */
#pragma once

/* The whole file with the caller's entry added, or NULL when the host's file has one. */
char *account_passwd(const char *home);
char *account_group(void);

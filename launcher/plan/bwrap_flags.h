/* A bubblewrap command line, read into what it asks for. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    BWRAP_RO,
    BWRAP_RW,
    BWRAP_DEVICES, /* as BWRAP_RW, and devices work */
    BWRAP_MASK,    /* nothing of the host's */
    BWRAP_DIR,
    BWRAP_SYMLINK,
} BwrapKind;

typedef struct {
    BwrapKind kind;
    char *flag;   /* with its values, for messages */
    char *path;   /* absolute */
    char *real;   /* where the host has that */
    char *target; /* of a BWRAP_SYMLINK */
} BwrapMount;

typedef struct {
    GPtrArray *mounts;  /* of BwrapMount, in order, without those that a later one covers */
    GStrv environment;  /* what bubblewrap would give the command */
    GPtrArray *filters; /* of GBytes: seccomp programs */
    char *directory;    /* or NULL */
    char *argv0;        /* or NULL */
    GStrv command;
    bool unshare_net;
    bool unshare_cgroup;
    bool disable_userns;
    bool die_with_parent;
    bool new_session;
} Bwrap;

/* Reads and closes the descriptors that flags name. An error names the flag. */
Bwrap *bwrap_parse(char *const *words, GError **error);
void bwrap_free(Bwrap *bwrap);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bwrap, bwrap_free)

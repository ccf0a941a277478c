/* The command line of a subcommand. */
#pragma once

#include "policy/rules/rule.h"

typedef struct {
    const char *name;          /* "run" */
    const char *arguments;     /* "[--] [COMMAND...]" */
    const char *summary;       /* for --help */
    bool takes_workspace;      /* -C and -w */
    bool takes_rules;          /* --policy, --profile and an option for each verb */
    bool takes_json;           /* --json */
    bool takes_command;        /* the first argument ends the options */
    const GOptionEntry *extra; /* the subcommand's own, or NULL */
} OptionsSpec;

typedef struct {
    char *directory; /* -C, or NULL */
    char *workspace; /* -w, or NULL */
    char *profile;
    GStrv policy_files;
    GPtrArray *rules; /* of Rule, in the order given */
    gboolean json;
    GStrv arguments; /* what is left, without a "--" that ended the options; never NULL */
} Options;

/* Values keep their bytes in any locale. --help prints and exits with 0. */
Options *options_parse(const OptionsSpec *spec, int argc, char **argv, GError **error);
void options_free(Options *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Options, options_free)

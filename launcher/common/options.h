/* The command line of a subcommand. */
#pragma once

#include "launcher/plan/plan.h"

/* An option that is one subcommand's own. */
typedef struct {
    const char *name;
    char letter;       /* or 0 */
    const char *value; /* what --help calls it; NULL for a flag */
    const char *help;
} OwnOption;

#define VERB_BIT(verb) ((guint64)1 << (verb))
#define OWN_OPTIONS_MAX 8

typedef enum {
    TAKES_DIRECTORY = 1 << 0, /* -C */
    TAKES_WORKSPACE = 1 << 1, /* -C and -w */
    TAKES_RULES = 1 << 2,     /* --policy, --profile and an option for each verb */
    TAKES_JSON = 1 << 3,      /* --json */
    TAKES_ONE = 1 << 4,       /* exactly one argument, for which -w can stand */
    TAKES_MANY = 1 << 5,      /* any number of them; with neither, none */
    TAKES_COMMAND = 1 << 6,   /* any number, and the first ends the options */
    TAKES_WORDS = 1 << 7,     /* all as they are, but for a first --help */
} Takes;

typedef struct {
    const char *name;      /* "run" */
    const char *arguments; /* "[--] [COMMAND...]" */
    const char *summary;   /* for its --help */
    unsigned takes;        /* of Takes */
    guint64 verbs;         /* of VERB_BIT(): without TAKES_RULES, the verbs that are options */
    OwnOption own[OWN_OPTIONS_MAX];
} OptionsSpec;

typedef struct {
    const OptionsSpec *spec;
    PlanRequest request;
    gboolean json;
    GStrv arguments; /* what is left, without a "--" that ended the options; never NULL */
    gboolean flags[OWN_OPTIONS_MAX];
    char *values[OWN_OPTIONS_MAX];
} Options;

/* Values keep their bytes in any locale. --help prints and exits with 0. */
Options *options_parse(const OptionsSpec *spec, int argc, char **argv, GError **error);
void options_free(Options *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Options, options_free)

/* One of the subcommand's own options, by name: whether the flag was given; the value, or NULL. */
bool options_flag(const Options *options, const char *name);
const char *options_value(const Options *options, const char *name);

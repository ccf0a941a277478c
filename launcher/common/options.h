/* The command line of a subcommand, and its --help. The reference and completions are made of that.
 */
#pragma once

#include "launcher/plan/plan.h"

/* An option that is one subcommand's own. */
typedef struct {
    const char *name;
    char letter;       /* or 0 */
    const char *value; /* what --help calls it, which decides what is completed; NULL for a flag */
    const char *help;
} OwnOption;

#define OWN_OPTIONS_MAX 8

/* Sets of the verbs of a rule file, each of which is also an option. */
#define VERB_BIT(verb) ((guint64)1 << (verb))
#define VERBS_OF_SETTINGS (VERB_BIT(RULE_LINKS) | VERB_BIT(RULE_WORKTREE_DIR))
#define VERBS_OF_NEW (~VERBS_OF_SETTINGS)
#define VERBS_OF_RUN (VERBS_OF_NEW & ~(VERB_BIT(RULE_COPY) | VERB_BIT(RULE_SETUP)))

typedef enum {
    TAKES_DIRECTORY = 1 << 0,    /* -C */
    TAKES_WORKSPACE = 1 << 1,    /* -C and -w */
    TAKES_NAME = 1 << 2,         /* without -w, the first argument stands for it */
    TAKES_NAME_OR_PATH = 1 << 3, /* the same, if a workspace has that name and no file does */
    NEEDS_NAME = 1 << 4,         /* the current directory does not choose the workspace */
    TAKES_POLICY = 1 << 5,       /* --policy */
    TAKES_PROFILE = 1 << 6,      /* --profile */
    TAKES_JSON = 1 << 7,         /* --json */
    TAKES_ONE = 1 << 8,          /* exactly one argument, not counting such a name */
    TAKES_MANY = 1 << 9,         /* any number of them; with neither, none */
    TAKES_COMMAND = 1 << 10,     /* any number, and the first ends the options */
    TAKES_WORDS = 1 << 11,       /* all as they are, but for a first --help */
} Takes;

typedef struct {
    const char *name;      /* "run" */
    const char *arguments; /* "[--] [COMMAND...]", or NULL */
    const char *summary;   /* its line in `wsfs --help`, with no full stop */
    const char *details;   /* what its own --help adds, or NULL; an example is indented */
    unsigned takes;        /* of Takes */
    guint64 verbs;         /* those that are its options */
    guint64 idle_verbs;    /* those among them that --help leaves out, as they do nothing */
    OwnOption own[OWN_OPTIONS_MAX];
} OptionsSpec;

typedef struct {
    const OptionsSpec *spec;
    PlanRequest request;
    gboolean help; /* then nothing else has been checked */
    gboolean json;
    GStrv arguments; /* what is left, without a "--" that ended the options; never NULL */
    gboolean flags[OWN_OPTIONS_MAX];
    char *values[OWN_OPTIONS_MAX];
} Options;

/* Values keep their bytes in any locale. */
Options *options_parse(const OptionsSpec *spec, char **argv, GError **error);
void options_free(Options *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Options, options_free)

/* One of the subcommand's own options, by name: whether the flag was given; the value, or NULL. */
bool options_flag(const Options *options, const char *name);
const char *options_value(const Options *options, const char *name);

void options_print_help(const OptionsSpec *spec);

/* For `wsfs help rules`. */
void options_print_rules(void);

#include "launcher/common/options.h"

#include <stdio.h>
#include <string.h>

#include "launcher/store/store.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

static const char FILES[] = "Files", NETWORK[] = "Network", GIT[] = "Git", UNDO[] = "Undo",
                  OTHER[] = "Other rules", TASKS[] = "For a new task", PROFILES[] = "For profiles",
                  SETTINGS[] = "Only in ~/.config/wsfs/policy";

static const struct {
    const char *heading;
    RuleVerb verb;
    const char *value; /* NULL when it takes none */
    const char *help;
} RULES[] = {
    {TASKS, RULE_COPY, "PATTERN", "Bring these untracked files along"},
    {TASKS, RULE_SETUP, "COMMAND", "Run this once, by a shell inside"},
    {FILES, RULE_RO, "PATH", "Show a path or pattern read-only"},
    {FILES, RULE_RW, "PATH", "Show a path or pattern writable"},
    {FILES, RULE_HIDE, "PATH", "Hide a path or pattern"},
    {FILES, RULE_HOLD, "PATH", "Keep changes from the host until accepted"},
    {FILES, RULE_CACHE, "DIR", "Show a cache; what is written stays private"},
    {FILES, RULE_NATIVE, "DIR", "Bind at full speed, without rules or undo"},
    {NETWORK, RULE_NET, "public|lan|host|none|profile", "What can be reached (public)"},
    {NETWORK, RULE_ALLOW_HOST, "HOST[:PORT]", "Reach only the hosts so named, through a proxy"},
    {NETWORK, RULE_FORWARD, "[HOST:]PORT", "Reach this port of this machine, or of HOST"},
    {NETWORK, RULE_PUBLISH, "[HOSTPORT:]PORT", "Put this port on the host's loopback"},
    {NETWORK, RULE_SOCKET, "PATH", "Reach one Unix socket"},
    {NETWORK, RULE_SSH, NULL, "Use ssh-agent, ssh's settings and public keys"},
    {GIT, RULE_GIT_REMOTE, "fetch|push[=REMOTE[:BRANCH]]", "Use your login, which stays outside"},
    {GIT, RULE_SIGN, NULL, "Sign commits and tags, with no key inside"},
    {GIT, RULE_PROTECT_REF, "GLOB", "Keep these branches, tags or refs as they are"},
    {GIT, RULE_WORKTREES, NULL, "Let git make worktrees of the workspace's own"},
    {UNDO, RULE_NO_UNDO, "PATH", "Do not save a path or pattern"},
    {UNDO, RULE_UNDO, "PATH", "Save it after all"},
    {UNDO, RULE_UNDO_LIMIT, "SIZE", "The space for saved versions (2G); 0 saves none"},
    {OTHER, RULE_ENV, "VARIABLE[=VALUE]", "Pass on or set a variable, or all of PREFIX*"},
    {OTHER, RULE_DEVICE, "PATH", "Use one device, such as a GPU or /dev/kvm"},
    {OTHER, RULE_NESTED, NULL, "Let the command start sandboxes of its own"},
    {OTHER, RULE_CHECK, "COMMAND", "Have agents run this through `wsfs check`"},
    {OTHER, RULE_START, "link|real", "Start at the link, or the project's own path"},
    {OTHER, RULE_NO_GUARD, "GUARD", "Lift a guard that `wsfs explain` lists"},
    {PROFILES, RULE_INCLUDE, "PROFILE", "Add that profile's rules at this place"},
    {PROFILES, RULE_SEED, "FILE[#KEY,...]", "Copy a file, or JSON keys, to the private home"},
    {PROFILES, RULE_LOCK, "FILE", "Share this lock beside a writable file"},
    {PROFILES, RULE_PROGRAMS, "FILE[#KEY,...]", "Show the programs that these JSON settings start"},
    {PROFILES, RULE_FILE, "NAME TEXT", "Add a one-line file under /.wsfs.d/files"},
    {SETTINGS, RULE_LINKS, "DIR", "Where new links go (~/wsfs-links)"},
    {SETTINGS, RULE_WORKTREE_DIR, "DIR", "Where new tasks' worktrees go (REPO.worktrees)"},
};

static gboolean add_rule(const char *option, const char *value, gpointer data, GError **error)
{
    Options *options = data;
    size_t i = 0;

    while (strcmp(rule_verb_name(RULES[i].verb), option + strlen("--")) != 0)
        i++;
    Rule *rule = rule_new(RULES[i].verb, value ? value : "", "option", error);
    if (rule)
        g_ptr_array_add(options->request.rules, rule);
    return rule != NULL;
}

/* Every value is a "file name": GLib leaves those as they are, and converts strings by locale. */
static void add_entry(GArray *entries, OwnOption option, void *place)
{
    GOptionArg kind = option.value ? G_OPTION_ARG_FILENAME : G_OPTION_ARG_NONE;
    GOptionEntry entry = {option.name, option.letter, 0, kind, place, option.help, option.value};

    g_array_append_val(entries, entry);
}

/* Of GOptionEntry: all options but the rules. */
static GArray *list_entries(const OptionsSpec *spec, Options *options)
{
    GArray *entries = g_array_new(TRUE, TRUE, sizeof(GOptionEntry));
    PlanRequest *request = &options->request;
    const GOptionEntry policy = {"policy",
                                 0,
                                 0,
                                 G_OPTION_ARG_FILENAME_ARRAY,
                                 &request->policy_files,
                                 "Read rules from a file",
                                 "FILE"};

    for (size_t i = 0; i < OWN_OPTIONS_MAX && spec->own[i].name; i++)
        add_entry(entries, spec->own[i],
                  spec->own[i].value ? (void *)&options->values[i] : &options->flags[i]);
    if (spec->takes & TAKES_WORKSPACE)
        add_entry(entries, (OwnOption){"workspace", 'w', "NAME", "Use this workspace or task"},
                  &request->workspace);
    if (spec->takes & (TAKES_DIRECTORY | TAKES_WORKSPACE))
        add_entry(entries, (OwnOption){"directory", 'C', "DIR", "Act as if started in DIR"},
                  &request->directory);
    if (spec->takes & TAKES_POLICY)
        g_array_append_val(entries, policy);
    if (spec->takes & TAKES_PROFILE)
        add_entry(entries,
                  (OwnOption){"profile", 0, "PROFILE", "An agent's rules, your own, or none"},
                  &request->profile);
    if (spec->takes & TAKES_JSON)
        add_entry(entries, (OwnOption){"json", 0, NULL, "Print JSON"}, &options->json);
    add_entry(entries, (OwnOption){"help", 'h', NULL, "Show this help"}, &options->help);
    return entries;
}

static GOptionGroup *group_new(const OptionsSpec *spec, Options *options)
{
    GOptionGroup *group = g_option_group_new(NULL, NULL, NULL, options, NULL);
    g_autoptr(GArray) entries = list_entries(spec, options);
    const GOptionEntry rest = {G_OPTION_REMAINING, .arg = G_OPTION_ARG_FILENAME_ARRAY,
                               .arg_data = &options->arguments};

    for (size_t i = 0; i < G_N_ELEMENTS(RULES); i++) {
        const GOptionEntry entry = {rule_verb_name(RULES[i].verb),
                                    .flags = RULES[i].value ? G_OPTION_FLAG_FILENAME
                                                            : G_OPTION_FLAG_NO_ARG,
                                    .arg = G_OPTION_ARG_CALLBACK, .arg_data = add_rule};

        if (spec->verbs & VERB_BIT(RULES[i].verb))
            g_array_append_val(entries, entry);
    }
    g_array_append_val(entries, rest);
    g_option_group_add_entries(group, &g_array_index(entries, GOptionEntry, 0));
    return group;
}

/* As in git, what follows "--" is a path, and so is the name of a file that exists. */
static bool starts_with_name(const Options *options, char *const *argv)
{
    unsigned takes = options->spec->takes;
    const char *first = options->arguments[0];

    if (options->request.workspace || !first)
        return false;
    while (*argv && strcmp(*argv, "--") != 0)
        argv++;
    if (takes & TAKES_MANY && g_strv_length((char **)argv) > g_strv_length(options->arguments))
        return false;
    if (!(takes & TAKES_NAME_OR_PATH))
        return takes & TAKES_NAME;

    const char *directory = options->request.directory;
    g_autoptr(Workspace) named = store_resolve(first, directory, STORE_HISTORY, NULL);
    return named && !path_type(directory ?: ".", first);
}

/* An unset shell variable must not quietly select the default. */
static bool check_not_empty(const char *option, const char *value, GError **error)
{
    return !value || *value || text_fail(error, "%s: the value is empty", option);
}

static bool check_count(const OptionsSpec *spec, const Options *options, GError **error)
{
    guint wanted = spec->takes & TAKES_ONE ? 1 : 0;
    guint given = g_strv_length(options->arguments);

    if (spec->takes & NEEDS_NAME && !options->request.workspace)
        return text_fail(error, "%s: NAME is missing; `wsfs list` shows the names", spec->name);
    if (given == wanted || spec->takes & (TAKES_MANY | TAKES_COMMAND))
        return true;
    if (given > wanted)
        return text_fail(error, "%s: unexpected argument '%s'; see 'wsfs %s --help'", spec->name,
                         options->arguments[wanted], spec->name);
    return text_fail(error, "%s: %s is missing; see 'wsfs %s --help'", spec->name, spec->arguments,
                     spec->name);
}

static bool parse(Options *options, char **argv, GError **error)
{
    const OptionsSpec *spec = options->spec;
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_auto(GStrv) words = g_strdupv(argv);
    g_autoptr(GError) cause = NULL;

    g_option_context_set_help_enabled(context, FALSE);
    g_option_context_set_strict_posix(context, (spec->takes & TAKES_COMMAND) != 0);
    g_option_context_set_main_group(context, group_new(spec, options));
    if (g_option_context_parse_strv(context, &words, &cause))
        return true;
    if (cause->domain != G_OPTION_ERROR)
        return text_fail(error, "%s", cause->message);
    cause->message[0] = g_ascii_tolower(cause->message[0]);
    return text_fail(error, "%s: %s; see 'wsfs %s --help'", spec->name, cause->message, spec->name);
}

Options *options_parse(const OptionsSpec *spec, char **argv, GError **error)
{
    g_autoptr(Options) options = g_new0(Options, 1);

    options->spec = spec;
    options->request.rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    if (spec->takes & TAKES_WORDS && g_strcmp0(argv[1], "--help") != 0) {
        options->arguments = g_strdupv(argv + 1);
        return g_steal_pointer(&options);
    }
    if (!parse(options, argv, error))
        return NULL;
    if (!options->arguments)
        options->arguments = g_new0(char *, 1);
    if (options->help)
        return g_steal_pointer(&options);

    if (starts_with_name(options, argv)) {
        GStrv words = options->arguments;

        options->request.workspace = words[0];
        memmove(words, words + 1, g_strv_length(words) * sizeof *words);
    }
    if (!check_not_empty("-C", options->request.directory, error) ||
        !check_not_empty("-w", options->request.workspace, error) ||
        !check_not_empty("--profile", options->request.profile, error))
        return NULL;
    return check_count(spec, options, error) ? g_steal_pointer(&options) : NULL;
}

void options_free(Options *options)
{
    if (!options)
        return;
    g_free(options->request.directory);
    g_free(options->request.workspace);
    g_free(options->request.profile);
    g_strfreev(options->request.policy_files);
    g_ptr_array_unref(options->request.rules);
    g_strfreev(options->arguments);
    for (size_t i = 0; i < OWN_OPTIONS_MAX; i++)
        g_free(options->values[i]);
    g_free(options);
}

static size_t own_index(const Options *options, const char *name)
{
    size_t i = 0;

    while (strcmp(options->spec->own[i].name, name) != 0)
        i++;
    return i;
}

bool options_flag(const Options *options, const char *name)
{
    return options->flags[own_index(options, name)];
}

const char *options_value(const Options *options, const char *name)
{
    return options->values[own_index(options, name)];
}

static void print_row(const char *prefix, const char *name, const char *value, const char *help)
{
    g_autofree char *usage = g_strjoin(" ", name, value, NULL);

    printf("  %s%-23s  %s\n", prefix, usage, help);
}

static void print_rules(guint64 verbs, bool as_options)
{
    const char *heading = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(RULES); i++) {
        if (!(verbs & VERB_BIT(RULES[i].verb)) || (as_options && RULES[i].heading == PROFILES))
            continue;
        if (RULES[i].heading != heading)
            printf("\n%s:\n", RULES[i].heading);
        heading = RULES[i].heading;
        print_row(as_options ? "    --" : "", rule_verb_name(RULES[i].verb), RULES[i].value,
                  RULES[i].help);
    }
}

void options_print_help(const OptionsSpec *spec)
{
    g_autoptr(GArray) entries = list_entries(spec, &(Options){0});
    g_autofree char *usage = g_strjoin(" ", spec->name, "[OPTION...]", spec->arguments, NULL);

    printf("Usage:\n  wsfs %s\n\n%s.\n", usage, spec->summary);
    if (spec->details)
        printf("\n%s\n", spec->details);
    puts("\nOptions:");
    for (guint i = 0; i < entries->len; i++) {
        const GOptionEntry *entry = &g_array_index(entries, GOptionEntry, i);
        g_autofree char *prefix =
            entry->short_name ? g_strdup_printf("-%c, --", entry->short_name) : g_strdup("    --");

        print_row(prefix, entry->long_name, entry->arg_description, entry->description);
    }
    print_rules(spec->verbs & ~spec->idle_verbs, true);
    if (spec->takes & TAKES_POLICY)
        puts("\nEach rule can also be a line of a rule file; `wsfs help rules` lists them all.");
}

void options_print_rules(void)
{
    puts("A rule is a line of a rule file, or the option of the same name.");
    print_rules(G_MAXUINT64, false);
}

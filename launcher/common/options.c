#include "launcher/common/options.h"

#include <stdio.h>
#include <string.h>

#include "policy/base/text.h"

/* Each verb of a rule file is also an option. */
static const struct {
    RuleVerb verb;
    const char *value; /* NULL when it takes none */
    const char *help;
} RULE_OPTIONS[] = {
    {RULE_RO, "PATH", "Show a path or pattern read-only"},
    {RULE_RW, "PATH", "Show a path or pattern writable"},
    {RULE_HIDE, "PATH", "Hide a path or pattern"},
    {RULE_HOLD, "PATH", "Keep changes to it from the host until accepted"},
    {RULE_NATIVE, "PATH", "Bind a directory at full speed, without rules"},
    {RULE_SOCKET, "PATH", "Allow one Unix socket"},
    {RULE_SSH, NULL, "Allow ssh-agent, with ssh's settings and public keys"},
    {RULE_DEVICE, "PATH", "Allow one device, such as a GPU or /dev/kvm"},
    {RULE_ENV, "NAME[=VALUE]", "Pass on or set a variable"},
    {RULE_NET, "MODE", "public (default), lan, host, none or profile"},
    {RULE_ALLOW_HOST, "HOST[:PORT]", "Reach only the hosts so named, through a proxy"},
    {RULE_FORWARD, "[HOST:]PORT", "Reach this port of this machine, or of HOST"},
    {RULE_PUBLISH, "[HOSTPORT:]PORT", "Put this port on the host's loopback"},
    {RULE_NESTED, NULL, "Let the command start sandboxes of its own"},
    {RULE_SEED, "FILE", "Give the private home a copy of this file"},
    {RULE_LOCK, "FILE", "Share this lock beside a writable file"},
    {RULE_PROGRAMS, "FILE", "Show the programs that these JSON settings start"},
    {RULE_FILE, "TEXT", "Add a small file under /.wsfs.d/files"},
    {RULE_INCLUDE, "NAME", "Add the rules of a profile"},
    {RULE_COPY, "PATTERN", "For a new task: bring these untracked files along"},
    {RULE_SETUP, "COMMAND", "For a new task: run this once, by a shell inside"},
    {RULE_CACHE, "DIR", "Show a cache, and keep what is written to it private"},
    {RULE_START, "WHERE", "link (default), or real: at the project's own path"},
    {RULE_PROTECT_REF, "GLOB", "Keep these branches, tags or refs as they are"},
    {RULE_CHECK, "CMD", "Declare a check, which agents then run through `wsfs check`"},
    {RULE_WORKTREES, NULL, "Let git make worktrees of the workspace's own"},
    {RULE_SIGN, NULL, "Sign commits and tags outside, with no key inside"},
    {RULE_GIT_REMOTE, "fetch|push[=REMOTE[:BRANCH]]",
     "Reach that remote with your login, which stays outside"},
    {RULE_UNDO, "PATH", "Save a path or pattern for undo after all"},
    {RULE_NO_UNDO, "PATH", "Do not save a path or pattern for undo"},
    {RULE_UNDO_LIMIT, "SIZE", "The space for saved versions (2G); 0 saves none"},
    {RULE_NO_GUARD, "GUARD", "Lift a guard that `wsfs explain` lists"},
};

static gboolean add_rule(const char *option, const char *value, gpointer data, GError **error)
{
    Options *options = data;
    size_t i = 0;

    while (strcmp(rule_verb_name(RULE_OPTIONS[i].verb), option + strlen("--")) != 0)
        i++;
    Rule *rule = rule_new(RULE_OPTIONS[i].verb, value ? value : "", "option", error);
    if (rule)
        g_ptr_array_add(options->request.rules, rule);
    return rule != NULL;
}

static void add_entry(GOptionGroup *group, GOptionEntry entry)
{
    const GOptionEntry entries[] = {entry, G_OPTION_ENTRY_NULL};

    g_option_group_add_entries(group, entries);
}

static void add_rule_entries(GOptionGroup *group, Options *options)
{
    add_entry(group,
              (GOptionEntry){"policy", 0, 0, G_OPTION_ARG_FILENAME_ARRAY,
                             &options->request.policy_files, "Read rules from a file", "FILE"});
    add_entry(group,
              (GOptionEntry){"profile", 0, 0, G_OPTION_ARG_FILENAME, &options->request.profile,
                             "An agent's name, none or a profile of your own", "NAME"});
}

static void add_verb_entries(GOptionGroup *group, guint64 verbs)
{
    for (size_t i = 0; i < G_N_ELEMENTS(RULE_OPTIONS); i++) {
        int flags = RULE_OPTIONS[i].value ? G_OPTION_FLAG_FILENAME : G_OPTION_FLAG_NO_ARG;

        if (!(verbs & VERB_BIT(RULE_OPTIONS[i].verb)))
            continue;
        add_entry(group, (GOptionEntry){rule_verb_name(RULE_OPTIONS[i].verb), 0, flags,
                                        G_OPTION_ARG_CALLBACK, add_rule, RULE_OPTIONS[i].help,
                                        RULE_OPTIONS[i].value});
    }
}

/* Every value is a "file name": GLib leaves those as they are, and converts strings by locale. */
static GOptionGroup *group_new(const OptionsSpec *spec, Options *options)
{
    GOptionGroup *group = g_option_group_new(NULL, NULL, NULL, options, NULL);

    for (size_t i = 0; i < OWN_OPTIONS_MAX && spec->own[i].name; i++) {
        const OwnOption *own = &spec->own[i];
        GOptionArg kind = own->value ? G_OPTION_ARG_FILENAME : G_OPTION_ARG_NONE;
        void *place = own->value ? (void *)&options->values[i] : &options->flags[i];

        add_entry(group,
                  (GOptionEntry){own->name, own->letter, 0, kind, place, own->help, own->value});
    }
    if (spec->takes & (TAKES_DIRECTORY | TAKES_WORKSPACE))
        add_entry(group,
                  (GOptionEntry){"directory", 'C', 0, G_OPTION_ARG_FILENAME,
                                 &options->request.directory, "Act as if started in DIR", "DIR"});
    if (spec->takes & TAKES_WORKSPACE)
        add_entry(group, (GOptionEntry){"workspace", 'w', 0, G_OPTION_ARG_FILENAME,
                                        &options->request.workspace, "Use this workspace", "NAME"});
    if (spec->takes & TAKES_RULES)
        add_rule_entries(group, options);
    add_verb_entries(group, spec->takes & TAKES_RULES ? G_MAXUINT64 : spec->verbs);
    if (spec->takes & TAKES_JSON)
        add_entry(group, (GOptionEntry){"json", 0, 0, G_OPTION_ARG_NONE, &options->json,
                                        "Print JSON", NULL});
    add_entry(group, (GOptionEntry){G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY,
                                    &options->arguments, NULL, NULL});
    return group;
}

/* An unset shell variable must not quietly select the default. */
static bool check_not_empty(const char *option, const char *value, GError **error)
{
    return !value || *value || text_fail(error, "%s: the value is empty", option);
}

static bool check_count(const OptionsSpec *spec, const Options *options, GError **error)
{
    GStrv arguments = options->arguments;
    guint wanted = spec->takes & TAKES_ONE && !options->request.workspace ? 1 : 0;
    guint given = g_strv_length(arguments);

    if (given == wanted || spec->takes & (TAKES_MANY | TAKES_COMMAND))
        return true;
    if (given > wanted)
        return text_fail(error, "%s: unexpected argument '%s'; see 'wsfs %s --help'", spec->name,
                         arguments[wanted], spec->name);
    return text_fail(error, "%s: %s is missing; see 'wsfs %s --help'", spec->name, spec->arguments,
                     spec->name);
}

/* GLib's help has an ellipsis, which it would print as "?" since wsfs sets no locale. */
static void print_help(const char *text)
{
    g_autoptr(GString) help = g_string_new(text);

    g_string_replace(help, "…", "...", 0);
    fputs(help->str, stdout);
}

Options *options_parse(const OptionsSpec *spec, int argc, char **argv, GError **error)
{
    g_autoptr(Options) options = g_new0(Options, 1);
    g_autoptr(GOptionContext) context = g_option_context_new(spec->arguments);
    g_autofree char **words = g_memdup2(argv, (argc + 1) * sizeof(*argv));
    g_autofree char *title = g_strconcat("wsfs ", spec->name, NULL);
    g_autoptr(GError) cause = NULL;

    options->spec = spec;
    options->request.rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    if (spec->takes & TAKES_WORDS && g_strcmp0(argv[1], "--help") != 0) {
        options->arguments = g_strdupv(argv + 1);
        return g_steal_pointer(&options);
    }
    if (!g_get_prgname())
        g_set_prgname(title);
    g_set_print_handler(print_help);
    g_option_context_set_summary(context, spec->summary);
    g_option_context_set_strict_posix(context, (spec->takes & TAKES_COMMAND) != 0);
    g_option_context_set_main_group(context, group_new(spec, options));
    if (!g_option_context_parse(context, &argc, &words, &cause)) {
        if (cause->domain != G_OPTION_ERROR) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return NULL;
        }
        cause->message[0] = g_ascii_tolower(cause->message[0]);
        text_fail(error, "%s: %s; see '%s --help'", spec->name, cause->message, title);
        return NULL;
    }
    if (!check_not_empty("-C", options->request.directory, error) ||
        !check_not_empty("-w", options->request.workspace, error) ||
        !check_not_empty("--profile", options->request.profile, error))
        return NULL;
    if (!options->arguments)
        options->arguments = g_new0(char *, 1);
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

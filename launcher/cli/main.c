/* The wsfs program: picks the subcommand, and is the one place that reports an error and exits. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launcher/cli/git_helpers.h"
#include "launcher/cli/inside.h"
#include "launcher/cli/subcommand-list.h"
#include "launcher/plan/git_access.h"
#include "policy/base/text.h"

/* meson.build has the list. */
#define EACH(name) extern const Subcommand cmd_##name;
SUBCOMMAND_LIST
#undef EACH
#define EACH(name) &cmd_##name,
static const Subcommand *const COMMANDS[] = {SUBCOMMAND_LIST};

static void print_help(void)
{
    puts("Usage:\n  wsfs SUBCOMMAND [OPTION...] [ARGUMENT...]\n\n"
         "Run coding agents in guarded views of a repository.\n\nSubcommands:");
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++)
        printf("  %-12s%s\n", COMMANDS[i]->spec.name, COMMANDS[i]->brief);
    puts("\n'wsfs SUBCOMMAND --help' lists its options; 'wsfs --version' prints the version.");
}

static const Subcommand *find_command(const char *name, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(COMMANDS); i++)
        if (strcmp(COMMANDS[i]->spec.name, name) == 0)
            return COMMANDS[i];
    text_fail(error, "unknown %s '%s'; see 'wsfs --help'", name[0] == '-' ? "option" : "subcommand",
              name);
    return NULL;
}

static bool is_help(const char *word)
{
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0);
}

static int dispatch(int argc, char **argv, GError **error)
{
    if (argc > 0 && g_str_has_suffix(argv[0], GIT_ACCESS_SIGNER))
        return git_helper_sign(argv, error);
    if (argc > 0 && g_str_has_suffix(argv[0], GIT_ACCESS_HELPER))
        return git_helper_remote(argv, error);
    if (argc < 2) {
        text_fail(error, "no subcommand given; see 'wsfs --help'");
        return -1;
    }
    if (is_help(argv[1]) || strcmp(argv[1], "help") == 0) {
        print_help();
        return 0;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("wsfs " WSFS_VERSION);
        return 0;
    }
    const Subcommand *command = find_command(argv[1], error);
    if (!command)
        return -1;
    if (!is_help(argv[2]) && !command->is_local && access(PLAN_MARKER, F_OK) == 0)
        return inside_ask(command, argc - 1, argv + 1, error);

    g_autoptr(Options) options = options_parse(&command->spec, argc - 1, argv + 1, error);
    return options ? command->run(options, error) : -1;
}

/*
 * A closed standard stream would be taken by the first file opened, and the command would inherit
 * that file. Opened the wrong way round, /dev/null fails as the closed stream would.
 */
static bool hold_standard_streams(GError **error)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd ? O_RDONLY : O_WRONLY) != fd)
            return text_fail_errno(error, "open /dev/null");
    return true;
}

/* For a harness that lets its user name the program, but no argument. */
static char **with_implied_subcommand(int argc, char **argv)
{
    static char bwrap[] = "bwrap";
    g_autofree char *name = g_path_get_basename(argc > 0 ? argv[0] : "");
    bool implied = g_str_equal(name, "wsfs-bwrap") || g_str_equal(name, bwrap);
    char **words = g_new0(char *, argc + 2);

    memcpy(words + implied, argv, argc * sizeof *argv);
    if (implied) {
        words[0] = argv[0];
        words[1] = bwrap;
    }
    return words;
}

int main(int argc, char **argv)
{
    g_autofree char **words = with_implied_subcommand(argc, argv);
    g_autoptr(GError) error = NULL;
    sigset_t mask;

    sigprocmask(SIG_BLOCK, NULL, &mask);
    int status =
        hold_standard_streams(&error) ? dispatch((int)g_strv_length(words), words, &error) : -1;

    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout))) {
        text_fail(&error, "write to standard output: the report is incomplete");
        status = -1;
    }
    if (status < 0)
        text_warn("%s%s", error->message,
                  g_str_has_suffix(error->message, g_strerror(EMFILE)) ? "; raise `ulimit -n`"
                                                                       : "");
    sigprocmask(SIG_SETMASK, &mask, NULL); /* lets in the Ctrl-C that job_end() has held back */
    return status < 0 ? EXIT_WSFS : status;
}

/* The wsfs program: picks the subcommand, and is the one place that reports an error and exits. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launcher/cli/git_helpers.h"
#include "launcher/cli/inside.h"
#include "launcher/plan/git_access.h"
#include "policy/base/text.h"

static const struct {
    const char *heading;
    const Subcommand *commands[10];
} GROUPS[] = {
    {"Every day", {&cmd_run, &cmd_new, &cmd_list, &cmd_resume, &cmd_enter, &cmd_stop, &cmd_rm}},
    {"See and take back what a run did",
     {&cmd_review, &cmd_diff, &cmd_history, &cmd_undo, &cmd_redo, &cmd_checkpoint, &cmd_show}},
    {"Rules, refusals and held changes",
     {&cmd_log, &cmd_explain, &cmd_allow, &cmd_trust, &cmd_accept, &cmd_discard}},
    {"More",
     {&cmd_check, &cmd_create, &cmd_archive, &cmd_doctor, &cmd_mount, &cmd_umount, &cmd_bwrap,
      &cmd_connect}},
};

static void print_overview(void)
{
    puts("Usage:\n  wsfs SUBCOMMAND [OPTION...] [ARGUMENT...]\n\n"
         "Run coding agents in guarded views of a repository.");
    for (size_t i = 0; i < G_N_ELEMENTS(GROUPS); i++) {
        printf("\n%s:\n", GROUPS[i].heading);
        for (const Subcommand *const *each = GROUPS[i].commands; *each; each++)
            printf("  %-12s%s\n", (*each)->spec.name, (*each)->spec.summary);
    }
    puts("\nSee `wsfs help SUBCOMMAND`, `wsfs help rules` and `wsfs --version`.");
}

static const Subcommand *find_command(const char *name, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(GROUPS); i++)
        for (const Subcommand *const *each = GROUPS[i].commands; *each; each++)
            if (strcmp((*each)->spec.name, name) == 0)
                return *each;
    text_fail(error, "unknown %s '%s'; see 'wsfs --help'", name[0] == '-' ? "option" : "subcommand",
              name);
    return NULL;
}

static bool is_help(const char *word)
{
    return word && (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0);
}

static bool print_help(const char *topic, GError **error)
{
    if (!topic || is_help(topic) || strcmp(topic, "help") == 0) {
        print_overview();
        return true;
    }
    if (strcmp(topic, "rules") == 0) {
        options_print_rules();
        return true;
    }

    const Subcommand *command = find_command(topic, error);
    if (command)
        options_print_help(&command->spec);
    return command != NULL;
}

/* `argv` starts with the subcommand's name. */
static int run_subcommand(char **argv, GError **error)
{
    const Subcommand *command = find_command(argv[0], error);

    if (!command)
        return -1;

    bool is_inside = !command->is_local && access(PLAN_MARKER, F_OK) == 0;
    if (is_inside && !is_help(argv[1]) && !inside_can_ask(command, error))
        return -1;

    g_autoptr(Options) options = options_parse(&command->spec, argv, error);
    if (!options)
        return -1;
    if (options->help) {
        options_print_help(&command->spec);
        return 0;
    }
    return is_inside ? inside_ask(command, options, argv, error) : command->run(options, error);
}

static int dispatch(char **argv, GError **error)
{
    static char bwrap[] = "bwrap";
    g_autofree char *name = g_path_get_basename(argv[0] ?: "");

    if (g_str_has_suffix(name, GIT_ACCESS_SIGNER))
        return git_helper_sign(argv, error);
    if (g_str_has_suffix(name, GIT_ACCESS_HELPER))
        return git_helper_remote(argv, error);
    /* For a harness that lets its user name the program, but no argument. */
    if (g_str_equal(name, "wsfs-bwrap") || g_str_equal(name, bwrap)) {
        argv[0] = bwrap;
        return run_subcommand(argv, error);
    }
    if (!argv[0] || !argv[1]) {
        text_fail(error, "no subcommand given; see 'wsfs --help'");
        return -1;
    }
    if (is_help(argv[1]) || strcmp(argv[1], "help") == 0)
        return print_help(argv[2], error) ? 0 : -1;
    if (strcmp(argv[1], "--version") == 0) {
        puts("wsfs " WSFS_VERSION);
        return 0;
    }
    return run_subcommand(argv + 1, error);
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

int main(G_GNUC_UNUSED int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    sigset_t mask;

    sigprocmask(SIG_BLOCK, NULL, &mask);
    int status = hold_standard_streams(&error) ? dispatch(argv, &error) : -1;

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

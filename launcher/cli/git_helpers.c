#include "launcher/cli/git_helpers.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "launcher/sandbox/client.h"
#include "launcher/store/program.h"
#include "policy/base/file.h"
#include "policy/base/text.h"
#include "policy/git/format/refs.h"

#define ANSWER_LIMIT ((size_t)1024 * 1024 * 1024)

static int ask(const char *const *words, int input, GError **error)
{
    static char root[] = "/";

    return client_ask(&(Request){false, root, NULL, (char **)words}, input, error);
}

int git_helper_sign(char **argv, GError **error)
{
    static char gpg[] = "gpg";

    /* Verifying needs no secret. */
    if (g_strv_length(argv) != 4 || !g_str_equal(argv[2], "-bsau")) {
        argv[0] = gpg;
        execvp(gpg, argv);
        text_fail_errno(error, "run gpg");
        return -1;
    }

    int status = ask((const char *[]){"sign", argv[3], NULL}, STDIN_FILENO, error);
    if (status == 0)
        fputs("\n[GNUPG:] SIG_CREATED \n", stderr);
    return status;
}

typedef struct {
    const char *name, *url;
    GPtrArray *words;   /* of char *: the options and updates of the next push */
    GHashTable *listed; /* from each of the remote's refs to the id that git was told */
    GString *ids;       /* for the next fetch */
    char *depth;
    bool deepens, names_hash;
} Helper;

/* Sets *lines to what the handler prints. */
static int ask_for_lines(const Helper *helper, const char *verb, const char *const *rest,
                         GStrv *lines, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_auto(Fd) input = memfd_create("input", MFD_CLOEXEC);
    g_auto(Fd) output = memfd_create("output", MFD_CLOEXEC);
    g_auto(Fd) git = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    g_autoptr(GBytes) ids = g_bytes_new_static(helper->ids->str, helper->ids->len);
    g_autoptr(GBytes) answer = NULL;

    g_strv_builder_add_many(builder, verb, helper->name, helper->url, NULL);
    g_strv_builder_addv(builder, (const char **)rest);
    g_auto(GStrv) words = g_strv_builder_end(builder);
    if (git < 0 || file_write(input, ids) < 0 || dup2(output, STDOUT_FILENO) < 0) {
        text_fail_errno(error, "%s: make the request", verb);
        return -1;
    }

    int status = ask((const char *const *)words, helper->ids->len ? input : -1, error);
    if (status < 0)
        return -1;
    if (dup2(git, STDOUT_FILENO) < 0 || file_read(output, ANSWER_LIMIT, &answer) < 0) {
        text_fail_errno(error, "%s: read the answer", verb);
        return -1;
    }
    *lines = g_strsplit(g_bytes_get_data(answer, NULL) ?: "", "\n", -1);
    return status;
}

static int list(const Helper *helper, bool for_push, GError **error)
{
    g_auto(GStrv) lines = NULL;
    int status = ask_for_lines(helper, "git-list",
                               (const char *[]){for_push ? "push" : "fetch", NULL}, &lines, error);
    bool head_is_named = false;

    if (status != 0)
        return status;
    for (char **line = lines; helper->names_hash && *line; line++)
        if (git_starts_with_id(*line, 2 * (size_t)GIT_HASH_SHA256) && puts(":object-format sha256"))
            break;
    for (char **line = lines; *line; line++) {
        const char *name = strchr(*line, '\t');
        bool is_head = g_strcmp0(name, "\tHEAD") == 0,
             is_symbolic = g_str_has_prefix(*line, "ref: ");

        if (!name || (for_push && (is_head || strchr(name, '^'))))
            continue;
        if (for_push && !is_symbolic)
            g_hash_table_insert(helper->listed, g_strdup(name + 1),
                                g_strndup(*line, (size_t)(name - *line)));
        g_strdelimit(*line, "\t", ' ');
        if (is_symbolic && is_head)
            printf("@%s\n", *line + strlen("ref: "));
        else if (!is_symbolic && !(is_head && head_is_named))
            puts(*line);
        head_is_named |= is_head;
    }
    putchar('\n');
    return 0;
}

static int fetch(const Helper *helper, GError **error)
{
    g_autofree char *depth =
        helper->depth ? g_strconcat(helper->deepens ? "--deepen=" : "--depth=", helper->depth, NULL)
                      : NULL;
    g_auto(GStrv) lines = NULL;
    int status = ask_for_lines(helper, "git-fetch", (const char *[]){depth, NULL}, &lines, error);

    g_string_truncate(helper->ids, 0);
    if (status == 0)
        putchar('\n');
    return status;
}

/* Of a line such as "!\tID:REF\t[rejected] (fetch first)". */
static void report_push(const char *line)
{
    g_auto(GStrv) fields = g_strsplit(line, "\t", 3);

    if (g_strv_length(fields) < 3 || !strchr(fields[1], ':'))
        return;

    const char *ref = strchr(fields[1], ':') + 1;
    const char *open = strchr(fields[2], '(');
    g_autofree char *why =
        open ? g_strndup(open + 1, strlen(open + 1) - (open[1] != '\0')) : g_strdup("failed");
    if (*line == '!')
        printf("error %s %s\n", ref, why);
    else
        printf("ok %s%s\n", ref,
               *line == '+'   ? " forced update"
               : *line == '=' ? " up to date"
                              : "");
}

static int push(const Helper *helper, GError **error)
{
    g_auto(GStrv) lines = NULL;

    g_ptr_array_add(helper->words, NULL);
    int status =
        ask_for_lines(helper, "git-push", (const char *const *)helper->words->pdata, &lines, error);
    g_ptr_array_set_size(helper->words, 0);
    if (status < 0 || (status > 0 && !*lines))
        return status;
    for (char **line = lines; *line; line++)
        report_push(*line);
    putchar('\n');
    return 0;
}

/*
 * The source is resolved here, where HEAD and the stash mean what the caller meant. Git has judged
 * force and leases by the listed id, so the update holds only for that.
 */
static int add_update(const Helper *helper, const char *refspec, GError **error)
{
    static char git[] = "git";
    g_auto(GStrv) sides = g_strsplit(refspec + (*refspec == '+'), ":", -1);
    guint count = g_strv_length(sides);
    g_autofree char *ref = count > 1 ? g_steal_pointer(&sides[count - 1]) : g_strdup("");
    g_autofree char *source = g_strjoinv(":", sides);
    g_autoptr(GBytes) id = NULL;

    if (*source &&
        program_run(&(Program){.path = git},
                    PROGRAM_ARGUMENTS("rev-parse", "--verify", "--end-of-options", source), NULL,
                    &id, NULL, NULL) != 0) {
        text_fail(error, "push %s: git finds no such commit", source);
        return -1;
    }

    const char *old = g_hash_table_lookup(helper->listed, ref) ?: "";
    const char *new = id ? g_bytes_get_data(id, NULL) : "";
    g_ptr_array_add(helper->words,
                    g_strdup_printf("%s:%.*s:%s", old, (int)strcspn(new, "\n"), new, ref));
    return 0;
}

static bool set_option(Helper *helper, const char *name, const char *value)
{
    /* Git has acted on these itself, or they change nothing that it would notice. */
    static const char *const idle[] = {"progress", "verbosity", "force-if-includes",
                                       "cas",      "filter",    NULL};
    bool on = g_str_equal(value, "true");

    if (g_str_equal(name, "dry-run") || g_str_equal(name, "atomic")) {
        if (on)
            g_ptr_array_add(helper->words, g_strconcat("--", name, NULL));
    } else if (g_str_equal(name, "depth")) {
        g_free(helper->depth);
        helper->depth = g_str_equal(value, "0") ? NULL : g_strdup(value);
    } else if (g_str_equal(name, "deepen-relative")) {
        helper->deepens = on;
    } else if (g_str_equal(name, "object-format")) {
        helper->names_hash = true;
    } else {
        return g_strv_contains(idle, name) || (g_str_equal(name, "pushcert") && !on);
    }
    return true;
}

static int obey(Helper *helper, const char *line, GError **error)
{
    g_auto(GStrv) words = g_strsplit(line, " ", 3);
    const char *argument = words[0] && words[1] ? words[1] : "";

    if (!words[0])
        return helper->ids->len     ? fetch(helper, error)
               : helper->words->len ? push(helper, error)
                                    : 0;
    if (g_str_equal(words[0], "list"))
        return list(helper, g_str_equal(argument, "for-push"), error);
    if (g_str_equal(words[0], "push"))
        return add_update(helper, line + strlen("push") + (*argument != '\0'), error);
    if (g_str_equal(words[0], "capabilities"))
        puts("option\nfetch\npush\nobject-format\n");
    else if (g_str_equal(words[0], "option") && *argument)
        puts(set_option(helper, argument, words[2] ?: "true") ? "ok" : "unsupported");
    else if (g_str_equal(words[0], "fetch"))
        g_string_append_printf(helper->ids, "%s\n", argument);
    else
        text_fail(error, "remote helper: unknown command %s", words[0]);
    return *error ? -1 : 0;
}

int git_helper_remote(char **argv, GError **error)
{
    g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) ids = g_string_new(NULL);
    g_autoptr(GHashTable) listed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    Helper helper = {.words = words, .listed = listed, .ids = ids};
    g_autofree char *line = NULL;
    size_t size = 0;
    int status = 0;

    if (g_strv_length(argv) != 3) {
        text_fail(error, "%s: git starts this, with a remote's name and URL", argv[0]);
        return -1;
    }
    helper.name = argv[1];
    helper.url = argv[2];
    while (status == 0 && getline(&line, &size, stdin) > 0) {
        status = obey(&helper, g_strchomp(line), error);
        fflush(stdout);
    }
    g_free(helper.depth);
    return status;
}

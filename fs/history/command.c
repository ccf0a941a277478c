#include "fs/history/command.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>

#include "fs/core/thread.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define MOST_PROCESSES 128U
#define MOST_ANCESTORS 64U
#define ARGUMENTS_LIMIT ((size_t)64 * 1024)
#define LINE_LIMIT 2048U

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define AGENTS NAMES("claude", "codex", "copilot", "gemini", "opencode", "pi")
#define SHELLS NAMES("sh", "ash", "bash", "dash", "fish", "ksh", "mksh", "zsh")

/* Init's first child. */
#define RUN_COMMAND_PID 2

typedef struct {
    Fd comm;       /* cannot be read once the process has gone, whoever has its number by then */
    char name[20]; /* what that read, so that an exec shows */
    bool is_init;
    bool is_fork;     /* of a shell, and has started no program yet */
    bool is_unsteady; /* `mkdir -p` cuts its arguments up while it works */
    guint arguments_hash;
    RunCommand *command;
} Process;

struct Commands {
    Fd proc;
    pthread_mutex_t lock;
    GHashTable *processes; /* by thread id */
    guint sweep_at;
    guint64 last_id;
};

RunCommand *run_command_new(guint64 id, CommandRole role, const char *line)
{
    static atomic_uint_least64_t serial;
    size_t length = strnlen(line, LINE_LIMIT);
    RunCommand *command = g_atomic_rc_box_alloc0(sizeof *command + length + 1);

    command->id = id;
    command->serial = ++serial;
    command->role = role;
    memcpy(command->line, line, length);
    return command;
}

static void process_free(void *data)
{
    Process *process = data;

    fd_clear(&process->comm);
    g_atomic_rc_box_release(process->command);
    g_free(process);
}

Commands *commands_new(Fd proc)
{
    Commands *commands = g_new0(Commands, 1);

    commands->proc = proc;
    pthread_mutex_init(&commands->lock, NULL);
    commands->processes = g_hash_table_new_full(NULL, NULL, NULL, process_free);
    return commands;
}

void commands_free(Commands *commands)
{
    fd_clear(&commands->proc);
    g_hash_table_unref(commands->processes);
    g_free(commands);
}

/* Without the directory, a login shell's dash, a leading dot or a suffix. */
static bool is_called(const char *path, const char *const *names)
{
    const char *base = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const char *start = base + strspn(base, "-.");
    g_autofree char *name = g_strndup(start, strcspn(start, "."));

    return g_strv_contains(names, name);
}

/* The first argument that is no option, or NULL. */
static const char *first_operand(char *const *argv, bool *has_c)
{
    for (argv++; *argv && (**argv == '-' || **argv == '+'); argv++) {
        bool is_long = (*argv)[0] == '-' && (*argv)[1] == '-';

        *has_c |= !is_long && strchr(*argv, 'c');
        if (argv[1] && (is_long ? g_str_has_suffix(*argv, "file") : strpbrk(*argv, "oO") != NULL))
            argv++;
    }
    return *argv;
}

static bool is_agent(char *const *argv)
{
    const char *script =
        is_called(*argv, NAMES("node", "bun")) ? first_operand(argv, &(bool){false}) : NULL;

    return is_called(script ?: *argv, AGENTS);
}

/* The text that a shell is given with -c, or NULL. */
static const char *shell_text(char *const *argv)
{
    bool has_c = false;
    const char *operand = is_called(*argv, SHELLS) ? first_operand(argv, &has_c) : NULL;

    return has_c ? operand : NULL;
}

static char *join_words(char *const *argv)
{
    GString *line = g_string_new(NULL);

    for (char *const *word = argv; *word && line->len < LINE_LIMIT; word++) {
        bool is_plain = **word && !strpbrk(*word, " \t\n!\"#$&'()*;<>?[\\]`{|}");
        g_autofree char *shown = is_plain ? g_strdup(*word) : g_shell_quote(*word);

        g_string_append_printf(line, "%s%s", word == argv ? "" : " ", shown);
    }
    return g_string_free(line, FALSE);
}

/* Takes one of an agent's wrappers off the text that it gives to a shell; NULL if there is none. */
static char *unwrap(const char *text)
{
    static const char opening[] = "\"$_bgpids_file\"' EXIT\n";
    const char *start = strstr(text, opening), *end = g_strrstr(text, "\n)\n__code=$?");
    g_auto(GStrv) words = NULL;
    int count = 0;

    /* Gemini CLI notes the command's background jobs. */
    if (start && end && end >= (start += strlen(opening)))
        return g_strndup(start, (size_t)(end - start));
    if (!g_shell_parse_argv(text, &count, &words, NULL))
        return NULL;
    /* Claude Code restores a snapshot of the user's shell, and notes the directory afterwards. */
    for (int i = count - 1; i > 0 && strstr(text, "pwd -P >|"); i--)
        if (g_str_equal(words[i - 1], "eval") && !is_called(*words, NAMES("bwrap")))
            return g_strdup(words[i]);
    /* Its sandbox. */
    return is_called(*words, NAMES("bwrap")) ? command_line(words, true) : NULL;
}

char *command_line(char *const *argv, bool is_agents)
{
    guint count = g_strv_length((char **)argv);
    bool is_sandbox = is_agents && count > 3 &&
                      is_called(*argv, NAMES("bwrap", "codex-linux-sandbox")) &&
                      shell_text(argv + count - 3);
    const char *text = is_agents ? shell_text(is_sandbox ? argv + count - 3 : argv) : NULL;

    if (!text)
        return join_words(argv);
    return unwrap(text) ?: g_strdup(text);
}

static Fd open_in_proc(const Commands *commands, pid_t pid, const char *name)
{
    char path[32];

    g_snprintf(path, sizeof path, "%d/%s", pid, name);
    return open_beneath(commands->proc, path, O_RDONLY, 0);
}

static bool read_text(int fd, char *text, size_t size)
{
    ssize_t length = pread(fd, text, size - 1, 0);

    text[MAX(length, 0)] = '\0';
    return length > 0;
}

/* Never empty. */
static GStrv read_arguments(const Commands *commands, pid_t pid, guint *hash)
{
    g_auto(Fd) fd = open_in_proc(commands, pid, "cmdline");
    g_autofree char *text = g_malloc(ARGUMENTS_LIMIT + 1);
    int length = file_read_at(fd, text, ARGUMENTS_LIMIT, 0);
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    /* A program that has set its title leaves NULs after it. */
    while (length > 0 && !text[length - 1])
        length--;
    text[length = MAX(length, 0)] = '\0';
    for (const char *word = text; word <= text + length; word += strlen(word) + 1) {
        g_strv_builder_add(words, word);
        *hash = *hash * 31 + g_str_hash(word);
    }
    return g_strv_builder_end(words);
}

static pid_t status_field(const char *status, const char *name)
{
    const char *field = strstr(status, name);

    return field ? (pid_t)g_ascii_strtoll(field + strlen(name), NULL, 10) : 0;
}

/* `parent` is NULL for an orphan, and `before` is what the process was until its exec, or NULL. */
static RunCommand *classify(Commands *commands, Process *process, pid_t pid, const Process *parent,
                            const Process *before)
{
    g_auto(GStrv) argv = read_arguments(commands, pid, &process->arguments_hash);
    CommandRole above = parent ? parent->command->role : COMMAND_WHOLE, role = COMMAND_WHOLE;
    bool is_first = pid == RUN_COMMAND_PID || (parent && parent->is_init);
    bool is_shell = is_called(*argv, SHELLS), is_mkdir = is_called(*argv, NAMES("mkdir"));

    process->is_fork = above == COMMAND_SHELL && process->arguments_hash == parent->arguments_hash;
    if (is_agent(argv))
        role = COMMAND_AGENT;
    else if (is_shell && (is_first || process->is_fork || !first_operand(argv, &(bool){false})))
        role = COMMAND_SHELL;
    else if (is_first)
        role = COMMAND_PROGRAM;
    else if (before && before->command->role == COMMAND_WHOLE && !before->is_unsteady)
        return g_atomic_rc_box_acquire(before->command);
    else if (parent && above == COMMAND_WHOLE)
        return g_atomic_rc_box_acquire(parent->command);

    g_autofree char *line = command_line(argv, role == COMMAND_WHOLE && above != COMMAND_SHELL);
    bool goes_on = before && (before->is_fork || before->is_unsteady);

    process->is_unsteady = is_mkdir;
    return run_command_new(goes_on ? before->command->id : ++commands->last_id, role, line);
}

static const Process *find(Commands *commands, pid_t pid, unsigned may_learn)
{
    const Process *known = g_hash_table_lookup(commands->processes, GINT_TO_POINTER(pid));
    Process new = {0};
    char status[512];

    if (known && !read_text(known->comm, new.name, sizeof new.name))
        known = NULL;
    if (known && !known->is_unsteady && g_str_equal(known->name, new.name))
        return known;
    if (pid <= 1 || may_learn == 0)
        return NULL;

    /* Not `stat`, which waits for an exec that may be waiting for the server. */
    g_auto(Fd) comm = open_in_proc(commands, pid, "comm");
    g_auto(Fd) status_fd = open_in_proc(commands, pid, "status");
    if (!read_text(comm, new.name, sizeof new.name) || !read_text(status_fd, status, sizeof status))
        return NULL;

    pid_t leader = status_field(status, "\nTgid:"), parent = status_field(status, "\nPPid:");
    const Process *above = find(commands, leader != pid ? leader : parent, may_learn - 1);
    if (leader != pid && !above)
        return NULL;
    new.command = leader != pid ? g_atomic_rc_box_acquire(above->command)
                                : classify(commands, &new, pid, above, known);
    /* `wsfs enter` has a copy of init start its command. */
    new.is_init = parent == 1 && g_str_equal(new.name, "wsfs-init\n");
    new.comm = g_steal_fd(&comm);

    Process *process = g_memdup2(&new, sizeof new);
    g_hash_table_insert(commands->processes, GINT_TO_POINTER(pid), process);
    return process;
}

static gboolean has_gone(void *pid G_GNUC_UNUSED, void *process, void *data G_GNUC_UNUSED)
{
    char name[20];

    return !read_text(((const Process *)process)->comm, name, sizeof name);
}

RunCommand *commands_find(Commands *commands, pid_t thread, bool may_wait)
{
    if (thread <= 1 ||
        (may_wait ? pthread_mutex_lock(&commands->lock) : pthread_mutex_trylock(&commands->lock)))
        return NULL;
    if (may_wait && g_hash_table_size(commands->processes) >= commands->sweep_at) {
        g_hash_table_foreach_remove(commands->processes, has_gone, NULL);
        commands->sweep_at = g_hash_table_size(commands->processes) + MOST_PROCESSES;
    }

    const Process *process = find(commands, thread, may_wait ? MOST_ANCESTORS : 0);
    RunCommand *command = process ? g_atomic_rc_box_acquire(process->command) : NULL;
    pthread_mutex_unlock(&commands->lock);
    return command;
}

/*
 * Which command a process of the sandbox belongs to, from the sandbox's /proc. Thread-safe.
 *
 * An agent, a shell that reads commands, and the program that the run started each hand out
 * commands: every child of theirs is one, with all that it starts. What they write themselves is a
 * burst.
 */
#pragma once

#include "policy/base/fd.h"

typedef enum {
    COMMAND_WHOLE,   /* it is one step, however long it takes */
    COMMAND_PROGRAM, /* the program that the run started, unless it is one of the next two */
    COMMAND_AGENT,
    COMMAND_SHELL,
} CommandRole;

/* Constant and counted: release it with g_atomic_rc_box_release(). */
typedef struct {
    guint64 id; /* stays when a shell's child, having opened its redirections, starts its program */
    guint64 serial; /* does not */
    CommandRole role;
    char line[];
} RunCommand;

RunCommand *run_command_new(guint64 id, CommandRole role, const char *line);

typedef struct Commands Commands;

/* Takes over `proc`. */
Commands *commands_new(Fd proc);
void commands_free(Commands *commands);

/*
 * NULL if the process cannot be found. To learn of a new one takes its lock on its memory, which it
 * may hold while it waits for the server. So without `may_wait` that gives NULL too.
 */
RunCommand *commands_find(Commands *commands, pid_t thread, bool may_wait);

/* What the agent or the user asked for, without what was wrapped around it. */
char *command_line(char *const *argv, bool is_agents);

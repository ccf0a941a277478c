/* What a worker is given, and its line to the launcher. delegate/worker_process.h starts one. */
#pragma once

#include "launcher/common/options.h"

typedef enum {
    WORK_READS,   /* the workspace, its repository, its part of the store, and the plan's trees */
    WORK_TIDIES,  /* may also write the workspace's held files and history */
    WORK_CHANGES, /* and whatever the plan lets a run write */
} WorkRights;

typedef struct Work Work;

/*
 * Runs in the worker, and must begin with process_require_confined(): that is where the check of
 * `./dev lint` takes unconfined code to end. Returns an exit status, or -1 with *error set.
 */
typedef int (*WorkFunction)(const Work *work, GError **error);

struct Work {
    WorkFunction function;
    WorkRights rights;
    const Workspace *workspace;
    const Plan *plan;        /* or NULL */
    const char *also_reads;  /* one more directory, or NULL */
    const char *also_writes; /* likewise */
    bool needs_scratch;      /* an empty directory as TMPDIR, which goes with the worker */

    /* The run under which it records what it changes, or 0. */
    unsigned run;
    int journal_fd;

    /* Runs in the launcher, for work_ask(), and must distrust the question. May be NULL. */
    GBytes *(*answer)(const Work *work, GBytes *question, GError **error);

    /* For the two functions. The worker has a copy of the launcher's memory. */
    const Options *options;
    const void *data;

    int launcher; /* set in the worker */
};

/* In a worker: the launcher's answer, or NULL. */
GBytes *work_ask(const Work *work, GBytes *question, GError **error);

/* In a worker: hands its result to the launcher. */
void work_return(const Work *work, const void *data, size_t size);

/* What passes between the two. */
#define WORK_MESSAGE_LIMIT ((size_t)256 * 1024 * 1024)

typedef enum {
    WORK_QUESTION,
    WORK_ANSWER,
    WORK_RESULT,
    WORK_ERROR, /* the text of a GError */
} WorkMessage;

void work_send(int channel, WorkMessage kind, const void *data, size_t size);
void work_send_error(int channel, const GError *error);

/* NULL when the peer has gone, or is past the limit. A NUL that is not counted follows. */
GBytes *work_receive(int channel, WorkMessage *kind);

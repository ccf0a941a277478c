/*
 * Moves of refs, and how a worker asks the broker for them. A request has four fields for each
 * move: repository, name, old and new. The reply has one for each: a GitMoveResult and the reason
 * for a failure. Each field ends with a NUL.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef enum {
    GIT_MOVE_DONE = 'd',    /* it has the new value, or had it already */
    GIT_MOVE_CHANGED = 'c', /* someone else has given it another value than the old one */
    GIT_MOVE_FAILED = 'f',
} GitMoveResult;

/* policy/git/refs/read.h describes names and values. */
typedef struct {
    char *repository; /* the git directory that stores the ref */
    char *name, *old, *new;
    GitMoveResult result; /* 0 until the broker has answered */
    char *reason;         /* of a failure; else NULL */
} GitRefMove;

/* An empty list of GitRefMove. */
GPtrArray *git_moves_new(void);
void git_moves_add(GPtrArray *moves, const char *repository, const char *name, const char *old,
                   const char *new);

GBytes *git_moves_format_request(const GPtrArray *moves);
/* NULL if it is malformed. What the fields say is not checked. */
GPtrArray *git_moves_parse_request(GBytes *request);

GBytes *git_moves_format_reply(const GPtrArray *moves);
/* Sets `result` and `reason` of each move. False if the reply does not fit them. */
bool git_moves_parse_reply(GBytes *reply, GPtrArray *moves);

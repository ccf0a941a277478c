/*
 * The files of history consist of frames: a header, and then fields. A field is a string with its
 * NUL, or a number in groups of seven bits, lowest first. The checksums cover the frame's place
 * too: its run, its file and its offset. The first field of a frame is LOG_FORMAT.
 *
 *     log           the records of one change, each with FRAME_RECORD
 *     steps         a FRAME_STEP when a step begins, and more as it goes on
 *     checkpoints   a FRAME_CHECKPOINT
 */
#pragma once

#include "fs/history/log.h"

#define FRAME_LIMIT (1U << 20)

/* The fields, in the order of LogRecord but for `run`. u is a guint64, and s a string. */
#define FRAME_RECORD "uuuuuussuuuuuuususuuuuusss"
/*
 * Number, `began`, `last` or zeros, is_burst, files, refs, the log's length, and the command unless
 * that stays. The paths follow.
 */
#define FRAME_STEP "uuuuuuuuus"
/* Moment, time, label. */
#define FRAME_CHECKPOINT "uus"

/* Little-endian. */
typedef struct {
    guint32 size;       /* of the fields */
    guint32 size_check; /* so that a damaged size is not taken for a frame that is unfinished */
    guint64 checksum;
} FrameHeader;

typedef struct {
    unsigned run; /* 0 for the user's checkpoints */
    const char *file;
    guint64 offset;
} FramePlace;

guint32 frame_size_check(FramePlace place, guint32 size);
guint64 frame_checksum(FramePlace place, const char *fields, guint32 size);

/* Adds fields to a frame, which starts as an empty string. A string may be NULL. */
void frame_add(GString *frame, const char *types, ...);

/*
 * Appends the frame to `fd`, which nobody else may write meanwhile, and empties it. Returns the
 * offset at which it starts; or a negative errno, and then nothing of it is in the file.
 */
gint64 frame_write(GString *frame, int fd, unsigned run, const char *file);

/* Opens the `clock` in the `history` directory. */
Fd frame_open_clock(int dir);

#define FRAME_TICK_STEP '.'
#define FRAME_TICK_CUT '|' /* ends all steps */

/* Begins a new moment and returns it, or a negative errno. */
gint64 frame_tick(int clock, char tick);

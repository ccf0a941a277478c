#include "fs/history/checkpoint.h"

#include <fcntl.h>
#include <sys/file.h>

#include "fs/history/frame.h"
#include "policy/base/open.h"
#include "policy/base/stamp.h"

/* Of one run's file: thousands of checkpoints. */
#define QUOTA ((off_t)256 * 1024)

static Fd open_checkpoints(int workspace, int dir, unsigned run)
{
    g_autofree char *name = g_strdup_printf("%u", run);
    g_auto(Fd) run_dir = run > 0 ? open_made_dir(dir, name, 0700) : -1;

    if (run > 0 && run_dir < 0)
        return run_dir;
    return open_beneath(run > 0 ? run_dir : workspace, LOG_CHECKPOINTS,
                        O_WRONLY | O_CREAT | O_NONBLOCK, 0600);
}

gint64 checkpoint_cut(int dir)
{
    g_auto(Fd) clock = dir < 0 ? dir : frame_open_clock(dir);

    return clock < 0 ? clock : frame_tick(clock, FRAME_TICK_CUT);
}

gint64 checkpoint_add(int workspace, unsigned run, const char *label)
{
    g_auto(Fd) dir = open_made_dir(workspace, LOG_DIR, 0700);
    g_auto(Fd) file = dir < 0 ? dir : open_checkpoints(workspace, dir, run);
    g_autoptr(GString) frame = g_string_new(NULL);

    if (file < 0)
        return file;
    if (flock(file, LOCK_EX) < 0)
        return -errno;
    if (run > 0 && lseek(file, 0, SEEK_END) > QUOTA)
        return -EDQUOT;

    gint64 moment = checkpoint_cut(dir);
    if (moment < 0)
        return moment;
    frame_add(frame, FRAME_CHECKPOINT, moment, stamp_now(), label);

    gint64 offset = frame_write(frame, file, run, LOG_CHECKPOINTS);
    return offset < 0 ? offset : moment;
}

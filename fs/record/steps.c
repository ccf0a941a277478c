#include "fs/record/steps.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "fs/record/format.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

void step_add_file(GString *out, StepRecordKind kind, gint64 time, const Stamp *stamp,
                   const char *flags, const char *path, const char *more)
{
    record_add(out, (char)kind, "uouuuusss", (guint64)time, (mode_t)stamp->mode, stamp->ino,
               stamp->size, (guint64)stamp->mtime, (guint64)stamp->links, flags, path, more);
}

char *step_dir_name(const StepId *step)
{
    return g_strdup_printf("%012" G_GUINT64_FORMAT "-%u.%u", step->moment, step->run, step->number);
}

static int compare_steps(const void *one, const void *other)
{
    const StepId *a = one, *b = other;

    if (a->moment != b->moment)
        return a->moment < b->moment ? -1 : 1;
    return a->run != b->run ? (int)a->run - (int)b->run : (int)a->number - (int)b->number;
}

GArray *steps_list(int dir)
{
    g_autoptr(GPtrArray) names = file_list(dir, "");
    GArray *steps = g_array_new(FALSE, FALSE, sizeof(StepId));

    for (guint i = 0; names && i < names->len; i++) {
        char *rest;
        StepId step = {.moment = g_ascii_strtoull(names->pdata[i], &rest, 10)};

        step.run = *rest == '-' ? (unsigned)g_ascii_strtoull(rest + 1, &rest, 10) : 0;
        step.number = *rest == '.' ? (unsigned)g_ascii_strtoull(rest + 1, &rest, 10) : 0;
        if (step.run > 0 && step.number > 0 && !*rest)
            g_array_append_val(steps, step);
    }
    g_array_sort(steps, compare_steps);
    return steps;
}

guint64 step_size(int dir, const StepId *step)
{
    g_autofree char *name = step_dir_name(step);
    g_autoptr(GPtrArray) files = file_list(dir, name);
    guint64 size = 0;

    for (guint i = 0; files && i < files->len; i++) {
        g_autofree char *path = g_build_filename(name, files->pdata[i], NULL);
        struct stat st;

        if (fstatat(dir, path, &st, AT_SYMLINK_NOFOLLOW) == 0)
            size += (guint64)st.st_size;
    }
    return size;
}

void step_remove(int dir, const StepId *step)
{
    g_autofree char *name = step_dir_name(step);
    g_autoptr(GPtrArray) files = file_list(dir, name);

    for (guint i = 0; files && i < files->len; i++) {
        g_autofree char *path = g_build_filename(name, files->pdata[i], NULL);

        unlinkat(dir, path, 0);
    }
    unlinkat(dir, name, AT_REMOVEDIR);
}

guint64 steps_dropped(int dir)
{
    char text[32] = "";

    return readlinkat(dir, "dropped", text, sizeof text - 1) < 0 ? 0
                                                                 : g_ascii_strtoull(text, NULL, 10);
}

/* The mark comes first, so that no step goes missing in silence. A symlink takes no disk block. */
void step_drop(int dir, const StepId *step)
{
    g_autofree char *text = g_strdup_printf("%" G_GUINT64_FORMAT, step->moment);

    if (step->moment > steps_dropped(dir)) {
        unlinkat(dir, "dropped.new", 0);
        if (symlinkat(text, dir, "dropped.new") == 0)
            renameat(dir, "dropped.new", dir, "dropped");
    }
    step_remove(dir, step);
}

Fd steps_open_moments(int dir)
{
    return open_beneath(dir, STEP_MOMENTS, O_RDWR | O_APPEND | O_CREAT | O_NONBLOCK, 0600);
}

gint64 steps_cut(int moments, const StepMoment *moment)
{
    g_autoptr(GString) record = g_string_new(NULL);

    record_add(record, STEP_MOMENT, "uussuu", (guint64)STEP_FORMAT, (guint64)g_get_real_time(),
               moment->kind, moment->label, (guint64)moment->run, moment->target);

    off_t length = record_write(moments, record) ? lseek(moments, 0, SEEK_CUR) : -1;
    return length < 0 ? -errno : length;
}

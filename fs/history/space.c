#include "fs/history/space.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>

#include "policy/base/file.h"
#include "policy/base/open.h"

/* Originals come under the limit as they age, which only a measurement finds. */
#define MEASURE_EVERY_SECONDS ((gint64)24 * 60 * 60)

/* Pruning leaves this part of the limit free, so that it is not needed again at once. */
#define SLACK 8

typedef struct {
    guint64 size;
    gint64 measured;
} Spent;

typedef struct {
    unsigned run;
    SpaceClass kind;
    bool is_pack;
    guint64 size;
    char name[SPACE_LINK_DIGITS + 1];
} Stored;

const char *space_class_name(SpaceClass kind)
{
    static const char *const names[] = {"rebuilt", "made", "original"};

    return names[kind];
}

Fd space_open(const char *workspace_dir, bool make)
{
    g_auto(Fd) workspace = sys(open(workspace_dir, O_PATH | O_DIRECTORY | O_CLOEXEC));

    if (workspace < 0)
        return workspace;
    return make ? open_made_dir(workspace, LOG_DIR, 0700)
                : open_beneath(workspace, LOG_DIR, O_PATH | O_DIRECTORY, 0);
}

static int compare_runs(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

GArray *space_runs(int dir)
{
    g_autoptr(GPtrArray) names = dir < 0 ? NULL : file_list(dir, "");
    GArray *runs = g_array_new(FALSE, FALSE, sizeof(unsigned));
    guint64 run;

    for (guint i = 0; names && i < names->len; i++)
        if (g_ascii_string_to_unsigned(names->pdata[i], 10, 1, G_MAXINT, &run, NULL))
            g_array_append_vals(runs, &(unsigned){(unsigned)run}, 1);
    g_array_sort(runs, compare_runs);
    return runs;
}

/* All zero for what is missing. */
static struct stat stat_in_run(int dir, unsigned run, const char *name)
{
    g_autofree char *path = g_strdup_printf("%u/%s", run, name);
    struct stat st = {0};

    fstatat(dir, path, &st, AT_SYMLINK_NOFOLLOW);
    return st;
}

guint64 space_log_length(int dir, unsigned run)
{
    return (guint64)stat_in_run(dir, run, LOG_FILE).st_size;
}

bool space_lengths(int dir, unsigned run, LogLengths *lengths)
{
    g_autofree char *mark = g_strdup_printf(LOG_INCOMPLETE, run);

    lengths->log = space_log_length(dir, run);
    lengths->steps = (guint64)stat_in_run(dir, run, LOG_STEPS).st_size;
    return lengths->log > 0 || stat_in_run(dir, run, LOG_CHECKPOINTS).st_size > 0 ||
           file_entry_type(dir, mark, 0);
}

static bool is_recent(int dir, unsigned run)
{
    return time(NULL) - stat_in_run(dir, run, LOG_FILE).st_mtime < SPACE_KEEP_SECONDS;
}

bool space_must_keep(int dir, unsigned run)
{
    return stat_in_run(dir, run, space_class_name(SPACE_ORIGINAL)).st_mode && is_recent(dir, run);
}

static Fd open_class(int dir, unsigned run, SpaceClass kind)
{
    g_autofree char *path = g_strdup_printf("%u/%s", run, space_class_name(kind));

    return open_beneath(dir, path, O_PATH | O_DIRECTORY, 0);
}

/* Returns the size of the class, and adds its files to `found` unless that is NULL. */
static guint64 measure(int dir, unsigned run, SpaceClass kind, GArray *found)
{
    g_auto(Fd) files = open_class(dir, run, kind);
    g_autoptr(GPtrArray) names = files < 0 ? NULL : file_list(files, "");
    guint64 size = 0;
    struct stat st;

    for (guint i = 0; names && i < names->len; i++) {
        if (fstatat(files, names->pdata[i], &st, AT_SYMLINK_NOFOLLOW) < 0)
            continue;

        Stored file = {run, kind, g_str_has_prefix(names->pdata[i], SPACE_PACK), st.st_size, ""};
        g_strlcpy(file.name, names->pdata[i], sizeof file.name);
        size += file.size;
        if (found)
            g_array_append_val(found, file);
    }
    return size;
}

SpaceUsed space_used(int dir)
{
    g_autoptr(GArray) runs = space_runs(dir);
    SpaceUsed used = {0};

    for (guint i = 0; i < runs->len; i++) {
        unsigned run = g_array_index(runs, unsigned, i);
        guint64 *originals = is_recent(dir, run) ? &used.originals : &used.versions;
        LogLengths lengths;

        space_lengths(dir, run, &lengths);
        used.logs += lengths.log + lengths.steps;
        used.versions += measure(dir, run, SPACE_REBUILT, NULL);
        used.versions += measure(dir, run, SPACE_MADE, NULL);
        *originals += measure(dir, run, SPACE_ORIGINAL, NULL);
    }
    return used;
}

/* By class, then the largest, and the packs of small versions last, oldest first. */
static int compare_stored(const void *one, const void *other)
{
    const Stored *a = one, *b = other;

    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    if (a->is_pack != b->is_pack)
        return a->is_pack - b->is_pack;
    if (!a->is_pack && a->size != b->size)
        return a->size > b->size ? -1 : 1;
    return a->run != b->run ? (int)a->run - (int)b->run : strverscmp(a->name, b->name);
}

/* The mark comes first, so that nothing that is pruned looks damaged. It takes no disk block. */
static void drop(int dir, const Stored *file)
{
    g_autofree char *path =
        g_strdup_printf("%u/%s" SPACE_PRUNED, file->run, space_class_name(file->kind));
    g_auto(Fd) mark = open_beneath(dir, path, O_RDONLY | O_CREAT | O_NONBLOCK, 0600);
    g_auto(Fd) files = open_class(dir, file->run, file->kind);

    unlinkat(files, file->name, 0);
}

/* The files that they describe then count as originals. */
static void forget_stamps(int dir, gint64 before)
{
    g_auto(Fd) stamps = open_beneath(dir, SPACE_STAMPS, O_PATH | O_DIRECTORY, 0);
    g_autoptr(GPtrArray) hours = stamps < 0 ? NULL : file_list(stamps, "");

    for (guint i = 0; hours && i < hours->len; i++)
        if (g_ascii_strtoll(hours->pdata[i], NULL, 10) < before / SPACE_STAMPS_SECONDS)
            unlinkat(stamps, hours->pdata[i], 0);
}

/* Returns what the limit bounds afterwards. */
static guint64 prune(int dir, guint64 limit)
{
    g_autoptr(GArray) runs = space_runs(dir);
    g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(Stored));
    guint64 size = 0;

    for (guint i = 0; i < runs->len; i++) {
        unsigned run = g_array_index(runs, unsigned, i);

        size += measure(dir, run, SPACE_REBUILT, files);
        size += measure(dir, run, SPACE_MADE, files);
        if (!is_recent(dir, run))
            size += measure(dir, run, SPACE_ORIGINAL, files);
    }
    forget_stamps(dir, time(NULL) - SPACE_KEEP_SECONDS);
    if (size <= limit)
        return size;
    g_array_sort(files, compare_stored);
    for (guint i = 0; i < files->len && size > limit - limit / SLACK; i++) {
        drop(dir, &g_array_index(files, Stored, i));
        size -= g_array_index(files, Stored, i).size;
    }
    return size;
}

void space_spend(int dir, guint64 size, guint64 limit)
{
    g_auto(Fd) file = open_beneath(dir, "spent", O_RDWR | O_CREAT | O_NONBLOCK, 0600);
    gint64 now = time(NULL);
    Spent spent = {0};

    flock(file, LOCK_EX);
    file_read_at(file, (char *)&spent, sizeof spent, 0);
    spent.size += size;
    if (spent.size > limit || spent.measured > now || spent.measured < now - MEASURE_EVERY_SECONDS)
        spent = (Spent){prune(dir, limit), now};
    file_write_at(file, (const char *)&spent, sizeof spent, 0);
}

void space_free_run(int dir, unsigned run)
{
    g_autoptr(GArray) files = g_array_new(FALSE, FALSE, sizeof(Stored));
    g_autofree char *name = g_strdup_printf("%u", run);
    g_auto(Fd) run_dir = open_beneath(dir, name, O_PATH | O_DIRECTORY, 0);

    /* What runs have made from its originals is all that will be left of those. */
    if (space_must_keep(dir, run))
        forget_stamps(dir, G_MAXINT64);
    for (SpaceClass kind = 0; kind < SPACE_CLASSES; kind++)
        measure(dir, run, kind, files);
    for (guint i = 0; i < files->len; i++)
        drop(dir, &g_array_index(files, Stored, i));
    for (SpaceClass kind = 0; kind < SPACE_CLASSES; kind++)
        unlinkat(run_dir, space_class_name(kind), AT_REMOVEDIR);
}

void space_remove_run(int dir, unsigned run)
{
    g_autofree char *name = g_strdup_printf("%u", run);
    g_autofree char *mark = g_strdup_printf(LOG_INCOMPLETE, run);
    g_auto(Fd) run_dir = open_beneath(dir, name, O_PATH | O_DIRECTORY, 0);

    unlinkat(dir, mark, 0);
    if (run_dir < 0)
        return;
    space_free_run(dir, run);

    g_autoptr(GPtrArray) names = file_list(run_dir, "");
    for (guint i = 0; names && i < names->len; i++)
        unlinkat(run_dir, names->pdata[i], 0);
    unlinkat(dir, name, AT_REMOVEDIR);
}

/*
 * The input is a run's journal, a step's log in the first format, and a record of grants. What the
 * first two say is replayed, so this tries the replay on records that no saver would write.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>

#include "launcher/plan/grants.h"
#include "launcher/store/subtree.h"
#include "launcher/worker/history/effect.h"
#include "launcher/worker/history/released.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static Workspace workspace = {.name = "fuzz", .project = "/home/me/shop"};

static void clean_up(void)
{
    subtree_remove(workspace.dir, NULL);
}

static void set_up(void)
{
    g_autofree char *made = g_dir_make_tmp("wsfs-fuzz-XXXXXX", NULL);

    workspace.dir = store_intern(realpath(made, NULL));

    g_autofree char *runs = runs_dir(&workspace);
    mkdir(runs, 0700);
    atexit(clean_up);
}

/* Every third record is someone else's. */
static void replay(Converted *given)
{
    g_autoptr(Converted) converted = given;
    g_autoptr(Playback) playback = playback_new();

    for (guint i = 0; i < converted->records->len; i++)
        playback_record(playback, &g_array_index(converted->records, LogRecord, i), i + 1,
                        i % 3 != 2);

    g_autoptr(GArray) effects = effect_list(playback);
    for (guint i = 0; i < effects->len; i++)
        g_assert(*g_array_index(effects, Effect, i).path == '/');
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const LogStep step = {.run = 1, .number = 1, .began = TIME_START};
    g_autoptr(GString) log = g_string_new_len((const char *)data, (gssize)size);
    g_autoptr(GBytes) content = g_bytes_new_static(data, size);
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);

    if (!workspace.dir)
        set_up();

    g_autofree char *path = runs_journal_path(&workspace, 1);
    g_file_set_contents_full(path, log->str, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, NULL);

    g_autoptr(HistoryRun) journal = history_read(&workspace, 1);
    replay(released_convert_journal(journal));
    replay(released_convert_step(log->str, size, &step, NULL));

    grants_parse(content, rules);
    for (guint i = 0; i < rules->len; i++)
        g_assert(((const Rule *)rules->pdata[i])->verb != RULE_RO);
    return 0;
}

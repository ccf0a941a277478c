#include "launcher/worker/history/results.h"

#include "launcher/worker/history/load.h"
#include "policy/base/stamp.h"

static void note_result(const LogRecord *record, void *results)
{
    const LogVersion *left = &record->version;

    if (record->kind == LOG_RESULT && !(record->flags & LOG_ORIGINAL))
        g_hash_table_insert(results, g_memdup2(&left->inode, sizeof left->inode),
                            g_memdup2(&left->mtime, sizeof left->mtime));
}

GHashTable *results_load(const Timeline *timeline)
{
    GHashTable *results = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);

    records_visit(timeline, note_result, results);
    return results;
}

bool results_have(GHashTable *results, const Timeline *timeline, const char *path)
{
    g_autofree char *whole = g_build_filename(timeline->workspace->project, path, NULL);
    struct stat st;

    if (lstat(whole, &st) < 0)
        return false;

    const gint64 *mtime = g_hash_table_lookup(results, &(guint64){st.st_ino});
    return mtime && *mtime == stamp_of(&st).mtime;
}

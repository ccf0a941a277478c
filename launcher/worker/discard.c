/* `wsfs discard`: drop held changes. */
#include "launcher/common/activity.h"
#include "launcher/sandbox/process.h"
#include "launcher/worker/held_report.h"
#include "launcher/worker/jobs.h"
#include "launcher/worker/own_run.h"
#include "policy/base/text.h"

/* A file of the host's comes back into view only with its directory. */
static bool hides_chosen(const Held *held, const HeldEntry *entry, const char *chosen)
{
    return chosen && path_below(chosen, entry->path) &&
           S_ISDIR(held_type(held->host, entry->path)) &&
           !S_ISDIR(held_type(held->files, entry->path));
}

static bool drop_chosen(const OwnRun *own, GHashTable *choice, GHashTable *dropped, GError **error)
{
    const Held *held = own->held;
    g_autoptr(GPtrArray) entries = held_table_below(held->table, "/");
    g_autoptr(Activity) activity = activity_begin("discarding");
    const char *last = NULL;

    for (unsigned i = entries ? entries->len : 0; i-- > 0;) {
        const HeldEntry *entry = entries->pdata[i];

        if (!held_is_chosen(choice, entry->path) && !hides_chosen(held, entry, last))
            continue;
        if ((errno = -direct_drop_held(own->direct, entry->path)) != 0)
            return text_fail_errno(error, "discard %s", entry->path);
        g_hash_table_add(dropped, g_strdup(last = entry->path));
        activity_count();
    }
    return true;
}

int discard_work(const Work *work, GError **error)
{
    process_require_confined();

    const Options *options = work->options;
    const Workspace *workspace = work->workspace;
    g_autoptr(OwnRun) own = own_run_new(work->plan, true, error);
    if (!own || !own_run_record(own, work->run, work->journal_fd, error) ||
        !held_store_lock(own->held, error))
        return -1;

    g_autoptr(GPtrArray) changes = held_changes(own->held);
    g_autoptr(GHashTable) choice = held_choice(options, workspace);
    g_autoptr(GHashTable) dropped = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!held_check_choice(options, choice, changes, error) ||
        !drop_chosen(own, choice, dropped, error))
        return -1;
    held_table_unlock(own->held->table);
    for (unsigned i = changes->len; i-- > 0;)
        if (!g_hash_table_contains(dropped, ((const HeldChange *)changes->pdata[i])->entry->path))
            g_ptr_array_remove_index(changes, i);
    for (unsigned i = 0; !options->json && i < changes->len; i++)
        held_print(changes->pdata[i], workspace);
    held_report(options, workspace, changes, "Discarded");
    return 0;
}

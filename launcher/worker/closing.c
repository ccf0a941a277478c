/* What is read when a run has ended. */
#include <string.h>

#include "launcher/sandbox/process.h"
#include "launcher/worker/held_list.h"
#include "launcher/worker/jobs.h"
#include "launcher/worker/journal.h"
#include "policy/base/text.h"

#define REFUSALS_SHOWN 5U

static char *describe_refusal(const HistoryRefusal *refusal, const char *project)
{
    g_autoptr(GString) line = history_refusal_subject(refusal, project);

    g_string_append_printf(line, ": %s", refusal->rule);
    if (*refusal->detail)
        g_string_append_printf(line, " (%s)", refusal->detail);
    if (*refusal->remedy)
        g_string_append_printf(line, "; allow it with %s", refusal->remedy);
    return text_escape(line->str);
}

int refusals_work(const Work *work, G_GNUC_UNUSED GError **error)
{
    process_require_confined();

    const Workspace *workspace = work->workspace;
    g_autoptr(HistoryRun) history = history_read(workspace, *(const unsigned *)work->data);
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    /* The latest come first: they are the likeliest cause of a failure. */
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = history->refusals->len; i-- > 0;) {
        char *line = describe_refusal(history->refusals->pdata[i], workspace->project);

        if (g_hash_table_add(seen, line) && g_hash_table_size(seen) <= REFUSALS_SHOWN)
            g_string_append_printf(text, "wsfs: refused %s\n", line);
    }
    if (g_hash_table_size(seen) > REFUSALS_SHOWN)
        g_string_append_printf(text, "wsfs: and %u more; see `wsfs log -w %s`\n",
                               g_hash_table_size(seen) - REFUSALS_SHOWN, workspace->name);
    work_return(work, text->str, text->len);
    return 0;
}

int held_tidy_work(const Work *work, G_GNUC_UNUSED GError **error)
{
    process_require_confined();
    held_tidy(work->workspace);
    return 0;
}

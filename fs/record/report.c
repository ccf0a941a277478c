#include "fs/record/report.h"

#include <stdio.h>
#include <string.h>

#include "fs/core/view_path.h"
#include "policy/base/text.h"

static void trace(const FsEvent *event)
{
    static const char *const verdicts[] = {
        [POLICY_HIDDEN] = "hidden",
        [POLICY_ANCESTOR] = "passage",
        [POLICY_RO] = "ro",
        [POLICY_RW] = "rw",
    };
    const Rule *rule = event->sight.rule;
    g_autofree char *text = rule_text(rule);
    g_autofree char *line = g_strdup_printf(
        "%s %s%s%s: %s by %s (%s)%s%s = %s", event->op, event->from ? event->from : "",
        event->from ? " -> " : "", event->path,
        event->kind == FS_EVENT_REFUSED ? "refused" : verdicts[event->sight.access], text,
        rule->origin, event->detail ? ", " : "", event->detail ? event->detail : "",
        event->error ? strerrorname_np(event->error) : "ok");
    g_autofree char *escaped = text_escape(line);

    fprintf(stderr, "%s\n", escaped);
}

void report_event(Fs *fs, const FsEvent *event)
{
    pthread_rwlock_rdlock(&fs->observing);
    if (fs->config.trace)
        trace(event);
    if (fs->config.observer)
        fs->config.observer(fs->config.observer_data, event);
    pthread_rwlock_unlock(&fs->observing);
}

void report_operation(Fs *fs, Node *node, const char *op, int result)
{
    g_auto(ViewPath) at = VIEW_PATH_NONE;

    if (!fs->config.trace && !(report_is_full(fs) && result < 0))
        return;
    view_path_of_node(&at, fs, node);

    FsEvent event = {
        .kind = FS_EVENT_OTHER,
        .op = op,
        .path = at.path,
        .sight = at.sight,
        .error = -MIN(result, 0),
    };
    report_event(fs, &event);
}

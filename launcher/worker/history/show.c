/* `wsfs show`: hands over one saved version. */
#include <string.h>

#include "launcher/sandbox/process.h"
#include "launcher/worker/history/disk.h"
#include "launcher/worker/history/load.h"
#include "launcher/worker/history/report.h"
#include "policy/base/file.h"
#include "policy/base/text.h"

#define PIECE ((guint64)64 * 1024)

/* A terminal must not take a run's bytes for commands. */
static int put(const char *data, size_t size)
{
    if (!isatty(STDOUT_FILENO))
        return file_send(STDOUT_FILENO, data, size);

    g_autoptr(GString) text = g_string_new(NULL);
    for (const char *end = data + size; data < end; data++) {
        bool is_plain = g_ascii_isprint(*data) || *data == '\n' || *data == '\t';

        g_string_append_printf(text, is_plain ? "%c" : "\\x%02x", (guchar)*data);
    }
    return file_send(STDOUT_FILENO, text->str, text->len);
}

static bool show(const Timeline *timeline, const LogVersion *version, const char *id,
                 GError **error)
{
    const Disk disk = {timeline->dir, timeline->history, NULL, NULL};
    g_autofree char *data = g_malloc(PIECE);
    g_auto(Fd) fd = -1;
    int result = version->content.skipped > 0 ? -ENODATA : disk_open_stored(&disk, version, &fd);

    if (result < 0)
        return text_fail(error, "show %s: %s", id, disk_why(result));
    for (guint64 done = 0; done < version->size; done += PIECE) {
        size_t size = MIN(version->size - done, PIECE);

        if (file_read_at(fd, data, size, (off_t)(version->content.offset + done)) != (int)size ||
            put(data, size) < 0)
            return text_fail_errno(error, "show %s", id);
    }
    return true;
}

int show_work(const Work *work, GError **error)
{
    process_require_confined();

    const char *id = work->options->arguments[0];
    g_auto(GStrv) parts = g_strsplit(id, ":", 2);
    guint64 number = 0, wanted = 0;
    bool is_id = parts[0] && parts[1] &&
                 g_ascii_string_to_unsigned(parts[0], 10, 1, G_MAXINT, &number, NULL) &&
                 g_ascii_string_to_unsigned(parts[1], 10, 1, G_MAXUINT, &wanted, NULL);
    g_autoptr(Timeline) timeline = load_timeline(work->workspace, (unsigned)number, error);
    const Run *run = timeline && is_id ? timeline_run(timeline, number) : NULL;
    g_auto(Records) records = {0};

    if (!timeline)
        return -1;
    if (run)
        records_open(&records, timeline, run);
    while (records.record && records.number < wanted)
        records_next(&records);
    if (records.record)
        return show(timeline, &records.record->version, id, error) ? 0 : -1;
    text_fail(error, "show %s: %s; `wsfs history%s PATH` lists the versions of a file", id,
              records.damage ?: "no saved version has that id",
              ((const HistoryJob *)work->data)->option);
    return -1;
}

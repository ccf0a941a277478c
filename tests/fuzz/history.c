/*
 * The readers of history. The input is a file as it is, and also the fields of a frame with right
 * checksums, as a server that was taken over could write it. It is a command line, too.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "fs/history/command.h"
#include "fs/history/frame.h"
#include "fs/history/reader.h"
#include "fs/history/space.h"
#include "fs/history/versions.h"
#include "policy/base/file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const files[] = {LOG_FILE, LOG_STEPS, LOG_CHECKPOINTS};
static char *top;
static Fd workspace, dir;

static void clean_up(void)
{
    space_remove_run(dir, 1);
    unlinkat(workspace, LOG_DIR, AT_REMOVEDIR);
    rmdir(top);
}

static void store(const char *name, const char *data, size_t size, bool is_framed)
{
    g_autofree char *path = g_strconcat("1/", name, NULL);
    g_auto(Fd) fd = openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    g_autoptr(GString) frame = g_string_new(NULL);

    if (!is_framed)
        file_send(fd, data, size);
    for (int i = 0; is_framed && i < 2; i++) {
        frame_add(frame, "");
        frame_write(g_string_append_len(frame, data, (gssize)size), fd, 1, name);
    }
}

static void read_all(void)
{
    const char *damage = NULL;
    g_autoptr(LogRun) run = log_run_read(dir, 1, (LogLengths){0}, false);
    g_autoptr(LogReader) reader = log_reader_new(dir, run);
    g_autoptr(GArray) checkpoints = log_checkpoints(workspace, &damage);

    for (guint i = 0; i < run->steps->len; i++)
        g_assert(((LogStep *)run->steps->pdata[i])->number == i + 1);
    for (const LogRecord *record; (record = log_reader_next(reader));) {
        g_auto(Fd) fd = -1;

        g_assert(record->top <= strlen(record->path));
        g_assert(record->version.content.skipped <= record->version.size);
        g_assert((version_open(dir, &record->version, &fd) == VERSION_WHOLE) == (fd >= 0));
    }
    log_checkpoint_find(checkpoints, "label");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) words = g_strsplit(text ?: "", "\t", -1);

    if (!top) {
        top = g_dir_make_tmp("wsfs-fuzz-XXXXXX", NULL);
        workspace = open(top, O_PATH);
        dir = space_open(top, true);
        mkdirat(dir, "1", 0700);
        atexit(clean_up);
    }
    for (int is_framed = 0; is_framed <= 1; is_framed++) {
        for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
            store(files[i], (const char *)data, size, is_framed);
        read_all();
    }
    if (words[0])
        g_free(command_line(words, true));
    return 0;
}

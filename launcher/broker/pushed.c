#include "launcher/broker/pushed.h"

#include <fcntl.h>
#include <string.h>

#include "policy/base/file.h"
#include "policy/base/text.h"

#define FILE_LIMIT ((size_t)64 * 1024 * 1024)

/*
 * The first line. Each other is "+" for a branch that was made or else "-", then perhaps
 * " TIP THEIRS ", and then "REF URL". The last line about a branch counts.
 */
#define FORMAT "wsfs branches 1\n"

Pushed pushed_find(const Workspace *workspace, const char *url, const char *ref)
{
    g_autofree char *path = g_build_filename(workspace->dir, "branches", NULL);
    g_autofree char *key = g_strconcat(ref, " ", url, NULL);
    g_autoptr(GBytes) content = NULL;
    Pushed pushed = {false, "", ""};

    if (file_read_path(path, 0, FILE_LIMIT, &content) < 0 ||
        !g_str_has_prefix(g_bytes_get_data(content, NULL) ?: "", FORMAT))
        return pushed;

    g_auto(GStrv) lines = g_strsplit(g_bytes_get_data(content, NULL), "\n", -1);
    for (char **line = lines; *line; line++) {
        if (g_strcmp0(strstr(*line, "refs/"), key) != 0)
            continue;

        g_auto(GStrv) fields = g_strsplit(*line, " ", 4);
        pushed = (Pushed){**line == '+', "", ""};
        if (strlen(fields[0]) == 1 && g_strv_length(fields) == 4) {
            pushed.tip = g_intern_string(fields[1]);
            pushed.theirs = g_intern_string(fields[2]);
        }
    }
    return pushed;
}

bool pushed_note(const Workspace *workspace, const char *url, const char *ref, Pushed pushed,
                 GError **error)
{
    g_autofree char *path = g_build_filename(workspace->dir, "branches", NULL);
    g_auto(Fd) file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

    if (file < 0)
        return text_fail_errno(error, "write %s", path);

    g_autofree char *line =
        g_strdup_printf("%s%c %s %s %s %s\n", lseek(file, 0, SEEK_END) ? "" : FORMAT,
                        pushed.made ? '+' : '-', pushed.tip, pushed.theirs, ref, url);
    return file_send(file, line, strlen(line)) >= 0 || text_fail_errno(error, "write %s", path);
}

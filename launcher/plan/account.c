#include "launcher/plan/account.h"

#include <glib.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/file.h"

#define FILE_LIMIT ((size_t)64 * 1024 * 1024)

/* The file's text, ready for one more line; or NULL if it is unreadable or has an entry for `id`.
 */
static GString *read_if_lacking(const char *path, unsigned id)
{
    g_autoptr(GBytes) content = NULL;
    g_autofree char *field = g_strdup_printf(":%u:", id);

    if (file_read_path(path, 0, FILE_LIMIT, &content) < 0)
        return NULL;

    const char *text = g_bytes_get_data(content, NULL);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (char **line = lines; *line; line++) {
        const char *password = strchr(*line, ':');
        const char *number = password ? strchr(password + 1, ':') : NULL;

        if (number && **line != '#' && g_str_has_prefix(number, field))
            return NULL;
    }
    GString *file = g_string_new(text);
    if (file->len > 0 && file->str[file->len - 1] != '\n')
        g_string_append_c(file, '\n');
    return file;
}

char *account_passwd(const char *home)
{
    GString *file = read_if_lacking("/etc/passwd", geteuid());

    if (!file)
        return NULL;
    /* ssh and others refuse to work for a uid without a name, so one is made up if need be. */
    const struct passwd *user = getpwuid(geteuid());
    g_autofree char *gecos = g_strdelimit(g_strdup(user ? user->pw_gecos : ""), ":\n", ' ');
    g_string_append_printf(file, "%s:x:%u:%u:%s:%s:%s\n", user ? user->pw_name : "user", geteuid(),
                           getegid(), gecos, strpbrk(home, ":\n") ? "/" : home,
                           user ? user->pw_shell : "/bin/sh");
    return g_string_free(file, FALSE);
}

char *account_group(void)
{
    GString *file = read_if_lacking("/etc/group", getegid());

    if (!file)
        return NULL;
    const struct group *group = getgrgid(getegid());
    g_string_append_printf(file, "%s:x:%u:\n", group ? group->gr_name : "user", getegid());
    return g_string_free(file, FALSE);
}

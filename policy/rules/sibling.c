#include "policy/rules/sibling.h"

#include <errno.h>
#include <sys/stat.h>

#define RANDOM_LENGTH 6 /* mkstemp's */

/* The length of the SQLite suffix that `name` ends with, or 0. */
static size_t sqlite_suffix(Name name)
{
    static const char *const suffixes[] = {"-journal", "-wal", "-shm"};
    const char *dash = memrchr(name.text, '-', name.length);

    for (size_t i = 0; dash && i < G_N_ELEMENTS(suffixes); i++)
        if (name_is((Name){dash, name.text + name.length - dash}, suffixes[i]))
            return strlen(suffixes[i]);
    return 0;
}

bool sibling_is_sqlite(Name name)
{
    return sqlite_suffix(name) > 0;
}

/*
 * Whether what follows the file's name marks a temporary file. The test is narrow because other
 * programs on the host read the likes of `.zshrc.local` and `id_ed25519.pub`.
 */
static bool is_temporary_suffix(const char *suffix)
{
    static const char *const passing[] = {"tmp", "temp", "lock", "new",  "part",
                                          "swp", "swo",  "swx",  "swpx", NULL};
    static const char *const lasting[] = {"bak", "backup", "local", "private", "secret", NULL};
    g_auto(GStrv) words = g_strsplit_set(suffix, ".-_", -1);
    bool temporary = false;

    if (strcmp(suffix, "~") == 0)
        return true;
    if (!words[0] || *words[0] != '\0')
        return false;
    for (char **word = words + 1; *word; word++) {
        if (g_strv_contains(lasting, *word))
            return false;
        temporary |= g_strv_contains(passing, *word) || strpbrk(*word, "0123456789");
    }
    return temporary ||
           (*suffix == '.' && strlen(suffix + 1) >= RANDOM_LENGTH && !strchr(suffix + 1, '.'));
}

SiblingKind sibling_kind(const char *file, Name name)
{
    size_t length = strlen(file);
    size_t suffix = sqlite_suffix(name);

    if (suffix && name_is((Name){name.text, name.length - suffix}, file))
        return SIBLING_PART;
    if (!name_starts(name, file) && name_starts(name, "."))
        name = (Name){name.text + 1, name.length - 1};
    if (!name_starts(name, file))
        return SIBLING_NONE;

    g_autofree char *rest = g_strndup(name.text + length, name.length - length);
    return is_temporary_suffix(rest) ? SIBLING_TEMPORARY : SIBLING_NONE;
}

bool sibling_is_available(SiblingClaims *claims, const char *path)
{
    struct stat st;

    if (lstat(path, &st) < 0)
        return errno == ENOENT;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&claims->lock);
    return g_hash_table_contains(claims->paths, path);
}

void sibling_set_claimed(SiblingClaims *claims, const char *path, bool claimed)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&claims->lock);

    if (claimed)
        g_hash_table_add(claims->paths, g_strdup(path));
    else
        g_hash_table_remove(claims->paths, path);
}

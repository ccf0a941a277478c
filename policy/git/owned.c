#include "policy/git/owned.h"

#include <fcntl.h>

#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/git/disk.h"

#define FORMAT "1 "

struct GitOwned {
    const char *workspace;
    GMutex lock;          /* over `unmarked`; no other lock is taken under it */
    GHashTable *unmarked; /* entry to git_dir_identity() */
};

GitOwned *git_owned_new(const char *workspace)
{
    GitOwned *owned = g_new0(GitOwned, 1);

    owned->workspace = workspace;
    owned->unmarked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return owned;
}

void git_owned_free(GitOwned *owned)
{
    g_hash_table_unref(owned->unmarked);
    g_free(owned);
}

bool git_owned_has(GitOwned *owned, const char *entry)
{
    if (!owned)
        return false;

    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&owned->lock);
    const char *known = g_hash_table_lookup(owned->unmarked, entry);
    g_autofree char *found =
        known ? git_dir_identity(entry) : git_pointer_read(entry, GIT_OWNER_FILE, FORMAT);
    return g_strcmp0(found, known ?: owned->workspace) == 0;
}

static bool mark(const GitOwned *owned, int dir)
{
    g_autoptr(GBytes) content = git_pointer_format(FORMAT, owned->workspace);
    g_auto(Fd) fd = open_beneath(dir, GIT_OWNER_FILE, O_WRONLY | O_CREAT | O_NONBLOCK, 0666);

    return fd >= 0 && file_write(fd, content) == 0;
}

void git_owned_update(GitOwned *owned, const char *entry, bool removed)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&owned->lock);
    g_auto(Fd) dir = removed ? -1 : open_real(entry, O_PATH | O_DIRECTORY);

    if (dir < 0 || (path_type(entry, "gitdir") && mark(owned, dir))) {
        g_hash_table_remove(owned->unmarked, entry);
    } else {
        unlinkat(dir, GIT_OWNER_FILE, 0);
        g_hash_table_insert(owned->unmarked, g_strdup(entry), git_dir_identity(entry));
    }
}

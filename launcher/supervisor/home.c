#include "launcher/supervisor/home.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "launcher/plan/seeds.h"
#include "launcher/plan/shortcuts.h"
#include "launcher/plan/task_agents.h"
#include "launcher/sandbox/mountpoint.h"
#include "policy/base/fd.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define LIST_LIMIT ((size_t)1024 * 1024)

/* The group in the record of the copies of registries' settings, with a digest for each. */
#define COPIES "version 1"

/* O_PATH on the place of the real `dir`, made or cleared as for a mount point. Sets errno. */
static Fd open_dir(const Plan *plan, const char *dir)
{
    g_auto(Fd) home = open(plan->private_home, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(GArray) own = g_array_new(FALSE, FALSE, sizeof(guint64));
    MountPoints points = {home, own};

    if (home < 0 || !mountpoint_adopt(&points, home))
        return -1;
    return mountpoint_open(&points, path_below(dir, plan->home), true);
}

/* A set of paths from the home's top, each stored with a NUL. A spoilt list counts as empty. */
static GHashTable *read_list(int fd)
{
    GHashTable *noted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GBytes) list = NULL;
    gsize size = 0;
    const char *data = file_read(fd, LIST_LIMIT, &list) == 0 ? g_bytes_get_data(list, &size) : NULL;

    for (gsize at = 0; at < size; at += strlen(data + at) + 1)
        g_hash_table_add(noted, g_strdup(data + at));
    return noted;
}

/* Where the plan's mount lies in the home; "" if it does not. */
static const char *point_in_home(const Plan *plan, guint index)
{
    return path_below(((const PlanMount *)plan->mounts->pdata[index])->target, plan->home) ?: "";
}

/* What a run has filled since is its own. */
static void remove_point(void *path, void *value G_GNUC_UNUSED, void *plan)
{
    g_autofree char *whole = g_build_filename(((const Plan *)plan)->private_home, path, NULL);
    g_autofree char *parent = g_path_get_dirname(whole);
    g_auto(Fd) dir = open_real(parent, O_PATH);
    const char *name = strrchr(whole, '/') + 1;
    struct stat st;

    if (dir >= 0 && fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
        (!S_ISREG(st.st_mode) || st.st_size == 0))
        unlinkat(dir, name, S_ISDIR(st.st_mode) ? AT_REMOVEDIR : 0);
}

static void remove_unused(const Plan *plan, int list)
{
    g_autoptr(GHashTable) unused = read_list(list);
    bool spoilt = g_hash_table_size(unused) == 0;

    for (guint i = 0; i < plan->mounts->len; i++)
        g_hash_table_remove(unused, point_in_home(plan, i));
    g_hash_table_foreach(unused, remove_point, (void *)plan);
    if (spoilt || g_hash_table_size(unused) > 0)
        (void)!ftruncate(list, 0);
}

static bool lock(int fd, int command, short type)
{
    return TEMP_FAILURE_RETRY(fcntl(fd, command, &(struct flock){.l_type = type})) == 0;
}

Fd home_claim_mount_points(const Plan *plan)
{
    g_autofree char *path = g_build_filename(plan->workspace->dir, "mount-points", NULL);
    g_auto(Fd) list = open(path, O_RDWR | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0600);

    /* Removing a name takes off what other sandboxes have mounted on it, so none may be running. */
    if (lock(list, F_OFD_SETLK, F_WRLCK))
        remove_unused(plan, list);
    if (!lock(list, F_OFD_SETLKW, F_RDLCK))
        return -1;

    g_autoptr(GHashTable) noted = read_list(list);
    for (guint i = 0; i < plan->mounts->len; i++) {
        const char *point = point_in_home(plan, i);

        if (*point && !g_hash_table_contains(noted, point))
            (void)!write(list, point, strlen(point) + 1);
    }
    return g_steal_fd(&list);
}

/* NULL if the file cannot be read or is damaged: the agent then starts afresh. */
static char *read_original(const Seed *seed, int fd)
{
    if (!seed->keys)
        return seed->text ? g_strdup(seed->text) : seeds_read(fd);

    g_autoptr(json_object) kept = seeds_read_json(seed, fd);
    return kept ? g_strdup(json_object_to_json_string_ext(kept, JSON_C_TO_STRING_PRETTY)) : NULL;
}

/* A file of which only some keys count changes all the time for the sake of the others. */
static bool is_due(const Seed *seed, const struct stat *original, const char *copy)
{
    struct stat st;

    if (lstat(copy, &st) != 0)
        return true;
    return !seed->keys && !S_ISDIR(st.st_mode) && original->st_mtime > st.st_mtime;
}

static bool copy_if_due(const Plan *plan, const Seed *seed, GError **error)
{
    g_autofree char *real_dir = g_path_get_dirname(seed->path);
    g_auto(Fd) fd = plan_is_private(plan, seed->path) ? seeds_open(plan, seed) : -1;
    struct stat original;

    if (fd < 0 || fstat(fd, &original) != 0)
        return true;

    g_auto(Fd) dir = open_dir(plan, real_dir);
    g_autofree char *copy = g_strconcat(fd_path(dir).text, strrchr(seed->path, '/'), NULL);
    g_autofree char *text = dir >= 0 && is_due(seed, &original, copy)
                                ? task_agents_add_trust(plan, seed, fd, read_original(seed, fd))
                                : NULL;
    if (!text || store_write_file(copy, text, error))
        return true;
    g_prefix_error(error, "copy %s to the private home: ", seed->path);
    return false;
}

static bool copy_all(const Plan *plan, const GPtrArray *seeds, GError **error)
{
    for (guint i = 0; seeds && i < seeds->len; i++)
        if (!copy_if_due(plan, seeds->pdata[i], error))
            return false;
    return true;
}

static void remove_if_unchanged(const Plan *plan, const char *key, GKeyFile *copies)
{
    g_autofree char *inside = g_uri_unescape_string(key, NULL);
    g_autofree char *noted = g_key_file_get_string(copies, COPIES, key, NULL);
    g_autofree char *path = g_build_filename(plan->private_home, inside, NULL);
    g_autofree char *parent = g_path_get_dirname(path);
    g_auto(Fd) dir = open_real(parent, O_PATH);
    g_auto(Fd) file = open_beneath(dir, strrchr(path, '/') + 1, O_PATH, 0);
    g_autofree char *text = file < 0 ? NULL : seeds_read(file);
    g_autofree char *digest = text ? store_digest(text) : NULL;

    if (digest && g_strcmp0(digest, noted) == 0)
        unlinkat(dir, strrchr(path, '/') + 1, 0);
}

/* A choice of registry that the host no longer makes ends inside too, unless a run has edited it.
 */
static void remove_old_choices(const Plan *plan)
{
    g_autoptr(GKeyFile) before = g_key_file_new(), now = g_key_file_new();

    for (guint i = 0; i < plan->registries->len; i++) {
        const Seed *seed = plan->registries->pdata[i];
        const char *inside = path_below(seed->path, plan->home);
        g_autofree char *key = inside ? g_uri_escape_string(inside, "/", FALSE) : NULL;
        g_autofree char *digest = store_digest(seed->text);

        if (key)
            g_key_file_set_string(now, COPIES, key, digest);
    }
    store_load(plan->workspace->dir, "registries", before);

    g_auto(GStrv) keys = g_key_file_get_keys(before, COPIES, NULL, NULL);
    for (char **key = keys; key && *key; key++)
        if (!g_key_file_has_key(now, COPIES, *key, NULL))
            remove_if_unchanged(plan, *key, before);

    g_autofree char *old = g_key_file_to_data(before, NULL, NULL);
    g_autofree char *new = g_key_file_to_data(now, NULL, NULL);
    if (!g_str_equal(old, new))
        store_save(plan->workspace->dir, "registries", now, NULL);
}

/* Before the server watches: word of a new directory would take off what is mounted on it. */
static void make_caches(const Plan *plan)
{
    g_autoptr(GPtrArray) shortcuts = shortcuts_list(plan);

    for (guint i = 0; i < shortcuts->len; i++) {
        const PlanMount *mount = shortcuts->pdata[i];

        if (mount->kind == MOUNT_BIND) {
            g_auto(Fd) home = open(plan->private_home, O_PATH | O_DIRECTORY | O_CLOEXEC);
            Fd made = open_made_dir(home, path_below(mount->target, plan->home), 0755);

            fd_clear(&made);
        }
    }
}

bool home_seed(const Plan *plan, GError **error)
{
    g_autoptr(GPtrArray) seeds = seeds_list(plan, plan->rules, RULE_SEED);

    make_caches(plan);
    if (plan->mode == PLAN_RUN)
        remove_old_choices(plan);
    return copy_all(plan, seeds, error) && copy_all(plan, plan->registries, error);
}

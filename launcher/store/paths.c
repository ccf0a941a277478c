#include "launcher/store/paths.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "policy/base/fd.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

/* A socket address holds 107 bytes: this leaves room for the workspace's part and a name. */
#define RUNTIME_BASE_LIMIT 56
#define FORMAT_LIMIT 64
#define RECORD_LIMIT ((size_t)64 * 1024 * 1024)
#define FORMAT_LINE "wsfs store " G_STRINGIFY(STORE_FORMAT) "\n"

const char *store_intern(char *owned)
{
    g_autofree char *text = owned;

    return g_intern_string(text);
}

char *store_digest(const char *text)
{
    g_autofree char *hex = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);

    return g_strndup(hex, 32);
}

bool store_make_dir(const char *path, GError **error)
{
    return g_mkdir_with_parents(path, 0700) == 0 || text_fail_errno(error, "make %s", path);
}

bool store_write_file(const char *path, const char *content, GError **error)
{
    return g_file_set_contents_full(path, content, -1,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    0600, error);
}

int store_load(const char *dir, const char *name, GKeyFile *record)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    g_autoptr(GBytes) content = NULL;
    int result = file_read_path(path, 0, RECORD_LIMIT, &content);

    if (result < 0)
        return result == -EFBIG ? -EINVAL : result;
    return g_key_file_load_from_bytes(record, content, G_KEY_FILE_NONE, NULL) ? 0 : -EINVAL;
}

bool store_save(const char *dir, const char *name, GKeyFile *record, GError **error)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    g_autofree char *content = g_key_file_to_data(record, NULL, NULL);

    return store_write_file(path, content, error);
}

/* A key file holds only UTF-8, so values are percent-encoded. */
void store_set(GKeyFile *record, const char *group, const char *key, const char *value)
{
    g_autofree char *encoded = value ? g_uri_escape_string(value, "/", FALSE) : NULL;

    if (encoded)
        g_key_file_set_value(record, group, key, encoded);
}

const char *store_get(GKeyFile *record, const char *group, const char *key)
{
    g_autofree char *encoded = g_key_file_get_value(record, group, key, NULL);

    return store_intern(g_uri_unescape_string(encoded, NULL));
}

int store_compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *store_list_dir(const char *path, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) dir = g_dir_open(path, 0, NULL);

    if (!dir && errno != ENOENT) {
        text_fail_errno(error, "list %s", path);
        return NULL;
    }
    for (const char *name; dir && (name = g_dir_read_name(dir));)
        g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, store_compare_names);
    return g_steal_pointer(&names);
}

/* The XDG specification has a relative value ignored. */
static char *xdg_dir(const char *variable, const char *home, const char *usual)
{
    const char *base = g_getenv(variable);
    g_autofree char *path = base && base[0] == '/' ? g_build_filename(base, "wsfs", NULL)
                                                   : g_build_filename(home, usual, "wsfs", NULL);

    return path_resolve("/", path);
}

static bool is_private_dir(const struct stat *st)
{
    return S_ISDIR(st->st_mode) && st->st_uid == geteuid() && (st->st_mode & 077) == 0;
}

/* After `su` the variable may still name another user's directory. */
static char *find_runtime_dir(void)
{
    const char *variable = g_getenv("XDG_RUNTIME_DIR");
    g_autofree char *base = variable && variable[0] == '/' ? realpath(variable, NULL) : NULL;
    struct stat st;

    if (base && strlen(base) <= RUNTIME_BASE_LIMIT && stat(base, &st) == 0 && is_private_dir(&st))
        return g_build_filename(base, "wsfs", NULL);

    g_autofree char *tmp = path_resolve("/", "/tmp");
    return g_strdup_printf("%s/wsfs-%u", tmp, geteuid());
}

bool store_read_setting(const StorePaths *paths, RuleVerb verb, char **dir, GError **error)
{
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    g_autofree char *file = g_build_filename(paths->config_dir, "policy", NULL);

    *dir = NULL;
    if (access(file, F_OK) == 0 && !rule_file_read(file, rules, error))
        return false;
    for (guint i = rules->len; !*dir && i-- > 0;) {
        const Rule *rule = rules->pdata[i];

        if (rule->verb == verb)
            *dir = path_resolve(paths->home, path_below(rule->value, "~") ?: rule->value);
    }
    return true;
}

/* A fault in the rule file is reported where it matters: when a workspace is made or run. */
static char *find_new_links_dir(const StorePaths *paths, bool store_is_moved)
{
    char *chosen = NULL;

    if (!store_is_moved && store_read_setting(paths, RULE_LINKS, &chosen, NULL) && chosen)
        return chosen;
    if (store_is_moved || access(paths->home, W_OK) < 0)
        return g_strdup(paths->links_dir);
    return path_resolve(paths->home, STORE_USUAL_LINKS);
}

bool store_paths_init(StorePaths *paths, GError **error)
{
    const char *home = g_get_home_dir();
    const char *moved = g_getenv("WSFS_HOME");

    *paths = (StorePaths){0};
    if (home[0] != '/')
        return text_fail(error, "find the home: HOME is '%s'; set it to an absolute path", home);
    if (moved && moved[0] && moved[0] != '/')
        return text_fail(error, "find the store: WSFS_HOME is '%s'; set it to an absolute path",
                         moved);

    paths->home = store_intern(path_resolve("/", home));
    paths->config_dir = store_intern(xdg_dir("XDG_CONFIG_HOME", paths->home, ".config"));
    paths->data_dir =
        store_intern(moved && moved[0] ? path_resolve("/", moved)
                                       : xdg_dir("XDG_DATA_HOME", paths->home, ".local/share"));
    paths->links_dir = store_intern(g_build_filename(paths->data_dir, "links", NULL));
    paths->new_links_dir = store_intern(find_new_links_dir(paths, moved && moved[0]));
    paths->state_dir = store_intern(g_build_filename(paths->data_dir, "state", NULL));
    paths->runtime_dir = store_intern(find_runtime_dir());
    return true;
}

/* A symlink here would move what it holds out from under the rules that hide it. */
static bool check_own_dir(const char *path, mode_t forbidden, GError **error)
{
    struct stat st;

    if (lstat(path, &st) < 0)
        return errno == ENOENT || text_fail_errno(error, "open the store %s", path);
    if (!S_ISDIR(st.st_mode))
        return text_fail(
            error, "open the store %s: not a directory; to move the store, set WSFS_HOME", path);
    if (st.st_uid != geteuid())
        return text_fail(
            error,
            "open the store %s: it belongs to user %u; set WSFS_HOME to a directory of your own",
            path, st.st_uid);
    if (st.st_mode & forbidden)
        return text_fail(error, "open the store %s: other users have access; run chmod 700 on it",
                         path);
    return true;
}

static bool check_format(const StorePaths *paths, GError **error)
{
    g_autofree char *path = g_build_filename(paths->state_dir, "format", NULL);
    g_autoptr(GBytes) content = NULL;
    int result = file_read_path(path, 0, FORMAT_LIMIT, &content);
    const char *line = content ? g_bytes_get_data(content, NULL) : "";

    if (result < 0 && result != -EFBIG && result != -EINVAL)
        return result == -ENOENT || text_fail_errno(error, "read %s", path);
    if (strcmp(line, FORMAT_LINE) == 0)
        return true;
    if (g_str_has_prefix(line, "wsfs store ") &&
        g_ascii_strtoull(strrchr(line, ' '), NULL, 10) > STORE_FORMAT)
        return text_fail(error,
                         "open the store %s: a newer wsfs wrote it; upgrade, or set WSFS_HOME to "
                         "another directory",
                         paths->data_dir);
    return text_fail(error, "read %s: it is damaged; remove it", path);
}

bool store_check(const StorePaths *paths, GError **error)
{
    return check_own_dir(paths->state_dir, 077, error) &&
           check_own_dir(paths->links_dir, 022, error) && check_format(paths, error);
}

int store_lock(const StorePaths *paths, GError **error)
{
    g_autofree char *path = g_build_filename(paths->state_dir, "lock", NULL);
    g_autofree char *format = g_build_filename(paths->state_dir, "format", NULL);
    struct flock whole = {.l_type = F_WRLCK};

    if (!store_make_dir(paths->state_dir, error) || !store_make_dir(paths->links_dir, error))
        return -1;

    g_auto(Fd) fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &whole)) < 0) {
        text_fail_errno(error, "lock %s", path);
        return -1;
    }
    if (!store_check(paths, error) ||
        (access(format, F_OK) < 0 && !store_write_file(format, FORMAT_LINE, error)))
        return -1;
    return g_steal_fd(&fd);
}

bool store_check_runtime(const StorePaths *paths, bool make, GError **error)
{
    const char *dir = paths->runtime_dir;
    struct stat st;

    if (make && mkdir(dir, 0700) < 0 && errno != EEXIST)
        return text_fail_errno(error, "make the runtime directory %s", dir);
    if (lstat(dir, &st) < 0)
        return (errno == ENOENT && !make) ||
               text_fail_errno(error, "open the runtime directory %s", dir);
    return is_private_dir(&st) ||
           text_fail(error,
                     "open the runtime directory %s: it is not a directory of yours with mode 700; "
                     "remove it, or set XDG_RUNTIME_DIR",
                     dir);
}

bool store_check_project(const StorePaths *paths, const char *project, GError **error)
{
    const struct {
        const char *dir;
        bool also_below;
        const char *reason;
    } closed[] = {
        {"/", false, "the whole filesystem"},
        {paths->home, false, "the whole home directory"},
        {paths->data_dir, true, "wsfs's own store"},
        {paths->new_links_dir, true, "the directory of the workspaces' links"},
        {paths->runtime_dir, true, "the sockets of running sandboxes"},
        {"/dev", false, "the machine's devices"},
        {"/proc", true, "the machine's processes"},
        {"/sys", true, "the kernel's settings"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(closed); i++) {
        if (path_below(closed[i].dir, project) ||
            (closed[i].also_below && path_below(project, closed[i].dir)))
            return text_fail(error,
                             "use %s as a workspace: it would expose %s; start in a project's "
                             "directory, or name one with -C",
                             project, closed[i].reason);
    }
    return true;
}

#include "policy/base/path.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/name.h"
#include "policy/base/text.h"

#define LINK_LIMIT 40 /* the kernel's */

typedef struct {
    PathTrace *trace;
    GString *done; /* real; empty for the root */
    GString *todo;
    size_t failed_at; /* the length of `done` where a name was not found, or 0 */
    PathFilter filter;
    const void *data;
} Search;

static char *copy_done(const Search *search)
{
    return g_strdup(search->done->len ? search->done->str : "/");
}

static void go_up(Search *search, GPtrArray *noted)
{
    GString *done = search->done;

    if (done->len == 0)
        return;
    g_ptr_array_add(noted, copy_done(search));
    g_string_truncate(done, strrchr(done->str, '/') - done->str);
    if (done->len < search->failed_at)
        search->failed_at = 0;
}

static bool is_last(const Search *search)
{
    return strspn(search->todo->str, "/") == search->todo->len;
}

static int follow_link(Search *search)
{
    PathTrace *trace = search->trace;
    g_autofree char *target = g_file_read_link(search->done->str, NULL);

    if (!target)
        return ENOENT;
    if (trace->links->len == LINK_LIMIT)
        return ELOOP;
    if (!trace->name && is_last(search))
        trace->name = copy_done(search);

    go_up(search, trace->links);
    if (*target == '/')
        g_string_truncate(search->done, 0);
    g_string_prepend(search->todo, target);
    trace->type = S_IFDIR;
    return 0;
}

/* Returns EACCES. */
static int note_unreadable(const Search *search)
{
    g_autofree char *dir = g_path_get_dirname(search->done->str);
    struct stat st;

    if (!search->trace->unreadable && lstat(dir, &st) == 0 && st.st_uid == geteuid())
        search->trace->unreadable = g_steal_pointer(&dir);
    return EACCES;
}

/* Looks at the component just added to `done`. Returns 0 or an errno. */
static int examine(Search *search)
{
    struct stat st;

    if (search->filter && !search->filter(search->done->str, search->data))
        return ENOENT;
    if (lstat(search->done->str, &st) < 0)
        return errno == EACCES ? note_unreadable(search) : errno;
    search->trace->type = st.st_mode & S_IFMT;
    if (S_ISLNK(st.st_mode))
        return follow_link(search);
    return S_ISDIR(st.st_mode) || is_last(search) ? 0 : ENOTDIR;
}

/* After "missing/.." the search goes on, because a run could make the missing directory. */
static void take_component(Search *search)
{
    const char *start = search->todo->str + strspn(search->todo->str, "/");
    g_autofree char *name = g_strndup(start, strcspn(start, "/"));

    g_string_erase(search->todo, 0, start - search->todo->str + (gssize)strlen(name));
    if (strcmp(name, "..") == 0) {
        go_up(search, search->trace->left);
    } else if (strcmp(name, ".") != 0) {
        g_string_append(g_string_append_c(search->done, '/'), name);

        int error = search->failed_at ? 0 : examine(search);
        if (error)
            search->failed_at = search->done->len;
        if (!search->trace->error)
            search->trace->error = error;
    }
}

PathTrace *path_trace(const char *base, const char *path, PathFilter filter, const void *data)
{
    g_autoptr(GString) done = g_string_new(strcmp(base, "/") == 0 ? "" : base);
    g_autoptr(GString) todo = g_string_new(path);
    PathTrace *trace = g_new0(PathTrace, 1);
    Search search = {trace, done, todo, 0, filter, data};

    trace->links = g_ptr_array_new_with_free_func(g_free);
    trace->left = g_ptr_array_new_with_free_func(g_free);
    trace->type = S_IFDIR;
    while (!is_last(&search))
        take_component(&search);

    trace->real = copy_done(&search);
    if (!trace->name)
        trace->name = copy_done(&search);
    if (trace->error)
        trace->type = 0;
    return trace;
}

void path_trace_free(PathTrace *trace)
{
    g_free(trace->name);
    g_free(trace->real);
    g_free(trace->unreadable);
    g_ptr_array_unref(trace->links);
    g_ptr_array_unref(trace->left);
    g_free(trace);
}

char *path_resolve(const char *base, const char *path)
{
    g_autoptr(PathTrace) trace = path_trace(*path == '/' ? "/" : base, path, NULL, NULL);

    return g_steal_pointer(&trace->real);
}

bool path_climbs(const char *path)
{
    return path_below(path, "..") || strstr(path, "/../") || g_str_has_suffix(path, "/..");
}

char *path_relative(const char *from, const char *to)
{
    GString *path = g_string_new(NULL);
    g_autofree char *shared = g_strdup(from);

    while (!path_below(to, shared)) {
        *strrchr(shared, '/') = '\0';
        g_string_append(path, "../");
    }
    g_string_append(path, path_below(to, shared));
    return g_string_free(path, FALSE);
}

mode_t path_type(const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    struct stat st;

    return lstat(path, &st) == 0 ? st.st_mode & S_IFMT : 0;
}

static char *swap_case(const char *name)
{
    char *other = g_strdup(name);

    for (char *c = other; *c; c++)
        *c = (char)(g_ascii_isupper(*c) ? g_ascii_tolower(*c) : g_ascii_toupper(*c));
    return other;
}

static bool lists(GDir *listing, const char *wanted)
{
    g_dir_rewind(listing);
    for (const char *name; (name = g_dir_read_name(listing));)
        if (strcmp(name, wanted) == 0)
            return true;
    return false;
}

/* No one call tells for every filesystem, so this asks for a name under another spelling. */
bool path_ignores_case(const char *dir)
{
    g_autoptr(GDir) listing = g_dir_open(dir, 0, NULL);

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *other = swap_case(name);

        if (strcmp(name, other) != 0)
            return path_type(dir, other) && !lists(listing, other);
    }

    /* A directory without such a name is like its parent. */
    g_autofree char *parent = g_path_get_dirname(dir);
    return strcmp(parent, dir) != 0 && path_ignores_case(parent);
}

static bool is_ascii(Name name)
{
    for (size_t i = 0; i < name.length; i++)
        if ((unsigned char)name.text[i] > 0x7f)
            return false;
    return true;
}

static bool folds_alike(Name one, Name other)
{
    if (is_ascii(one) && is_ascii(other))
        return one.length == other.length &&
               g_ascii_strncasecmp(one.text, other.text, one.length) == 0;

    g_autofree char *first = name_fold(one);
    g_autofree char *second = name_fold(other);
    return g_str_equal(first, second);
}

const char *path_below_any_case(const char *path, const char *dir)
{
    const char *rest = path;

    for (Name wanted, name; name_next(&dir, &wanted);) {
        if (!name_next(&rest, &name))
            return NULL;
        if (name.length == wanted.length && memcmp(name.text, wanted.text, name.length) == 0)
            continue;
        if (!folds_alike(name, wanted))
            return NULL;

        g_autofree char *parent = g_strndup(path, MAX(name.text - path - 1, 1));
        if (!path_ignores_case(parent))
            return NULL;
    }
    return rest + (*rest == '/');
}

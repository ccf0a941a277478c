#include "policy/base/route.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/text.h"

#define LINK_LIMIT 40 /* the kernel's */

RouteAnchor route_anchor(const char *value)
{
    if (*value == '/')
        return ROUTE_ROOT;
    if (path_below(value, "~"))
        return ROUTE_HOME;
    return path_below(value, "..") ? ROUTE_CWD : ROUTE_WORKSPACE;
}

bool route_climbs(const char *path)
{
    return path_below(path, "..") || strstr(path, "/../") || g_str_has_suffix(path, "/..");
}

typedef struct {
    Route *route;
    GString *done; /* real; empty for the root */
    GString *todo;
    RouteFilter filter;
    const void *data;
} Search;

static char *copy_done(const Search *search)
{
    return g_strdup(search->done->len ? search->done->str : "/");
}

static void go_up(GString *path)
{
    const char *slash = strrchr(path->str, '/');

    g_string_truncate(path, slash ? slash - path->str : 0);
}

static bool is_last(const Search *search)
{
    return strspn(search->todo->str, "/") == search->todo->len;
}

static int follow_link(Search *search)
{
    Route *route = search->route;
    g_autofree char *target = g_file_read_link(search->done->str, NULL);

    if (!target)
        return ENOENT;
    if (route->links->len == LINK_LIMIT)
        return ELOOP;
    g_ptr_array_add(route->links, copy_done(search));
    if (!route->name && is_last(search))
        route->name = copy_done(search);

    go_up(search->done);
    if (*target == '/')
        g_string_truncate(search->done, 0);
    g_string_prepend(search->todo, target);
    route->type = S_IFDIR;
    return 0;
}

/* Returns EACCES. */
static int note_closed(const Search *search)
{
    g_autofree char *dir = g_path_get_dirname(search->done->str);
    struct stat st;

    if (lstat(dir, &st) == 0 && st.st_uid == geteuid())
        search->route->closed = g_steal_pointer(&dir);
    return EACCES;
}

/* Looks at the component just added to `done`. Returns 0 or an errno. */
static int examine(Search *search)
{
    struct stat st;

    if (search->filter && !search->filter(search->done->str, search->data))
        return ENOENT;
    if (lstat(search->done->str, &st) < 0)
        return errno == EACCES ? note_closed(search) : errno;
    search->route->type = st.st_mode & S_IFMT;
    if (S_ISLNK(st.st_mode))
        return follow_link(search);
    return S_ISDIR(st.st_mode) || is_last(search) ? 0 : ENOTDIR;
}

static void take_component(Search *search)
{
    const char *start = search->todo->str + strspn(search->todo->str, "/");
    g_autofree char *name = g_strndup(start, strcspn(start, "/"));

    g_string_erase(search->todo, 0, start - search->todo->str + (gssize)strlen(name));
    if (strcmp(name, "..") == 0) {
        go_up(search->done);
    } else if (strcmp(name, ".") != 0) {
        g_string_append(g_string_append_c(search->done, '/'), name);
        if (!search->route->error)
            search->route->error = examine(search);
    }
}

Route *route_find(const char *base, const char *path, RouteFilter filter, const void *data)
{
    g_autoptr(GString) done = g_string_new(strcmp(base, "/") == 0 ? "" : base);
    g_autoptr(GString) todo = g_string_new(path);
    Route *route = g_new0(Route, 1);
    Search search = {route, done, todo, filter, data};

    route->links = g_ptr_array_new_with_free_func(g_free);
    route->type = S_IFDIR;
    while (!is_last(&search))
        take_component(&search);

    route->real = copy_done(&search);
    if (!route->name)
        route->name = copy_done(&search);
    if (route->error)
        route->type = 0;
    return route;
}

void route_free(Route *route)
{
    g_free(route->name);
    g_free(route->real);
    g_free(route->closed);
    g_ptr_array_unref(route->links);
    g_free(route);
}

#include "launcher/worker/history/origins.h"

#include <string.h>

#include "launcher/store/worktree.h"
#include "policy/base/text.h"

static int compare_paths(const void *one, const void *other, void *data G_GNUC_UNUSED)
{
    return strcmp(one, other);
}

static GTree *new_tree(void)
{
    return g_tree_new_full(compare_paths, NULL, g_free, g_free);
}

Origins origins_start(const char *project, GHashTable *tracked)
{
    return (Origins){project, tracked, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     new_tree()};
}

void origins_clear(Origins *origins)
{
    g_clear_pointer(&origins->tracked, g_hash_table_unref);
    g_hash_table_unref(origins->made_dirs);
    g_tree_unref(origins->displaced);
}

bool origins_is_tracked(const Origins *origins, const char *path)
{
    const char *inside = path_below(path, origins->project);

    return inside && origins->tracked && g_hash_table_contains(origins->tracked, inside);
}

static char *find_first_path(const Origins *origins, const char *path)
{
    for (const char *end = strchr(path, '\0'); end;
         end = memrchr(path, '/', (size_t)(end - path))) {
        g_autofree char *head = g_strndup(path, (size_t)(end - path));
        const char *first = g_tree_lookup(origins->displaced, head);

        if (first)
            return g_strconcat(first, end, NULL);
    }
    return NULL;
}

static bool is_remade(const Origins *origins, const char *path)
{
    const char *inside = path_below(path, origins->project);

    return inside && worktree_has_remade_name(inside) && !origins_is_tracked(origins, path);
}

char *origins_find(const Origins *origins, const char *path, unsigned flags)
{
    if (!(flags & (LOG_REBUILT | LOG_GIT)) && !is_remade(origins, path))
        return g_strdup(path);

    g_autofree char *first = find_first_path(origins, path);
    return first && !is_remade(origins, first) ? g_steal_pointer(&first) : NULL;
}

/* Takes out the entries for `path` and below it, and returns them by what follows `path`. */
static GTree *take(Origins *origins, const char *path, bool is_users, unsigned flags)
{
    g_autofree char *prefix = g_strconcat(path, "/", NULL);
    char *first = is_users ? origins_find(origins, path, flags) : NULL;
    GTree *taken = new_tree();
    GTreeNode *node;

    if (first)
        g_tree_insert(taken, g_strdup(""), first);
    g_tree_remove(origins->displaced, path);
    while ((node = g_tree_lower_bound(origins->displaced, prefix)) &&
           g_str_has_prefix(g_tree_node_key(node), prefix)) {
        const char *below = g_tree_node_key(node);

        g_tree_insert(taken, g_strdup(below + strlen(path)), g_strdup(g_tree_node_value(node)));
        g_tree_remove(origins->displaced, below);
    }
    return taken;
}

static void put(Origins *origins, const char *path, GTree *taken)
{
    for (GTreeNode *node = g_tree_node_first(taken); node; node = g_tree_node_next(node))
        g_tree_insert(origins->displaced, g_strconcat(path, g_tree_node_key(node), NULL),
                      g_strdup(g_tree_node_value(node)));
}

static void note_move(Origins *origins, const LogRecord *record)
{
    bool exchanges = record->kind == LOG_EXCHANGE;
    bool is_users = S_ISDIR(record->version.mode) || (record->flags & LOG_ORIGINAL);
    /* The flags are those of the new name, but LOG_REBUILT is set only if both names have it. */
    g_autoptr(GTree) moved = take(origins, record->from, is_users, record->flags & LOG_REBUILT);
    g_autoptr(GTree) replaced = take(origins, record->path, exchanges, record->flags);

    put(origins, record->path, moved);
    if (exchanges)
        put(origins, record->from, replaced);
}

static void note_creation(Origins *origins, const LogRecord *record)
{
    g_autofree char *dir = g_path_get_dirname(record->path);

    if (worktree_is_tag(strrchr(record->path, '/') + 1) &&
        !g_hash_table_contains(origins->made_dirs, dir) && !is_remade(origins, dir))
        g_tree_insert(origins->displaced, g_strdup(dir), g_strdup(dir));
    if (S_ISDIR(record->version.mode) && !(record->flags & (LOG_REBUILT | LOG_GIT)))
        g_hash_table_add(origins->made_dirs, g_strdup(record->path));
}

void origins_note(Origins *origins, const LogRecord *record)
{
    if (*record->path != '/' || (record->flags & LOG_HELD))
        return;
    if (record->kind == LOG_CREATE)
        note_creation(origins, record);
    else if ((record->kind == LOG_RENAME || record->kind == LOG_EXCHANGE) && *record->from == '/')
        note_move(origins, record);
}

#include "launcher/worker/history/origins.h"

#include <string.h>

#include "launcher/store/worktree.h"
#include "policy/base/tags.h"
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
    return (Origins){
        .project = project,
        .tracked = tracked,
        .made_dirs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .tagged = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .edited = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
        .displaced = new_tree(),
    };
}

void origins_clear(Origins *origins)
{
    g_clear_pointer(&origins->tracked, g_hash_table_unref);
    g_hash_table_unref(origins->made_dirs);
    g_hash_table_unref(origins->tagged);
    g_hash_table_unref(origins->edited);
    g_tree_unref(origins->displaced);
}

bool origins_is_tracked(const Origins *origins, const char *path)
{
    const char *inside = path_below(path, origins->project);

    return inside && origins->tracked && g_hash_table_contains(origins->tracked, inside);
}

bool origins_is_edited(const Origins *origins, guint64 inode)
{
    return g_hash_table_contains(origins->edited, &inode);
}

static bool is_remade(const Origins *origins, const char *path)
{
    const char *inside = path_below(path, origins->project);

    return inside && worktree_has_remade_name(inside) && !origins_is_tracked(origins, path);
}

/* So much of `path` is a tool's directory, and stays one if a directory above it moves. */
static char *find_first_path(const Origins *origins, const char *path, size_t top)
{
    for (const char *end = strchr(path, '\0'); end && end >= path + top;
         end = memrchr(path, '/', (size_t)(end - path))) {
        g_autofree char *head = g_strndup(path, (size_t)(end - path));
        const char *found = g_tree_lookup(origins->displaced, head);
        g_autofree char *first = found ? g_strconcat(found, end, NULL) : NULL;

        if (first)
            return is_remade(origins, first) ? NULL : g_steal_pointer(&first);
    }
    return NULL;
}

char *origins_of_overlooked(const Origins *origins, const char *path)
{
    return find_first_path(origins, path, 0);
}

char *origins_of_record(const Origins *origins, const LogRecord *record)
{
    if (!(record->flags & (LOG_REBUILT | LOG_GIT)) && !is_remade(origins, record->path))
        return g_strdup(record->path);
    return find_first_path(origins, record->path, record->flags & LOG_REBUILT ? record->top : 0);
}

static char *name_step(const LogRecord *record)
{
    return g_strdup_printf("%u.%u", record->run, record->step);
}

/* A tool makes its own directory in the step in which it tags it or gives it its name. */
static bool is_made_in_step(const Origins *origins, const char *dir, const LogRecord *record)
{
    g_autofree char *step = name_step(record);

    return g_strcmp0(g_hash_table_lookup(origins->made_dirs, dir), step) == 0;
}

/* Takes out the entries at and below the record's path, and returns them by what follows that. */
static GTree *take(Origins *origins, const LogRecord *record, bool may_be_users)
{
    const char *path = record->path;
    g_autofree char *prefix = g_strconcat(path, "/", NULL);
    char *first = may_be_users ? origins_of_record(origins, record) : NULL;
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

/* What is known of a directory does not hold for the next one of its name. */
static void forget_dir(Origins *origins, const char *path)
{
    g_hash_table_remove(origins->made_dirs, path);
    g_hash_table_remove(origins->tagged, path);
}

static void note_move(Origins *origins, const LogRecord *record)
{
    bool exchanges = record->kind == LOG_EXCHANGE;
    bool may_be_users =
        S_ISDIR(record->version.mode)
            ? !is_made_in_step(origins, record->from, record)
            : (record->flags & LOG_ORIGINAL) || origins_is_edited(origins, record->version.inode);
    /* The flags are those of the new name, but LOG_REBUILT is set only if both names have it. */
    const LogRecord source = {.path = record->from, .flags = record->flags & LOG_REBUILT};
    g_autoptr(GTree) moved = take(origins, &source, may_be_users);
    g_autoptr(GTree) replaced = take(origins, record, exchanges);

    put(origins, record->path, moved);
    if (exchanges)
        put(origins, record->from, replaced);
    forget_dir(origins, record->from);
    forget_dir(origins, record->path);
}

static void note_tag(Origins *origins, const LogRecord *record)
{
    g_autofree char *dir = g_path_get_dirname(record->path);
    bool is_new =
        record->kind == LOG_CREATE || record->kind == LOG_LINK || record->kind == LOG_RENAME;

    if (record->kind == LOG_REMOVE)
        g_hash_table_add(origins->tagged, g_strdup(dir));
    if (is_new && !g_hash_table_contains(origins->tagged, dir) &&
        !is_made_in_step(origins, dir, record) && !is_remade(origins, dir))
        g_tree_insert(origins->displaced, g_strdup(dir), g_strdup(dir));
}

void origins_note(Origins *origins, const LogRecord *record)
{
    if (*record->path != '/' || (record->flags & LOG_HELD))
        return;
    if (tags_include(strrchr(record->path, '/') + 1))
        note_tag(origins, record);
    if (record->kind == LOG_CREATE && S_ISDIR(record->version.mode))
        g_hash_table_insert(origins->made_dirs, g_strdup(record->path), name_step(record));
    if (record->kind == LOG_REMOVE)
        forget_dir(origins, record->path);
    if (record->kind == LOG_REMOVE && record->version.links <= 1 &&
        !record->version.content.linked_in)
        g_hash_table_remove(origins->edited, &record->version.inode);
    if (record->kind == LOG_WRITE && (record->flags & LOG_ORIGINAL) && record->version.size > 0)
        g_hash_table_add(origins->edited, g_memdup2(&record->version.inode, sizeof(guint64)));
    if ((record->kind == LOG_RENAME || record->kind == LOG_EXCHANGE) && *record->from == '/')
        note_move(origins, record);
}

#include "fs/core/node.h"

#include <malloc.h>
#include <string.h>
#include <sys/inotify.h>

#define FREED_BEFORE_TRIM 4096

struct Nodes {
    Node root;
    GHashTable *by_name;  /* the attached nodes */
    GHashTable *by_inode; /* one node of each ring of aliases */
    size_t freed;
};

static guint hash_name(gconstpointer key)
{
    const Node *node = key;

    return g_str_hash(node->name) ^ (guint)(((uintptr_t)node->parent >> 4) * 0x9e3779b1U);
}

static gboolean same_name(gconstpointer one, gconstpointer other)
{
    const Node *a = one, *b = other;

    return a->parent == b->parent && strcmp(a->name, b->name) == 0;
}

static guint hash_inode(gconstpointer key)
{
    const Node *node = key;

    return (guint)(node->ino ^ (node->ino >> 32) ^ node->dev) * 0x9e3779b1U;
}

static gboolean same_inode(gconstpointer one, gconstpointer other)
{
    const Node *a = one, *b = other;

    return a->ino == b->ino && a->dev == b->dev;
}

Nodes *nodes_new(void)
{
    Nodes *nodes = g_new0(Nodes, 1);
    Node *root = &nodes->root;

    *root = (Node){.name = g_strdup(""), .type = S_IFDIR, .refs = 1, .attached = true};
    root->next_alias = root->previous_alias = root;
    nodes->by_name = g_hash_table_new(hash_name, same_name);
    nodes->by_inode = g_hash_table_new(hash_inode, same_inode);
    return nodes;
}

Node *node_from_id(const Fs *fs, fuse_ino_t id)
{
    return id == FUSE_ROOT_ID ? &fs->nodes->root : (Node *)GSIZE_TO_POINTER(id);
}

fuse_ino_t node_id(const Fs *fs, const Node *node)
{
    return node == &fs->nodes->root ? FUSE_ROOT_ID : (uintptr_t)node;
}

Node *node_find(const Fs *fs, const Node *dir, const char *name)
{
    Node key = {.parent = (Node *)dir, .name = (char *)name};

    return g_hash_table_lookup(fs->nodes->by_name, &key);
}

Node *node_find_alias(const Fs *fs, const struct stat *st)
{
    Node key = {.dev = st->st_dev, .ino = st->st_ino};

    return g_hash_table_lookup(fs->nodes->by_inode, &key);
}

Node *node_next_alias(const Node *node, const Node *first)
{
    return node->next_alias == first ? NULL : node->next_alias;
}

bool node_is(const Node *node, const struct stat *st)
{
    return node->type == (st->st_mode & S_IFMT) && node->dev == st->st_dev &&
           (node->dev == 0 || node->ino == st->st_ino);
}

static void join_aliases(Fs *fs, Node *node, const struct stat *st)
{
    Node *alias = node_find_alias(fs, st);

    node->dev = st->st_dev;
    node->ino = st->st_ino;
    node->previous_alias = alias ? alias : node;
    node->next_alias = alias ? alias->next_alias : node;
    node->previous_alias->next_alias = node;
    node->next_alias->previous_alias = node;
    if (!alias)
        g_hash_table_add(fs->nodes->by_inode, node);
}

static void leave_aliases(Fs *fs, Node *node)
{
    if (node->next_alias == node) {
        g_hash_table_remove(fs->nodes->by_inode, node);
        return;
    }
    node->previous_alias->next_alias = node->next_alias;
    node->next_alias->previous_alias = node->previous_alias;
    g_hash_table_add(fs->nodes->by_inode, node->next_alias);
}

static void attach(Fs *fs, Node *node)
{
    Node *old = node_find(fs, node->parent, node->name);

    if (old)
        node_detach(fs, old);
    g_hash_table_add(fs->nodes->by_name, node);
    node->attached = true;
}

Node *node_add_detached(Fs *fs, Node *dir, const char *name, const struct stat *st, bool remote)
{
    Node *node = g_new0(Node, 1);

    node->parent = node_ref(dir);
    node->name = g_strdup(name);
    node->type = (uint16_t)(st->st_mode & S_IFMT);
    node->remote = remote;
    join_aliases(fs, node, st);
    return node;
}

Node *node_add(Fs *fs, Node *dir, const char *name, const struct stat *st, bool remote)
{
    Node *node = node_add_detached(fs, dir, name, st, remote);

    attach(fs, node);
    return node;
}

static void unlist(Fs *fs, Node *node)
{
    if (node->attached)
        g_hash_table_remove(fs->nodes->by_name, node);
    node->attached = false;
}

void node_detach(Fs *fs, Node *node)
{
    unlist(fs, node);
    if (node->watch) {
        g_hash_table_remove(fs->watches, GINT_TO_POINTER(node->watch));
        inotify_rm_watch(fs->inotify, node->watch);
        node->watch = 0;
    }
}

/* A table that lags behind the host could otherwise be made to hold a cycle. */
static bool contains(const Node *node, const Node *dir)
{
    while (dir && dir != node)
        dir = dir->parent;
    return dir != NULL;
}

void node_move(Fs *fs, Node *node, Node *dir, const char *name)
{
    Node *old_dir = node->parent;

    if (contains(node, dir)) {
        node_detach(fs, node);
        return;
    }
    unlist(fs, node);
    g_autofree char *old_name = node->name;
    node->name = g_strdup(name);
    node->parent = node_ref(dir);
    attach(fs, node);
    node_unref(fs, old_dir);
}

void node_exchange(Fs *fs, Node *one, Node *other)
{
    Node *dir = node_ref(one->parent);
    g_autofree char *name = g_strdup(one->name);

    unlist(fs, other);
    node_move(fs, one, other->parent, other->name);
    node_move(fs, other, dir, name);
    node_unref(fs, dir);
}

void node_adopt(Fs *fs, Node *node, const struct stat *st)
{
    leave_aliases(fs, node);
    join_aliases(fs, node, st);
    node->size_unsure = true;
    node->sent_stamp = node->pages_stamp = node->own_stamp = 0;
}

Node *node_ref(Node *node)
{
    node->refs++;
    return node;
}

/* A loop, because a tree can be deeper than the stack. */
static void free_unused(Fs *fs, Node *node)
{
    while (node->refs == 0 && node->lookups == 0) {
        Node *parent = node->parent;

        node_detach(fs, node);
        leave_aliases(fs, node);
        g_free(node->name);
        g_free(node);
        fs->nodes->freed++;
        node = parent;
        node->refs--;
    }
}

void node_unref(Fs *fs, Node *node)
{
    node->refs--;
    free_unused(fs, node);
}

Node *node_take(Fs *fs, const Node *dir, const char *name)
{
    HOLD(&fs->lock);
    Node *node = node_find(fs, dir, name);

    return node ? node_ref(node) : NULL;
}

void node_put(Fs *fs, Node *node)
{
    HOLD(&fs->lock);
    if (node)
        node_unref(fs, node);
}

void node_forget(Fs *fs, Node *node, uint64_t lookups)
{
    node->lookups -= MIN(lookups, node->lookups);
    free_unused(fs, node);
}

static char *prepend(char *start, const char *name)
{
    size_t length = strlen(name);

    start -= length;
    memcpy(start, name, length); // NOLINT(bugprone-not-null-terminated-result)
    *--start = '/';
    return start;
}

char *node_path(const Node *node, const char *name)
{
    size_t length = name ? strlen(name) + 1 : 0;

    for (const Node *up = node; up->parent; up = up->parent)
        length += strlen(up->name) + 1;
    if (length == 0)
        return g_strdup("/");

    char *path = g_malloc(length + 1);
    char *start = path + length;
    *start = '\0';
    if (name)
        start = prepend(start, name);
    for (const Node *up = node; up->parent; up = up->parent)
        start = prepend(start, up->name);
    return path;
}

GPtrArray *nodes_collect(const Fs *fs, const Node *dir)
{
    GPtrArray *found = g_ptr_array_new();
    GHashTableIter each;
    gpointer key;

    g_hash_table_iter_init(&each, fs->nodes->by_name);
    while (g_hash_table_iter_next(&each, &key, NULL)) {
        Node *node = key;

        if (!dir || node->parent == dir)
            g_ptr_array_add(found, node_ref(node));
    }
    return found;
}

bool node_may_follow_path(Fs *fs, const Node *dir)
{
    HOLD(&fs->lock);
    const Node *up = dir;

    while (up && up->attached)
        up = up->parent;
    return !up || dir->remote;
}

void node_set_touched(Fs *fs, const Node *node)
{
    HOLD(&fs->lock);
    fs->touched = fs->replay ? node : NULL;
    pthread_cond_broadcast(&fs->handles_changed);
}

void node_await_untouched(Fs *fs, const Node *node)
{
    while (fs->touched == node)
        pthread_cond_wait(&fs->handles_changed, &fs->lock);
}

void nodes_trim(Fs *fs)
{
    {
        HOLD(&fs->lock);
        if (fs->nodes->freed < FREED_BEFORE_TRIM)
            return;
        fs->nodes->freed = 0;
    }
    malloc_trim(0);
}

bool node_stands_for(Fs *fs, const Node *node, const struct stat *st)
{
    HOLD(&fs->lock);
    return node_is(node, st);
}

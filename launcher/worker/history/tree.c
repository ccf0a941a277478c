#include "launcher/worker/history/tree.h"

#include <string.h>

/* Moves by several parties can make the first paths of two directories lie in each other. */
#define DEPTH_LIMIT 65536U

Content *content_new(void)
{
    return content_ref(g_new0(Content, 1));
}

Content *content_ref(Content *content)
{
    content->refs++;
    return content;
}

void content_unref(Content *content)
{
    while (content && --content->refs == 0) {
        Content *rest = content->rest;

        if (content->saved.file)
            g_ref_string_release((char *)content->saved.file);
        g_clear_pointer(&content->merged, g_bytes_unref);
        g_free(content);
        content = rest;
    }
}

static void version_assign(Version **holder, Version *version)
{
    Version *old = *holder;

    if (version)
        version->refs++;
    *holder = version;
    if (old && --old->refs == 0) {
        content_unref(old->content);
        g_free(old->target);
        g_free(old);
    }
}

void file_set_current(File *file, Version *version)
{
    version_assign(&file->current, version);
}

void file_set_first(File *file, Version *version)
{
    version_assign(&file->first, version);
}

void file_number(Tree *tree, File *file, guint64 device, guint64 inode)
{
    if (g_hash_table_lookup(tree->inodes, file) == file)
        g_hash_table_remove(tree->inodes, file);
    file->device = device;
    file->inode = inode;
    if (inode != 0)
        g_hash_table_add(tree->inodes, file);
}

static void forget_former(File *file)
{
    for (const GSList *each = file->former; each; each = each->next)
        ((Slot *)each->data)->pins--;
    g_clear_slist(&file->former, NULL);
}

static void file_free(Tree *tree, File *file)
{
    file_number(tree, file, 0, 0);
    file_set_current(file, NULL);
    file_set_first(file, NULL);
    forget_former(file);
    g_slist_free(file->names);
    g_clear_pointer(&file->slots, g_hash_table_unref);
    g_free(file);
}

void version_set(Tree *tree, Version **holder, Version *version)
{
    File *old = version_file(*holder), *new = version_file(version);

    if (new)
        new->uses++;
    version_assign(holder, version);
    if (old && --old->uses == 0)
        file_free(tree, old);
}

Version *version_new(Tree *tree, File *file, mode_t mode)
{
    Version *version = g_new0(Version, 1);

    version->mode = mode;
    version->file = file ? file : g_new0(File, 1);
    if (!file)
        file_set_current(version->file, version);
    if (!file && S_ISDIR(mode)) {
        Version *kept = NULL;

        version_set(tree, &kept, version);
        g_ptr_array_add(tree->dirs, kept);
    }
    return version;
}

Slot *file_place(const File *file)
{
    return file->names ? file->names->data : file->former ? file->former->data : NULL;
}

void slot_set(Tree *tree, Slot *slot, Version *version)
{
    File *old = version_file(slot->now), *new = version_file(version);

    if (old != new &&old && slot->now != tree->unheld) {
        old->names = g_slist_remove(old->names, slot);
        if (!old->is_linked)
            forget_former(old);
        if (!g_slist_find(old->former, slot)) {
            old->former = g_slist_prepend(old->former, slot);
            slot->pins++;
        }
    }
    if (old != new &&new &&version != tree->unheld) {
        new->names = g_slist_prepend(new->names, slot);
        if (!new->is_linked)
            forget_former(new);
    }
    version_set(tree, &slot->now, version);
}

const Version *slot_now(const Slot *slot)
{
    return slot->now;
}

void slot_replace(Tree *tree, Slot *slot, Version *version)
{
    if (version_is_dir(slot->now) && slot->now->file != version_file(version)) {
        g_autoptr(GPtrArray) below = tree_walk(slot, slot_now);

        for (guint i = 0; i < below->len; i++)
            slot_set(tree, below->pdata[i], NULL);
    }
    slot_set(tree, slot, version);
}

bool slot_is_reachable(const Slot *slot)
{
    while (slot->dir && slot->dir->names)
        slot = slot->dir->names->data;
    return !slot->dir;
}

static bool can_adopt(const Slot *slot)
{
    const File *home = slot->home;

    if (!home || home == version_file(slot->now) ||
        (version_is_dir(slot->now) && slot->now->file->is_chosen))
        return false;
    for (const Slot *above = slot; above->dir; above = file_place(above->dir))
        if (above->dir == home)
            return false;
    return home->in_doubt || !home->names || !slot_is_reachable(home->names->data);
}

/* Nothing is known of its mode yet. */
static Version *some_dir(Tree *tree)
{
    Version *version = version_new(tree, NULL, S_IFDIR | S_IRWXU | 055);

    version->deadline = G_MAXINT64;
    return version;
}

Version *slot_enter(Tree *tree, Slot *slot, bool adopts)
{
    if (adopts && can_adopt(slot)) {
        if (slot->home->names)
            slot_set(tree, slot->home->names->data, NULL);
        slot_replace(tree, slot, slot->home->current);
    } else if (!version_is_dir(slot->now)) {
        slot_set(tree, slot, some_dir(tree));
    }
    slot->now->file->in_doubt = false;
    return slot->now;
}

static Slot *slot_new(File *dir, const char *name, bool is_held)
{
    size_t size = strlen(name) + 1;
    Slot *slot = g_malloc0(sizeof *slot + size);

    slot->dir = dir;
    slot->is_held = is_held;
    memcpy(slot->name, name, size);
    return slot;
}

/* A directory's table holds each slot by the address of its name. */
static Slot *slot_of_name(void *name)
{
    return name ? (Slot *)(void *)((char *)name - offsetof(Slot, name)) : NULL;
}

static Slot *find_child(const File *dir, const char *name)
{
    return dir->slots ? slot_of_name(g_hash_table_lookup(dir->slots, name)) : NULL;
}

Slot *tree_child(File *dir, const char *name)
{
    Slot *slot = find_child(dir, name);

    if (slot)
        return slot;
    if (!dir->slots)
        dir->slots = g_hash_table_new(g_str_hash, g_str_equal);
    slot = slot_new(dir, name, file_place(dir)->is_held);
    g_hash_table_add(dir->slots, slot->name);
    return slot;
}

Slot *tree_find(Slot *root, const char *path)
{
    g_autofree char *names = g_strdup(path + 1);
    Slot *slot = root;

    for (char *rest = names; slot && rest;)
        slot = version_is_dir(slot->now) ? find_child(slot->now->file, strsep(&rest, "/")) : NULL;
    return slot;
}

Slot *tree_reach(Tree *tree, Slot *root, const char *path, bool is_chosen)
{
    g_autofree char *names = g_strdup(path + 1);
    Slot *slot = root;

    for (char *rest = names; rest;) {
        File *dir = slot_enter(tree, slot, is_chosen)->file;

        if (is_chosen) {
            dir->is_chosen = true;
            slot->home = dir;
        }
        slot = tree_child(dir, strsep(&rest, "/"));
    }
    return slot;
}

void tree_tidy(Slot *slot)
{
    File *dir = slot->dir;

    if (slot->now || slot->spans || slot->home || slot->pins > 0 || slot->begins_held)
        return;
    g_hash_table_remove(dir->slots, slot->name);
    if (g_hash_table_size(dir->slots) == 0)
        g_clear_pointer(&dir->slots, g_hash_table_unref);
    g_free(slot);
}

static int compare_names(const void *one, const void *other)
{
    return strcmp((*(Slot *const *)one)->name, (*(Slot *const *)other)->name);
}

GPtrArray *tree_children(const File *dir)
{
    GPtrArray *slots = g_ptr_array_new();
    GHashTableIter each;
    void *name;

    if (!dir->slots)
        return slots;
    for (g_hash_table_iter_init(&each, dir->slots); g_hash_table_iter_next(&each, &name, NULL);)
        g_ptr_array_add(slots, slot_of_name(name));
    g_ptr_array_sort(slots, compare_names);
    return slots;
}

/* Adds what is in `top`, unless it has been `seen`. */
static void walk(GPtrArray *slots, const File *top, TreeSide side, GHashTable *seen)
{
    g_autoptr(GPtrArray) stack = g_ptr_array_new();

    for (const File *dir = top; dir || stack->len > 0;) {
        g_autoptr(GPtrArray) inner =
            dir && g_hash_table_add(seen, (void *)dir) ? tree_children(dir) : NULL;

        for (guint i = inner ? inner->len : 0; i-- > 0;)
            g_ptr_array_add(stack, inner->pdata[i]);
        if (stack->len == 0)
            break;

        Slot *slot = g_ptr_array_steal_index(stack, stack->len - 1);
        g_ptr_array_add(slots, slot);
        dir = version_is_dir(side(slot)) ? side(slot)->file : NULL;
    }
}

GPtrArray *tree_walk(Slot *root, TreeSide side)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *slots = g_ptr_array_new();

    walk(slots, root->now->file, side, seen);
    return slots;
}

static const Version *now_or_first(const Slot *slot)
{
    const Version *first = slot->spans ? slot_first_span(slot)->before : NULL;

    return !slot->now && first && !first->file->names ? first : slot->now;
}

GPtrArray *tree_slots(const Tree *tree)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GPtrArray *slots = g_ptr_array_new();

    for (guint i = 0; i < tree->dirs->len; i++)
        walk(slots, ((const Version *)tree->dirs->pdata[i])->file, now_or_first, seen);
    return slots;
}

static char *path_of(const Slot *slot, bool first)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    GString *path = g_string_new(NULL);

    while (slot->dir && names->len < DEPTH_LIMIT) {
        g_ptr_array_add(names, (char *)slot->name);
        slot = first && slot->dir->origin ? slot->dir->origin : file_place(slot->dir);
    }
    for (guint i = names->len; i-- > 0;)
        g_string_append(g_string_append_c(path, '/'), names->pdata[i]);
    return g_string_free(path, FALSE);
}

char *slot_path(const Slot *slot)
{
    return path_of(slot, false);
}

char *slot_first_path(const Slot *slot)
{
    return path_of(slot, true);
}

Span *slot_first_span(const Slot *slot)
{
    Span *span = slot->spans;

    while (span && span->earlier)
        span = span->earlier;
    return span;
}

Tree *slot_tree_new(void)
{
    Tree *tree = g_new0(Tree, 1);

    /* A File starts with its inode number. */
    tree->inodes = g_hash_table_new(g_int64_hash, g_int64_equal);
    tree->dirs = g_ptr_array_new();
    version_set(tree, &tree->unheld, version_new(tree, NULL, 0));
    slot_set(tree, tree->host = slot_new(NULL, "", false), some_dir(tree));
    slot_set(tree, tree->held = slot_new(NULL, "", true), some_dir(tree));
    return tree;
}

void slot_tree_free(Tree *tree)
{
    g_autoptr(GPtrArray) slots = tree_slots(tree);

    g_ptr_array_add(slots, tree->host);
    g_ptr_array_add(slots, tree->held);
    for (guint i = 0; i < slots->len; i++) {
        Slot *slot = slots->pdata[i];

        version_set(tree, &slot->now, NULL);
        version_set(tree, &slot->want, NULL);
        for (Span *span; (span = slot->spans); g_free(span)) {
            slot->spans = span->earlier;
            version_set(tree, &span->before, NULL);
            version_set(tree, &span->after, NULL);
        }
    }
    for (guint i = 0; i < tree->dirs->len; i++)
        version_set(tree, (Version **)&tree->dirs->pdata[i], NULL);
    version_set(tree, &tree->unheld, NULL);
    g_ptr_array_foreach(slots, (GFunc)(void (*)(void))g_free, NULL);
    g_ptr_array_unref(tree->dirs);
    g_hash_table_unref(tree->inodes);
    g_free(tree);
}

#include "fs/core/draft.h"

#include <sys/mman.h>

#include "policy/base/file.h"

int draft_new(GBytes *content, Draft **made)
{
    g_autoptr(Draft) draft = g_atomic_rc_box_new0(Draft);
    int result = draft->fd = sys(memfd_create("draft", MFD_CLOEXEC));

    if (result >= 0 && content)
        result = file_write(draft->fd, content);
    if (result >= 0)
        *made = g_steal_pointer(&draft);
    return MIN(result, 0);
}

static void clear(void *data)
{
    Draft *draft = data;

    fd_clear(&draft->fd);
    g_clear_pointer(&draft->base, g_bytes_unref);
}

void draft_unref(Draft *draft)
{
    g_atomic_rc_box_release_full(draft, clear);
}

static Draft *find(Fs *fs, const Node *node)
{
    Draft *draft = g_hash_table_lookup(fs->drafts, node);

    return draft ? g_atomic_rc_box_acquire(draft) : NULL;
}

Draft *draft_of(Fs *fs, const Node *node)
{
    if (fs->draft_count == 0)
        return NULL;

    HOLD(&fs->lock);
    return find(fs, node);
}

Draft *draft_at(Fs *fs, const Node *dir, const char *name, const struct stat *st)
{
    if (fs->draft_count == 0)
        return NULL;

    HOLD(&fs->lock);
    const Node *node = node_find(fs, dir, name);
    return node && node_is(node, st) ? find(fs, node) : NULL;
}

/* Also takes away the drafts of files that the host has removed or replaced. */
static void sweep(Fs *fs, const Draft *ended)
{
    GHashTableIter each;
    void *node, *draft;

    for (g_hash_table_iter_init(&each, fs->drafts); g_hash_table_iter_next(&each, &node, &draft);) {
        if (draft != ended && ((Node *)node)->attached)
            continue;
        g_hash_table_iter_remove(&each);
        fs->draft_count--;
        draft_unref(draft);
        node_unref(fs, node);
    }
}

Draft *draft_attach(Fs *fs, Node *node, Draft *draft)
{
    HOLD(&fs->lock);
    sweep(fs, NULL);
    if (!g_hash_table_contains(fs->drafts, node)) {
        g_hash_table_insert(fs->drafts, node_ref(node), g_atomic_rc_box_acquire(draft));
        fs->draft_count++;
    }
    return find(fs, node);
}

void draft_detach(Fs *fs, const Draft *draft)
{
    HOLD(&fs->lock);
    sweep(fs, draft);
}

void draft_describe(const Draft *draft, struct stat *st)
{
    struct stat own;

    if (fstat(draft->fd, &own) < 0)
        return;
    st->st_size = own.st_size;
    st->st_blocks = own.st_blocks;
    st->st_mtim = own.st_mtim;
    st->st_ctim = own.st_ctim;
}

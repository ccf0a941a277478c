#include "launcher/worker/history/playback.h"

#include <string.h>

#include "policy/base/text.h"
#include "policy/git/refs/read.h"

#define LINKED_LIMIT 5U
#define DETAIL_LIMIT 2048U

/* One record, as it is applied. */
typedef struct {
    Playback *playback;
    Tree *tree;
    const LogRecord *record;
    unsigned number;
    bool is_chosen;
} Event;

static bool has_type(const Version *version, mode_t mode)
{
    return version && (version->mode & S_IFMT) == (mode & S_IFMT);
}

static bool has_stamp(const Version *version, const LogVersion *found)
{
    return version->mode == found->mode &&
           (S_ISDIR(found->mode) ||
            (version->size == found->size && version->mtime == found->mtime));
}

/* 0 is a number that is not known. */
static bool is_same_inode(const File *file, const LogVersion *found)
{
    return file->inode == found->inode || file->inode == 0 || found->inode == 0;
}

/* Whether `found` can be the outcome of the change that made the version. */
static bool may_settle(const Version *version, const LogVersion *found)
{
    if (version->deadline == 0 || !has_type(version, found->mode))
        return false;
    if (S_ISDIR(found->mode))
        return true;
    if (!is_same_inode(version->file, found))
        return false;
    return version->keeps_size ? version->size == found->size : found->mtime <= version->deadline;
}

static void describe(Tree *tree, Version *version, const LogVersion *found)
{
    File *file = version->file;

    version->mode = found->mode;
    version->deadline = 0;
    if (S_ISDIR(found->mode))
        return;
    version->size = found->size;
    version->mtime = found->mtime;
    version->entries = found->entries;
    if (S_ISLNK(found->mode) && !version->target && *found->target)
        version->target = g_strdup(found->target);
    if (found->inode == 0)
        return;
    file->links = (unsigned)found->links;
    file->is_linked |= found->links > 1;
    if (file->inode != found->inode || file->device != found->device)
        file_number(tree, file, found->device, found->inode);
}

/* The next version of `file`, or with NULL the first of a new file. `content` may be NULL. */
static Version *successor(Tree *tree, File *file, mode_t mode, Content *content)
{
    Version *version = version_new(tree, file, mode);

    if (S_ISREG(mode))
        version->content = content ? content_ref(content) : content_new();
    if (file) {
        version->is_mixed = file->current->is_mixed;
        version->target = g_strdup(file->current->target);
    }
    return version;
}

/* Someone else has changed the file, under all its names. */
static void others_change_file(Tree *tree, Version *version)
{
    File *file = version->file;

    version->is_mixed = true;
    file_set_first(file, NULL);
    file_set_current(file, version);
    for (const GSList *name = file->names; name; name = name->next)
        slot_set(tree, name->data, version);
}

static void add_span(Tree *tree, Slot *slot, Version *before, bool in_doubt)
{
    slot->spans = g_memdup2(&(Span){.earlier = slot->spans, .in_doubt = in_doubt}, sizeof(Span));
    version_set(tree, &slot->spans->before, before);
}

File *playback_find_file(const Tree *tree, const LogVersion *found)
{
    File *file = S_ISDIR(found->mode) ? NULL : g_hash_table_lookup(tree->inodes, &found->inode);

    /* Inode numbers are used again, so more has to agree. */
    if (!file || file->links == 0 || !has_type(file->current, found->mode))
        return NULL;
    if (file->names && file->links > 1 && found->links > 1 && file->device == found->device)
        return file;
    return has_stamp(file->current, found) || may_settle(file->current, found) ? file : NULL;
}

static void observe_file(Tree *tree, File *file, const LogVersion *found)
{
    if (!may_settle(file->current, found) && !has_stamp(file->current, found))
        others_change_file(tree, successor(tree, file, found->mode, NULL));
    describe(tree, file->current, found);
}

/* The slot turns out to be a name of the file. What chosen steps did to that, they did here too. */
static void add_name(Tree *tree, Slot *slot, File *file, const LogVersion *found)
{
    slot_replace(tree, slot, file->current);
    while (found->links == 1 && file->names->next)
        slot_set(tree, file->names->next->data, NULL);
    if (file->first && !slot->spans) {
        add_span(tree, slot, file->first, false);
        version_set(tree, &slot->spans->after, file->current);
    }
}

/* The slot has another file than it had. */
static void replace_file(Tree *tree, Slot *slot, const LogVersion *found)
{
    File *file = playback_find_file(tree, found);

    /* A held copy is not the host's file, although the log may give that one's inode for it. */
    if (file && file_place(file) && file_place(file)->is_held == slot->is_held) {
        add_name(tree, slot, file, found);
        return;
    }
    /* A project that has been copied elsewhere has other inode numbers. */
    if (slot->now && has_stamp(slot->now, found) && slot->now->file->links == found->links)
        return;
    slot_replace(tree, slot, successor(tree, NULL, found->mode, NULL));
    describe(tree, slot->now, found);
}

Version *playback_observe(Tree *tree, Slot *slot, const LogVersion *found, bool adopts)
{
    if (!found || !(found->mode & S_IFMT)) {
        slot_replace(tree, slot, NULL);
        return NULL;
    }
    if (S_ISDIR(found->mode))
        slot_enter(tree, slot, adopts);
    else if (!has_type(slot->now, found->mode) || !is_same_inode(slot->now->file, found))
        replace_file(tree, slot, found);
    observe_file(tree, slot->now->file, found);
    return slot->now;
}

static void take_content(const Event *event, const Version *version)
{
    const LogVersion *found = &event->record->version;
    Content *content = version ? version->content : NULL;

    if (!content || content->saved.place == CONTENT_STORED)
        return;
    if (found->content.place == CONTENT_FAILED)
        content->saved = (LogContent){.place = CONTENT_FAILED, .error = found->content.error};
    if (found->content.place != CONTENT_STORED)
        return;
    content->saved = found->content;
    content->saved.file = g_ref_string_new_intern(found->content.file);
    content->inode = found->inode;
    content->size = found->size;
    content->mtime = found->mtime;
    content->run = event->record->run;
    content->record = event->number;
}

/* The version that the record finds. Without a slot, it is of a file that has lost its name. */
static Version *observe(const Event *event, Slot *slot)
{
    const LogVersion *found = &event->record->version;
    File *file = slot ? NULL : playback_find_file(event->tree, found);

    if (file)
        observe_file(event->tree, file, found);

    Version *version = slot   ? playback_observe(event->tree, slot, found, event->is_chosen)
                       : file ? file->current
                              : NULL;
    if (slot && event->is_chosen && version_is_dir(version)) {
        slot->home = version->file;
        version->file->is_chosen = true;
    }
    take_content(event, version);
    return version;
}

/* Whether nobody else has been at the slot since its last span. */
static bool goes_on(const Tree *tree, const Slot *slot)
{
    const Version *left = slot->spans->after;

    /* Where the host has no file either, a removal ends the holding and the next change begins it.
     */
    if (slot->begins_held)
        return left == tree->unheld || (!left && !slot->now);
    return left == slot->now;
}

/* Continues the slot's last span, or else begins one. */
static void extend_span(const Event *event, Slot *slot, Version *after)
{
    Tree *tree = event->tree;
    bool in_doubt = event->record->flags & LOG_IN_DOUBT;

    if (!slot->spans || !goes_on(tree, slot) || slot->spans->in_doubt != in_doubt) {
        add_span(tree, slot, slot->now, in_doubt);
        slot->spans->begins_held = slot->begins_held;
    }

    Span *span = slot->spans;
    version_set(tree, &span->after, after);
    if (!span->before && !after) {
        slot->spans = span->earlier;
        g_free(span);
    }
}

static void change(const Event *event, Slot *slot, Version *after)
{
    if (event->is_chosen) {
        extend_span(event, slot, after);

        const Version *before = slot->spans ? slot->spans->before : NULL;
        if (version_is_dir(after))
            slot->home = after->file;
        else if (version_is_dir(before))
            slot->home = before->file;
        else if (slot->home && slot->home->origin && !(event->record->flags & LOG_IN_DOUBT))
            slot->home = NULL;
    }
    slot->begins_held = false;
    slot_set(event->tree, slot, after);
}

static void note_unknown_links(const Event *event, const File *file)
{
    GPtrArray *linked = event->playback->linked;
    const char *path = event->record->path;

    if (file->links > g_slist_length(file->names) && *path && linked->len < LINKED_LIMIT &&
        !g_ptr_array_find_with_equal_func(linked, path, g_str_equal, NULL))
        g_ptr_array_add(linked, g_strdup(path));
}

static void change_file(const Event *event, Version *version)
{
    File *file = version->file;

    if (!event->is_chosen) {
        for (const GSList *name = file->names; name; name = name->next)
            ((Slot *)name->data)->begins_held = false;
        others_change_file(event->tree, version);
        return;
    }
    note_unknown_links(event, file);
    if (file->is_linked && !file->first)
        file_set_first(file, file->current);
    version->is_chosen = true;
    file_set_current(file, version);
    for (const GSList *name = file->names; name; name = name->next)
        change(event, name->data, version);
}

static gint64 deadline_of(const Event *event)
{
    return MIN(MAX(event->record->at.time, 0), G_MAXINT64 / 2) + 2 * LOG_WRITE_INTERVAL;
}

/* What the next version shares of this one's content when the record writes to it; or NULL. */
static Content *content_after_write(const Event *event, const Version *old)
{
    const LogContent *saved = &event->record->version.content;
    Content *content = old->content;

    if (content && content->saved.place != CONTENT_STORED)
        return saved->place == CONTENT_IN_PLACE ? content : NULL;
    if (content && content->saved.skipped > 0 && !content->rest)
        return content->rest = content_new();
    return NULL;
}

static void apply_edit(const Event *event, Slot *slot)
{
    const Version *old = observe(event, slot);
    bool writes = event->record->kind == LOG_WRITE;

    if (!old)
        return;

    Version *version = successor(event->tree, old->file, old->mode,
                                 writes ? content_after_write(event, old) : old->content);
    version->size = old->size;
    version->mtime = old->mtime;
    version->entries = writes ? 0 : old->entries;
    version->keeps_size = !writes;
    version->deadline = deadline_of(event);
    change_file(event, version);
}

static void apply_result(const Event *event, Slot *slot)
{
    const LogVersion *found = &event->record->version;
    File *file =
        slot ? version_file(slot->now) : g_hash_table_lookup(event->tree->inodes, &found->inode);
    Version *version = file ? file->current : NULL;

    if (!has_type(version, found->mode) || (!slot && file->links == 0))
        return;
    if (version->deadline == 0 && !has_stamp(version, found)) {
        /* Another run has written the file since, and has told of it first. */
        if (file->inode == found->inode && found->mtime < version->mtime)
            return;
        version = successor(event->tree, file, found->mode, NULL);
        change_file(event, version);
    } else if (version->keeps_size && version->size != found->size && version->content) {
        content_unref(version->content);
        version->content = content_new();
    }
    describe(event->tree, version, found);
    take_content(event, version);
}

static void apply_create(const Event *event, Slot *slot)
{
    mode_t mode = event->record->version.mode;

    playback_observe(event->tree, slot, NULL, false);

    /* A directory that is made where the steps have removed one is that one again. */
    const Span *span = event->is_chosen ? slot->spans : NULL;
    bool revives = S_ISDIR(mode) && span && !span->after && version_is_dir(span->before) &&
                   !span->before->file->names;
    Version *version = successor(event->tree, revives ? span->before->file : NULL, mode, NULL);

    version->deadline = deadline_of(event);
    version->is_chosen = version->file->is_chosen = event->is_chosen;
    file_set_current(version->file, version);
    change(event, slot, version);
}

static void apply_removal(const Event *event, Slot *slot)
{
    const Version *old = observe(event, slot);
    bool drops = event->record->kind == LOG_DROP;

    /* A held directory is only the way to what is held in it. */
    if (drops && version_is_dir(old))
        return;
    if (old && old->file->links > 0 && !(event->record->flags & LOG_IN_DOUBT))
        old->file->links--;
    if (version_is_dir(old)) {
        g_autoptr(GPtrArray) below = tree_walk(slot, slot_now);

        for (guint i = 0; i < below->len; i++)
            slot_set(event->tree, below->pdata[i], NULL);
    }
    change(event, slot, drops ? event->tree->unheld : NULL);
}

static void note_origin(const Event *event, Slot *slot)
{
    File *file = version_file(slot->now);
    const Span *span = slot->spans;
    bool has_come = span && span->after == slot->now && version_file(span->before) != file;

    if (file && event->is_chosen && !file->origin && !has_come)
        file->origin = slot;
}

static void apply_move(const Event *event, Slot *from, Slot *to)
{
    LogKind kind = event->record->kind;
    Version *moved = NULL, *other = NULL;

    version_set(event->tree, &moved, observe(event, from));
    if (!moved)
        return;
    if (kind == LOG_EXCHANGE)
        version_set(event->tree, &other, to->now);
    else
        playback_observe(event->tree, to, NULL, false);
    /* The LOG_ATTRIBUTES before an exchange has only described the other file. */
    if (other && other->keeps_size)
        other->deadline = 0;
    if (kind == LOG_LINK) {
        moved->file->links++;
        moved->file->is_linked = true;
    } else {
        note_origin(event, from);
        note_origin(event, to);
        moved->file->in_doubt = event->record->flags & LOG_IN_DOUBT;
        change(event, from, other);
    }
    change(event, to, moved);
    version_set(event->tree, &moved, NULL);
    version_set(event->tree, &other, NULL);
}

static bool is_path(const char *path)
{
    return *path == '/' && !g_str_has_suffix(path, "/") && !strstr(path, "//") &&
           !strstr(path, "/./") && !strstr(path, "/../") && !g_str_has_suffix(path, "/.") &&
           !g_str_has_suffix(path, "/..");
}

/* Of what others did, only that which concerns the tree is followed. */
static bool concerns(const Tree *tree, Slot *root, const LogRecord *record, bool has_source)
{
    return tree_find(root, record->path) || (has_source && tree_find(root, record->from)) ||
           (record->kind != LOG_CREATE && playback_find_file(tree, &record->version));
}

static void apply_to_name(const Event *event, Slot *slot, Slot *from)
{
    switch (event->record->kind) {
    case LOG_HOLD:
        slot->begins_held = true;
        break;
    case LOG_WRITE:
    case LOG_ATTRIBUTES:
        apply_edit(event, slot);
        break;
    case LOG_REMOVE:
    case LOG_DROP:
        apply_removal(event, slot);
        break;
    default:
        if (from)
            apply_move(event, from, slot);
        else if (event->record->version.mode & S_IFMT)
            apply_create(event, slot);
    }
}

static void apply_to_file(const Event *event)
{
    const LogRecord *record = event->record;
    Slot *root = record->flags & LOG_HELD ? event->tree->held : event->tree->host;
    bool has_source = is_path(record->from) && !path_below(record->path, record->from) &&
                      !path_below(record->from, record->path) &&
                      !(record->kind == LOG_LINK && S_ISDIR(record->version.mode));

    if (!is_path(record->path)) {
        if (record->kind == LOG_RESULT)
            apply_result(event, NULL);
        else if (record->kind == LOG_WRITE || record->kind == LOG_ATTRIBUTES)
            apply_edit(event, NULL);
    } else if (record->kind == LOG_RESULT) {
        Slot *slot = tree_find(root, record->path);

        if (slot)
            apply_result(event, slot);
    } else if (event->is_chosen || concerns(event->tree, root, record, has_source)) {
        Slot *slot = tree_reach(event->tree, root, record->path, event->is_chosen);

        slot->pins++;

        Slot *from =
            has_source ? tree_reach(event->tree, root, record->from, event->is_chosen) : NULL;
        if (event->is_chosen) {
            slot->flags = (guint8)record->flags;
            slot->top = record->top;
        }
        apply_to_name(event, slot, from);
        slot->pins--;
        tree_tidy(slot);
        if (from && from != slot)
            tree_tidy(from);
    }
}

static void clear_ref_span(void *data)
{
    g_free(((RefSpan *)data)->old);
    g_free(((RefSpan *)data)->new);
}

static void apply_to_ref(Playback *playback, const LogRecord *record)
{
    g_autofree char *key = g_strconcat(record->path, "\n", record->name, NULL);
    RefChain *chain = g_hash_table_lookup(playback->refs_by_name, key);

    if (!chain) {
        chain = g_new0(RefChain, 1);
        chain->repository = g_strdup(record->path);
        chain->name = g_strdup(record->name);
        chain->spans = g_array_new(FALSE, FALSE, sizeof(RefSpan));
        g_array_set_clear_func(chain->spans, clear_ref_span);
        g_hash_table_insert(playback->refs_by_name, g_steal_pointer(&key), chain);
        g_ptr_array_add(playback->refs, chain);
    }

    guint count = chain->spans->len;
    RefSpan *last = count > 0 ? &g_array_index(chain->spans, RefSpan, count - 1) : NULL;
    chain->changed = ++playback->ref_changes;
    if (last && !(record->flags & LOG_IN_DOUBT) &&
        git_ref_same(chain->name, last->new, record->old)) {
        g_free(last->new);
        last->new = g_strdup(record->new);
    } else {
        g_array_append_vals(chain->spans, &(RefSpan){g_strdup(record->old), g_strdup(record->new)},
                            1);
    }
}

static void add_detail(Playback *playback, const LogRecord *record)
{
    const char *known = g_hash_table_lookup(playback->details, record->path);

    if (!known || (!strstr(known, record->name) && strlen(known) < DETAIL_LIMIT))
        g_hash_table_insert(playback->details, g_strdup(record->path),
                            known ? g_strjoin(", ", known, record->name, NULL)
                                  : g_strdup(record->name));
}

void playback_record(Playback *playback, const LogRecord *record, unsigned number, bool is_chosen)
{
    if (is_chosen && *record->name && record->kind != LOG_REF && record->kind != LOG_NOTE)
        add_detail(playback, record);
    if (record->kind == LOG_REF && is_chosen)
        apply_to_ref(playback, record);
    else if (record->kind != LOG_REF && record->kind != LOG_NOTE)
        apply_to_file(&(Event){playback, playback->tree, record, number, is_chosen});
}

static void free_chain(void *data)
{
    RefChain *chain = data;

    g_free(chain->repository);
    g_free(chain->name);
    g_array_unref(chain->spans);
    g_free(chain);
}

Playback *playback_new(void)
{
    Playback *playback = g_new0(Playback, 1);

    playback->tree = slot_tree_new();
    playback->refs = g_ptr_array_new_with_free_func(free_chain);
    playback->refs_by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    playback->linked = g_ptr_array_new_with_free_func(g_free);
    playback->details = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    playback->runs = g_hash_table_new(NULL, NULL);
    playback->gaps = g_ptr_array_new_with_free_func(g_free);
    return playback;
}

void playback_free(Playback *playback)
{
    slot_tree_free(playback->tree);
    g_ptr_array_unref(playback->refs);
    g_hash_table_unref(playback->refs_by_name);
    g_ptr_array_unref(playback->linked);
    g_hash_table_unref(playback->details);
    g_hash_table_unref(playback->runs);
    g_ptr_array_unref(playback->gaps);
    g_free(playback);
}

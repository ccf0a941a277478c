#include "launcher/check/tracker.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "launcher/check/names.h"
#include "launcher/check/tracked.h"
#include "policy/base/file.h"
#include "policy/base/text.h"

/* The doubt, empty when there is none; whether the facts are whole; and the facts. */
#define RESULT_TYPE "(ayb" FACTS_TYPE ")"

/*
 * Failures that follow from the request and the recorded stamps, and so would come again. Any other
 * (a full disk, a lock that was held, a directory that was not empty, a name that came or went
 * since its lookup) tells of something unrecorded.
 */
static const int REPEATABLE_ERRORS[] = {
    0,      ENOTDIR, EISDIR, EACCES, EPERM, EROFS, ELOOP, ENAMETOOLONG, ERANGE,
    EINVAL, ENODATA, ENOSYS, ENOTTY, EXDEV, ENXIO, EBADF, ENOTSUP,
};

static void tracked_free(Tracked *tracked)
{
    g_clear_pointer(&tracked->listings, g_ptr_array_unref);
    g_free(tracked);
}

Tracker *tracker_new(const Policy *policy, int result_fd, GVariant *earlier)
{
    Tracker *tracker = g_new0(Tracker, 1);

    tracker->policy = policy;
    tracker->result_fd = result_fd;
    tracker->earlier = earlier;
    g_mutex_init(&tracker->lock);
    tracker->paths =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)tracked_free);
    tracker->devices = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    return tracker;
}

void tracker_free(Tracker *tracker)
{
    g_mutex_clear(&tracker->lock);
    g_hash_table_unref(tracker->paths);
    g_hash_table_unref(tracker->devices);
    g_free(tracker->doubt);
    g_free(tracker->unsettled);
    g_free(tracker);
}

static Stamp stamp_or_absent(const struct stat *st)
{
    return st ? stamp_of(st) : (Stamp){0};
}

/* `st` is what is at `path`, should this be the first that is heard of it. */
static Tracked *track(Tracker *tracker, const char *path, const struct stat *st)
{
    Tracked *tracked = g_hash_table_lookup(tracker->paths, path);

    if (tracked)
        return tracked;
    if (g_hash_table_size(tracker->paths) >= TRACKER_MAX_PATHS)
        tracked_doubt(tracker, "the command used more than %d paths", TRACKER_MAX_PATHS);
    tracked = g_new0(Tracked, 1);
    tracked->found = stamp_or_absent(st);
    g_hash_table_insert(tracker->paths, g_strdup(path), tracked);
    return tracked;
}

static void doubt_changed(Tracker *tracker, const char *path)
{
    tracked_doubt(tracker, "%s changed while the command ran", path);
}

/* Every sight of a path must agree with the first, or with what the command made of it. */
static Tracked *see(Tracker *tracker, const char *path, const struct stat *st)
{
    Tracked *tracked = track(tracker, path, st);
    Stamp now = stamp_or_absent(st);
    bool agrees;

    if (tracked->written)
        agrees = now.ino == tracked->left.ino || (st && st->st_nlink == 0); /* removed, yet open */
    else if (S_ISDIR(now.mode))
        agrees = stamp_same_directory(&now, &tracked->found);
    else
        agrees = stamp_equal(&now, &tracked->found);
    if (!agrees)
        doubt_changed(tracker, path);
    if (!st && !tracked->written)
        tracked->misses++;
    return tracked;
}

/* Another process may use the same name for its own temporary file. `st` is what is there now. */
static void check_own_content(Tracker *tracker, const char *path, const struct stat *st)
{
    const Tracked *tracked = g_hash_table_lookup(tracker->paths, path);
    Stamp now = stamp_of(st);

    if (tracked && S_ISREG(tracked->left.mode) && st->st_nlink > 0 &&
        (now.size != tracked->left.size || now.mtime != tracked->left.mtime))
        doubt_changed(tracker, path);
}

/* Every use of a name looks it up, but only stat() and its like go on to ask for attributes. */
static void on_stat(Tracker *tracker, const FsEvent *event)
{
    Tracked *tracked = see(tracker, event->path, event->st);

    tracked->examined |= !tracked->written && event->asks_attributes;
}

static void on_read(Tracker *tracker, const FsEvent *event)
{
    Tracked *tracked = see(tracker, event->path, event->st);

    check_own_content(tracker, event->path, event->st);
    if (!tracked->written && !tracked->read) {
        tracked->read = true;
        tracked->compare = tracked_digest(tracker, event->path, event->st, &tracked->digest);
    }
}

static bool same_names(const GPtrArray *a, const GPtrArray *b)
{
    for (guint i = 0; a->len == b->len && i < a->len; i++) {
        if (strcmp(a->pdata[i], b->pdata[i]) != 0)
            return false;
    }
    return a->len == b->len;
}

static void add_listing(Tracked *tracked, const GPtrArray *names)
{
    if (!tracked->listings)
        tracked->listings = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    else if (same_names(tracked->listings->pdata[tracked->listings->len - 1], names))
        return;

    GPtrArray *copy = g_ptr_array_new_full(names->len, g_free);
    for (guint i = 0; i < names->len; i++)
        g_ptr_array_add(copy, g_strdup(names->pdata[i]));
    g_ptr_array_add(tracked->listings, copy);
}

static void on_list(Tracker *tracker, const FsEvent *event)
{
    if (event->names)
        add_listing(see(tracker, event->path, event->st), event->names);
    else
        tracked_doubt(tracker, "the listing of %s was not recorded", event->path);
}

static void doubt_own_input(Tracker *tracker, const char *path)
{
    tracked_doubt(tracker, "the command changed its input %s", path);
}

/* Nothing of what was at `path` remains: `st` has taken its place, or nothing has. */
static void replace(Tracker *tracker, const char *path, Tracked *tracked, const struct stat *st)
{
    if (tracked->read)
        doubt_own_input(tracker, path);

    /* That a directory could be replaced shows that it was empty. */
    if (!tracked->written && S_ISDIR(tracked->found.mode) && !tracked->listings)
        add_listing(tracked, &(GPtrArray){0});
    tracked->written = true;
    tracked->left = stamp_or_absent(st);
}

/* Only to overwrite or replace a writable file goes the same way whether or not it exists. */
static bool needs_absence(const FsEvent *event)
{
    if (!S_ISREG(event->st->st_mode) || !(event->st->st_mode & S_IWUSR))
        return true;
    if (event->kind == FS_EVENT_RENAME)
        return event->flags & RENAME_NOREPLACE;
    return (event->flags & (O_TRUNC | O_EXCL)) != O_TRUNC;
}

/* Making a name costs the kernel one lookup, so a second shows that the command asked first. */
static void arrive(Tracker *tracker, const FsEvent *event)
{
    Tracked *tracked = track(tracker, event->path, event->before);

    tracked->probed |= tracked->misses > 1 || needs_absence(event);
    replace(tracker, event->path, tracked, event->st);
}

static bool is_own(const Tracker *tracker, const char *path)
{
    const Tracked *tracked = g_hash_table_lookup(tracker->paths, path);

    return tracked && tracked->written;
}

/* Appending, editing in place and changing attributes all build on what the file held. */
static void on_modify(Tracker *tracker, const FsEvent *event)
{
    Tracked *tracked = g_hash_table_lookup(tracker->paths, event->path);
    bool emptied = event->kind == FS_EVENT_WRITE && event->st->st_size == 0;
    Stamp now = stamp_of(event->st);

    if (!tracked || !(tracked->written || emptied))
        doubt_own_input(tracker, event->path);
    else if (!tracked->written)
        replace(tracker, event->path, tracked, event->st);
    else if (now.ino == tracked->left.ino && now.ctime >= tracked->left.ctime)
        tracked->left = now; /* not from a thread that was overtaken, or for a former file */

    /* Overwriting the file, a second run would find these attributes there from the start. */
    if (tracked && event->kind == FS_EVENT_ATTRIBUTES)
        tracked->probed = true;
}

/* What the command wrote below a directory moves with it. */
static void carry_children(Tracker *tracker, const char *from, const char *to)
{
    g_autoptr(GList) paths = g_hash_table_get_keys(tracker->paths);

    for (const GList *link = paths; link; link = link->next) {
        const char *below = path_below(link->data, from);
        Tracked *source = below ? g_hash_table_lookup(tracker->paths, link->data) : NULL;

        if (!source || !*below || !source->left.mode)
            continue;
        g_autofree char *path = g_build_filename(to, below, NULL);
        if (names_can_be_input(tracker->policy, path)) {
            Tracked *target = track(tracker, path, NULL);

            target->written = true;
            target->left = source->left;
        }
        source->left = (Stamp){0};
    }
}

/* Either end may be a tool cache. */
static void on_move(Tracker *tracker, const FsEvent *event)
{
    Tracked *source = g_hash_table_lookup(tracker->paths, event->from);

    if (!is_own(tracker, event->from) && names_can_be_input(tracker->policy, event->from))
        doubt_own_input(tracker, event->from);
    check_own_content(tracker, event->from, event->st);
    if (names_can_be_input(tracker->policy, event->path))
        arrive(tracker, event);
    if (event->kind == FS_EVENT_RENAME && source) {
        if (S_ISDIR(source->left.mode))
            carry_children(tracker, event->from, event->path);
        source->left = (Stamp){0};
    }
}

/* Only ctime tells of a changed ACL or immutable flag. A lookup is denied by the directory above.
 */
static void on_denied(Tracker *tracker, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    Tracked *tracked = g_hash_table_lookup(tracker->paths, path);

    if (!tracked || !(tracked->found.mode || tracked->left.mode))
        tracked = g_hash_table_lookup(tracker->paths, parent);
    if (tracked)
        tracked->exacting = true;
}

static void on_failure(Tracker *tracker, const FsEvent *event)
{
    bool lookup = event->kind == FS_EVENT_STAT || event->kind == FS_EVENT_REFUSED;

    if (lookup && event->error == ENOENT) {
        see(tracker, event->path, NULL);
        return;
    }
    /* Reopening a file that it has removed, through /proc/self/fd, takes the kernel two tries. */
    if (event->kind == FS_EVENT_REFUSED || (event->error == ESTALE && is_own(tracker, event->path)))
        return;
    if (event->error == EACCES || event->error == EPERM)
        on_denied(tracker, event->path);
    for (size_t i = 0; i < G_N_ELEMENTS(REPEATABLE_ERRORS); i++) {
        if (event->error == REPEATABLE_ERRORS[i])
            return;
    }
    tracked_doubt(tracker, "%s of %s failed: %s", event->op, event->path, g_strerror(event->error));
}

static void on_success(Tracker *tracker, const FsEvent *event)
{
    switch (event->kind) {
    case FS_EVENT_STAT:
        on_stat(tracker, event);
        break;
    case FS_EVENT_READ:
    case FS_EVENT_READLINK:
        on_read(tracker, event);
        break;
    case FS_EVENT_LIST:
        on_list(tracker, event);
        break;
    case FS_EVENT_CREATE:
        arrive(tracker, event);
        break;
    case FS_EVENT_WRITE:
    case FS_EVENT_ATTRIBUTES:
        on_modify(tracker, event);
        break;
    case FS_EVENT_REMOVE:
        check_own_content(tracker, event->path, event->st);
        replace(tracker, event->path, track(tracker, event->path, event->st), NULL);
        break;
    default:
        break;
    }
}

static void on_xattr(Tracker *tracker, const char *path)
{
    Tracked *tracked = g_hash_table_lookup(tracker->paths, path);

    if (tracked)
        tracked->exacting = true;
}

static void dispatch(Tracker *tracker, const FsEvent *event)
{
    bool failed = event->error || event->kind == FS_EVENT_REFUSED;
    bool needs_stat = event->kind != FS_EVENT_STAT && event->kind != FS_EVENT_XATTR &&
                      event->kind != FS_EVENT_OTHER;

    if (event->kind == FS_EVENT_REFUSED && event->sight.rule->source == RULE_FROM_PROFILE &&
        event->sight.rule->verb != RULE_HIDE) {
        tracked_doubt(tracker, "the run's profile refused a change to %s", event->path);
    } else if (!failed && needs_stat && !event->st) {
        tracked_doubt(tracker, "%s of %s was not recorded", event->op, event->path);
    } else if (!failed && event->kind == FS_EVENT_EXCHANGE) {
        doubt_own_input(tracker, event->path);
    } else if (!failed && event->from && event->kind != FS_EVENT_OTHER) {
        on_move(tracker, event);
    } else if (names_can_be_input(tracker->policy, event->path)) {
        if (event->kind == FS_EVENT_XATTR)
            on_xattr(tracker, event->path);
        if (failed)
            on_failure(tracker, event);
        else
            on_success(tracker, event);
    }
}

void tracker_observe(void *data, const FsEvent *event)
{
    Tracker *tracker = data;

    g_mutex_lock(&tracker->lock);
    if (!tracker->doubt)
        dispatch(tracker, event);
    g_mutex_unlock(&tracker->lock);
}

void tracker_finish(void *data)
{
    Tracker *tracker = data;
    GVariant *facts = tracked_facts(tracker);
    const char *doubt = tracker->doubt ? tracker->doubt : tracker->unsettled;
    g_autoptr(GVariant) result = g_variant_ref_sink(
        g_variant_new("(^ayb@" FACTS_TYPE ")", doubt ? doubt : "", !tracker->doubt, facts));
    guint64 size = g_variant_get_size(result);

    /* With its size, so that a result cut short is never taken for one with fewer facts. */
    if (file_send(tracker->result_fd, &size, sizeof(size)) == 0)
        file_send(tracker->result_fd, g_variant_get_data(result), size);
}

static GVariant *read_result(int fd)
{
    g_autoptr(GBytes) bytes = NULL;
    const guint64 *size = file_read(fd, G_MAXINT32, &bytes) == 0
                              ? g_bytes_get_region(bytes, sizeof(*size), 0, 1)
                              : NULL;

    if (!size || *size != g_bytes_get_size(bytes) - sizeof(*size))
        return NULL;
    g_autoptr(GBytes) body = g_bytes_new_from_bytes(bytes, sizeof(*size), *size);
    return g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(RESULT_TYPE), body, false));
}

GVariant *tracker_result(int result_fd, char **doubt)
{
    g_autoptr(GVariant) result = read_result(result_fd);
    g_autoptr(GVariant) facts = NULL;
    const char *reason = "";
    gboolean whole = false;

    if (result)
        g_variant_get(result, "(^&ayb@" FACTS_TYPE ")", &reason, &whole, &facts);
    whole = whole && facts_well_formed(facts);
    if (*reason || !whole)
        *doubt = g_strdup(*reason ? reason : "the server did not report the inputs");
    return whole ? g_steal_pointer(&facts) : NULL;
}

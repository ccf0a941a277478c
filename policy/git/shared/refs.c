#include "policy/git/shared/refs.h"

#include <string.h>
#include <time.h>

#include "policy/base/name.h"
#include "policy/git/disk.h"
#include "policy/git/refs/changes.h"
#include "policy/git/refs/read.h"
#include "policy/git/refs/store.h"

#define LOCK ".lock"
#define UNLOCKED "git changes it only under its lock"
#define FOREIGN_LOCK "the lock is not this run's; it can be removed once it is a minute old"
#define STALE_SECONDS 60

static bool was_made(GitRefs *refs, const char *path)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&refs->lock);

    return g_hash_table_contains(refs->made, path);
}

/* Whether the run holds the lock of `name`, in the item's repository. */
static bool holds_lock(GitRefs *refs, const GitItem *item, const char *name)
{
    g_autofree char *path = git_item_beside(item, name);
    g_autofree char *lock = g_strconcat(path, LOCK, NULL);

    return was_made(refs, lock);
}

static bool is_lock_of(const GitItem *lock, const GitItem *item)
{
    return lock->kind == ITEM_LOCK && g_str_has_prefix(lock->path, item->path) &&
           g_str_equal(lock->path + strlen(item->path), LOCK);
}

/* The ref that a loose ref, a reflog or the lock of either is about; else NULL. */
static char *ref_name(const GitItem *item)
{
    const char *name = item->name + (g_ascii_tolower(*item->name) == 'l' ? strlen("logs/") : 0);

    if (g_ascii_strncasecmp(name, "refs/", strlen("refs/")) != 0)
        return NULL;
    return g_strndup(name, strlen(name) - (item->kind == ITEM_LOCK ? strlen(LOCK) : 0));
}

static const char *why_protected(GitRefs *refs, const GitItem *item)
{
    g_autofree char *name = item->own ? ref_name(item) : NULL;

    return name ? git_protection_of(refs->protection, name) : NULL;
}

/* A packed-refs that cannot be read may have any ref. */
static bool is_packed(const GitItem *ref)
{
    g_autofree char *git_dir = git_item_git_dir(ref);
    g_auto(GitStore) store = git_store_open(git_dir);
    g_autofree char *id = git_store_packed_value(&store, ref->name);

    return !id || *id;
}

/* Whether that `file` in the item's git directory may get `after`. If not, `why` is set. */
static bool allow_moves(GitRefs *refs, const GitItem *item, const char *file, GBytes *after,
                        GString *why)
{
    g_autofree char *git_dir = git_item_git_dir(item);
    g_autoptr(GPtrArray) moves = git_ref_changes(git_dir, file, after);

    if (!moves)
        g_string_printf(why, "the old or the new %s cannot be read as git's refs", file);
    for (unsigned i = 0; moves && i < moves->len; i++) {
        const GitRefMove *move = moves->pdata[i];
        const char *reason = git_protection_against(refs->protection, move);

        if (reason) {
            g_string_printf(why, "%.*s: %s", (int)strcspn(move->name, " "), move->name, reason);
            return false;
        }
    }
    return moves != NULL;
}

/*
 * Some implementations, go-git among them, take no lock. They may make a ref, write one that they
 * made, and move the branch that the checkout is on.
 */
static const char *against_unlocked(GitRefs *refs, const GitItem *ref)
{
    const char *reason = why_protected(refs, ref);

    if (reason || was_made(refs, ref->path) || holds_lock(refs, ref, ref->name))
        return reason;

    g_autofree char *git_dir = git_item_git_dir(ref);
    g_autofree char *branch = git_ref_branch(ref->own ? refs->site->git_dir : git_dir);
    bool is_new = !path_type(ref->path, "") && !is_packed(ref);
    return is_new || g_strcmp0(branch, ref->name) == 0 ? NULL : UNLOCKED;
}

static const char *against_removing_ref(GitRefs *refs, const GitItem *ref)
{
    const char *reason = why_protected(refs, ref);

    if (!holds_lock(refs, ref, ref->name) && !was_made(refs, ref->path))
        return UNLOCKED;
    if (!reason)
        return NULL;

    /* Packing a ref is no change. */
    g_autoptr(GString) why = g_string_new(NULL);
    return allow_moves(refs, ref, ref->name, NULL, why) ? NULL : reason;
}

static const char *against_changing_table(const GitItem *table)
{
    g_autofree char *git_dir = git_item_git_dir(table);
    g_auto(GStrv) listed = git_stack_names(git_dir);
    g_autofree char *name = name_fold(name_of(strrchr(table->path, '/') + 1));

    return listed && !g_strv_contains((const char **)listed, name) ? NULL : "tables.list names it";
}

/* Git holds a lock for a moment. Whoever took one from it would undo its update. */
static bool is_stale(const GitItem *lock)
{
    struct stat st;

    return lstat(lock->path, &st) < 0 || ABS(time(NULL) - st.st_mtime) > STALE_SECONDS;
}

/* Why the file that is there cannot be written, removed, moved or linked; or NULL. */
static const char *against_changing(GitRefs *refs, PolicyOp op, const GitItem *item)
{
    bool removes = op == POLICY_REMOVE;

    switch (item->kind) {
    case ITEM_LOCK:
        return was_made(refs, item->path) || (removes && is_stale(item)) ? NULL : FOREIGN_LOCK;
    case ITEM_REF:
        if (removes)
            return against_removing_ref(refs, item);
        return op == POLICY_WRITE ? against_unlocked(refs, item) : UNLOCKED;
    case ITEM_REFLOG:
        /* Git appends to it, and moves it before it renames the branch, without the ref's lock. */
        if (removes && !holds_lock(refs, item, item->name + strlen("logs/")))
            return UNLOCKED;
        return why_protected(refs, item);
    case ITEM_TABLE:
        if (op == POLICY_LINK || (op == POLICY_WRITE && !was_made(refs, item->path)))
            return "a table is written once";
        return against_changing_table(item);
    case ITEM_SHALLOW:
        return removes && holds_lock(refs, item, item->name) ? NULL : UNLOCKED;
    case ITEM_PACKED_REFS:
    case ITEM_TABLE_LIST:
        return UNLOCKED;
    default:
        return NULL;
    }
}

static bool has_objects(const char *git_dir)
{
    g_autofree char *objects = g_build_filename(git_dir, "objects", NULL);
    g_autofree char *packs = g_build_filename(objects, "pack", NULL);
    g_autoptr(GDir) loose = g_dir_open(objects, 0, NULL);
    g_autoptr(GDir) packed = g_dir_open(packs, 0, NULL);

    for (const char *name; loose && (name = g_dir_read_name(loose));)
        if (strlen(name) == 2)
            return true;
    return !packed || g_dir_read_name(packed) || path_type(objects, "info/alternates");
}

/* Every worktree would lose the commits beyond the new boundary, for good at the host's next gc. */
static const char *against_locking(const GitItem *lock)
{
    if (g_ascii_strcasecmp(lock->name, "shallow" LOCK) != 0)
        return NULL;

    g_autofree char *git_dir = git_item_git_dir(lock);
    return path_type(git_dir, "shallow") || !has_objects(git_dir)
               ? NULL
               : "it would cut the history short; fetch without --depth";
}

/* Why `to` cannot be given to the file `from`, or to a new one if they are the same; or NULL. */
static const char *against_naming(GitRefs *refs, PolicyOp op, const GitItem *from,
                                  const GitItem *to)
{
    switch (to->kind) {
    case ITEM_LOCK:
        return op == POLICY_CREATE ? against_locking(to) : "a lock is made in place";
    case ITEM_REF:
        /* Git's gc and fetch stop at it. */
        if (!git_ref_name_is_valid(to->name))
            return "not a ref's name";
        return is_lock_of(from, to) ? NULL : against_unlocked(refs, to);
    case ITEM_REFLOG:
        return op != POLICY_RENAME ? NULL : why_protected(refs, to);
    case ITEM_TABLE:
        return against_changing_table(to);
    case ITEM_PACKED_REFS:
    case ITEM_TABLE_LIST:
    case ITEM_SHALLOW:
        return from->kind == ITEM_LOCK && holds_lock(refs, to, to->name) ? NULL : UNLOCKED;
    default:
        return NULL;
    }
}

/* Its maker would rename whatever is there into place, such as the empty file of a draft. */
static bool is_foreign_lock(GitRefs *refs, const GitItem *item)
{
    return item->kind == ITEM_OTHER_LOCK && !was_made(refs, item->path) && !is_stale(item);
}

static bool is_of_refs(const GitItem *item)
{
    return item->kind >= ITEM_REF && item->kind <= ITEM_LOCK;
}

static const char *against(GitRefs *refs, const PolicyChange *change, const GitItem *from,
                           const GitItem *to)
{
    PolicyOp op = change->op;
    const GitItem *named = op == POLICY_CREATE ? from : to;

    if (S_ISDIR(change->type))
        return named->kind == ITEM_PACKED_REFS || named->kind == ITEM_SHALLOW ? UNLOCKED : NULL;
    if (op == POLICY_CARRY) {
        bool concerns_refs = is_of_refs(from) || (is_of_refs(to) && to->own);

        return concerns_refs && !git_item_moves_along(from, to) ? UNLOCKED : NULL;
    }
    if (op == POLICY_CREATE)
        return against_naming(refs, op, from, from);
    if (is_foreign_lock(refs, from) || is_foreign_lock(refs, to))
        return FOREIGN_LOCK;
    if (op == POLICY_ATTRIBUTES)
        return from->kind != ITEM_LOCK || was_made(refs, from->path) ? NULL : FOREIGN_LOCK;
    return against_changing(refs, op, from) ?: against_naming(refs, op, from, to);
}

/* A fresh copy is published, so that no descriptor or link of the run's can change it later. */
static bool is_validated(GitRefs *refs, const GitItem *from, const GitItem *item)
{
    bool in_place = from == item;

    switch (item->kind) {
    case ITEM_LOCK:
        /* Refused here, git gives up before it has logged or changed anything. */
        return g_ascii_tolower(*item->name) == 'r' && why_protected(refs, item);
    case ITEM_REF:
        return from->kind != ITEM_LOCK || why_protected(refs, item);
    case ITEM_TABLE_LIST:
        return item->own;
    case ITEM_PACKED_REFS:
    case ITEM_TABLE:
        return item->own && !in_place;
    default:
        return false;
    }
}

bool git_refs_decide(GitRefs *refs, const PolicyChange *change, const GitItem *from,
                     const GitItem *to, PolicyDecision *decision)
{
    const char *why = against(refs, change, from, to);

    if (why)
        return git_item_refuse(decision, GUARD_GIT_REFS, why);
    if (git_item_gets_content(change) && is_validated(refs, from, change->to ? to : from))
        git_item_validate(decision, GUARD_GIT_REFS);
    return true;
}

static bool allow_table_list(GitRefs *refs, const GitItem *list, GBytes *after, GString *why)
{
    g_autofree char *git_dir = git_item_git_dir(list);
    g_auto(GStrv) tables = git_reftable_list_parse(after);

    for (char **table = tables; table && *table; table++) {
        g_autofree char *path = g_build_filename(git_dir, "reftable", *table, NULL);

        if (was_made(refs, path)) {
            g_string_printf(why, "%s was written in place", *table);
            return false;
        }
    }
    return allow_moves(refs, list, GIT_TABLE_LIST, after, why);
}

bool git_refs_validate(GitRefs *refs, const GitItem *item, GBytes *after, PolicyDecision *decision)
{
    g_autoptr(GString) why = g_string_new(NULL);
    bool allowed = true;

    if (item->kind == ITEM_PACKED_REFS) {
        allowed = allow_moves(refs, item, "packed-refs", after, why);
    } else if (item->kind == ITEM_TABLE_LIST) {
        allowed = allow_table_list(refs, item, after, why);
    } else if (item->kind == ITEM_REF || (item->kind == ITEM_LOCK && g_bytes_get_size(after) > 0)) {
        g_autofree char *name = ref_name(item);

        allowed = !name || allow_moves(refs, item, name, after, why);
    }
    return allowed || git_item_refuse(decision, GUARD_GIT_REFS, why->str);
}

void git_refs_note(GitRefs *refs, const PolicyChange *change, const GitItem *from,
                   const GitItem *to)
{
    const GitItem *fresh = change->to ? to : from;
    bool is_new = change->op == POLICY_CREATE || change->op == POLICY_LINK;

    if (S_ISDIR(change->type))
        return;

    /* A loose ref may stand for a packed one that the run did not make. */
    bool is_made = is_new && fresh->kind >= ITEM_REF && fresh->kind != ITEM_REFLOG &&
                   !(fresh->kind == ITEM_REF && is_packed(fresh));
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&refs->lock);
    if (!is_new)
        g_hash_table_remove(refs->made, from->path);
    if (is_made || to->kind == ITEM_OTHER_LOCK)
        g_hash_table_add(refs->made, g_strdup(fresh->path));
}

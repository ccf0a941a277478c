/* Putting held changes on the host. They pass the gate, with no rule or guard that holds. */
#include <stdio.h>

#include "fs/history/saver.h"
#include "launcher/common/activity.h"
#include "launcher/sandbox/process.h"
#include "launcher/store/git.h"
#include "launcher/worker/held_report.h"
#include "launcher/worker/jobs.h"
#include "launcher/worker/own_run.h"
#include "policy/base/text.h"
#include "policy/git/format/config.h"

static bool is_still(int tree, const HeldChange *change, const char *described)
{
    g_autofree char *now = held_describe(tree, change->entry->path);

    return g_strcmp0(now, described) == 0;
}

/* The host's git may have changed the config before we had its lock. */
static int put_config(Direct *direct, const Held *held, const HeldChange *change,
                      const DirectFile *file)
{
    g_autofree char *lock = g_strconcat(change->entry->path, ".lock", NULL);
    int result = direct_create(direct, lock, file);

    if (result < 0)
        return result == -EEXIST ? -EBUSY : result;
    result = is_still(held->host, change, change->on_host)
                 ? direct_rename(direct, lock, change->entry->path)
                 : -EBUSY;
    if (result < 0)
        direct_remove(direct, lock);
    return result;
}

static int put(Direct *direct, const Held *held, const HeldChange *change)
{
    const char *path = change->entry->path;
    mode_t mode =
        (change->keys && change->host_mode ? change->host_mode : change->mode) & ACCESSPERMS;
    /* By its time, undo knows the file for the one that the run left. */
    const DirectFile file = {.bytes = change->content,
                             .fd = -1,
                             .mode = mode,
                             .mtime = change->keys ? NULL : &change->mtime};

    if (change->keys)
        return put_config(direct, held, change, &file);
    if (S_ISREG(change->mode))
        return direct_put(direct, path, &file);
    if (S_ISDIR(change->mode))
        return S_ISDIR(change->host_mode)
                   ? direct_chmod(direct, path, mode | S_IRWXU)
                   : direct_make(direct, path, S_IFDIR | mode | S_IRWXU, NULL);
    return direct_make(direct, path, (change->mode & S_IFMT) | mode,
                       S_ISLNK(change->mode) ? g_bytes_get_data(change->content, NULL) : NULL);
}

static bool needs_removal(const HeldChange *change)
{
    return change->host_mode && ((change->host_mode & S_IFMT) != (change->mode & S_IFMT) ||
                                 (!S_ISREG(change->mode) && !S_ISDIR(change->mode)));
}

static bool fail(const Direct *direct, const HeldChange *change, int result, GError **error)
{
    g_autofree char *why = direct_why(direct, result);

    if (result == -EBUSY)
        return text_fail(error, "accept %s: git is at work on it, or has left %s.lock behind",
                         change->entry->path, change->entry->path);
    if (result == -ESTALE)
        return text_fail(error, "accept %s: a symlink or a file is in the place of its directory",
                         change->entry->path);
    return text_fail(error, "accept %s: %s", change->entry->path, why);
}

/* What goes is removed from the inside out; then what comes is made from the outside in. */
static bool write_all(Direct *direct, const Held *held, const GPtrArray *changes, GError **error)
{
    for (unsigned i = changes->len; i-- > 0;) {
        const HeldChange *change = changes->pdata[i];
        int result = needs_removal(change) ? direct_remove(direct, change->entry->path) : 0;

        if (result < 0)
            return fail(direct, change, result, error);
    }
    for (unsigned i = 0; i < changes->len; i++) {
        const HeldChange *change = changes->pdata[i];
        int result = change->mode ? put(direct, held, change) : 0;

        if (result < 0)
            return fail(direct, change, result, error);
    }
    return true;
}

/* A directory has been writable until what is in it has come. */
static bool close_directories(Direct *direct, const GPtrArray *changes, GError **error)
{
    for (unsigned i = changes->len; i-- > 0;) {
        const HeldChange *change = changes->pdata[i];
        int result = S_ISDIR(change->mode) && (~change->mode & S_IRWXU)
                         ? direct_chmod(direct, change->entry->path, change->mode & ACCESSPERMS)
                         : 0;

        if (result < 0)
            return fail(direct, change, result, error);
    }
    return true;
}

/*
 * Into the run's journal, but not its steps. Those have the held change already, and with these
 * rules an undo of the run could put on the host what an earlier run had held.
 */
static bool join_journal(OwnRun *own, const Work *work, GError **error)
{
    if (!own_run_record(own, work->run, work->journal_fd, error))
        return false;
    g_clear_pointer(&own->config.saver, saver_free);
    direct_free(own->direct);
    own->direct = direct_new(&own->config);
    return true;
}

static bool check_unchanged(const Held *held, const GPtrArray *changes, GError **error)
{
    for (unsigned i = 0; i < changes->len; i++) {
        const HeldChange *change = changes->pdata[i];

        if (!is_still(held->host, change, change->on_host) ||
            !is_still(held->files, change, change->in_store))
            return text_fail(error, "accept %s: it has changed meanwhile; look at it again",
                             change->entry->path);
    }
    return true;
}

/* Through the gate, so that undo can hold them again. */
static bool drop_all(const OwnRun *own, const Held *held, const GPtrArray *changes, GError **error)
{
    FsConfig with_store = own->config;

    with_store.held = held;
    Direct *direct = direct_new(&with_store);
    bool dropped = true;
    for (unsigned i = changes->len; dropped && i-- > 0;) {
        const HeldChange *change = changes->pdata[i];
        int result = direct_drop_held(direct, change->entry->path);

        dropped = result == 0 || result == -ENOENT || fail(direct, change, result, error);
    }
    direct_free(direct);
    return dropped;
}

/* `changes` is of HeldChange, by path, each after held_change_read(). */
static bool accept_changes(OwnRun *own, const Held *held, const GPtrArray *changes, GError **error)
{
    if (!held_store_lock(held, error))
        return false;

    bool written =
        check_unchanged(held, changes, error) && write_all(own->direct, held, changes, error) &&
        close_directories(own->direct, changes, error) && drop_all(own, held, changes, error);
    held_table_unlock(held->table);
    return written;
}

/* One that the host has overruled has to be named itself. A file brings its new directories. */
static bool is_wanted(GHashTable *choice, const HeldChange *change, GHashTable *needed)
{
    const char *path = change->entry->path;
    g_autofree char *dir = g_path_get_dirname(path);

    if (change->keys && change->keys->len == 0 && change->host_mode)
        return false;
    if (held_is_chosen(choice, path))
        return !change->overruled || !held_is_chosen(choice, dir);
    return !S_ISDIR(change->host_mode) && g_hash_table_contains(needed, path);
}

static GPtrArray *choose(GHashTable *choice, const GPtrArray *all)
{
    g_autoptr(GHashTable) needed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) backwards = g_ptr_array_new();
    GPtrArray *wanted = g_ptr_array_new();

    for (unsigned i = all->len; i-- > 0;) {
        HeldChange *change = all->pdata[i];

        if (!is_wanted(choice, change, needed))
            continue;
        g_ptr_array_add(backwards, change);
        held_add_directories(needed, change->entry->path);
    }
    for (unsigned i = backwards->len; i-- > 0;)
        g_ptr_array_add(wanted, backwards->pdata[i]);
    return wanted;
}

static bool is_confirmed(void)
{
    char answer[8] = "";

    /* Even with the output in a pager: whoever reads it there has yet to decide. */
    if (!isatty(STDIN_FILENO))
        return true;
    fflush(stdout);
    fputs("Put this on the host? [y/N] ", stderr);
    return fgets(answer, sizeof answer, stdin) && g_ascii_tolower(*answer) == 'y';
}

int accept_list_work(const Work *work, GError **error)
{
    process_require_confined();

    g_autoptr(Held) held = held_store_open(work->workspace, error);
    g_autoptr(GPtrArray) all = held_changes(held);
    g_autoptr(GHashTable) choice = held_choice(work->options, work->workspace);
    if (!held || !held_check_choice(work->options, choice, all, error))
        return -1;

    g_autoptr(GPtrArray) changes = choose(choice, all);
    held_return_paths(work, changes);
    return 0;
}

int accept_work(const Work *work, GError **error)
{
    process_require_confined();

    const Options *options = work->options;
    g_autoptr(Held) held = held_store_open(work->workspace, error);
    if (!held)
        return -1;

    g_autoptr(GPtrArray) all = held_changes(held);
    g_autoptr(GHashTable) choice = held_choice(options, work->workspace);
    g_autoptr(GPtrArray) changes = choose(choice, all);
    for (unsigned i = 0; i < changes->len; i++)
        if (!held_change_read(held, changes->pdata[i], error))
            return -1;
    for (unsigned i = 0; !options->json && i < changes->len; i++)
        held_print(changes->pdata[i], work->workspace);
    if (changes->len > 0 && !options->json && !is_confirmed())
        return 1;

    fflush(stdout);

    g_autoptr(Activity) activity = activity_begin("accepting");
    g_autoptr(OwnRun) own = own_run_new(work->plan, false, error);
    if (!own || !own_run_record(own, work->run, work->journal_fd, error) ||
        !accept_changes(own, held, changes, error))
        return -1;
    g_clear_pointer(&activity, activity_end);
    held_report(options, work->workspace, changes, "Accepted");
    return 0;
}

/* A file that the main checkout lacks counts if its history has it. A run cannot add to that. */
static bool is_tracked(const HostGit *git, const char *name, bool is_there)
{
    g_autofree char *pattern = g_strconcat(":(literal)", name, NULL);
    g_autofree char *found =
        host_git_text(git,
                      is_there ? GIT_ARGUMENTS("ls-files", "--", pattern)
                               : GIT_ARGUMENTS("rev-list", "-1", "HEAD", "--", pattern),
                      NULL);

    return found && *found;
}

/* Of a mode, git keeps only whether the owner may execute. */
static bool is_as_in_main(const Held *held, const HeldChange *change, const char *there)
{
    g_autofree char *trusted = held_describe(held->host, there);
    mode_t mode = trusted ? (mode_t)g_ascii_strtoull(trusted, NULL, 8) : 0;

    return trusted && !((mode ^ change->mode) & (S_IFMT | S_IXUSR)) &&
           !(change->mode & ~mode & S_IWOTH) &&
           g_strcmp0(strchr(trusted, ' '), strchr(change->in_store, ' ')) == 0;
}

/* What a symlink or an included config leads to was not protected while the host lacked it. */
static bool leads_elsewhere(const HeldChange *change)
{
    g_autoptr(GitConfig) config = git_config_parse(change->content);
    bool leads = S_ISLNK(change->mode);

    for (unsigned i = 0; config->valid && i < config->settings->len; i++)
        leads |= g_str_has_suffix(git_config_at(config, i)->key, "path");
    return leads;
}

static bool is_trusted(const Plan *plan, const Held *held, HeldChange *change, const char *main_top,
                       HostGit **git)
{
    const char *name = path_below(change->entry->path, plan->workspace->project);
    g_autofree char *there = name ? g_build_filename(main_top, name, NULL) : NULL;

    if (!name || change->overruled || plan_host_is_writable(plan, there) ||
        !is_as_in_main(held, change, there) || !held_change_read(held, change, NULL) ||
        leads_elsewhere(change))
        return false;
    *git = *git ?: host_git_new(main_top, NULL);
    return *git && is_tracked(*git, name, change->mode);
}

/* A change needs its new directory to be accepted too, and a removal all that is below it. */
static GPtrArray *keep_complete(const GPtrArray *all, GHashTable *trusted)
{
    GPtrArray *kept = g_ptr_array_new();

    for (unsigned i = 0; i < all->len; i++) {
        const HeldChange *change = all->pdata[i];
        bool complete = g_hash_table_contains(trusted, change);

        for (unsigned j = 0; complete && j < all->len; j++) {
            const HeldChange *other = all->pdata[j];

            if ((!S_ISDIR(other->host_mode) &&
                 path_below(change->entry->path, other->entry->path)) ||
                (needs_removal(change) && path_below(other->entry->path, change->entry->path)))
                complete = g_hash_table_contains(trusted, other);
        }
        if (complete)
            g_ptr_array_add(kept, (void *)change);
    }
    return kept;
}

int accept_trusted_work(const Work *work, GError **error)
{
    process_require_confined();

    const EndedRun *run = work->data;
    g_autoptr(Held) held = held_store_open(work->workspace, NULL);
    g_autoptr(GPtrArray) all = held_changes(held);
    g_autoptr(GHashTable) trusted = g_hash_table_new(NULL, NULL);
    g_autoptr(HostGit) git = NULL;

    for (unsigned i = 0; i < all->len; i++) {
        HeldChange *change = all->pdata[i];

        if (change->entry->time >= run->start && !change->keys &&
            is_trusted(run->plan, held, change, work->also_reads, &git))
            g_hash_table_add(trusted, change);
    }

    g_autoptr(GPtrArray) changes = keep_complete(all, trusted);
    if (changes->len == 0)
        return 0;

    g_autoptr(OwnRun) own = own_run_new(work->plan, false, error);
    return own && join_journal(own, work, error) && accept_changes(own, held, changes, error) ? 0
                                                                                              : -1;
}

#include "launcher/worker/held_list.h"

#include "launcher/store/live.h"
#include "launcher/store/runs.h"
#include "policy/base/file.h"
#include "policy/base/text.h"
#include "policy/git/format/config_edit.h"

/* In place of a description that could not be made. */
#define UNKNOWN "?"

/* Enters the files that have lost their entries. Nobody knows what the host had, so it wins. */
static int enter_orphans(const Held *held, const char *dir)
{
    g_autoptr(GPtrArray) names = file_list(held->files, dir + 1);
    int result = 0;

    for (unsigned i = 0; result == 0 && names && i < names->len; i++) {
        g_autofree char *path = g_build_filename(dir, names->pdata[i], NULL);
        g_autoptr(HeldEntry) entry = held_table_find(held->table, path);

        if (S_ISDIR(held_type(held->files, path)))
            result = enter_orphans(held, path);
        else if (!entry)
            result = held_table_put(
                held->table, &(HeldEntry){.path = path, .state = HELD_OVERRULED, .base = ""});
    }
    return result;
}

bool held_store_lock(const Held *held, GError **error)
{
    if ((errno = -held_table_lock(held->table)) != 0)
        return text_fail_errno(error, "lock the table of held changes");
    if (!held_table_is_damaged(held->table))
        return true;
    if ((errno = -(enter_orphans(held, "/") ?: held_table_forget_damage(held->table))) != 0)
        return text_fail_errno(error, "mend the damaged table of held changes");
    text_warn("the table of held changes was damaged, and has been mended. Runs see the host's "
              "files where entries were lost; `wsfs review` lists the held versions");
    return true;
}

/* NULL if the workspace has never held anything. */
static Held *open_if_used(const Workspace *workspace)
{
    return runs_have_held(workspace) ? held_store_open(workspace, NULL) : NULL;
}

static void change_free(void *data)
{
    HeldChange *change = data;

    held_entry_unref(change->entry);
    g_free(change->on_host);
    g_free(change->in_store);
    g_free(change->host_config);
    g_free(change->config);
    g_free(change->lost);
    g_clear_pointer(&change->keys, g_ptr_array_unref);
    g_clear_pointer(&change->content, g_bytes_unref);
    g_free(change);
}

/* Whether the host has taken away the directory, or one above it. */
static bool is_orphan(const Held *held, const char *path)
{
    g_autofree char *dir = g_path_get_dirname(path);

    if (held_resolve(held, dir) < HELD_HERE)
        return !S_ISDIR(held_type(held->host, dir));
    return !S_ISDIR(held_type(held->files, dir)) || is_orphan(held, dir);
}

static void read_keys(const Held *held, HeldChange *change)
{
    change->host_config = held_read_text(held->host, change->entry->path);
    change->config = held_read_config(held, change->entry, change->host_config, &change->lost);
    change->host_config = change->host_config ?: g_strdup("");
    if (change->config && git_config_is_valid(change->config))
        change->keys = git_config_changed_keys(change->host_config, change->config);
}

/* NULL if there is nothing to tell the user. */
static HeldChange *compare(const Held *held, HeldEntry *entry)
{
    HeldChange *change = g_new0(HeldChange, 1);

    change->entry = g_atomic_rc_box_acquire(entry);
    change->on_host = held_describe_host(held, entry) ?: g_strdup(UNKNOWN);
    change->in_store = held_describe(held->files, entry->path) ?: g_strdup(UNKNOWN);
    change->host_mode = (mode_t)g_ascii_strtoull(change->on_host, NULL, 8);
    change->mode = (mode_t)g_ascii_strtoull(change->in_store, NULL, 8);
    change->kind = !*change->in_store ? "deleted" : *change->on_host ? "changed" : "created";
    change->overruled = held_resolve(held, entry->path) < HELD_HERE ||
                        (change->mode && is_orphan(held, entry->path));
    if (entry->config && !change->overruled)
        read_keys(held, change);

    bool differs = change->keys ? change->keys->len > 0 || *change->lost || !change->host_mode
                                : !g_str_equal(change->on_host, change->in_store);
    /* Only content is worth keeping once the host has won, and a lock has none of its own. */
    bool has_content =
        change->mode && !S_ISDIR(change->mode) && !g_str_has_suffix(entry->path, ".lock");
    if (!differs || (change->overruled && !has_content))
        g_clear_pointer(&change, change_free);
    return change;
}

GPtrArray *held_changes(const Held *held)
{
    g_autoptr(GPtrArray) entries = held ? held_table_below(held->table, "/") : NULL;
    GPtrArray *changes = g_ptr_array_new_with_free_func(change_free);

    for (unsigned i = 0; entries && i < entries->len; i++) {
        HeldChange *change = compare(held, entries->pdata[i]);

        if (change)
            g_ptr_array_add(changes, change);
    }
    return changes;
}

/* The user is shown the keys, so the text must have exactly those. */
static bool apply_keys(HeldChange *change)
{
    char *text = git_config_copy_keys(change->host_config, change->config, change->keys);
    g_autoptr(GPtrArray) wrong = git_config_changed_keys(text, change->config);

    change->content = g_bytes_new_take(text, strlen(text));
    return wrong->len == 0 && git_config_is_valid(text);
}

bool held_change_read(const Held *held, HeldChange *change, GError **error)
{
    const char *path = change->entry->path;
    struct stat st;

    if (g_str_equal(change->in_store, UNKNOWN) || g_str_equal(change->on_host, UNKNOWN))
        return text_fail(error, "read %s %s: a directory above it cannot be searched", path,
                         g_str_equal(change->on_host, UNKNOWN) ? "on the host" : "as it is held");
    if (change->keys)
        return apply_keys(change) ||
               text_fail(error, "apply the held keys to %s: the result would not read the same",
                         path);
    if (!change->mode)
        return true;

    g_auto(Fd) fd = held_reach(held->files, path, &st);
    if (fd < 0 || held_read(fd, change->mode, &change->content) < 0)
        return text_fail_errno(error, "read the held version of %s", path);
    change->mtime = st.st_mtim;

    g_autofree char *described = held_describe_content(change->mode, change->content);
    return g_str_equal(described, change->in_store) ||
           text_fail(error, "read the held version of %s: a run is changing it", path);
}

GPtrArray *held_list(const Workspace *workspace)
{
    g_autoptr(Held) held = open_if_used(workspace);
    GPtrArray *changes = held_changes(held);

    if (held && held_table_is_damaged(held->table))
        text_warn("the table of held changes is damaged, so some may be missing here; to mend it: "
                  "wsfs run -w %s true",
                  workspace->name);
    for (unsigned i = changes->len; i-- > 0;) {
        const HeldChange *change = changes->pdata[i];

        if (S_ISDIR(change->mode) && !change->host_mode)
            g_ptr_array_remove_index(changes, i);
    }
    return changes;
}

static void tidy_entry(const Held *held, HeldEntry *entry)
{
    HeldChange *change = compare(held, entry);

    if (!change)
        held_drop(held, entry->path);
    else if (change->overruled && entry->state == HELD_ACTIVE)
        held_set_state(held, entry, HELD_OVERRULED);
    g_clear_pointer(&change, change_free);
}

void held_tidy(const Workspace *workspace)
{
    g_autoptr(Held) held = open_if_used(workspace);

    if (!held || !held_store_lock(held, NULL))
        return;

    /* A live run may have opened a copy that it has yet to write. */
    g_autoptr(GPtrArray) entries =
        live_test(workspace->dir, LIVE_ANY) ? NULL : held_table_below(held->table, "/");
    for (unsigned i = entries ? entries->len : 0; i-- > 0;)
        tidy_entry(held, entries->pdata[i]);
}

#include "launcher/store/catalog.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "launcher/store/link.h"
#include "launcher/store/live.h"
#include "launcher/store/subtree.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"

#define NAME_LIMIT 64
#define GROUP "workspace"
#define ERROR_NEWER EPROTO

bool catalog_check_name(const char *name, GError **error)
{
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-");

    if (g_ascii_isalnum(name[0]) && name[length] == '\0' && length <= NAME_LIMIT)
        return true;
    return text_fail(error,
                     "workspace name '%s': use up to %d letters, digits, '.', '_' and '-', with a "
                     "letter or digit first",
                     name, NAME_LIMIT);
}

char *catalog_make_name(const char *text, size_t limit)
{
    GString *name = g_string_new(NULL);

    for (const char *c = text; *c && name->len < limit; c++) {
        if (g_ascii_isalnum(*c))
            g_string_append_c(name, *c);
        else if (name->len > 0 && g_ascii_isalnum(name->str[name->len - 1]))
            g_string_append_c(name, *c == '.' || *c == '_' ? *c : '-');
    }
    if (name->len > 0 && !g_ascii_isalnum(name->str[name->len - 1]))
        g_string_truncate(name, name->len - 1);
    return g_string_free(name, FALSE);
}

bool catalog_has(const StorePaths *paths, const char *name)
{
    g_autofree char *dir = workspace_dir(paths, name);

    return access(dir, F_OK) == 0 || errno != ENOENT;
}

static char *file_of(const StorePaths *paths, const char *name, const char *file)
{
    g_autofree char *dir = workspace_dir(paths, name);

    return g_build_filename(dir, file, NULL);
}

static char *index_entry(const StorePaths *paths, const char *index, const char *key)
{
    g_autofree char *digest = store_digest(key);

    return g_build_filename(paths->state_dir, index, digest, NULL);
}

bool catalog_is_archived(const StorePaths *paths, const char *name)
{
    g_autofree char *mark = file_of(paths, name, "archived");

    return access(mark, F_OK) == 0;
}

bool catalog_fail_archived(const char *name, GError **error)
{
    return text_fail(error, "use workspace %s: it is archived; `wsfs create` makes a new one",
                     name);
}

static Workspace *read_record(const StorePaths *paths, const char *name, GError **error)
{
    g_autofree char *dir = workspace_dir(paths, name);
    g_autofree char *alias = g_build_filename(paths->links_dir, name, NULL);
    g_autoptr(GKeyFile) record = g_key_file_new();
    int result = store_load(dir, "record", record);
    const char *project = store_get(record, GROUP, "project");
    const char *link =
        g_key_file_has_key(record, GROUP, "link", NULL) ? store_get(record, GROUP, "link") : alias;
    /* The version is written last, so a record that was cut short has none. */
    int version = g_key_file_get_integer(record, GROUP, "version", NULL);
    bool has_paths = project && *project == '/' && link && *link == '/';

    if (result == 0 && version == STORE_FORMAT && has_paths)
        return workspace_new(paths, name, project, link);
    if (version > STORE_FORMAT)
        g_set_error(error, WSFS_ERROR, ERROR_NEWER,
                    "read workspace %s: a newer wsfs wrote %s/record; upgrade", name, dir);
    else if (result < 0 && result != -ENOENT && result != -EINVAL)
        text_fail(error, "read workspace %s: %s/record: %s", name, dir, g_strerror(-result));
    else if (catalog_is_archived(paths, name))
        text_fail(error, "read workspace %s: it is archived, and %s/record is damaged", name, dir);
    else
        text_fail(error,
                  "read workspace %s: %s/record is damaged; restore it, or set it aside with "
                  "`wsfs archive %s`",
                  name, dir, name);
    return NULL;
}

static bool write_record(const Workspace *workspace, const char *dir, GError **error)
{
    g_autoptr(GKeyFile) record = g_key_file_new();

    store_set(record, GROUP, "project", workspace->project);
    if (!path_below(workspace->link, workspace->paths.links_dir))
        store_set(record, GROUP, "link", workspace->link);
    g_key_file_set_integer(record, GROUP, "version", STORE_FORMAT);
    return store_save(dir, "record", record, error);
}

bool catalog_find(const StorePaths *paths, const char *name, Workspace **workspace, GError **error)
{
    *workspace = NULL;
    if (!catalog_has(paths, name))
        return true;
    *workspace = read_record(paths, name, error);
    if (*workspace)
        (*workspace)->archived = catalog_is_archived(paths, name);
    return *workspace != NULL;
}

/* What is no name may have been meant as a task's branch. */
static bool check_known_name(const char *name, GError **error)
{
    return catalog_check_name(name, NULL) ||
           text_fail(error, "workspace name '%s': no workspace or task has it; see `wsfs list`",
                     name);
}

Workspace *catalog_get(const StorePaths *paths, const char *name, GError **error)
{
    Workspace *workspace = NULL;

    if (check_known_name(name, error) && catalog_find(paths, name, &workspace, error) && !workspace)
        text_fail(error,
                  "find workspace %s: there is none of that name; see `wsfs list`, or make it with "
                  "`wsfs create %s`",
                  name, name);
    return workspace;
}

static char *name_by_link(const StorePaths *paths, const char *link)
{
    const char *name = path_below(link, paths->links_dir);

    if (name)
        return g_strdup(name);

    g_autofree char *entry = index_entry(paths, "by-link", link);
    return g_file_read_link(entry, NULL);
}

bool catalog_find_by_link(const StorePaths *paths, const char *link, Workspace **workspace,
                          GError **error)
{
    g_autofree char *name = name_by_link(paths, link);

    *workspace = NULL;
    if (!name || !catalog_check_name(name, NULL))
        return true;
    if (!catalog_find(paths, name, workspace, error))
        return false;
    if (*workspace && strcmp((*workspace)->link, link) != 0 &&
        strcmp((*workspace)->alias, link) != 0)
        g_clear_pointer(workspace, g_free);
    return true;
}

GPtrArray *catalog_names(const StorePaths *paths, GError **error)
{
    g_autofree char *dir = workspace_dir(paths, "");
    GPtrArray *names = store_list_dir(dir, error);

    for (guint i = names ? names->len : 0; i-- > 0;) {
        if (!catalog_check_name(names->pdata[i], NULL))
            g_ptr_array_remove_index(names, i);
    }
    return names;
}

/* The index outlives a workspace, whose name may since have gone to another project. */
static bool may_serve(const StorePaths *paths, const char *name, const char *project)
{
    g_autoptr(Workspace) workspace = NULL;

    if (catalog_is_archived(paths, name))
        return false;
    return !catalog_find(paths, name, &workspace, NULL) ||
           (workspace && strcmp(workspace->project, project) == 0);
}

GPtrArray *catalog_names_of_project(const StorePaths *paths, const char *project)
{
    g_autofree char *entry = index_entry(paths, "by-project", project);
    GPtrArray *names = store_list_dir(entry, NULL);

    if (!names)
        return g_ptr_array_new();
    for (guint i = names->len; i-- > 0;) {
        if (!may_serve(paths, names->pdata[i], project))
            g_ptr_array_remove_index(names, i);
    }
    return names;
}

bool catalog_knows_project(const StorePaths *paths, const char *project)
{
    g_autofree char *entry = index_entry(paths, "by-project", project);

    return access(entry, F_OK) == 0;
}

bool catalog_is_in_a_project(const StorePaths *paths, const char *real)
{
    g_autofree char *dir = g_strdup(real);

    for (; paths->state_dir && *dir; *strrchr(dir, '/') = '\0')
        if (catalog_knows_project(paths, dir))
            return true;
    return false;
}

static bool index_project(const Workspace *workspace, GError **error)
{
    g_autofree char *dir = index_entry(&workspace->paths, "by-project", workspace->project);
    g_autofree char *entry = g_build_filename(dir, workspace->name, NULL);

    if (!store_make_dir(dir, error))
        return false;

    g_auto(Fd) fd = open(entry, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 || text_fail_errno(error, "write %s", entry);
}

/* The index comes before the link, so that a link left by a killed `create` is known as ours. */
static bool claim_link(const Workspace *draft, GError **error)
{
    const StorePaths *paths = &draft->paths;
    g_autofree char *holder = name_by_link(paths, draft->link);
    g_autoptr(Workspace) other = NULL;

    if (g_strcmp0(holder, draft->name) == 0)
        return true;
    if (holder && !catalog_is_archived(paths, holder) &&
        !catalog_find_by_link(paths, draft->link, &other, error))
        return false;
    if (other)
        return text_fail(error, "make the link %s: it belongs to workspace %s; choose another path",
                         draft->link, other->name);

    /* In wsfs's own directory, one to this project is from a store that was deleted, or a second
     * one. */
    bool is_usual = path_below(draft->link, paths->new_links_dir);
    if (link_state(draft) == LINK_FOREIGN || (link_state(draft) == LINK_INTACT && !is_usual))
        return text_fail(error, "make the link %s: something is there already; %s", draft->link,
                         is_usual ? "move it away" : "choose another path");

    g_autofree char *entry = index_entry(paths, "by-link", draft->link);
    g_autofree char *index = g_path_get_dirname(entry);
    if (!store_make_dir(index, error))
        return false;
    if ((unlink(entry) < 0 && errno != ENOENT) || symlink(draft->name, entry) < 0)
        return text_fail_errno(error, "write %s", entry);
    return true;
}

bool catalog_publish(const Workspace *draft, GError **error)
{
    /* Under the lock one name will do, and the next caller reuses what a killed one left. */
    g_autofree char *stage = workspace_dir(&draft->paths, ".new");
    g_autofree char *setting = NULL;

    if (!store_read_setting(&draft->paths, RULE_LINKS, &setting, error) ||
        !link_check_place(draft, error) || !store_make_dir(stage, error) ||
        !write_record(draft, stage, error) || !claim_link(draft, error) ||
        !link_make(draft, error) || !index_project(draft, error))
        return false;
    return rename(stage, draft->dir) == 0 || text_fail_errno(error, "make %s", draft->dir);
}

/* Removes the link and its alias, where they are still its own. `workspace` is NULL if damaged. */
static bool remove_links(const StorePaths *paths, const char *name, const Workspace *workspace,
                         GError **error)
{
    g_autofree char *alias = g_build_filename(paths->links_dir, name, NULL);
    g_autofree char *target = g_file_read_link(alias, NULL);

    if (target && (!workspace || strcmp(target, workspace->link) == 0) &&
        !link_remove(alias, error))
        return false;

    /* Of a damaged record, only the alias tells where the link is. */
    const char *link = workspace ? workspace->link : target;
    g_autofree char *holder = link ? name_by_link(paths, link) : NULL;

    /* A later workspace may have taken over the path. */
    if (g_strcmp0(holder, name) != 0 || (workspace ? link_state(workspace) != LINK_INTACT
                                                   : !g_file_test(link, G_FILE_TEST_IS_SYMLINK)))
        return true;
    return link_remove(link, error);
}

bool catalog_archive(const StorePaths *paths, const char *name, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(Workspace) workspace = read_record(paths, name, &cause);
    g_autofree char *mark = file_of(paths, name, "archived");

    if (cause && cause->code == ERROR_NEWER)
        return text_fail(error, "%s", cause->message);
    /* The mark comes first: a link that outlives a kill is harmless, and a second call ends it. */
    if (!catalog_is_archived(paths, name) && !store_write_file(mark, "", error))
        return false;
    return remove_links(paths, name, workspace, error);
}

bool catalog_check_unused(const Workspace *draft, GError **error)
{
    return access(draft->dir, F_OK) < 0 ||
           text_fail(error, "create workspace %s: it exists already%s; choose another name",
                     draft->name,
                     catalog_is_archived(&draft->paths, draft->name) ? ", archived" : "");
}

bool catalog_add(const Workspace *draft, GError **error)
{
    g_auto(Fd) lock = store_lock(&draft->paths, error);

    return lock >= 0 && catalog_check_unused(draft, error) && catalog_publish(draft, error);
}

int catalog_lock_idle(const StorePaths *paths, const char *name, const char *verb, int *no_runs,
                      GError **error)
{
    g_autofree char *dir = workspace_dir(paths, name);

    if (!check_known_name(name, error) || !store_check(paths, error))
        return -1;
    if (!catalog_has(paths, name)) {
        text_fail(error, "%s workspace %s: there is none of that name; see `wsfs list`", verb,
                  name);
        return -1;
    }

    g_auto(Fd) lock = store_lock(paths, error);
    *no_runs = lock < 0 ? -1 : live_exclude(dir, error);
    if (*no_runs >= 0)
        return g_steal_fd(&lock);
    if (error && g_error_matches(*error, WSFS_ERROR, EAGAIN)) {
        g_clear_error(error);
        text_fail(error, "%s workspace %s: it is running; end its runs with `wsfs stop %s`", verb,
                  name, name);
    }
    return -1;
}

bool catalog_delete(const StorePaths *paths, const char *name, GError **error)
{
    g_autoptr(Workspace) workspace = read_record(paths, name, NULL);
    g_autofree char *dir = workspace_dir(paths, name);
    /* Under the lock one name will do, and the next caller clears what a killed one left. */
    g_autofree char *aside = workspace_dir(paths, ".removing");

    if (!subtree_remove(aside, error))
        return false;
    if (rename(dir, aside) < 0)
        return text_fail_errno(error, "remove %s", dir);
    if (workspace) {
        g_autofree char *by_link = index_entry(paths, "by-link", workspace->link);
        g_autofree char *by_project = index_entry(paths, "by-project", workspace->project);
        g_autofree char *entry = g_build_filename(by_project, name, NULL);
        g_autofree char *holder = g_file_read_link(by_link, NULL);

        if (g_strcmp0(holder, name) == 0)
            unlink(by_link);
        /* A project that stays remains known: its runs may have left repositories in it. */
        if (unlink(entry) == 0 && access(workspace->project, F_OK) < 0)
            rmdir(by_project);
        rmdir(workspace->socket_dir);
        subtree_remove(workspace->local_caches, NULL);
    }
    return subtree_remove(aside, error);
}

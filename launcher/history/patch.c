#include "launcher/history/patch.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "launcher/history/history.h"
#include "launcher/history/selection.h"
#include "launcher/history/survey.h"
#include "launcher/store/subtree.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"

#define REPOSITORY "diff-"
#define STALE_SECONDS ((time_t)24 * 60 * 60)

/* The input of `git fast-import`: each file's content, and then the two trees. */
typedef struct {
    Changeset *set;
    Direct *direct;
    char *const *paths;
    off_t file_limit;
    Patch *patch;
    Fd stream;
    off_t length;
    unsigned marks;
    GString *trees[2];
    GHashTable *omitted; /* paths */
} Import;

static int append(Import *import, const char *text)
{
    int result = file_write_at(import->stream, text, strlen(text), import->length);

    import->length += (off_t)strlen(text);
    return result;
}

static int add_blob(Import *import, int fd, off_t offset, off_t size, const char *text)
{
    off_t start = import->length;
    g_autofree char *header =
        g_strdup_printf("blob\nmark :%u\ndata %" G_GINT64_FORMAT "\n%s", ++import->marks,
                        text ? (gint64)strlen(text) : size, text ? text : "");
    int result = !text && size > import->file_limit ? -EFBIG : append(import, header);

    if (result == 0 && !text &&
        (result = file_copy(fd, offset, import->stream, import->length, size)) == 0)
        import->length += size;
    if (result < 0)
        import->length = start;
    return result;
}

/* What is at the path: a symlink's target, or the first *size bytes, or with -1 all. */
static int add_from_disk(Import *import, const char *path, off_t size, mode_t *mode)
{
    struct stat st;
    g_auto(Fd) found = path ? direct_open(import->direct, path, &st) : -ENODATA;
    char target[PATH_MAX + 1] = "";

    if (found < 0 || !(S_ISREG(st.st_mode) || S_ISLNK(st.st_mode)))
        return found < 0 ? found : -ENOENT;
    *mode = st.st_mode;
    if (S_ISLNK(st.st_mode))
        return readlinkat(found, "", target, PATH_MAX) < 0 ? -errno
                                                           : add_blob(import, -1, 0, 0, target);

    g_auto(Fd) file = fd_reopen(found, O_RDONLY);
    return file < 0 ? file : add_blob(import, file, 0, size < 0 ? st.st_size : size, NULL);
}

static int add_old(Import *import, const Item *item)
{
    off_t offset = 0, size = (off_t)item->first.size;
    g_autofree char *path = item->places ? slot_path(item->places->data) : NULL;
    mode_t mode;

    if (S_ISLNK(item->first.mode) && item->content)
        return add_blob(import, -1, 0, 0, item->content->more + 1);
    if (size == 0)
        return add_blob(import, -1, 0, 0, "");
    if (!item->content) {
        int result = item->tails || (item->written && item->foreign)
                         ? -ENODATA
                         : add_from_disk(import, path, item->written ? size : -1, &mode);

        return result == -ENOENT ? -ENODATA : result;
    }

    g_auto(Fd) saved = changeset_open_saved(import->set, item, &offset);
    return saved < 0 ? saved : add_blob(import, saved, offset, size, NULL);
}

static void omit(Import *import, const char *path, const char *why)
{
    if (g_hash_table_add(import->omitted, g_strdup(path)))
        g_ptr_array_add(
            import->patch->omitted,
            g_strdup_printf("%s is left out: %s",
                            history_short_path(path, import->set->timeline->workspace->project),
                            why));
}

static const char *why_omitted(int result, bool old)
{
    if (result == -EFBIG)
        return "it is too large";
    if (result == -EILSEQ)
        return "git takes no such file";
    return old ? "its old version was not saved" : g_strerror(-result);
}

/* A current git will not have these in a tree. */
static bool is_refused_by_git(const char *path, mode_t mode)
{
    g_autofree char *lower = g_ascii_strdown(path, -1);

    return strstr(lower, "/.git/") || g_str_has_suffix(lower, "/.git") ||
           (S_ISLNK(mode) &&
            (strstr(lower, "/.gitmodules/") || g_str_has_suffix(lower, "/.gitmodules")));
}

static void add_file(Import *import, const Slot *slot, bool old, const char *path)
{
    const char *inside = path_below(path, import->set->timeline->workspace->project);
    mode_t mode = old ? slot->was->first.mode : 0;

    if (!selection_covers(import->paths, path) || timeline_is_gits(import->set->timeline, path) ||
        g_hash_table_contains(import->omitted, path))
        return;
    if (!inside && !import->paths) {
        omit(import, path, "it is outside the workspace; name it to see it");
        return;
    }

    int result = old ? add_old(import, slot->was) : add_from_disk(import, path, -1, &mode);
    if (result == 0 && is_refused_by_git(inside ? inside - 1 : path, mode))
        result = -EILSEQ;
    if (result == 0) {
        g_autofree char *name = g_strescape(inside ? inside : path + 1, NULL);

        g_string_append_printf(import->trees[!old], "M %s :%u \"%s\"\n",
                               S_ISLNK(mode)    ? "120000"
                               : mode & S_IXUSR ? "100755"
                                                : "100644",
                               import->marks, name);
    } else if (result != -ENOENT || old) {
        omit(import, path, why_omitted(result, old));
        /* The old tree is written first. */
        if (!old) {
            g_autofree char *name = g_strescape(inside ? inside : path + 1, NULL);

            g_string_append_printf(import->trees[0], "D \"%s\"\n", name);
        }
    }
}

/* A directory that was moved has carried files that no record names. */
static void list_moved(Import *import)
{
    g_autoptr(GPtrArray) pending = survey_slots(import->set, false);

    while (pending->len > 0) {
        const Slot *slot = g_ptr_array_steal_index(pending, pending->len - 1);
        Item *dir = slot->now;

        if (!dir || !S_ISDIR(dir->first.mode) || dir->is_new || dir->is_listed || slot->excluded)
            continue;

        g_autofree char *now = slot_path(slot),
                        *first = dir->homes ? slot_first_path(dir->homes->data) : NULL;
        if (!first || g_str_equal(now, first) || timeline_is_gits(import->set->timeline, now))
            continue;
        dir->is_listed = true;
        survey_list(import->set, import->direct, slot);

        g_autoptr(GList) inner = dir->slots ? g_hash_table_get_values(dir->slots) : NULL;
        for (const GList *each = inner; each; each = each->next)
            g_ptr_array_add(pending, each->data);
    }
}

static void add_tree(Import *import, bool old)
{
    g_autoptr(GPtrArray) slots = survey_slots(import->set, old);

    for (guint i = 0; i < slots->len; i++) {
        const Slot *slot = slots->pdata[i];
        const Item *item = old ? slot->was : slot->now;

        if (!item || !(S_ISREG(item->first.mode) || S_ISLNK(item->first.mode)) ||
            (slot->excluded && !slot->was))
            continue;

        g_autofree char *now = slot_path(slot), *first = slot_first_path(slot);
        if (g_strcmp0(now, first) != 0 || (slot_is_changed(slot) && slot_counts(slot)))
            add_file(import, slot, old, old ? first : now);
    }
}

static bool write_stream(Import *import, GError **error)
{
    static const char *const names[] = {PATCH_TREES};
    int result = 0;

    survey_disk(import->set, import->direct, false);
    survey_links(import->set, import->direct);
    list_moved(import);
    add_tree(import, true);
    add_tree(import, false);
    for (size_t i = 0; result == 0 && i < G_N_ELEMENTS(names); i++) {
        g_autofree char *commit = g_strdup_printf(
            "commit %s\ncommitter wsfs <> 0 +0000\ndata 0\n%s\n", names[i], import->trees[i]->str);

        result = append(import, commit);
    }
    return (result == 0 && ftruncate(import->stream, import->length) == 0) ||
           text_fail_errno(error, "write a file in %s", import->patch->dir);
}

/* A `diff` that is killed, as when its terminal closes, leaves copies of files behind. */
static void remove_stale_repositories(const Workspace *workspace)
{
    g_auto(Fd) dir = open_real(workspace->dir, O_PATH | O_DIRECTORY);
    g_autoptr(GPtrArray) names = dir < 0 ? NULL : file_list(dir, "");

    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *path = g_build_filename(workspace->dir, names->pdata[i], NULL);
        struct stat st;

        if (g_str_has_prefix(names->pdata[i], REPOSITORY) && lstat(path, &st) == 0 &&
            st.st_mtime < time(NULL) - STALE_SECONDS)
            subtree_remove(path, NULL);
    }
}

/* All that git needs to take a directory for a bare repository. */
static Fd make_repository(Patch *patch, const Workspace *workspace, GError **error)
{
    g_autofree char *path = g_build_filename(workspace->dir, REPOSITORY "XXXXXX", NULL);
    g_auto(Fd) dir = g_mkdtemp(path) ? open_real(path, O_PATH | O_DIRECTORY) : -1;
    g_auto(Fd) head = dir < 0 ? -1 : open_beneath(dir, "HEAD", O_WRONLY | O_CREAT, 0600);
    static const char branch[] = "ref: refs/heads/none\n";
    Fd stream = -1;

    if (dir >= 0)
        patch->dir = g_strdup(path);
    if (head < 0 || file_send(head, branch, strlen(branch)) < 0 ||
        mkdirat(dir, "objects", 0700) < 0 || mkdirat(dir, "refs", 0700) < 0 ||
        (stream = open_beneath(dir, "stream", O_RDWR | O_CREAT, 0600)) < 0)
        text_fail_errno(error, "make %s", path);
    return stream;
}

Patch *patch_new(Changeset *set, Direct *direct, char *const *paths, off_t file_limit,
                 GError **error)
{
    g_autoptr(Patch) patch = g_new0(Patch, 1);
    g_auto(Fd) stream = make_repository(patch, set->timeline->workspace, error);
    g_autoptr(GString) before = g_string_new(NULL), after = g_string_new(NULL);
    g_autoptr(GHashTable) omitted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Import import = {set, direct, paths, file_limit, patch, stream, 0, 0, {before, after}, omitted};

    remove_stale_repositories(set->timeline->workspace);
    patch->omitted = g_ptr_array_new_with_free_func(g_free);
    if (stream < 0 ||
        !(patch->git = host_git_new_bare(patch->dir, set->timeline->workspace->project, error)) ||
        !write_stream(&import, error))
        return NULL;

    int status =
        host_git_run_on(patch->git,
                        GIT_ARGUMENTS("-c", "core.compression=0", "-c", "core.fsync=none", "-c",
                                      "core.protectNTFS=false", "-c", "core.protectHFS=false", "-c",
                                      "core.ignoreCase=false", "-c", "fastimport.unpackLimit=0",
                                      "fast-import", "--quiet", "--depth=0"),
                        (const int[]){stream, -1, -1}, error);
    if (status > 0)
        text_fail(error, "git fast-import: exit status %d", status);
    return status == 0 ? g_steal_pointer(&patch) : NULL;
}

void patch_free(Patch *patch)
{
    if (patch->dir)
        subtree_remove(patch->dir, NULL);
    g_clear_pointer(&patch->git, host_git_free);
    g_clear_pointer(&patch->omitted, g_ptr_array_unref);
    g_free(patch->dir);
    g_free(patch);
}

static void stat_clear(void *data)
{
    g_free(((PatchStat *)data)->path);
    g_free(((PatchStat *)data)->from);
}

/* Each is "ADDED\tREMOVED\tPATH\0", or for a rename "ADDED\tREMOVED\t\0FROM\0PATH\0". */
GArray *patch_stats(const Patch *patch, GError **error)
{
    g_autoptr(GBytes) output = NULL;
    size_t size;

    if (host_git_run(patch->git,
                     GIT_ARGUMENTS("diff-tree", "-r", "-M", "-z", "--numstat", PATCH_TREES), NULL,
                     &output, error) != 0)
        return NULL;

    GArray *stats = g_array_new(FALSE, FALSE, sizeof(PatchStat));
    const char *at = g_bytes_get_data(output, &size);
    g_array_set_clear_func(stats, stat_clear);
    for (const char *end = at + size; at < end; at = strchr(at, '\0') + 1) {
        g_auto(GStrv) fields = g_strsplit(at, "\t", 3);

        if (g_strv_length(fields) < 3)
            break;

        PatchStat row = {NULL, NULL, *at == '-' ? -1 : g_ascii_strtoll(fields[0], NULL, 10),
                         *at == '-' ? -1 : g_ascii_strtoll(fields[1], NULL, 10)};
        if (!*fields[2]) {
            row.from = g_strdup(at = strchr(at, '\0') + 1);
            at = strchr(at, '\0') + 1;
        }
        row.path = g_strdup(row.from ? at : fields[2]);
        g_array_append_val(stats, row);
    }
    return stats;
}

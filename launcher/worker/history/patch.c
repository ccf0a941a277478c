#include "launcher/worker/history/patch.h"

#include <fcntl.h>
#include <string.h>

#include "launcher/common/output.h"
#include "launcher/worker/history/merge.h"
#include "launcher/worker/history/revert.h"
#include "launcher/worker/history/survey.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

#define PATCH_TREES "refs/heads/before", "refs/heads/after"

#define MIB ((guint64)1024 * 1024)
#define FILE_LIMIT (256 * MIB)

/* Lines are counted in every small file, and in larger ones until these add up to the budget. */
#define SMALL_FILE (MIB / 16)
#define COUNT_BUDGET (24 * MIB)

/* The input of `git fast-import`: each file's content, and then the two trees. */
typedef struct {
    const PatchRequest *request;
    Tree *tree;
    Patch *patch;
    Fd stream;
    off_t length;
    unsigned marks;
    guint64 counted;
    GString *trees[2];
    GHashTable *omitted; /* paths */
} Import;

/* A slot's file in one of the two trees. */
typedef struct {
    const Version *version; /* NULL for none */
    char *path;
    Bytes bytes;
} Side;

static int append(Import *import, const char *text)
{
    int result = file_write_at(import->stream, text, strlen(text), import->length);

    import->length += (off_t)strlen(text);
    return result;
}

static void omit(Import *import, const char *path, const char *why)
{
    const char *project = import->request->timeline->workspace->project;

    if (g_hash_table_add(import->omitted, g_strdup(path)))
        g_ptr_array_add(
            import->patch->omitted,
            g_strdup_printf("%s is left out: %s", history_short_path(path, project), why));
}

static const char *name_in_patch(const Import *import, const char *path)
{
    return path_below(path, import->request->timeline->workspace->project) ?: path + 1;
}

static int add_side(Import *import, GString *tree, const Side *side)
{
    const Version *version = side->version;
    const char *target = S_ISLNK(version->mode) ? version->target : NULL;
    guint64 size = target ? strlen(target) : version->size;
    g_autofree char *header = g_strdup_printf("blob\nmark :%u\ndata %" G_GUINT64_FORMAT "\n%s",
                                              ++import->marks, size, target ?: "");
    g_autofree char *name = g_strescape(name_in_patch(import, side->path), NULL);
    int result = append(import, header);

    if (result == 0 && !target && size > 0) {
        result = file_copy(side->bytes.fd, side->bytes.offset, import->stream, import->length,
                           (off_t)size);
        import->length += (off_t)size;
    }
    g_string_append_printf(tree, "M %s :%u \"%s\"\n",
                           target                    ? "120000"
                           : version->mode & S_IXUSR ? "100755"
                                                     : "100644",
                           import->marks, name);
    return result;
}

/* A current git will not have these in a tree. */
static bool is_refused_by_git(const Import *import, const Side *side)
{
    g_autofree char *lower = g_ascii_strdown(name_in_patch(import, side->path) - 1, -1);

    return strstr(lower, "/.git/") || g_str_has_suffix(lower, "/.git") ||
           (S_ISLNK(side->version->mode) &&
            (strstr(lower, "/.gitmodules/") || g_str_has_suffix(lower, "/.gitmodules")));
}

/* Returns why the side cannot be in the patch, or NULL. */
static const char *open_side(const Import *import, Side *side)
{
    const Version *version = side->version;
    const PatchRequest *request = import->request;

    if (!request->names && !path_below(side->path, request->timeline->workspace->project))
        return "it is outside the workspace; name it to see it";
    if (is_refused_by_git(import, side))
        return "git takes no such file";
    if (S_ISLNK(version->mode))
        return version->target ? NULL : disk_why(-ENODATA);
    if (version->size > FILE_LIMIT)
        return "it is too large";

    int result = disk_open(request->disk, version, false, &side->bytes);
    return result < 0 ? disk_why(result) : NULL;
}

static bool is_text(const Side *side)
{
    char start[8000];
    int length = side->bytes.fd < 0
                     ? 0
                     : file_read_at(side->bytes.fd, start, MIN(sizeof start, side->version->size),
                                    side->bytes.offset);

    return merge_is_text(start, MAX(length, 0));
}

/* Adds both sides or neither. */
static void add_sides(Import *import, Side *old, Side *new)
{
    guint64 size =
        MAX(old->version ? old->version->size : 0, new->version ? new->version->size : 0);
    bool is_large = import->request->only_counts && size > SMALL_FILE;
    bool is_counted = !is_large || import->counted + size <= COUNT_BUDGET;
    const char *path = new->version ? new->path : old->path, *why = NULL;
    const off_t length = import->length;
    const gsize lengths[] = {import->trees[0]->len, import->trees[1]->len};

    if (is_counted && old->version)
        why = open_side(import, old);
    if (is_counted && new->version && !why)
        why = open_side(import, new);
    if (!why && is_large && !(is_counted && is_text(old) && is_text(new))) {
        g_ptr_array_add(import->patch->uncounted, g_strdup(name_in_patch(import, path)));
        return;
    }
    import->counted += is_large ? size : 0;

    int result = !why && old->version ? add_side(import, import->trees[0], old) : 0;
    if (!why && new->version && result == 0)
        result = add_side(import, import->trees[1], new);
    if (why || result < 0) {
        omit(import, path, why ?: g_strerror(-result));
        import->length = length;
        g_string_truncate(import->trees[0], lengths[0]);
        g_string_truncate(import->trees[1], lengths[1]);
    }
}

/* The version as a patch can have it, or NULL. */
static const Version *shown(const Import *import, const Version *version, const char *path)
{
    const PatchRequest *request = import->request;

    if (version == import->tree->unheld) {
        const Slot *on_host = tree_find(import->tree->host, path);

        version = on_host ? slot_want(on_host) : NULL;
    }
    if (!version || !(S_ISREG(version->mode) || S_ISLNK(version->mode)) ||
        !names_cover(request->names, path) || timeline_is_gits(request->timeline, path))
        return NULL;
    return version;
}

static bool can_be_read(const Import *import, const Version *version)
{
    g_auto(Bytes) bytes = {.fd = -1};

    return !version_is_regular(version) ||
           disk_open(import->request->disk, version, true, &bytes) == 0;
}

static void add_slot(Import *import, const Slot *slot)
{
    g_autofree char *first = slot_first_path(slot), *now = slot_path(slot);
    const Version *old = slot_want(slot), *new = slot->now;
    bool is_left_out =
        slot->flags & LOG_EXCLUDED || (slot->flags & LOG_REBUILT && !import->request->names);

    if (is_left_out) {
        g_autofree char *top = g_strndup(now, slot->top);

        if (slot->spans && *top && names_cover(import->request->names, now) &&
            !g_str_has_suffix(top, "/__pycache__"))
            omit(import, top,
                 slot->flags & LOG_EXCLUDED ? "changes there are not saved"
                                            : "a tool makes it again; name it to see it");
        return;
    }
    if (slot->spans && (import->request->as_left || slot->verdict >= VERDICT_KEPT)) {
        old = slot_first_span(slot)->before;
        new = can_be_read(import, slot->spans->after) ? slot->spans->after : new;
    }
    if (old == new &&g_str_equal(first, now))
        return;

    Side sides[] = {{shown(import, old, first), first, {.fd = -1}},
                    {shown(import, new, now), now, {.fd = -1}}};
    if (sides[0].version || sides[1].version)
        add_sides(import, &sides[0], &sides[1]);
    bytes_clear(&sides[0].bytes);
    bytes_clear(&sides[1].bytes);
}

static void survey_and_plan(Tree *tree, const PatchRequest *request)
{
    g_autoptr(GPtrArray) slots = tree_walk(tree->held, slot_now);

    /* What a held file hides is its old version. */
    for (guint i = 0; i < slots->len; i++) {
        g_autofree char *path = slot_path(slots->pdata[i]);

        tree_reach(tree, tree->host, path, false);
    }
    survey_disk(tree, request->disk, NULL);
    survey_links(tree, request->disk, request->timeline->workspace->project);
    survey_moved(tree, request->disk);
    g_ptr_array_unref(revert_plan(tree, request->disk, request->names, REVERT_PREVIEW));
}

static int write_stream(Import *import)
{
    static const char *const names[] = {PATCH_TREES};
    g_autoptr(GPtrArray) slots = tree_slots(import->tree);
    int result = 0;

    for (guint i = 0; i < slots->len; i++)
        add_slot(import, slots->pdata[i]);
    for (size_t i = 0; result == 0 && i < G_N_ELEMENTS(names); i++) {
        g_autofree char *commit = g_strdup_printf(
            "commit %s\ncommitter wsfs <> 0 +0000\ndata 0\n%s\n", names[i], import->trees[i]->str);

        result = append(import, commit);
    }
    return result < 0 ? result : sys(ftruncate(import->stream, import->length));
}

static bool make_file(int dir, const char *name, const char *text)
{
    g_auto(Fd) file = open_beneath(dir, name, O_WRONLY | O_CREAT, 0600);

    return file >= 0 && file_send(file, text, strlen(text)) >= 0;
}

/*
 * All that git needs to take a directory for a bare repository. Returns a file in it. A binary
 * patch names objects, so it applies only with the project's hash.
 */
static Fd make_repository(const char *path, const GitLayout *project)
{
    static const char sha256[] =
        "[core]\nrepositoryformatversion=1\n[extensions]\nobjectformat=sha256\n";
    bool has_sha256 = project && git_hash_of_repository(project->common_dir) == GIT_HASH_SHA256;
    g_auto(Fd) dir = open_real(path, O_PATH | O_DIRECTORY);

    if (dir < 0 || !make_file(dir, "HEAD", "ref: refs/heads/none\n") ||
        (has_sha256 && !make_file(dir, "config", sha256)) || mkdirat(dir, "objects", 0700) < 0 ||
        mkdirat(dir, "refs", 0700) < 0)
        return -errno;
    return open_beneath(dir, "stream", O_RDWR | O_CREAT, 0600);
}

Patch *patch_new_empty(void)
{
    Patch *patch = g_new0(Patch, 1);

    patch->omitted = g_ptr_array_new_with_free_func(g_free);
    patch->uncounted = g_ptr_array_new_with_free_func(g_free);
    return patch;
}

Patch *patch_new(Tree *tree, const PatchRequest *request, GError **error)
{
    g_autoptr(Patch) patch = patch_new_empty();
    g_autofree char *dir = realpath(g_getenv("TMPDIR"), NULL);
    g_auto(Fd) stream = dir ? make_repository(dir, request->timeline->git) : -errno;
    g_autoptr(GString) before = g_string_new(NULL), after = g_string_new(NULL);
    g_autoptr(GHashTable) omitted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Import import = {request, tree, patch, stream, .trees = {before, after}, .omitted = omitted};

    patch->range = g_strdupv((char **)GIT_ARGUMENTS(PATCH_TREES));
    survey_and_plan(tree, request);
    if ((errno = stream < 0 ? -stream : -write_stream(&import))) {
        text_fail_errno(error, "write a file in %s", g_getenv("TMPDIR"));
        return NULL;
    }
    if (!(patch->git = host_git_new_bare(dir, request->timeline->workspace->project, error)))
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
    g_clear_pointer(&patch->git, host_git_free);
    g_strfreev(patch->range);
    g_clear_pointer(&patch->omitted, g_ptr_array_unref);
    g_clear_pointer(&patch->uncounted, g_ptr_array_unref);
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
    g_auto(GStrv) arguments =
        program_join(GIT_ARGUMENTS("diff-tree", "-r", "-M", "-z", "--numstat"),
                     (const char *const *)patch->range);
    g_autoptr(GBytes) output = NULL;
    size_t size;

    if (host_git_run(patch->git, (const char *const *)arguments, NULL, &output, error) != 0)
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
    for (guint i = 0; i < patch->uncounted->len; i++)
        g_array_append_vals(stats, &(PatchStat){g_strdup(patch->uncounted->pdata[i]), NULL, -1, -1},
                            1);
    return stats;
}

json_object *patch_stats_json(const GArray *stats)
{
    json_object *array = json_object_new_array();

    for (guint i = 0; stats && i < stats->len; i++) {
        const PatchStat *file = &g_array_index(stats, PatchStat, i);
        json_object *row = output_append_object(array);

        output_add_text(row, "path", file->path);
        if (file->from)
            output_add_text(row, "from", file->from);
        output_add(row, "added", file->added < 0 ? NULL : json_object_new_int64(file->added));
        output_add(row, "removed", file->added < 0 ? NULL : json_object_new_int64(file->removed));
    }
    return array;
}

#include "launcher/store/worktree.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "launcher/store/subtree.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/tags.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

/* clang-format off */
/* Names of what tools make again, with all that is in it. */
static const char *const REMADE_NAMES[] = {
    /* Installed */
    "node_modules", "bower_components", ".yarn", ".pnp.*", ".pnpm-store", ".npm", "*.egg-info",
    ".eggs", ".husky/_", ".terraform", ".direnv", ".tox", ".nox",
    /* Built */
    "CMakeFiles", "zig-out", ".next", ".nuxt", ".svelte-kit", ".astro", ".deps", ".libs", "*.o",
    "*.pyc", "*.class", "*.gcda", "*.gcno", "*.tsbuildinfo",
    /* Cached or reported */
    "__pycache__", ".*cache", ".turbo", ".vite", ".gradle", ".hypothesis", "htmlcov", ".nyc_output",
    "playwright-report", ".DS_Store", NULL};

/* Names that say so only where git ignores that very file or directory: not plans/build/. */
static const char *const REMADE_IF_IGNORED[] = {
    "build/", "_build/", "dist/", "target/", "obj/", ".output/", "vendor/", "deps/", "coverage/",
    "test-results/", "*.a", "*.d", "*.l[oa]", "*.log", "next-env.d.ts", "compile_commands.json",
    ".coverage", "coverage.xml", NULL};
/* clang-format on */

static bool matches_any(const char *const *patterns, const char *text, int flags)
{
    while (*patterns && fnmatch(*patterns, text, FNM_PATHNAME | flags) != 0)
        patterns++;
    return *patterns != NULL;
}

bool worktree_has_remade_name(const char *path)
{
    for (const char *name = path; *name; name += strspn(name, "/")) {
        if (matches_any(REMADE_NAMES, name, FNM_LEADING_DIR))
            return true;
        name = strchrnul(name, '/');
    }
    return false;
}

bool worktree_is_remade(const Workspace *workspace, const char *path)
{
    if (worktree_has_remade_name(path))
        return true;
    for (const char *name = path, *end; *name; name = end + (*end == '/')) {
        end = strchrnul(name, '/');
        g_autofree char *dir =
            g_strdup_printf("%s/%.*s", workspace->project, (int)(end - path), path);

        if (tags_are_in(dir))
            return true;
    }
    return false;
}

bool worktree_may_overlook(const Workspace *workspace, const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);

    for (char **name = names; *name; name++) {
        g_autofree char *as_dir = g_strconcat(*name, "/", NULL);

        if (matches_any(REMADE_IF_IGNORED, *name, 0) || matches_any(REMADE_IF_IGNORED, as_dir, 0))
            return true;
    }
    return worktree_is_remade(workspace, path);
}

typedef struct {
    const HostGit *git;
    const Workspace *workspace;
    GKeyFile *made;
    GPtrArray *files, *repositories;
    GString *remade; /* the latest path that tools make again, while the walk may be in it */
} Search;

/* For a path as git gives it. */
static char *from_project(const Search *search, const char *listed)
{
    g_autofree char *whole = g_canonicalize_filename(listed, search->git->program.dir);

    return g_strdup(path_below(whole, search->workspace->project) ?: whole);
}

static bool is_program(const char *whole)
{
    g_auto(Fd) fd = open_real(whole, O_RDONLY | O_NONBLOCK);
    char magic[SELFMAG] = "";

    return file_read_at(fd, magic, SELFMAG, 0) > 0 && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* A repository can be anywhere, so the walk goes into what tools make too. */
static bool visit_overlooked(const char *path, mode_t type, void *data)
{
    Search *search = data;
    g_autofree char *whole = g_build_filename(search->workspace->project, path, NULL);
    g_autofree char *git_dir = S_ISDIR(type) ? git_dir_of_checkout(whole) : NULL;

    if (git_dir && (path_type(git_dir, "HEAD") || git_is_repository(whole))) {
        g_ptr_array_add(search->repositories, g_steal_pointer(&whole));
        return false;
    }
    if (search->remade->len > 0 && path_below(path, search->remade->str))
        return true;
    if (worktree_is_remade(search->workspace, path))
        g_string_assign(search->remade, path);
    else if (S_ISREG(type) && !task_files_has(search->made, search->workspace, path) &&
             !is_program(whole))
        g_ptr_array_add(search->files, g_strdup(path));
    return true;
}

/* `line` is one of `git status --porcelain`. */
static bool read_status(Search *search, const char *line, GError **error)
{
    const char *listed = line + strlen("XY ");
    g_autofree char *path = from_project(search, listed);
    g_autofree char *base = g_path_get_basename(listed);
    g_autofree char *name = g_strconcat(base, g_str_has_suffix(listed, "/") ? "/" : "", NULL);
    bool is_staged = *line != ' ' && *line != '?';

    if (*line == '!') {
        g_string_assign(search->remade, matches_any(REMADE_IF_IGNORED, name, 0) ? path : "");
        return subtree_walk(search->workspace->project, path, visit_overlooked, search, error);
    }
    if (is_staged || !task_files_has(search->made, search->workspace, path))
        g_ptr_array_add(search->files, g_steal_pointer(&path));
    return true;
}

/*
 * `line` is "TAG MODE ID STAGE\tPATH". Git's status looks neither at a file that is marked
 * assume-unchanged or skip-worktree, nor into a submodule that is not checked out.
 */
static bool read_entry(Search *search, const char *line, GError **error)
{
    const char *listed = strchr(line, '\t') + 1;
    bool is_submodule = g_str_has_prefix(line + strlen("H "), GIT_SUBMODULE_MODE);

    if (!is_submodule && *line != 'S' && !g_ascii_islower(*line))
        return true;

    g_autofree char *path = from_project(search, listed);
    if (is_submodule)
        return subtree_walk(search->workspace->project, path, visit_overlooked, search, error);

    mode_t type = path_type(search->workspace->project, path);
    /* A sparse checkout lacks the files that are marked skip-worktree. */
    if (!type && g_ascii_tolower(*line) != 's')
        g_ptr_array_add(search->files, g_steal_pointer(&path));
    if (!S_ISREG(type))
        return true;

    g_autofree char *id =
        host_git_text(search->git, GIT_ARGUMENTS("hash-object", "--", listed), error);
    if (id && !g_str_has_prefix(line + strlen("H " GIT_SUBMODULE_MODE), id))
        g_ptr_array_add(search->files, g_steal_pointer(&path));
    return id != NULL;
}

static bool read_lines(Search *search, const char *const *arguments,
                       bool (*read)(Search *, const char *, GError **), GError **error)
{
    g_autoptr(GPtrArray) lines = host_git_words(search->git, arguments, error);

    for (guint i = 0; lines && i < lines->len; i++)
        if (!read(search, lines->pdata[i], error))
            return false;
    return lines != NULL;
}

GPtrArray *worktree_files_besides(const HostGit *git, const Workspace *workspace, GKeyFile *made,
                                  GPtrArray *repositories, GError **error)
{
    /* In a submodule, git would go by a config that has not been looked at. */
    const char *const *status =
        GIT_ARGUMENTS("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all",
                      "--ignore-submodules=dirty", repositories ? "--ignored=matching" : NULL);
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) remade = g_string_new(NULL);
    Search search = {git, workspace, made, files, repositories, remade};

    if (repositories &&
        !read_lines(&search, GIT_ARGUMENTS("ls-files", "-z", "-v", "--stage"), read_entry, error))
        return NULL;
    return read_lines(&search, status, read_status, error) ? g_steal_pointer(&files) : NULL;
}

GPtrArray *worktree_files(const HostGit *git, const Workspace *workspace, GPtrArray *repositories,
                          GError **error)
{
    g_autoptr(GKeyFile) made = task_files_read(workspace);

    return worktree_files_besides(git, workspace, made, repositories, error);
}

/* Each ends with a NUL. */
static GBytes *join_words(const GPtrArray *words)
{
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < words->len; i++)
        g_string_append_len(text, words->pdata[i], (gssize)strlen(words->pdata[i]) + 1);
    return g_string_free_to_bytes(text);
}

GHashTable *worktree_tracked(const HostGit *git, const char *top)
{
    GHashTable *tracked = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) words = host_git_words(git, GIT_ARGUMENTS("ls-files", "-z"), NULL);

    for (guint i = 0; words && i < words->len; i++) {
        g_autofree char *whole = g_build_filename(git->program.dir, words->pdata[i], NULL);
        const char *path = path_below(whole, top);

        if (path)
            g_hash_table_add(tracked, g_strdup(path));
    }
    return tracked;
}

/* Whether one of the real paths is tracked or in a submodule, where no pattern counts. */
static bool tracks_any(const HostGit *git, const GPtrArray *paths)
{
    g_autoptr(GHashTable) tracked = worktree_tracked(git, git->program.dir);

    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *path = g_strdup(path_below(paths->pdata[i], git->program.dir) ?: "");

        for (char *end = strchr(path, '\0'); end; end = strrchr(path, '/')) {
            *end = '\0';
            if (g_hash_table_contains(tracked, path))
                return true;
        }
    }
    return false;
}

bool worktree_ignores_all(const char *checkout, const GPtrArray *paths)
{
    g_autoptr(HostGit) git = host_git_new(checkout, NULL);
    g_autoptr(GBytes) input = join_words(paths), ignored = NULL;

    /* With the index, git would search all of it for each path. */
    return git &&
           host_git_run(git, GIT_ARGUMENTS("check-ignore", "--no-index", "-z", "--stdin"), input,
                        &ignored, NULL) == 0 &&
           g_bytes_equal(input, ignored) && !tracks_any(git, paths);
}

const char *worktree_operation(const char *git_dir)
{
    static const char *const signs[][2] = {{"rebase-merge", "rebase"},
                                           {"rebase-apply", "rebase"},
                                           {"MERGE_HEAD", "merge"},
                                           {"BISECT_LOG", "bisect"}};

    for (size_t i = 0; i < G_N_ELEMENTS(signs); i++)
        if (path_type(git_dir, signs[i][0]))
            return signs[i][1];
    return NULL;
}

/* LFS would store the files in the repository. The objects are too short-lived to compress. */
static bool update_index(const HostGit *git, const char *how, const GPtrArray *paths,
                         GError **error)
{
    g_autoptr(GBytes) input = join_words(paths);

    return paths->len == 0 ||
           host_git_run(git,
                        GIT_ARGUMENTS("-c", "filter.lfs.process=", "-c", "filter.lfs.clean=", "-c",
                                      "filter.lfs.required=false", "-c", "core.compression=0",
                                      "update-index", "--no-split-index", how, "--remove",
                                      "--replace", "-z", "--stdin"),
                        input, NULL, error) == 0;
}

/* Enters the paths anew without times or marks, by which git would take them for unchanged. */
static bool forget_status(const HostGit *git, const GPtrArray *paths, GError **error)
{
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    g_autoptr(GPtrArray) entries =
        host_git_words(git, GIT_ARGUMENTS("ls-files", "-z", "--stage"), error);

    for (guint i = 0; i < paths->len; i++)
        g_hash_table_add(wanted, paths->pdata[i]);
    for (guint i = 0; entries && i < entries->len; i++)
        if (g_hash_table_contains(wanted, strchr(entries->pdata[i], '\t') + 1))
            g_ptr_array_add(found, entries->pdata[i]);

    g_autoptr(GBytes) input = join_words(found);
    return entries &&
           host_git_run(git,
                        GIT_ARGUMENTS("update-index", "--no-split-index", "-z", "--index-info"),
                        input, NULL, error) == 0;
}

static bool stage(const HostGit *git, const GPtrArray *paths, GError **error)
{
    g_autoptr(GPtrArray) files = g_ptr_array_new(), gone = g_ptr_array_new();

    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *whole = g_build_filename(git->program.dir, paths->pdata[i], NULL);
        g_auto(Fd) found = open_real(whole, O_PATH | O_NOFOLLOW);
        g_autoptr(GPtrArray) directory = g_ptr_array_new();

        if (found < 0)
            g_ptr_array_add(gone, paths->pdata[i]);
        else
            g_ptr_array_add(S_ISDIR(path_type(whole, "")) ? directory : files, paths->pdata[i]);
        /* No tree can have a repository that is without a commit. */
        update_index(git, "--add", directory, NULL);
    }
    return update_index(git, "--force-remove", gone, error) && forget_status(git, files, error) &&
           update_index(git, "--add", files, error);
}

char *worktree_snapshot(HostGit *git, const GitLayout *layout, const GPtrArray *paths,
                        const char *scratch, GError **error)
{
    g_autofree char *digest = store_digest(git->program.dir);
    g_autofree char *index = g_build_filename(scratch, digest, NULL);
    g_autoptr(GBytes) entries = git_file_follow(layout->git_dir, "index", G_MAXINT32);

    host_git_borrow(git, layout->common_dir, scratch);
    if (paths->len == 0 || !entries)
        return host_git_text(git, GIT_ARGUMENTS("rev-parse", "HEAD"), error);
    host_git_set_variable(git, "GIT_INDEX_FILE", index);
    if (!g_file_set_contents_full(index, g_bytes_get_data(entries, NULL),
                                  (gssize)g_bytes_get_size(entries), 0, 0600, error) ||
        !stage(git, paths, error))
        return NULL;

    g_autofree char *tree = host_git_text(git, GIT_ARGUMENTS("write-tree"), error);
    if (!tree)
        return NULL;
    return host_git_text(git,
                         GIT_ARGUMENTS("-c", "user.name=wsfs", "-c", "user.email=wsfs",
                                       "commit-tree", "-p", "HEAD", "-m", "", tree),
                         error);
}

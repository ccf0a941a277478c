#include "launcher/task/progress.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#include "launcher/store/live.h"
#include "launcher/store/subtree.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

#define NUMBER_LIMIT 64

/* Names of what tools make again, with all that is in it. */
static const char *const TOOLS_NAMES[] = {"node_modules",
                                          "bower_components",
                                          ".yarn",
                                          ".pnp.*",
                                          ".pnpm-store",
                                          ".npm",
                                          "*.egg-info",
                                          ".eggs",
                                          ".husky/_",
                                          ".terraform",
                                          ".direnv",
                                          "CMakeFiles",
                                          "zig-out",
                                          ".next",
                                          ".nuxt",
                                          ".svelte-kit",
                                          ".astro",
                                          "__pycache__",
                                          ".*cache",
                                          ".turbo",
                                          ".vite",
                                          ".gradle",
                                          ".tox",
                                          ".nox",
                                          ".hypothesis",
                                          ".deps",
                                          ".libs",
                                          "htmlcov",
                                          ".nyc_output",
                                          "playwright-report",
                                          NULL};

/* Names that say so only where git ignores that very file or directory. */
static const char *const IGNORED_TOOLS_NAMES[] = {"build/",
                                                  "_build/",
                                                  "dist/",
                                                  "target/",
                                                  "obj/",
                                                  ".output/",
                                                  "vendor/",
                                                  "deps/",
                                                  "coverage/",
                                                  "test-results/",
                                                  "*.o",
                                                  "*.a",
                                                  "*.d",
                                                  "*.l[oa]",
                                                  "*.gcda",
                                                  "*.gcno",
                                                  "*.pyc",
                                                  "*.class",
                                                  "*.tsbuildinfo",
                                                  "next-env.d.ts",
                                                  "compile_commands.json",
                                                  ".coverage",
                                                  "coverage.xml",
                                                  "*.log",
                                                  ".DS_Store",
                                                  NULL};

/* Names by which a directory shows that it is a venv, a cache or a build. */
static const char *const TOOLS_TAGS[] = {"pyvenv.cfg", "CACHEDIR.TAG", "meson-private", NULL};

static bool matches_any(const char *const *patterns, const char *text, int flags)
{
    while (*patterns && fnmatch(*patterns, text, FNM_PATHNAME | flags) != 0)
        patterns++;
    return *patterns != NULL;
}

bool progress_is_made_by_tools(const Workspace *workspace, const char *path)
{
    for (const char *name = path, *end; *name; name = end + (*end == '/')) {
        end = strchrnul(name, '/');
        g_autofree char *dir =
            g_strdup_printf("%s/%.*s", workspace->project, (int)(end - path), path);

        if (matches_any(TOOLS_NAMES, name, FNM_LEADING_DIR))
            return true;
        for (const char *const *tag = TOOLS_TAGS; *tag; tag++)
            if (path_type(dir, *tag))
                return true;
    }
    return false;
}

typedef struct {
    const Workspace *workspace;
    TaskFiles *made;
    GPtrArray *files, *repositories;
    char *tools_dir; /* the latest directory that tools made, while the walk may be in it */
} Search;

static bool is_program(const char *whole)
{
    g_auto(Fd) fd = open_real(whole, O_RDONLY | O_NONBLOCK);
    char magic[SELFMAG] = "";

    return file_read_at(fd, magic, SELFMAG, 0) > 0 && memcmp(magic, ELFMAG, SELFMAG) == 0;
}

/* A repository can be anywhere, so it goes into what tools make too. */
static bool visit_ignored(const char *path, mode_t type, void *data)
{
    Search *search = data;
    g_autofree char *whole = g_build_filename(search->workspace->project, path, NULL);
    g_autofree char *git_dir = S_ISDIR(type) ? git_dir_of_checkout(whole) : NULL;

    if (git_dir && path_type(git_dir, "HEAD")) {
        g_ptr_array_add(search->repositories, g_steal_pointer(&whole));
        return false;
    }
    if (search->tools_dir && path_below(path, search->tools_dir))
        return true;

    g_autofree char *name = g_strconcat(strrchr(whole, '/') + 1, S_ISDIR(type) ? "/" : "", NULL);
    if (matches_any(IGNORED_TOOLS_NAMES, name, 0) ||
        progress_is_made_by_tools(search->workspace, path)) {
        g_free(search->tools_dir);
        search->tools_dir = g_strdup(path);
    } else if (S_ISREG(type) && !task_files_has(search->made, search->workspace, path) &&
               !is_program(whole)) {
        g_ptr_array_add(search->files, g_strdup(path));
    }
    return true;
}

GPtrArray *progress_files(const HostGit *git, const Workspace *workspace, GPtrArray *repositories,
                          GError **error)
{
    /* In a submodule, git would go by a config that the helper has not looked at. */
    g_autoptr(GPtrArray) lines = host_git_words(
        git,
        GIT_ARGUMENTS("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all",
                      "--ignore-submodules=dirty", repositories ? "--ignored=matching" : NULL),
        error);
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(TaskFiles) made = task_files_read(workspace);
    Search search = {workspace, made, files, repositories, NULL};
    bool is_whole = lines != NULL;

    for (guint i = 0; is_whole && i < lines->len; i++) {
        const char *line = lines->pdata[i];
        g_autofree char *whole = g_canonicalize_filename(line + strlen("XY "), git->program.dir);
        const char *path = path_below(whole, workspace->project) ?: whole;
        bool is_staged = *line != ' ' && *line != '?';

        if (*line == '!')
            is_whole = subtree_walk(workspace->project, path, visit_ignored, &search, error);
        else if (is_staged || !task_files_has(made, workspace, path))
            g_ptr_array_add(files, g_strdup(path));
    }
    g_free(search.tools_dir);
    return is_whole ? g_steal_pointer(&files) : NULL;
}

guint64 progress_space(const char *dir)
{
    g_autofree char *path = g_build_filename(dir, "size", NULL);
    /* The note is its version, the last use and the size. */
    g_autofree char *use = g_strdup_printf("1 %" G_GINT64_FORMAT " ", live_last_use(dir));
    g_autoptr(GBytes) noted = NULL;

    /* The time of the last use is in seconds, so a use in this very second may not be the last. */
    bool is_settled =
        !live_test(dir, LIVE_ANY) && live_last_use(dir) < g_get_real_time() / G_USEC_PER_SEC - 1;
    if (is_settled && file_read_path(path, 0, NUMBER_LIMIT, &noted) == 0 &&
        g_str_has_prefix(g_bytes_get_data(noted, NULL), use))
        return g_ascii_strtoull((const char *)g_bytes_get_data(noted, NULL) + strlen(use), NULL,
                                10);

    guint64 size = subtree_size(dir);
    g_autofree char *text = g_strdup_printf("%s%" G_GUINT64_FORMAT "\n", use, size);
    if (is_settled)
        g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL);
    return size;
}

#include "launcher/store/program.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "launcher/store/catalog.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define OUTPUT_LIMIT ((size_t)1024 * 1024 * 1024)
#define THREADS 8

char *program_safe_path(const char *checkout)
{
    const char *given = g_getenv("PATH");
    g_auto(GStrv) entries = g_strsplit(given && *given ? given : "/usr/bin:/bin", ":", -1);
    GString *kept = g_string_new(NULL);
    StorePaths paths = {0};

    store_paths_init(&paths, NULL);
    for (char **entry = entries; *entry; entry++) {
        g_autofree char *real = path_resolve("/", *entry);

        if (**entry == '/' && !path_below(*entry, checkout) && !path_below(real, checkout) &&
            !catalog_is_in_a_project(&paths, real))
            g_string_append_printf(kept, "%s%s", kept->len > 0 ? ":" : "", *entry);
    }
    return g_string_free(kept, FALSE);
}

char *program_find(const char *name, const char *safe_path)
{
    g_auto(GStrv) entries = g_strsplit(safe_path, ":", -1);

    for (char **entry = entries; *entry; entry++) {
        g_autofree char *real = path_resolve("/", *entry);
        g_autofree char *program = g_build_filename(real, name, NULL);

        if (g_file_test(program, G_FILE_TEST_IS_EXECUTABLE))
            return g_steal_pointer(&program);
    }
    return NULL;
}

GStrv program_join(const char *const *first, const char *const *second)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();

    g_strv_builder_addv(words, (const char **)first);
    g_strv_builder_addv(words, (const char **)second);
    return g_strv_builder_end(words);
}

int program_run_on(const Program *program, const char *const *arguments, const int stdio[3],
                   GError **error)
{
    g_auto(GStrv) argv = program_join(PROGRAM_ARGUMENTS(program->path), arguments);
    int status;
    GPid pid;

    GSpawnFlags flags = G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH |
                        (stdio[0] < 0 ? G_SPAWN_CHILD_INHERITS_STDIN : 0);
    if (!g_spawn_async_with_fds(program->dir, argv, program->environment, flags, NULL, NULL, &pid,
                                stdio[0], stdio[1], stdio[2], error))
        return -1;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0) {
        text_fail_errno(error, "wait for %s", program->path);
        return -1;
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Files in memory, since a child that outlives the program would keep a pipe open. */
int program_run(const Program *program, const char *const *arguments, GBytes *input,
                GBytes **output, GBytes **complaints, GError **error)
{
    g_auto(Fd) in = memfd_create("input", MFD_CLOEXEC);
    g_auto(Fd) out = memfd_create("output", MFD_CLOEXEC);
    g_auto(Fd) err = memfd_create("complaints", MFD_CLOEXEC);

    if (in < 0 || out < 0 || err < 0 || (input && file_write(in, input) < 0)) {
        text_fail_errno(error, "run %s", program->path);
        return -1;
    }

    int status = program_run_on(program, arguments, (const int[]){in, out, err}, error);
    if (status < 0)
        return -1;
    if ((output && file_read(out, OUTPUT_LIMIT, output) < 0) ||
        (complaints && file_read(err, OUTPUT_LIMIT, complaints) < 0)) {
        text_fail_errno(error, "read the output of %s", program->path);
        return -1;
    }
    return status;
}

void program_for_each(const GPtrArray *items, GFunc function, void *data)
{
    GThreadPool *threads = g_thread_pool_new(function, data, THREADS, FALSE, NULL);

    for (guint i = 0; i < items->len; i++)
        g_thread_pool_push(threads, items->pdata[i], NULL);
    g_thread_pool_free(threads, FALSE, TRUE);
}

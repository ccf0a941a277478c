#include "launcher/store/program.h"

#include <sys/mman.h>
#include <sys/wait.h>

#include "policy/base/file.h"
#include "policy/base/text.h"

#define OUTPUT_LIMIT ((size_t)1024 * 1024 * 1024)

int program_run_on(const Program *program, const char *const *arguments, const int stdio[3],
                   GError **error)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    int status;
    GPid pid;

    g_strv_builder_add(words, program->path);
    g_strv_builder_addv(words, (const char **)arguments);

    g_auto(GStrv) argv = g_strv_builder_end(words);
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

#include <fcntl.h>

#include "launcher/proxy/confine.h"
#include "launcher/sandbox/build-config.h"
#include "launcher/sandbox/landlock.h"
#include "tests/unit/net/common.h"

typedef struct {
    char *path;
    bool confined;
    bool read;
    bool written;
    bool removed;
} Attempt;

static void *attempt_confined(void *data)
{
    Attempt *attempt = data;

    attempt->confined = confine_thread(NULL);

    g_auto(Fd) reader = open(attempt->path, O_RDONLY | O_CLOEXEC);
    g_auto(Fd) writer = open(attempt->path, O_WRONLY | O_CLOEXEC);
    attempt->read = reader >= 0;
    attempt->written = writer >= 0;
    attempt->removed = unlink(attempt->path) == 0;
    return NULL;
}

static void a_confined_thread_only_reads(G_GNUC_UNUSED void **state)
{
    if (WSFS_SANITIZED || landlock_abi() < LANDLOCK_ABI_FILES) {
        print_message("no file rules with sanitizers or on this kernel\n");
        skip();
    }

    g_autofree char *path = NULL;
    g_auto(Fd) file = g_file_open_tmp(NULL, &path, NULL);
    Attempt attempt = {.path = path};

    assert_true(file >= 0);
    g_thread_join(g_thread_new(NULL, attempt_confined, &attempt));
    unlink(path);
    assert_true(attempt.confined && attempt.read);
    assert_false(attempt.written || attempt.removed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_confined_thread_only_reads)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}

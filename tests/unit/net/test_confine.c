#include <fcntl.h>
#include <sys/socket.h>

#include "launcher/proxy/confine.h"
#include "launcher/sandbox/build-config.h"
#include "launcher/sandbox/landlock.h"
#include "tests/unit/net/common.h"

typedef struct {
    char *path;
    bool confined;
    bool read_settings, made_tcp_socket;
    bool read, written, removed, made_unix_socket, executed;
} Attempt;

static bool made(Fd fd)
{
    return fd >= 0 && close(fd) == 0;
}

static void *attempt_confined(void *data)
{
    Attempt *attempt = data;

    attempt->confined = confine_thread(NULL);
    attempt->read_settings = made(open("/etc/passwd", O_RDONLY | O_CLOEXEC));
    attempt->made_tcp_socket = made(socket(AF_INET, SOCK_STREAM, 0));
    attempt->read = made(open(attempt->path, O_RDONLY | O_CLOEXEC));
    attempt->written = made(open(attempt->path, O_WRONLY | O_CLOEXEC));
    attempt->removed = unlink(attempt->path) == 0;
    attempt->made_unix_socket = made(socket(AF_UNIX, SOCK_STREAM, 0));
    attempt->executed = execl("/bin/false", "false", NULL) == 0;
    return NULL;
}

static void a_confined_thread_has_only_the_network_and_settings(G_GNUC_UNUSED void **state)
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
    assert_true(attempt.confined && attempt.read_settings && attempt.made_tcp_socket);
    assert_false(attempt.read || attempt.written || attempt.removed);
    assert_false(attempt.made_unix_socket || attempt.executed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_confined_thread_has_only_the_network_and_settings)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}

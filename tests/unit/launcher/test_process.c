#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "launcher/sandbox/process.h"

static mode_t type_of(int fd)
{
    struct stat st;

    assert_int_equal(fstat(fd, &st), 0);
    return st.st_mode & S_IFMT;
}

/* Inside a run, the FUSE device does not read "/dev/fuse" either. */
static void files_are_released_and_devices_kept_whatever_their_path(void **state G_GNUC_UNUSED)
{
    g_auto(Fd) file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    g_auto(Fd) device = open("/dev/zero", O_RDONLY | O_CLOEXEC);
    DIR *descriptors = opendir("/proc/self/fd");
    int ends[2];

    assert_int_equal(pipe(ends), 0);
    process_release_files(descriptors);
    assert_int_equal(type_of(file), S_IFDIR);
    assert_int_equal(type_of(device), S_IFCHR);
    assert_int_equal(type_of(ends[0]), S_IFIFO);
    closedir(descriptors);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_are_released_and_devices_kept_whatever_their_path),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

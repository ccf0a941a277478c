#include "launcher/proxy/confine.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "launcher/sandbox/build-config.h"
#include "launcher/sandbox/landlock.h"
#include "launcher/sandbox/process.h"

/* The resolver's settings and modules. Whole directories, since those files get replaced. */
static const char *const readable[] = {
    "/etc", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store", "/gnu/store",
};

static bool grant(const Landlock *landlock, const char *dir, GError **error)
{
    g_auto(Fd) fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return fd < 0 || landlock_grant(landlock, fd, LANDLOCK_READ_FILES, error);
}

bool confine_thread(GError **error)
{
    g_autofree char *settings = realpath("/etc/resolv.conf", NULL);
    g_autofree char *settings_dir = g_path_get_dirname(settings ?: "/etc/resolv.conf");
    g_auto(Landlock) landlock = {.ruleset = -1};

    if (prctl(PR_SET_DUMPABLE, 0L) < 0)
        return text_fail_errno(error, "confine the proxy");

    /* A sanitizer has to write its report. */
    bool done = process_drop_privileges(error) &&
                landlock_begin(&landlock,
                               WSFS_SANITIZED ? LANDLOCK_ONLY_SCOPES : LANDLOCK_ALL_FILES, error) &&
                grant(&landlock, settings_dir, error);
    for (size_t i = 0; done && i < G_N_ELEMENTS(readable); i++)
        done = grant(&landlock, readable[i], error);
    return done && landlock_enforce(&landlock, error) && process_filter(FILTER_PROXY, error);
}

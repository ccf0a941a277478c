#include "launcher/proxy/confine.h"

#include <fcntl.h>
#include <sys/prctl.h>

#include "launcher/sandbox/build-config.h"
#include "launcher/sandbox/landlock.h"
#include "launcher/sandbox/process.h"

bool confine_thread(GError **error)
{
    /* The resolver's settings and modules may be anywhere, so everything stays readable. */
    g_auto(Fd) root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_auto(Landlock) landlock = {.ruleset = -1};

    if (root < 0 || prctl(PR_SET_DUMPABLE, 0L) < 0)
        return text_fail_errno(error, "confine the proxy");

    /* A sanitizer has to write its report. */
    return process_drop_privileges(error) &&
           landlock_begin(&landlock, WSFS_SANITIZED ? LANDLOCK_ONLY_SCOPES : LANDLOCK_ALL_FILES,
                          error) &&
           landlock_grant(&landlock, root, LANDLOCK_READ_TREE, error) &&
           landlock_enforce(&landlock, error);
}

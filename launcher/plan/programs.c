#include "launcher/plan/programs.h"

#include <sys/auxv.h>
#include <sys/stat.h>

#include "launcher/plan/hostpath.h"
#include "launcher/plan/install.h"
#include "policy/base/text.h"

/*
 * From the directory of wsfs. The installed place comes first: a bin directory is likelier to be
 * writable from a sandbox, and an installation has no wsfs-proxy there to guard.
 */
static const char *const proxy_places[] = {
    INSTALL_BINDIR_TO_PROXY_DIR "/wsfs-proxy", "proxy/wsfs-proxy", /* the build tree */
    "wsfs-proxy", /* both programs copied to one directory */
};

char *programs_find_proxy(GError **error)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", error);
    struct stat own;

    if (!self)
        return NULL;
    if (stat("/proc/self/exe", &own) < 0) {
        text_fail_errno(error, "stat %s", self);
        return NULL;
    }

    /* Next to a copy of wsfs in /tmp, anyone could have put a file. */
    g_autofree char *dir = g_path_get_dirname(self);
    for (size_t i = 0; i < G_N_ELEMENTS(proxy_places); i++) {
        g_autofree char *path = g_canonicalize_filename(proxy_places[i], dir);
        struct stat st;

        if (stat(path, &st) == 0 && (st.st_uid == own.st_uid || st.st_uid == 0))
            return g_steal_pointer(&path);
    }

    g_autofree char *expected = g_canonicalize_filename(proxy_places[0], dir);
    text_fail(error, "%s is missing or has another owner than wsfs; install the two together",
              expected);
    return NULL;
}

GStrv programs_paths(void)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    g_autofree char *called = hostpath_absolute(
        (const char *)getauxval(AT_EXECFN)); /* NOLINT(performance-no-int-to-ptr) */
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *dir = self ? g_path_get_dirname(self) : NULL;

    g_strv_builder_add(paths, called);
    for (size_t i = 0; dir && i < G_N_ELEMENTS(proxy_places); i++) {
        g_autofree char *path = g_canonicalize_filename(proxy_places[i], dir);

        g_strv_builder_add(paths, path);
    }
    return g_strv_builder_end(paths);
}

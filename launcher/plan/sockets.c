#include "launcher/plan/sockets.h"

#include <fcntl.h>
#include <string.h>

#include "launcher/plan/kernel.h"
#include "launcher/plan/mounts.h"
#include "launcher/plan/system.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define DISPLAY_PREFIX "/tmp/.X11-unix/X"
#define AUTHORITY_LIMIT ((size_t)1024 * 1024)

/*
 * X clients try a display's abstract socket first, and go on to the file only if nobody listens
 * there. Landlock refuses the host's with EPERM, so inside the display has a number that is free.
 */
#define NUMBER_SHIFT 20000

static const char ALIAS_REASON[] = "the display, under a number without an abstract socket";
static const char KEY_REASON[] = "the key to the display";

/* Reads ":NUMBER[.SCREEN]", also after "unix". Returns the rest, or NULL for any other form. */
static const char *read_display(const char *value, guint64 *number)
{
    const char *colon = value && g_str_has_prefix(value, "unix") ? value + strlen("unix") : value;
    char *rest = NULL;

    if (!colon || colon[0] != ':' || !g_ascii_isdigit(colon[1]))
        return NULL;
    *number = g_ascii_strtoull(colon + 1, &rest, 10);
    return rest;
}

/* Reads a length of two bytes and that much data. Returns the size of both, or 0. */
static size_t field_size(const guint8 *at, const guint8 *end)
{
    size_t size = end - at < 2 ? G_MAXSIZE : 2 + (size_t)(at[0] << 8 | at[1]);

    return size <= (size_t)(end - at) ? size : 0;
}

/*
 * An entry is a family of two bytes and four fields: address, number, protocol and key. Those for
 * this display on this machine are rewritten to match every address and number.
 */
static GByteArray *widen_keys(GBytes *authority, const char *number)
{
    static const guint8 any_display[] = {0xff, 0xff, 0, 0, 0, 0};
    const guint8 *at = g_bytes_get_data(authority, NULL);
    const guint8 *end = at + g_bytes_get_size(authority);
    GByteArray *keys = g_byte_array_new();

    while (end - at > 2) {
        const guint8 *fields[5] = {at + 2};

        for (size_t i = 0; i < 4; i++) {
            fields[i + 1] = fields[i] + field_size(fields[i], end);
            if (fields[i + 1] == fields[i])
                return keys;
        }
        g_autofree char *address =
            g_strndup((const char *)fields[0] + 2, fields[1] - fields[0] - 2);
        g_autofree char *display =
            g_strndup((const char *)fields[1] + 2, fields[2] - fields[1] - 2);
        if ((at[0] == 0xff || g_str_equal(address, g_get_host_name())) &&
            (!*display || g_str_equal(display, number))) {
            g_byte_array_append(keys, any_display, sizeof any_display);
            g_byte_array_append(keys, fields[2], (guint)(fields[4] - fields[2]));
        }
        at = fields[4];
    }
    return keys;
}

/* Only from a file that the rules show anyway. */
static void want_key(const Plan *plan, GPtrArray *wanted, const char *number)
{
    g_autofree char *path = path_resolve(plan->home, g_getenv("XAUTHORITY") ?: ".Xauthority");
    g_autofree char *runtime = system_runtime_dir();
    g_autofree char *target = g_build_filename(runtime, "wsfs-Xauthority", NULL);
    PolicySight sight = policy_see(plan->policy, path, false);
    g_autoptr(GBytes) authority = NULL;
    g_auto(Fd) fd = sight.access >= POLICY_RO && sight.source == POLICY_FROM_HOST
                        ? open_real(path, O_PATH)
                        : -1;

    if (fd < 0 || file_read(fd, AUTHORITY_LIMIT, &authority) < 0)
        return;

    g_autoptr(GByteArray) keys = widen_keys(authority, number);
    if (keys->len > 0)
        mounts_append(wanted,
                      &(PlanMount){MOUNT_TEXT, (char *)keys->data, target, KEY_REASON, keys->len});
}

static void want_display(const Plan *plan, GPtrArray *wanted, const char *socket)
{
    const char *number = socket + strlen(DISPLAY_PREFIX);
    guint64 value = 0;

    if (!g_ascii_string_to_unsigned(number, 10, 0, NUMBER_SHIFT, &value, NULL))
        return;
    want_key(plan, wanted, number);

    /* Without the scope, another user could listen under the new number and collect the key. */
    g_autofree char *alias = g_strdup_printf(DISPLAY_PREFIX "%u", (unsigned)value + NUMBER_SHIFT);
    if (!plan->net.isolated && landlock_abi() >= LANDLOCK_ABI_SCOPES)
        mounts_add(wanted, MOUNT_SYMLINK, socket, alias, ALIAS_REASON);
}

/* Gpg keeps its sockets in ~/.gnupg only where there is no /run/user/UID. Inside there is one. */
static void want_gnupg(GPtrArray *wanted, const char *socket, const char *name)
{
    g_autofree char *runtime = system_runtime_dir();
    g_autofree char *dir = g_build_filename(runtime, "gnupg", NULL);
    g_autofree char *alias = g_build_filename(dir, name, NULL);

    if (path_type("/", alias))
        return;
    if (strcmp(mounts_find(wanted, dir)->target, dir) != 0)
        mounts_add(wanted, MOUNT_TMPFS, NULL, dir, "where gpg looks for its agent");
    mounts_add(wanted, MOUNT_SYMLINK, socket, alias, "where gpg looks for its agent");
}

void sockets_want_mounts(const Plan *plan, GPtrArray *wanted)
{
    const GPtrArray *sockets = policy_sockets(plan->policy);
    g_autofree char *gnupg = path_resolve(plan->home, ".gnupg");

    for (guint i = 0; i < sockets->len; i++) {
        const PolicyTree *socket = sockets->pdata[i];
        const char *name = path_below(socket->path, gnupg);

        if (g_str_has_prefix(socket->as_written, DISPLAY_PREFIX))
            want_display(plan, wanted, socket->as_written);
        else if (name && !strchr(name, '/'))
            want_gnupg(wanted, socket->path, name);
    }
}

GStrv sockets_environment(const Plan *plan, GStrv environment)
{
    guint64 number = 0;
    g_autofree char *screen =
        g_strdup(read_display(g_environ_getenv(environment, "DISPLAY"), &number));
    g_autofree char *shifted = g_strdup_printf("%u", (unsigned)number + NUMBER_SHIFT);
    g_autofree char *display = g_strconcat(":", shifted, screen, NULL);

    for (guint i = 0; screen && i < plan->mounts->len; i++) {
        const PlanMount *mount = plan->mounts->pdata[i];

        if (mount->reason == KEY_REASON)
            environment = g_environ_setenv(environment, "XAUTHORITY", mount->target, TRUE);
        if (mount->reason == ALIAS_REASON &&
            g_str_equal(mount->target + strlen(DISPLAY_PREFIX), shifted))
            environment = g_environ_setenv(environment, "DISPLAY", display, TRUE);
    }
    return environment;
}

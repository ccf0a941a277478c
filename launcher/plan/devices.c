#include "launcher/plan/devices.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "launcher/plan/hostpath.h"
#include "launcher/plan/mounts.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

static const char REASON[] = "describes a granted device";

/* These libraries check that their module is loaded, and no link leads there from the node. */
static const struct {
    const char *node;
    const char *modules;
} MODULES[] = {
    {"/dev/nvidia*", "nvidia*"},
    {"/dev/kfd", "amdgpu"},
};

static void want_sys(GPtrArray *wanted, const char *path)
{
    if (!g_file_test(path, G_FILE_TEST_IS_DIR))
        return;

    g_autofree char *real = mounts_add_symlinks(wanted, path, REASON);
    mounts_add(wanted, MOUNT_SYSTEM, real, real, REASON);
}

/* The kernel's directory for a device, and the entry for it in the list of its class or bus. */
static void want_described(GPtrArray *wanted, const char *path)
{
    g_autofree char *real = path_resolve("/", path);
    g_autofree char *name = g_path_get_basename(real);
    g_autofree char *subsystem = path_resolve(real, "subsystem");
    g_autofree char *listed =
        g_build_filename(subsystem, path_below(subsystem, "/sys/bus") ? "devices" : "", name, NULL);

    want_sys(wanted, path);
    want_sys(wanted, listed);
}

static void want_device(GPtrArray *wanted, const char *node, dev_t number)
{
    g_autofree char *own = g_strdup_printf("/sys/dev/char/%u:%u", major(number), minor(number));
    g_autofree char *hardware = g_build_filename(own, "device", NULL);

    mounts_add(wanted, MOUNT_DEVICE, node, node, "granted");
    want_described(wanted, own);
    want_described(wanted, hardware);
    for (size_t i = 0; i < G_N_ELEMENTS(MODULES); i++) {
        if (!g_pattern_match_simple(MODULES[i].node, node))
            continue;
        g_auto(GStrv) modules = hostpath_glob("/sys/module", MODULES[i].modules);
        for (char **module = modules; *module; module++)
            want_sys(wanted, *module);
    }
}

/* Anyone can make names in /dev/shm, and /dev/pts inside holds the sandbox's own terminals. */
static bool is_fixed_name(const char *path)
{
    return path_below(path, "/dev") && !path_below(path, "/dev/shm") &&
           !path_below(path, "/dev/pts");
}

static const char *fault_of(const PathTrace *trace)
{
    bool fixed = is_fixed_name(trace->real);

    for (guint i = 0; i < trace->links->len; i++)
        fixed = fixed && is_fixed_name(trace->links->pdata[i]);
    if (!fixed)
        return "it is not among the machine's devices in /dev";
    if (S_ISBLK(trace->type))
        return "a disk would give every file on it, whatever the rules say";
    if (S_ISDIR(trace->type))
        return "it is a directory; name each device in it";
    return !trace->type || S_ISCHR(trace->type) ? NULL : "it is not a device";
}

bool devices_want_mounts(const Plan *plan, GPtrArray *wanted, GError **error)
{
    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];
        struct stat st;

        if (rule->verb != RULE_DEVICE)
            continue;

        g_autoptr(PathTrace) trace = path_trace("/", rule->value, NULL, NULL);
        const char *fault = fault_of(trace);
        if (fault)
            return text_fail(error, "%s: device %s: %s", rule->origin, rule->value, fault);

        /* A check cannot record what a device answers. */
        const char *skipped = plan->mode == PLAN_SEALED    ? "a check has no devices"
                              : stat(trace->real, &st) < 0 ? g_strerror(errno)
                                                           : NULL;
        if (skipped) {
            g_ptr_array_add(plan->warnings, g_strdup_printf("%s: device %s: skipped: %s",
                                                            rule->origin, rule->value, skipped));
            continue;
        }
        g_free(mounts_add_symlinks(wanted, rule->value, "leads to a granted device"));
        want_device(wanted, trace->real, st.st_rdev);
    }
    return true;
}

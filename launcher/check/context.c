#include "launcher/check/context.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "launcher/plan/explanation.h"
#include "launcher/plan/hostpath.h"
#include "launcher/plan/mounts.h"
#include "launcher/plan/system.h"
#include "policy/base/path.h"
#include "policy/base/stamp.h"

#define DIGEST_LENGTH 64
#define RULES "the rules"

/* Installing software changes one of these, wherever in the system directories it goes. */
static const char *const INSTALLATION_MARKS[] = {
    "/var/lib/dpkg/status",              /* Debian, Ubuntu */
    "/var/lib/rpm/rpmdb.sqlite",         /* Fedora, RHEL */
    "/usr/lib/sysimage/rpm/Packages.db", /* SUSE */
    "/var/lib/pacman/local",             /* Arch */
    "/lib/apk/db/installed",             /* Alpine */
    "/run/current-system",               /* NixOS */
    "/etc/ld.so.cache",                  /* `make install` of a library */
};

/* Likewise below a prefix: /usr, /usr/local, and what holds a system directory of programs. */
static const char *const PREFIX_MARKS[] = {
    "include",                      /* `make install` of headers */
    "lib/node_modules{,/@*}",       /* npm install --global */
    "lib{,64}/python3*/*-packages", /* pip install */
    "conda-meta",                   /* conda install */
};

/* A command that failed at one of these is tried again with a higher one. */
static const int LIMITS[] = {RLIMIT_AS,    RLIMIT_CPU,    RLIMIT_DATA,
                             RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_STACK};

static void add(GPtrArray *lines, const char *kind, const char *name, const void *value,
                size_t size)
{
    g_autofree char *digest = g_compute_checksum_for_data(G_CHECKSUM_SHA256, value, size);

    g_ptr_array_add(lines, g_strconcat(digest, kind, name, NULL));
}

static void append_field(GString *value, const char *field)
{
    g_string_append(value, field ? field : "");
    g_string_append_c(value, '\0');
}

/* A file that is missing has no line. */
static void add_stamp(GPtrArray *lines, const char *kind, const char *path)
{
    Stamp stamp;

    if (stamp_read(AT_FDCWD, path, 0, &stamp))
        add(lines, kind, path, &stamp, sizeof(stamp));
}

static void add_command(GPtrArray *lines, const Plan *plan)
{
    g_autoptr(GString) value = g_string_new(NULL);

    append_field(value, plan->cwd);
    for (char **word = plan->command; *word; word++)
        append_field(value, *word);
    add(lines, "the command", "", value->str, value->len);

    for (char **variable = plan->environment; *variable; variable++) {
        g_autofree char *name = g_strndup(*variable, strcspn(*variable, "="));

        add(lines, "the variable ", name, *variable, strlen(*variable));
    }
}

/* A rule covers the place that its path leads to, which a symlink can change. NULL for none. */
static char *rule_target(const Plan *plan, const Rule *rule)
{
    bool from_caller = rule_anchor(rule->value) == ANCHOR_CWD;

    if (!rule_verb_takes_path(rule->verb) || !strchr(rule->value, '/'))
        return NULL;
    g_autofree char *path = hostpath_expand(
        rule->value, plan->home, from_caller ? plan->caller_dir : plan->workspace->project);
    return path_resolve("/", path);
}

/*
 * Variables and the network are inputs of their own. A check from inside also has the rules of a
 * profile that only keep it from writing; the tracker doubts a run that meets one.
 */
static bool shapes_the_view(const Rule *rule)
{
    if (rule->source == RULE_FROM_PROFILE ||
        (rule->source == RULE_FROM_WSFS && rule->verb == RULE_HOLD))
        return rule->verb == RULE_HIDE;
    return rule_verb_takes_path(rule->verb) || rule->verb == RULE_GUARD ||
           rule->verb == RULE_NO_GUARD;
}

static void add_rules(GPtrArray *lines, const Plan *plan)
{
    const GPtrArray *rules = policy_rules(plan->policy);
    const GPtrArray *trees = policy_trees(plan->policy);
    g_autoptr(GString) value = g_string_new(plan->nested ? "nested" : "");

    for (guint i = 0; i < rules->len; i++) {
        if (!shapes_the_view(rules->pdata[i]))
            continue;
        g_autofree char *text = rule_text(rules->pdata[i]);
        g_autofree char *target = rule_target(plan, rules->pdata[i]);

        append_field(value, text);
        append_field(value, target);
    }
    for (guint i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        g_string_append_printf(value, "%d%d", tree->is_dir, tree->writable);
        append_field(value, tree->path);
    }
    add(lines, RULES, "", value->str, value->len);
}

static void add_mounts(GPtrArray *lines, const Plan *plan)
{
    for (guint i = 0; i < plan->mounts->len; i++) {
        const PlanMount *mount = plan->mounts->pdata[i];
        bool is_input = mount->source && mount->kind != MOUNT_BIND; /* the home is none */
        g_autofree char *value =
            g_strdup_printf("%d %s", mount->kind, is_input ? mount->source : "");

        add(lines, "the mount at ", mount->target, value, strlen(value));
    }
}

static void add_process(GPtrArray *lines)
{
    int count = getgroups(0, NULL);
    g_autofree gid_t *groups = g_new0(gid_t, count + 1);
    mode_t mask = umask(0);
    struct utsname system = {0};
    struct rlimit limits[G_N_ELEMENTS(LIMITS)] = {0};

    umask(mask);
    add(lines, "the umask", "", &mask, sizeof(mask));
    groups[0] = getgid();
    count = getgroups(count, groups + 1);
    add(lines, "the user's groups", "", groups, (count + 1) * sizeof(*groups));
    for (size_t i = 0; i < G_N_ELEMENTS(LIMITS); i++)
        getrlimit(LIMITS[i], &limits[i]);
    add(lines, "the resource limits", "", limits, sizeof(limits));
    uname(&system);
    add(lines, "the kernel", "", system.release, strlen(system.release));
    add(lines, "the version of wsfs", "", WSFS_VERSION, strlen(WSFS_VERSION));
}

/*
 * Returns the real path if it added a line. What is served by the view needs none: there the server
 * sees exactly what is used. A sandbox may have chosen the path, so it is followed only as far as
 * the check could follow it.
 */
static char *add_if_system(GPtrArray *lines, const Plan *plan, const char *kind, const char *path)
{
    g_autofree char *absolute = g_canonicalize_filename(path, plan->cwd);
    g_autofree char *real = explanation_resolve(plan, absolute);
    const PlanMount *mount = real ? mounts_find(plan->mounts, real) : NULL;
    Stamp stamp;

    if (!mount || mount->kind != MOUNT_SYSTEM)
        return NULL;
    if (stamp_read(AT_FDCWD, real, 0, &stamp))
        add(lines, kind, absolute, &stamp, sizeof(stamp));
    return g_steal_pointer(&real);
}

static void note_prefix(GPtrArray *prefixes, const char *bin)
{
    g_autofree char *prefix = g_path_get_dirname(bin);

    if (!g_ptr_array_find_with_equal_func(prefixes, prefix, g_str_equal, NULL))
        g_ptr_array_add(prefixes, g_steal_pointer(&prefix));
}

static void add_program(GPtrArray *lines, const Plan *plan, const char *path, GPtrArray *prefixes)
{
    g_autofree char *real = add_if_system(lines, plan, "the program ", path);
    g_autofree char *bin = real ? g_path_get_dirname(real) : NULL;

    if (bin)
        note_prefix(prefixes, bin);
}

static void add_programs(GPtrArray *lines, const Plan *plan, GPtrArray *prefixes)
{
    const char *search = g_environ_getenv(plan->environment, "PATH");
    g_auto(GStrv) dirs = g_strsplit(search ? search : "", ":", -1);
    const char *program = plan->command[0];

    if (strchr(program, '/'))
        add_program(lines, plan, program, prefixes);
    for (char **dir = dirs; *dir; dir++) {
        g_autofree char *candidate = g_build_filename(*dir, program, NULL);

        if (!strchr(program, '/'))
            add_program(lines, plan, candidate, prefixes);
        g_autofree char *bin = add_if_system(lines, plan, "the PATH directory ", *dir);
        if (bin)
            note_prefix(prefixes, bin);
    }
}

/* Also the path in --config=/etc/lint and -I/opt/include. */
static void add_arguments(GPtrArray *lines, const Plan *plan)
{
    for (char **word = plan->command + 1; *word; word++) {
        const char *path = **word == '-' ? strchr(*word, '/') : *word;

        if (path && system_contains(path))
            g_free(add_if_system(lines, plan, "the argument ", path));
    }
}

static void add_marks(GPtrArray *lines, const char *pattern)
{
    glob_t found = {0};

    glob(pattern, GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        add_stamp(lines, "the installed software in ", found.gl_pathv[i]);
    globfree(&found);
}

static void add_system(GPtrArray *lines, const Plan *plan)
{
    g_autoptr(GPtrArray) prefixes = g_ptr_array_new_with_free_func(g_free);

    note_prefix(prefixes, "/usr/bin");
    note_prefix(prefixes, "/usr/local/bin");
    add_programs(lines, plan, prefixes);
    add_arguments(lines, plan);
    for (size_t i = 0; i < G_N_ELEMENTS(INSTALLATION_MARKS); i++)
        add_marks(lines, INSTALLATION_MARKS[i]);
    for (guint i = 0; i < prefixes->len; i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(PREFIX_MARKS); j++) {
            g_autofree char *pattern = g_build_filename(prefixes->pdata[i], PREFIX_MARKS[j], NULL);

            add_marks(lines, pattern);
        }
    }
}

GStrv context_capture(const Plan *plan)
{
    GPtrArray *lines = g_ptr_array_new();

    add_command(lines, plan);
    add_rules(lines, plan);
    add_mounts(lines, plan);
    add_process(lines);
    add_system(lines, plan);
    g_ptr_array_add(lines, NULL);
    return (GStrv)g_ptr_array_free(lines, false);
}

static const char *first_missing(char *const *lines, char *const *among)
{
    for (; *lines; lines++) {
        if (!g_strv_contains((const char *const *)among, *lines))
            return *lines + strnlen(*lines, DIGEST_LENGTH);
    }
    return NULL;
}

const char *context_difference(char *const *before, char *const *now)
{
    const char *name = first_missing(now, before);

    return name ? name : first_missing(before, now);
}

bool context_same_rules(char *const *before, char *const *now)
{
    while (strcmp(*now + DIGEST_LENGTH, RULES) != 0)
        now++;
    return g_strv_contains((const char *const *)before, *now);
}

/* A tool's cache is no input, but with these options pytest chooses the tests by its own. */
static bool goes_by_last_run(const Plan *plan)
{
    g_autofree char *command = g_strjoinv(" ", plan->command);
    g_autofree char *words =
        g_strjoin(" ", command, g_environ_getenv(plan->environment, "PYTEST_ADDOPTS"), NULL);

    return g_regex_match_simple("(^|\\s)--(lf|last-failed|sw|stepwise)\\b", words, G_REGEX_RAW, 0);
}

char *context_leak(const Plan *plan)
{
    if (goes_by_last_run(plan))
        return g_strdup("the command chooses its tests by their last results");
    if (!plan->net.isolated || net_plan_needs_bridge(&plan->net))
        return g_strdup("the command has the network");
    for (guint i = 0; i < plan->mounts->len; i++) {
        const PlanMount *mount = plan->mounts->pdata[i];

        if (mount->kind == MOUNT_NATIVE)
            return g_strdup_printf("the command has the native path %s", mount->source);
        if (mount->kind == MOUNT_SOCKET)
            return g_strdup_printf("the command has the socket %s", mount->source);
    }
    return NULL;
}

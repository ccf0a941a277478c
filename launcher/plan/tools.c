/*
 * Only programs are granted, never the directory that also holds a tool's cache or tokens: those
 * names stay free in the private home. A sandbox may once have had write access to a directory on
 * PATH, so a symlink found there leads to no more than programs either.
 */
#include "launcher/plan/tools.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "launcher/plan/hostpath.h"
#include "launcher/plan/searchpath.h"
#include "launcher/plan/system.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/rules/built_in.h"
#include "policy/rules/variable.h"

/* What the programs in PREFIX/bin need of PREFIX. */
#define BESIDE_BIN                                                                                 \
    "{lib,lib64,libexec,include,share,pyvenv.cfg,"                                                 \
    "ssl/{cacert,cert}.pem,*-conda-linux-gnu," /* conda */                                         \
    "boot,conf/logging,"                       /* Maven */                                         \
    "gems,specifications,extensions}"          /* RubyGems */

/* These need all of their PREFIX, and keep nothing of the user's there. */
static const struct {
    const char *mark; /* in PREFIX, but not in a cache such as ~/go/pkg, which people grant */
    const char *variable;
    const char *reason;
} TOOLKITS[] = {
    {"legal/java.base", "JAVA_HOME", "a Java installation"},
    {"api/go1.txt", "GOROOT", "a Go installation"},
};

static const BuiltIn INSTALLS[] = {PROFILE_TOOLCHAINS};

/* One spelling of a place in the home. NULL for one that is relative, or that every run has. */
static char *place_of(const Plan *plan, const char *written)
{
    char *in_home = hostpath_in_home(written, plan->home);

    if (in_home || *written != '/')
        return in_home;

    g_autofree char *plain = g_canonicalize_filename(written, "/");
    return system_contains(plain) || system_is_fresh(plain) ? NULL : g_steal_pointer(&plain);
}

static char *install_path(const Plan *plan, const BuiltIn *install)
{
    g_autofree char *place = variable_actual_place(install->value);
    g_autofree char *path = place ? hostpath_expand(place, plan->home, "/") : NULL;

    return path ? place_of(plan, path) : NULL;
}

static bool is_granted(const Plan *plan, const char *path)
{
    for (guint i = 0; i < plan->rules->len; i++)
        if (path_below(path, ((const Rule *)plan->rules->pdata[i])->value))
            return true;
    return false;
}

char *tools_resolve(const Plan *plan, const char *path)
{
    if (is_granted(plan, path) || !g_file_test(path, G_FILE_TEST_EXISTS))
        return NULL;
    g_autoptr(PathTrace) trace = path_trace("/", path, NULL, NULL);
    const char *real = trace->real;
    for (guint i = 0; i < trace->links->len; i++)
        if (plan_may_be_planted(plan, trace->links->pdata[i]))
            return NULL;
    if (path_below(real, plan->workspace->project) || path_below(plan->home, real) ||
        system_is_kernel(real) || path_below(real, plan->workspace->paths.data_dir) ||
        path_below(plan->workspace->paths.data_dir, real))
        return NULL;
    return g_strdup(real);
}

void tools_grant_path(Plan *plan, const char *path, const char *reason)
{
    g_autofree char *real = tools_resolve(plan, path);

    if (real)
        plan_grant(plan, path, reason);
}

static bool is_named(const char *path, const char *name)
{
    return strcmp(strrchr(path, '/') + 1, name) == 0;
}

static void grant_if_toolkit(Plan *plan, const char *prefix)
{
    for (size_t i = 0; i < G_N_ELEMENTS(TOOLKITS); i++) {
        g_autofree char *mark = g_build_filename(prefix, TOOLKITS[i].mark, NULL);

        if (path_type("/", mark))
            tools_grant_path(plan, prefix, TOOLKITS[i].reason);
    }
}

static void grant_beside_bin(Plan *plan, const char *bin)
{
    g_autofree char *prefix = g_path_get_dirname(bin);

    if (!is_named(bin, "bin") || strcmp(prefix, plan->home) == 0)
        return;
    grant_if_toolkit(plan, prefix);

    g_autofree char *go = g_build_filename(prefix, "go", NULL); /* where conda puts it */
    g_autofree char *real_go = path_resolve("/", go);
    if (strcmp(real_go, go) == 0)
        grant_if_toolkit(plan, go);

    g_auto(GStrv) paths = hostpath_glob(prefix, BESIDE_BIN);
    for (char **path = paths; *path; path++) {
        g_autofree char *real = path_resolve("/", *path);

        if (!g_str_has_suffix(*path, "/.local/share") && strcmp(real, *path) == 0)
            tools_grant_path(plan, *path, "belongs to programs on PATH");
    }
}

/*
 * uv and pipx give each program a venv. They are granted one by one, because `uvx` and `pipx run`
 * write in the directory that holds them.
 */
static bool is_tool_venv(const char *prefix)
{
    g_autofree char *holder = g_path_get_dirname(prefix);
    g_autofree char *mark = g_build_filename(prefix, "pyvenv.cfg", NULL);

    return (is_named(holder, "tools") || is_named(holder, "venvs")) && path_type("/", mark);
}

static void grant_link_target(Plan *plan, const char *dir, const char *name)
{
    g_autofree char *link = g_build_filename(dir, name, NULL);
    g_autofree char *content =
        plan_may_be_planted(plan, link) ? NULL : g_file_read_link(link, NULL);
    g_autofree char *written = content ? g_canonicalize_filename(content, dir) : NULL;
    g_autofree char *target = written ? place_of(plan, written) : NULL;
    g_autofree char *real = target ? tools_resolve(plan, target) : NULL;
    struct stat st;

    if (!real || stat(real, &st) != 0 || !S_ISREG(st.st_mode) || !(st.st_mode & S_IXUSR))
        return;
    g_autofree char *bin = g_path_get_dirname(real);
    g_autofree char *prefix = g_path_get_dirname(bin);
    guint first = plan->rules->len;
    if (is_tool_venv(prefix)) {
        tools_grant_path(plan, prefix, "linked from PATH");
    } else if (is_named(bin, "bin") && !system_contains(bin)) {
        tools_grant_path(plan, bin, "linked from PATH");
        grant_beside_bin(plan, bin);
    }
    tools_grant_path(plan, target, "linked from PATH");
    for (guint i = first; i < plan->rules->len; i++)
        ((Rule *)plan->rules->pdata[i])->inferred = true;
}

static void grant_program(Plan *plan, const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    g_autofree char *real = path_resolve(dir, name);

    if (path_below(real, dir) && path_type("/", real) == S_IFREG && access(real, X_OK) == 0)
        tools_grant_path(plan, path, "on PATH");
}

static void for_each_name(Plan *plan, const char *dir,
                          void (*visit)(Plan *plan, const char *dir, const char *name))
{
    g_autoptr(GDir) listing = dir ? g_dir_open(dir, 0, NULL) : NULL;

    for (const char *name; listing && (name = g_dir_read_name(listing));)
        visit(plan, dir, name);
}

static bool is_granted_in_parts(const Plan *plan, const char *dir)
{
    for (size_t i = 0; i < G_N_ELEMENTS(INSTALLS); i++) {
        bool in_parts = *INSTALLS[i].parts && !g_str_equal(INSTALLS[i].verb, "hide");
        g_autofree char *path = in_parts ? install_path(plan, &INSTALLS[i]) : NULL;

        if (g_strcmp0(path, dir) == 0)
            return true;
    }
    return false;
}

static void grant_path_entry(Plan *plan, const char *entry)
{
    g_autofree char *dir = place_of(plan, entry);
    g_autofree char *real = dir ? tools_resolve(plan, dir) : NULL;

    if (!real || !(is_named(real, "bin") || is_named(real, strrchr(dir, '/') + 1)))
        return;
    if (is_granted_in_parts(plan, dir)) {
        for_each_name(plan, dir, grant_program);
        return;
    }
    plan_grant(plan, dir, "on PATH");
    grant_beside_bin(plan, real);

    /* Until an environment is activated, this is all that conda puts on PATH. */
    if (is_named(real, "condabin")) {
        g_autofree char *bin = g_canonicalize_filename("../bin", real);

        if (path_type("/", bin) == S_IFDIR) {
            tools_grant_path(plan, bin, "belongs to programs on PATH");
            grant_beside_bin(plan, bin);
        }
    }

    const char *in_home = path_below(dir, plan->home);
    if (g_strcmp0(in_home, ".local/bin") == 0 || g_strcmp0(in_home, "bin") == 0)
        for_each_name(plan, real, grant_link_target);
}

/*
 * In a cache, a run with other rules may have left symlinks. One that this run may write is there
 * already, and has to stay writable.
 */
static bool is_untouched(const Plan *plan, const char *path)
{
    g_autoptr(PathTrace) trace = path_trace("/", path, NULL, NULL);

    for (guint i = 0; i < trace->links->len; i++) {
        g_autofree char *holder = g_path_get_dirname(trace->links->pdata[i]);

        if (!path_below(plan->home, holder))
            return false;
    }
    return !plan_may_be_planted(plan, trace->real);
}

static void grant_install(Plan *plan, const BuiltIn *install)
{
    g_autofree char *base = install_path(plan, install);

    if (!base || !path_type("/", base))
        return;
    if (!*install->parts) {
        tools_grant_path(plan, base, install->reason);
        return;
    }

    g_auto(GStrv) parts = hostpath_glob(base, install->parts);
    for (char **part = parts; *part; part++) {
        if (g_str_equal(install->verb, "hide"))
            plan_add_rule(plan, RULE_HIDE, *part, install->reason);
        else if (g_str_equal(install->verb, "ro") || is_untouched(plan, *part))
            tools_grant_path(plan, *part, install->reason);
    }
}

void tools_grant(Plan *plan)
{
    g_auto(GStrv) entries = searchpath_entries();

    for (size_t i = 0; i < G_N_ELEMENTS(INSTALLS); i++)
        grant_install(plan, &INSTALLS[i]);
    for (size_t i = 0; i < G_N_ELEMENTS(TOOLKITS); i++) {
        const char *named = g_getenv(TOOLKITS[i].variable);
        g_autofree char *prefix = named ? place_of(plan, named) : NULL;

        if (prefix)
            grant_if_toolkit(plan, prefix);
    }
    for (char **entry = entries; *entry; entry++)
        grant_path_entry(plan, *entry);
}

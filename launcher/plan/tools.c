/*
 * Only programs are granted, never the directory that also holds a tool's cache or tokens: those
 * names stay free in the private home. A sandbox may once have had write access to a directory on
 * PATH, so a symlink found there leads to no more than programs either.
 */
#include "launcher/plan/tools.h"

#include <string.h>
#include <sys/stat.h>

#include "launcher/plan/hostpath.h"
#include "launcher/plan/searchpath.h"
#include "launcher/plan/system.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

static const struct {
    const char *path;     /* in the home */
    const char *variable; /* names it instead, or NULL */
    const char *reason;
} INSTALLS[] = {
    {".rustup", "RUSTUP_HOME", "Rust toolchains"},
    {".nvm", "NVM_DIR", "Node versions"},
    {".volta", "VOLTA_HOME", "Node versions"},
    {".local/share/fnm", "FNM_DIR", "Node versions"},
    {".pyenv", "PYENV_ROOT", "Python versions"},
    {".rbenv", "RBENV_ROOT", "Ruby versions"},
    {".sdkman/candidates", NULL, "Java versions"},
    {".asdf", "ASDF_DATA_DIR", "versions installed by asdf"},
    {".tool-versions", NULL, "the versions that asdf picks"},
    {".local/share/mise", "MISE_DATA_DIR", "versions installed by mise"},
    {".terminfo", NULL, "terminal descriptions"},
    {".inputrc", NULL, "line editing"},
};

/* What the programs in PREFIX/bin need of PREFIX. */
static const char *const BESIDE_BIN[] = {"lib",     "lib64", "libexec",
                                         "include", "share", "pyvenv.cfg"};

/* These need all of their PREFIX, and keep nothing of the user's there. */
static const struct {
    const char *mark; /* in PREFIX, but not in a cache such as ~/go/pkg, which people grant */
    const char *variable;
    const char *reason;
} TOOLKITS[] = {
    {"legal/java.base", "JAVA_HOME", "a Java installation"},
    {"api/go1.txt", "GOROOT", "a Go installation"},
};

/* Each names a path that may be anywhere. */
static const char *const PATH_VARIABLES[] = {
    "SSL_CERT_FILE",      "SSL_CERT_DIR",        "CURL_CA_BUNDLE",  "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "HOMEBREW_PREFIX",
};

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

static void grant(Plan *plan, const char *path, const char *reason)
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
            grant(plan, prefix, TOOLKITS[i].reason);
    }
}

static void grant_beside_bin(Plan *plan, const char *bin)
{
    g_autofree char *prefix = g_path_get_dirname(bin);

    if (!is_named(bin, "bin") || strcmp(prefix, plan->home) == 0)
        return;
    grant_if_toolkit(plan, prefix);
    for (size_t i = 0; i < G_N_ELEMENTS(BESIDE_BIN); i++) {
        g_autofree char *path = g_build_filename(prefix, BESIDE_BIN[i], NULL);
        bool is_user_data = g_str_has_suffix(path, "/.local/share");

        if (!is_user_data && !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
            grant(plan, path, "belongs to programs on PATH");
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
    g_autofree char *target = written ? hostpath_in_home(written, plan->home) : NULL;
    g_autofree char *real = target ? tools_resolve(plan, target) : NULL;
    struct stat st;

    if (!real || stat(real, &st) != 0 || !S_ISREG(st.st_mode) || !(st.st_mode & S_IXUSR))
        return;
    g_autofree char *bin = g_path_get_dirname(real);
    g_autofree char *prefix = g_path_get_dirname(bin);
    guint first = plan->rules->len;
    if (is_tool_venv(prefix)) {
        grant(plan, prefix, "linked from PATH");
    } else if (is_named(bin, "bin") && !system_contains(bin)) {
        grant(plan, bin, "linked from PATH");
        grant_beside_bin(plan, bin);
    }
    grant(plan, target, "linked from PATH");
    for (guint i = first; i < plan->rules->len; i++)
        ((Rule *)plan->rules->pdata[i])->inferred = true;
}

static void grant_uv_python(Plan *plan, const char *dir, const char *name)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);

    /* uv's lock and downloads stay private, so that it can add a version inside. */
    if (name[0] != '.')
        grant(plan, path, "a Python of uv's");
}

static void for_each_name(Plan *plan, const char *dir,
                          void (*visit)(Plan *plan, const char *dir, const char *name))
{
    g_autoptr(GDir) listing = dir ? g_dir_open(dir, 0, NULL) : NULL;

    for (const char *name; listing && (name = g_dir_read_name(listing));)
        visit(plan, dir, name);
}

static void grant_path_entry(Plan *plan, const char *entry)
{
    g_autofree char *dir = hostpath_in_home(entry, plan->home);
    g_autofree char *real = dir ? tools_resolve(plan, dir) : NULL;

    if (!real || !(is_named(real, "bin") || is_named(real, strrchr(dir, '/') + 1)))
        return;
    plan_grant(plan, dir, "on PATH");
    grant_beside_bin(plan, real);

    const char *in_home = path_below(dir, plan->home);
    if (strcmp(in_home, ".local/bin") == 0 || strcmp(in_home, "bin") == 0)
        for_each_name(plan, real, grant_link_target);
}

/* NULL when the variable points out of the home. */
static char *installed_at(const Plan *plan, const char *usual, const char *variable)
{
    const char *moved = variable ? g_getenv(variable) : NULL;

    return moved ? hostpath_in_home(moved, plan->home) : g_build_filename(plan->home, usual, NULL);
}

void tools_grant(Plan *plan)
{
    g_auto(GStrv) entries = searchpath_entries();
    g_autofree char *uv = installed_at(plan, ".local/share/uv/python", "UV_PYTHON_INSTALL_DIR");

    for (size_t i = 0; i < G_N_ELEMENTS(INSTALLS); i++) {
        g_autofree char *path = installed_at(plan, INSTALLS[i].path, INSTALLS[i].variable);

        if (path)
            grant(plan, path, INSTALLS[i].reason);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(TOOLKITS); i++) {
        const char *named = g_getenv(TOOLKITS[i].variable);
        g_autofree char *prefix = named ? hostpath_in_home(named, plan->home) : NULL;

        if (prefix)
            grant_if_toolkit(plan, prefix);
    }
    for_each_name(plan, uv, grant_uv_python);
    for (char **entry = entries; *entry; entry++)
        grant_path_entry(plan, *entry);
    for (size_t i = 0; i < G_N_ELEMENTS(PATH_VARIABLES); i++) {
        const char *path = g_getenv(PATH_VARIABLES[i]);

        if (path && path[0] == '/' && (!system_contains(path) || path_below(path, plan->home)))
            grant(plan, path, PATH_VARIABLES[i]);
    }
}

void tools_grant_path(Plan *plan, const char *path, const char *reason)
{
    grant(plan, path, reason);
}

#include "launcher/delegate/worker_rights.h"

#include <fcntl.h>

#include "fs/history/log.h"
#include "launcher/plan/grants.h"
#include "launcher/sandbox/landlock.h"
#include "launcher/sandbox/process.h"
#include "launcher/store/runs.h"
#include "policy/base/open.h"
#include "policy/base/text.h"

static const struct {
    const char *path;
    LandlockGrant grant;
} system_paths[] = {
    {"/usr", LANDLOCK_RUN_TREE},           {"/bin", LANDLOCK_RUN_TREE},
    {"/lib", LANDLOCK_RUN_TREE},           {"/lib64", LANDLOCK_RUN_TREE},
    {"/opt", LANDLOCK_RUN_TREE},           {"/nix/store", LANDLOCK_RUN_TREE},
    {"/gnu/store", LANDLOCK_RUN_TREE},     {"/etc", LANDLOCK_READ_TREE},
    {"/dev/urandom", LANDLOCK_READ_FILES}, {"/dev/null", LANDLOCK_WRITE_FILE},
    {"/dev/tty", LANDLOCK_WRITE_FILE}, /* for git's pager */
};

/* Git and its pager may be anywhere on PATH, with their libraries and helpers beside that. */
static bool grant_programs(const Landlock *landlock, GError **error)
{
    static const char *const beside[] = {".", "../lib", "../libexec", "../etc/gitconfig",
                                         "../share/git-core"};
    g_auto(GStrv) entries = g_strsplit(g_getenv("PATH") ?: "", ":", -1);

    for (size_t i = 0; i < G_N_ELEMENTS(system_paths); i++)
        if (!landlock_grant_path(landlock, system_paths[i].path, system_paths[i].grant, error))
            return false;
    for (char **entry = entries; *entry; entry++)
        for (size_t i = 0; **entry == '/' && i < G_N_ELEMENTS(beside); i++) {
            g_autofree char *path = g_build_filename(*entry, beside[i], NULL);

            if (!landlock_grant_path(landlock, path, LANDLOCK_RUN_TREE, error))
                return false;
        }
    return true;
}

static bool grant_reading(const Landlock *landlock, const Work *work, GError **error)
{
    const Workspace *workspace = work->workspace;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_auto(GStrv) git_files = git_user_files(workspace->paths.home);
    g_autofree char *projects = g_build_filename(workspace->paths.state_dir, "by-project", NULL);
    g_autoptr(GitLayout) git = NULL;

    g_strv_builder_add_many(builder, workspace->project, workspace->dir, projects,
                            workspace->paths.config_dir, work->also_reads, NULL);
    g_strv_builder_addv(builder, (const char **)git_files);
    if (git_layout_find(workspace->project, &git, NULL) && git) {
        g_strv_builder_add(builder, git->common_dir);
        g_strv_builder_addv(builder, (const char **)git->alternates);
    }

    g_auto(GStrv) paths = g_strv_builder_end(builder);
    for (char **path = paths; *path; path++)
        if (!landlock_grant_path(landlock, *path, LANDLOCK_READ_TREE, error))
            return false;
    return true;
}

/* A held file is compared with the host's, wherever a run could hold it. */
static bool grant_held_places(const Landlock *landlock, const Workspace *workspace, GError **error)
{
    g_autoptr(GHashTable) places = runs_have_held(workspace) ? grants_places(workspace) : NULL;
    g_autofree void **paths = places ? g_hash_table_get_keys_as_array(places, NULL) : NULL;

    for (void **path = paths; path && *path; path++)
        if (!landlock_grant_path(landlock, *path, LANDLOCK_READ_TREE, error))
            return false;
    return true;
}

/* Nothing here grants a right: the workspace's record and the runs' grants stay read-only. */
static bool grant_store(const Landlock *landlock, const Work *work, GError **error)
{
    static const char *const locks[] = {"live", "held/lock"};
    static const char *const dirs[] = {"held", LOG_DIR, RUNS_OLD_STEPS};
    g_auto(Fd) store = open(work->workspace->dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

    for (size_t i = 0; i < G_N_ELEMENTS(locks); i++) {
        g_auto(Fd) lock = open_beneath(store, locks[i], O_RDONLY | O_CREAT | O_NONBLOCK, 0600);

        if (lock >= 0 && !landlock_grant(landlock, lock, LANDLOCK_WRITE_FILE, error))
            return false;
    }
    for (size_t i = 0; work->rights != WORK_READS && i < G_N_ELEMENTS(dirs); i++) {
        /* Only an earlier wsfs has the last one. */
        g_auto(Fd) dir = i + 1 < G_N_ELEMENTS(dirs)
                             ? open_made_dir(store, dirs[i], 0700)
                             : open_beneath(store, dirs[i], O_PATH | O_DIRECTORY, 0);

        if (dir >= 0 && !landlock_grant(landlock, dir, LANDLOCK_WRITE_TREE, error))
            return false;
    }
    return true;
}

bool worker_confine(const Work *work, const char *scratch, GError **error)
{
    g_auto(Landlock) landlock = {.ruleset = -1};

    if (!process_drop_privileges(error) || !landlock_begin(&landlock, LANDLOCK_ALL_FILES, error) ||
        !grant_programs(&landlock, error) || !grant_reading(&landlock, work, error) ||
        !grant_held_places(&landlock, work->workspace, error) ||
        !grant_store(&landlock, work, error) || !landlock_grant_sanitizer(&landlock, error))
        return false;
    if (scratch && !landlock_grant_path(&landlock, scratch, LANDLOCK_WRITE_TREE, error))
        return false;
    if (work->also_writes &&
        !landlock_grant_path(&landlock, work->also_writes, LANDLOCK_WRITE_FILES, error))
        return false;
    if (work->plan &&
        !landlock_grant_plan(&landlock, work->plan, work->rights == WORK_CHANGES, error))
        return false;
    return landlock_enforce(&landlock, error) && process_filter(FILTER_WORKER, error);
}

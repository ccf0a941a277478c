#include "launcher/task/transcripts.h"

#include <fcntl.h>
#include <stdio.h>

#include "launcher/delegate/worker_process.h"
#include "launcher/plan/hostpath.h"
#include "launcher/store/subtree.h"
#include "launcher/worker/history/jobs.h"
#include "policy/base/open.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/rules/variable.h"

static const char *const PLACES[] = {
    "${CLAUDE_CONFIG_DIR:-~/.claude}/projects",  "${CLAUDE_CONFIG_DIR:-~/.claude}/plans",
    "${CODEX_HOME:-~/.codex}/sessions",          "${CODEX_HOME:-~/.codex}/archived_sessions",
    "${CODEX_HOME:-~/.codex}/worktrees",         "${COPILOT_HOME:-~/.copilot}/session-state",
    "${GEMINI_CLI_HOME:-~}/.gemini/tmp",         "${PI_CODING_AGENT_DIR:-~/.pi/agent}/sessions",
    "${XDG_DATA_HOME:-~/.local/share}/opencode",
};

typedef struct {
    const char *home;
    bool has_content;
} Probe;

static bool find_content(const char *path, mode_t type, void *data)
{
    Probe *probe = data;
    g_autofree char *whole = g_build_filename(probe->home, path, NULL);
    struct stat st;

    probe->has_content |= S_ISREG(type) && lstat(whole, &st) == 0 && st.st_size > 0;
    return !probe->has_content;
}

/* Moves a path in the private home to `dir`. Mount points leave only empty names behind. */
static bool keep(const Workspace *workspace, const char *inside, const char *dir, GError **error)
{
    g_autofree char *from = g_build_filename(workspace->home, inside, NULL);
    g_autofree char *to = g_build_filename(dir, inside, NULL), *parent = g_path_get_dirname(to);
    g_auto(Fd) found = open_real(from, O_PATH);
    Probe probe = {workspace->home, false};

    if (found >= 0)
        subtree_walk(workspace->home, inside, find_content, &probe, NULL);
    if (!probe.has_content)
        return true;
    if (S_ISDIR(path_type(from, "")))
        chmod(fd_path(found).text, S_IRWXU);
    return store_make_dir(parent, error) &&
           (rename(from, to) == 0 || text_fail_errno(error, "keep %s", from));
}

/* Directories that stay empty go again. */
static bool salvage(const Workspace *workspace, const char *dir, bool force, GError **error)
{
    g_autofree char *saved = g_build_filename(dir, "saved-by-undo", NULL);
    g_autofree char *named = g_path_get_dirname(dir);
    const Work work = {salvage_work, WORK_READS, workspace, .also_writes = saved, .data = &force};
    bool done = store_make_dir(saved, error) && worker_run(&work, NULL, error) == 0;

    if (rmdir(saved) == 0 && rmdir(dir) == 0)
        rmdir(named);
    return done;
}

bool transcripts_keep(const Workspace *workspace, bool force, char **kept, GError **error)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%F-%H%M%S.%f");
    g_autofree char *dir =
        g_strdup_printf("%s/transcripts/%s/%s", workspace->paths.state_dir, workspace->name, time);
    g_autoptr(GPtrArray) names = store_list_dir(workspace->home, NULL);

    if (!salvage(workspace, dir, force, force ? NULL : error) && !force)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(PLACES); i++) {
        g_autofree char *written = variable_expand(PLACES[i], &(char *){NULL});
        g_autofree char *path = hostpath_expand(written, workspace->paths.home, "/");
        const char *inside = path_below(path, workspace->paths.home);

        if (inside && !keep(workspace, inside, dir, error))
            return false;
    }
    /* Tools keep to names with a dot, but for Go. The rest is someone's work, such as ~/report.md.
     */
    for (guint i = 0; names && i < names->len; i++) {
        const char *name = names->pdata[i];

        if (*name != '.' && !g_str_equal(name, "go") && !keep(workspace, name, dir, error))
            return false;
    }
    *kept = g_file_test(dir, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&dir) : NULL;
    return true;
}

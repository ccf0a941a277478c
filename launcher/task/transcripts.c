#include "launcher/task/transcripts.h"

#include <fcntl.h>
#include <stdio.h>

#include "launcher/plan/hostpath.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"
#include "policy/rules/variable.h"

static const char *const PLACES[] = {
    "${CLAUDE_CONFIG_DIR:-~/.claude}/projects",  "${CODEX_HOME:-~/.codex}/sessions",
    "${CODEX_HOME:-~/.codex}/archived_sessions", "${COPILOT_HOME:-~/.copilot}/session-state",
    "${GEMINI_CLI_HOME:-~}/.gemini/tmp",         "${PI_CODING_AGENT_DIR:-~/.pi/agent}/sessions",
    "${XDG_DATA_HOME:-~/.local/share}/opencode",
};

static bool keep_place(const Workspace *workspace, const char *place, const char *dir,
                       GError **error)
{
    g_autofree char *written = variable_expand(place, &(char *){NULL});
    g_autofree char *path = hostpath_expand(written, workspace->paths.home, "/");
    const char *inside = path_below(path, workspace->paths.home);
    g_autofree char *from = g_build_filename(workspace->home, inside, NULL);
    g_autofree char *to = g_build_filename(dir, inside, NULL), *parent = g_path_get_dirname(to);
    g_auto(Fd) found = inside ? open_real(from, O_PATH | O_DIRECTORY) : -1;
    g_autoptr(GPtrArray) names = found < 0 ? NULL : file_list(found, "");

    if (!names || names->len == 0)
        return true;
    return store_make_dir(parent, error) &&
           (rename(from, to) == 0 || text_fail_errno(error, "keep the transcripts in %s", from));
}

bool transcripts_keep(const Workspace *workspace, char **kept, GError **error)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *time = g_date_time_format(now, "%F-%H%M%S.%f");
    g_autofree char *dir =
        g_strdup_printf("%s/transcripts/%s/%s", workspace->paths.state_dir, workspace->name, time);

    for (size_t i = 0; i < G_N_ELEMENTS(PLACES); i++)
        if (!keep_place(workspace, PLACES[i], dir, error))
            return false;
    *kept = g_file_test(dir, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&dir) : NULL;
    return true;
}

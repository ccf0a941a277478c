#include "launcher/worker/history/progress.h"

#include <fcntl.h>
#include <string.h>

#include "launcher/store/git.h"
#include "policy/base/file.h"
#include "policy/base/open.h"

#define HOME_LIMIT 20000U

static bool is_id(const char *value)
{
    return *value && !value[strspn(value, "0123456789abcdef")];
}

/* A branch that is new leads back to the first commit, so it ends where any other begins. */
static void exclude_unchanged(GString *input, const HostGit *git, GHashTable *changed)
{
    g_autofree char *text =
        host_git_text(git,
                      GIT_ARGUMENTS("for-each-ref", "--format=%(objectname) %(refname)",
                                    "refs/heads", "refs/remotes"),
                      NULL);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);

    for (char **line = lines; *line; line++) {
        const char *space = strchr(*line, ' ');

        if (space && !g_hash_table_contains(changed, space + 1))
            g_string_append_printf(input, "^%.*s\n", (int)(space - *line), *line);
    }
}

/* `revisions` has one on each line. `git` may be NULL. */
static GPtrArray *list_commits(const HostGit *git, const char *revisions)
{
    GPtrArray *commits = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GBytes) input = g_bytes_new_static(revisions, strlen(revisions)), output = NULL;

    if (!git ||
        host_git_run(git,
                     GIT_ARGUMENTS("log", "--format=%H %<(200,trunc)%s", "--max-count",
                                   G_STRINGIFY(PROGRESS_COMMIT_LIMIT), "--ignore-missing",
                                   "--stdin"),
                     input, &output, NULL) != 0 ||
        g_bytes_get_size(output) == 0)
        return commits;

    g_auto(GStrv) lines = g_strsplit(g_bytes_get_data(output, NULL), "\n", -1);
    for (char **line = lines; *line; line++)
        if (strchr(*line, ' '))
            g_ptr_array_add(commits, g_strdup(g_strchomp(*line)));
    return commits;
}

GPtrArray *progress_commits_since(const Timeline *timeline, const char *base)
{
    g_autoptr(HostGit) git = host_git_new(timeline->git->top, NULL);
    g_autofree char *revisions = g_strdup_printf("^%s\nHEAD\n", base);

    return list_commits(git, revisions);
}

GPtrArray *progress_commits(const Timeline *timeline, const Playback *playback)
{
    g_autoptr(GHashTable) changed = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GString) input = g_string_new(NULL);
    bool has_tip = false, has_new = false;

    for (guint i = 0; i < playback->refs->len; i++) {
        const RefChain *ref = playback->refs->pdata[i];
        const char *old, *new;

        if (!effect_of_ref(ref, &old, &new))
            continue;
        g_hash_table_add(changed, ref->name);
        if (!g_str_has_prefix(ref->name, "refs/heads/") && !g_str_equal(ref->name, "HEAD"))
            continue;
        if (is_id(old))
            g_string_append_printf(input, "^%s\n", old);
        if (is_id(new))
            g_string_append_printf(input, "%s\n", new);
        has_tip |= is_id(new);
        has_new |= is_id(new) && !is_id(old);
    }

    g_autoptr(HostGit) git =
        has_tip && timeline->git ? host_git_new(timeline->git->top, NULL) : NULL;
    if (git && has_new)
        exclude_unchanged(input, git, changed);
    return list_commits(git, input->str);
}

GPtrArray *progress_in_home(const Workspace *workspace, gint64 since)
{
    GPtrArray *found = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);
    g_auto(Fd) home = open(workspace->home, O_PATH | O_DIRECTORY | O_CLOEXEC);
    guint seen = 0;

    /* Breadth first, so that a large tree hides nothing beside it. */
    g_ptr_array_add(pending, g_strdup(""));
    for (guint next = 0; next < pending->len && seen < HOME_LIMIT; next++) {
        g_auto(Fd) dir = open_beneath(home, pending->pdata[next], O_PATH | O_DIRECTORY, 0);
        g_autoptr(GPtrArray) names = dir < 0 ? NULL : file_list(dir, "");

        for (guint i = 0; names && i < names->len && seen++ < HOME_LIMIT; i++) {
            const char *name = names->pdata[i];
            struct stat st;

            if (*name == '.' || fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
                continue;
            if (S_ISDIR(st.st_mode))
                g_ptr_array_add(pending, g_build_filename(pending->pdata[next], name, NULL));
            else if (S_ISREG(st.st_mode) && st.st_ctime >= since)
                g_ptr_array_add(found, g_build_filename("~", pending->pdata[next], name, NULL));
        }
    }
    g_ptr_array_sort(found, store_compare_names);
    return found;
}

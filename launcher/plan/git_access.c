#include "launcher/plan/git_access.h"

#include <string.h>

#include "launcher/plan/mounts.h"
#include "launcher/store/git.h"
#include "launcher/store/task.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define REMOTES_CONFIG PLAN_OWN_DIR "/gitconfig"

/* They name programs that a request would start on the host. */
static const char *const user_settings[] = {".ssh/config", ".gnupg/gpg.conf",
                                            ".gnupg/gpg-agent.conf"};

static const char *const sandbox_settings[][2] = {
    /*
     * Expiring reflogs locks the HEAD of every worktree, which fails where those are read-only.
     * This holds for any layout: the host may add a worktree at any time.
     */
    {"gc.reflogExpire", "never"},
    {"gc.reflogExpireUnreachable", "never"},
    {"maintenance.reflog-expire.enabled", "false"},
    /* With bitmaps on, git would repack what `.keep` files are there to leave alone. */
    {"repack.packKeptObjects", "false"},
    /* Only the host writes bitmaps, and git fails where it has to set the mode of one. */
    {"repack.writeBitmaps", "false"},
    /* Upkeep in the background would be killed with the run. The host's git does it later. */
    {"maintenance.auto", "false"},
    {"maintenance.autoDetach", "false"},
    {"gc.autoDetach", "false"},
    /* The host's monitor is out of reach, and newer git warns about FUSE at every command. */
    {"core.fsmonitor", "false"},
    /* The other methods rely on sync_file_range(), which reaches no FUSE server. */
    {"core.fsyncMethod", "fsync"},
    /* An object is verified when it is renamed into place. Git would first try a link. */
    {"core.createObject", "rename"},
};

static bool check_read_only(const Plan *plan, const char *name, GError **error)
{
    g_autofree char *path = path_resolve(plan->home, name);

    return !plan_host_is_writable(plan, path) ||
           text_fail(error,
                     "%s is writable: with sign or git-remote, the run could then choose "
                     "programs that start on the host; make it read-only",
                     path);
}

bool git_access_check_settings(const Plan *plan, GError **error)
{
    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb == RULE_NO_GUARD && rule_guard_named(rule->value) == GUARD_GIT_CONFIG)
            return text_fail(error,
                             "%s: no-guard git-config: with sign or git-remote, the run could then "
                             "choose programs that start on the host; leave out one of the rules",
                             rule->origin);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(user_settings); i++)
        if (!check_read_only(plan, user_settings[i], error))
            return false;
    for (char **file = plan->git_files; file && *file; file++)
        if (!check_read_only(plan, *file, error))
            return false;
    return true;
}

/* The first line of git's answer, interned; or NULL. */
static const char *first_line(const HostGit *git, const char *const *arguments)
{
    g_autofree char *text = host_git_text(git, arguments, NULL);

    if (text)
        *strchrnul(text, '\n') = '\0';
    return text && *text ? g_intern_string(text) : NULL;
}

static const char *configured(const HostGit *git, const char *name, const char *key)
{
    g_autofree char *whole = g_strdup_printf("remote.%s.%s", name, key);

    return first_line(git, GIT_ARGUMENTS("config", "--get-all", whole));
}

/* As git tells a path from a URL and from HOST:PATH. */
static const char *local_path(const char *url)
{
    if (g_str_has_prefix(url, "file://"))
        return strchrnul(url + strlen("file://"), '/');
    return url[strcspn(url, ":/")] == ':' ? NULL : url;
}

bool git_access_is_in_reach(const Plan *plan, const char *base, const char *path)
{
    g_autoptr(PathTrace) trace = path_trace(base, path, NULL, NULL);

    for (guint i = 0; i < trace->links->len; i++)
        if (plan_may_be_planted(plan, trace->links->pdata[i]))
            return true;
    return plan_may_be_planted(plan, trace->real);
}

bool git_access_is_writable(const Plan *plan, const char *url)
{
    static const char *const suffixes[] = {"", "/.git", ".git", ".git/.git"}; /* as git tries */
    const char *path = local_path(url);
    g_autofree char *plain = path && path != url ? g_uri_unescape_string(path, NULL) : NULL;
    bool in_home = path && g_str_has_prefix(path, "~/");
    bool found = false;

    for (size_t i = 0; path && i < G_N_ELEMENTS(suffixes); i++) {
        g_autofree char *name = g_strconcat(plain ?: path + in_home, suffixes[i], NULL);
        const char *base = in_home ? plan->home : *path == '/' ? "/" : plan->git->top;

        found |= git_access_is_in_reach(plan, base, name);
    }
    return found;
}

static PlanUrl make_url(const Plan *plan, const char *written, const char *rewritten)
{
    bool is_relative = local_path(rewritten) && !strchr("/~", *local_path(rewritten));
    g_autofree char *absolute = is_relative ? path_resolve(plan->git->top, rewritten) : NULL;

    return (PlanUrl){written, rewritten, absolute ? g_intern_string(absolute) : written};
}

static bool read_remote(const Plan *plan, const HostGit *git, PlanRemote *remote)
{
    const char *name = remote->name;
    const char *url = configured(git, name, "url");
    const char *fetch = first_line(git, GIT_ARGUMENTS("remote", "get-url", name));
    const char *push = first_line(git, GIT_ARGUMENTS("remote", "get-url", "--push", name));

    if (!url || !fetch || !push)
        return false;
    remote->fetch = make_url(plan, url, fetch);
    remote->push = make_url(plan, configured(git, name, "pushurl") ?: url, push);
    return true;
}

/* The rule's value is fetch or push, perhaps with "=REMOTE" and then ":BRANCH". */
static const char *remote_named(const Rule *rule)
{
    const char *equals = strchr(rule->value, '=');

    return equals ? store_intern(g_strndup(equals + 1, strcspn(equals + 1, ":")))
                  : g_intern_string("origin");
}

static void add_remote(Plan *plan, const HostGit *git, const Rule *rule)
{
    PlanRemote remote = {remote_named(rule), .may_push = g_str_has_prefix(rule->value, "push")};
    bool found = read_remote(plan, git, &remote);

    /* The last rule about a remote counts. */
    for (guint i = plan->remotes->len; i-- > 0;)
        if (g_array_index(plan->remotes, PlanRemote, i).name == remote.name)
            g_array_remove_index(plan->remotes, i);
    /* A rule file serves many projects. */
    if (!found && g_str_equal(rule->origin, "option"))
        g_ptr_array_add(plan->warnings,
                        g_strdup_printf("--git-remote %s: the repository has no remote %s",
                                        rule->value, remote.name));
    if (!found || git_access_is_writable(plan, remote.fetch.rewritten) ||
        git_access_is_writable(plan, remote.push.rewritten))
        return;
    g_array_append_val(plan->remotes, remote);
}

static const char *list_branches(const HostGit *git)
{
    g_autofree char *lines = host_git_text(
        git, GIT_ARGUMENTS("for-each-ref", "--format=%(objectname)\t%(refname)", "refs/heads"),
        NULL);

    return store_intern(g_strconcat(lines ?: "", "\n", NULL));
}

static bool is_task_branch(const Workspace *workspace, const char *branch)
{
    g_autoptr(Task) task = NULL;

    return task_read(workspace, &task, NULL) && task && g_str_equal(task->branch, branch);
}

/* The branch that is checked out does not count, since an earlier run could have chosen it. */
bool git_access_may_move(const Plan *plan, const char *remote, const char *branch)
{
    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];
        const char *colon = rule->verb == RULE_GIT_REMOTE ? strchr(rule->value, ':') : NULL;

        if (colon && g_str_equal(remote_named(rule), remote) &&
            g_pattern_match_simple(colon + 1, branch))
            return true;
    }
    return is_task_branch(plan->workspace, branch);
}

bool git_access_plan(Plan *plan, GError **error)
{
    g_autoptr(HostGit) git = NULL;

    plan->remotes = g_array_new(FALSE, FALSE, sizeof(PlanRemote));
    for (guint i = 0; plan->mode != PLAN_SEALED && i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb != RULE_SIGN && (rule->verb != RULE_GIT_REMOTE || !plan->git))
            continue;
        if (!git_access_check_settings(plan, error))
            return false;
        if (rule->verb == RULE_SIGN)
            plan->signs = true;
        else if (git || (git = host_git_new(plan->git->top, error)))
            add_remote(plan, git, rule);
        else
            return false;
    }
    if (git)
        plan->branches = list_branches(git);
    return true;
}

void git_access_want_mounts(const Plan *plan, GPtrArray *wanted)
{
    /* As an alias, git finds the helper whatever a login shell has made of PATH. */
    g_autoptr(GString) text =
        g_string_new("[alias]\n\tremote-wsfs = !" PLAN_BIN_DIR "/" GIT_ACCESS_HELPER "\n"
                     "[protocol \"wsfs\"]\n\tallow = always\n");

    if (plan->signs)
        mounts_add(wanted, MOUNT_SYMLINK, "wsfs", PLAN_BIN_DIR "/" GIT_ACCESS_SIGNER,
                   "has commits and tags signed outside");
    if (plan->remotes->len == 0)
        return;
    for (guint i = 0; i < plan->remotes->len; i++)
        g_string_append_printf(text, "[remote \"%s\"]\n\tvcs = wsfs\n",
                               g_array_index(plan->remotes, PlanRemote, i).name);
    mounts_add(wanted, MOUNT_TEXT, text->str, REMOTES_CONFIG, "the remotes of `git-remote`");
    mounts_add(wanted, MOUNT_SYMLINK, "wsfs", PLAN_BIN_DIR "/" GIT_ACCESS_HELPER,
               "has git fetch and push outside");
}

/* For the repository and its worktrees alone: a submodule or a clone has an origin too. */
static void include_remotes(GStrvBuilder *pairs, const char *common_dir)
{
    g_autoptr(GString) glob = g_string_new(NULL);

    for (const char *c = common_dir; *c; c++)
        g_string_append_printf(glob, "%s%c", strchr("*?[\\", *c) ? "\\" : "",
                               *c == '\n' ? '?' : *c);

    g_autofree char *own = g_strdup_printf("includeIf.gitdir:%s.path", glob->str);
    g_autofree char *linked = g_strdup_printf("includeIf.gitdir:%s/worktrees/*.path", glob->str);
    g_strv_builder_add_many(pairs, own, REMOTES_CONFIG, linked, REMOTES_CONFIG, NULL);
}

GStrv git_access_config(const Plan *plan)
{
    g_autoptr(GStrvBuilder) pairs = g_strv_builder_new();

    for (size_t i = 0; i < G_N_ELEMENTS(sandbox_settings); i++)
        g_strv_builder_add_many(pairs, sandbox_settings[i][0], sandbox_settings[i][1], NULL);
    /* Git takes whatever signature this program gives, so it serves for ssh keys too. */
    if (plan->signs)
        g_strv_builder_add_many(pairs, "gpg.format", "openpgp", "gpg.program",
                                PLAN_BIN_DIR "/" GIT_ACCESS_SIGNER, NULL);
    if (plan->remotes->len > 0) {
        const char *inside = path_below(plan->git->common_dir, plan->workspace->project);
        g_autofree char *at_link = g_build_filename(plan->workspace->link, inside, NULL);

        include_remotes(pairs, plan->git->common_dir);
        if (inside)
            include_remotes(pairs, at_link);
    }
    return g_strv_builder_end(pairs);
}

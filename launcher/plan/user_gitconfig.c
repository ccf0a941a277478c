#include "launcher/plan/user_gitconfig.h"

#include <fnmatch.h>
#include <string.h>

#include "launcher/plan/hostpath.h"
#include "launcher/plan/mounts.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/format/config.h"

#define CONFIG_LIMIT ((size_t)16 * 1024 * 1024)

static bool names_match(char *const *pattern, char *const *names, int flags)
{
    char *const *retry_pattern = NULL;
    char *const *retry_names = NULL;

    while (*names) {
        if (*pattern && strcmp(*pattern, "**") == 0) {
            retry_pattern = ++pattern;
            retry_names = names;
        } else if (*pattern && fnmatch(*pattern, *names, flags) == 0) {
            pattern++;
            names++;
        } else if (retry_pattern) {
            pattern = retry_pattern;
            names = ++retry_names;
        } else {
            return false;
        }
    }
    return !*pattern;
}

/* The pattern as git completes it; `file` is the real path of the config. */
static char *complete_pattern(const Plan *plan, const char *pattern, const char *file)
{
    g_autofree char *dir = g_path_get_dirname(file);
    g_autofree char *whole = g_strconcat(pattern, g_str_has_suffix(pattern, "/") ? "**" : "", NULL);

    if (g_str_has_prefix(whole, "~/") || g_str_has_prefix(whole, "./"))
        return g_build_filename(whole[0] == '~' ? plan->home : dir, whole + 2, NULL);
    if (whole[0] != '/')
        return g_strconcat("**/", whole, NULL);
    return hostpath_in_home(whole, plan->home) ?: g_steal_pointer(&whole);
}

static bool holds_for_real_path(const Plan *plan, const char *condition, const char *file)
{
    bool folds = g_str_has_prefix(condition, "gitdir/i:");

    if (!folds && !g_str_has_prefix(condition, "gitdir:"))
        return false;
    g_autofree char *pattern = complete_pattern(plan, strchr(condition, ':') + 1, file);
    g_auto(GStrv) wanted = g_strsplit(pattern, "/", -1);
    g_auto(GStrv) names = g_strsplit(plan->git->git_dir, "/", -1);
    return names_match(wanted, names, folds ? FNM_CASEFOLD : 0);
}

static void append_escaped(GString *text, const char *raw, const char *special)
{
    for (; *raw; raw++) {
        if (strchr(special, *raw))
            g_string_append_c(text, '\\');
        g_string_append_c(text, *raw);
    }
}

static void append_header(GString *text, const char *condition)
{
    g_string_append(text, "\n[includeIf \"");
    append_escaped(text, condition, "\"\\");
    g_string_append(text, "\"]");
}

static char *link_condition(const Plan *plan)
{
    GString *condition = g_string_new("gitdir:");

    append_escaped(condition, plan->workspace->link, "*?[\\");
    g_string_append_c(condition, '/');
    return g_strdelimit(g_string_free(condition, FALSE), "\n", '?');
}

static bool needs_link_twin(const Plan *plan, const GitSetting *setting, const char *file)
{
    g_autofree char *condition = git_key_subsection(setting->key);

    return plan->git && path_below(plan->git->git_dir, plan->workspace->project) &&
           git_setting_is_include(setting) && condition &&
           holds_for_real_path(plan, condition, file);
}

static void append_link_twin(GString *text, const Plan *plan, const GitSetting *setting,
                             const char *content)
{
    g_autofree char *condition = git_key_subsection(setting->key);
    g_autofree char *at_link = link_condition(plan);

    append_header(text, at_link);
    g_string_append(text, "\n\t");
    g_string_append_len(text, content + setting->start, (gssize)(setting->end - setting->start));
    append_header(text, condition);
}

/* The content to show for `file`, or NULL if it needs no change. */
static char *amend(const Plan *plan, const char *file)
{
    g_autoptr(GBytes) bytes = NULL;
    size_t copied = 0;

    if (file_read_path(file, 0, CONFIG_LIMIT, &bytes) < 0)
        return NULL;

    const char *content = g_bytes_get_data(bytes, NULL);
    g_autoptr(GitConfig) config = git_config_parse(bytes);
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);
        bool is_template = g_str_equal(setting->key, "init.templatedir");

        if (!is_template && !needs_link_twin(plan, setting, file))
            continue;
        g_string_append_len(text, content + copied, (gssize)(setting->end - copied));
        if (is_template)
            g_string_append(text, "\n\ttemplateDir = %(prefix)/share/git-core/templates");
        else
            append_link_twin(text, plan, setting, content);
        copied = setting->end;
    }
    return copied ? g_strconcat(text->str, content + copied, NULL) : NULL;
}

void user_gitconfig_want_mounts(const Plan *plan, GPtrArray *wanted)
{
    for (char **file = plan->git_files; file && *file; file++) {
        g_autofree char *real = path_resolve("/", *file);
        bool is_read_only = policy_see(plan->policy, real, false).access == POLICY_RO;
        g_autofree char *text = is_read_only ? amend(plan, real) : NULL;

        if (text)
            mounts_add(wanted, MOUNT_TEXT, text, real,
                       "git's user settings, fitted to the sandbox");
    }
}

#include "launcher/plan/user_gitconfig.h"

#include <fnmatch.h>
#include <string.h>

#include "launcher/plan/hostpath.h"
#include "launcher/plan/mounts.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/format/config.h"
#include "policy/git/format/pointer.h"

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

/* Whether the condition is about a path, and holds for the real one but perhaps not at the link. */
static bool holds_for_real_path(const Plan *plan, const char *condition, const char *file)
{
    bool of_tree = g_str_has_prefix(condition, "worktree");
    const char *path = of_tree ? plan->git->top : plan->git->git_dir;
    const char *rest = of_tree                                 ? condition + strlen("worktree")
                       : g_str_has_prefix(condition, "gitdir") ? condition + strlen("gitdir")
                                                               : "";
    bool folds = g_str_has_prefix(rest, "/i:");

    if ((!folds && *rest != ':') || !path_below(path, plan->workspace->project))
        return false;
    g_autofree char *pattern = complete_pattern(plan, strchr(condition, ':') + 1, file);
    g_auto(GStrv) wanted = g_strsplit(pattern, "/", -1);
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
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

static bool needs_link_twin(const Plan *plan, const GitSetting *setting, const char *file)
{
    g_autofree char *condition = git_key_subsection(setting->key);

    return plan->git && git_setting_is_include(setting) && condition &&
           holds_for_real_path(plan, condition, file);
}

/* Repeats the include for KIND:LINK followed by `end`. */
static void append_twin(GString *text, const Plan *plan, const char *kind, const char *end,
                        const char *line)
{
    g_autoptr(GString) condition = g_string_new(kind);

    append_escaped(condition, plan->workspace->link, "*?[\\");
    append_header(text, g_strdelimit(g_string_append(condition, end)->str, "\n", '?'));
    g_string_append_printf(text, "\n\t%s", line);
}

static void append_link_twins(GString *text, const Plan *plan, const GitSetting *setting,
                              const char *content)
{
    g_autofree char *condition = git_key_subsection(setting->key);
    g_autofree char *line = g_strndup(content + setting->start, setting->end - setting->start);
    bool of_tree = g_str_has_prefix(condition, "worktree");

    if (of_tree)
        append_twin(text, plan, "worktree:", "", line);
    if (!of_tree || g_str_has_suffix(condition, "/") || g_str_has_suffix(condition, "/**"))
        append_twin(text, plan, of_tree ? "worktree:" : "gitdir:", "/", line);
    append_header(text, condition);
}

/* After each use, the `store` helper writes its file again, and complains if that is read-only. */
static bool stores_in_vain(const Plan *plan, const GitSetting *setting)
{
    g_autofree char *usual = g_build_filename(plan->home, ".git-credentials", NULL);
    g_autofree char *xdg = g_build_filename(plan->home, ".config/git/credentials", NULL);

    if (!git_key_matches(setting->key, "credential.*helper") || !setting->value ||
        strchr(setting->value, '\n'))
        return false;
    if (!g_str_equal(setting->value, "store"))
        return g_str_has_prefix(setting->value, "store --file");
    return policy_see(plan->policy, usual, false).access == POLICY_RO ||
           policy_see(plan->policy, xdg, false).access == POLICY_RO;
}

/* The content to show for `file`, or NULL if it needs no change. */
static char *amend(const Plan *plan, const char *file)
{
    g_autoptr(GBytes) stored = NULL;
    size_t copied = 0;

    if (file_read_path(file, 0, CONFIG_LIMIT, &stored) < 0)
        return NULL;

    g_autoptr(GBytes) bytes =
        policy_shown_content(plan->policy, file, stored) ?: g_bytes_ref(stored);
    g_autoptr(GString) shown = git_text_of(bytes);
    const char *content = shown->str;
    g_autoptr(GitConfig) config = git_config_parse(bytes);
    g_autoptr(GString) text = g_string_new(NULL);
    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);
        bool is_template = g_str_equal(setting->key, "init.templatedir");
        bool is_store = stores_in_vain(plan, setting);

        if (!is_template && !is_store && !needs_link_twin(plan, setting, file))
            continue;
        g_string_append_len(text, content + copied,
                            (gssize)((is_store ? setting->start : setting->end) - copied));
        if (is_template) {
            g_string_append(text, "\n\ttemplateDir = %(prefix)/share/git-core/templates");
        } else if (is_store) {
            append_escaped(g_string_append(text, "helper = \""), setting->value, "\"\\");
            g_string_append(text, " 2>/dev/null\"");
        } else {
            append_link_twins(text, plan, setting, content);
        }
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

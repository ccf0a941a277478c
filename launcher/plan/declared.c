#include "launcher/plan/declared.h"

#include <string.h>

#include "launcher/plan/mounts.h"

#define DECLARED_SCRIPT PLAN_OWN_DIR "/checks.sh"
#define FILES_DIR PLAN_OWN_DIR "/files/"
#define PLAIN G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "/._-+"

/*
 * As $BASH_ENV it is for the agent's own `bash -c`, and not for the scripts that this starts. Where
 * no check can run, as outside the workspace or in the agent's own sandbox, the command runs as it
 * was given.
 */
#define SCRIPT_START                                                                               \
    "if [ \"${BASH_ENV-}\" = " DECLARED_SCRIPT " ]; then\n"                                        \
    "    [ -n \"${BASH_EXECUTION_STRING-}\" ] || return 0\n"                                       \
    "    unset BASH_ENV\n"                                                                         \
    "fi\n"                                                                                         \
    "function wsfs_run_check {\n"                                                                  \
    "    if " PLAN_BIN_DIR "/wsfs check --status true >/dev/null 2>&1 || [ $? != 125 ]; then\n"    \
    "        " PLAN_BIN_DIR "/wsfs check -- \"$@\"\n"                                              \
    "    else\n"                                                                                   \
    "        command \"$@\"\n"                                                                     \
    "    fi\n"                                                                                     \
    "}\n"

static bool is_plain(const char *word, const char *letters)
{
    return *word && !word[strspn(word, letters)];
}

static gboolean same_command(const void *one, const void *other)
{
    return g_strv_equal(one, other);
}

GPtrArray *declared_checks(const Plan *plan)
{
    GPtrArray *checks = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);

    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];
        g_auto(GStrv) words = NULL;

        if (rule->verb == RULE_CHECK && g_shell_parse_argv(rule->value, NULL, &words, NULL) &&
            !g_ptr_array_find_with_equal_func(checks, words, same_command, NULL))
            g_ptr_array_add(checks, g_steal_pointer(&words));
    }
    return checks;
}

char *declared_text(char *const *command)
{
    GString *text = g_string_new(NULL);

    for (char *const *word = command; *word; word++) {
        g_autofree char *quoted = is_plain(*word, PLAIN ":=,@") ? NULL : g_shell_quote(*word);

        g_string_append_printf(text, "%s%s", word == command ? "" : " ", quoted ?: *word);
    }
    return g_string_free(text, FALSE);
}

static void add_function(GString *script, const GPtrArray *checks, const char *name)
{
    g_string_append_printf(script, "function %s {\n    case \"$*\" in\n", name);
    for (guint i = 0; i < checks->len; i++) {
        char **words = checks->pdata[i];
        g_autofree char *arguments = g_strjoinv(" ", words + 1);
        g_autofree char *quoted = g_shell_quote(arguments);

        if (strcmp(words[0], name) == 0)
            g_string_append_printf(script, "    %s) wsfs_run_check %s \"$@\" ;;\n", quoted, name);
    }
    g_string_append_printf(script, "    *) command %s \"$@\" ;;\n    esac\n}\n", name);
}

static char *make_script(const Plan *plan)
{
    g_autoptr(GPtrArray) checks = declared_checks(plan);
    g_autoptr(GHashTable) done = g_hash_table_new(g_str_hash, g_str_equal);
    GString *script = g_string_new(SCRIPT_START);

    for (guint i = 0; i < checks->len; i++) {
        char *name = *(char **)checks->pdata[i];

        if (is_plain(name, PLAIN) && g_hash_table_add(done, name))
            add_function(script, checks, name);
    }
    return g_string_free(script, checks->len == 0);
}

void declared_want_mounts(const Plan *plan, GPtrArray *wanted)
{
    g_autofree char *script = make_script(plan);

    if (script)
        mounts_add(wanted, MOUNT_TEXT, script, DECLARED_SCRIPT, "the declared checks");
    for (guint i = 0; i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb != RULE_FILE)
            continue;
        g_auto(GStrv) parts = g_strsplit(rule->value, " ", 2);
        g_autofree char *path = g_strconcat(FILES_DIR, parts[0], NULL);
        mounts_add(wanted, MOUNT_TEXT, parts[1], path, "a file rule");
    }
}

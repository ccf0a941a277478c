/* Profiles: named rule files, the user's own or those built into the program. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "policy/base/text.h"
#include "policy/profile-texts.h"
#include "policy/rules/rule.h"

static const struct {
    const char *name; /* also the command that selects it */
    const char *text;
} SHIPPED[] = {
    {"claude", PROFILE_CLAUDE},
    {"codex", PROFILE_CODEX},
};

static bool read_profile(const char *name, const char *config_dir, GPtrArray *rules, GError **error)
{
    if (*name == '\0' || *name == '.' || strchr(name, '/'))
        return text_fail(error, "profile %s: not a name; give a rule file with --policy", name);

    g_autofree char *own = g_build_filename(config_dir, "profiles", name, NULL);
    struct stat st;
    /* One that is there but cannot be read must not give way to the shipped one. */
    if (lstat(own, &st) == 0 || (errno != ENOENT && errno != ENOTDIR))
        return rule_file_read(own, rules, error);

    for (size_t i = 0; i < G_N_ELEMENTS(SHIPPED); i++) {
        if (strcmp(name, SHIPPED[i].name) != 0)
            continue;
        g_autofree char *origin = g_strconcat("profile ", name, NULL);
        g_autoptr(GBytes) text = g_bytes_new_static(SHIPPED[i].text, strlen(SHIPPED[i].text));
        return rule_file_parse(origin, text, rules, error);
    }
    return text_fail(error, "profile %s: there is none; use claude or codex, or write %s", name,
                     own);
}

bool rule_profile_read(const char *name, const char *config_dir, GPtrArray *rules, GError **error)
{
    unsigned first = rules->len;

    if (!read_profile(name, config_dir, rules, error))
        return false;
    for (unsigned i = first; i < rules->len; i++)
        ((Rule *)rules->pdata[i])->source = RULE_FROM_PROFILE;
    return true;
}

const char *rule_profile_for_command(const char *command)
{
    g_autofree char *name = g_path_get_basename(command);

    for (size_t i = 0; i < G_N_ELEMENTS(SHIPPED); i++)
        if (strcmp(name, SHIPPED[i].name) == 0)
            return SHIPPED[i].name;
    return NULL;
}

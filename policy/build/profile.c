/* Profiles: named rule files, the user's own or those built into the program. */
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "policy/base/text.h"
#include "policy/profiles/texts.h"
#include "policy/rules/rule.h"

static const struct {
    const char *name; /* also the command that selects it */
    const char *text;
} SHIPPED[] = {PROFILE_TEXTS};

/* A profile that is being read, and the one that included it. */
typedef struct Reading {
    const char *name;
    bool shipped;
    const struct Reading *outer;
} Reading;

#define INCLUDE_DEPTH_LIMIT 16

static const char *shipped_text(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(SHIPPED); i++)
        if (strcmp(name, SHIPPED[i].name) == 0)
            return SHIPPED[i].text;
    return NULL;
}

static bool check_circle(const Reading *reading, GError **error)
{
    unsigned depth = 0;

    for (const Reading *outer = reading->outer; outer; outer = outer->outer, depth++)
        if (outer->shipped == reading->shipped && strcmp(outer->name, reading->name) == 0)
            return text_fail(error, "profile %s: it includes itself", reading->name);
    return depth < INCLUDE_DEPTH_LIMIT ||
           text_fail(error, "profile %s: includes go more than %d deep", reading->name,
                     INCLUDE_DEPTH_LIMIT);
}

static bool read_profile(Reading *reading, const char *config_dir, GPtrArray *rules, GError **error)
{
    const char *name = reading->name;
    const char *text = shipped_text(name);

    if (*name == '\0' || *name == '.' || strchr(name, '/'))
        return text_fail(error, "profile %s: not a name; give a rule file with --policy", name);

    g_autofree char *own = g_build_filename(config_dir, "profiles", name, NULL);
    struct stat st;
    /* One that is there but cannot be read must not give way to the shipped one. */
    bool has_own = lstat(own, &st) == 0 || (errno != ENOENT && errno != ENOTDIR);
    bool is_extended = reading->outer && strcmp(reading->outer->name, name) == 0;

    if (!has_own && !text)
        return text_fail(error, "profile %s: there is none; write %s, or use one of " PROFILE_NAMES,
                         name, own);
    reading->shipped = text && (!has_own || is_extended);
    if (!check_circle(reading, error))
        return false;
    if (!reading->shipped)
        return rule_file_read(own, rules, error);

    g_autofree char *origin = g_strconcat("profile ", name, NULL);
    g_autoptr(GBytes) content = g_bytes_new_static(text, strlen(text));
    return rule_file_parse(origin, content, rules, error);
}

/* `budget` counts down the included rules, which a few short files could multiply. */
static bool include(const Rule *line, const Reading *outer, const char *config_dir,
                    GPtrArray *rules, int *budget, GError **error)
{
    g_autoptr(GPtrArray) own = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    Reading reading = {line->value, false, outer};

    if (!read_profile(&reading, config_dir, own, error)) {
        if (line->origin)
            g_prefix_error(error, "%s: ", line->origin);
        return false;
    }
    if (outer && (*budget -= (int)own->len) < 0)
        return text_fail(error, "%s: includes bring more than %d rules", line->origin,
                         RULE_COUNT_LIMIT);
    for (unsigned i = 0; i < own->len; i++) {
        Rule *rule = g_steal_pointer(&own->pdata[i]);

        rule->source = RULE_FROM_PROFILE;
        g_ptr_array_add(rules, rule);
        if (rule->verb == RULE_INCLUDE &&
            !include(rule, &reading, config_dir, rules, budget, error))
            return false;
    }
    return true;
}

bool rule_profile_read(const char *name, const char *config_dir, GPtrArray *rules, GError **error)
{
    int budget = RULE_COUNT_LIMIT;

    return include(&(Rule){.value = name}, NULL, config_dir, rules, &budget, error);
}

bool rule_follow_includes(GPtrArray *rules, const char *config_dir, GError **error)
{
    gsize count;
    g_autofree void **lines = g_ptr_array_steal(rules, &count);
    const Reading top = {"", false, NULL};
    int budget = RULE_COUNT_LIMIT;
    bool followed = true;

    for (gsize i = 0; i < count; i++) {
        Rule *rule = lines[i];

        g_ptr_array_add(rules, rule);
        /* A profile's own have been followed when it was read. */
        if (followed && rule->verb == RULE_INCLUDE && rule->source == RULE_FROM_USER)
            followed = include(rule, &top, config_dir, rules, &budget, error);
    }
    return followed;
}

const char *rule_profile_for_command(const char *command)
{
    g_autofree char *name = g_path_get_basename(command);

    for (size_t i = 0; i < G_N_ELEMENTS(SHIPPED); i++)
        if (strcmp(name, SHIPPED[i].name) == 0)
            return SHIPPED[i].name;
    return NULL;
}

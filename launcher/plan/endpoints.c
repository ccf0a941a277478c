#include "launcher/plan/endpoints.h"

#include <string.h>

#include "launcher/plan/registries.h"
#include "launcher/plan/seeds.h"
#include "launcher/store/catalog.h"
#include "policy/base/path.h"

/* A comment, or a key and the URL that is its value. */
#define SETTING                                                                                    \
    "^\\s*(?:#|//).*|(?:^(?:export "                                                               \
    ")?|[{,.])\\s*[\"']?(\\w+)[\"']?\\s*[:=]\\s*[\"']?(https?://[^\\s\"'\\\\]+)"
#define SETTINGS_FILE "\\.(jsonc?|toml|env)(#.*)?$"
#define PROXY_VARIABLE "^(https?|all)_proxy="

/* Those of a model's API and of MCP servers. */
static const char *const URL_KEYS[] = {"url",      "httpUrl",          "baseUrl",         "baseURL",
                                       "base_url", "chatgpt_base_url", "openai_base_url", NULL};

static void add_url(Plan *plan, const char *given)
{
    g_autofree char *url = g_strconcat(strstr(given, "://") ? "" : "http://", given, NULL);
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_PARSE_RELAXED, NULL);
    Host target;

    if (!uri || !g_uri_get_host(uri))
        return;

    const char *scheme = g_uri_get_scheme(uri);
    int port = g_uri_get_port(uri);
    if (port <= 0 && g_str_has_prefix(scheme, "socks"))
        port = 1080;
    else if (port <= 0)
        port = g_str_equal(scheme, "https") ? 443 : 80;
    if (host_init(&target, g_uri_get_host(uri), (guint16)port, NULL))
        net_plan_forward(&plan->net, &target, NULL);
}

/* Other variables, such as DATABASE_URL, name just what a run is to be kept from. */
static bool is_agents_url(const Plan *plan, const char *entry)
{
    g_autofree char *name = g_strndup(entry, strcspn(entry, "="));

    for (guint i = 0; g_str_has_suffix(name, "_URL") && i < plan->rules->len; i++) {
        const Rule *rule = plan->rules->pdata[i];

        if (rule->verb == RULE_ENV && rule->source == RULE_FROM_PROFILE &&
            g_pattern_match_simple(rule->value, name))
            return true;
    }
    return false;
}

/* NULL if a run can have written it. */
static char *read_settings(const Plan *plan, const Seed *seed)
{
    g_autofree char *real = path_resolve("/", seed->path);
    g_auto(Fd) fd = seeds_open(plan, seed);

    if (fd < 0 || plan_may_be_planted(plan, real) ||
        catalog_is_in_a_project(&plan->workspace->paths, real))
        return NULL;
    if (!seed->keys)
        return seeds_read(fd);

    g_autoptr(json_object) kept = seeds_read_json(seed, fd);
    return g_strdup(json_object_to_json_string_ext(kept, JSON_C_TO_STRING_NOSLASHESCAPE));
}

static void add_from_file(Plan *plan, const Seed *seed)
{
    g_autofree char *text = read_settings(plan, seed);
    g_autoptr(GMatchInfo) match = NULL;

    if (!text)
        return;

    g_autoptr(GRegex) setting = g_regex_new(SETTING, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    for (g_regex_match(setting, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *key = g_match_info_fetch(match, 1);
        g_autofree char *url = g_match_info_fetch(match, 2);

        if (url && *url && (g_strv_contains(URL_KEYS, key) || is_agents_url(plan, key)))
            add_url(plan, url);
    }
}

/* The files of the agent's settings are those that its profile shows or copies. */
static void add_from_profile(Plan *plan)
{
    static const RuleVerb verbs[] = {RULE_PROGRAMS, RULE_SEED, RULE_HOLD, RULE_RO};
    g_autoptr(GRegex) is_settings = g_regex_new(SETTINGS_FILE, G_REGEX_RAW, 0, NULL);
    g_autoptr(GHashTable) done = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) rules = g_ptr_array_new();

    for (guint i = 0; i < plan->rules->len; i++) {
        Rule *rule = plan->rules->pdata[i];

        if (rule->source == RULE_FROM_PROFILE && strspn(rule->value, "~/") > 0 &&
            g_regex_match(is_settings, rule->value, 0, NULL))
            g_ptr_array_add(rules, rule);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++) {
        g_autoptr(GPtrArray) files = seeds_list(plan, rules, verbs[i]);

        for (guint j = 0; j < files->len; j++)
            if (g_hash_table_add(done, g_strdup(((Seed *)files->pdata[j])->path)))
                add_from_file(plan, files->pdata[j]);
    }
}

void endpoints_plan(Plan *plan)
{
    if (!plan->net.connected)
        return;

    g_autoptr(GRegex) is_proxy =
        g_regex_new(PROXY_VARIABLE, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
    for (char **entry = plan->environment; *entry; entry++)
        if (g_regex_match(is_proxy, *entry, 0, NULL) || is_agents_url(plan, *entry))
            add_url(plan, strchr(*entry, '=') + 1);

    g_auto(GStrv) mirrors = registries_urls(plan);
    for (char **url = mirrors; *url; url++)
        add_url(plan, *url);
    if (plan->profile)
        add_from_profile(plan);
}

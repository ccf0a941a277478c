#include "launcher/plan/registries.h"

#include <string.h>

#include "launcher/plan/hostpath.h"
#include "launcher/plan/seeds.h"
#include "launcher/store/catalog.h"
#include "policy/base/path.h"
#include "policy/rules/variable.h"

/* A key and its value: a list in brackets, or the rest of the line and the indented ones below. */
#define TOML(keys) "^[ \\t]*(" keys ")\\s*=\\s*(\\[[^\\]]*\\]|.*)"
#define INDENTED(keys) "^(" keys ")[ \\t]*[=:].*(\\n[ \\t-].*)*"
#define HEADING "^[ \\t]*\\[.*\\]"
#define XML(tags) "(?s:<(" tags ")[\\s>].*?</\\g{-1}>)"
#define XML_COMMENT "(?s:<!--.*?-->)"

/* What no copy has: comments, and a login in a table that is written on one line. */
#define LOGIN_KEY                                                                                  \
    "\\b(token|username|password|secret-key|credential-provider)\\s*=\\s*(\"[^\"]*\"|'[^']*')"
#define UNWANTED "^[ \\t]*[#;].*|[ \\t]#.*|,\\s*" LOGIN_KEY "|" LOGIN_KEY "\\s*,?"

#define NPM "^[ \\t]*(@[\\w.-]+:)?registry\\s*=.*"
#define PIP HEADING "|" INDENTED("(extra.)?index.url|no.index|find.links|trusted.host")
#define UV_KEYS "(extra-)?index-url|index-strategy|allow-insecure-host|name|url|default|explicit"
#define UV HEADING "|" TOML(UV_KEYS)
#define CARGO_KEYS "index|(local-)?registry|directory|git|replace-with|default|protocol"
#define CARGO                                                                                      \
    HEADING "|" TOML("([\\w.-]+\\.)?(" CARGO_KEYS ")") "|^[\\w-]+\\s*=\\s*\\{.*\\b(" CARGO_KEYS    \
                                                       ")\\s*=.*"
#define OTHER_TABLES(names) "^[ \\t]*\\[(?!" names ").*(\\n(?![ \\t]*\\[).*)*|" UNWANTED
#define CARGO_OTHERS "^[ \\t]*env\\b.*|" OTHER_TABLES("source\\b|registries\\b|registry\\]")
/* The server's line, and the keys that it is nested in. */
#define YARN_SERVER "^( *)\\S+:(?=(\\n\\1 .*)*\\n\\1 +npmRegistryServer)|^ *npmRegistryServer:.*"
/* A script cannot be filtered, so it comes whole, unless it seems to deal with a login. */
#define GRADLE "(?is)\\A(?=.*repositories)(?!.*(passw|token|secret|key|credential|auth)).*"

/* What `drop` matches is taken out of a file. The copy has what `keep` matches of the rest. */
static const struct {
    const char *path;     /* see variable_actual_place(); the last name may have a `*` */
    const char *variable; /* names another file to read in its place, or NULL */
    const char *keep;
    const char *drop;
} FILES[] = {
    {"~/.npmrc", "NPM_CONFIG_USERCONFIG", NPM, UNWANTED},
    {"~/.config/pnpm/rc", NULL, NPM, UNWANTED},
    {"~/.yarnrc", NULL, "^\"?(@[\\w.-]+:)?registry\"?[ \\t].*", UNWANTED},
    {"~/.yarnrc.yml", NULL, YARN_SERVER "|" INDENTED("unsafeHttpWhitelist"), UNWANTED},
    {"~/.bunfig.toml", NULL, HEADING "|^\\S+\\s*=.*https?://.*",
     OTHER_TABLES("install(\\.scopes)?\\]")},
    {"~/.config/pip/pip.conf", "PIP_CONFIG_FILE", PIP, UNWANTED},
    {"~/.pip/pip.conf", NULL, PIP, UNWANTED},
    {"~/.config/uv/uv.toml", "UV_CONFIG_FILE", UV, UNWANTED},
    {"~/.condarc", "CONDARC", INDENTED("(default_|custom_)?channels|channel_alias"), UNWANTED},
    {"~/.config/go/env", "GOENV", "^GO(PROXY|SUMDB|PRIVATE|NOPROXY|NOSUMDB|INSECURE)=.*", UNWANTED},
    {"${CARGO_HOME:-~/.cargo}/config.toml", NULL, CARGO, CARGO_OTHERS},
    {"${CARGO_HOME:-~/.cargo}/config", NULL, CARGO, CARGO_OTHERS},
    {"~/.gemrc", NULL, INDENTED(":?sources"), UNWANTED},
    {"~/.bundle/config", NULL, "^BUNDLE_MIRROR__.*", UNWANTED},
    {"~/.m2/settings.xml", NULL, "</?settings\\b[^>]*>|" XML("mirrors|profiles|activeProfiles"),
     XML_COMMENT "|" XML("properties|servers")},
    {"~/.gradle/init.gradle", NULL, GRADLE, "(?!)"},
    {"~/.gradle/init.gradle.kts", NULL, GRADLE, "(?!)"},
    {"~/.gradle/init.d/*", NULL, GRADLE, "(?!)"},
    {"~/.nuget/NuGet/NuGet.Config", NULL,
     "</?configuration>|" XML("packageSources|packageSourceMapping"), XML_COMMENT},
    /* A run has these as they are. They count for their URLs. */
    {"/etc/npmrc", NULL, NPM, UNWANTED},
    {"/etc/pip.conf", NULL, PIP, UNWANTED},
    {"/etc/uv/uv.toml", NULL, UV, UNWANTED},
};

static GRegex *compile(const char *pattern)
{
    return g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
}

static char *without(const char *text, const char *pattern)
{
    g_autoptr(GRegex) regex = compile(pattern);

    return g_regex_replace_literal(regex, text, -1, 0, "", 0, NULL) ?: g_strdup("");
}

/* Each match, followed by a newline. */
static char *matches(const char *text, const char *pattern)
{
    g_autoptr(GRegex) regex = compile(pattern);
    g_autoptr(GMatchInfo) match = NULL;
    GString *found = g_string_new(NULL);

    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *part = g_match_info_fetch(match, 0);

        g_string_append_printf(found, "%s\n", part);
    }
    return g_string_free(found, FALSE);
}

/*
 * A URL can have a login before its host, in its query, or in its path: as /t/TOKEN for conda, and
 * for hosted registries as a long name that is hexadecimal or no words would spell.
 */
#define BEFORE_HOST "(?<=http://|https://)[^/\\s\"<]*@"
#define IN_QUERY "\\?[\\w.-]+=[^\\s\"'<,|]*"
#define MIXED_CASE "(?=[\\w-]*[a-z])(?=([\\w-]*?[A-Z]){4}|(?=[\\w-]*[A-Z])[\\w-]*\\d)"
#define NO_WORDS "(?!([A-Z][a-z]{2,}+|[a-z]{3,}+|\\d{1,4}+(?![a-z\\d])|[_-])++(?![\\w-]))"
#define HEXADECIMAL "[0-9a-fA-F-]{32,}(?!/_packaging/)" /* that is a project of Azure's */
#define IN_PATH                                                                                    \
    "/t/[\\w-]{16,}|(?<![/<])/(" HEXADECIMAL "|" MIXED_CASE NO_WORDS "[\\w-]{16,})(?![\\w.-])"

static char *without_logins(const char *text)
{
    return without(text, BEFORE_HOST "|" IN_QUERY "|" IN_PATH);
}

static char *read_choice(size_t row, int fd)
{
    g_autofree char *saved = seeds_read(fd);
    g_autofree char *whole = without(saved ?: "", "\\A\xef\xbb\xbf|\\r");
    g_autofree char *rest = without(whole, FILES[row].drop);
    g_autofree char *kept = matches(rest, FILES[row].keep);

    return strpbrk(kept, ":=") ? without_logins(kept) : NULL;
}

/* The file that the tool reads on the host. */
static char *host_file(const Plan *plan, size_t row, const char *place)
{
    const char *named = FILES[row].variable ? g_getenv(FILES[row].variable) : NULL;

    return hostpath_expand(named && *named == '/' ? named : place, plan->home, "/");
}

static void add_files(const Plan *plan, size_t row, GPtrArray *seeds)
{
    g_autofree char *place = variable_actual_place(FILES[row].path);
    g_autofree char *source = host_file(plan, row, place);
    bool is_one = !strchr(FILES[row].path, '*');
    guint first = seeds->len;

    if (is_one && access(source, R_OK) < 0)
        return;

    /* A CARGO_HOME outside the home does not pass, so inside cargo looks at the usual place. */
    g_autofree char *in_home = hostpath_in_home(place, plan->home);
    g_autofree char *usual = variable_usual_place(FILES[row].path);
    seeds_add(plan, seeds, NULL, *FILES[row].path == '$' && !in_home ? usual : place);
    for (guint i = seeds->len; i-- > first;) {
        Seed *seed = seeds->pdata[i];

        if (is_one) {
            g_free(seed->written);
            seed->written = g_strdup(source);
        }
        g_auto(Fd) fd = seeds_open(plan, seed);
        seed->text = fd >= 0 ? read_choice(row, fd) : NULL;
        if (!seed->text)
            g_ptr_array_remove_index(seeds, i);
    }
}

GStrv registries_find(Plan *plan)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    bool has_home = plan->mode == PLAN_RUN || plan->mode == PLAN_EXPLAIN;

    plan->registries = seeds_new();
    for (size_t row = 0; has_home && row < G_N_ELEMENTS(FILES); row++)
        add_files(plan, row, plan->registries);
    for (guint i = 0; i < plan->registries->len; i++)
        g_strv_builder_add(paths, ((const Seed *)plan->registries->pdata[i])->path);
    return g_strv_builder_end(paths);
}

GStrv registries_variables(const Plan *plan)
{
    g_autoptr(GStrvBuilder) entries = g_strv_builder_new();

    for (char **entry = plan->variables; plan->mode != PLAN_SEALED && *entry; entry++) {
        if (!g_str_equal(variable_kind(*entry), "registry"))
            continue;
        g_autofree char *plain = without_logins(*entry);
        g_strv_builder_add(entries, plain);
    }
    return g_strv_builder_end(entries);
}

GStrv registries_urls(const Plan *plan)
{
    const GPtrArray *seeds = plan->registries;
    g_auto(GStrv) variables = registries_variables(plan);
    g_autoptr(GString) text = g_string_new(NULL);

    for (char **entry = variables; *entry; entry++)
        g_string_append_printf(text, "%s\n", *entry);
    for (guint i = 0; i < seeds->len; i++) {
        const Seed *seed = seeds->pdata[i];
        g_autofree char *real = path_resolve("/", seed->written);

        if (!plan_may_be_planted(plan, real) &&
            !catalog_is_in_a_project(&plan->workspace->paths, real))
            g_string_append(text, seed->text);
    }

    /* Not the names of XML's schemas. */
    g_autofree char *urls =
        text->len ? matches(text->str, "<settings[^>]*>(*SKIP)(?!)|https?://[^\\s\"'<>,|)]+")
                  : g_strdup("");
    return g_strsplit(g_strchomp(urls), "\n", -1);
}

#include "policy/git/format/secrets.h"

#include <string.h>

#include "policy/git/format/config_edit.h"

/* Forges take a token in place of the user's name. None of theirs is shorter than this. */
#define SHORTEST_TOKEN 20

/* Many tools keep settings in git's config, so a key goes by the end of its name. */
static const char *const secret_names[] = {
    "extraheader", "pass",   "password", "passwd",    "passphrase", "token",
    "secret",      "apikey", "api-key",  "accesskey", "secretkey",
};

/* The length of the login and its "@" at the start of `authority`, or 0 if there is no secret. */
static size_t secret_length(const char *authority, bool is_ssh)
{
    const char *at = memrchr(authority, '@', strcspn(authority, "/\" \t\r\n"));
    size_t length = at ? (size_t)(at - authority) : 0;
    bool is_secret = memchr(authority, ':', length) || (!is_ssh && length >= SHORTEST_TOKEN);

    return is_secret ? length + 1 : 0;
}

char *git_text_without_logins(const char *text)
{
    GString *kept = g_string_new(NULL);

    for (const char *mark; (mark = strstr(text, "://"));) {
        const char *authority = mark + strlen("://");
        bool is_ssh = mark - text >= 3 && g_str_has_prefix(mark - 3, "ssh");

        g_string_append_len(kept, text, authority - text);
        text = authority + secret_length(authority, is_ssh);
    }
    return g_string_free(g_string_append(kept, text), FALSE);
}

static bool is_secret(const GitSetting *setting)
{
    const char *name = strrchr(setting->key, '.') + 1;
    const char *value = setting->value ?: "";

    /* A helper written in the shell may echo the password, or a variable that has it. */
    if (git_key_matches(setting->key, "credential.*helper")) {
        const char *password = strstr(value, "password=");

        password = password ? password + strlen("password=") : "$";
        return !strchr("$`%", password[strspn(password, "\"'")]);
    }
    /* A proxy needs no scheme. */
    if (g_str_equal(name, "proxy"))
        return strchr(value, '@') && !strstr(value, "://");
    for (size_t i = 0; i < G_N_ELEMENTS(secret_names); i++)
        if (g_str_has_suffix(name, secret_names[i]))
            return *value && !g_str_equal(name, "askpass");
    return false;
}

char *git_config_without_secrets(const char *text)
{
    g_autoptr(GitConfig) config = git_config_parse_text(text);
    g_autoptr(GString) kept = g_string_new(NULL);
    size_t copied = 0;

    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);

        if (!is_secret(setting))
            continue;
        g_string_append_len(kept, text + copied, (gssize)(setting->start - copied));
        copied = setting->end;
    }
    return git_text_without_logins(g_string_append(kept, text + copied)->str);
}

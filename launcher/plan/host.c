#include "launcher/plan/host.h"

#include <arpa/inet.h>
#include <string.h>

#include "policy/base/text.h"

#define LABEL_LIMIT 63
#define DIGITS "0123456789"

bool host_parse_port(const char *text, guint16 *port, GError **error)
{
    guint64 number = 0;

    if (!g_ascii_string_to_unsigned(text, 10, 1, G_MAXUINT16, &number, NULL))
        return text_fail(error, "the port is not a number from 1 to 65535");
    *port = (guint16)number;
    return true;
}

static bool init_address(Host *host, const char *text)
{
    struct in_addr v4;
    struct in6_addr v6;

    if (inet_pton(AF_INET, text, &v4) == 1)
        inet_ntop(AF_INET, &v4, host->name, sizeof host->name);
    else if (inet_pton(AF_INET6, text, &v6) != 1)
        return false;
    else if (IN6_IS_ADDR_V4MAPPED(&v6))
        inet_ntop(AF_INET, &v6.s6_addr[12], host->name, sizeof host->name);
    else
        inet_ntop(AF_INET6, &v6, host->name, sizeof host->name);
    host->is_address = true;
    return true;
}

static bool consists_of(const char *text, const char *characters)
{
    return text[strspn(text, characters)] == '\0';
}

static bool check_labels(const char *name, GError **error)
{
    const char *label = name;

    for (;;) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz-_" DIGITS);

        if (length == 0 || length > LABEL_LIMIT || (label[length] && label[length] != '.'))
            return text_fail(error, "not a host name or an address");
        if (!label[length])
            break;
        label += length + 1;
    }

    /* Resolvers take 127.1, 0177.0.0.1 and 0x7f000001 for addresses, and not all in one way. */
    if (consists_of(label, DIGITS) ||
        (g_str_has_prefix(label, "0x") && consists_of(label + 2, DIGITS "abcdef")))
        return text_fail(error, "write an IPv4 address as four decimal numbers from 0 to 255");
    return true;
}

bool host_init(Host *host, const char *name, guint16 port, GError **error)
{
    size_t length = strlen(name);

    *host = (Host){.port = port};
    if (init_address(host, name))
        return true;
    if (length > 0 && name[length - 1] == '.')
        length--;
    if (length > HOST_NAME_LIMIT)
        return text_fail(error, "a host name has at most %d characters", HOST_NAME_LIMIT);
    for (size_t i = 0; i < length; i++)
        host->name[i] = g_ascii_tolower(name[i]);
    return check_labels(host->name, error);
}

/* Returns the text before the port, without brackets. */
static char *split_port(const char *text, guint16 *port, GError **error)
{
    bool bracketed = text[0] == '[';
    const char *start = text + bracketed;
    const char *end = strchrnul(start, bracketed ? ']' : ':');
    const char *rest = *end == ']' ? end + 1 : end;
    g_autofree char *name = g_strndup(start, end - start);

    if (bracketed && (*end != ']' || !strchr(name, ':') || (*rest && *rest != ':'))) {
        text_fail(error, "write an IPv6 address as [ADDRESS] or [ADDRESS]:PORT");
        return NULL;
    }
    if (*rest && !host_parse_port(rest + 1, port, error))
        return NULL;
    return g_steal_pointer(&name);
}

bool host_parse(const char *text, Host *host, GError **error)
{
    guint16 port = 0;
    g_autofree char *name = split_port(text, &port, error);

    return name && host_init(host, name, port, error);
}

char *host_text(const Host *host)
{
    GString *text = g_string_new(host->name);

    if (strchr(host->name, ':'))
        g_string_append_c(g_string_prepend_c(text, '['), ']');
    if (host->port)
        g_string_append_printf(text, ":%u", host->port);
    return g_string_free(text, FALSE);
}

static bool is_below(const Host *host, const char *domain)
{
    size_t length = strlen(host->name);
    size_t tail = strlen(domain);

    return !host->is_address && length > tail && host->name[length - tail - 1] == '.' &&
           g_str_has_suffix(host->name, domain);
}

bool host_is_localhost(const Host *host)
{
    return g_str_equal(host->name, "localhost") || is_below(host, "localhost");
}

bool host_is_loopback(const Host *host)
{
    return host_is_localhost(host) || g_str_equal(host->name, "127.0.0.1") ||
           g_str_equal(host->name, "::1");
}

bool host_pattern_parse(const char *text, HostPattern *pattern, GError **error)
{
    *pattern = (HostPattern){.wildcard = g_str_has_prefix(text, "*.")};
    if (init_address(&pattern->host, text))
        return true;

    const char *rest = pattern->wildcard ? text + 2 : text;
    if (strchr(rest, '/'))
        return text_fail(error, "expected HOST or HOST:PORT, not a URL or a network");
    if (strchr(rest, '*'))
        return text_fail(error, "a wildcard is a whole first label, as in *.example.org");

    guint16 port = 0;
    g_autofree char *name = split_port(rest, &port, error);
    if (!name)
        return false;

    bool unicode = !g_str_is_ascii(name) && g_utf8_validate(name, -1, NULL);
    g_autofree char *ascii = unicode ? g_hostname_to_ascii(name) : NULL;
    if (!host_init(&pattern->host, ascii ? ascii : name, port, error))
        return false;
    if (pattern->wildcard && pattern->host.is_address)
        return text_fail(error, "an address takes no wildcard");
    return true;
}

static bool is_web_port(guint16 port)
{
    return port == 80 || port == 443;
}

static bool matches(const HostPattern *pattern, const Host *host)
{
    if (pattern->host.port ? pattern->host.port != host->port : !is_web_port(host->port))
        return false;
    if (pattern->wildcard)
        return is_below(host, pattern->host.name);
    return g_str_equal(host->name, pattern->host.name);
}

bool host_is_listed(const GArray *patterns, const Host *host)
{
    for (guint i = 0; i < patterns->len; i++) {
        if (matches(&g_array_index(patterns, HostPattern, i), host))
            return true;
    }
    return false;
}

char *host_option(const char *option, const Host *host)
{
    /* To a shell, brackets are a glob. */
    g_autofree char *text = host_text(host);
    const char *quote = text[0] == '[' ? "'" : "";

    return g_strconcat(option, " ", quote, text, quote, NULL);
}

char *host_remedy(const Host *host)
{
    Host shortest = *host;

    if (is_web_port(host->port))
        shortest.port = 0;
    return host_option("--allow-host", &shortest);
}

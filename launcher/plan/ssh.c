#include "launcher/plan/ssh.h"

#include <string.h>

#include "launcher/plan/hostpath.h"
#include "launcher/plan/mounts.h"
#include "launcher/plan/tools.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define FILE_LIMIT ((size_t)16 * 1024 * 1024)
#define SYSTEM_CONFIG "/etc/ssh/ssh_config"

static const char REASON[] = "public files of ssh's";

/* From ~/.ssh. */
#define PUBLIC_FILES "{known_hosts,known_hosts2,allowed_signers,*.pub}"

typedef struct {
    Plan *plan;
    bool with_agents; /* those that the config names */
} Search;

/* The content of a file that holds no private key, whatever it is called; else NULL. */
static char *read_public(const char *path)
{
    g_autoptr(GBytes) content = NULL;

    if (file_read_path(path, 0, FILE_LIMIT, &content) < 0)
        return NULL;

    const char *text = g_bytes_get_data(content, NULL);
    if (strlen(text) != g_bytes_get_size(content) || strstr(text, "PRIVATE KEY--") ||
        strstr(text, "PRIVATE KEY --") || strstr(text, "PuTTY-User-Key-File"))
        return NULL;
    return g_strdup(text);
}

/* As ssh reads a path: absolute, or from the home. One with another token than %d matches no file.
 */
static char *expand(const char *value)
{
    static const char *const homes[] = {"~", "%d", "${HOME}"};

    for (size_t i = 0; i < G_N_ELEMENTS(homes); i++)
        if (path_below(value, homes[i]))
            return g_strdup(path_below(value, homes[i]));
    return value[0] == '/' ? g_strdup(value) : g_build_filename(".ssh", value, NULL);
}

/* A grant of a directory above ~/.ssh leaves that hidden. */
static bool is_writable(const Plan *plan, const char *real)
{
    g_autofree char *store = path_resolve(plan->home, ".ssh");

    for (char **dir = plan->writable; *dir; dir++)
        if (path_below(real, *dir) && (path_below(*dir, store) || !path_below(real, store)))
            return true;
    return false;
}

/* Returns the content of the files that it grants for the first time. */
static char *grant_matches(const Search *search, const char *value, const char *suffix)
{
    g_autofree char *named = expand(value);
    g_autofree char *pattern = g_strconcat(named, suffix, NULL);
    g_auto(GStrv) paths = hostpath_glob(named[0] == '/' ? "/" : search->plan->home, pattern);
    GString *all = g_string_new(NULL);

    for (char **path = paths; *path; path++) {
        g_autofree char *real = tools_resolve(search->plan, *path);

        /* What a run can write must not choose the files that the next one sees. */
        g_autofree char *text = real && !is_writable(search->plan, real) ? read_public(real) : NULL;
        if (!text)
            continue;
        plan_grant(search->plan, *path, REASON);
        g_string_append_printf(all, "%s\n", text);
    }
    return g_string_free(all, FALSE);
}

static void grant_agent(const Search *search, const char *value)
{
    g_autofree char *named = expand(value);
    g_autofree char *path = hostpath_expand(named, search->plan->home, search->plan->home);

    if (g_file_test(path, G_FILE_TEST_EXISTS))
        plan_add_rule(search->plan, RULE_SOCKET, path, "an ssh-agent");
}

/* Appends what the line includes to `pending`. */
static void read_line(const Search *search, const char *line, GString *pending)
{
    size_t length = strcspn(line, " \t=");
    g_autofree char *keyword = g_ascii_strdown(line, (gssize)length);
    g_auto(GStrv) values = NULL;

    if (!g_shell_parse_argv(line + length + strspn(line + length, " \t="), NULL, &values, NULL))
        return;
    for (char **value = values; *value; value++) {
        if (g_str_equal(keyword, "include")) {
            g_autofree char *text = grant_matches(search, *value, "");
            g_string_append(pending, text);
        } else if (g_str_equal(keyword, "identityfile")) {
            g_free(grant_matches(search, *value, "{.pub,-cert.pub}"));
        } else if (g_str_equal(keyword, "userknownhostsfile") ||
                   g_str_equal(keyword, "certificatefile")) {
            g_free(grant_matches(search, *value, ""));
        } else if (g_str_equal(keyword, "identityagent") && search->with_agents) {
            grant_agent(search, *value);
        }
    }
}

static void grant_files(Plan *plan, bool with_agents)
{
    const Search search = {.plan = plan, .with_agents = with_agents};
    g_autoptr(GString) pending = g_string_new("Include config");

    while (pending->len > 0) {
        g_auto(GStrv) lines = g_strsplit(pending->str, "\n", -1);

        g_string_truncate(pending, 0);
        for (char **line = lines; *line; line++)
            read_line(&search, g_strstrip(*line), pending);
    }
    g_free(grant_matches(&search, PUBLIC_FILES, ""));
}

static bool names_socket(const Plan *plan, const Rule *rule, const char *socket)
{
    if (rule->verb != RULE_SOCKET || !socket)
        return false;

    g_autofree char *written = hostpath_expand(rule->value, plan->home, plan->caller_dir);
    g_autofree char *named = path_resolve("/", written);
    g_autofree char *real = path_resolve("/", socket);
    return strcmp(named, real) == 0;
}

void ssh_grant(Plan *plan, const GPtrArray *written)
{
    const char *variable = g_getenv("SSH_AUTH_SOCK");
    const char *agent = variable && variable[0] == '/' ? variable : NULL;
    bool asked = false;
    bool has_socket = false;

    for (guint i = 0; i < written->len; i++) {
        asked |= ((const Rule *)written->pdata[i])->verb == RULE_SSH;
        has_socket |= names_socket(plan, written->pdata[i], agent);
    }
    if (plan->mode == PLAN_SEALED || (!asked && !has_socket))
        return;

    guint first = plan->rules->len;
    if (asked && agent && g_file_test(agent, G_FILE_TEST_EXISTS)) {
        plan_add_rule(plan, RULE_SOCKET, agent, "an ssh-agent");
        plan_add_rule(plan, RULE_ENV, "SSH_AUTH_SOCK", "an ssh-agent");
    }
    grant_files(plan, asked);
    for (guint i = first; i < plan->rules->len; i++)
        has_socket |= ((const Rule *)plan->rules->pdata[i])->verb == RULE_SOCKET;
    if (!has_socket)
        g_ptr_array_add(plan->warnings,
                        g_strdup("ssh: $SSH_AUTH_SOCK names no agent, so there is no key inside; "
                                 "start ssh-agent and run ssh-add"));
}

static bool is_granted_here(const Plan *plan, const char *real)
{
    PolicySight sight = policy_see(plan->policy, real, false);

    return sight.access == POLICY_RO && sight.rule->reason == REASON;
}

static void want_amended(GPtrArray *wanted, const char *real, const char *before, const char *after)
{
    g_autofree char *text = read_public(real);
    g_autofree char *amended = text ? g_strconcat(before, text, after, NULL) : NULL;

    if (amended)
        mounts_add(wanted, MOUNT_TEXT, amended, real, "ssh's settings, fitted to the sandbox");
}

static void append_proxy(GString *text, const NetPlan *net)
{
    g_autofree char *direct = net_plan_unproxied(net, ",!");

    g_string_append_printf(
        text, "Match host *%s%s\n\tProxyCommand " PLAN_BIN_DIR "/wsfs connect %%h %%p\n",
        *direct ? ",!" : "", direct);
}

/* Ssh takes the first value that it finds, so the end of the system's file holds defaults. */
void ssh_want_mounts(const Plan *plan, GPtrArray *wanted)
{
    g_autofree char *config = path_resolve(plan->home, ".ssh/config");
    g_autofree char *known = path_resolve(plan->home, ".ssh/known_hosts");
    g_autoptr(GString) defaults = g_string_new(NULL);

    /* The directory for it is not there, and a connection must not be shared with another run. */
    if (is_granted_here(plan, config))
        want_amended(wanted, config, "ControlPath none\n", "");

    /* New hosts are written to the first file. */
    if (is_granted_here(plan, known))
        g_string_append(defaults, "Match all\n\tUserKnownHostsFile ~/.ssh/known_hosts.wsfs "
                                  "~/.ssh/known_hosts ~/.ssh/known_hosts2\n");
    if (plan->net.proxy_port && plan->mode != PLAN_SEALED) /* a check has no wsfs inside */
        append_proxy(defaults, &plan->net);
    if (defaults->len == 0)
        return;

    g_autofree char *system = path_resolve("/", SYSTEM_CONFIG);
    if (policy_see(plan->policy, system, false).rule->verb != RULE_HIDE)
        want_amended(wanted, system, "", g_string_prepend_c(defaults, '\n')->str);
}

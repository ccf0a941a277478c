#include "launcher/broker/remote.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "launcher/broker/errand.h"
#include "launcher/plan/git_access.h"
#include "launcher/session/marks.h"
#include "policy/base/file.h"
#include "policy/base/text.h"
#include "policy/git/format/refs.h"

#define INPUT_LIMIT ((size_t)16 * 1024 * 1024)

/* The first line of the workspace's file `branches`. Each other is a branch, a space and a URL. */
#define MADE_FORMAT "wsfs branches 1\n"

#define ID "(?:[0-9a-f]{40}|[0-9a-f]{64})"
/* No character that has a meaning in a refspec. Git checks the rest. */
#define REF "refs/[^\\x00-\\x20\\x7f~^:?*[\\\\]+"

typedef struct {
    const Asker *asker;
    const char *name;
    const PlanUrl *url;
    HostGit *git;
    char *const *rest; /* the words after the URL */
} Transport;

static void transport_clear(Transport *transport)
{
    g_clear_pointer(&transport->git, host_git_free);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Transport, transport_clear)

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW | G_REGEX_DOLLAR_ENDONLY, 0);
}

static int malformed(const Request *request, GError **error)
{
    text_fail(error, "%s: the request is malformed", request->words[0]);
    return -1;
}

static bool begin(Transport *transport, const Asker *asker, const Request *request, bool pushes,
                  GError **error)
{
    const GArray *remotes = asker->plan->remotes;
    const char *op = pushes ? "push" : "fetch";
    const PlanRemote *remote = NULL;
    char **words = request->words;

    if (g_strv_length(words) < 3) {
        malformed(request, error);
        return false;
    }
    for (guint i = 0; i < remotes->len; i++)
        if (g_str_equal(g_array_index(remotes, PlanRemote, i).name, words[1]))
            remote = &g_array_index(remotes, PlanRemote, i);

    const PlanUrl *url = !remote ? NULL : pushes ? &remote->push : &remote->fetch;
    g_autofree char *mark = url ? marks_find_url(asker->plan, words[1], url->written) : NULL;
    g_autofree char *why = NULL;
    if (!url || (pushes && !remote->may_push)) {
        why = g_strdup_printf("this run was started without --git-remote %s=%.80s", op, words[1]);
    } else if (!g_str_equal(words[2], url->written) && !g_str_equal(words[2], url->rewritten)) {
        why = g_strdup("only the first URL that the host had for it at the start is reached");
    } else if (mark) {
        why = g_strconcat("its URL was set during a run; if you trust that, on the host: rm ", mark,
                          NULL);
    } else if (git_access_is_writable(asker->plan, url->rewritten)) {
        why = g_strdup("the run can now write it, hooks and all; start the run again");
    } else {
        *transport = (Transport){asker, remote->name, url, errand_begin(asker, error), words + 3};
        return transport->git != NULL;
    }
    errand_log_refusal(asker, op, words[1], RULE_GIT_REMOTE, why);
    text_fail(error, "%s %.80s: %s", op, words[1], why);
    return false;
}

/* `ls-remote` knows no pushInsteadOf, so it gets the URL that a push would end up with. */
static int list(const Transport *transport, bool for_push, GBytes **listing, GError **error)
{
    const PlanUrl *url = transport->url;
    const char *address = for_push && url->given == url->written ? url->rewritten : url->given;

    return errand_run(transport->asker, transport->git,
                      GIT_ARGUMENTS("ls-remote", "--symref", "--", address), NULL, listing, error);
}

int remote_answer_list(const Asker *asker, const Request *request, GError **error)
{
    bool for_push = g_strv_length(request->words) > 3 && g_str_equal(request->words[3], "push");
    g_auto(Transport) transport = {0};
    g_autoptr(GBytes) listing = NULL;
    int status = begin(&transport, asker, request, for_push, error)
                     ? list(&transport, for_push, &listing, error)
                     : -1;

    if (status == 0)
        file_send(STDOUT_FILENO, g_bytes_get_data(listing, NULL), g_bytes_get_size(listing));
    return status;
}

static bool are_ids(GBytes *input)
{
    size_t size;
    const char *text = g_bytes_get_data(input, &size);
    size_t digits = size > 0 ? strcspn(text, "\n") : 0;

    if (digits != 2 * (size_t)GIT_HASH_SHA1 && digits != 2 * (size_t)GIT_HASH_SHA256)
        return false;
    for (size_t at = 0; at < size; at += digits + 1)
        if (!git_starts_with_id(text + at, digits) || text[at + digits] != '\n')
            return false;
    return true;
}

/* Git inside then moves the refs, through the view and under its guards. */
int remote_answer_fetch(const Asker *asker, const Request *request, GError **error)
{
    g_auto(Transport) transport = {0};
    g_autoptr(GBytes) output = NULL;
    g_autoptr(GBytes) ids =
        begin(&transport, asker, request, false, error) ? errand_read(INPUT_LIMIT, error) : NULL;

    if (!ids)
        return -1;

    const char *depth = *transport.rest;
    if (!are_ids(ids) || (depth && !matches("^--(depth|deepen)=[0-9]{1,10}$", depth)))
        return malformed(request, error);
    return errand_run(asker, transport.git,
                      GIT_ARGUMENTS("fetch", depth ?: "--quiet", "--quiet", "--stdin", "--no-tags",
                                    "--no-prune", "--no-write-fetch-head", "--no-auto-gc",
                                    "--no-write-commit-graph", "--no-recurse-submodules", "--",
                                    transport.url->given),
                      ids, &output, error);
}

/* Pushing. */

static char *made_path(const Transport *transport)
{
    return g_build_filename(transport->asker->plan->workspace->dir, "branches", NULL);
}

/* The last line about a branch counts. It starts with "+" if the workspace made it, else "-". */
static bool was_made(const Transport *transport, const char *ref)
{
    g_autofree char *path = made_path(transport);
    g_autofree char *line = g_strdup_printf("%s %s", ref, transport->url->rewritten);
    g_autoptr(GBytes) content = NULL;
    bool made = false;

    if (file_read_path(path, 0, INPUT_LIMIT, &content) < 0 || g_bytes_get_size(content) == 0 ||
        !g_str_has_prefix(g_bytes_get_data(content, NULL), MADE_FORMAT))
        return false;

    g_auto(GStrv) lines = g_strsplit(g_bytes_get_data(content, NULL), "\n", -1);
    for (char **at = lines; *at; at++)
        if (**at && g_str_equal(*at + 1, line))
            made = **at == '+';
    return made;
}

static bool note_made(const Transport *transport, const char *ref, bool made, GError **error)
{
    g_autofree char *path = made_path(transport);
    g_auto(Fd) file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    g_autofree char *line =
        g_strdup_printf("%s%c%s %s\n", lseek(file, 0, SEEK_END) ? "" : MADE_FORMAT,
                        made ? '+' : '-', ref, transport->url->rewritten);

    return (file >= 0 && file_send(file, line, strlen(line)) >= 0) ||
           text_fail_errno(error, "write %s", path);
}

/* What the remote has: from each ref's name to its id, or to "ref: NAME". */
static GHashTable *parse_listing(GBytes *listing)
{
    GHashTable *refs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_auto(GStrv) lines = g_strsplit(g_bytes_get_data(listing, NULL) ?: "", "\n", -1);

    for (char **line = lines; *line; line++) {
        const char *tab = strchr(*line, '\t');

        if (tab && !g_hash_table_contains(refs, tab + 1))
            g_hash_table_insert(refs, g_strdup(tab + 1), g_strndup(*line, tab - *line));
    }
    return refs;
}

static const char *against_moving(const Plan *plan, const char *ref)
{
    if (g_strcmp0(plan->branch, ref) != 0)
        return "the run did not start on it, and this workspace did not make it";

    g_autofree char *mark = marks_find_branch(plan, ref);
    return mark ? store_intern(g_strconcat("it was checked out during a run; to allow the push, on "
                                           "the host: rm ",
                                           mark, NULL))
                : NULL;
}

static const char *against_push(const Transport *transport, GHashTable *refs, const char *ref,
                                bool deletes)
{
    const Plan *plan = transport->asker->plan;
    const char *head = g_hash_table_lookup(refs, "HEAD");
    const char *value = g_hash_table_lookup(refs, ref);
    g_autofree char *as_head = g_strconcat("ref: ", ref, NULL);

    if (!g_str_has_prefix(ref, "refs/heads/"))
        return "a run pushes only branches";
    /* A server that does not name its default branch gives its id. */
    if (head && (g_ascii_strcasecmp(head, as_head) == 0 || g_strcmp0(head, value) == 0))
        return "it is the remote's default branch";
    if (value && g_str_has_prefix(value, "ref: "))
        return "it is another name of a branch";
    if (rule_protects_ref(plan->rules, ref, false))
        return "a protect-ref rule names it";
    if (!value || was_made(transport, ref))
        return NULL;
    return deletes ? "this workspace did not make it" : against_moving(plan, ref);
}

static bool is_option(const char *word)
{
    return matches("^--(atomic|dry-run|force-with-lease=" REF ":" ID ")$", word);
}

/* Adds the refspecs that are allowed to `arguments`, and reports the others. Returns their count.
 */
static unsigned choose(const Transport *transport, GHashTable *refs, GPtrArray *arguments)
{
    unsigned refused = 0;

    for (char *const *word = transport->rest; *word; word++) {
        if (**word == '-')
            continue;

        const char *ref = strchr(*word, ':') + 1;
        const char *why = against_push(transport, refs, ref, (*word)[**word == '+'] == ':');
        if (why) {
            g_autofree char *subject = g_strconcat(transport->name, " ", ref, NULL);

            errand_log_refusal(transport->asker, "push", subject, RULE_GIT_REMOTE, why);
            printf("!\t%s\t[rejected] (wsfs: %s)\n", *word, why);
            refused++;
        } else if (g_hash_table_contains(refs, ref)) {
            g_ptr_array_add(arguments, g_strdup(*word));
        } else {
            /* It must still be free when the push gets there. Force would override the lease. */
            g_ptr_array_insert(arguments, 1, g_strdup_printf("--force-with-lease=%s:", ref));
            g_ptr_array_add(arguments, g_strdup(*word + (**word == '+')));
        }
    }
    return refused;
}

/* A line of git's report is a flag, the refspec and a summary, with tabs between them. */
static bool note_results(const Transport *transport, const char *report, GError **error)
{
    g_auto(GStrv) lines = g_strsplit(report, "\n", -1);

    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, "\t", 3);
        char flag = **line;

        if (g_strv_length(fields) < 3 || !strchr(fields[1], ':') || !strchr(" +-*", flag))
            continue;

        const char *ref = strchr(fields[1], ':') + 1;
        g_autofree char *subject = g_strconcat(transport->name, " ", ref, NULL);
        if ((strchr("*-", flag) && !note_made(transport, ref, flag == '*', error)) ||
            !errand_log(transport->asker, "pushed", subject, fields[2], error))
            return false;
    }
    return true;
}

static int push(const Transport *transport, GHashTable *refs, GError **error)
{
    const char *const *words = (const char *const *)transport->rest;
    const char *const fixed[] = {
        "--porcelain", "--no-verify", "--no-follow-tags",   "--no-recurse-submodules",
        "--no-signed", "--",          transport->url->given};
    g_autoptr(GPtrArray) arguments = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GBytes) output = NULL;

    g_ptr_array_add(arguments, g_strdup("push"));
    for (const char *const *word = words; *word; word++)
        if (**word == '-')
            g_ptr_array_add(arguments, g_strdup(*word));
    for (size_t i = 0; i < G_N_ELEMENTS(fixed); i++)
        g_ptr_array_add(arguments, g_strdup(fixed[i]));

    const void *last = arguments->pdata[arguments->len - 1];
    unsigned refused = choose(transport, refs, arguments);
    /* Without a refspec, git would push what the config says. */
    if (arguments->pdata[arguments->len - 1] == last ||
        (refused && g_strv_contains(words, "--atomic")))
        return 1;
    g_ptr_array_add(arguments, NULL);

    int status = errand_run(transport->asker, transport->git, (const char *const *)arguments->pdata,
                            NULL, &output, error);
    const char *report = status < 0 ? NULL : g_bytes_get_data(output, NULL) ?: "";
    if (!report ||
        (!g_strv_contains(words, "--dry-run") && !note_results(transport, report, error)))
        return -1;
    fputs(report, stdout);
    return status || refused;
}

int remote_answer_push(const Asker *asker, const Request *request, GError **error)
{
    g_auto(Transport) transport = {0};
    g_autoptr(GBytes) listing = NULL;

    if (!begin(&transport, asker, request, true, error))
        return -1;
    for (char *const *word = transport.rest; *word; word++)
        if (!is_option(*word) && !matches("^(\\+?" ID ")?:" REF "$", *word))
            return malformed(request, error);

    int status = list(&transport, true, &listing, error);
    if (status != 0)
        return status;

    g_autoptr(GHashTable) refs = parse_listing(listing);
    return push(&transport, refs, error);
}

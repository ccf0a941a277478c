#include "launcher/broker/remote.h"

#include <stdio.h>
#include <string.h>

#include "launcher/broker/broker.h"
#include "launcher/broker/pushed.h"
#include "launcher/plan/git_access.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/format/refs.h"
#include "policy/git/format/secrets.h"

#define INPUT_LIMIT ((size_t)16 * 1024 * 1024)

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

static bool is_shown_as(const char *url, const char *inside)
{
    g_autofree char *shown = git_text_without_logins(url);

    return g_str_equal(inside, url) || g_str_equal(inside, shown);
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
    g_autofree char *why = NULL;
    if (!url || (pushes && !remote->may_push)) {
        why = g_strdup_printf("this run was started without --git-remote %s=%.80s", op, words[1]);
    } else if (!is_shown_as(url->written, words[2]) && !is_shown_as(url->rewritten, words[2])) {
        why = g_strdup("only the first URL that the host had for it at the start is reached");
    } else if (git_access_is_writable(asker->plan, url->rewritten)) {
        why = g_strdup("the run can now write it, hooks and all; start the run again");
    } else {
        HostGit *git = broker_begin(asker->plan, error);

        *transport = (Transport){asker, remote->name, url, git, words + 3};
        return git != NULL;
    }
    broker_log_refusal(asker, op, words[1], RULE_GIT_REMOTE, why);
    text_fail(error, "%s %.80s: %s", op, words[1], why);
    return false;
}

/* `ls-remote` knows no pushInsteadOf, so it gets the URL that a push would end up with. */
static int list(const Transport *transport, bool for_push, GBytes **listing, GError **error)
{
    const PlanUrl *url = transport->url;
    const char *address = for_push && url->given == url->written ? url->rewritten : url->given;

    return broker_run(&transport->git->program,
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

/* Whether a depth would take history from the worktrees of a repository that has all of it. */
static bool has_whole_history(const Transport *transport)
{
    if (path_type(transport->asker->plan->git->common_dir, "shallow"))
        return false;

    g_autofree char *commit =
        host_git_text(transport->git, GIT_ARGUMENTS("rev-list", "-1", "--all", "--reflog"), NULL);
    return !commit || *commit;
}

/* Git inside then moves the refs, through the view and under its guards. */
int remote_answer_fetch(const Asker *asker, const Request *request, GError **error)
{
    static const char cuts[] = "it would cut the history short; fetch without --depth";
    g_auto(Transport) transport = {0};

    if (!begin(&transport, asker, request, false, error))
        return -1;

    g_autoptr(GBytes) ids = broker_read_input(INPUT_LIMIT, error);
    const char *depth = *transport.rest;
    if (!ids)
        return -1;
    if (!are_ids(ids) || (depth && !matches("^--(depth|deepen)=[0-9]{1,10}$", depth)))
        return malformed(request, error);
    if (depth && has_whole_history(&transport)) {
        broker_log_refusal(asker, "fetch", transport.name, RULE_GIT_REMOTE, cuts);
        text_fail(error, "fetch %s: %s", transport.name, cuts);
        return -1;
    }
    return broker_run(&transport.git->program,
                      GIT_ARGUMENTS("fetch", depth ?: "--quiet", "--quiet", "--stdin", "--no-tags",
                                    "--no-prune", "--no-write-fetch-head", "--no-auto-gc",
                                    "--no-write-commit-graph", "--no-recurse-submodules", "--",
                                    transport.url->given),
                      ids, NULL, error);
}

/* Pushing. */

/* The strings are interned. An id is empty for none. */
typedef struct {
    const char *old, *new, *ref;
    bool made;          /* by this workspace, before this push or with it */
    const char *theirs; /* the last commit that someone else put on the branch */
} Update;

static Update read_update(const Transport *transport, const char *word)
{
    g_auto(GStrv) parts = g_strsplit(word, ":", 3);
    const char *old = g_intern_string(parts[0]);
    Pushed last =
        pushed_find(transport->asker->plan->workspace, transport->url->rewritten, parts[2]);

    return (Update){old, g_intern_string(parts[1]), g_intern_string(parts[2]), last.made || !*old,
                    *old && g_str_equal(old, last.tip) ? last.theirs : old};
}

/* What `ref` has in lines of "VALUE\tREF", interned: an id, "ref: NAME", or else "". */
static const char *value_in(const char *listing, const char *ref)
{
    g_autofree char *ending = g_strconcat("\t", ref, "\n", NULL);
    const char *end = strstr(listing, ending);

    if (!end)
        return "";

    const char *newline = memrchr(listing, '\n', (size_t)(end - listing));
    const char *start = newline ? newline + 1 : listing;
    return store_intern(g_strndup(start, (size_t)(end - start)));
}

/* Why the run may not change this ref, or NULL. */
static const char *against_ref(const Transport *transport, const char *listing,
                               const Update *update)
{
    const Plan *plan = transport->asker->plan;
    const char *head = value_in(listing, "HEAD");
    const char *value = value_in(listing, update->ref);
    g_autofree char *as_head = g_strconcat("ref: ", update->ref, NULL);

    if (!g_str_has_prefix(update->ref, "refs/heads/"))
        return "a run pushes only branches";
    /* A server that does not name its default branch gives its id. */
    if (*head && (g_ascii_strcasecmp(head, as_head) == 0 || g_str_equal(head, value)))
        return "it is the remote's default branch";
    if (g_str_has_prefix(value, "ref: "))
        return "it is another name of a branch";
    if (rule_protects_ref(plan->rules, update->ref, false))
        return "a protect-ref rule names it";
    if (update->made)
        return NULL;
    if (!*update->new)
        return "this workspace did not make it";

    const char *branch = update->ref + strlen("refs/heads/");
    if (git_access_may_move(plan, transport->name, branch))
        return NULL;

    g_autofree char *rule = g_strconcat("push=", transport->name, ":", branch, NULL);
    g_autofree char *option = text_option("git-remote", rule);
    return store_intern(
        g_strconcat("this workspace did not make it; start the run with ", option, NULL));
}

/* Why the update may not drop the commits that it would, or NULL. */
static const char *against_loss(const Transport *transport, const Update *update)
{
    const char *at_start = value_in(transport->asker->plan->branches, update->ref);

    if (!*update->theirs)
        return NULL;

    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, "rev-list", "-1", update->theirs, "--not", NULL);
    if (*update->new)
        g_strv_builder_add(builder, update->new);
    if (*at_start)
        g_strv_builder_add(builder, at_start);

    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    g_autofree char *lost = host_git_text(transport->git, (const char *const *)arguments, NULL);
    /* The commit is not here. These words make git inside give its usual advice. */
    if (!lost)
        return "fetch first";
    if (!*lost)
        return NULL;
    return store_intern(g_strdup_printf(
        "it would drop %.12s, which someone else pushed; merge it, or rebase onto it", lost));
}

static bool note_update(const Transport *transport, const Update *update, const char *summary,
                        GError **error)
{
    g_autofree char *subject = g_strconcat(transport->name, " ", update->ref, NULL);
    g_autofree char *theirs =
        *update->theirs && *update->new
            ? host_git_text(transport->git,
                            GIT_ARGUMENTS("merge-base", update->theirs, update->new), NULL)
            : g_strdup("");
    const Pushed pushed = {update->made && *update->new, update->new, theirs ?: update->theirs};

    return broker_log_done(transport->asker, "pushed", subject, summary, error) &&
           pushed_note(transport->asker->plan->workspace, transport->url->rewritten, update->ref,
                       pushed, error);
}

/* A ref's line in git's report is a flag, the refspec and a summary, with tabs between them. */
static bool pass_on_report(const Transport *transport, GHashTable *updates, const char *report,
                           GError **error)
{
    bool is_dry = g_strv_contains((const char *const *)transport->rest, "--dry-run");
    g_auto(GStrv) lines = g_strsplit(report, "\n", -1);

    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, "\t", 3);
        const char *colon = g_strv_length(fields) == 3 ? strchr(fields[1], ':') : NULL;
        const Update *update = colon ? g_hash_table_lookup(updates, colon + 1) : NULL;

        if (!update)
            continue;
        if (!is_dry && strchr(" +-*", **line) && !note_update(transport, update, fields[2], error))
            return false;
        puts(*line);
    }
    return true;
}

/* Each lease lets git force its ref, but only from the commit that the decision was about. */
static int push(const Transport *transport, GHashTable *updates, GError **error)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autoptr(GList) all = g_hash_table_get_values(updates);
    g_autoptr(GBytes) report = NULL;

    g_strv_builder_add_many(builder, "push", "--porcelain", "--no-verify", "--no-follow-tags",
                            "--no-recurse-submodules", "--no-signed", NULL);
    for (char *const *word = transport->rest; *word; word++)
        if (**word == '-')
            g_strv_builder_add(builder, *word);
    for (const GList *item = all; item; item = item->next) {
        const Update *update = item->data;
        g_autofree char *lease =
            g_strconcat("--force-with-lease=", update->ref, ":", update->old, NULL);

        g_strv_builder_add(builder, lease);
    }
    g_strv_builder_add_many(builder, "--", transport->url->given, NULL);
    for (const GList *item = all; item; item = item->next) {
        const Update *update = item->data;
        g_autofree char *refspec = g_strconcat(update->new, ":", update->ref, NULL);

        g_strv_builder_add(builder, refspec);
    }

    g_auto(GStrv) arguments = g_strv_builder_end(builder);
    int status =
        broker_run(&transport->git->program, (const char *const *)arguments, NULL, &report, error);
    if (status < 0 ||
        !pass_on_report(transport, updates, g_bytes_get_data(report, NULL) ?: "", error))
        return -1;
    return status;
}

/* Puts the updates that are allowed in the table, and reports the others. Returns whether all are.
 */
static bool choose_updates(const Transport *transport, const char *listing, GHashTable *updates)
{
    bool all = true;

    for (char *const *word = transport->rest; *word; word++) {
        if (**word == '-')
            continue;

        const Update update = read_update(transport, *word);
        const char *why =
            against_ref(transport, listing, &update) ?: against_loss(transport, &update);
        if (!why) {
            g_hash_table_insert(updates, (char *)update.ref, g_memdup2(&update, sizeof update));
            continue;
        }

        g_autofree char *subject = g_strconcat(transport->name, " ", update.ref, NULL);
        broker_log_refusal(transport->asker, "push", subject, RULE_GIT_REMOTE, why);
        printf("!\t%s:%s\t[rejected] (%s)\n", update.new, update.ref, why);
        all = false;
    }
    return all;
}

int remote_answer_push(const Asker *asker, const Request *request, GError **error)
{
    g_autoptr(GHashTable) updates = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_auto(Transport) transport = {0};
    g_autoptr(GBytes) listing = NULL;

    if (!begin(&transport, asker, request, true, error))
        return -1;
    for (char *const *word = transport.rest; *word; word++)
        if (!matches("^(--atomic|--dry-run|" ID "?:" ID "?:" REF ")$", *word))
            return malformed(request, error);

    int status = list(&transport, true, &listing, error);
    if (status != 0)
        return status;

    bool all = choose_updates(&transport, g_bytes_get_data(listing, NULL) ?: "", updates);
    /* Without a refspec, git would push what the config says. */
    if (g_hash_table_size(updates) == 0 ||
        (!all && g_strv_contains((const char *const *)transport.rest, "--atomic")))
        return 1;
    status = push(&transport, updates, error);
    return status ?: !all;
}

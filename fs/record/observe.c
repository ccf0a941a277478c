#include "fs/record/observe.h"

#include "policy/base/text.h"
#include "policy/build/build.h"

/* The options that do what a run wants these stores for, and leave the keys outside. */
static const char *const instead_of_stores[][2] = {
    {"/.ssh/", "--sign, --git-remote fetch or --ssh"},
    {"/.gnupg/", "--sign"},
    {"/.git-credentials/", "--git-remote fetch"},
    {"/git/credentials/", "--git-remote fetch"},
    {"/.netrc/", "--git-remote fetch"},
    {"/.config/gh/", "--git-remote fetch"},
};

/* People paste what they are advised, so it is never a grant of their keys. */
static char *remedy_for(const Policy *policy, const FsEvent *event)
{
    if (!policy)
        return g_strdup(event->remedy);
    if (!policy_is_credential(policy, event->path))
        return g_strdup(event->remedy) ?: policy_remedy(policy, event->sight.rule, event->path);

    g_autofree char *path = g_strconcat(event->path, "/", NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(instead_of_stores); i++)
        if (strstr(path, instead_of_stores[i][0]))
            return g_strdup(instead_of_stores[i][1]);
    return NULL;
}

/* libgit2 tries to link a lock into place, and renames it when that fails. */
static bool is_link_of_lock(const FsEvent *event)
{
    return event->sight.rule->verb == RULE_GUARD && strcmp(event->op, "link") == 0 &&
           event_is_lock_of(event->from, event->path);
}

static void observe_refusal(Journal *journal, const FsEvent *event)
{
    if (is_link_of_lock(event))
        return;

    const Rule *rule = event->sight.rule;
    g_autofree char *remedy = remedy_for(journal_policy(journal), event);
    g_autofree char *text = rule_text(rule);

    journal_add_refusal(journal, &(JournalRefusal){event->op, event->path, text, rule->origin,
                                                   event->detail, remedy, event->from});
}

static void observe_unsaved(Journal *journal, const FsEvent *event)
{
    g_autofree char *remedy = text_option("no-undo", event->path);
    g_autofree char *detail = g_strdup_printf("it cannot be saved for undo: %s", event->detail);

    journal_add_refusal(journal, &(JournalRefusal){event->op, event->path, "failed",
                                                   .detail = detail, .remedy = remedy});
}

void journal_observe(void *journal, const FsEvent *event)
{
    if (event->kind == FS_EVENT_REFUSED)
        observe_refusal(journal, event);
    else if (event->kind == FS_EVENT_UNSAVED)
        observe_unsaved(journal, event);
    else if (event->kind == FS_EVENT_FAILED || event->kind == FS_EVENT_LOST)
        journal_add_refusal(
            journal, &(JournalRefusal){event->op, event->path, "failed", .detail = event->detail});
}

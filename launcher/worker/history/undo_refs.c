#include "launcher/worker/history/undo_refs.h"

#include <string.h>

#include "launcher/store/git.h"
#include "launcher/worker/history/select.h"
#include "policy/base/text.h"
#include "policy/git/format/moves.h"
#include "policy/git/refs/read.h"

#define MOVED_SINCE "someone else has moved it since"

/* The lines of a reflog are told of as one, but the stash's each by itself. */
static void tell(Outcomes *outcomes, OutcomeKind kind, const char *name, const char *reason)
{
    g_autofree char *owner = git_ref_of_entry(name);
    g_autofree char *told =
        owner && !g_str_equal(owner, GIT_STASH) ? g_strconcat(owner, " (reflog)", NULL) : NULL;

    for (guint i = outcomes->outcomes->len; told && i-- > 0;) {
        const Outcome *earlier = &g_array_index(outcomes->outcomes, Outcome, i);

        if (!earlier->is_ref)
            break;
        if ((g_str_equal(earlier->name, told) || g_str_equal(earlier->name, owner)) &&
            (earlier->kind >= OUTCOME_KEPT) == (kind >= OUTCOME_KEPT))
            return;
    }
    outcomes_add(outcomes, kind, told ?: name, reason);
}

/* The value without the chosen steps' moves, as far as others' moves allow: see *is_clean. */
static const char *revert_ref(const RefChain *chain, const char *value, bool force, bool *is_clean)
{
    *is_clean = true;
    for (guint i = chain->spans->len; *is_clean && i-- > 0;) {
        const RefSpan *span = &g_array_index(chain->spans, RefSpan, i);

        if (git_ref_same(chain->name, span->old, span->new) ||
            git_ref_same(chain->name, value, span->old))
            continue;
        *is_clean = force || git_ref_same(chain->name, value, span->new);
        value = *is_clean ? span->old : value;
    }
    return value;
}

/* Such a repository goes or stays whole, with its files. */
static bool is_made_by_steps(const Playback *playback, const char *repository)
{
    const Slot *slot = *repository == '/' ? tree_find(playback->tree->host, repository) : NULL;

    if (slot && slot->spans)
        return !slot_first_span(slot)->before;
    return !slot && *repository && access(repository, F_OK) < 0;
}

/* Whether the user has checked out a branch that is to go. A repository's first one does go. */
static bool is_checked_out_since(const Outcomes *outcomes, const Playback *playback,
                                 const char *name)
{
    const GitLayout *layout = outcomes->timeline->git;
    g_autofree char *branch = layout ? git_ref_branch(layout->git_dir) : NULL;
    guint others = 0;

    if (!branch || !g_str_equal(branch, name))
        return false;
    for (guint i = 0; i < playback->refs->len; i++) {
        const RefChain *chain = playback->refs->pdata[i];

        if (g_str_equal(chain->name, "HEAD"))
            return false;
        others += g_str_has_prefix(chain->name, "refs/heads/") && !strchr(chain->name, ' ') &&
                  !*g_array_index(chain->spans, RefSpan, 0).old;
    }

    g_autoptr(HostGit) git = host_git_new(layout->top, NULL);
    g_autofree char *branches =
        git ? host_git_text(git, GIT_ARGUMENTS("for-each-ref", "--format=.", "refs/heads/"), NULL)
            : NULL;
    return branches && (strlen(branches) + 1) / 2 > others;
}

static int compare_latest_first(const void *one, const void *other)
{
    guint64 a = (*(RefChain *const *)one)->changed, b = (*(RefChain *const *)other)->changed;

    return (a < b) - (a > b);
}

/* Git keeps the commits, so its own command hands over a value that the ref is not to have. */
static void offer_values(Outcomes *outcomes, const RefChain *chain, const char *value)
{
    GPtrArray *commands = g_ptr_array_new_with_free_func(g_free);

    for (guint i = chain->spans->len; i-- > 0;) {
        const char *old = g_array_index(chain->spans, RefSpan, i).old;
        g_autoptr(GString) command = g_string_new("git --git-dir");

        if (!*old || old[strspn(old, "0123456789abcdef")] || g_str_equal(old, value))
            continue;
        report_append_word(command, chain->repository);
        report_add_once(commands, g_strdup_printf("%s show %s", command->str, old));
    }
    if (commands->len > 0)
        g_array_index(outcomes->outcomes, Outcome, outcomes->outcomes->len - 1).versions =
            g_ptr_array_ref(commands);
    g_ptr_array_unref(commands);
}

/* `partial` gets the moves that stop at a value of someone else's, each with its chain. */
static void plan_move(Outcomes *outcomes, const Playback *playback, const RefChain *chain,
                      bool force, GPtrArray *moves, GHashTable *partial)
{
    g_autofree char *now = *chain->repository ? git_ref_read(chain->repository, chain->name) : NULL;
    bool is_clean = true;
    const char *wanted = now ? revert_ref(chain, now, force, &is_clean) : NULL;

    if (!now) {
        tell(outcomes, OUTCOME_FAILED, chain->name, "its repository cannot be read");
    } else if (git_ref_same(chain->name, now, wanted)) {
        if (!is_clean) {
            tell(outcomes, OUTCOME_KEPT, chain->name, MOVED_SINCE);
            offer_values(outcomes, chain, now);
        }
    } else if (!*wanted && !force && is_checked_out_since(outcomes, playback, chain->name)) {
        tell(outcomes, OUTCOME_KEPT, chain->name, "it has been checked out since");
    } else {
        git_moves_add(moves, chain->repository, chain->name, now, wanted);
        if (!is_clean)
            g_hash_table_insert(partial, moves->pdata[moves->len - 1], (void *)chain);
    }
}

static bool make_moves(const Work *work, GPtrArray *moves, Saver *saver, GError **error)
{
    for (guint i = 0; saver && i < moves->len; i++) {
        const GitRefMove *move = moves->pdata[i];

        if ((errno = -saver_ref(saver, move->repository, move->name, move->old, move->new)))
            return text_fail_errno(error, "record the change of %s", move->name);
    }

    g_autoptr(GBytes) request = git_moves_format_request(moves);
    g_autoptr(GBytes) reply = work_ask(work, request, error);
    if (!reply)
        return false;
    if (!git_moves_parse_reply(reply, moves))
        return text_fail(error, "move the refs: the answer makes no sense");
    for (guint i = moves->len; saver && i-- > 0;) {
        const GitRefMove *move = moves->pdata[i];

        if (move->result != GIT_MOVE_DONE)
            saver_ref(saver, move->repository, move->name, move->new, move->old);
    }
    return true;
}

bool undo_refs(Outcomes *outcomes, const Playback *playback, char *const *names, bool force,
               Saver *saver, GError **error)
{
    g_autoptr(GPtrArray) chains = g_ptr_array_new(), moves = git_moves_new();
    g_autoptr(GHashTable) partial = g_hash_table_new(NULL, NULL);

    g_ptr_array_extend(chains, playback->refs, NULL, NULL);
    g_ptr_array_sort(chains, compare_latest_first);
    for (guint i = 0; i < chains->len; i++) {
        const RefChain *chain = chains->pdata[i];

        if (select_names_ref(names, chain->name) && !is_made_by_steps(playback, chain->repository))
            plan_move(outcomes, playback, chain, force, moves, partial);
    }
    if (moves->len > 0 && !make_moves(outcomes->work, moves, saver, error))
        return false;
    for (guint i = 0; i < moves->len; i++) {
        const GitRefMove *move = moves->pdata[i];

        if (move->result == GIT_MOVE_FAILED)
            tell(outcomes, OUTCOME_FAILED, move->name, move->reason ?: "git has refused");
        else if (move->result == GIT_MOVE_CHANGED)
            tell(outcomes, OUTCOME_KEPT, move->name, MOVED_SINCE);
        else if (g_hash_table_contains(partial, move))
            tell(outcomes, OUTCOME_KEPT, move->name,
                 "someone else moved it in between, and it is back where they left it");
        else
            tell(outcomes, *move->new ? OUTCOME_RESTORED : OUTCOME_REMOVED, move->name, NULL);
        if (g_hash_table_contains(partial, move))
            offer_values(outcomes, g_hash_table_lookup(partial, move), move->new);
    }
    return true;
}

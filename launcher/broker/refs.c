#include "launcher/broker/refs.h"

#include <fcntl.h>
#include <string.h>

#include "launcher/broker/reflog.h"
#include "launcher/store/git.h"
#include "policy/base/open.h"
#include "policy/base/path.h"
#include "policy/git/refs/read.h"
#include "policy/git/refs/store.h"
#include "policy/undo.h"

#define MESSAGE "wsfs undo"

/* The moves in one git directory. */
typedef struct {
    const Plan *plan;
    bool dry_run;
    GitStore store;
    HostGit *git;
    GPtrArray *moves; /* those that the plan allows; they belong to the request */
} Batch;

/* In the order to make them: a ref that goes may be in the way of one that comes. */
typedef enum {
    DELETIONS,
    VALUES,
    SINGLES, /* git takes a move of HEAD and one of its branch for the same, if they come together
              */
    ENTRIES,
} Kind;

static Kind kind_of(const GitRefMove *move)
{
    if (strchr(move->name, ' '))
        return ENTRIES;
    if (g_str_has_prefix(move->new, GIT_SYMBOLIC) || !strchr(move->name, '/'))
        return SINGLES;
    return *move->new ? VALUES : DELETIONS;
}

static void answer(GitRefMove *move, const char *fault)
{
    move->result = fault ? GIT_MOVE_FAILED : GIT_MOVE_DONE;
    move->reason = g_strdup(fault);
}

static bool deletes(const Batch *batch, const char *name)
{
    for (unsigned i = 0; i < batch->moves->len; i++) {
        const GitRefMove *move = batch->moves->pdata[i];

        if (!*move->new &&g_str_equal(move->name, name))
            return true;
    }
    return false;
}

/* Whether the user has since checked out the branch that is to go. The first one goes anyway. */
static bool is_in_use(const Batch *batch, const char *branch)
{
    const GitLayout *own = batch->plan->git;
    bool is_own = own && g_str_equal(own->common_dir, batch->store.git_dir);
    g_autofree char *head = git_ref_branch(is_own ? own->git_dir : batch->store.git_dir);

    if (g_strcmp0(head, branch) != 0)
        return false;

    g_autofree char *text = host_git_text(
        batch->git, GIT_ARGUMENTS("for-each-ref", "--format=%(refname)", "refs/heads/"), NULL);
    g_auto(GStrv) branches = g_strsplit(text ?: "", "\n", -1);
    for (char **other = branches; *other; other++)
        if (!deletes(batch, *other))
            return true;
    return false;
}

/* Git changes no ref whose file it cannot read. */
static void remove_broken(const GitStore *store, const char *name)
{
    g_autofree char *path = g_build_filename(store->git_dir, name, NULL);
    g_autofree char *dir = g_path_get_dirname(path);
    g_auto(Fd) fd = open_real(dir, O_PATH | O_DIRECTORY);

    if (fd >= 0)
        unlinkat(fd, strrchr(path, '/') + 1, 0);
}

/* Answers a move that git need not make. Otherwise its `old` is what git will find. */
static bool is_settled(const Batch *batch, GitRefMove *move)
{
    g_autofree char *now = git_store_value(&batch->store, move->name);

    if (!now) {
        answer(move, "it cannot be read");
    } else if (!g_str_equal(now, move->old) && !g_str_equal(now, move->new)) {
        move->result = GIT_MOVE_CHANGED;
    } else if (g_str_equal(now, move->new) || batch->dry_run) {
        answer(move, NULL);
    } else if (g_str_equal(now, GIT_REF_BROKEN)) {
        remove_broken(&batch->store, move->name);
        g_free(move->old);
        move->old = git_store_value(&batch->store, move->name) ?: g_strdup("");
    }
    return move->result != 0;
}

/* One transaction, in which git checks each old id under the ref's lock. */
static bool transact(const Batch *batch, GitRefMove **moves, unsigned count, GError **error)
{
    g_autoptr(GString) input = g_string_new(NULL);

    for (unsigned i = 0; i < count; i++) {
        const GitRefMove *move = moves[i];
        const char *verb = !*move->new ? "delete" : *move->old ? "update" : "create";

        g_string_append_printf(input, "option no-deref%c%s %s%c", 0, verb, move->name, 0);
        if (*move->new)
            g_string_append_printf(input, "%s%c", move->new, 0);
        if (!*move->new || *move->old)
            g_string_append_printf(input, "%s%c",
                                   g_str_has_prefix(move->old, GIT_SYMBOLIC) ? "" : move->old, 0);
    }

    g_autoptr(GBytes) bytes = g_bytes_new_static(input->str, input->len);
    return host_git_run(batch->git, GIT_ARGUMENTS("update-ref", "-m", MESSAGE, "-z", "--stdin"),
                        bytes, NULL, error) == 0;
}

static void move_one(const Batch *batch, GitRefMove *move)
{
    g_autoptr(GError) error = NULL;

    if (g_str_has_prefix(move->new, GIT_SYMBOLIC))
        host_git_run(batch->git,
                     GIT_ARGUMENTS("symbolic-ref", "-m", MESSAGE, "--", move->name,
                                   move->new + strlen(GIT_SYMBOLIC)),
                     NULL, NULL, &error);
    else
        transact(batch, &move, 1, &error);
    answer(move, error ? error->message : NULL);
}

static void move_refs(const Batch *batch, Kind kind)
{
    g_autoptr(GPtrArray) moves = g_ptr_array_new();

    for (unsigned i = 0; i < batch->moves->len; i++) {
        GitRefMove *move = batch->moves->pdata[i];

        if (kind_of(move) == kind && !move->result && !is_settled(batch, move))
            g_ptr_array_add(moves, move);
    }

    bool done = kind != SINGLES && moves->len > 1 &&
                transact(batch, (GitRefMove **)moves->pdata, moves->len, NULL);
    for (unsigned i = 0; i < moves->len; i++) {
        if (done)
            answer(moves->pdata[i], NULL);
        else
            move_one(batch, moves->pdata[i]);
    }
}

/* The moves (GPtrArray *) that have no answer yet, by repository or else by their reflog's ref. */
static GHashTable *group(const GPtrArray *moves, bool by_repository)
{
    GHashTable *groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);

    for (unsigned i = 0; i < moves->len; i++) {
        GitRefMove *move = moves->pdata[i];

        if (move->result)
            continue;

        g_autofree char *key =
            by_repository ? g_strdup(move->repository) : git_ref_of_entry(move->name);
        if (!g_hash_table_contains(groups, key))
            g_hash_table_insert(groups, g_strdup(key), g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(groups, key), move);
    }
    return groups;
}

static void move_entries(const Batch *batch)
{
    g_autoptr(GHashTable) logs = group(batch->moves, false);
    GHashTableIter iter;
    void *ref, *group;

    for (g_hash_table_iter_init(&iter, logs); g_hash_table_iter_next(&iter, &ref, &group);) {
        const GPtrArray *moves = group;
        g_autoptr(GError) error = NULL;

        if (!batch->dry_run)
            reflog_edit(&batch->store, batch->git, ref, moves, &error);
        for (unsigned i = 0; i < moves->len; i++)
            answer(moves->pdata[i], error ? error->message : NULL);
    }
}

static void move_in_repository(Batch *batch, bool moves_head)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(HostGit) git = batch->git = host_git_new(batch->store.git_dir, &error);

    for (unsigned i = 0; i < batch->moves->len; i++) {
        GitRefMove *move = batch->moves->pdata[i];

        if (!git)
            answer(move, error->message);
        else if (kind_of(move) == DELETIONS && !moves_head && is_in_use(batch, move->name))
            answer(move, "it has been checked out since");
    }
    for (Kind kind = DELETIONS; kind < ENTRIES; kind++)
        move_refs(batch, kind);
    move_entries(batch);
}

GBytes *broker_move_refs(const Plan *plan, GBytes *request, bool dry_run)
{
    g_autoptr(GPtrArray) moves = git_moves_parse_request(request);
    bool moves_head = false;

    if (!moves)
        return NULL;
    for (unsigned i = 0; i < moves->len; i++) {
        GitRefMove *move = moves->pdata[i];
        const char *fault = policy_against_ref_move(plan->policy, move);

        /* Undo has removed a repository that the steps made. */
        if (*move->repository == '/' && !path_type(move->repository, "HEAD"))
            answer(move, *move->new ? "the repository has gone" : NULL);
        else if (fault)
            answer(move, fault);
        moves_head |= !move->result && g_str_equal(move->name, "HEAD");
    }

    g_autoptr(GHashTable) repositories = group(moves, true);
    GHashTableIter iter;
    void *git_dir, *own;
    for (g_hash_table_iter_init(&iter, repositories);
         g_hash_table_iter_next(&iter, &git_dir, &own);) {
        g_auto(GitStore) store = git_store_open(git_dir);

        move_in_repository(&(Batch){plan, dry_run, store, NULL, own}, moves_head);
    }
    return git_moves_format_reply(moves);
}

/* What undo makes of git's files and refs, in any repository. */
#include "policy/undo.h"

#include <string.h>

#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/refs/changes.h"
#include "policy/git/refs/read.h"
#include "policy/git/refs/store.h"
#include "policy/parts.h"

/* A path, split at the innermost git directory. */
typedef struct {
    const char *name; /* below that; NULL if undo has nothing to know about it */
    bool own;
} Place;

/*
 * For a git directory that its name does not give away. In the workspace that may be a test's
 * fixture, whose files are content, but a stack of reftables cannot be put back file by file.
 */
static const char *find_on_disk(const char *path, const char *start, bool only_tables)
{
    for (const char *slash = start; (slash = strchr(slash, '/')); slash++) {
        bool is_table = g_str_has_prefix(slash, "/reftable/");

        if (!is_table && (only_tables || git_name_find(slash + 1)->undo_nested == UNDO_FILE))
            continue;

        g_autofree char *dir = g_strndup(path, slash - path);
        if (git_is_repository(dir) || (is_table && path_type(dir, "commondir")))
            return slash + 1;
    }
    return NULL;
}

static Place find_place(const GitSite *site, const GitPath *at)
{
    const char *in_workspace = path_below(at->path, site->workspace);

    if (!at->rest)
        return (Place){.name = find_on_disk(at->path, in_workspace ?: at->path, in_workspace)};

    const char *in_own = site->git_dir ? path_below(at->path, site->git_dir) : NULL;
    if (at->in_module || (!in_own && git_path_in_entry(at)) || at->made)
        return (Place){.name = find_on_disk(at->path, at->rest, false)};
    return (Place){in_own ?: at->rest, at->own};
}

PolicyUndo policy_undo(const Policy *policy, const char *path, bool is_dir)
{
    const GitSite *site = &policy->git->site;
    GitPath at = git_path_find(site, path, is_dir);

    if (at.rest && g_str_has_suffix(path, ".lock"))
        return (PolicyUndo){.file = UNDO_LOCK};

    Place place = find_place(site, &at);
    if (!place.name)
        return (PolicyUndo){.file = UNDO_FILE};

    /* Where the stash's ref is saved as a file, its reflog has to go back with it. */
    bool is_stash = g_str_equal(place.name, "logs/" GIT_STASH);
    if (is_stash && !place.own)
        return (PolicyUndo){.file = UNDO_FILE};

    const GitName *row = git_name_find(place.name);
    PolicyUndo undo = {.file = place.own ? row->undo : row->undo_nested};
    if (is_dir || undo.file == UNDO_FILE)
        return undo;

    bool is_log = row->item == ITEM_REFLOG || g_str_equal(place.name, "logs/HEAD");
    undo.has_refs = is_log || row->role == GIT_HEAD || row->item == ITEM_REF ||
                    row->item == ITEM_PACKED_REFS || row->item == ITEM_TABLE_LIST;
    undo.is_reflog = is_log && !is_stash;
    return undo;
}

/* The stash's entries say all that its ref does, and the next git command overwrites ORIG_HEAD. */
static bool is_worth_undoing(const GitRefMove *move)
{
    return !g_str_equal(move->name, GIT_STASH) && !g_str_equal(move->name, "ORIG_HEAD");
}

GPtrArray *policy_ref_changes(const Policy *policy, const char *path, GBytes *after)
{
    const GitSite *site = &policy->git->site;
    GitPath at = git_path_find(site, path, false);
    Place place = find_place(site, &at);
    g_autofree char *git_dir = place.name ? g_strndup(path, place.name - path - 1) : NULL;
    g_autoptr(GPtrArray) all = git_dir ? git_ref_changes(git_dir, place.name, after) : NULL;

    if (!all)
        return NULL;

    GPtrArray *moves = git_moves_new();
    for (unsigned i = 0; i < all->len; i++) {
        const GitRefMove *move = all->pdata[i];

        if (is_worth_undoing(move))
            git_moves_add(moves, move->repository, move->name, move->old, move->new);
    }
    return moves;
}

/* Git must not take a name for an option or for another worktree's ref, nor an id for a revision.
 */
static const char *against_form(const GitStore *store, const char *ref, const GitRefMove *move)
{
    g_autoptr(GBytes) content = g_bytes_new_static(move->new, strlen(move->new));
    g_autofree char *value = git_store_loose_value(store, content);

    if (!git_ref_name_is_valid(ref) ||
        (!g_str_has_prefix(ref, "refs/") && ref[strspn(ref, G_CSET_A_2_Z "_")]) ||
        !g_str_equal(git_store_home(store, ref), store->git_dir))
        return "not the name of a ref in that repository";
    if (g_str_equal(ref, move->name) && *move->new &&
        (!g_str_equal(value, move->new) || g_str_equal(value, GIT_REF_BROKEN)))
        return "not a ref's value";
    return NULL;
}

/* Git will write that file. A run can have left a symlink or a `.git` to lead it elsewhere. */
static bool may_write(const Policy *policy, const char *git_dir, const char *file)
{
    g_autofree char *path = g_build_filename(git_dir, file, NULL);
    g_autofree char *real = path_resolve("/", path);
    g_autofree char *lock = g_strconcat(path, ".lock", NULL);
    PolicyChange change = {.op = POLICY_CREATE, .type = S_IFREG, .path = lock};

    return g_str_equal(real, path) && !path_type(git_dir, ".git") &&
           policy_see(policy, path, false).source != POLICY_FROM_HOME &&
           policy_undo(policy, path, false).has_refs && !policy_decide(policy, &change).error;
}

const char *policy_against_ref_move(const Policy *policy, const GitRefMove *move)
{
    g_autofree char *real = path_resolve("/", move->repository);

    if (!g_str_equal(real, move->repository))
        return "not the real path of a repository";

    g_auto(GitStore) store = git_store_open(move->repository);
    g_autofree char *logged = git_ref_of_entry(move->name);
    const char *fault = against_form(&store, logged ?: move->name, move);
    if (fault)
        return fault;

    g_autofree char *file = store.is_reftable ? g_strdup(GIT_TABLE_LIST)
                            : logged          ? g_build_filename("logs", logged, NULL)
                                              : g_strdup(move->name);
    if (!may_write(policy, store.git_dir, file))
        return "the run could not change the refs there";
    return git_shared_against_move(policy->shared, move);
}

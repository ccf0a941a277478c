#include "policy/git/guard.h"

#include <errno.h>
#include <string.h>

#include "policy/base/text.h"
#include "policy/git/content.h"
#include "policy/git/file.h"
#include "policy/git/format/config.h"
#include "policy/git/native.h"
#include "policy/git/rights.h"

static const Rule guards[] = {
    [GIT_GUARD_WORKTREES] = {.verb = RULE_GUARD,
                             .value = "git-worktrees",
                             .origin = "built in",
                             .reason =
                                 "other worktrees keep their registration, HEAD, index and files"},
    [GIT_GUARD_POINTERS] = {.verb = RULE_GUARD,
                            .value = "git-pointers",
                            .origin = "built in",
                            .reason = "git on the host must not be led to other files"},
    [GIT_GUARD_HOOKS] = {.verb = RULE_GUARD,
                         .value = "git-hooks",
                         .origin = "built in",
                         .reason = "git on the host runs hooks",
                         .liftable = true},
    [GIT_GUARD_CONFIG] = {.verb = RULE_GUARD,
                          .value = "git-config",
                          .origin = "built in",
                          .reason = "git on the host runs programs that its settings name",
                          .liftable = true},
    [GIT_GUARD_NESTED] = {.verb = RULE_GUARD,
                          .value = "nested-repos",
                          .origin = "built in",
                          .reason =
                              "git on the host obeys the hooks and settings of nested repositories",
                          .liftable = true},
};

static const Rule sealed = {.verb = RULE_GUARD,
                            .value = "no-repository",
                            .origin = "built in",
                            .reason = "the result of a check must not depend on git's state"};

/* `git init` and libgit2 make a symlink to "testing" to learn whether symlinks work. */
static bool is_symlink_probe(const GitEnd *end, const PolicyChange *change)
{
    const char *name = strrchr(end->path, '/') + 1;

    return end->place.role == GIT_DATA && (end->rights & MAY_MAKE_FILE) &&
           g_strcmp0(change->link_text, "testing") == 0 &&
           (g_pattern_match_simple("t??????", name) || strstr(name, "_git2_"));
}

/*
 * Git tidies up by trying rmdir on these, which a refusal would put in the log. The one always
 * holds a HEAD, and the other goes only when it holds no worktree.
 */
static bool is_tidying(const GitEnd *end, const PolicyChange *change)
{
    return change->type == S_IFDIR && ((end->place.own && end->place.role == GIT_DIR) ||
                                       g_strcmp0(end->place.rest, "worktrees") == 0);
}

static unsigned right_to_create(mode_t type)
{
    if (type == S_IFDIR)
        return MAY_MAKE_DIR;
    return type == S_IFREG ? MAY_MAKE_FILE : MAY_SPECIAL;
}

static const GitEnd *lacking(const GitEnd *end, unsigned rights)
{
    return (end->rights & rights) == rights ? NULL : end;
}

static bool is_plain(const GitEnd *end)
{
    return (end->rights & MAY_DATA) == MAY_DATA;
}

/* A git directory moves only to where it is one too, and no other directory becomes one. */
static const GitEnd *refuse_directory_rename(const GitEnd *from, const GitEnd *to)
{
    bool absorbed = to->place.role == GIT_FRAME && to->place.in_module;

    if (lacking(from, MAY_MOVE))
        return from;
    if (is_plain(from))
        return is_plain(to) ? NULL : to;
    /* Its core.worktree, or a submodule's, would name another directory. */
    g_autofree char *worktree = git_config_worktree(from->path);
    if (worktree || git_file_type(from->path, "modules"))
        return from;
    return to->place.role == GIT_DIR || absorbed ? lacking(to, MAY_MAKE_DIR) : from;
}

static const GitEnd *refuse_rename(const PolicyChange *change, const GitEnd *from, const GitEnd *to)
{
    if (change->type == S_IFDIR)
        return refuse_directory_rename(from, to);
    if (lacking(from, MAY_MOVE))
        return from;
    return lacking(to, change->type == S_IFREG ? MAY_REPLACE : MAY_SPECIAL);
}

/* Whether a file that is guarded at both ends means the same to git at its new place. */
static bool may_carry_guarded(GitGuard *guard, const GitEnd *from, const GitEnd *to)
{
    GitFile file = {&guard->site, guard->facts, to->path, to->place};

    if (from->place.own || to->place.own || to->place.role == GIT_FOREIGN)
        return false;
    return to->place.role != GIT_FILE || git_content_may_carry(&file, from->path);
}

/* The rename above was checked against what the directories above it name. */
static const GitEnd *refuse_carry(GitGuard *guard, mode_t type, const GitEnd *from,
                                  const GitEnd *to)
{
    if (from->place.role == GIT_FOREIGN || from->guard == GIT_GUARD_WORKTREES)
        return from;
    if (type != S_IFREG && type != S_IFDIR)
        return lacking(from, MAY_SPECIAL) ? from : lacking(to, MAY_SPECIAL);
    if (is_plain(from) && is_plain(to))
        return NULL;
    if (from->place.role == GIT_DIR)
        return lacking(from, MAY_MOVE) ? from : lacking(to, MAY_MAKE_DIR);
    if (type == S_IFDIR && to->place.role == GIT_FRAME)
        return NULL;
    if (from->place.role == GIT_OUTSIDE || from->place.role != to->place.role)
        return is_plain(to) ? from : to;
    return may_carry_guarded(guard, from, to) ? NULL : to;
}

/* The end that may not take part in the change, or NULL. */
static const GitEnd *refuse(GitGuard *guard, const PolicyChange *change, const GitEnd *from,
                            const GitEnd *to)
{
    switch (change->op) {
    case POLICY_CREATE:
        return is_symlink_probe(from, change) ? NULL : lacking(from, right_to_create(change->type));
    case POLICY_WRITE:
        return lacking(from, MAY_WRITE);
    case POLICY_ATTRIBUTES:
        return lacking(from, MAY_CHMOD);
    case POLICY_REMOVE:
        return is_tidying(from, change) ? NULL : lacking(from, MAY_REMOVE);
    case POLICY_LINK:
        return lacking(from, MAY_LINK) ? from
                                       : lacking(to, MAY_LINK | right_to_create(change->type));
    case POLICY_RENAME:
        return refuse_rename(change, from, to);
    case POLICY_CARRY:
        return refuse_carry(guard, change->type, from, to);
    }
    return from;
}

static bool is_judged_as(const GitEnd *end, GitRole role)
{
    return end->place.role == role && (end->rights & GIT_JUDGED);
}

static PolicyValidation validation_of(PolicyOp op, const GitEnd *from, const GitEnd *to)
{
    bool from_draft = is_judged_as(from, GIT_INDEX_DRAFT);

    if (op == POLICY_CREATE && is_judged_as(from, GIT_INDEX))
        return VALIDATE_INDEX_IN_PLACE;
    if (op != POLICY_RENAME ? from_draft
                            : is_judged_as(to, GIT_INDEX) || is_judged_as(to, GIT_INDEX_OR_REF) ||
                                  is_judged_as(to, GIT_INDEX_DRAFT) || (from_draft && is_plain(to)))
        return VALIDATE_INDEX;
    return from_draft || (to->rights & GIT_JUDGED) ? VALIDATE_CONTENT : VALIDATE_NOTHING;
}

/* Whether git, started anywhere in the workspace, would come upon it. */
static bool is_findable(const GitSite *site, const char *path, const GitPlace *place)
{
    if (place->role == GIT_OUTSIDE || path_below(site->workspace, path))
        return false;
    if (path_below(path, site->workspace) ||
        (site->common_dir && path_below(path, site->common_dir)))
        return true;

    g_autofree char *git_dir = g_strndup(path, (size_t)(place->rest - path) - !!*place->rest);
    g_autofree char *top = g_path_get_dirname(git_dir);
    return path_below(site->workspace, top) != NULL;
}

static bool is_sealed(const GitGuard *guard, const GitEnd *end)
{
    return guard->hide && is_findable(&guard->site, end->path, &end->place);
}

void git_guard_decide(GitGuard *guard, const PolicyChange *change, PolicyDecision *decision)
{
    GitEnd (*find)(GitGuard *, const char *, bool) =
        change->op == POLICY_CARRY ? git_end_carried : git_end_by_disk;
    bool is_dir = change->type == S_IFDIR;
    GitEnd from = find(guard, change->path, is_dir);
    GitEnd to = change->to ? find(guard, change->to, is_dir) : from;
    const GitEnd *refused = refuse(guard, change, &from, &to);
    bool brings_content =
        change->type == S_IFREG &&
        (change->op == POLICY_CREATE || change->op == POLICY_WRITE || change->op == POLICY_RENAME);

    if (is_sealed(guard, &from) || is_sealed(guard, &to)) {
        decision->error = EACCES;
        decision->rule = &sealed;
        return;
    }
    if (refused) {
        decision->error = EROFS;
        decision->rule = &guards[refused->guard];
        return;
    }
    if (!brings_content)
        return;
    decision->validation = validation_of(change->op, &from, &to);
    if (decision->validation)
        decision->rule = &guards[to.guard];
    if (!(to.rights & GIT_JUDGED))
        git_end_note_arrival(guard, &to);
}

PolicyDecision git_guard_judge(GitGuard *guard, const char *path, GBytes *before, GBytes *after)
{
    GitEnd end = git_end_by_disk(guard, path, false);
    GitFile file = {&guard->site, guard->facts, path, end.place};
    g_autoptr(GString) detail = g_string_new(NULL);
    GitVerdict verdict = {.detail = detail};
    PolicyDecision decision = {.rule = &guards[end.guard]};

    if (!is_plain(&end) && !git_content_allow(&file, before, after, &verdict)) {
        decision.error = EROFS;
        if (verdict.guard)
            decision.rule = &guards[verdict.guard];
        g_clear_pointer(&verdict.replacement, g_bytes_unref);
    }
    decision.replacement = verdict.replacement;
    decision.append_only = !is_plain(&end) && end.place.role != GIT_HEAD &&
                           end.place.role != GIT_FILE && end.place.role != GIT_ALTERNATES;
    g_strlcpy(decision.detail, detail->str, sizeof decision.detail);
    return decision;
}

void git_guard_see(const GitGuard *guard, const char *path, bool is_dir, PolicySight *sight)
{
    GitFile file = {&guard->site, guard->facts, path, git_place_find(&guard->site, path, false)};

    if (file.place.role == GIT_OUTSIDE || sight->source == POLICY_FROM_HOME)
        return;
    if (guard->hide && is_findable(&guard->site, path, &file.place)) {
        sight->access = POLICY_HIDDEN;
        sight->rule = &sealed;
        return;
    }

    GitEnd end = git_end_by_name(guard, path, is_dir);
    sight->cache = end.place.cache;
    sight->in_git_dir = true;
    if (git_content_is_shown(&file))
        sight->source = POLICY_FROM_SHOWN;
    /* A read-only directory would take no new names. */
    if (!end.rights && end.place.role != GIT_DIR && sight->access == POLICY_RW) {
        sight->access = POLICY_RO;
        sight->rule = &guards[end.guard];
    }
}

GStrv git_guard_added_names(const GitGuard *guard, const char *dir)
{
    GitPlace place = git_place_find(&guard->site, dir, true);

    return g_strcmp0(git_place_in_entry(&place), "") == 0 ? g_strsplit("locked", "/", 1) : NULL;
}

GBytes *git_guard_shown_content(GitGuard *guard, const char *path, GBytes *stored)
{
    GitFile file = {&guard->site, guard->facts, path, git_place_find(&guard->site, path, false)};

    return git_content_is_shown(&file) ? git_content_show(&file, stored) : NULL;
}

bool git_guard_must_walk(GitGuard *guard G_GNUC_UNUSED, const char *from G_GNUC_UNUSED,
                         const char *to G_GNUC_UNUSED)
{
    /* Any directory may hold a repository or another worktree. */
    return true;
}

static bool holds_worktree(const GitSite *site, const char *dir)
{
    g_autofree char *entries = g_build_filename(site->common_dir, "worktrees", NULL);
    g_autoptr(GDir) listing = g_dir_open(entries, 0, NULL);

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *entry = g_build_filename(entries, name, NULL);
        g_autofree char *written = git_pointer_read(entry, "gitdir", "");
        g_autofree char *dot_git = written ? g_canonicalize_filename(written, entry) : NULL;

        if (dot_git && path_below(dot_git, dir))
            return true;
    }
    return false;
}

const Rule *git_guard_covered_by(GitGuard *guard, const char *dir)
{
    const GitSite *site = &guard->site;
    GitEnd end = git_end_by_disk(guard, dir, true);

    if (end.rights != MAY_ALL)
        return &guards[end.guard];
    if (site->common_dir && holds_worktree(site, dir))
        return &guards[GIT_GUARD_WORKTREES];
    if (!(guard->lifted & GUARD_NESTED_REPOS) && git_file_type(dir, ".git"))
        return &guards[GIT_GUARD_NESTED];
    return NULL;
}

bool git_guard_add_native(GitGuard *guard, const char *dir, GError **error)
{
    GitSite *site = &guard->site;
    unsigned count = site->native ? g_strv_length(site->native) : 0;

    if (guard->lifted & GUARD_NESTED_REPOS)
        return true;
    site->native = g_renew(char *, site->native, count + 2);
    site->native[count] = g_strdup(dir);
    site->native[count + 1] = NULL;
    return git_native_check(dir, error);
}

void git_guard_list_rules(const GitGuard *guard, GPtrArray *rules)
{
    for (GitGuardId id = GIT_GUARD_WORKTREES; id < G_N_ELEMENTS(guards); id++)
        if (!git_guard_is_lifted(id, guard->lifted))
            g_ptr_array_add(rules, (void *)&guards[id]);
    if (guard->hide)
        g_ptr_array_add(rules, (void *)&sealed);
}

void git_guard_list_consulted(const GitGuard *guard, GPtrArray *paths)
{
    git_facts_list_read(guard->facts, paths);
}

void git_guard_list_obeyed(const GitGuard *guard, GPtrArray *paths)
{
    git_facts_list_obeyed(guard->facts, paths);
}

GitGuard *git_guard_new(const PolicySpec *spec, GuardSet lifted, GError **error G_GNUC_UNUSED)
{
    GitGuard *guard = g_new0(GitGuard, 1);

    guard->site.workspace = g_strdup(spec->workspace);
    guard->site.home = g_strdup(spec->home);
    /* Only a sandbox has the link path; `wsfs mount` shows the workspace once. */
    guard->site.link = spec->private_home ? g_strdup(spec->link) : NULL;
    if (spec->git) {
        guard->site.git_dir = g_strdup(spec->git->git_dir);
        guard->site.common_dir = g_strdup(spec->git->common_dir);
        guard->site.alternates = g_strdupv(spec->git->alternates);
    }
    guard->lifted = lifted;
    guard->hide = spec->hide_git;
    guard->facts = git_facts_new(&guard->site, lifted);
    guard->made = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_mutex_init(&guard->lock);
    return guard;
}

void git_guard_free(GitGuard *guard)
{
    if (!guard)
        return;
    git_facts_free(guard->facts);
    g_hash_table_unref(guard->made);
    g_mutex_clear(&guard->lock);
    g_free(guard->site.workspace);
    g_free(guard->site.link);
    g_free(guard->site.home);
    g_free(guard->site.git_dir);
    g_free(guard->site.common_dir);
    g_strfreev(guard->site.alternates);
    g_strfreev(guard->site.native);
    g_free(guard);
}

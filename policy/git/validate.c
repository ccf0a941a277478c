#include "policy/git/validate.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "policy/base/text.h"
#include "policy/git/disk.h"
#include "policy/git/guard.h"
#include "policy/git/keys.h"
#include "policy/git/native.h"
#include "policy/git/shown.h"
#include "policy/git/worktree.h"

#define HEX "0123456789abcdef"
#define SHA1_DIGITS 40
#define MOST_VARIANT_DIGITS 6 /* git allocates that many variants of a conflict */

/* One validation, and what comes of it. */
typedef struct {
    GitDiscovery *git;
    const Table *table;
    const GitSite *site;
    GitPath at;
    const char *dir;  /* that holds the file */
    const char *name; /* in lower case */
    GBytes *before, *after;

    GString *detail;     /* why it is refused; else what a review should see, if anything */
    GBytes *replacement; /* what to store in place of `after`, or NULL */
    GuardId guard;       /* the one that refuses */
} File;

static GitConfig *parse_text(const GString *text)
{
    g_autoptr(GBytes) content = g_bytes_new_static(text->str, text->len);

    return git_config_parse(content);
}

static bool refuse(File *file, const char *why)
{
    g_string_assign(file->detail, why);
    return false;
}

/* The checkout around the outermost git directory of `path`. */
static char *outer_top(const GitSite *site, const GitPath *at)
{
    if (site->common_dir && path_below(at->path, site->common_dir))
        return g_strdup(site->workspace);

    g_autofree char *git_dir = git_path_git_dir(at);
    return g_path_get_dirname(git_dir);
}

/*
 * A `.git` file may lead only to a submodule's git directory in a repository above it. On the way
 * there lies no name that could become a symlink, and all that is there is guarded.
 */
static bool is_module_for(const GitSite *site, const char *top, const char *git_dir)
{
    GitPath at = git_path_find(site, git_dir, true);

    if (!at.in_module || at.role != GIT_FRAME)
        return false;

    g_autofree char *outer = outer_top(site, &at);
    g_autofree char *real = path_resolve("/", git_dir);
    if (path_below(top, site->workspace) && !path_below(outer, site->workspace))
        return false;
    return path_below(top, outer) && !g_str_equal(top, outer) && g_str_equal(real, git_dir);
}

/* Where `written` leads from `top`, if it is written without detours; else NULL. */
static char *plain_target(const char *top, const char *written)
{
    g_autofree char *target = g_canonicalize_filename(written, top);
    g_autofree char *relative = path_relative(top, target);

    if (!g_str_equal(written, target) && !g_str_equal(written, relative))
        return NULL;
    return g_steal_pointer(&target);
}

/* A checkout that a module names elsewhere could be swapped for a symlink to anywhere. */
static bool may_adopt(const GitSite *site, const char *top, const char *git_dir)
{
    g_autofree char *named = git_config_worktree(git_dir);

    return (!named || g_str_equal(named, top)) && !git_repo_reaches_out(site, top, git_dir);
}

static bool allow_unless(File *file, const char *fault)
{
    return !fault || refuse(file, fault);
}

static bool allow_git_file(File *file)
{
    const char *top = file->dir;
    g_autofree char *written = git_pointer_parse(file->after, GIT_GITDIR);
    g_autofree char *old = git_pointer_read(file->at.path, "", GIT_GITDIR);
    g_autofree char *old_target = old ? plain_target(top, old) : NULL;

    if (!written)
        return (!old && g_bytes_get_size(file->after) == 0) || refuse(file, "no gitdir line");

    g_autofree char *meant = git_meant_at_link(file->site, top, written);
    GitPath entry = git_path_find(file->site, meant, true);
    if (entry.role == GIT_ENTRY) {
        file->replacement = git_pointer_format(GIT_GITDIR, meant);
        return allow_unless(file, git_worktree_check_tree(file->site, top, &entry));
    }

    g_autofree char *target = plain_target(top, written);
    if (!target || !is_module_for(file->site, top, target)) {
        g_free(target);
        target = g_strdup(meant);
        if (!is_module_for(file->site, top, target))
            return refuse(file, "gitdir is not a submodule's");
        g_autofree char *relative = path_relative(top, target);
        bool moves_along = path_below(target, file->site->workspace);
        file->replacement = git_pointer_format(GIT_GITDIR, moves_along ? relative : target);
    }
    if (g_strcmp0(target, old_target) == 0)
        return true;
    if (old_target && git_repo_reaches_out(file->site, top, old_target))
        return refuse(file, "its repository takes hooks or settings from the tree");
    return may_adopt(file->site, top, target) || refuse(file, "gitdir is tied to another place");
}

bool git_validate_carry(const GitSite *site, const char *from, const char *to)
{
    g_autofree char *old_top = g_path_get_dirname(from);
    g_autofree char *top = g_path_get_dirname(to);
    g_autofree char *written = git_pointer_read(old_top, ".git", GIT_GITDIR);
    g_autofree char *was = written ? plain_target(old_top, written) : NULL;
    g_autofree char *will_be = written ? plain_target(top, written) : NULL;

    GitPath entry = will_be ? git_path_find(site, will_be, true) : (GitPath){0};
    if (entry.role == GIT_ENTRY)
        return !git_worktree_check_tree(site, top, &entry);
    if (!was || !will_be || !is_module_for(site, top, will_be))
        return false;
    /* When the superproject moves as well, the module is still at its old place. */
    if (!g_str_equal(was, will_be) && !path_type(will_be, "."))
        return may_adopt(site, old_top, was) && !git_repo_reaches_out(site, top, will_be);
    return may_adopt(site, old_top, was) && may_adopt(site, top, will_be);
}

/* A clone may borrow the objects that this run sees anyway. */
static bool allow_alternates(File *file)
{
    const GitSite *site = file->site;
    g_auto(GStrv) paths = git_alternates_parse(file->after);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *own = g_build_filename(site->common_dir, "objects", NULL);

    for (char **path = paths; *path; path++) {
        g_autofree char *real = git_meant_at_link(site, "/", *path);

        if (**path != '/' || !site->common_dir || strchr(real, '\n') ||
            (!g_str_equal(real, own) &&
             !g_strv_contains((const char *const *)site->alternates, real)))
            return refuse(file, *path);
        g_string_append_printf(text, "%s\n", real);
    }
    file->replacement = g_bytes_new(text->str, text->len);
    return true;
}

static bool allow_head(File *file)
{
    g_autoptr(GString) text = git_text_of(file->after);

    return g_str_has_prefix(text->str, "ref: refs/") || strspn(text->str, HEX) >= SHA1_DIGITS ||
           refuse(file, "neither a ref nor a commit");
}

/* Records of "ID[.VARIANT]", a tab, a path and a NUL. */
static bool allow_rerere(File *file)
{
    g_autoptr(GString) text = git_text_of(file->after);

    for (const char *record = text->str; record < text->str + text->len;
         record += strlen(record) + 1) {
        const char *variant = record + strspn(record, HEX);
        size_t digits = *variant == '.' ? 1 + strspn(variant + 1, "0123456789") : 0;

        if (digits > MOST_VARIANT_DIGITS || variant[digits] != '\t' ||
            !git_index_path_is_safe(variant + digits + 1, false))
            return refuse(file, "it lists no path in the checkout");
    }
    return true;
}

/* The server stands in for a gc inside: git on the host defers to it for as long as the run lasts.
 */
static bool allow_gc_pid(File *file)
{
    g_autofree char *line = g_strdup_printf("%d %s", getpid(), g_get_host_name());

    if (file->site->link)
        file->replacement = g_bytes_new(line, strlen(line));
    return true;
}

/* As a config, a ref has no section, and a reflog's first line is a syntax error. */
static bool is_ref_or_reflog(GBytes *content)
{
    g_autoptr(GString) text = git_text_of(content);
    size_t digits = strspn(text->str, HEX);

    if (digits >= SHA1_DIGITS && text->str[digits] == ' ')
        return g_ascii_isxdigit(text->str[digits + 1]);
    return !memchr(text->str, '[', text->len);
}

/*
 * Git gives each submodule a core.worktree. The directory that it names could later be swapped for
 * a symlink, and the `.git` file serves as well, so a new value is left out.
 */
static void drop_new_worktree(const File *file, const GitConfig *before, GString *text)
{
    g_autoptr(GitConfig) config = parse_text(text);
    const GitSetting *was = git_config_find(before, "core.worktree");
    g_autofree char *outer = outer_top(file->site, &file->at);

    /* Git adds a second one where the first reads as a comment. */
    for (unsigned i = config->settings->len; i-- > 0;) {
        const GitSetting *is = git_config_at(config, i);

        if (!g_str_equal(is->key, "core.worktree") || !is->value ||
            (was && g_strcmp0(was->value, is->value) == 0))
            continue;

        g_autofree char *named = git_meant_at_link(file->site, file->dir, is->value);
        if (path_below(named, outer))
            g_string_erase(text, (gssize)is->start, (gssize)(is->end - is->start));
    }
}

static bool allow_config(File *file)
{
    bool per_worktree = g_str_has_prefix(file->name, "config.worktree");
    g_autoptr(GitConfig) before =
        file->before ? git_config_parse(file->before) : git_config_read("/", file->at.path);
    g_autoptr(GitConfig) peer =
        git_config_read(file->dir, per_worktree ? "config" : "config.worktree");
    g_autoptr(GString) text = git_text_of(file->after);

    /* Git on the host would rename it into place. */
    if (g_str_has_suffix(file->name, ".lock"))
        return refuse(file, "a lock is made in place");
    g_string_replace(text, GIT_HIDDEN_MARK, "", 0);
    if (file->at.in_module)
        drop_new_worktree(file, before, text);

    g_autoptr(GitConfig) config = parse_text(text);
    GitConfigChange change = {before,
                              config,
                              peer,
                              .nested = !file->at.own,
                              .per_worktree = per_worktree,
                              .site = file->site,
                              .git_dir = file->dir};
    if (!config->valid)
        return refuse(file, "not valid as a git config");
    if (!git_keys_allow(&change, file->detail))
        return false;
    if (text->len != g_bytes_get_size(file->after))
        file->replacement = g_bytes_new(text->str, text->len);
    return true;
}

static bool allow_index(File *file)
{
    GitIndex index = {.content = file->after,
                      .shared = g_str_has_prefix(file->name, "sharedindex")};
    g_autofree char *outermost = git_path_git_dir(&file->at);
    bool of_outermost = file->at.own || (file->at.made && !file->at.in_module);
    /* Git finds a base by its id, so the name tells the hash. */
    if (!g_str_has_prefix(file->name, "sharedindex."))
        index.hash = git_hash_of_repository(of_outermost ? outermost : file->dir);
    else if (strspn(file->name + strlen("sharedindex."), HEX) > SHA1_DIGITS)
        index.hash = GIT_HASH_SHA256;
    else
        index.hash = GIT_HASH_SHA1;
    if (!git_index_allow(&index, file->detail))
        return false;
    file->guard = GUARD_NESTED_REPOS;
    return git_native_allow_index(file->site, file->at.own && !file->at.made, &index, file->dir,
                                  file->detail);
}

static bool allow(File *file)
{
    if (g_str_equal(file->name, "config") &&
        git_hash_of_config(file->before) != git_hash_of_config(file->after) &&
        git_hash_is_in_use(file->dir))
        return refuse(file, "the index depends on the object format");
    switch (file->at.role) {
    case GIT_HEAD:
        return allow_head(file);
    case GIT_RERERE:
        return allow_rerere(file);
    case GIT_GC_PID:
        return allow_gc_pid(file);
    case GIT_ENTRY_POINTER:
        return allow_unless(file, git_worktree_check_pointer(file->git, file->table, &file->at,
                                                             file->after, &file->replacement));
    case GIT_FILE:
        return allow_git_file(file);
    case GIT_ALTERNATES:
        return allow_alternates(file);
    case GIT_CONFIG_OR_REF:
        return is_ref_or_reflog(file->after) || allow_config(file);
    case GIT_CONFIG:
    case GIT_CONFIG_LOCK:
        return allow_config(file);
    case GIT_INDEX_OR_REF:
        return !git_index_has_signature(file->after) || allow_index(file);
    case GIT_INDEX:
    case GIT_INDEX_DRAFT:
        return allow_index(file);
    default:
        return false;
    }
}

PolicyDecision git_validate(GitDiscovery *git, const Table *table, const char *path, GBytes *before,
                            GBytes *after)
{
    g_auto(GitEnd) end = git_end_by_disk(git, path, false);
    g_autofree char *dir = g_path_get_dirname(path);
    g_autofree char *name = g_ascii_strdown(strrchr(path, '/') + 1, -1);
    g_autoptr(GString) detail = g_string_new(NULL);
    File file = {git, table, &git->site, end.at, dir, name, before, after, detail, NULL, end.guard};
    PolicyDecision decision = {.rule = &GUARDS[end.guard]};
    GitRole role = end.at.role;

    if (git_end_is_plain(&end))
        return decision;
    if (!allow(&file)) {
        decision = (PolicyDecision){.error = EROFS, .rule = &GUARDS[file.guard]};
        /* An index that the host must not have is no use inside either. */
        decision.hold = decision.rule->holds && role != GIT_INDEX && role != GIT_INDEX_OR_REF &&
                        role != GIT_INDEX_DRAFT;
        g_clear_pointer(&file.replacement, g_bytes_unref);
    }
    decision.replacement = file.replacement;
    g_strlcpy(decision.detail, detail->str, sizeof decision.detail);
    return decision;
}

#include "policy/git/content.h"

#include <string.h>

#include "policy/base/text.h"
#include "policy/git/file.h"
#include "policy/git/format/index.h"
#include "policy/git/keys.h"
#include "policy/git/native.h"

#define GITDIR "gitdir: "
#define HEX "0123456789abcdef"
#define SHA1_DIGITS 40

/* Turns core.worktree into a comment in the view, and is taken out of what comes back. */
#define HIDDEN_MARK "#wsfs: "

static GString *text_of(GBytes *content)
{
    size_t size = 0;
    const char *data = content ? g_bytes_get_data(content, &size) : NULL;

    return g_string_new_len(size ? data : "", (gssize)size);
}

static GitConfig *parse_text(const GString *text)
{
    g_autoptr(GBytes) content = g_bytes_new_static(text->str, text->len);

    return git_config_parse(content);
}

static GBytes *line_of(const char *prefix, const char *path)
{
    char *line = g_strconcat(prefix, path, "\n", NULL);

    return g_bytes_new_take(line, strlen(line));
}

static bool refuse(GitVerdict *verdict, const char *why)
{
    g_string_assign(verdict->detail, why);
    return false;
}

static char *rebase(const char *path, const char *from, const char *to)
{
    const char *rest = from && to ? path_below(path, from) : NULL;

    return rest ? g_build_filename(to, rest, NULL) : g_strdup(path);
}

/* The real path that was meant, if git wrote `written` while it saw `dir` at the link path. */
static char *meant_at_link(const GitSite *site, const char *dir, const char *written)
{
    g_autofree char *seen_dir = rebase(dir, site->workspace, site->link);
    g_autofree char *seen = g_canonicalize_filename(written, seen_dir);

    return rebase(seen, site->link, site->workspace);
}

/* The checkout around the outermost git directory of `path`. */
static char *outer_top(const GitSite *site, const char *path, const GitPlace *place)
{
    if (site->common_dir && path_below(path, site->common_dir))
        return g_strdup(site->workspace);

    g_autofree char *git_dir = g_strndup(path, (size_t)(place->rest - path - 1));
    return g_path_get_dirname(git_dir);
}

/*
 * A `.git` file may lead only to a submodule's git directory in a repository above it. On the way
 * there lies no name that could become a symlink, and all that is there is guarded.
 */
static bool is_module_for(const GitSite *site, const char *top, const char *git_dir)
{
    GitPlace place = git_place_find(site, git_dir, true);

    if (!place.in_module || place.role != GIT_FRAME)
        return false;

    g_autofree char *outer = outer_top(site, git_dir, &place);
    g_autofree char *real = git_path_resolve("/", git_dir, NULL);
    if (path_below(top, site->workspace) && !path_below(outer, site->workspace))
        return false;
    return path_below(top, outer) && !g_str_equal(top, outer) && g_str_equal(real, git_dir);
}

/* Where `written` leads from `top`, if it is written without detours; else NULL. */
static char *plain_target(const char *top, const char *written)
{
    g_autofree char *target = g_canonicalize_filename(written, top);
    g_autofree char *relative = git_path_relative(top, target);

    if (!g_str_equal(written, target) && !g_str_equal(written, relative))
        return NULL;
    return g_steal_pointer(&target);
}

/* A checkout that a module names elsewhere could be swapped for a symlink to anywhere. */
static bool may_adopt(const GitFile *file, const char *top, const char *git_dir)
{
    g_autofree char *named = git_config_worktree(git_dir);

    return (!named || g_str_equal(named, top)) && !git_facts_reach_out(file->facts, top, git_dir);
}

static bool allow_git_file(const GitFile *file, GBytes *before, GBytes *after, GitVerdict *verdict)
{
    g_autofree char *top = g_path_get_dirname(file->path);
    g_autofree char *written = git_pointer_parse(after, GITDIR);
    g_autofree char *old = git_pointer_parse(before, GITDIR);
    g_autofree char *old_target = old ? plain_target(top, old) : NULL;

    if (!written)
        return (!old && g_bytes_get_size(after) == 0) || refuse(verdict, "no gitdir line");

    g_autofree char *target = plain_target(top, written);
    if (!target || !is_module_for(file->site, top, target)) {
        g_free(target);
        target = meant_at_link(file->site, top, written);
        if (!is_module_for(file->site, top, target))
            return refuse(verdict, "gitdir is not a submodule's");
        g_autofree char *relative = git_path_relative(top, target);
        bool moves_along = path_below(target, file->site->workspace);
        verdict->replacement = line_of(GITDIR, moves_along ? relative : target);
    }
    if (g_strcmp0(target, old_target) == 0)
        return true;
    if (old_target && git_facts_reach_out(file->facts, top, old_target))
        return refuse(verdict, "its repository takes hooks or settings from the tree");
    return may_adopt(file, top, target) || refuse(verdict, "gitdir is tied to another place");
}

bool git_content_may_carry(const GitFile *file, const char *from)
{
    g_autofree char *old_top = g_path_get_dirname(from);
    g_autofree char *top = g_path_get_dirname(file->path);
    g_autofree char *written = git_pointer_read(old_top, ".git", GITDIR);
    g_autofree char *was = written ? plain_target(old_top, written) : NULL;
    g_autofree char *will_be = written ? plain_target(top, written) : NULL;

    if (!was || !will_be || !is_module_for(file->site, top, will_be))
        return false;
    /* When the superproject moves as well, the module is still at its old place. */
    if (!g_str_equal(was, will_be) && !git_file_type(will_be, "."))
        return may_adopt(file, old_top, was) && !git_facts_reach_out(file->facts, top, will_be);
    return may_adopt(file, old_top, was) && may_adopt(file, top, will_be);
}

/* A clone may borrow the objects that this run sees anyway. */
static bool allow_alternates(const GitFile *file, GBytes *after, GitVerdict *verdict)
{
    const GitSite *site = file->site;
    g_auto(GStrv) paths = git_alternates_parse(after);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *own = g_build_filename(site->common_dir, "objects", NULL);

    for (char **path = paths; *path; path++) {
        g_autofree char *real = meant_at_link(site, "/", *path);

        if (**path != '/' || !site->common_dir || strchr(real, '\n') ||
            (!g_str_equal(real, own) &&
             !g_strv_contains((const char *const *)site->alternates, real)))
            return refuse(verdict, *path);
        g_string_append_printf(text, "%s\n", real);
    }
    /* The lock is written piece by piece, and so is left as it comes until it is renamed. */
    if (!g_str_has_suffix(file->path, ".lock"))
        verdict->replacement = g_bytes_new(text->str, text->len);
    return true;
}

static bool allow_head(GBytes *after, GitVerdict *verdict)
{
    g_autoptr(GString) text = text_of(after);

    return g_str_has_prefix(text->str, "ref: refs/") || strspn(text->str, HEX) >= SHA1_DIGITS ||
           refuse(verdict, "neither a ref nor a commit");
}

/* As a config, a ref has no section, and a reflog's first line is a syntax error. */
static bool is_ref_or_reflog(GBytes *content)
{
    g_autoptr(GString) text = text_of(content);
    size_t digits = strspn(text->str, HEX);

    if (digits >= SHA1_DIGITS && text->str[digits] == ' ')
        return g_ascii_isxdigit(text->str[digits + 1]);
    return !memchr(text->str, '[', text->len);
}

/*
 * Git gives each submodule a core.worktree. The directory that it names could later be swapped for
 * a symlink, and the `.git` file serves as well, so a new value is left out.
 */
static void drop_new_worktree(const GitFile *file, const GitConfig *before, GString *text)
{
    g_autoptr(GitConfig) config = parse_text(text);
    const GitSetting *was = git_config_find(before, "core.worktree");
    g_autofree char *git_dir = g_path_get_dirname(file->path);
    g_autofree char *outer = outer_top(file->site, file->path, &file->place);

    /* Git adds a second one where the first reads as a comment. */
    for (unsigned i = config->settings->len; i-- > 0;) {
        const GitSetting *is = git_config_at(config, i);

        if (!g_str_equal(is->key, "core.worktree") || !is->value ||
            (was && g_strcmp0(was->value, is->value) == 0))
            continue;

        g_autofree char *named = meant_at_link(file->site, git_dir, is->value);
        if (path_below(named, outer))
            g_string_erase(text, (gssize)is->start, (gssize)(is->end - is->start));
    }
}

/* Git copies a value that goes on over several lines one line at a time. */
static void drop_unfinished_copy(GString *text, GBytes *stored, const GitConfig *before)
{
    if (strlen(text->str) != text->len ||
        (!g_str_has_suffix(text->str, "\\\n") && !g_str_has_suffix(text->str, "\\\r\n")))
        return;

    g_autoptr(GitConfig) config = parse_text(text);
    g_autoptr(GString) old = text_of(stored);
    unsigned count = config->settings->len;
    /* With a quote still open there is no last setting, and git would reject the file. */
    const GitSetting *last = config->valid && count > 0 ? git_config_at(config, count - 1) : NULL;
    size_t start = last ? last->start : config->stop;

    for (unsigned i = 0; i < before->settings->len; i++) {
        const GitSetting *was = git_config_at(before, i);

        if ((!last || g_str_equal(last->key, was->key)) &&
            g_str_has_prefix(old->str + was->start, text->str + start)) {
            g_string_truncate(text, start);
            return;
        }
    }
}

static bool allow_config(const GitFile *file, GBytes *stored, GBytes *after, GitVerdict *verdict)
{
    g_autofree char *dir = g_path_get_dirname(file->path);
    g_autofree char *name = g_ascii_strdown(strrchr(file->path, '/') + 1, -1);
    bool per_worktree = g_str_has_prefix(name, "config.worktree");
    bool draft = g_str_has_suffix(name, ".lock");
    g_autofree char *path =
        git_path_resolve(dir, per_worktree ? "config.worktree" : "config", NULL);
    g_autoptr(GBytes) locked = draft ? git_file_read(path, POLICY_CONTENT_LIMIT) : NULL;
    g_autoptr(GitConfig) before = git_config_parse(draft ? locked : stored);
    g_autoptr(GitConfig) peer = git_config_read(dir, per_worktree ? "config" : "config.worktree");
    g_autoptr(GString) text = text_of(after);

    /* A draft is stored as it comes, so it is judged with its marks. */
    if (draft)
        drop_unfinished_copy(text, locked, before);
    else
        g_string_replace(text, HIDDEN_MARK, "", 0);
    if (file->place.in_module)
        drop_new_worktree(file, before, text);

    g_autoptr(GitConfig) config = parse_text(text);
    GitConfigChange change = {
        before,        config, peer, .nested = !file->place.own, .per_worktree = per_worktree,
        .draft = draft};
    if (!config->valid)
        return refuse(verdict, "not valid as a git config");
    if (!git_keys_allow(&change, verdict->detail))
        return false;
    if (!draft && text->len != g_bytes_get_size(after))
        verdict->replacement = g_bytes_new(text->str, text->len);
    return true;
}

/* An index comes only as a fresh copy, for which there is no `before`. */
static bool allow_index(const GitFile *file, GBytes *before, GBytes *after, GitVerdict *verdict)
{
    g_autofree char *dir = g_path_get_dirname(file->path);
    g_autofree char *name = g_ascii_strdown(strrchr(file->path, '/') + 1, -1);

    if (before)
        return refuse(verdict, "an index cannot be written in place");

    GitIndex index = {.content = after, .shared = g_str_has_prefix(name, "sharedindex")};
    /* Git finds a base by its id, so the name tells the hash. */
    if (!g_str_has_prefix(name, "sharedindex."))
        index.hash = git_hash_of_repository(file->place.own ? file->site->common_dir : dir);
    else if (strlen(name) - strlen("sharedindex.") > SHA1_DIGITS)
        index.hash = GIT_HASH_SHA256;
    else
        index.hash = GIT_HASH_SHA1;
    if (!git_index_allow(&index, verdict->detail))
        return false;
    verdict->guard = GIT_GUARD_NESTED;
    return git_native_allow_index(file->site, file->place.own, &index, dir, verdict->detail);
}

static bool changes_hash_in_use(const GitFile *file, GBytes *before, GBytes *after)
{
    g_autofree char *dir = g_path_get_dirname(file->path);

    return g_ascii_strcasecmp(strrchr(file->path, '/'), "/config") == 0 &&
           git_hash_of_config(before) != git_hash_of_config(after) && git_hash_is_in_use(dir);
}

bool git_content_allow(const GitFile *file, GBytes *before, GBytes *after, GitVerdict *verdict)
{
    if (changes_hash_in_use(file, before, after))
        return refuse(verdict, "the index depends on the object format");
    switch (file->place.role) {
    case GIT_HEAD:
        return allow_head(after, verdict);
    case GIT_FILE:
        return allow_git_file(file, before, after, verdict);
    case GIT_ALTERNATES:
        return allow_alternates(file, after, verdict);
    case GIT_CONFIG_OR_REF:
        return is_ref_or_reflog(after) || allow_config(file, before, after, verdict);
    case GIT_CONFIG:
    case GIT_CONFIG_LOCK:
        return allow_config(file, before, after, verdict);
    case GIT_INDEX_OR_REF:
        return !git_index_has_signature(after) || allow_index(file, before, after, verdict);
    case GIT_INDEX:
    case GIT_INDEX_DRAFT:
        return allow_index(file, before, after, verdict);
    default:
        return false;
    }
}

bool git_content_is_shown(const GitFile *file)
{
    const GitSite *site = file->site;
    const char *in_entry = git_place_in_entry(&file->place);

    if (g_strcmp0(in_entry, "locked") == 0)
        return true;
    if (!site->link)
        return false;
    switch (file->place.role) {
    case GIT_FILE:
        return true;
    case GIT_ALTERNATES:
        return !g_str_has_suffix(file->path, ".lock");
    case GIT_CONFIG:
        return site->git_dir && path_below(file->path, site->git_dir) &&
               !path_below(file->path, site->workspace);
    default:
        return g_strcmp0(in_entry, "gitdir") == 0 && file->place.own;
    }
}

/* The real path, if `written` would not lead there from both places of `dir` in the sandbox. */
static char *needed_path(const GitSite *site, const char *dir, const char *written)
{
    g_autofree char *real = git_path_resolve(dir, written, NULL);
    g_autofree char *lexical = g_canonicalize_filename(written, dir);
    g_autofree char *at_link = meant_at_link(site, dir, written);

    return g_str_equal(real, lexical) && g_str_equal(real, at_link) ? NULL : g_steal_pointer(&real);
}

static GBytes *show_pointer(const GitFile *file, GBytes *stored, const char *prefix)
{
    g_autofree char *dir = g_path_get_dirname(file->path);
    g_autofree char *written = git_pointer_parse(stored, prefix);
    g_autofree char *needed = written ? needed_path(file->site, dir, written) : NULL;

    return needed ? line_of(prefix, needed) : NULL;
}

static GBytes *show_alternates(const GitFile *file, GBytes *stored)
{
    g_autofree char *objects = g_canonicalize_filename("../..", file->path);
    g_auto(GStrv) paths = git_alternates_parse(stored);
    g_autoptr(GString) text = g_string_new(NULL);
    bool differs = false;

    for (char **path = paths; *path; path++) {
        g_autofree char *needed = needed_path(file->site, objects, *path);

        differs |= needed != NULL;
        g_string_append_printf(text, "%s\n", needed ? needed : *path);
    }
    return differs ? g_bytes_new(text->str, text->len) : NULL;
}

/* core.worktree names the real path, so git at the link path would think itself outside. */
static GBytes *show_config(GBytes *stored)
{
    g_autoptr(GitConfig) config = git_config_parse(stored);
    const GitSetting *setting = git_config_find(config, "core.worktree");
    g_autoptr(GString) text = text_of(stored);

    if (!setting || memchr(text->str + setting->start, '\n', setting->end - setting->start))
        return NULL;
    g_string_insert(text, (gssize)setting->start, HIDDEN_MARK);
    return g_bytes_new(text->str, text->len);
}

GBytes *git_content_show(const GitFile *file, GBytes *stored)
{
    /* Git does not try to prune a locked worktree, although its tree is out of sight. */
    if (g_strcmp0(git_place_in_entry(&file->place), "locked") == 0)
        return stored ? NULL : line_of("", "kept by wsfs");
    switch (file->place.role) {
    case GIT_FILE:
        return show_pointer(file, stored, GITDIR);
    case GIT_ALTERNATES:
        return show_alternates(file, stored);
    case GIT_CONFIG:
        return show_config(stored);
    default:
        return show_pointer(file, stored, "");
    }
}

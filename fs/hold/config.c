#include "fs/hold/config.h"

#include <fcntl.h>
#include <string.h>

#include "fs/core/replace.h"
#include "fs/record/report.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/git/format/config_edit.h"
#include "policy/git/shown.h"

/* Each costs a reading of the whole config. Further keys stay held. */
#define MOST_TRIES 200

/* One look at the host's config and the view's. */
typedef struct {
    const Policy *policy;
    const Held *held;
    const HeldEntry *entry;
    char *base;      /* see held_describe() */
    char *host;      /* "" if it has none */
    char *view;      /* NULL if either is no config */
    char *lost;      /* see HeldEntry */
    char *published; /* what the host is to have, or NULL */
    PolicyDecision last_allowed;
} Split;

static void split_clear(Split *split)
{
    char *texts[] = {split->base, split->host, split->view, split->lost, split->published};

    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Split, split_clear)

static Split split_new(const Call *call, const HeldEntry *entry)
{
    const Held *held = call->fs->config.held;
    Split split = {call->fs->config.policy, held, entry,
                   .base = held_describe(held->host, entry->path)};
    g_autofree char *view = split.base ? held_read_config(held, entry, &split.lost) : NULL;

    split.host = held_read_text(held->host, entry->path) ?: g_strdup("");
    if (view) {
        GString *text = g_string_new(view);

        g_string_replace(text, GIT_HIDDEN_MARK, "", 0);
        split.view = g_string_free(text, FALSE);
    }
    return split;
}

static GBytes *bytes_of(const char *text)
{
    return g_bytes_new_static(text, strlen(text));
}

/* What the policy says to git's own way of writing the config. */
static PolicyDecision decide_publishing(const Split *split)
{
    g_autofree char *lock = g_strconcat(split->entry->path, ".lock", NULL);

    return policy_decide(split->policy, &(PolicyChange){.op = POLICY_RENAME,
                                                        .type = S_IFREG,
                                                        .path = lock,
                                                        .to = split->entry->path});
}

/* In place, as whoever has the file open expects. */
static int store_view(const Split *split)
{
    g_autofree char *stored = held_read_text(split->held->files, split->entry->path);

    if (g_strcmp0(stored, split->view) == 0)
        return 0;

    g_autoptr(GBytes) content = bytes_of(split->view);
    g_auto(Fd) fd =
        open_beneath(split->held->files, split->entry->path + 1, O_WRONLY | O_NONBLOCK, 0);
    return fd < 0 ? fd : file_write(fd, content);
}

/* With `finished`, the store gets the view's text, and the keys that differ now count as held. */
static int store(const Split *split, bool finished)
{
    g_autoptr(GPtrArray) changed = git_config_changed_keys(split->host, split->view);
    g_autoptr(GString) keys = g_string_new(finished ? "" : split->entry->keys);

    for (unsigned i = 0; finished && i < changed->len; i++)
        g_string_append_printf(keys, "%s\n", (const char *)changed->pdata[i]);
    return (finished ? store_view(split) : 0)
               ?: held_table_put(split->held->table, &(HeldEntry){.path = split->entry->path,
                                                                  .state = HELD_ACTIVE,
                                                                  .base = split->base,
                                                                  .config = split->host,
                                                                  .keys = keys->str,
                                                                  .lost = split->lost});
}

int hold_config_begin(Call *call, const HeldEntry *entry)
{
    g_auto(Split) split = split_new(call, entry);
    PolicyDecision decision = decide_publishing(&split);
    /* A run that was killed as it wrote has left keys that nothing has looked at. */
    bool unguarded = !decision.error && !decision.validation;

    return split.view && (unguarded || !g_str_equal(split.base, entry->base)) ? store(&split, true)
                                                                              : 0;
}

/* Makes `text` what the host is to have, if the policy allows it. */
static bool try_text(Split *split, const char *text)
{
    g_autoptr(GBytes) before = *split->base ? bytes_of(split->host) : NULL;
    g_autoptr(GBytes) after = bytes_of(text);
    PolicyDecision decision = policy_validate(split->policy, split->entry->path, before, after);
    g_autoptr(GBytes) replacement = g_steal_pointer(&decision.replacement);
    size_t size = 0;
    const char *data = g_bytes_get_data(replacement ?: after, &size);

    if (decision.error)
        return false;
    g_free(split->published);
    split->published = g_strndup(size ? data : "", size);
    split->last_allowed = decision;
    return true;
}

/* A remote's settings go together, so that the host is not left with half a remote. */
static bool go_together(const char *key, const char *other)
{
    size_t length = (size_t)(strrchr(key, '.') - key);

    return g_str_has_prefix(key, "remote.") && strrchr(other, '.') == other + length &&
           strncmp(key, other, length) == 0;
}

/* Takes the first key, and those that go with it, out of `keys`. */
static GPtrArray *take_group(GPtrArray *keys)
{
    GPtrArray *group = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(group, g_ptr_array_steal_index(keys, 0));
    for (unsigned i = keys->len; i-- > 0;)
        if (go_together(group->pdata[0], keys->pdata[i]))
            g_ptr_array_add(group, g_ptr_array_steal_index(keys, i));
    return group;
}

static bool may_try(const Split *split, const GPtrArray *keys, const GitConfig *view, bool finished)
{
    g_autofree char *held = g_strconcat("\n", split->entry->keys, NULL);

    for (unsigned i = 0; i < MIN(keys->len, MOST_TRIES); i++) {
        g_autofree char *line = g_strconcat("\n", keys->pdata[i], "\n", NULL);

        if (strstr(held, line) || (!finished && !git_config_find(view, keys->pdata[i])))
            return false;
    }
    return keys->len <= MOST_TRIES;
}

static void choose(Split *split, bool finished)
{
    g_autoptr(GitConfig) view = git_config_parse_text(split->view);
    g_autoptr(GPtrArray) keys = git_config_changed_keys(split->host, split->view);

    if (!view->valid || decide_publishing(split).error)
        return;
    if (may_try(split, keys, view, finished) && try_text(split, split->view)) {
        g_free(split->view);
        split->view = g_strdup(split->published);
        return;
    }
    for (unsigned tries = 0; keys->len > 0 && tries < MOST_TRIES; tries++) {
        g_autoptr(GPtrArray) group = take_group(keys);
        g_autofree char *text =
            may_try(split, group, view, finished)
                ? git_config_copy_keys(split->published ?: split->host, split->view, group)
                : NULL;

        if (text)
            try_text(split, text);
    }
}

static int write_host(Call *call, Split *split)
{
    const char *path = split->entry->path, *detail = split->last_allowed.detail;
    g_autofree char *above = g_path_get_dirname(path);
    g_autoptr(GBytes) content = bytes_of(split->published);
    struct stat st;
    g_auto(Fd) dir = held_reach(split->held->host, above, NULL);
    g_auto(Fd) like = held_reach(*split->base ? split->held->host : split->held->files, path, &st);

    /* The whole repository is held. */
    if (!S_ISDIR(held_type(split->held->host, above)) || like < 0)
        return 0;
    fd_clear(&like);
    st.st_mtim.tv_nsec = UTIME_NOW;

    int result = replace_file(dir, call->at.name, content, &st, 0, NULL);
    if (result < 0)
        return result;
    policy_commit(split->policy,
                  &(PolicyChange){.op = POLICY_CREATE, .type = S_IFREG, .path = path});
    report_event(call->fs, &(FsEvent){.kind = *split->base ? FS_EVENT_WRITE : FS_EVENT_CREATE,
                                      .op = call->event.op,
                                      .path = path,
                                      .st = &st,
                                      .sight = call->at.sight,
                                      .detail = *detail ? detail : NULL});
    g_free(split->base);
    g_free(split->host);
    split->base = held_describe(split->held->host, path) ?: g_strdup("");
    split->host = g_steal_pointer(&split->published);
    return 0;
}

int hold_config_publish(Call *call, bool finished)
{
    const Held *held = call->fs->config.held;
    g_autoptr(HeldEntry) entry = held_table_find(held->table, call->at.path);

    if (!entry || !entry->config || entry->state != HELD_ACTIVE)
        return 0;

    g_auto(Split) split = split_new(call, entry);
    if (!split.view || (!finished && !g_str_equal(split.base, entry->base)))
        return 0;
    /* Where nothing is validated, what comes from another held file has to stay here. */
    if (!call->holding.had_held_source || decide_publishing(&split).validation)
        choose(&split, finished);

    int result =
        split.published && !g_str_equal(split.published, split.host) ? write_host(call, &split) : 0;
    if (result < 0)
        return result;
    if (finished && *split.base && g_str_equal(split.host, split.view) && !*split.lost)
        return held_drop(held, entry->path);
    return store(&split, finished);
}

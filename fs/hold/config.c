#include "fs/hold/config.h"

#include <fcntl.h>
#include <string.h>

#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/git/format/config_edit.h"
#include "policy/git/format/pointer.h"
#include "policy/git/shown.h"

/* Each costs a reading of the whole config. Further keys stay held. */
#define MOST_TRIES 200

static GBytes *bytes_of(const char *text)
{
    return g_bytes_new(text, strlen(text));
}

/* NULL if it has a NUL. */
static char *text_of(GBytes *content)
{
    size_t size;
    const char *data = g_bytes_get_data(content, &size);

    return size > 0 && memchr(data, '\0', size) ? NULL : g_strndup(size ? data : "", size);
}

bool hold_config_may_reach_host(const Call *call)
{
    /* Undo takes back the host's side by itself. */
    if (!call->holds || call->change.hold)
        return !call->holds;

    g_autofree char *lock = g_strconcat(call->at.path, ".lock", NULL);
    PolicyChange as_git = {.op = POLICY_RENAME, .type = S_IFREG, .path = lock, .to = call->at.path};
    PolicyDecision decision = policy_decide(call->fs->config.policy, &as_git);

    /* Where nothing is validated, what has been held would pass with the rest. */
    return !decision.error && (decision.validated || call->source.backing != BACKING_HELD);
}

GBytes *hold_config_complete(const Call *call, GBytes *base, GBytes *written)
{
    const Fs *fs = call->fs;
    const char *path = call->at.path;
    g_autofree char *now = held_read_text(call->holds ? fs->config.held->files : fs->root_fd, path);
    g_autofree char *text = text_of(written);

    if (!now || !text)
        return g_bytes_ref(written);

    g_autoptr(GBytes) stored = bytes_of(now);
    bool is_shown = !base && call->req && call->at.sight.source == POLICY_FROM_SHOWN;
    const Held *held = call->holds ? fs->config.held : NULL;
    g_autoptr(GBytes) shown =
        is_shown ? held_shown_content(held, fs->config.policy, path, stored) : NULL;
    g_autoptr(GString) seen = git_text_of(base ?: shown ?: stored);
    g_autoptr(GString) unmarked = g_string_new(text);

    g_string_replace(seen, GIT_HIDDEN_MARK, "", 0);
    g_string_replace(unmarked, GIT_HIDDEN_MARK, "", 0);
    if (g_str_equal(seen->str, now) || !git_config_is_valid(now) ||
        !git_config_is_valid(unmarked->str))
        return bytes_of(unmarked->str);

    /* The stored text is the one to edit, so that what the run never saw stays where it is. */
    g_autoptr(GPtrArray) keys = git_config_changed_keys(seen->str, unmarked->str);
    g_autofree char *whole = git_config_copy_keys(now, unmarked->str, keys);
    return bytes_of(whole);
}

/* In place, as whoever has the file open expects. */
static int write_store(const Held *held, const char *path, const char *text)
{
    g_autofree char *stored = held_read_text(held->files, path);

    if (g_strcmp0(stored, text) == 0)
        return 0;

    g_autoptr(GBytes) content = bytes_of(text);
    g_auto(Fd) fd = open_beneath(held->files, path + 1, O_WRONLY | O_NONBLOCK, 0);
    return fd < 0 ? fd : file_write(fd, content);
}

static int enter(const Held *held, const char *path, const char *host, const char *lost)
{
    g_autoptr(GBytes) content = bytes_of(host);
    struct stat st;
    g_auto(Fd) fd = held_reach(held->host, path, &st);

    if (fd < 0)
        return fd;

    g_autofree char *base = held_describe_content(st.st_mode, content);
    return held_table_put(
        held->table,
        &(HeldEntry){
            .path = path, .state = HELD_ACTIVE, .base = base, .config = host, .lost = lost});
}

int hold_config_note_host(const Held *held, const char *path, const char *text)
{
    g_autoptr(HeldEntry) entry = held_table_find(held->table, path);

    return enter(held, path, text, entry->lost);
}

int hold_config_catch_up(const Held *held, const HeldEntry *entry)
{
    g_autofree char *host = held_read_text(held->host, entry->path);
    g_autofree char *lost = NULL;
    g_autofree char *view = host ? held_read_config(held, entry, host, &lost) : NULL;

    if (!view)
        return 0;
    return write_store(held, entry->path, view) ?: enter(held, entry->path, host, lost);
}

/* The choice of the keys that the host is to get. */
typedef struct {
    const Policy *policy;
    const HeldEntry *entry;
    char *allowed;          /* the host's text with the keys that have passed so far, or NULL */
    PolicyDecision verdict; /* on that */
} Choice;

static bool try_text(Choice *choice, const char *text)
{
    const HeldEntry *entry = choice->entry;
    g_autoptr(GBytes) before = *entry->base ? bytes_of(entry->config) : NULL;
    g_autoptr(GBytes) after = bytes_of(text);
    PolicyDecision verdict = policy_validate(choice->policy, entry->path, before, after);
    g_autoptr(GBytes) replacement = g_steal_pointer(&verdict.replacement);

    if (verdict.error)
        return false;
    g_free(choice->allowed);
    choice->allowed = text_of(replacement ?: after);
    choice->verdict = verdict;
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

static bool none_is_held(const GPtrArray *keys, GPtrArray *held)
{
    for (unsigned i = 0; i < MIN(keys->len, MOST_TRIES); i++)
        if (g_ptr_array_find_with_equal_func(held, keys->pdata[i], g_str_equal, NULL))
            return false;
    return keys->len <= MOST_TRIES;
}

/* Returns whether the whole text has passed. */
static bool choose(Choice *choice, const char *before, const char *text)
{
    const char *host = choice->entry->config;
    g_autoptr(GPtrArray) held = git_config_changed_keys(host, before);
    g_autoptr(GPtrArray) keys = git_config_changed_keys(host, text);

    if (none_is_held(keys, held) && try_text(choice, text))
        return true;
    for (unsigned tries = 0; keys->len > 0 && tries < MOST_TRIES; tries++) {
        g_autoptr(GPtrArray) group = take_group(keys);
        g_autofree char *more = none_is_held(group, held)
                                    ? git_config_copy_keys(choice->allowed ?: host, text, group)
                                    : NULL;

        if (more)
            try_text(choice, more);
    }
    return false;
}

char *hold_config_choose(Call *call, const char *before)
{
    const Held *held = call->fs->config.held;
    g_autoptr(HeldEntry) entry = held_table_find(held->table, call->at.path);
    g_autofree char *text = held_read_text(held->files, call->at.path);

    if (!entry || !entry->config || !text || !git_config_is_valid(text))
        return NULL;

    Choice choice = {.policy = call->fs->config.policy, .entry = entry};
    /* The policy may have left something out of it. */
    if (choose(&choice, before, text))
        write_store(held, entry->path, choice.allowed);
    if (g_strcmp0(choice.allowed, entry->config) == 0)
        g_clear_pointer(&choice.allowed, g_free);
    call_set_detail(call, choice.verdict.detail);
    return choice.allowed;
}

bool hold_config_is_empty(const Call *call)
{
    const Held *held = call->fs->config.held;
    g_autoptr(HeldEntry) entry = held_table_find(held->table, call->at.path);
    g_autofree char *text = held_read_text(held->files, call->at.path);

    return entry && *entry->base && text && g_strcmp0(entry->config, text) == 0 && !*entry->lost;
}

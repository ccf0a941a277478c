#include "policy/git/keys.h"

#include <string.h>

#include "policy/base/path.h"
#include "policy/base/text.h"
#include "policy/git/format/secrets.h"
#include "policy/git/shown.h"

#define ALNUM "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* The config before or after the change, indexed. */
typedef struct {
    GHashTable *keys;
    GHashTable *identities;
    GHashTable *urls; /* by the remote's name */
} Side;

typedef struct {
    const GitConfigChange *change;
    Side old, new;
} Trial;

typedef enum {
    ANY_VALUE,
    NO_OPTION,  /* git passes it to another git command */
    FORMAT,     /* a repository format that git knows */
    PLAIN_WORD, /* not a "!command" or a path */
    REMOTE,     /* git takes an unknown remote for a path, where a repository with hooks may be */
    OF_REMOTE,  /* a setting of a remote that has a URL, for the same reason */
    OF_NETWORK_REMOTE,
    REMOTE_URL,
    SUBMODULE_URL,
    MODULE_DIR, /* below modules/, where all is guarded */
} ValueRule;

typedef enum {
    WORKTREE, /* also in config.worktree, which git may or may not read */
    SHARED,   /* in the config of any repository */
    KEPT,     /* the same, but the workspace's repository cannot lose it */
    NESTED,   /* what init and clone write, so only in submodules and nested repositories */
} Scope;

typedef struct {
    const char *key;
    ValueRule rule;
    Scope scope;
} Key;

static const Key keys[] = {
    {"branch.*.remote", REMOTE, SHARED},              /* tracking */
    {"branch.*.pushremote", REMOTE, SHARED},          /* tracking a fork */
    {"branch.*.merge", NO_OPTION, SHARED},            /* tracking */
    {"branch.*.rebase", ANY_VALUE, SHARED},           /* branch.autoSetupRebase sets it */
    {"branch.*.description", ANY_VALUE, SHARED},      /* text */
    {"remote.*.url", REMOTE_URL, NESTED},             /* clone */
    {"remote.*.fetch", OF_REMOTE, NESTED},            /* clone */
    {"remote.*.tagopt", ANY_VALUE, NESTED},           /* clone --no-tags; compared, not passed on */
    {"remote.*.mirror", OF_REMOTE, NESTED},           /* clone --mirror */
    {"remote.*.promisor", OF_NETWORK_REMOTE, NESTED}, /* clone --filter */
    {"remote.*.partialclonefilter", OF_NETWORK_REMOTE, NESTED}, /* clone --filter */
    {"submodule.*.url", SUBMODULE_URL, SHARED},                 /* submodule init */
    {"submodule.*.active", ANY_VALUE, SHARED},                  /* submodule init */
    {"submodule.*.update", PLAIN_WORD, SHARED},            /* init copies it from .gitmodules */
    {"submodule.*.gitdir", MODULE_DIR, SHARED},            /* with extensions.submodulePathConfig */
    {"extensions.submodulepathconfig", ANY_VALUE, NESTED}, /* init */
    {"submodule.active", ANY_VALUE, NESTED},               /* clone --recurse-submodules */
    {"submodule.alternatelocation", PLAIN_WORD, NESTED},   /* clone passes it down */
    {"submodule.alternateerrorstrategy", PLAIN_WORD, NESTED}, /* likewise */
    {"core.sparsecheckout", ANY_VALUE, WORKTREE},             /* sparse-checkout */
    {"core.sparsecheckoutcone", ANY_VALUE, WORKTREE},         /* sparse-checkout */
    {"index.sparse", ANY_VALUE, WORKTREE},                    /* sparse-checkout */
    {"extensions.worktreeconfig", ANY_VALUE, KEPT},           /* sparse-checkout */
    {"core.repositoryformatversion", FORMAT, KEPT},           /* raised along with an extension */
    {"lfs.repositoryformatversion", ANY_VALUE, SHARED},       /* any LFS command sets it */
    {"lfs.*.access", ANY_VALUE, SHARED},                      /* LFS notes how a server logs in */
    {"lfs.*.locksverify", ANY_VALUE, SHARED},                 /* LFS notes what a server supports */
    {"core.bare", ANY_VALUE, NESTED},                         /* init */
    {"core.filemode", ANY_VALUE, NESTED},                     /* init */
    {"core.symlinks", ANY_VALUE, NESTED},                     /* init */
    {"core.ignorecase", ANY_VALUE, NESTED},                   /* init */
    {"core.precomposeunicode", ANY_VALUE, NESTED},            /* init, in gitoxide and JGit */
    {"core.logallrefupdates", ANY_VALUE, NESTED},             /* init */
    {"core.sharedrepository", ANY_VALUE, NESTED}, /* init; modes there can be changed anyway */
    {"receive.denynonfastforwards", ANY_VALUE, NESTED}, /* init sets it along with that */
    {"extensions.objectformat", ANY_VALUE, NESTED},     /* init */
    {"extensions.refstorage", PLAIN_WORD, NESTED},      /* init */
};

static bool is_in_scope(const GitConfigChange *change, Scope scope)
{
    return change->per_worktree ? scope == WORKTREE : scope != NESTED || change->nested;
}

static const Key *find_key(const Trial *trial, const char *name)
{
    for (const Key *key = keys; key < keys + G_N_ELEMENTS(keys); key++)
        if (git_key_matches(name, key->key))
            return is_in_scope(trial->change, key->scope) ? key : NULL;
    return NULL;
}

static bool is_word(const char *text, const char *characters)
{
    return g_ascii_isalnum(*text) && text[strspn(text, characters)] == '\0';
}

static bool has_control(const char *text)
{
    while (*text && !g_ascii_iscntrl(*text))
        text++;
    return *text != '\0';
}

/* [USER@]HOST[:PORT] up to one of `ends`, of which ssh can take no part for an option. */
static const char *skip_host(const char *text, const char *ends)
{
    size_t length = strcspn(text, ends);
    g_autofree char *host = g_strndup(text, length);

    return is_word(host, ALNUM "._-@:") && !strstr(host, "@-") ? text + length : NULL;
}

/* Any other scheme, and "NAME::", starts a helper program. */
static bool is_network_url(const char *url)
{
    static const char *const schemes[] = {"https://", "ssh://", "http://", "git://"};

    if (has_control(url))
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(schemes); i++)
        if (g_str_has_prefix(url, schemes[i]))
            return skip_host(url + strlen(schemes[i]), "/") != NULL;

    const char *path = skip_host(url, ":");
    return path && *path == ':' && path[1] != ':' && path[1] != '-' &&
           !g_str_has_prefix(path, "://");
}

/* A run is not shown a login that is in the host's config, so its own has to stay held. */
static bool is_clone_source(const char *url)
{
    g_autofree char *shown = git_text_without_logins(url);
    bool local = *url == '/' || g_str_has_prefix(url, "./") || g_str_has_prefix(url, "../") ||
                 g_str_has_prefix(url, "file:///");

    return local ? !has_control(url) : is_network_url(url) && g_str_equal(shown, url);
}

static bool allows_remote_url(const Trial *trial, const char *name, const char *url)
{
    /* Only a repository's first remotes: a later URL would take the user's pushes elsewhere. */
    return name && is_word(name, ALNUM "._-") && is_clone_source(url) &&
           g_hash_table_size(trial->old.urls) == 0;
}

static bool is_module_dir(const GitConfigChange *change, const char *value)
{
    if (path_climbs(value) || *value != '/' || !change->site)
        return !path_climbs(value) && g_str_has_prefix(value, ".git/modules/");

    g_autofree char *real = git_meant_at_link(change->site, "/", value);
    return path_below(real, change->git_dir) && git_path_find(change->site, real, true).in_module;
}

static const char *remote_url(const Trial *trial, const char *name)
{
    return g_hash_table_lookup(trial->new.urls, name);
}

static bool allows_value(const Trial *trial, ValueRule rule, const GitSetting *setting)
{
    g_autofree char *name = git_key_subsection(setting->key);
    const char *url = name ? remote_url(trial, name) : NULL;
    const char *value = setting->value;

    if (rule == ANY_VALUE || !value)
        return rule == ANY_VALUE;
    switch (rule) {
    case NO_OPTION:
        return *value != '-';
    case FORMAT:
        return g_str_equal(value, "1") || (trial->change->nested && g_str_equal(value, "0"));
    case PLAIN_WORD:
        return is_word(value, ALNUM);
    case REMOTE:
        return g_str_equal(value, ".") || (*value != '-' && remote_url(trial, value));
    case OF_REMOTE:
        return *value != '-' && url;
    case OF_NETWORK_REMOTE:
        return url && is_network_url(url);
    case REMOTE_URL:
        return allows_remote_url(trial, name, value);
    case MODULE_DIR:
        return is_module_dir(trial->change, value);
    case SUBMODULE_URL:
        /* Git itself refuses a submodule's local path unless protocol.file.allow is set. */
        return is_clone_source(value);
    default:
        return false;
    }
}

static bool is_same(const GitSetting *a, const GitSetting *b)
{
    return g_str_equal(a->key, b->key) && g_strcmp0(a->value, b->value) == 0;
}

/* sparse-checkout moves these two between config and config.worktree, copy first. */
static bool is_being_moved(const Trial *trial, const GitSetting *setting)
{
    if (!g_str_equal(setting->key, "core.bare") && !g_str_equal(setting->key, "core.worktree"))
        return false;

    const GitSetting *copy = git_config_find(trial->change->peer, setting->key);
    return copy && is_same(copy, setting);
}

static bool is_branch_setting(const GitSetting *setting)
{
    return g_str_has_prefix(setting->key, "branch.") &&
           strchr(setting->key + strlen("branch."), '.');
}

static bool may_remove(const Trial *trial, const GitSetting *setting)
{
    const Key *key = find_key(trial, setting->key);

    if (git_key_matches(setting->key, "remote.*url"))
        return false;
    if (trial->change->nested || is_branch_setting(setting) || is_being_moved(trial, setting))
        return true;
    if (key && key->scope == KEPT)
        return git_config_find(trial->change->after, setting->key) != NULL;
    return key != NULL;
}

/* Key and value as one string. A branch's settings follow it to any name when it is renamed. */
static char *identity(const GitSetting *setting)
{
    return g_strconcat(is_branch_setting(setting) ? strrchr(setting->key, '.') : setting->key,
                       setting->value ? "\n" : NULL, setting->value, NULL);
}

static bool is_among(GHashTable *set, const GitSetting *setting)
{
    g_autofree char *text = identity(setting);

    return g_hash_table_contains(set, text);
}

static Side side_of(const GitConfig *config)
{
    Side side = {g_hash_table_new(g_str_hash, g_str_equal),
                 g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                 g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};

    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);

        g_hash_table_add(side.keys, setting->key);
        g_hash_table_add(side.identities, identity(setting));
        if (git_key_matches(setting->key, "remote.*.url") && setting->value)
            g_hash_table_insert(side.urls, git_key_subsection(setting->key), setting->value);
    }
    return side;
}

static bool refuse(GString *detail, const char *key, const char *how)
{
    g_string_printf(detail, "%s%s", key, how);
    return false;
}

static bool allows_additions(const Trial *trial, GString *detail)
{
    const GitConfig *after = trial->change->after;

    for (unsigned i = 0; i < after->settings->len; i++) {
        const GitSetting *setting = git_config_at(after, i);

        if (is_among(trial->old.identities, setting) || is_being_moved(trial, setting))
            continue;
        const Key *key = find_key(trial, setting->key);
        if (!key || !allows_value(trial, key->rule, setting))
            return refuse(detail, setting->key, "");
        if (key->rule == REMOTE_URL || key->rule == SUBMODULE_URL)
            g_string_append_printf(detail, "%s%s=%s", detail->len ? ", " : "", setting->key,
                                   setting->value);
    }
    return true;
}

static bool allows_removals(const Trial *trial, GString *detail)
{
    const GitConfig *before = trial->change->before;

    for (unsigned i = 0; i < before->settings->len; i++) {
        const GitSetting *setting = git_config_at(before, i);

        if (!is_among(trial->new.identities, setting) && !may_remove(trial, setting))
            return refuse(detail, setting->key, " (removed)");
    }
    return true;
}

/* Whether the setting's place among the others matters. A remote's first URL is the one fetched. */
static bool is_ordered(const Trial *trial, const GitSetting *setting)
{
    const Key *key = find_key(trial, setting->key);

    return key ? key->rule == REMOTE_URL : !is_branch_setting(setting);
}

/* The next such setting, from *index on, whose key the other file has too. */
static const GitSetting *next_ordered(const Trial *trial, const GitConfig *config,
                                      GHashTable *other_keys, unsigned *index)
{
    while (*index < config->settings->len) {
        const GitSetting *setting = git_config_at(config, (*index)++);

        if (is_ordered(trial, setting) && g_hash_table_contains(other_keys, setting->key))
            return setting;
    }
    return NULL;
}

/* The last value wins, so moving, repeating or dropping one of several changes a setting too. */
static bool allows_order(const Trial *trial, GString *detail)
{
    const GitConfigChange *change = trial->change;
    unsigned old_index = 0;
    unsigned new_index = 0;

    for (;;) {
        const GitSetting *was = next_ordered(trial, change->before, trial->new.keys, &old_index);
        const GitSetting *is = next_ordered(trial, change->after, trial->old.keys, &new_index);

        if (!is && !was)
            return true;
        if (!was || !is || !is_same(was, is))
            return refuse(detail, is ? is->key : was->key, " (moved)");
    }
}

bool git_keys_allow(const GitConfigChange *change, GString *detail)
{
    Trial trial = {change, side_of(change->before), side_of(change->after)};
    bool allowed = allows_additions(&trial, detail) && allows_order(&trial, detail) &&
                   allows_removals(&trial, detail);
    GHashTable *tables[] = {trial.old.keys, trial.old.identities, trial.old.urls,
                            trial.new.keys, trial.new.identities, trial.new.urls};

    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_hash_table_unref(tables[i]);
    return allowed;
}

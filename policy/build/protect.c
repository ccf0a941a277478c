/* What is protected without being asked for, apart from git. */
#include <errno.h>
#include <fcntl.h>

#include "policy/base/text.h"
#include "policy/build/builder.h"

#define STORE(path, what)                                                                          \
    {                                                                                              \
        RULE_HIDE, "~/" path, RULE_BUILT_IN, what, .source = RULE_FROM_WSFS                        \
    }

/* Hidden as if by a first line, so only a rule that names a store, or a path in it, shows it. */
static const Rule CREDENTIAL_STORES[] = {
    STORE(".ssh", "ssh keys"),
    STORE(".gnupg", "OpenPGP keys"),
    STORE(".password-store", "passwords"),
    STORE(".local/share/keyrings", "the desktop's keyrings"),
    STORE(".local/share/kwalletd", "the desktop's keyrings"),
    STORE(".pki", "client certificates"),
    STORE(".Xauthority", "the key to the display"),
    STORE(".netrc", "passwords for servers"),
    STORE(".pgpass", "database passwords"),
    STORE(".my.cnf", "database passwords"),
    STORE(".git-credentials", "git passwords"),
    STORE(".config/git/credentials", "git passwords"),
    STORE(".config/gh", "GitHub tokens"),
    STORE(".config/glab-cli", "GitLab tokens"),
    STORE(".aws", "cloud credentials"),
    STORE(".azure", "cloud credentials"),
    STORE(".oci", "cloud credentials"),
    STORE(".config/gcloud", "cloud credentials"),
    STORE(".config/rclone", "cloud credentials"),
    STORE(".s3cfg", "cloud credentials"),
    STORE(".kube", "cluster credentials"),
    STORE(".vault-token", "a Vault token"),
    STORE(".terraform.d/credentials.tfrc.json", "Terraform tokens"),
    STORE(".config/sops", "keys to encrypted secrets"),
    STORE(".config/op", "a password manager's session"),
    STORE(".docker/config.json", "registry tokens"),
    STORE(".config/containers/auth.json", "registry tokens"),
    STORE(".npmrc", "registry tokens"),
    STORE(".yarnrc.yml", "registry tokens"),
    STORE(".pypirc", "registry tokens"),
    STORE(".config/pypoetry/auth.toml", "registry tokens"),
    STORE(".local/share/uv/credentials", "registry tokens"),
    STORE(".cargo/credentials", "registry tokens"),
    STORE(".cargo/credentials.toml", "registry tokens"),
    STORE(".gem/credentials", "registry tokens"),
    STORE(".local/share/gem/credentials", "registry tokens"),
    STORE(".m2/settings.xml", "registry tokens"),
    STORE(".gradle/gradle.properties", "registry tokens"),
    STORE(".cache/huggingface/token", "a model hub's token"),
    STORE(".cache/huggingface/stored_tokens", "a model hub's tokens"),
    STORE(".claude/.credentials.json", "an agent's login"),
    STORE(".codex/auth.json", "an agent's login"),
    STORE(".mozilla", "a browser's cookies and passwords"),
    STORE(".config/google-chrome", "a browser's cookies and passwords"),
    STORE(".config/chromium", "a browser's cookies and passwords"),
};

/* A store is also hidden where one of these has moved it. */
static const struct {
    const char *variable;
    const char *usual;
} MOVED_BY[] = {
    {"XDG_CONFIG_HOME", "~/.config"},   {"XDG_DATA_HOME", "~/.local/share"},
    {"XDG_CACHE_HOME", "~/.cache"},     {"GNUPGHOME", "~/.gnupg"},
    {"CARGO_HOME", "~/.cargo"},         {"DOCKER_CONFIG", "~/.docker"},
    {"CLAUDE_CONFIG_DIR", "~/.claude"}, {"CODEX_HOME", "~/.codex"},
};

static const Entry OWN_STATE_ENTRY = {&GUARDS[GUARD_OWN_STATE], .effect = EFFECT_RO};
static const Entry PRIVATE_STATE_ENTRY = {&GUARDS[GUARD_PRIVATE_STATE], .effect = EFFECT_HIDE};
static const Entry NO_REPOSITORY_ENTRY = {&GUARDS[GUARD_NO_REPOSITORY], .effect = EFFECT_HIDE};
static const Entry LINKS_ENTRY = {&GUARDS[GUARD_LINKS], .effect = EFFECT_HIDE};
static const Entry PATH_ENTRY = {&GUARDS[GUARD_PATH], .effect = EFFECT_RO};

/* Keeps a search out of mounts that the run has no use for: they may hang. */
static bool is_in_use(const char *path, const void *data)
{
    const Builder *builder = data;
    struct statx st;

    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, 0, &st) <
        0)
        return errno == EACCES; /* the search reports it */
    if (!(st.stx_attributes & (STATX_ATTR_MOUNT_ROOT | STATX_ATTR_AUTOMOUNT)) ||
        path_below(builder->spec->home, path))
        return true;
    for (unsigned i = 0; i < builder->targets->len; i++) {
        const Target *target = builder->targets->pdata[i];

        if (path_below(path, target->trace->real) || path_below(target->trace->real, path) ||
            path_below(target->as_written, path))
            return true;
    }
    return false;
}

static void list_once(Builder *builder, const Rule *rule)
{
    if (!g_ptr_array_find(builder->policy->in_force, rule, NULL))
        g_ptr_array_add(builder->policy->in_force, (void *)rule);
}

static void revoke_inferred(const Builder *builder, const char *store)
{
    for (unsigned i = 0; i < builder->targets->len; i++) {
        const Target *target = builder->targets->pdata[i];

        if (target->rule->inferred && target->entry && path_below(target->trace->real, store))
            target->entry->reach = REACH_TIGHTEN;
    }
}

static void hide_store_at(Builder *builder, const Rule *rule, const char *base, const char *path)
{
    g_autoptr(PathTrace) trace = path_trace(base, path, is_in_use, builder);
    Entry entry = {rule, .effect = EFFECT_HIDE, .reach = REACH_GRANTED};
    const Entry *added = builder_add_entry(builder, trace->real, entry);

    if (strcmp(trace->name, trace->real) != 0)
        builder_add_entry(builder, trace->name, entry);
    table_node(builder->table, trace->name)->is_store = true;
    table_node(builder->table, trace->real)->is_store = true;
    revoke_inferred(builder, trace->real);

    g_auto(Match) match;
    table_walk(builder->table, trace->real, true, &match);
    if (match.hider == added)
        list_once(builder, rule);
    if (!match_shows_host(&match))
        builder_pin(builder, trace, added);
}

static void hide_store(Builder *builder, const Rule *rule)
{
    hide_store_at(builder, rule, builder->spec->home, rule->value + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(MOVED_BY); i++) {
        const char *rest = path_below(rule->value, MOVED_BY[i].usual);
        const char *moved = rest ? g_getenv(MOVED_BY[i].variable) : NULL;

        if (moved && *moved == '/') {
            g_autofree char *path = g_build_filename(moved, rest, NULL);
            hide_store_at(builder, rule, "/", path);
        }
    }
}

static void add_guard(Builder *builder, const char *path, const Entry *entry)
{
    g_autoptr(PathTrace) trace = path_trace("/", path, NULL, NULL);
    RuleNode *node = table_node(builder->table, trace->real);

    if (!node->guard || (node->guard->effect != EFFECT_HIDE && !entry->rule->liftable))
        node->guard = entry;
    builder_pin(builder, trace, entry);
    list_once(builder, entry->rule);
}

static void add_guards(Builder *builder, char *const *paths, const Entry *entry)
{
    for (; paths && *paths; paths++)
        add_guard(builder, *paths, entry);
}

static void guard_links(Builder *builder)
{
    const PolicySpec *spec = builder->spec;

    add_guards(builder, spec->links_dirs, &LINKS_ENTRY);
    if (spec->links_dirs) {
        RuleNode *first = table_node(builder->table, spec->links_dirs[0]);

        first->ways = first->ways ?: g_ptr_array_new_with_free_func(g_free);
        builder_open_way(builder, spec->links_dirs[0], true);
    }
    if (spec->link) {
        g_autoptr(PathTrace) link = path_trace(spec->link, "", NULL, NULL);

        table_node(builder->table, spec->link)->guard = &LINKS_ENTRY;
        builder_pin(builder, link, &LINKS_ENTRY);
        builder_open_way(builder, spec->link, true);
    }
}

static void guard_path_dir(Builder *builder, const char *dir)
{
    g_autoptr(PathTrace) trace = path_trace("/", dir, is_in_use, builder);

    builder_pin(builder, trace, &PATH_ENTRY);
    for (char *const *name = builder->spec->path_names; name && *name; name++) {
        g_autofree char *path = g_build_filename(trace->real, *name, NULL);
        RuleNode *node = table_node(builder->table, path);

        /* The name itself, not where it leads: a venv's python is a link to the system's. */
        if (!node->guard)
            node->guard = &PATH_ENTRY;
    }
}

static void guard_path(Builder *builder)
{
    char *const *dirs = builder->spec->path_dirs;

    if (builder->lifted.has[GUARD_PATH])
        return;
    for (char *const *path = builder->spec->programs; path && *path; path++) {
        g_autofree char *real = path_resolve("/", *path);

        /* One that the workspace builds is the run's own. */
        if (!path_below(real, builder->spec->workspace))
            add_guard(builder, *path, &PATH_ENTRY);
    }
    if (!dirs || !*dirs)
        return;
    list_once(builder, &GUARDS[GUARD_PATH]);
    for (; *dirs; dirs++)
        guard_path_dir(builder, *dirs);
}

static void hide_repository(Builder *builder, const GitLayout *git)
{
    g_autofree char *pointer = g_build_filename(git->top, ".git", NULL);

    add_guard(builder, pointer, &NO_REPOSITORY_ENTRY);
    if (!path_below(builder->spec->workspace, git->common_dir))
        add_guard(builder, git->common_dir, &NO_REPOSITORY_ENTRY);
}

void protect_add(Builder *builder)
{
    const PolicySpec *spec = builder->spec;

    for (size_t i = 0; i < G_N_ELEMENTS(CREDENTIAL_STORES); i++)
        hide_store(builder, &CREDENTIAL_STORES[i]);
    add_guards(builder, spec->own_state, &OWN_STATE_ENTRY);
    add_guards(builder, spec->private_state, &PRIVATE_STATE_ENTRY);
    guard_links(builder);
    guard_path(builder);
    if (spec->hide_git && spec->git)
        hide_repository(builder, spec->git);
}

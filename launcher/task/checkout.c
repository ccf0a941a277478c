#include "launcher/task/checkout.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "launcher/common/activity.h"
#include "launcher/store/subtree.h"
#include "launcher/task/copy.h"
#include "launcher/task/submodules.h"
#include "policy/base/open.h"
#include "policy/base/text.h"
#include "policy/git/disk.h"

#define INCLUDE_FILE ".worktreeinclude"
/* Installed trees wait here until git has checked out the directories that they belong in. */
#define STAGE POLICY_SCRATCH_PREFIX "trees"

/* Ignored directories that work at any path, and a file beside or above that settles their content.
 */
static const struct {
    const char *dir, *lock;
} INSTALLED_TREES[] = {
    {"node_modules", "package-lock.json"},
    {"node_modules", "npm-shrinkwrap.json"},
    {"node_modules", "pnpm-lock.yaml"},
    {"node_modules", "yarn.lock"},
    {"node_modules", "bun.lock"},
    {"node_modules", "bun.lockb"},
    {"node_modules", "deno.lock"},
    {"vendor", "composer.lock"},
    {"vendor", "go.sum"},
    {"deps", "mix.lock"},
};

typedef struct {
    const Plan *plan, *source;
    const char *from, *to; /* the tops of the two checkouts */
    const char *branch;
    const HostGit *git; /* in `from` */
} Filling;

bool checkout_files(const char *top, GError **error)
{
    g_autoptr(HostGit) git = host_git_new(top, error);

    if (!git)
        return false;
    host_git_allow_fetch(git);
    return host_git_run(git, GIT_ARGUMENTS("reset", "--quiet", "--hard"), NULL, NULL, error) == 0;
}

/* Returns a GError, or NULL. */
static void *check_out_in_thread(void *top)
{
    GError *error = NULL;

    checkout_files(top, &error);
    return error;
}

static bool hides(const Plan *plan, const char *path, bool is_dir)
{
    g_autofree char *whole = g_canonicalize_filename(path, plan->workspace->project);

    return policy_see(plan->policy, whole, is_dir).access == POLICY_HIDDEN;
}

/* A venv's scripts name the checkout in which it was made. */
static bool skips(const char *path, bool is_dir, const void *data)
{
    const Filling *self = data;
    g_autofree char *dir = is_dir ? g_build_filename(self->from, path, NULL) : NULL;

    return hides(self->plan, path, is_dir) || hides(self->source, path, is_dir) ||
           (dir && path_type(dir, "pyvenv.cfg"));
}

static bool is_same_in_branch(const Filling *self, const char *path)
{
    g_autofree char *name = g_strdup_printf("refs/heads/%s:%s", self->branch, path);
    g_autofree char *wanted = host_git_text(self->git, GIT_ARGUMENTS("rev-parse", name), NULL);
    g_autofree char *present =
        host_git_text(self->git, GIT_ARGUMENTS("hash-object", "--", path), NULL);

    return wanted && g_strcmp0(wanted, present) == 0;
}

/* `path` is "./DIR/NAME". The nearest lock file counts. `known` saves asking git twice. */
static bool is_installed_tree(const Filling *self, const char *path, GHashTable *known)
{
    g_autofree char *dir = g_strdup(path);
    const char *name = strrchr(path, '/') + 1;

    for (char *slash; (slash = strrchr(dir, '/'));) {
        *slash = '\0';
        for (size_t i = 0; i < G_N_ELEMENTS(INSTALLED_TREES); i++) {
            g_autofree char *lock = g_build_filename(dir, INSTALLED_TREES[i].lock, NULL);

            if (!g_str_equal(name, INSTALLED_TREES[i].dir) || !S_ISREG(path_type(self->from, lock)))
                continue;
            if (!g_hash_table_contains(known, lock))
                g_hash_table_insert(known, g_strdup(lock),
                                    GINT_TO_POINTER(is_same_in_branch(self, lock)));
            return g_hash_table_lookup(known, lock) != NULL;
        }
    }
    return false;
}

/* Returns the trees that are in the stage. One that cannot be copied can still be installed. */
static GPtrArray *stage_trees(const Filling *self, const char *stage)
{
    g_autoptr(GPtrArray) ignored =
        host_git_words(self->git,
                       GIT_ARGUMENTS("ls-files", "-z", "--others", "--ignored",
                                     "--exclude-standard", "--directory"),
                       NULL);
    g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GPtrArray *trees = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GError) error = NULL;

    for (guint i = 0; ignored && i < ignored->len; i++) {
        const char *listed = ignored->pdata[i];
        g_autofree char *path = g_strdup_printf("./%.*s", (int)strlen(listed) - 1, listed);

        if (g_str_has_suffix(listed, "/") && is_installed_tree(self, path, known))
            g_ptr_array_add(trees, g_strdup(path + strlen("./")));
    }
    if (trees->len == 0)
        return trees;

    g_autoptr(GPtrArray) copied =
        store_make_dir(stage, &error)
            ? copy_paths(&(Copy){self->from, stage, skips, self}, trees, &error)
            : NULL;
    if (!copied) {
        text_warn("warning: dependencies are left to install: %s", error->message);
        g_ptr_array_set_size(trees, 0);
    }
    return trees;
}

/* A tree is dropped if the branch has no directory for it, or something in its place. */
static void place_tree(const Filling *self, const char *stage, const char *path)
{
    g_autofree char *staged = g_build_filename(stage, path, NULL);
    g_autofree char *place = g_build_filename(self->to, path, NULL);
    g_autofree char *parent = g_path_get_dirname(place);
    g_auto(Fd) dir = open_real(parent, O_PATH | O_DIRECTORY);

    renameat(AT_FDCWD, staged, dir, strrchr(place, '/') + 1);
}

/* What is to be copied is given as gitignore patterns, so git lists the files that they ignore. */
static GStrv listing_arguments(const Filling *self)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    g_autofree char *hooks = git_config_get(self->plan->git->common_dir, "core.hookspath");
    bool any = S_ISREG(path_type(self->from, INCLUDE_FILE));

    g_strv_builder_add_many(words, "ls-files", "-z", "--others", "--ignored",
                            any ? "--exclude-from=" INCLUDE_FILE : NULL, NULL);
    /* Husky's hooks are untracked, and git would skip them without a word. */
    if (hooks && *hooks && rule_anchor(hooks) == ANCHOR_WORKSPACE) {
        g_autofree char *pattern = g_canonicalize_filename(hooks, "/");

        g_strv_builder_add_many(words, "--exclude", pattern, NULL);
        any = true;
    }
    for (guint i = 0; i < self->plan->rules->len; i++) {
        const Rule *rule = self->plan->rules->pdata[i];

        if (rule->verb == RULE_COPY)
            g_strv_builder_add_many(words, "--exclude",
                                    rule->value + g_str_has_prefix(rule->value, "./"), NULL);
        any |= rule->verb == RULE_COPY;
    }
    return any ? g_strv_builder_end(words) : NULL;
}

static bool copy_untracked(const Filling *self, GError **error)
{
    g_auto(GStrv) arguments = listing_arguments(self);
    g_autoptr(GPtrArray) paths =
        arguments ? host_git_words(self->git, (const char *const *)arguments, error) : NULL;

    if (!paths)
        return !arguments;
    /* These are other repositories and worktrees. */
    for (guint i = paths->len; i-- > 0;)
        if (g_str_has_suffix(paths->pdata[i], "/"))
            g_ptr_array_remove_index(paths, i);

    g_autoptr(GPtrArray) copied =
        copy_paths(&(Copy){self->from, self->to, skips, self}, paths, error);
    return copied && task_files_add(self->plan->workspace, copied, self->from, error);
}

bool checkout_fill(const Plan *plan, const Plan *source, const Task *task, GError **error)
{
    const char *top = plan->workspace->project;
    g_autofree char *stage = g_build_filename(top, STAGE, NULL);
    g_autoptr(Activity) activity = activity_begin("checking out");
    g_autoptr(HostGit) git = source ? host_git_new(source->workspace->project, error) : NULL;

    if (!git)
        return !source && checkout_files(top, error);

    const Filling self = {plan, source, source->workspace->project, top, task->branch, git};
    GThread *thread = g_thread_new("checkout", check_out_in_thread, (void *)top);
    g_autoptr(GPtrArray) trees = stage_trees(&self, stage);
    GError *failure = g_thread_join(thread);
    if (failure) {
        g_propagate_error(error, failure);
        return false;
    }
    for (guint i = 0; i < trees->len; i++)
        place_tree(&self, stage, trees->pdata[i]);
    return subtree_remove(stage, error) && copy_untracked(&self, error) &&
           submodules_bring(source, plan, error);
}

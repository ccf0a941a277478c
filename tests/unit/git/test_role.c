/* What names are to git, and how long each may be cached. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy/git/role.h"

#define NEVER POLICY_CACHE_NEVER
#define PRESENT POLICY_CACHE_PRESENT
#define WATCHED POLICY_CACHE_WATCHED

/* As seen from /w, a linked worktree of the bare repository /c. */
static const struct {
    const char *path;
    GitRole role;
    PolicyCache cache;
} cases[] = {
    {"/w/.github/hooks/x", GIT_OUTSIDE, WATCHED},
    {"/w/x.git/config", GIT_OUTSIDE, WATCHED},
    {"/w/.git", GIT_FILE, WATCHED},
    {"/w/a/.git/HOOKS/x", GIT_HOOK, WATCHED},
    {"/w/.GiT/index", GIT_POINTER, NEVER},
    {"/w/a/.git/hooks/x.sample", GIT_SAMPLE, WATCHED},
    {"/w/a/.git/refs/heads/config", GIT_DATA, POLICY_CACHE_AT_REST},
    {"/w/a/.git/refs/heads/hooks/pre-commit", GIT_DATA, POLICY_CACHE_AT_REST},
    {"/w/a/.git/x/.git/config", GIT_POINTER, NEVER},
    {"/c/HEAD", GIT_FOREIGN, POLICY_CACHE_AT_REST},
    {"/c/index.lock", GIT_FOREIGN, NEVER},
    {"/c/refs/bisect/bad", GIT_FOREIGN, POLICY_CACHE_AT_REST},
    {"/c/modules/m/index", GIT_FOREIGN, NEVER},
    {"/c/packed-refs.new", GIT_DATA, NEVER},
    {"/c/objects/ab/cdef", GIT_DATA, PRESENT},
    {"/c/objects/pack/x.pack", GIT_DATA, PRESENT},
    {"/c/objects/maintenance.lock", GIT_DATA, NEVER},
    {"/c/lfs/objects/ab", GIT_DATA, PRESENT},
    {"/c/worktrees/ww/index", GIT_FOREIGN, NEVER},
    {"/c/worktrees/w/index", GIT_INDEX, NEVER},
    {"/c/worktrees/w/SharedIndex.1", GIT_INDEX, NEVER},
    {"/c/worktrees/w/index.lock", GIT_INDEX_DRAFT, NEVER},
    {"/c/worktrees/w/modules/a/refs/heads/index", GIT_INDEX_OR_REF, NEVER},
    {"/c/worktrees/w/locked", GIT_FOREIGN, NEVER},
    {"/c/worktrees/w/gitdir", GIT_POINTER, WATCHED},
    {"/c/worktrees/w/modules/a/b/config", GIT_CONFIG, NEVER},
    {"/c/worktrees/w/modules/HEAD", GIT_POINTER, NEVER},
    {"/c/worktrees/w/modules/hooks/index", GIT_INDEX, NEVER},
    {"/c/worktrees/w/modules/a/objects/b/refs/heads/x", GIT_DATA, NEVER},
    {"/c/worktrees/w/modules/a/info/refs", GIT_DATA, NEVER},
    {"/c/worktrees/w/modules/a/info/refs/hooks/pre-push", GIT_HOOK, NEVER},
    {"/c/worktrees/w/modules/a/refs/remotes/origin/HEAD", GIT_DATA, NEVER},
    {"/c/worktrees/w/modules/a/refs/heads/config", GIT_CONFIG_OR_REF, NEVER},
    {"/c/worktrees/w/modules/a/refs/heads/hooks/topic", GIT_DATA, NEVER},
    {"/c/worktrees/w/modules/a/refs/heads/hooks/pre-push", GIT_HOOK, NEVER},
};

static void finds_each_role(void **state G_GNUC_UNUSED)
{
    GitSite site = {
        .workspace = (char *)"/w", .git_dir = (char *)"/c/worktrees/w", .common_dir = (char *)"/c"};

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        GitPath at = git_path_find(&site, cases[i].path, false);

        if (at.role != cases[i].role || at.cache != cases[i].cache)
            fail_msg("%s: role %d, cache %d", cases[i].path, at.role, at.cache);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(finds_each_role)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}

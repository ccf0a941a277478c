/* The broker moves only the refs that a run could have moved, whatever a worker asks for. */
#include "policy/git/format/moves.h"
#include "launcher/broker/refs.h"
#include "tests/unit/rules/fixture.h"

#define STATE "for r in . nested ../outside; do git -C $r show-ref --head; done; git reflog other"

/* "d", "c", or "f" and the reason. */
static const char *ask(const char *repository, const char *name, const char *old, const char *new)
{
    const Plan plan = {.policy = fixture.policy, .git = (GitLayout *)fixture.spec.git};
    g_autoptr(GPtrArray) moves = git_moves_new();

    git_moves_add(moves, repository, name, old, new);

    g_autoptr(GBytes) request = git_moves_format_request(moves);
    g_autoptr(GBytes) reply = broker_move_refs(&plan, request, false);
    assert_true(git_moves_parse_reply(reply, moves));

    const GitRefMove *move = moves->pdata[0];
    return keep(g_strdup_printf("%c%s", move->result, move->reason ?: ""));
}

static GitLayout *make_repositories(void)
{
    GitLayout *layout = NULL;

    sh("git config --global user.name T; git config --global user.email t@example.invalid;"
       "git init -qb main; git commit -q --allow-empty -m one; git branch free; git branch kept;"
       "git worktree add -q ../other; git clone -q . ../outside; git clone -q . nested;"
       "git commit -q --allow-empty -m two; ln -s ../outside/.git link");
    assert_true(git_layout_find(at("."), &layout, NULL));
    fixture.spec.git = layout;
    build("protect-ref kept");
    return layout;
}

static void what_a_run_could_not_do_is_refused(void **state G_GNUC_UNUSED)
{
    g_autoptr(GitLayout) layout = make_repositories();
    const char *one = sh("printf $(git rev-parse free)"), *two = sh("printf $(git rev-parse main)");
    const char *entry = keep(g_strdup_printf("0 %s T <t> 1 +0000\tforged", two));
    const char *before = sh(STATE), *own = layout->git_dir;
    const char *const cases[][5] = {
        {own, "refs/heads/kept", one, two, "protect-ref"},
        {own, "refs/heads/other", one, two, "checked out"},
        {own, "refs/heads/other x", "", entry, "checked out"},
        {own, "HEAD", "ref: refs/heads/main", "ref: refs/heads/other", "checked out"},
        {own, "HEAD", "ref: refs/heads/main", "", "needs its HEAD"},
        {own, "worktrees/other/HEAD", "", two, "not the name"},
        {own, "refs/../config", "", two, "not the name"},
        {own, "--stdin", "", two, "not the name"},
        {own, "refs/heads/free", one, "main", "not a ref's value"},
        {own, "refs/heads/free x", "", "0 junk", "not an entry"},
        {at(".git/worktrees/other"), "HEAD", "ref: refs/heads/other", two, "could not"},
        {at(".git/worktrees/other"), "refs/heads/kept", one, two, "not the name"},
        {at("~/outside/.git"), "refs/heads/main", one, "", "could not"},
        {at("nested/.git"), "refs/heads/main", one, "", "could not"},
        {at("link"), "refs/heads/main", one, "", "not the real path"},
        {".git", "refs/heads/free", one, two, "not the real path"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_contains(ask(cases[i][0], cases[i][1], cases[i][2], cases[i][3]), cases[i][4]);
    assert_string_equal(sh(STATE), before);
}

static void a_ref_moves_only_from_the_expected_value(void **state G_GNUC_UNUSED)
{
    g_autoptr(GitLayout) layout = make_repositories();
    const char *one = sh("printf $(git rev-parse free)"), *two = sh("printf $(git rev-parse main)");

    assert_string_equal(ask(layout->git_dir, "refs/heads/free", two, ""), "c");
    for (int again = 0; again < 2; again++)
        assert_string_equal(ask(layout->git_dir, "refs/heads/free", one, two), "d");
    assert_string_equal(sh("printf $(git rev-parse free)"), two);
    assert_contains(ask(layout->git_dir, "refs/heads/main", two, ""), "checked out since");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(what_a_run_could_not_do_is_refused),
        FIXTURE_TEST(a_ref_moves_only_from_the_expected_value),
    };

    g_setenv("GIT_COMMITTER_NAME", "T", TRUE);
    g_setenv("GIT_COMMITTER_EMAIL", "t@example.invalid", TRUE);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

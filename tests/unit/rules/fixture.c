#include "tests/unit/rules/fixture.h"

#include <stdlib.h>

Fixture fixture;

const char *keep(char *text)
{
    g_ptr_array_add(fixture.memory, text);
    return text;
}

static const char *replace(const char *text, const char *from, const char *to)
{
    GString *result = g_string_new(text);

    g_string_replace(result, from, to, 0);
    return keep(g_string_free(result, FALSE));
}

const char *at(const char *path)
{
    const char *start = *path == '@' ? "" : *path == '~' ? "/home" : "/home/project/";
    g_autofree char *joined = g_strconcat(fixture.root, start, path + !!strchr("@~", *path), NULL);

    return keep(g_canonicalize_filename(joined, "/"));
}

char *const *list_of(const char *path)
{
    char **list = g_new0(char *, 2);

    list[0] = (char *)path;
    g_ptr_array_add(fixture.memory, list);
    return list;
}

const char *sh(const char *script)
{
    const char *argv[] = {"/bin/sh", "-ec", script, NULL};
    const char *env[] = {keep(g_strconcat("HOME=", fixture.spec.home, NULL)),
                         keep(g_strconcat("ROOT=", fixture.root, NULL)),
                         keep(g_strconcat("PATH=", g_getenv("PATH"), NULL)), NULL};
    char *output = NULL;
    int status = -1;

    g_spawn_sync(fixture.spec.workspace, (char **)argv, (char **)env, G_SPAWN_DEFAULT, NULL, NULL,
                 &output, NULL, &status, NULL);
    assert_int_equal(status, 0);
    return keep(output);
}

int fixture_setup(void **state G_GNUC_UNUSED)
{
    g_autofree char *made = g_dir_make_tmp("wsfs-rules-XXXXXX", NULL);

    fixture = (Fixture){.root = realpath(made, NULL)};
    fixture.memory = g_ptr_array_new_with_free_func(g_free);
    fixture.spec = (PolicySpec){.workspace = at("."), .cwd = at("."), .home = at("~")};
    fixture.spec.private_home = true;
    return g_mkdir_with_parents(fixture.spec.workspace, 0700);
}

int fixture_teardown(void **state G_GNUC_UNUSED)
{
    sh("rm -rf \"$ROOT\"");
    policy_free(fixture.policy);
    g_ptr_array_unref(fixture.memory);
    free(fixture.root);
    return 0;
}

static void mark_profile(Rule *rule)
{
    if (!g_str_has_suffix(rule->value, " !"))
        return;
    rule->source = RULE_FROM_PROFILE;
    *strrchr(rule->value, ' ') = '\0';
}

static const char *try_build(const char *text)
{
    const char *expanded = replace(text, "@", fixture.root);
    g_autoptr(GBytes) content = g_bytes_new(expanded, strlen(expanded));
    g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
    g_autoptr(GError) error = NULL;

    g_clear_pointer(&fixture.policy, policy_free);
    if (rule_file_parse("rules", content, rules, &error)) {
        for (unsigned i = 0; i < rules->len; i++)
            mark_profile(rules->pdata[i]);
        fixture.spec.rules = rules;
        fixture.policy = policy_new(&fixture.spec, &error);
    }
    return error ? replace(error->message, fixture.root, "@") : "";
}

void build(const char *rules)
{
    assert_string_equal(try_build(rules), "");
}

const char *build_error(const char *rules)
{
    const char *message = try_build(rules);

    assert_null(fixture.policy);
    return message;
}

const char *seen(const char *path)
{
    static const char *const names[] = {"hidden", "passage", "ro", "rw"};
    PolicySight sight = policy_see(fixture.policy, at(path), g_str_has_suffix(path, "/"));
    const char *source = sight.source == POLICY_FROM_HOME ? "private " : "";

    return keep(g_strconcat(source, names[sight.access], NULL));
}

int decide(PolicyOp op, mode_t type, const char *path, const char *to)
{
    PolicyChange change = {op, type, at(path), to ? at(to) : NULL, .link_text = "elsewhere"};

    return policy_decide(fixture.policy, &change).error;
}

void commit(PolicyOp op, mode_t type, const char *path, const char *to)
{
    PolicyChange change = {op, type, at(path), to ? at(to) : NULL, .link_text = NULL};

    policy_commit(fixture.policy, &change);
}

const char *trees_text(const GPtrArray *trees)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (unsigned i = 0; i < trees->len; i++) {
        const PolicyTree *tree = trees->pdata[i];

        g_string_append_printf(text, "%s%s %s", i ? ", " : "", tree->writable ? "rw" : "ro",
                               tree->path);
    }
    return replace(text->str, fixture.root, "@");
}

const char *warnings_text(void)
{
    const GPtrArray *warnings = policy_warnings(fixture.policy);
    g_autoptr(GString) text = g_string_new(NULL);

    for (unsigned i = 0; i < warnings->len; i++)
        g_string_append_printf(text, "%s\n", (const char *)warnings->pdata[i]);
    return replace(text->str, fixture.root, "@");
}

#include "launcher/check/suggest.h"

#include <json.h>
#include <string.h>

#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define FILE_LIMIT ((size_t)4 * 1024 * 1024)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define PLAIN_NAME "^\\w[\\w:.-]*\\z"
#define CHECK_NAME "(^|[:_.-])(lint|check|type-?check|types|tsc|mypy|pyright|clippy|vet)($|[:_.-])"
#define CHECKER                                                                                    \
    "^(tsc .*--noEmit|vue-tsc|svelte-check|eslint|oxlint|stylelint|xo|biome (lint|check))"
/* These change their own inputs or never end, so nothing could be replayed. */
#define UNFIT_NAME "(^|[:_.-])(fix|write|watch|staged)($|[:_.-])"
#define UNFIT_SCRIPT "\\s(--fix|--write|--apply|--watch|-w)\\b"

typedef struct {
    const char *dir;
    const char *source;
    GPtrArray *found;
} Search;

typedef struct {
    const char *lock_file;
    const char *prefix;
} Runner;

static const Runner NODE_RUNNERS[] = {
    {"pnpm-lock.yaml", "pnpm run "}, {"yarn.lock", "yarn "}, {"bun.lock", "bun run "},
    {"bun.lockb", "bun run "},       {NULL, "npm run "},
};
static const Runner PYTHON_RUNNERS[] = {
    {"uv.lock", "uv run "}, {"poetry.lock", "poetry run "}, {"pdm.lock", "pdm run "}, {NULL, ""}};

/* By the name of their table in pyproject.toml. */
static const char *const PYTHON_TOOLS[][2] = {
    {"mypy", "mypy ."},     {"pyright", "pyright"},       {"basedpyright", "basedpyright"},
    {"ty", "ty check"},     {"pyrefly", "pyrefly check"}, {"ruff", "ruff check"},
    {"pylint", "pylint ."}, {"flake8", "flake8"},         {"black", "black --check ."},
};

static bool matches(const char *pattern, const char *text)
{
    return g_regex_match_simple(pattern, text, G_REGEX_RAW, 0);
}

static bool is_check_name(const char *name)
{
    return matches(CHECK_NAME, name) && !matches(UNFIT_NAME, name);
}

static const char *runner_of(const Search *search, const Runner *runner)
{
    while (runner->lock_file && !path_type(search->dir, runner->lock_file))
        runner++;
    return runner->prefix;
}

static void suggestion_free(void *data)
{
    g_free(((Suggestion *)data)->command);
    g_free(data);
}

static void add(const Search *search, const char *prefix, const char *rest)
{
    g_autofree char *command = g_strconcat(prefix, rest, NULL);

    for (guint i = 0; i < search->found->len; i++)
        if (strcmp(((Suggestion *)search->found->pdata[i])->command, command) == 0)
            return;
    const Suggestion suggestion = {g_steal_pointer(&command), search->source};
    g_ptr_array_add(search->found, g_memdup2(&suggestion, sizeof suggestion));
}

static void read_package(const Search *search, const char *text)
{
    json_object *package = json_tokener_parse(text);
    json_object *scripts = json_object_object_get(package, "scripts");

    if (!package)
        text_warn("warning: %s/%s is not JSON", search->dir, search->source);
    if (json_object_is_type(scripts, json_type_object)) {
        json_object_object_foreach(scripts, name, value)
        {
            const char *script = json_object_get_string(value) ?: "";

            if (matches(PLAIN_NAME, name) && !matches(UNFIT_SCRIPT, script) &&
                (is_check_name(name) || matches(CHECKER, script)))
                add(search, runner_of(search, NODE_RUNNERS), name);
        }
    }
    json_object_put(package);
}

static void read_pyproject(const Search *search, const char *text)
{
    for (size_t i = 0; i < G_N_ELEMENTS(PYTHON_TOOLS); i++) {
        g_autofree char *table =
            g_strdup_printf("(?m)^[ \t]*\\[+tool\\.%s[].]", PYTHON_TOOLS[i][0]);

        if (matches(table, text))
            add(search, runner_of(search, PYTHON_RUNNERS), PYTHON_TOOLS[i][1]);
    }
}

/* The first group of `pattern` is a name. */
static void add_targets(const Search *search, const char *text, const char *pattern,
                        const char *prefix)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    for (g_regex_match(regex, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, 1);

        if (is_check_name(name))
            add(search, prefix, name);
    }
}

/* By custom `make check` runs the tests. */
static void read_makefile(const Search *search, const char *text)
{
    add_targets(search, text, "^(?!check\\s*:)(\\w[\\w-]*)[ \t]*:(?!:*=)", "make ");
}

/* Only recipes that need no argument. */
static void read_justfile(const Search *search, const char *text)
{
    add_targets(search, text, "^@?(\\w[\\w-]*)(?: +(?:\\*\\w+|\\w+=[^\\s:]+))* *:(?!=)", "just ");
}

static const struct {
    const char *name;
    void (*read)(const Search *search, const char *text);
} SOURCES[] = {
    {"package.json", read_package}, {"pyproject.toml", read_pyproject},
    {"GNUmakefile", read_makefile}, {"makefile", read_makefile},
    {"Makefile", read_makefile},    {"justfile", read_justfile},
    {"Justfile", read_justfile},    {".justfile", read_justfile},
};

GPtrArray *suggest_checks(const char *dir, GError **error)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(suggestion_free);

    for (size_t i = 0; i < G_N_ELEMENTS(SOURCES); i++) {
        g_autofree char *path = g_build_filename(dir, SOURCES[i].name, NULL);
        g_autoptr(GBytes) content = NULL;
        int result = file_read_path(path, 0, FILE_LIMIT, &content);

        if (result == -ENOENT)
            continue;
        if (result < 0) {
            text_fail_errno(error, "read %s", path);
            return NULL;
        }
        const char *text = g_bytes_get_data(content, NULL);
        if (g_str_has_prefix(text, BYTE_ORDER_MARK))
            text += strlen(BYTE_ORDER_MARK);
        SOURCES[i].read(&(Search){dir, SOURCES[i].name, found}, text);
    }
    return g_steal_pointer(&found);
}

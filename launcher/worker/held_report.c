#include "launcher/worker/held_report.h"

#include <stdio.h>

#include "launcher/common/output.h"
#include "launcher/sandbox/process.h"
#include "launcher/store/git.h"
#include "launcher/worker/jobs.h"
#include "policy/base/text.h"
#include "policy/git/format/config_edit.h"

#define REVIEW_LINES 30U

GHashTable *held_choice(const Options *options, const Workspace *workspace)
{
    GHashTable *choice = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (char **argument = options->arguments; *argument; argument++)
        g_hash_table_insert(choice,
                            **argument ? workspace_real_path(workspace, *argument) : g_strdup(""),
                            *argument);
    return choice;
}

bool held_is_chosen(GHashTable *choice, const char *path)
{
    g_autofree char *above = g_strdup(path);

    for (; *above == '/'; *strrchr(above, '/') = '\0')
        if (g_hash_table_contains(choice, above))
            return true;
    return g_hash_table_size(choice) == 0 || g_hash_table_contains(choice, "/");
}

void held_add_directories(GHashTable *set, const char *path)
{
    g_autofree char *dir = g_path_get_dirname(path);

    if (g_hash_table_add(set, g_strdup(dir)))
        held_add_directories(set, dir);
}

bool held_check_choice(const Options *options, GHashTable *choice, const GPtrArray *changes,
                       GError **error)
{
    const char *name = options->spec->name;
    const char *workspace = options->request.workspace ?: "", *option = *workspace ? " -w " : "";
    g_autoptr(GHashTable) places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GHashTableIter each;
    void *path, *argument;

    if (options_flag(options, "all") == !!*options->arguments)
        return text_fail(error,
                         "%s: give either --all or paths; `wsfs review%s%s` lists what is held",
                         name, option, workspace);
    for (unsigned i = 0; i < changes->len; i++) {
        const char *held = ((const HeldChange *)changes->pdata[i])->entry->path;

        held_add_directories(places, held);
        g_hash_table_add(places, g_strdup(held));
    }
    g_hash_table_iter_init(&each, choice);
    while (g_hash_table_iter_next(&each, &path, &argument))
        if (!g_hash_table_contains(places, path))
            return text_fail(error, "%s %s: nothing is held there; `wsfs review%s%s` lists what is",
                             name, (const char *)argument, option, workspace);
    return true;
}

static const char *shown_path(const HeldChange *change, const Workspace *workspace)
{
    return path_below(change->entry->path, workspace->project) ?: change->entry->path;
}

/* "key=value" for each value that the config has for one of `keys`, or for any if that is NULL. */
static GPtrArray *settings_of(const char *text, const GPtrArray *keys)
{
    g_autoptr(GitConfig) config = git_config_parse_text(text);
    g_autoptr(GHashTable) wanted = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);

    for (unsigned i = 0; keys && i < keys->len; i++)
        g_hash_table_add(wanted, keys->pdata[i]);
    for (unsigned i = 0; i < config->settings->len; i++) {
        const GitSetting *setting = git_config_at(config, i);

        if (!keys || g_hash_table_contains(wanted, setting->key))
            g_ptr_array_add(lines, g_strconcat(setting->key, setting->value ? "=" : NULL,
                                               setting->value, NULL));
    }
    return lines;
}

static void print_lines(GPtrArray *taken, const char *before, const char *after)
{
    g_autoptr(GPtrArray) lines = taken;

    for (unsigned i = 0; i < lines->len; i++)
        output_line("      %s%s%s", before, (const char *)lines->pdata[i], after);
}

static void print_bytes(GBytes *content)
{
    size_t size;
    const char *data = g_bytes_get_data(content, &size);

    for (size_t at = 0; at < size; at++) {
        size_t length = strcspn(data + at, "\n");
        g_autofree char *part = g_strndup(data + at, length);
        g_autofree char *escaped = text_escape(part);
        bool is_nul = at + length < size && !data[at + length];

        printf("%s%s%s", at == 0 || data[at - 1] == '\n' ? "      | " : "", escaped,
               is_nul ? "\\x00" : "\n");
        at += length;
    }
    if (size > 0 && data[size - 1] != '\n')
        printf("%s      (no newline at the end)\n", data[size - 1] ? "" : "\n");
}

void held_print(const HeldChange *change, const Workspace *workspace)
{
    mode_t mode = change->mode ?: change->host_mode;
    g_autoptr(GString) note = g_string_new(S_ISDIR(mode) ? "/" : "");

    if (S_ISLNK(change->mode))
        g_string_append(note, " (symlink)");
    else if (S_ISFIFO(change->mode) || S_ISSOCK(change->mode))
        g_string_append(note, S_ISFIFO(change->mode) ? " (FIFO)" : " (socket)");
    else if (change->mode && !change->keys && change->mode != change->host_mode)
        g_string_append_printf(note, " (mode %03o)", change->mode & ACCESSPERMS);
    if (change->overruled)
        g_string_append(note, " (the host has changed it since; runs see the host's)");
    output_line("  %s  %s%s", change->kind, shown_path(change, workspace), note->str);
    if (change->keys) {
        print_lines(settings_of(change->host_config, change->keys), "- ", "");
        print_lines(settings_of(change->config, change->keys), "+ ", "");
        print_lines(settings_of(change->lost, NULL), "  ", " (the host has changed it since)");
    } else if (change->content) {
        print_bytes(change->content);
    }
}

static void add_lines(json_object *object, const char *key, GPtrArray *taken)
{
    g_autoptr(GPtrArray) lines = taken;

    output_add(object, key, output_strings(lines));
}

json_object *held_json(const GPtrArray *changes, const Workspace *workspace)
{
    json_object *list = json_object_new_array();

    for (unsigned i = 0; i < changes->len; i++) {
        const HeldChange *change = changes->pdata[i];
        json_object *object = output_append_object(list);

        output_add_text(object, "change", change->kind);
        output_add_text(object, "path", shown_path(change, workspace));
        output_add_text(object, "type", output_type_name(change->mode ?: change->host_mode));
        output_add(object, "overruled", json_object_new_boolean(change->overruled));
        if (!change->keys)
            continue;
        add_lines(object, "host_settings", settings_of(change->host_config, change->keys));
        add_lines(object, "settings", settings_of(change->config, change->keys));
        add_lines(object, "overruled_settings", settings_of(change->lost, NULL));
    }
    return list;
}

void held_report(const Options *options, const Workspace *workspace, const GPtrArray *changes,
                 const char *verb)
{
    if (options->json) {
        json_object *report = output_report();

        output_add_text(report, "workspace", workspace->name);
        output_add(report, "changes", held_json(changes, workspace));
        output_print(report);
    } else if (changes->len == 0) {
        puts("Nothing is held.");
    } else {
        printf("%s %u held change%s.\n", verb, changes->len, changes->len == 1 ? "" : "s");
    }
}

/* The changes to files that git on the host tracks or reports, as words for a shell. */
static GString *list_tracked(const GPtrArray *changes, const Workspace *workspace)
{
    g_autoptr(HostGit) git = host_git_new(workspace->project, NULL);
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GBytes) listed = NULL;
    GString *words = g_string_new(NULL);
    size_t size = 0;

    if (!git || host_git_run(git, GIT_ARGUMENTS("ls-files", "-zco", "--exclude-standard"), NULL,
                             &listed, NULL) != 0)
        return words;

    const char *data = g_bytes_get_data(listed, &size);
    for (size_t at = 0; at < size; at += strlen(data + at) + 1)
        g_hash_table_add(names, (char *)data + at);
    for (unsigned i = 0; i < changes->len; i++) {
        const HeldChange *change = changes->pdata[i];

        if (!change->overruled && g_hash_table_contains(names, shown_path(change, workspace))) {
            g_autofree char *word = g_shell_quote(change->entry->path);

            g_string_append_printf(words, " %s", word);
        }
    }
    return words;
}

void held_print_review(const GPtrArray *changes, const Workspace *workspace, bool full)
{
    unsigned shown = full ? changes->len : MIN(changes->len, REVIEW_LINES);

    if (changes->len == 0)
        return;
    puts("\nHeld, so only this workspace's runs see them:");
    for (unsigned i = 0; i < shown; i++)
        held_print(changes->pdata[i], workspace);
    if (shown < changes->len)
        output_line("  and %u more; --full lists them", changes->len - shown);
    output_line("`wsfs accept -w %s --all` puts them on the host, and `wsfs discard -w %s --all` "
                "drops them.",
                workspace->name, workspace->name);

    g_autoptr(GString) tracked = list_tracked(changes, workspace);
    if (tracked->len == 0)
        return;
    puts("Git tracks some of them, so `git status` on the host differs from the one inside until:");
    output_line("  wsfs accept -w %s%s", workspace->name, tracked->str);
}

void held_warn(const Workspace *workspace, gint64 start, const char *option)
{
    g_autoptr(GPtrArray) changes = held_list(workspace);

    for (unsigned i = 0; i < changes->len; i++) {
        const HeldChange *change = changes->pdata[i];
        g_autofree char *more = g_strdup_printf(" and %u more", changes->len - 1);

        if (change->entry->time < start || change->overruled)
            continue;
        text_warn("held from the host: %s%s; see `wsfs review%s`, then `wsfs accept%s --all` or "
                  "`wsfs discard%s --all`",
                  shown_path(change, workspace), changes->len > 1 ? more : "", option, option,
                  option);
        return;
    }
}

int held_paths_work(const Work *work, G_GNUC_UNUSED GError **error)
{
    process_require_confined();

    g_autoptr(GPtrArray) changes = held_list(work->workspace);
    held_return_paths(work, changes);
    return 0;
}

void held_return_paths(const Work *work, const GPtrArray *changes)
{
    g_autoptr(GString) words = g_string_new(NULL);

    for (unsigned i = 0; i < changes->len; i++) {
        g_string_append(words, ((const HeldChange *)changes->pdata[i])->entry->path);
        g_string_append_c(words, '\0');
    }
    work_return(work, words->str, words->len);
}

#include "launcher/store/trusted.h"

#include <string.h>

#include "policy/base/file.h"
#include "policy/base/text.h"

/* A copy is this, which has its format, then the file's path, a NUL and the file's content. */
#define HEADER "wsfs trusted rules 1\n"

static char *copy_path(const StorePaths *paths, const char *repository)
{
    g_autofree char *digest = store_digest(repository);

    return g_build_filename(paths->state_dir, "trusted", digest, NULL);
}

bool trusted_write(const StorePaths *paths, const char *repository, const char *file,
                   GBytes *content, GError **error)
{
    g_autofree char *path = copy_path(paths, repository);
    g_autofree char *dir = g_path_get_dirname(path);
    g_autoptr(GString) copy = g_string_new(HEADER);
    g_auto(Fd) lock = store_lock(paths, error);

    g_string_append_len(copy, file, (gssize)strlen(file) + 1);
    g_string_append_len(copy, g_bytes_get_data(content, NULL), (gssize)g_bytes_get_size(content));
    return lock >= 0 && store_make_dir(dir, error) &&
           g_file_set_contents_full(path, copy->str, (gssize)copy->len,
                                    G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE,
                                    0600, error);
}

bool trusted_forget(const StorePaths *paths, const char *repository, GError **error)
{
    g_autofree char *path = copy_path(paths, repository);

    return unlink(path) == 0 || errno == ENOENT || text_fail_errno(error, "remove %s", path);
}

bool trusted_read(const StorePaths *paths, const char *repository, GPtrArray *rules,
                  GPtrArray *warnings, GError **error)
{
    g_autofree char *path = copy_path(paths, repository);
    g_autoptr(GBytes) copy = NULL, present = NULL;
    size_t size;

    if (file_read_path(path, 0, 2 * RULE_FILE_LIMIT, &copy) < 0)
        return errno == ENOENT || text_fail_errno(error, "read %s", path);

    const char *text = g_bytes_get_data(copy, &size);
    size_t start = strlen(text) + 1;
    if (!g_str_has_prefix(text, HEADER) || start > size)
        return text_fail(error, "read %s: it is damaged or a newer wsfs's; run `wsfs trust` again",
                         path);

    const char *file = text + strlen(HEADER);
    g_autofree char *origin = g_strconcat("trusted ", file, NULL), *quoted = g_shell_quote(file);
    g_autoptr(GBytes) content = g_bytes_new_from_bytes(copy, start, size - start);
    bool is_there = file_read_path(file, 0, RULE_FILE_LIMIT, &present) == 0;
    if (!is_there || !g_bytes_equal(present, content))
        g_ptr_array_add(warnings,
                        g_strdup_printf("%s has changed since you trusted it, and the old rules "
                                        "hold; see `wsfs trust %s`",
                                        file, is_there ? quoted : "--forget"));
    return rule_file_parse(origin, content, rules, error);
}

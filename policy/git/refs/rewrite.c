#include "policy/git/refs/rewrite.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "policy/base/file.h"
#include "policy/base/open.h"

char *git_reflog_last_id(const GPtrArray *lines)
{
    const char *line = lines->len > 0 ? lines->pdata[lines->len - 1] : "";

    return g_strndup(line, strcspn(line, " "));
}

GBytes *git_rewrite_table(const GitStack *stack, const char *ref, const GPtrArray *lines)
{
    g_autoptr(GPtrArray) stale = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) old = git_stack_reflog(stack, ref, stale);
    g_autofree char *id = g_str_equal(ref, GIT_STASH) ? git_reflog_last_id(lines) : NULL;
    ReftableUpdate update = {stack->hash, git_stack_last_update(stack) + 1, ref, id, stale, lines};

    return old ? git_reftable_format(&update) : NULL;
}

char *git_rewrite_table_name(const GitStack *stack, GBytes *table, guint32 suffix)
{
    return g_strdup_printf("0x%012" G_GINT64_MODIFIER "x-0x%012" G_GINT64_MODIFIER "x-%08x.ref",
                           git_stack_last_update(stack) + 1, git_reftable_last_update(table),
                           suffix);
}

GBytes *git_rewrite_list(const GitStack *stack, const char *name)
{
    GString *list = g_string_new(NULL);

    for (char **listed = stack->names; *listed; listed++)
        g_string_append_printf(list, "%s\n", *listed);
    g_string_append_printf(list, "%s\n", name);
    return g_string_free_to_bytes(list);
}

int git_rewrite_store_table(const char *dir, const char *name, GBytes *table)
{
    g_autofree char *path = g_build_filename(dir, "reftable", NULL);
    g_auto(Fd) tables = open_real(path, O_PATH | O_DIRECTORY);

    if (tables < 0)
        return tables;
    /* No list names it yet, so whatever is there is left over. */
    unlinkat(tables, name, 0);

    g_auto(Fd) fd = open_beneath(tables, name, O_WRONLY | O_CREAT | O_EXCL, 0666);
    int result = fd < 0 ? fd : file_write(fd, table);
    return result < 0 ? result : sys(fdatasync(fd));
}

GBytes *git_rewrite_stack(const char *dir, const GitStack *stack, const char *ref,
                          const GPtrArray *lines)
{
    g_autoptr(GBytes) table = git_rewrite_table(stack, ref, lines);

    if (!table) {
        errno = EBADMSG;
        return NULL;
    }

    g_autofree char *name = git_rewrite_table_name(stack, table, g_bytes_hash(table) | 1);
    return git_rewrite_store_table(dir, name, table) < 0 ? NULL : git_rewrite_list(stack, name);
}

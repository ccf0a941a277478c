#include "policy/git/format/moves.h"

#include <string.h>

#define REQUEST_FIELDS 4

static void move_free(void *data)
{
    GitRefMove *move = data;

    g_free(move->repository);
    g_free(move->name);
    g_free(move->old);
    g_free(move->new);
    g_free(move->reason);
    g_free(move);
}

GPtrArray *git_moves_new(void)
{
    return g_ptr_array_new_with_free_func(move_free);
}

void git_moves_add(GPtrArray *moves, const char *repository, const char *name, const char *old,
                   const char *new)
{
    GitRefMove *move = g_new0(GitRefMove, 1);

    move->repository = g_strdup(repository);
    move->name = g_strdup(name);
    move->old = g_strdup(old);
    move->new = g_strdup(new);
    g_ptr_array_add(moves, move);
}

/* Pointers into `bytes`; NULL if the last field has no end. */
static GPtrArray *split(GBytes *bytes)
{
    size_t size;
    const char *data = g_bytes_get_data(bytes, &size);

    if (size > 0 && data[size - 1] != '\0')
        return NULL;

    GPtrArray *fields = g_ptr_array_new();
    for (size_t at = 0; at < size; at += strlen(data + at) + 1)
        g_ptr_array_add(fields, (char *)data + at);
    return fields;
}

GBytes *git_moves_format_request(const GPtrArray *moves)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < moves->len; i++) {
        const GitRefMove *move = moves->pdata[i];

        g_string_append_printf(text, "%s%c%s%c%s%c%s%c", move->repository, 0, move->name, 0,
                               move->old, 0, move->new, 0);
    }
    return g_string_free_to_bytes(text);
}

GPtrArray *git_moves_parse_request(GBytes *request)
{
    g_autoptr(GPtrArray) fields = split(request);

    if (!fields || fields->len % REQUEST_FIELDS != 0)
        return NULL;

    GPtrArray *moves = git_moves_new();
    for (unsigned i = 0; i < fields->len; i += REQUEST_FIELDS) {
        void **field = fields->pdata + i;

        git_moves_add(moves, field[0], field[1], field[2], field[3]);
    }
    return moves;
}

GBytes *git_moves_format_reply(const GPtrArray *moves)
{
    GString *text = g_string_new(NULL);

    for (unsigned i = 0; i < moves->len; i++) {
        const GitRefMove *move = moves->pdata[i];

        g_string_append_printf(text, "%c%s%c", move->result, move->reason ?: "", 0);
    }
    return g_string_free_to_bytes(text);
}

bool git_moves_parse_reply(GBytes *reply, GPtrArray *moves)
{
    g_autoptr(GPtrArray) fields = split(reply);

    if (!fields || fields->len != moves->len)
        return false;
    for (unsigned i = 0; i < moves->len; i++) {
        GitRefMove *move = moves->pdata[i];
        const char *field = fields->pdata[i];

        if (*field != GIT_MOVE_DONE && *field != GIT_MOVE_CHANGED && *field != GIT_MOVE_FAILED)
            return false;
        move->result = (GitMoveResult)*field;
        g_free(move->reason);
        move->reason = move->result == GIT_MOVE_FAILED ? g_strdup(field + 1) : NULL;
    }
    return true;
}

/* The field lines of an HTTP head or trailer: a GQueue of "Name: value", in the order received. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The lines before the empty one, without trailing space; NULL for a byte that no line may have. */
GStrv fields_split(const GString *section);

/*
 * False for a line that is no field. With `mend`, a folded line is joined and space before a colon
 * is removed, as a proxy does for a response.
 */
bool fields_parse(GQueue *fields, char *const *lines, bool mend);
void fields_clear(GQueue *fields);

/* Removes the lines of that name, and returns their values as one list; NULL if there is none. */
char *fields_take(GQueue *fields, const char *name);
bool fields_have(const GQueue *fields, const char *name);

/* Removes what concerns one connection or one proxy, and what the list `connection` names. */
void fields_drop_hop(GQueue *fields, const char *connection);

/* Appends each line with CRLF. */
void fields_write(const GQueue *fields, GString *text);

/* The members of a comma-separated list, in lower case. `list` may be NULL. */
GStrv fields_members(const char *list);

/* How many characters at the start of `text` can be part of a token. */
size_t fields_token_length(const char *text);

#include "policy/rules/glob.h"

/* Whether `c` is in the class that a name such as "alpha:]" starts. Unknown ones are empty. */
static bool in_named_class(const char *name, unsigned char c)
{
    static const struct {
        const char *name;
        guint16 types;
    } classes[] = {
        {"alnum:]", G_ASCII_ALNUM}, {"alpha:]", G_ASCII_ALPHA},   {"cntrl:]", G_ASCII_CNTRL},
        {"digit:]", G_ASCII_DIGIT}, {"graph:]", G_ASCII_GRAPH},   {"lower:]", G_ASCII_LOWER},
        {"print:]", G_ASCII_PRINT}, {"punct:]", G_ASCII_PUNCT},   {"space:]", G_ASCII_SPACE},
        {"upper:]", G_ASCII_UPPER}, {"xdigit:]", G_ASCII_XDIGIT},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(classes); i++)
        if (strncmp(name, classes[i].name, strlen(classes[i].name)) == 0)
            return g_ascii_table[c] & classes[i].types;
    return strncmp(name, "blank:]", strlen("blank:]")) == 0 && (c == ' ' || c == '\t');
}

/* What follows "[:name:]" at `glob`, or NULL when something else is there. */
static const char *skip_named_class(const char *glob)
{
    if (glob[0] != '[' || glob[1] != ':')
        return NULL;
    glob += 2;
    while (g_ascii_isalpha(*glob))
        glob++;
    return glob[0] == ':' && glob[1] == ']' ? glob + 2 : NULL;
}

static unsigned char take_byte(const char **glob)
{
    if ((*glob)[0] == '\\' && (*glob)[1] != '\0')
        (*glob)++;
    return (unsigned char)*(*glob)++;
}

/* Takes one member of a set off *glob: a class, a range or a byte. */
static bool take_member(const char **glob, unsigned char c)
{
    const char *start = *glob;
    const char *after_class = skip_named_class(start);

    if (after_class) {
        *glob = after_class;
        return in_named_class(start + 2, c);
    }

    unsigned char low = take_byte(glob);
    if ((*glob)[0] != '-' || (*glob)[1] == ']' || (*glob)[1] == '\0')
        return c == low;
    (*glob)++;
    unsigned char high = take_byte(glob);
    return c == low || (low <= c && c <= high);
}

/* Returns what follows the one-byte item at `glob` if `c` matches it, or else NULL. */
static const char *match_byte(const char *glob, unsigned char c)
{
    if (*glob == '\0')
        return NULL;
    if (*glob == '?')
        return glob + 1;
    if (*glob != '[')
        return take_byte(&glob) == c ? glob : NULL;

    bool negated = glob[1] == '!' || glob[1] == '^';
    bool found = false;
    glob += 1 + negated;
    do {
        if (*glob == '\0')
            return NULL;
        found |= take_member(&glob, c);
    } while (*glob != ']');
    return found != negated ? glob + 1 : NULL;
}

bool glob_match(const char *glob, Name name)
{
    /* Only the latest star is ever retried: it can take whatever an earlier one could. */
    const char *after_star = NULL;
    size_t star_end = 0;

    /* Unlike git: `app/[id]` must not miss the directory of that very name. */
    if (name_is(name, glob))
        return true;
    for (size_t i = 0; i < name.length;) {
        if (*glob == '*') {
            after_star = ++glob;
            star_end = i;
            continue;
        }
        glob = match_byte(glob, name.text[i++]);
        if (glob)
            continue;
        if (!after_star)
            return false;
        glob = after_star;
        i = ++star_end;
    }
    return glob[strspn(glob, "*")] == '\0';
}

char *glob_literal(const char *glob)
{
    g_autofree char *literal = g_malloc0(strlen(glob) + 1);

    for (char *end = literal; *glob; end++) {
        if (strchr("*?[", *glob))
            return NULL;
        *end = (char)take_byte(&glob);
    }
    return g_steal_pointer(&literal);
}

#include "policy/git/format/signable.h"

#include <string.h>

#include "policy/git/format/pointer.h"
#include "policy/git/format/refs.h"

/* If the next line is that header, moves past it and returns its value. */
static char *take(char **text, const char *header)
{
    char *line = *text, *end = strchr(line, '\n');

    if (!end || !g_str_has_prefix(line, header))
        return NULL;
    *end = '\0';
    *text = end + 1;
    return line + strlen(header);
}

static bool is_id(const char *text)
{
    size_t digits = text ? strlen(text) : 0;

    return (digits == 2 * (size_t)GIT_HASH_SHA1 || digits == 2 * (size_t)GIT_HASH_SHA256) &&
           git_starts_with_id(text, digits);
}

/* "NAME <EMAIL>" of "NAME <EMAIL> TIME ZONE", or NULL. */
static char *person_of(const char *ident)
{
    const char *end = ident ? strchr(ident, '>') : NULL;

    if (!end || end[1] != ' ' || end[1 + strspn(end + 1, " +-" G_CSET_DIGITS)])
        return NULL;
    return g_strndup(ident, end + 1 - ident);
}

/* No later header may pass for one that has been read. */
static bool skip_other_headers(char **text)
{
    static const char *const known[] = {"tree", "parent", "author", "committer", "object",
                                        "type", "tag",    "tagger", NULL};

    for (char *line; (line = take(text, ""));) {
        if (!*line)
            return true;
        line[strcspn(line, " \t")] = '\0';
        if (g_strv_contains(known, line))
            return false;
    }
    return false;
}

static bool parse_commit(char *text, GitSignable *signable)
{
    for (const char *parent; (parent = take(&text, "parent "));)
        if (!is_id(parent))
            return false;
    if (!take(&text, "author ") || !(signable->maker = person_of(take(&text, "committer "))) ||
        !skip_other_headers(&text))
        return false;
    signable->title = g_strndup(text, strcspn(text, "\n"));
    return true;
}

static bool parse_tag(char *text, GitSignable *signable)
{
    return take(&text, "type ") && (signable->title = g_strdup(take(&text, "tag "))) &&
           (signable->maker = person_of(take(&text, "tagger "))) && skip_other_headers(&text);
}

bool git_signable_parse(GBytes *content, GitSignable *signable)
{
    g_autoptr(GString) copy = git_text_of(content);
    char *text = copy->str;
    bool is_tag = g_str_has_prefix(text, "object ");

    *signable = (GitSignable){.type = is_tag ? "tag" : "commit"};
    if (strlen(text) != copy->len)
        return false;
    signable->id = g_strdup(take(&text, is_tag ? "object " : "tree "));
    return is_id(signable->id) && (is_tag ? parse_tag : parse_commit)(text, signable);
}

void git_signable_clear(GitSignable *signable)
{
    g_free(signable->maker);
    g_free(signable->id);
    g_free(signable->title);
}

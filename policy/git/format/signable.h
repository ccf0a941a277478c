/* A commit or a tag, as git hands it to the program that signs it. */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    const char *type; /* "commit" or "tag" */
    char *maker;      /* "NAME <EMAIL>" of the committer or tagger */
    char *id;         /* of the tree, or of what is tagged */
    char *title;      /* the first line of the message, or the name of the tag */
} GitSignable;

/* False for anything else, such as the certificate of a push. Clear `signable` either way. */
bool git_signable_parse(GBytes *content, GitSignable *signable);

void git_signable_clear(GitSignable *signable);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(GitSignable, git_signable_clear)

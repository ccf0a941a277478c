/*
 * A reader of git's config syntax. The server cannot run git, so this has to read a file exactly as
 * git does, and give up where it is not sure.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

typedef struct {
    char *key;    /* as `git config --list` prints it: "section.subsection.name" */
    char *value;  /* NULL when there is no "=" */
    size_t start; /* of the name, in the file */
    size_t end;   /* of the value's last line, before the newline */
} GitSetting;

typedef struct {
    GArray *settings; /* of GitSetting, in order, as far as the first fault */
    bool valid;
    size_t stop; /* when not valid, where the faulty header or setting starts */
} GitConfig;

/* Includes are not followed. NULL reads as an empty file. */
GitConfig *git_config_parse(GBytes *content);
void git_config_free(GitConfig *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GitConfig, git_config_free)

static inline const GitSetting *git_config_at(const GitConfig *config, unsigned index)
{
    return &g_array_index(config->settings, GitSetting, index);
}

/* The last setting of `key`, or NULL. */
const GitSetting *git_config_find(const GitConfig *config, const char *key);

/* Whether `key` is `pattern`, in which one "*" may stand for a subsection. */
bool git_key_matches(const char *key, const char *pattern);

/* The part of `key` between its first and last dots, or NULL. */
char *git_key_subsection(const char *key);

/* Whether the setting includes another file, under any condition. */
bool git_setting_is_include(const GitSetting *setting);

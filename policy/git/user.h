/* The git config that applies to every repository: where it is, and which files it names. */
#pragma once

#include "policy/git/format/config.h"

#define GIT_INCLUDE_DEPTH 10 /* git's own limit */

/* The user's config files, and their default ignore and attributes files. They need not exist. */
GStrv git_user_configs(const char *home);
GStrv git_user_lists(const char *home);

/* Whether the setting names an ignore file, an attributes file or a commit template. */
bool git_setting_names_list(const GitSetting *setting);

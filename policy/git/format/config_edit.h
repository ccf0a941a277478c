/*
 * Comparing git configs and editing them by key. A key stands for all its values, in their order.
 * Texts are whole files without a NUL; lists of keys own their strings.
 */
#pragma once

#include "policy/git/format/config.h"

GitConfig *git_config_parse_text(const char *text);
bool git_config_is_valid(const char *text);

/* The keys whose values differ: those that `after` has, in its order, and then the removed ones. */
GPtrArray *git_config_changed_keys(const char *before, const char *after);

/* `text` with the values that `from` has for each of `keys`. All else stays as it is. */
char *git_config_copy_keys(const char *text, const char *from, const GPtrArray *keys);

/*
 * `theirs` with the changes from `base` to `ours`. A key that both changed keeps their values, and
 * is appended to `lost` if ours differ. If either text is not valid, the result is `theirs`.
 */
char *git_config_merge(const char *base, const char *ours, const char *theirs, GPtrArray *lost);

/*
 * What may be seen of a path, and what may be done to it. These are all the questions that the
 * server asks. Paths are absolute host paths of any length, without symlinks, "." or "..", and need
 * not exist. Every function is thread-safe.
 */
#pragma once

#include "policy/rules/types.h"

typedef struct Policy Policy;

/*
 * Asked for every name looked up or listed, so it is quick. It touches the disk only for a name
 * like that of a temporary file beside a file that is granted alone.
 *
 * An ancestor is a directory whatever the host has there: the workspace's own link is an empty one.
 * When the policy has a private home, the home and each name below it that no rule grants or hides
 * is POLICY_RW from POLICY_FROM_HOME, and an ancestor there is POLICY_ANCESTOR from
 * POLICY_FROM_HOME: it lists the private directory as well as its added names.
 */
PolicySight policy_see(const Policy *policy, const char *path, bool is_dir);

/* Names to list in `dir` whether or not its backing directory has them; NULL for none. */
GStrv policy_added_names(const Policy *policy, const char *dir);

/*
 * For a POLICY_FROM_SHOWN path that is a regular file (`stored` is its content) or absent (NULL):
 * the content to show, or NULL to show what the host has. With no content, a file that exists is
 * shown as absent.
 */
GBytes *policy_shown_content(const Policy *policy, const char *path, GBytes *stored);

/*
 * The one answer to "may this be changed?". It changes nothing, but may read git's files from disk.
 *
 * A file that is `validated` starts empty after POLICY_CREATE. What is then written to it, or after
 * POLICY_WRITE, is validated when it is closed. After POLICY_RENAME the source's bytes are
 * validated for `to`. After POLICY_REMOVE it is NULL that is, and a replacement takes the file's
 * place.
 */
PolicyDecision policy_decide(const Policy *policy, const PolicyChange *change);

/* Tells the policy of a change that was allowed and has been made. POLICY_CARRY needs none. */
void policy_commit(const Policy *policy, const PolicyChange *change);

/* The files to remove when the run ends, such as git's locks, in that order. */
GStrv policy_leftovers(const Policy *policy);

/* Whether a directory rename that was allowed also needs POLICY_CARRY for everything below it. */
bool policy_must_walk(const Policy *policy, const char *from, const char *to);

/* Whether `path` may get `after`. Where a decision `is_config`, `before` is what it has, if any. */
PolicyDecision policy_validate(const Policy *policy, const char *path, GBytes *before,
                               GBytes *after);

/* What undo makes of the path, as far as git has a say. */
PolicyUndo policy_undo(const Policy *policy, const char *path, bool is_dir);

/*
 * For a path that `has_refs`, the GitRefMoves that giving it `after` would make, which nobody may
 * change; see policy/git/refs/changes.h. `after` is NULL if it loses its name or its content. If
 * the answer is NULL, only saving the file can take the change back.
 */
GPtrArray *policy_ref_changes(const Policy *policy, const char *path, GBytes *after);

/* Whether a file there is read as git's config: a repository's, or one of the user's files. */
bool policy_is_git_config(const Policy *policy, const char *path);

/* Whether the host's file there is a config that is shown without its secrets, and has some. */
bool policy_has_secrets(const Policy *policy, const char *path);

/* Up to `most` of the paths that git tracks, relative to the workspace. They are only a hint. */
GPtrArray *policy_tracked_paths(const Policy *policy, unsigned most);

/* The option that would allow what `rule` refused at `path`, such as "--rw /srv/x"; or NULL. */
char *policy_remedy(const Policy *policy, const Rule *rule, const char *path);

/*
 * From now on `policy` answers by the rules of `other`, which was made from the same PolicySpec and
 * must never be freed. What it has learnt during the run stays.
 */
void policy_take_rules(const Policy *policy, const Policy *other);

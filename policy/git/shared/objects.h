/* The guard `git-objects`: objects that are true can be added, and one that exists stays as it is.
 */
#pragma once

#include "policy/git/shared/item.h"

/* Narrows a decision that allows the change. A change with one path has an ITEM_NONE for `to`. */
bool git_objects_decide(const PolicyChange *change, const GitItem *from, const GitItem *to,
                        PolicyDecision *decision);

static inline bool git_objects_are_verified(const GitItem *item)
{
    return item->kind == ITEM_OBJECT || item->kind == ITEM_PACK;
}

/* For such an item, refuses content that is not true to its name. */
bool git_objects_validate(const GitItem *item, GBytes *content, PolicyDecision *decision);

/* By the name alone: whether git_objects_content() may make the file up. */
bool git_objects_may_show(const char *path);

/* For a file that is missing: the `.keep` that each pack has inside, or NULL. */
GBytes *git_objects_content(const GitItem *item);

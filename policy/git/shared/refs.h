/*
 * The guard `git-refs`: refs change only as git changes them, under a lock that this run has made,
 * and the protected ones keep their values. Thread-safe.
 */
#pragma once

#include "policy/git/shared/item.h"
#include "policy/git/shared/protection.h"

typedef struct {
    const GitSite *site;
    GitProtection *protection;
    GMutex lock;      /* over `made`; no other lock is taken under it */
    GHashTable *made; /* the path of each lock, ref and table that the run has made */
} GitRefs;

/* Narrows a decision that allows the change. A change with one path has an ITEM_NONE for `to`. */
bool git_refs_decide(GitRefs *refs, const PolicyChange *change, const GitItem *from,
                     const GitItem *to, PolicyDecision *decision);

/* The same for new content. */
bool git_refs_validate(GitRefs *refs, const GitItem *item, GBytes *after, PolicyDecision *decision);

/* The run has made this change of names. */
void git_refs_note(GitRefs *refs, const PolicyChange *change, const GitItem *from,
                   const GitItem *to);

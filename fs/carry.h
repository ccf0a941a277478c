/*
 * A directory that is renamed carries everything below it to a new path, and the policy is asked
 * about each. A large tree takes long, so it is walked ahead of the rename with no lock held. The
 * rename walks it again only if that walk met an obstacle, or a change may have made it untrue.
 */
#pragma once

#include "fs/core/view_path.h"

typedef struct Carry Carry;

/* Hold no lock. NULL unless `from_name` is a directory that the kernel knows. */
Carry *carry_check_ahead(Fs *fs, Node *from_dir, const char *from_name, Node *dir,
                         const char *name);
void carry_free(Carry *carry);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Carry, carry_free)

/* A change has been made at `at`, and at `source` if that has a path. */
void carry_note_change(const ViewPath *at, const ViewPath *source, mode_t type);

/* Hold Fs.names exclusively. Sets *decision on a refusal; a failure to walk is the result. */
int carry_check(const ViewPath *from, const char *to, const Carry *ahead, PolicyDecision *decision);

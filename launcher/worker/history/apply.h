/* Carries out what revert.h has planned. All goes through the gate, so it is on record in turn. */
#pragma once

#include "launcher/worker/history/disk.h"

/*
 * `host` changes the host's files, and disk->view the held ones. An action that fails gets
 * VERDICT_FAILED and a reason; what had to be moved out of the way and stayed there is appended.
 */
void apply_actions(Tree *tree, const Disk *disk, Direct *host, GPtrArray *actions);

/* The stages that make a policy. policy_new() runs them in this order. */
#pragma once

#include "policy/build/builder.h"

/* entries.c: the workspace, its git directories, and the rules' paths and patterns. */
bool entries_add(Builder *builder, GError **error);
void target_free(void *data);

/* protect.c: credential stores, wsfs's own files, other links, and PATH. */
void protect_add(Builder *builder);

/* trees.c: what is in force in the end, and so is mounted, listed and pinned. */
bool trees_settle(Builder *builder, GError **error);
bool trees_check_native(Builder *builder, GError **error);

/* Making a policy from rules, and what the launcher needs to know to put it in place. */
#pragma once

#include "policy/build/spec.h"
#include "policy/policy.h"

Policy *policy_new(const PolicySpec *spec, GError **error);
void policy_free(Policy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Policy, policy_free)

/* Of PolicyTree, parents first: the workspace, its git directories and every grant in force. */
const GPtrArray *policy_trees(const Policy *policy);

/* Of PolicyTree: the `native` paths. They may be missing; none covers a guard, `ro` or `hide`. */
const GPtrArray *policy_native_trees(const Policy *policy);

/* Of PolicyTree: the `socket` paths that are sockets now. */
const GPtrArray *policy_sockets(const Policy *policy);

/* Of char *: files and directories outside the trees that policy_decide() has to read. */
const GPtrArray *policy_consulted_paths(const Policy *policy);

/* Of char *: grants that were skipped, and why. */
const GPtrArray *policy_warnings(const Policy *policy);

/* Of const Rule *: every rule and guard in force, weakest first. */
const GPtrArray *policy_rules(const Policy *policy);

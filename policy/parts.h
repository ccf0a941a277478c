/* What a policy consists of, for policy/ alone. */
#pragma once

#include "policy/git/hidden.h"
#include "policy/git/shared/shared.h"
#include "policy/policy.h"
#include "policy/rules/table.h"

struct Policy {
    _Atomic(Table *) table; /* see policy_take_rules() */
    GitDiscovery *git;
    GitHidden *hidden; /* or NULL */
    GitShared *shared;

    /* See policy/build/build.h. */
    GPtrArray *trees, *native_trees, *sockets, *consulted, *warnings, *in_force;
    GHashTable *rule_warnings; /* of char *, by the Rule in the spec */
    GPtrArray *rules;
    GPtrArray *memory; /* blocks that live as long as the policy */
};

#include "policy/rules/rights.h"

static bool overrides(const Denial *new, const Denial *old)
{
    if (old->rule->holds != new->rule->holds)
        return old->rule->holds;
    return old->rule->liftable && !new->rule->liftable;
}

void rights_deny(Rights *rights, unsigned denied, Denial denial)
{
    for (unsigned i = 0; i < RIGHT_COUNT; i++)
        if (denied & 1U << i &&
            (!(rights->denied & 1U << i) || overrides(&denial, &rights->why[i])))
            rights->why[i] = denial;
    rights->denied |= denied & MAY_ALL;
}

static const Denial *stricter(const Denial *first, const Denial *second)
{
    return !first || (second && overrides(second, first)) ? second : first;
}

const Denial *rights_denial(const Rights *rights, unsigned wanted)
{
    const Denial *denial = NULL;

    for (unsigned left = rights->denied & wanted; left; left &= left - 1)
        denial = stricter(denial, &rights->why[__builtin_ctz(left)]);
    return denial;
}

const Denial *rights_check(const PolicyChange *change, const Rights *from, const Rights *to)
{
    bool is_dir = S_ISDIR(change->type), is_file = S_ISREG(change->type);
    unsigned make = is_dir ? MAY_MAKE_DIR : is_file ? MAY_MAKE_FILE : MAY_MAKE_SPECIAL;
    unsigned take = (is_dir ? MAY_TAKE_DIR : MAY_TAKE_FILE) | (make & MAY_MAKE_SPECIAL);
    const unsigned needed[][2] = {
        [POLICY_CREATE] = {make, 0},
        [POLICY_WRITE] = {MAY_WRITE, 0},
        [POLICY_ATTRIBUTES] = {MAY_CHMOD, 0},
        [POLICY_REMOVE] = {MAY_REMOVE, 0},
        [POLICY_LINK] = {MAY_LINK, MAY_TAKE_LINK | make},
        [POLICY_RENAME] = {MAY_MOVE, take},
        [POLICY_CARRY] = {MAY_MOVE, take},
    };

    return stricter(rights_denial(from, needed[change->op][0]),
                    rights_denial(to, needed[change->op][1]));
}

#include "policy/git/shared/objects.h"

#include <errno.h>
#include <string.h>

#include "policy/base/path.h"

#define KEEP ".keep"

static bool refuse(PolicyDecision *decision)
{
    return git_item_refuse(decision, GUARD_GIT_OBJECTS, "an object stays as it is");
}

static bool stays(const GitItem *item)
{
    return item->kind == ITEM_OBJECT || item->kind == ITEM_PROMISOR;
}

bool git_objects_decide(const PolicyChange *change, const GitItem *from, const GitItem *to,
                        PolicyDecision *decision)
{
    bool is_file = !S_ISDIR(change->type);

    switch (change->op) {
    case POLICY_CREATE:
    case POLICY_ATTRIBUTES:
        return true;
    case POLICY_WRITE:
        return from->kind != ITEM_OBJECT || refuse(decision);
    case POLICY_REMOVE:
        /* Prune and repack go on as if it had gone. The host's own gc removes it. */
        decision->spares = is_file && stays(from);
        return true;
    case POLICY_LINK:
        /* It could be written by the other name. On EXDEV, `git clone` and others make a copy. */
        if (from->kind != ITEM_OBJECT)
            return true;
        refuse(decision);
        decision->error = EXDEV;
        return false;
    case POLICY_RENAME:
        /* The name of an object or a pack is a hash of its content. */
        decision->spares = to->kind == ITEM_OBJECT;
        return !stays(from) || refuse(decision);
    case POLICY_CARRY:
        return !stays(from) || git_item_moves_along(from, to) || refuse(decision);
    }
    return refuse(decision);
}

bool git_objects_may_show(const char *path)
{
    return g_str_has_suffix(path, KEEP) && strstr(path, "/objects/pack/");
}

/* Without it, each repack would write a copy of the packs that it then cannot remove. */
GBytes *git_objects_content(const GitItem *item)
{
    if (item->kind != ITEM_KEEP)
        return NULL;

    g_autofree char *pack =
        g_strdup_printf("%.*s.pack", (int)(strlen(item->path) - strlen(KEEP)), item->path);
    return path_type(pack, "") ? g_bytes_new(NULL, 0) : NULL;
}

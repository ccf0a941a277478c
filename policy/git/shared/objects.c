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

/* It could be written by the other name. On EXDEV, `git clone`, `mv` and others make a copy. */
static bool ask_for_copy(PolicyDecision *decision)
{
    refuse(decision);
    decision->error = EXDEV;
    return false;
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
        return from->kind != ITEM_OBJECT || ask_for_copy(decision);
    case POLICY_RENAME:
        /* The name of an object or a pack is a hash of its content. */
        decision->spares = to->kind == ITEM_OBJECT;
        return !stays(from) || refuse(decision);
    case POLICY_CARRY:
        return !stays(from) || git_item_moves_along(from, to) || refuse(decision);
    }
    return refuse(decision);
}

/* What follows the last directory called "objects"; or NULL. */
static const char *below_objects(const char *path)
{
    const char *name = NULL;

    while ((path = strcasestr(path, "/objects/"))) {
        path += strlen("/objects");
        name = path + 1;
    }
    return name;
}

/* Whether the file at `path` is the one that the repository keeps as an object of that name. */
static bool is_linked(const char *common_dir, const char *path, const char *name)
{
    static const char *const stores[] = {"objects", "lfs/objects"};
    struct stat file, object;

    if (lstat(path, &file) < 0 || file.st_nlink < 2)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(stores); i++) {
        g_autofree char *stored = g_build_filename(common_dir, stores[i], name, NULL);

        if (g_str_equal(stored, path))
            return false;
        /* A run can close the object's directory. */
        if (lstat(stored, &object) < 0
                ? errno == EACCES
                : object.st_dev == file.st_dev && object.st_ino == file.st_ino)
            return true;
    }
    return false;
}

bool git_objects_decide_linked(const char *common_dir, const PolicyChange *change,
                               PolicyDecision *decision)
{
    bool reaches_content = change->op == POLICY_WRITE || change->to;
    const char *name =
        common_dir && reaches_content && S_ISREG(change->type) ? below_objects(change->path) : NULL;

    /* It is known by that name, so it may go wherever it keeps it. */
    if (!name || (change->to && g_strcmp0(below_objects(change->to), name) == 0) ||
        !is_linked(common_dir, change->path, name))
        return true;
    return change->to ? ask_for_copy(decision) : refuse(decision);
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

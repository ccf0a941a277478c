#include "policy/git/shared/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/path.h"
#include "policy/git/disk.h"
#include "policy/git/format/object.h"

#define STAYS "an object stays as it is"
#define UNVERIFIED "an object is written under another name, and verified when it is renamed"
#define FORGED "its content is not what its name says"

#define PACK ".pack"
#define INDEX ".idx"

static bool is_temporary_pack(const GitItem *item)
{
    return item->kind == ITEM_PACK && (git_name_matches(item->name, "objects/pack/.*") ||
                                       git_name_matches(item->name, "objects/pack/tmp*"));
}

static bool stays(const GitItem *item)
{
    if (git_objects_are_verified(item))
        return !is_temporary_pack(item);
    return item->kind == ITEM_PROMISOR || item->kind == ITEM_CACHE;
}

/* Whether git on the host would believe what it finds there. */
static bool is_believed(const GitItem *item)
{
    return git_objects_are_verified(item) || item->kind == ITEM_CACHE;
}

/* The item's path with another suffix. */
static char *sibling_of(const GitItem *item, const char *suffix)
{
    return g_strdup_printf("%.*s%s", (int)(strrchr(item->path, '.') - item->path), item->path,
                           suffix);
}

/* go-git writes a pack's index under its name, and Dulwich a temporary pack. Neither counts alone.
 */
static bool may_write_in_place(const GitItem *item)
{
    bool is_index = git_name_matches(item->name, "*" INDEX);

    if (!is_index && !is_temporary_pack(item))
        return false;

    g_autofree char *other = sibling_of(item, is_index ? PACK : INDEX);
    return !path_type(other, "");
}

/* A whole repository may arrive with its objects, but nothing in one that is there. */
static const char *against_carry(const GitItem *from, const GitItem *to)
{
    g_autofree char *git_dir = is_believed(to) ? git_item_git_dir(to) : NULL;

    if (stays(from) && !git_item_moves_along(from, to))
        return STAYS;
    return git_dir && path_type(git_dir, "") ? UNVERIFIED : NULL;
}

static const char *against(const PolicyChange *change, const GitItem *from, const GitItem *to)
{
    bool is_file = S_ISREG(change->type);

    switch (change->op) {
    case POLICY_CREATE:
    case POLICY_WRITE:
        return !is_believed(from) || (is_file && may_write_in_place(from)) ? NULL : UNVERIFIED;
    case POLICY_LINK:
        /* It could be written by the other name. */
        return is_believed(from) || is_believed(to) ? STAYS : NULL;
    case POLICY_RENAME:
        if (is_believed(to) && !is_file)
            return UNVERIFIED;
        return stays(from) && to->kind != ITEM_CACHE ? STAYS : NULL;
    case POLICY_CARRY:
        return against_carry(from, to);
    default:
        return NULL;
    }
}

bool git_objects_decide(const PolicyChange *change, const GitItem *from, const GitItem *to,
                        PolicyDecision *decision)
{
    const char *why = against(change, from, to);
    PolicyOp op = change->op;

    if (why) {
        git_item_refuse(decision, GUARD_GIT_OBJECTS, why);
        /* On this, git and others copy or rename instead. */
        if (op == POLICY_LINK)
            decision->error = EXDEV;
        return false;
    }
    /* Prune and repack go on as if it had gone. The host's own gc removes it. */
    if (op == POLICY_REMOVE)
        decision->spares = !S_ISDIR(change->type) && stays(from);
    /* The name of an object is a hash of its content, and a cache is the host's to write. */
    if (op == POLICY_RENAME)
        decision->spares =
            to->kind == ITEM_CACHE || (stays(to) && is_believed(to) && path_type(to->path, ""));
    if (git_item_gets_content(change) && git_objects_are_verified(change->to ? to : from))
        git_item_validate(decision, GUARD_GIT_OBJECTS);
    return true;
}

/* Git takes no notice of a pack without its index. From then on, each part that comes counts. */
static const char *fault_of_pack(const GitItem *item, GBytes *content, GitHash hash)
{
    static const char *const suffixes[] = {PACK, INDEX, ".rev"};
    g_autoptr(GBytes) pack = NULL, index = NULL, reverse = NULL;
    GBytes **parts[] = {&pack, &index, &reverse};

    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *path = sibling_of(item, suffixes[i]);
        g_auto(Fd) fd = open_real(path, O_PATH);

        if (g_ascii_strcasecmp(path, item->path) == 0)
            *parts[i] = g_bytes_ref(content);
        else if (fd != -ENOENT && (fd < 0 || file_map(fd, parts[i]) < 0))
            return "another part of the pack cannot be read";
    }
    return pack && index ? git_pack_fault(pack, index, reverse, hash) : NULL;
}

static const char *fault_of(const GitItem *item, GBytes *content)
{
    const char *last = strrchr(item->name, '/') + 1;

    if (git_name_matches(item->name, "lfs/*")) {
        g_autofree char *digest = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, content);

        return g_str_equal(digest, last) ? NULL : FORGED;
    }
    if (item->kind == ITEM_PACK) {
        g_autofree char *git_dir = git_item_git_dir(item);

        return fault_of_pack(item, content, git_hash_of_repository(git_dir) ?: GIT_HASH_SHA1);
    }

    g_autofree char *id = g_strdup_printf("%.2s%s", last - strlen("xx/"), last);
    GitHash hash = strlen(id) == 2 * (size_t)GIT_HASH_SHA256 ? GIT_HASH_SHA256 : GIT_HASH_SHA1;
    return git_loose_object_is_true(content, hash, id) ? NULL : FORGED;
}

bool git_objects_validate(const GitItem *item, GBytes *content, PolicyDecision *decision)
{
    const char *fault = fault_of(item, content);

    return !fault || git_item_refuse(decision, GUARD_GIT_OBJECTS, fault);
}

bool git_objects_may_show(const char *path)
{
    return g_str_has_suffix(path, ".keep") && strstr(path, "/objects/pack/");
}

/* Without it, each repack would write a copy of the packs that it then cannot remove. */
GBytes *git_objects_content(const GitItem *item)
{
    if (item->kind != ITEM_KEEP)
        return NULL;

    g_autofree char *pack = sibling_of(item, PACK);
    return path_type(pack, "") ? g_bytes_new(NULL, 0) : NULL;
}

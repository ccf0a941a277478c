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

#define KEEP ".keep"
#define PACK ".pack"
#define INDEX ".idx"

static bool refuse(PolicyDecision *decision, const char *why)
{
    return git_item_refuse(decision, GUARD_GIT_OBJECTS, why);
}

static bool stays(const GitItem *item)
{
    return item->kind == ITEM_OBJECT || item->kind == ITEM_PROMISOR || item->kind == ITEM_CACHE;
}

/* Whether git on the host would believe what it finds there. */
static bool is_believed(const GitItem *item)
{
    return item->kind == ITEM_OBJECT || item->kind == ITEM_CACHE;
}

/* It could be written by the other name. On EXDEV, git and others copy or rename instead. */
static bool refuse_link(PolicyDecision *decision)
{
    refuse(decision, STAYS);
    decision->error = EXDEV;
    return false;
}

static bool decide_rename(const GitItem *from, const GitItem *to, PolicyDecision *decision)
{
    /* The name of an object or a pack is a hash of its content. A cache is the host's to write. */
    decision->spares = is_believed(to);
    decision->discards = to->kind == ITEM_CACHE;
    if (to->kind == ITEM_OBJECT) {
        decision->validated = true;
        decision->rule = &GUARDS[GUARD_GIT_OBJECTS];
    }
    return decision->discards || !stays(from) || refuse(decision, STAYS);
}

/* A whole repository may arrive with its objects, but nothing in one that is there. */
static bool decide_carry(const GitItem *from, const GitItem *to, PolicyDecision *decision)
{
    g_autofree char *git_dir = is_believed(to) ? git_item_git_dir(to) : NULL;

    if (stays(from) && !git_item_moves_along(from, to))
        return refuse(decision, STAYS);
    return !git_dir || !path_type(git_dir, "") || refuse(decision, UNVERIFIED);
}

bool git_objects_decide(const PolicyChange *change, const GitItem *from, const GitItem *to,
                        PolicyDecision *decision)
{
    switch (change->op) {
    case POLICY_ATTRIBUTES:
        return true;
    case POLICY_CREATE:
        return !is_believed(from) || refuse(decision, UNVERIFIED);
    case POLICY_WRITE:
        return !is_believed(from) || refuse(decision, STAYS);
    case POLICY_REMOVE:
        /* Prune and repack go on as if it had gone. The host's own gc removes it. */
        decision->spares = !S_ISDIR(change->type) && stays(from);
        return true;
    case POLICY_LINK:
        return (!is_believed(from) && !is_believed(to)) || refuse_link(decision);
    case POLICY_RENAME:
        if (is_believed(to) && !S_ISREG(change->type))
            return refuse(decision, UNVERIFIED);
        return decide_rename(from, to, decision);
    case POLICY_CARRY:
        return decide_carry(from, to, decision);
    }
    return refuse(decision, STAYS);
}

/* The item's path with another suffix. */
static char *sibling_of(const GitItem *item, const char *suffix)
{
    return g_strdup_printf("%.*s%s", (int)(strrchr(item->path, '.') - item->path), item->path,
                           suffix);
}

/* Git takes no notice of either half alone, so the pair is verified when the second arrives. */
static const char *fault_of_pack(const GitItem *item, GBytes *content, GitHash hash)
{
    bool is_index = git_name_matches(item->name, "*" INDEX);
    g_autofree char *path = sibling_of(item, is_index ? PACK : INDEX);
    g_auto(Fd) fd = open_real(path, O_PATH);
    g_autoptr(GBytes) other = NULL;

    if (fd == -ENOENT)
        return NULL;
    if (fd < 0 || file_map(fd, &other) < 0)
        return "the other half of the pack cannot be read";
    return is_index ? git_pack_fault(other, content, hash) : git_pack_fault(content, other, hash);
}

static const char *fault_of(const GitItem *item, GBytes *content)
{
    const char *last = strrchr(item->name, '/') + 1;

    if (git_name_matches(item->name, "lfs/*")) {
        g_autofree char *digest = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, content);

        return g_str_equal(digest, last) ? NULL : FORGED;
    }
    if (git_name_matches(item->name, "objects/pack/*")) {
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

    return !fault || refuse(decision, fault);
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

    g_autofree char *pack = sibling_of(item, PACK);
    return path_type(pack, "") ? g_bytes_new(NULL, 0) : NULL;
}

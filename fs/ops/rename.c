/* Renames. One holds Fs.names exclusively, so nothing in the view changes while it is decided. */
#include <stdio.h>

#include "fs/carry.h"
#include "fs/core/notifier.h"
#include "fs/gate.h"
#include "fs/ops/ops.h"

/* The file at the new name stays, so all that is left of the rename is the loss of the old name. */
static int drop_source(Call *call)
{
    ViewPath *at = &call->at;

    view_path_clear(at);
    *at = call->source;
    call->source = VIEW_PATH_NONE;
    return gate_apply(call, (Change){.kind = CHANGE_REMOVE, .type = at->st.st_mode});
}

static int move(Call *call, unsigned flags, const Carry *carry)
{
    ViewPath *from = &call->source, *to = &call->at;
    bool exchanges = flags & RENAME_EXCHANGE;
    int result = flags & ~(RENAME_NOREPLACE | RENAME_EXCHANGE) ? -EINVAL : view_path_stat(from);

    if (result < 0)
        return result;

    int target = view_path_stat(to);
    if (target < 0 && (target != -ENOENT || exchanges))
        return target;
    call->event.flags = (int)flags;
    result = gate_apply(call, (Change){.kind = CHANGE_RENAME,
                                       .type = from->st.st_mode,
                                       .flags = (int)flags,
                                       .replaces = target == 0,
                                       .exchanges = exchanges,
                                       .carry = carry});
    if (result != -EALREADY)
        return result;
    if (flags & RENAME_NOREPLACE)
        return -EEXIST;

    /* The kernel takes it as done. But a spared file stays, and so do two links to one file. */
    notifier_drop_name(call->fs, node_id(call->fs, from->dir), from->name);
    notifier_drop_name(call->fs, node_id(call->fs, to->dir), to->name);
    return call->decision.spares ? drop_source(call) : 0;
}

static void op_rename(fuse_req_t req, fuse_ino_t from_id, const char *from_name, fuse_ino_t id,
                      const char *name, unsigned flags)
{
    Fs *fs = fuse_req_userdata(req);
    Node *from_dir = node_from_id(fs, from_id), *dir = node_from_id(fs, id);
    g_autoptr(Carry) carry = carry_check_ahead(fs, from_dir, from_name, dir, name);
    g_auto(Call) call = {0};

    handle_await_close(fs, dir, name);
    call_begin_exclusive(&call, req, "rename", id, name);
    view_path_of_name(&call.source, fs, from_dir, from_name);
    call_reply(&call, move(&call, flags, carry));
}

void ops_add_rename(struct fuse_lowlevel_ops *ops)
{
    ops->rename = op_rename;
}

/*
 * Files whose content the policy validates, such as git's config. The host only ever gets bytes
 * that were accepted, from our own copy of them.
 *
 * A draft of an index, such as index.lock, is too large to validate at each write, and git on the
 * host may take it for its own and rename it into place. So it is stored with a masked signature,
 * which git refuses to read. When it is renamed or read here, a validated copy gets the true one.
 * No file that can be written through the view ever has that.
 */
#pragma once

#include "fs/call.h"

/* These three are the system call between the gate's two, where the decision asks for validation.
 */
int validated_truncate(Call *call, off_t size);
int validated_remove(Call *call);

/* The destination becomes a fresh copy, because whoever wrote the source may still have it open. */
int validated_rename(Call *call, unsigned flags);

/* These pass the gate themselves. A write at -1 appends, and returns the length written. */
int validated_write(Call *call, Handle *handle, const char *data, size_t size, off_t offset);

/* At each close of a handle: a draft that no rename will follow is unmasked now. Hold no lock. */
int validated_close(fuse_req_t req, const char *op, Handle *handle);

/*
 * Before the call's node is opened to read: puts a readable copy in the place of a draft. For that
 * it lets go of Fs.names, and begins the call again.
 */
int validated_before_reading(Call *call);

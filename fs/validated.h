/*
 * Files whose content the policy judges, such as git's config. The host only ever gets bytes that
 * were accepted, from our own copy of them.
 *
 * A draft of an index, such as index.lock, is too large to judge at each write, and git on the host
 * may take it for its own and rename it into place. So it is stored with a spoilt signature, which
 * git refuses to read. When it is renamed or read here, a judged copy gets the true one. No file
 * that can be written through the view ever has that.
 */
#pragma once

#include "fs/call.h"

/* A write through a judged handle, as the whole of `call`. Returns the length written. */
int judged_write(Call *call, Handle *handle, const char *data, size_t size, off_t offset);

/* At each close of a handle: a draft that no rename will follow is revealed now. Hold no lock. */
int judged_close(fuse_req_t req, const char *op, Handle *handle);

/*
 * Before the call's node is opened to read: puts a readable copy in the place of a draft. For that
 * it lets go of Fs.names, and begins the call again.
 */
int judged_before_reading(Call *call);

/* Truncates the file that the call's place has open. */
int judged_truncate(Call *call, off_t size);

/*
 * The call's rename. The destination becomes a fresh copy, because whoever wrote the source may
 * still have it open.
 */
int judged_publish(Call *call, unsigned flags);

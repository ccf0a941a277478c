/* The request handlers. Each file adds its own to the table. */
#pragma once

#include "fs/call.h"

void ops_add_lookup(struct fuse_lowlevel_ops *ops);
void ops_add_attributes(struct fuse_lowlevel_ops *ops);
void ops_add_names(struct fuse_lowlevel_ops *ops);
void ops_add_rename(struct fuse_lowlevel_ops *ops);
void ops_add_open(struct fuse_lowlevel_ops *ops);
void ops_add_io(struct fuse_lowlevel_ops *ops);
void ops_add_listing(struct fuse_lowlevel_ops *ops);
void ops_add_locks(struct fuse_lowlevel_ops *ops);

/* Comes last, and goes in front of the others. */
void ops_add_replayed(struct fuse_lowlevel_ops *ops);

Listings *listings_new(void);

/* A lookup by this caller has failed, so no open of it is being retried. See open.c. */
void open_forget_retry(fuse_req_t req);

/* gate_close() for any handle. Hold no lock. */
int open_close_draft(fuse_req_t req, const char *op, Handle *handle, bool is_final);

/* A change to a file, as a FUSE handler or wsfs itself asks the gate for it; see fs/gate.h. */
#pragma once

#include "fs/core/fs.h"

typedef struct Carry Carry;

typedef enum {
    CHANGE_CREATE,     /* a new name of any type */
    CHANGE_LINK,       /* a new name for the source */
    CHANGE_REMOVE,     /* unlink or rmdir */
    CHANGE_RENAME,     /* of the source */
    CHANGE_OPEN,       /* for writing; the writes through the handle need no further decision */
    CHANGE_WRITE,      /* of content or size */
    CHANGE_ATTRIBUTES, /* mode, owner, times or xattrs */
    CHANGE_REPLACE,    /* the name gets a fresh file, in one step */
    CHANGE_DROP,       /* the held version goes, and the view shows the host's again */
} ChangeKind;

typedef enum {
    WRITE_TRUNCATE, /* at Change.offset */
    WRITE_DATA,
    WRITE_COPY,     /* from `fd` at `start` */
    WRITE_ALLOCATE, /* fallocate() at `start` */
} WriteKind;

typedef struct {
    WriteKind kind;
    size_t size;
    bool whole; /* it fails rather than write less, and its result is 0 */
    const char *data;
    int fd;
    off_t start;
} ChangeWrite;

typedef struct {
    bool sets_owner, sets_mode;
    uid_t uid;
    gid_t gid;
    const struct timespec *times; /* as for utimensat(), or NULL */
    const char *xattr, *value;    /* without a value the attribute is removed */
    size_t size;
} ChangeAttributes;

typedef struct {
    ChangeKind kind;
    mode_t type;    /* the S_IFMT bits of the file */
    mode_t mode;    /* of a new file, or the one to set */
    int flags;      /* of open(), renameat2(), fallocate() or setxattr() */
    Handle *handle; /* whose open has allowed the change, or NULL */
    bool hold;      /* it is held even where the policy would let it through */

    /* CHANGE_CREATE and CHANGE_OPEN */
    const char *link_text; /* of a new symlink */
    dev_t device;
    bool opens;    /* the new file is left open in the call's `at.fd` */
    bool is_retry; /* see view_path_open_file() */

    /* CHANGE_RENAME and CHANGE_REPLACE */
    bool replaces;      /* there is a file at the new name */
    bool exchanges;     /* and the two are swapped */
    const Carry *carry; /* a directory's rename, as it was checked ahead; or NULL */

    /* CHANGE_REPLACE */
    Draft *draft;          /* that is being closed; the gate takes the next three from it */
    GBytes *content;       /* a file's bytes, or a symlink's text */
    struct timespec mtime; /* kept, since git distrusts the entries that are as new as its index */
    bool syncs;            /* it is on the disk before it gets the name */

    /* CHANGE_WRITE */
    off_t offset; /* from which the content may change; -1 if it is only appended to */
    ChangeWrite write;

    ChangeAttributes attributes;
} Change;

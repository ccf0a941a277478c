/* What the server tells an observer: the journal, the trace, or the input record of a check. */
#pragma once

#include <string.h>

#include "policy/policy.h"

typedef enum {
    /* Reads, with FsConfig.exact: the first of each kind on each path is sure to be reported. */
    FS_EVENT_STAT, /* a lookup, stat or access; `st` is NULL when the name is absent */
    FS_EVENT_READ, /* opened for reading; `st` is from before the first read */
    FS_EVENT_LIST, /* `st` is from before the listing */
    FS_EVENT_READLINK,
    FS_EVENT_XATTR, /* extended attributes read or listed */

    /* Changes, likewise: after they are made, and before the caller hears of it. */
    FS_EVENT_CREATE,     /* `st` is the new file; for a hard link, `from` is its other name */
    FS_EVENT_WRITE,      /* truncated or written */
    FS_EVENT_ATTRIBUTES, /* mode, owner, times or xattrs; `before` is set */
    FS_EVENT_REMOVE,     /* `st` is what was removed */
    FS_EVENT_RENAME,     /* `from` became `path`; `before` is what it replaced, if anything */
    FS_EVENT_EXCHANGE,   /* `from` and `path` swapped; `st` is now at `path`, `before` at `from` */

    FS_EVENT_REFUSED, /* by `rule`; also a lookup of a name that a `hide` rule or guard covers */
    FS_EVENT_FAILED,  /* in a way that it would not on the host; `detail` says how */
    FS_EVENT_LOST,    /* likewise, for a page that the program has long written */
    FS_EVENT_UNSAVED, /* it would have destroyed what cannot be saved for undo */
    FS_EVENT_OTHER,   /* any other operation, and a change that the host's filesystem failed */
} FsEventKind;

/* Valid only during the call. Pointers that do not apply are NULL. */
typedef struct {
    FsEventKind kind;
    const char *op;   /* "lookup", "open", "rename", ... */
    const char *path; /* the real path on the host, also for what was reached through the link */
    const char *from;
    const struct stat *st;
    const struct stat *before;
    PolicySight sight;      /* of `path`; for a refusal, `rule` is the one that refused */
    const char *detail;     /* of a refusal, or of validated content */
    const char *remedy;     /* of a refusal, if it is not the one that the policy would name */
    int flags;              /* of the open that made a file, or of a rename */
    const GPtrArray *names; /* a listing, if exact. Of char *: a byte of d_type, then the name */
    bool held;              /* a change that did not reach the host */
    bool asks_attributes;   /* a STAT by stat() or its like, and not by a mere lookup */
    int error;              /* the positive errno answered, or 0 */
} FsEvent;

/* Whether a rename or link comes from the lock file of its destination, as git's do. */
static inline bool event_is_lock_of(const char *from, const char *path)
{
    return g_str_has_prefix(from, path) && g_str_equal(from + strlen(path), ".lock");
}

/* Called from many threads at once, in the server's confined process. */
typedef void (*FsObserver)(void *data, const FsEvent *event);

/* Order that ThreadSanitizer cannot see for itself. In its builds, the linker wraps these calls. */
#include <fuse_lowlevel.h>
#include <glib.h>
#include <linux/fuse.h>
#include <sanitizer/tsan_interface.h>

#define WRAP(name)                                                                                 \
    __typeof__(name) __real_##name, __wrap_##name // NOLINT(bugprone-macro-parentheses)

WRAP(g_mutex_lock);
WRAP(g_mutex_unlock);
WRAP(g_atomic_rc_box_release_full);
WRAP(fuse_reply_data);
WRAP(fuse_session_process_buf);

void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);

/* GLib builds its mutex on futexes. */
void __wrap_g_mutex_lock(GMutex *mutex)
{
    __real_g_mutex_lock(mutex);
    __tsan_acquire(mutex);
}

void __wrap_g_mutex_unlock(GMutex *mutex)
{
    __tsan_release(mutex);
    __real_g_mutex_unlock(mutex);
}

static _Thread_local GDestroyNotify clear_box;

static void clear_after_other_holders(void *box)
{
    __tsan_acquire(box);
    clear_box(box);
}

/* GLib counts references in code that is not instrumented. */
void __wrap_g_atomic_rc_box_release_full(void *box, GDestroyNotify clear)
{
    clear_box = clear;
    __tsan_release(box);
    __real_g_atomic_rc_box_release_full(box, clear_after_other_holders);
}

static char reads_answered;

/* The kernel sends RELEASE only after a file's last READ has been answered. */
int __wrap_fuse_reply_data(fuse_req_t req, struct fuse_bufvec *data, enum fuse_buf_copy_flags flags)
{
    __tsan_release(&reads_answered);
    AnnotateIgnoreReadsBegin(__FILE__, __LINE__);
    int result = __real_fuse_reply_data(req, data, flags);
    AnnotateIgnoreReadsEnd(__FILE__, __LINE__);
    return result;
}

void __wrap_fuse_session_process_buf(struct fuse_session *session, const struct fuse_buf *request)
{
    if (((const struct fuse_in_header *)request->mem)->opcode == FUSE_RELEASE)
        __tsan_acquire(&reads_answered);
    __real_fuse_session_process_buf(session, request);
}

/* Threads and mutexes. */
#pragma once

#include <glib.h>
#include <pthread.h>

/* Holds a mutex to the end of the scope. GLib's own mutex is invisible to ThreadSanitizer. */
// NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration
#define HOLD(mutex)                                                                                \
    __attribute__((cleanup(hold_end), unused)) pthread_mutex_t *G_PASTE(held, __LINE__) =          \
        hold_begin(mutex)
// NOLINTEND(bugprone-macro-parentheses)

static inline pthread_mutex_t *hold_begin(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void hold_end(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* A mutex that spins for a moment before it sleeps: waking costs more than it is held for. */
void thread_init_busy_mutex(pthread_mutex_t *mutex);

/* Starts a detached thread with a small stack. */
int thread_start(void *(*run)(void *), void *data);

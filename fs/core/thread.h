/* Threads and mutexes. */
#pragma once

#include <glib.h>
#include <pthread.h>

/* Holds a mutex to the end of the scope. GLib's own mutex is invisible to ThreadSanitizer. */
// NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration
#define HOLD(mutex)                                                                                \
    __attribute__((cleanup(thread_unlock), unused)) pthread_mutex_t *G_PASTE(held, __LINE__) =     \
        thread_lock(mutex)
// NOLINTEND(bugprone-macro-parentheses)

static inline pthread_mutex_t *thread_lock(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    return mutex;
}

static inline void thread_unlock(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* A mutex that spins for a moment before it sleeps: waking costs more than it is held for. */
void thread_init_busy_mutex(pthread_mutex_t *mutex);

/* Starts a detached thread with a small stack. */
int thread_start(void *(*run)(void *), void *data);

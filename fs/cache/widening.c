#include "fs/cache/widening.h"

#include <semaphore.h>

#include "fs/cache/reconcile.h"
#include "fs/core/last_dir.h"
#include "fs/core/notifier.h"

static void post(G_GNUC_UNUSED Fs *fs, void *semaphore)
{
    sem_post(semaphore);
}

static void *run(void *data)
{
    Fs *fs = data;
    sem_t expired;

    sem_init(&expired, 0, 0);
    for (const Policy *wider; (wider = fs->config.await_policy(fs->config.observer_data));) {
        /* No change is between its decision and its system call meanwhile. */
        pthread_rwlock_wrlock(&fs->names);
        policy_take_rules(fs->config.policy, wider);
        pthread_rwlock_unlock(&fs->names);

        reconcile_everything(fs);
        last_dir_drop();
        if (notifier_send(fs->name_notifier, post, &expired))
            TEMP_FAILURE_RETRY(sem_wait(&expired));
    }
    return NULL;
}

int widening_start(Fs *fs)
{
    return fs->config.await_policy ? thread_start(run, fs) : 0;
}

#include "launcher/check/sealed.h"

#include <signal.h>
#include <sys/mman.h>

#include "launcher/check/context.h"
#include "launcher/check/facts.h"
#include "launcher/check/tracker.h"
#include "launcher/check/transcript.h"
#include "launcher/supervisor/session.h"
#include "policy/base/fd.h"
#include "policy/base/text.h"

/* How timeout(1) reports that it killed its command. */
#define EXIT_TIMED_OUT 124

static bool execute(const Plan *plan, const Asker *asker, GVariant *earlier, int result_fd,
                    CheckRecord *record, bool *killed, GError **error)
{
    g_autoptr(Capture) capture = capture_start(record->merged, true, error);
    g_autoptr(Tracker) tracker = tracker_new(plan->policy, result_fd, earlier);
    const ServerHooks hooks = {
        .observer = tracker_observe,
        .finish = tracker_finish,
        .data = tracker,
        .keep_fd = result_fd,
        .exact = true,
    };
    JobExit result;

    if (!capture || !(asker ? session_run_within(asker, plan, hooks, capture->stdio, &result, error)
                            : session_run(plan, hooks, NULL, capture->stdio, &result, error)))
        return false;
    record->status = result.status;
    record->refusals = result.refusals;
    *killed = result.killed;
    return capture_finish(capture, &record->transcript, error);
}

/* The facts are as the command met them, so verifying them now finds what changed since. */
static char *verify_inputs(const Plan *plan, int result_fd, CheckRecord *record)
{
    g_auto(GStrv) context = context_capture(plan);
    const char *changed = context_difference(record->context, context);
    char *doubt = NULL;
    FactChange change;

    if (changed)
        return g_strdup_printf("%s changed while the command ran", changed);
    record->facts = tracker_result(result_fd, &doubt);
    if (!record->facts || facts_hold(record->facts, plan->policy, 0, &change))
        return doubt;
    g_autofree char *path = change.path;
    g_free(doubt);
    g_clear_pointer(&record->facts, g_variant_unref);
    return g_strdup_printf("by the end of the run, %s %s", path, change.what);
}

static char *find_doubt(const Plan *plan, int result_fd, CheckRecord *record, bool killed)
{
    char *leak = context_leak(plan);

    if (leak)
        return leak;

    /* A shell reports a child that was killed, perhaps for lack of memory, by such a status. */
    if (killed || (record->status > 128 && record->status < 128 + NSIG))
        return g_strdup("the command was killed");
    if (record->status == EXIT_TIMED_OUT)
        return g_strdup("the command may have timed out");
    if (!record->transcript)
        return g_strdup_printf("the output is larger than %d MiB", TRANSCRIPT_LIMIT_MIB);
    return verify_inputs(plan, result_fd, record);
}

CheckRecord *sealed_run(const Plan *plan, const Asker *asker, GVariant *earlier, bool *killed,
                        GError **error)
{
    g_autoptr(CheckRecord) record = check_record_new();
    g_auto(Fd) result_fd = memfd_create("wsfs-inputs", MFD_CLOEXEC);

    if (result_fd < 0) {
        text_fail_errno(error, "collect the command's inputs");
        return NULL;
    }
    record->context = context_capture(plan);
    record->merged = transcript_streams_meet();
    record->ran_at = stamp_now() / NS_PER_SECOND;
    if (!execute(plan, asker, earlier, result_fd, record, killed, error))
        return NULL;
    record->verified_at = stamp_now();
    record->doubt = find_doubt(plan, result_fd, record, *killed);
    return g_steal_pointer(&record);
}

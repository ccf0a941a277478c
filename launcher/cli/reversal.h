/* What `diff`, `undo` and `redo` share. */
#pragma once

#include "launcher/common/options.h"
#include "launcher/history/range.h"
#include "launcher/session/recorder.h"
#include "launcher/worker/own_run.h"

typedef struct {
    Workspace *workspace;
    Fd lock;
    Plan *plan;
    Recorder *recorder;
    Timeline *timeline;
    GStrv paths;  /* the arguments as real paths; NULL for none */
    Range *range; /* the caller's to set */
} Subject;

/* One who is `to_change` anything waits for other undos first. */
bool subject_open(Subject *subject, const Options *options, bool to_change, GError **error);
void subject_clear(Subject *subject);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Subject, subject_clear)

/* The view of the workspace that the range's runs had. */
OwnRun *reversal_view(Subject *subject, const Range *range, GError **error);

/* Takes the range back, as one of the REVERSAL_ kinds, and reports. Returns as a subcommand does.
 */
int reversal_run(Subject *subject, const char *kind, bool dry_run, bool force, bool json,
                 GError **error);

/* "3 files and 1 ref", or NULL for no change worth a word. */
char *reversal_count_text(const ChangeCount *count);

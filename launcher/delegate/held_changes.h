/* The launcher's side of held changes. Workers do all that reads them. */
#pragma once

#include "launcher/common/work.h"

/* The real paths, as char *, that the workspace holds. */
GPtrArray *held_changes_list(const Workspace *workspace, GError **error);

/* The plan with which a worker may put changes on the host: in the project, and in `dirs`. */
Plan *held_changes_plan(const Workspace *workspace, const GPtrArray *dirs, GError **error);

/* When the run has ended: accepts what only follows the main checkout. */
void held_changes_accept_trusted(const Plan *plan, unsigned run, int journal_fd, gint64 start);

/* Drops what no longer differs from the host. */
void held_changes_tidy(const Workspace *workspace);

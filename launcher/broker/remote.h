/*
 * The requests behind `git-remote`. Each runs one plain git command on the host, with a URL from
 * the plan and refspecs that are built here. NAME and URL are the remote as git inside has it.
 *
 *     git-list  NAME URL fetch|push         stdout: as of `git ls-remote --symref`
 *     git-fetch NAME URL [--depth=N|--deepen=N]   stdin: ids, one a line. Only objects are stored
 *     git-push  NAME URL WORD...            stdout: the refs' lines of `git push --porcelain`
 *
 * A WORD is --atomic, --dry-run or OLD:NEW:REF, where an empty id stands for no ref. The ref is
 * changed only while it has the id OLD.
 */
#pragma once

#include "launcher/supervisor/requests.h"

int remote_answer_list(const Asker *asker, const Request *request, GError **error);
int remote_answer_fetch(const Asker *asker, const Request *request, GError **error);
int remote_answer_push(const Asker *asker, const Request *request, GError **error);

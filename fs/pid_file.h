/*
 * A sandbox sees no process outside, so a server in it takes any PID file for stale, and starts a
 * second time on the same data. The guard `pid-files` keeps such a file as it is while its process
 * lives on the host, or while another run that has written it goes on.
 */
#pragma once

#include "fs/call.h"

PidFiles *pid_files_new(void);

/* Refuses a change that would take away or rewrite such a file. */
int pid_file_check(Call *call);

/* After a change has been made: tells other runs of a PID file that this one has written. */
void pid_file_note(const Call *call);

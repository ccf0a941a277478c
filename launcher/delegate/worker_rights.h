/* What a worker may open and which system calls it may make. */
#pragma once

#include "launcher/common/work.h"

/* Confines the calling process. `scratch` is a directory that it may write, or NULL. */
bool worker_confine(const Work *work, const char *scratch, GError **error);

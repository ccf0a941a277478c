/* The request `sign KEY`: stdin is a commit or a tag, and stdout gets its signature. */
#pragma once

#include "launcher/supervisor/requests.h"

int signing_answer(const Asker *asker, const Request *request, GError **error);

#include "launcher/server/held_store.h"

#include "policy/base/text.h"

Held *held_store_open(const Workspace *workspace, GError **error)
{
    Held *held = NULL;
    int result = held_open(workspace->held, &held);

    errno = -result;
    if (result == -EPROTO)
        text_fail(error, "read %s/table: it is from a newer wsfs", workspace->held);
    else if (result < 0)
        text_fail_errno(error, "open the held changes in %s", workspace->held);
    return held;
}

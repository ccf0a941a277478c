/* `wsfs accept`: put held changes on the host. */
#include "launcher/worker/accept.h"

#include <stdio.h>

#include "launcher/cli/held.h"
#include "launcher/cli/subcommand.h"
#include "launcher/store/store.h"
#include "policy/base/text.h"

/* One that the host has overruled has to be named itself. A file brings its new directories. */
static bool is_wanted(const Options *options, const Workspace *workspace, const HeldChange *change,
                      const GPtrArray *wanted)
{
    const char *path = change->entry->path;
    g_autofree char *dir = g_path_get_dirname(path);

    if (change->keys && change->keys->len == 0 && change->host_mode)
        return false;
    if (held_is_chosen(options, workspace, path))
        return !change->overruled || !held_is_chosen(options, workspace, dir);
    for (unsigned i = 0; !S_ISDIR(change->host_mode) && i < wanted->len; i++)
        if (path_below(((const HeldChange *)wanted->pdata[i])->entry->path, path))
            return true;
    return false;
}

static GPtrArray *choose(const Options *options, const Workspace *workspace, const GPtrArray *all)
{
    GPtrArray *wanted = g_ptr_array_new();

    for (unsigned i = all->len; i-- > 0;)
        if (is_wanted(options, workspace, all->pdata[i], wanted))
            g_ptr_array_insert(wanted, 0, all->pdata[i]);
    return wanted;
}

static bool is_confirmed(void)
{
    char answer[8] = "";

    /* Even with the output in a pager: whoever reads it there has yet to decide. */
    if (!isatty(STDIN_FILENO))
        return true;
    fflush(stdout);
    fputs("Put this on the host? [y/N] ", stderr);
    return fgets(answer, sizeof answer, stdin) && g_ascii_tolower(*answer) == 'y';
}

static int run_accept(const Options *options, GError **error)
{
    g_autoptr(Workspace) workspace =
        store_resolve(options->request.workspace, options->request.directory, STORE_HISTORY, error);
    g_autoptr(Held) held = workspace ? held_store_open(workspace, error) : NULL;
    g_autoptr(GPtrArray) all = held_changes(held);

    if (!held || !held_check_choice(options, workspace, all, error))
        return -1;

    g_autoptr(GPtrArray) changes = choose(options, workspace, all);
    for (unsigned i = 0; i < changes->len; i++)
        if (!held_change_read(held, changes->pdata[i], error))
            return -1;
    for (unsigned i = 0; !options->json && i < changes->len; i++)
        held_print(changes->pdata[i], workspace);
    if (changes->len > 0 && !options->json && !is_confirmed())
        return 1;
    if (changes->len > 0 && !accept_changes(workspace, held, changes, NULL, error))
        return -1;
    held_report(options, workspace, changes, "Accepted");
    return 0;
}

const Subcommand cmd_accept = {
    .brief = "Put held changes on the host",
    .spec.name = "accept",
    .spec.arguments = "(--all | PATH...)",
    .spec.summary = "Show held changes and put them on the host. On a terminal, it asks first.",
    .spec.takes = TAKES_WORKSPACE | TAKES_JSON | TAKES_MANY,
    .spec.own = {{"all", 0, NULL, "Accept all that is held"}},
    .run = run_accept,
};

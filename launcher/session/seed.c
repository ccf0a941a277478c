#include "launcher/session/seed.h"

#include <fcntl.h>
#include <json.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "launcher/plan/agents.h"
#include "launcher/session/home.h"
#include "policy/base/fd.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

/* An agent's file can hold the history of every project. */
#define SEED_LIMIT ((size_t)256 * 1024 * 1024)

static bool is_hidden(const Plan *plan, const char *path)
{
    return policy_see(plan->policy, path, false).rule->verb == RULE_HIDE;
}

/* The host's file; -1 if a rule hides it, or if a run could have chosen which file it is. */
static Fd open_original(const Plan *plan, const Seed *seed)
{
    g_autofree char *written = g_build_filename(plan->home, seed->dir, seed->name, NULL);
    g_autoptr(PathTrace) trace = path_trace("/", written, NULL, NULL);

    for (guint i = 0; i < trace->links->len; i++)
        if (plan_may_be_planted(plan, trace->links->pdata[i]) ||
            is_hidden(plan, trace->links->pdata[i]))
            return -1;
    return is_hidden(plan, trace->real) ? -1 : open_real(trace->real, O_PATH);
}

/* NULL if the file cannot be read or is damaged: the agent then starts afresh. */
static char *read_seed(const Seed *seed, int original)
{
    g_autoptr(GBytes) content = NULL;

    if (file_read(original, SEED_LIMIT, &content) < 0)
        return NULL;
    if (!seed->keys)
        return g_strdup(g_bytes_get_data(content, NULL));

    json_object *all = json_tokener_parse(g_bytes_get_data(content, NULL));
    if (!all)
        return NULL;
    json_object *kept = json_object_new_object();
    for (const char *const *key = seed->keys; *key; key++) {
        json_object *value;

        if (json_object_object_get_ex(all, *key, &value))
            json_object_object_add(kept, *key, json_object_get(value));
    }
    char *text = g_strdup(json_object_to_json_string_ext(kept, JSON_C_TO_STRING_PRETTY));
    json_object_put(kept);
    json_object_put(all);
    return text;
}

static bool publish(int dir, const char *name, const char *text)
{
    g_autofree char *scratch = g_strdup_printf(POLICY_SCRATCH_PREFIX "%08x", g_random_int());
    g_auto(Fd) fd = openat(dir, scratch, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0)
        return false;
    if (dprintf(fd, "%s", text) >= 0 && fsync(fd) == 0 && renameat(dir, scratch, dir, name) == 0)
        return true;
    int cause = errno;
    unlinkat(dir, scratch, 0);
    errno = cause;
    return false;
}

static bool is_due(const Seed *seed, const struct stat *original, int dir)
{
    struct stat copy;

    if (fstatat(dir, seed->name, &copy, AT_SYMLINK_NOFOLLOW) != 0)
        return true;
    return seed->refreshed && !S_ISDIR(copy.st_mode) && original->st_mtime > copy.st_mtime;
}

bool seed_home(const Plan *plan, GError **error)
{
    const Seed *seed = agents_find_seed(plan);
    struct stat original;

    if (!seed)
        return true;
    g_autofree char *path = agents_seed_path(plan, seed);
    g_autofree char *real_dir = g_path_get_dirname(path);
    g_auto(Fd) fd = plan_is_private(plan, path) ? open_original(plan, seed) : -1;
    if (fd < 0 || fstat(fd, &original) != 0 || !S_ISREG(original.st_mode))
        return true;

    g_auto(Fd) dir = home_open_dir(plan, real_dir);
    g_autofree char *text = dir >= 0 && is_due(seed, &original, dir) ? read_seed(seed, fd) : NULL;
    return !text || publish(dir, seed->name, text) ||
           text_fail_errno(error, "copy %s to the private home", path);
}

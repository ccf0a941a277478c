#include "launcher/plan/seeds.h"

#include <fcntl.h>
#include <string.h>

#include "launcher/plan/hostpath.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

/* An agent's file can hold the history of every project. */
#define SEED_LIMIT ((size_t)256 * 1024 * 1024)

static void seed_free(void *data)
{
    Seed *seed = data;

    g_free(seed->written);
    g_free(seed->path);
    g_strfreev(seed->keys);
    g_free(seed->text);
    g_free(seed);
}

static void add_seed(GPtrArray *seeds, const Rule *rule, const char *dir, const char *name,
                     const char *keys)
{
    g_autofree char *real_dir = path_resolve("/", dir);
    Seed seed = {rule, g_build_filename(dir, name, NULL), g_build_filename(real_dir, name, NULL),
                 .keys = keys ? g_strsplit(keys, ",", -1) : NULL};

    g_ptr_array_add(seeds, g_memdup2(&seed, sizeof seed));
}

GPtrArray *seeds_new(void)
{
    return g_ptr_array_new_with_free_func(seed_free);
}

void seeds_add(const Plan *plan, GPtrArray *seeds, const Rule *rule, const char *value)
{
    g_autofree char *path = hostpath_expand(value, plan->home, "/");
    g_autofree char *dir = g_path_get_dirname(path);
    g_auto(GStrv) parts = g_strsplit(strrchr(path, '/') + 1, "#", 2);

    if (!parts[0])
        return;
    if (!strchr(parts[0], '*')) {
        add_seed(seeds, rule, dir, parts[0], parts[1]);
        return;
    }
    g_autoptr(GDir) listing = g_dir_open(dir, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));)
        if (g_pattern_match_simple(parts[0], name))
            add_seed(seeds, rule, dir, name, parts[1]);
}

GPtrArray *seeds_list(const Plan *plan, const GPtrArray *rules, RuleVerb verb)
{
    GPtrArray *seeds = seeds_new();

    for (guint i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];

        if (rule->verb == verb)
            seeds_add(plan, seeds, rule, rule->value);
    }
    return seeds;
}

/* `programs` rules are followed before there is a policy, and show nothing of the file. */
static bool is_hidden(const Plan *plan, const char *path)
{
    const Rule *rule = plan->policy ? policy_see(plan->policy, path, false).rule : NULL;

    return rule && rule->verb == RULE_HIDE && rule->source != RULE_FROM_WSFS;
}

Fd seeds_open(const Plan *plan, const Seed *seed)
{
    g_autoptr(PathTrace) trace = path_trace("/", seed->written, NULL, NULL);

    for (guint i = 0; i < trace->links->len; i++)
        if (plan_may_be_planted(plan, trace->links->pdata[i]) ||
            is_hidden(plan, trace->links->pdata[i]))
            return -1;
    if (!S_ISREG(trace->type) || is_hidden(plan, trace->real))
        return -1;
    return open_real(trace->real, O_PATH);
}

char *seeds_read(int fd)
{
    g_autoptr(GBytes) content = NULL;

    return file_read(fd, SEED_LIMIT, &content) < 0 ? NULL
                                                   : g_strdup(g_bytes_get_data(content, NULL));
}

json_object *seeds_read_json(const Seed *seed, int fd)
{
    g_autofree char *text = seeds_read(fd);
    g_autoptr(json_object) all = text ? json_tokener_parse(text) : NULL;

    if (!json_object_is_type(all, json_type_object))
        return NULL;
    if (!seed->keys)
        return g_steal_pointer(&all);

    json_object *kept = json_object_new_object();
    for (char **key = seed->keys; *key; key++) {
        json_object *value;

        if (json_object_object_get_ex(all, *key, &value))
            json_object_object_add(kept, *key, json_object_get(value));
    }
    return kept;
}

static const char *fault_of(const Plan *plan, const Seed *seed)
{
    PolicySight sight = policy_see(plan->policy, seed->path, false);

    if (sight.source == POLICY_FROM_HOME)
        return NULL;
    if (sight.access == POLICY_RW)
        return "a grant shows the host's, so a run can change what the host's agent starts";
    if (sight.access >= POLICY_RO)
        return "a grant shows the host's, so the agent cannot save to it";
    if (!path_below(seed->path, plan->home) && path_type("/", seed->path))
        return "it is outside the home; move its directory there, or share that with --rw";
    return NULL;
}

void seeds_check(Plan *plan)
{
    g_autoptr(GPtrArray) seeds = seeds_list(plan, plan->rules, RULE_SEED);

    for (guint i = 0; i < seeds->len; i++) {
        const Seed *seed = seeds->pdata[i];
        const char *fault = fault_of(plan, seed);

        if (fault)
            g_ptr_array_add(plan->warnings, g_strdup_printf("%s: no private copy of %s: %s",
                                                            seed->rule->origin, seed->path, fault));
    }
}

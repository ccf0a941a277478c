#include "launcher/plan/agents.h"

#include "policy/base/path.h"

/* The login and preferences. The rest is history, much of it of other projects. */
static const char *const CLAUDE_KEYS[] = {
    "oauthAccount",
    "primaryApiKey",
    "customApiKeyResponses",
    "userID",
    "hasCompletedOnboarding",
    "lastOnboardingVersion",
    "theme",
    "editorMode",
    "mcpServers",
    NULL,
};

static const Seed SEEDS[] = {
    {"claude", "CLAUDE_CONFIG_DIR", "", ".claude.json", false, CLAUDE_KEYS},
    {"codex", "CODEX_HOME", ".codex", "config.toml", true, NULL},
};

const Seed *agents_find_seed(const Plan *plan)
{
    for (size_t i = 0; i < G_N_ELEMENTS(SEEDS); i++)
        if (g_strcmp0(SEEDS[i].profile, plan->profile) == 0)
            return &SEEDS[i];
    return NULL;
}

char *agents_seed_path(const Plan *plan, const Seed *seed)
{
    g_autofree char *written = g_build_filename(plan->home, seed->dir, NULL);
    g_autofree char *dir = path_resolve("/", written);

    return g_build_filename(dir, seed->name, NULL);
}

void agents_check(Plan *plan)
{
    const Seed *seed = agents_find_seed(plan);

    if (!seed)
        return;
    if (g_getenv(seed->variable) && !g_environ_getenv(plan->environment, seed->variable))
        g_ptr_array_add(
            plan->warnings,
            g_strdup_printf("profile %s: it does not follow $%s; to use that directory, "
                            "grant it and add --env %s",
                            seed->profile, seed->variable, seed->variable));

    g_autofree char *path = agents_seed_path(plan, seed);
    PolicySight sight = policy_see(plan->policy, path, false);
    if (sight.source != POLICY_FROM_HOME && sight.access >= POLICY_RO)
        g_ptr_array_add(plan->warnings,
                        g_strdup_printf("profile %s: a grant shows the host's %s in place of a "
                                        "private copy, so %s; grant less of the home",
                                        seed->profile, path,
                                        sight.access == POLICY_RW
                                            ? "a run can change what the host's agent starts"
                                            : "the agent cannot save to it"));
}

#include "launcher/plan/installs.h"

#include "launcher/plan/hostpath.h"
#include "policy/base/text.h"

#define PNPM ".local/share/pnpm", "PNPM_HOME"

/*
 * A directory that also holds a cache or a token is granted in parts. A part for each version
 * leaves the directory around it private, so that another version can be added inside.
 */
const Install INSTALLS[] = {
    {".nvm", "NVM_DIR", NULL, "Node versions", .secret = "versions/*/*/etc/npmrc"},
    {".volta", "VOLTA_HOME", NULL, "Node versions", .secret = "tools/image/node/*/etc/npmrc"},
    {".local/share/fnm", "FNM_DIR", NULL, "Node versions", .secret = "node-versions/*/*/etc/npmrc"},
    {".nodenv", "NODENV_ROOT", NULL, "Node versions", .secret = "versions/*/etc/npmrc"},
    {".bun", "BUN_INSTALL", "install/global/node_modules", .reason = "bun's global packages"},
    {".config/yarn", NULL, "global/node_modules", .reason = "Yarn's global packages"},
    {PNPM, "{global,nodejs,nodejs_current,.tools}", .reason = "pnpm's global packages"},
    {PNPM, "store/v*/links", "pnpm's global packages", .is_cache = true},
    {".cache/node/corepack", "COREPACK_HOME", "v1/*/[0-9]*", "package managers", .is_cache = true},

    /* Beside these are profiles, with cookies, whose names begin with mcp. */
    {".cache/ms-playwright", "PLAYWRIGHT_BROWSERS_PATH", "{chromium,firefox,webkit,ffmpeg}*-[0-9]*",
     "a browser for tests", .is_cache = true},
    {".cache/puppeteer", "PUPPETEER_CACHE_DIR", "*/linux*", "a browser for tests",
     .is_cache = true},
    {".cache/Cypress", "CYPRESS_CACHE_FOLDER", "[0-9]*/Cypress", "a browser for tests",
     .is_cache = true},

    {".pyenv", "PYENV_ROOT", NULL, .reason = "Python versions"},
    {".local/share/uv/python", "UV_PYTHON_INSTALL_DIR", "*", .reason = "a Python of uv's"},
    {".pixi", "PIXI_HOME", "envs/*", .reason = "pixi's global programs"},
    {".rustup", "RUSTUP_HOME", NULL, .reason = "Rust toolchains"},
    {"sdk", NULL, "go1.*", .reason = "a Go version"},
    {".goenv", "GOENV_ROOT", NULL, .reason = "Go versions"},
    {".rbenv", "RBENV_ROOT", NULL, .reason = "Ruby versions"},
    {".sdkman/candidates", NULL, NULL, "Java versions", .secret = "maven/[0-9]*/conf/settings.xml"},
    {".jdks", NULL, "*", .reason = "a Java installation"},
    {".m2/toolchains.xml", NULL, NULL, .reason = "where Maven finds Java"},

    /* Beside these are the user's certificates with their keys, and files that every start writes.
     */
    {".dotnet", "DOTNET_ROOT",
     "{dotnet,host,library-packs,metadata,packs,sdk,sdk-manifests,shared,templates}",
     .reason = "a .NET installation"},

    {".asdf", "ASDF_DATA_DIR", NULL, "versions installed by asdf",
     .secret = "installs/nodejs/[0-9]*.*.*/etc/npmrc"},
    {".tool-versions", NULL, NULL, .reason = "the versions that asdf picks"},
    {".local/share/mise", "MISE_DATA_DIR", NULL, "versions installed by mise",
     .secret = "installs/node/[0-9]*.*.*/etc/npmrc"},

    /* The directory around these is where jj keeps its settings for each repository. */
    {".config/jj", NULL, "{config.toml,conf.d}", .reason = "jj's user settings"},
    {".jjconfig.toml", "JJ_CONFIG", NULL, .reason = "jj's user settings"},

    {".terminfo", NULL, NULL, .reason = "terminal descriptions"},
    {".inputrc", NULL, NULL, .reason = "line editing"},
    {0},
};

char *installs_path(const Install *install, const char *home)
{
    static const char *const bases[][2] = {{".cache", "XDG_CACHE_HOME"},
                                           {".config", "XDG_CONFIG_HOME"},
                                           {".local/share", "XDG_DATA_HOME"}};
    const char *moved = install->variable ? g_getenv(install->variable) : NULL;

    if (moved && *moved)
        return hostpath_in_home(moved, home);
    for (size_t i = 0; i < G_N_ELEMENTS(bases); i++) {
        const char *rest = path_below(install->path, bases[i][0]);
        const char *value = g_getenv(bases[i][1]);
        g_autofree char *base = rest && value ? hostpath_in_home(value, home) : NULL;

        if (base)
            return g_build_filename(base, rest, NULL);
    }
    return g_build_filename(home, install->path, NULL);
}

char *installs_pnpm_store(const char *home)
{
    g_autofree char *dir = installs_path(&(Install){PNPM, .parts = NULL}, home);

    return dir ? g_build_filename(dir, "store", NULL) : NULL;
}

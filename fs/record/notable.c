#include "fs/record/notable.h"

#include <fnmatch.h>
#include <glib.h>
#include <string.h>
#include <sys/stat.h>

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Directories are named too: a rename or a symlink can put a whole prepared one in place. */
static const Notable by_name[] = {
    {"python-startup", "Python runs these whenever it starts", false,
     NAMES("*.pth", "sitecustomize.py", "usercustomize.py", "sitecustomize", "usercustomize",
           "pyvenv.cfg")},
    {"entry-point", "commands of a virtual environment or of node_modules", false,
     NAMES(".venv", "venv", "*venv*/bin", "*venv*/bin/*", "env/bin/*", "bin/activate",
           "bin/activate.*", "entry_points.txt", "node_modules", "node_modules/.bin",
           "node_modules/.bin/*")},
    {"build", "build tools run these", false,
     NAMES("Makefile", "makefile", "GNUmakefile", "Makefile.am", "Makefile.in", "*.mk",
           "CMakeLists.txt", "*.cmake", "meson.build", "configure.ac", "justfile", "Justfile",
           ".justfile", "Taskfile.y*ml", "Rakefile", "build.rs", "build.gradle*",
           "settings.gradle*", "pom.xml", "Dockerfile", "*compose.y*ml", "flake.nix", "shell.nix")},
    {"package", "package managers and test runners run these", false,
     NAMES("package.json", ".npmrc", ".yarnrc*", ".pnpmfile.cjs", "setup.py", "setup.cfg",
           "pyproject.toml", "tox.ini", "noxfile.py", "conftest.py", "Cargo.toml", ".cargo",
           ".cargo/config*", "Gemfile", "composer.json")},
    {"editor", "editors and agents run tasks and hooks from these", false,
     NAMES(".vscode", ".vscode/*.json", "*.code-workspace", ".idea", ".idea/*.xml",
           ".idea/runConfigurations/*", ".zed", ".zed/*.json", ".devcontainer", ".devcontainer/*",
           ".devcontainer.json", ".exrc", ".nvim.lua", ".dir-locals.el", ".claude",
           ".claude/settings*.json", ".claude/hooks/*", ".codex", ".codex/*.toml", ".cursor/*.json",
           ".mcp.json")},
    {"shell", "a shell runs these on entering the directory, or at its start", false,
     NAMES(".envrc", "mise.toml", ".mise.toml", ".bashrc", ".bash_profile", ".profile", ".zshrc",
           ".zshenv", "config.fish")},
    {"ci", "CI runs these", false,
     NAMES(".github", ".github/workflows", ".github/workflows/*", "action.y*ml", ".gitlab-ci.yml",
           ".circleci", ".circleci/*", ".buildkite", ".buildkite/*", ".travis.yml", "Jenkinsfile",
           "azure-pipelines.yml")},
    {"pre-commit", "hook managers run these at a commit", false,
     NAMES(".pre-commit-config.y*ml", "*lefthook*.y*ml", ".husky", ".husky/*", ".githooks",
           ".githooks/*", ".lintstagedrc*")},
    {"rebase-todo", "`git rebase --continue` and its like obey these", true,
     NAMES("git-rebase-todo", "rebase-merge", "rebase-merge/strategy", "sequencer/todo",
           "sequencer/opts", "rebase-merge/strategy_opts", "rebase-apply/apply-opt")},
    {"replace", "git shows other objects in place of those that these name", true,
     NAMES("refs/replace/*")},
    {"repository", "repositories: git obeys their settings when it is run in them", false,
     NAMES(".git", "HEAD")},
    {"submodule", "`git submodule update` fetches what these name", false, NAMES(".gitmodules")},
    {"git-settings", "git's hooks and settings", true,
     NAMES("hooks", "hooks/*", "hooks/*/*", "config", "config.worktree", "commondir",
           "info/attributes", "info/exclude", "info/alternates")},
};

static const Notable remote = {"remote", "git remotes: a fetch or push goes there", true, NULL};
static const Notable executable = {"executable", "executables", false, NULL};

const Notable *notable_at(size_t index)
{
    if (index < G_N_ELEMENTS(by_name))
        return &by_name[index];
    if (index == G_N_ELEMENTS(by_name))
        return &remote;
    return index == G_N_ELEMENTS(by_name) + 1 ? &executable : NULL;
}

static bool ends_like(const char *path, size_t length, const char *pattern)
{
    const char *tail = path + length;

    for (const char *name = pattern; name; name = strchr(name + 1, '/')) {
        tail = memrchr(path, '/', (size_t)(tail - path));
        if (!tail)
            return false;
    }
    /* Most patterns fail on their first byte, which spares most calls. */
    return (pattern[0] == '*' || pattern[0] == tail[1]) &&
           fnmatch(pattern, tail + 1, FNM_PATHNAME) == 0;
}

/* A branch may be called `config`, and git never runs a sample hook. */
static bool is_inert_in_git(const char *path)
{
    const char *git_dir = g_strrstr(path, "/.git/");
    const char *within = git_dir ? git_dir : path;

    return strstr(within, "/refs/heads/") || strstr(within, "/refs/remotes/") ||
           strstr(within, "/refs/tags/") || ends_like(path, strlen(path), "hooks/*.sample");
}

const Notable *notable_find(const char *path, mode_t mode, bool in_git, const char *detail)
{
    size_t length = strlen(path);

    if (detail && *detail)
        return &remote;
    if (in_git && is_inert_in_git(path))
        return NULL;
    for (const Notable *row = by_name; row < by_name + G_N_ELEMENTS(by_name); row++) {
        for (const char *const *pattern = row->patterns; row->in_git == in_git && *pattern;
             pattern++) {
            if (ends_like(path, length, *pattern))
                return row;
        }
    }
    return S_ISREG(mode) && (mode & 0111) ? &executable : NULL;
}

#include "launcher/broker/signing.h"

#include <glib/gstdio.h>
#include <string.h>

#include "launcher/broker/broker.h"
#include "policy/base/file.h"
#include "policy/base/text.h"
#include "policy/git/format/signable.h"

#define PAYLOAD_LIMIT ((size_t)1024 * 1024)

/* Nothing in it comes from the sandbox. */
typedef struct {
    const Asker *asker;
    const HostGit *git;
    const char *user; /* "NAME <EMAIL>" */
} Signer;

/* The last value of the keys that the regular expression matches, or a copy of `fallback`. */
static char *setting(const Signer *signer, const char *keys, const char *fallback)
{
    g_autofree char *lines =
        host_git_text(signer->git, GIT_ARGUMENTS("config", "--get-regexp", keys), NULL);
    const char *value = lines ? strchr(strrchr(lines, '\n') ?: lines, ' ') : NULL;

    return g_strdup(value ? value + 1 : fallback);
}

static char *with_home(const Signer *signer, const char *path)
{
    const char *below = path_below(path, "~");

    return below ? g_build_filename(signer->asker->plan->home, below, NULL) : g_strdup(path);
}

static bool run(const Signer *signer, const char *const *words, GBytes *input, GBytes **output,
                GError **error)
{
    g_autofree char *path = with_home(signer, words[0]);
    int status = broker_run(&(Program){.path = path}, words + 1, input, output, error);

    return status == 0 || (status > 0 && text_fail(error, "sign: %s failed on the host", path));
}

static char *default_ssh_key(const Signer *signer, GError **error)
{
    g_autofree char *command = setting(signer, "^gpg\\.ssh\\.defaultkeycommand$", NULL);
    g_auto(GStrv) words = NULL;
    g_autoptr(GBytes) keys = NULL;

    if (!command) {
        text_fail(error, "sign: git on the host has no user.signingKey");
        return NULL;
    }
    if (!g_shell_parse_argv(command, NULL, &words, error) ||
        !run(signer, (const char *const *)words, NULL, &keys, error))
        return NULL;

    const char *text = g_bytes_get_data(keys, NULL) ?: "";
    return g_strdup_printf("key::%.*s", (int)strcspn(text, "\n"),
                           text + (g_str_has_prefix(text, "key::") ? strlen("key::") : 0));
}

/* With files, as git does it: the programs that stand in for ssh-keygen expect them. */
static bool sign_in(const Signer *signer, const char *dir, const char *key, GBytes *payload,
                    GBytes **signature, GError **error)
{
    g_autofree char *program = setting(signer, "^gpg\\.ssh\\.program$", "ssh-keygen");
    const char *literal = g_str_has_prefix(key, "key::")  ? key + strlen("key::")
                          : g_str_has_prefix(key, "ssh-") ? key
                                                          : NULL;
    g_autofree char *key_file = literal ? g_strconcat(dir, "/key", NULL) : with_home(signer, key);
    g_autofree char *file = g_strconcat(dir, "/payload", NULL);
    g_autofree char *result = g_strconcat(file, ".sig", NULL);
    bool done = (!literal || g_file_set_contents_full(key_file, literal, -1, 0, 0600, error)) &&
                g_file_set_contents_full(file, g_bytes_get_data(payload, NULL),
                                         (gssize)g_bytes_get_size(payload), 0, 0600, error) &&
                run(signer, GIT_ARGUMENTS(program, "-Y", "sign", "-n", "git", "-f", key_file, file),
                    NULL, NULL, error) &&
                (file_read_path(result, 0, PAYLOAD_LIMIT, signature) == 0 ||
                 text_fail_errno(error, "sign: read what %s wrote", program));

    if (literal)
        unlink(key_file);
    unlink(file);
    unlink(result);
    return done;
}

static bool sign_by_ssh(const Signer *signer, const char *configured, GBytes *payload,
                        GBytes **signature, GError **error)
{
    g_autofree char *key = configured ? g_strdup(configured) : default_ssh_key(signer, error);
    g_autofree char *dir = g_strconcat(signer->asker->plan->workspace->dir, "/sign-XXXXXX", NULL);

    if (!key || (!g_mkdtemp(dir) && !text_fail_errno(error, "sign: make %s", dir)))
        return false;

    bool done = sign_in(signer, dir, key, payload, signature, error);
    rmdir(dir);
    return done;
}

static bool sign(const Signer *signer, const char *key, GBytes *payload, GBytes **signature,
                 GError **error)
{
    g_autofree char *format = setting(signer, "^gpg\\.format$", "openpgp");

    if (g_str_equal(format, "ssh"))
        return sign_by_ssh(signer, key, payload, signature, error);

    g_autofree char *program = g_str_equal(format, "x509")
                                   ? setting(signer, "^gpg\\.x509\\.program$", "gpgsm")
                                   : setting(signer, "^gpg\\.(openpgp\\.)?program$", "gpg");
    return run(signer, GIT_ARGUMENTS(program, "--status-fd=2", "-bsau", key ?: signer->user),
               payload, signature, error);
}

static bool refuse(const Asker *asker, const char *subject, const char *why, GError **error)
{
    broker_log_refusal(asker, "sign", subject, RULE_SIGN, why);
    return text_fail(error, "sign: %s", why);
}

static bool sign_if_allowed(const Signer *signer, const char *wanted_key, GBytes *payload,
                            GError **error)
{
    g_autofree char *key = setting(signer, "^user\\.signingkey$", NULL);
    g_autofree char *not_user = g_strconcat("it is not in the name of ", signer->user, NULL);
    g_autoptr(GBytes) signature = NULL;
    g_auto(GitSignable) object;

    if (!git_signable_parse(payload, &object))
        return refuse(signer->asker, "data", "it is neither a commit nor a tag", error);

    g_autofree char *subject = g_strdup_printf("%s \"%.200s\"", object.type, object.title);
    if (!g_str_equal(object.maker, signer->user))
        return refuse(signer->asker, subject, not_user, error);
    if (!g_str_equal(wanted_key, key ?: signer->user))
        return refuse(signer->asker, subject, "only the key that git on the host uses is at hand",
                      error);

    /* No signature leaves without its line in the log. */
    g_autofree char *detail = g_strconcat(*object.type == 't' ? "of " : "tree ", object.id, NULL);
    return sign(signer, key, payload, &signature, error) &&
           broker_log_done(signer->asker, "signed", subject, detail, error) &&
           (file_send(STDOUT_FILENO, g_bytes_get_data(signature, NULL),
                      g_bytes_get_size(signature)) >= 0 ||
            text_fail_errno(error, "sign: send the signature"));
}

int signing_answer(const Asker *asker, const Request *request, GError **error)
{
    if (!asker->plan->signs || g_strv_length(request->words) != 2) {
        refuse(asker, "data", "this run was started without --sign", error);
        return -1;
    }

    g_autoptr(GBytes) payload = broker_read_input(PAYLOAD_LIMIT, error);
    g_autoptr(HostGit) git = payload ? broker_begin(asker->plan, error) : NULL;
    g_autofree char *ident =
        git ? host_git_text(git, GIT_ARGUMENTS("var", "GIT_COMMITTER_IDENT"), error) : NULL;
    if (!ident) {
        /* Git does not always show what its signer says. */
        broker_log_refusal(asker, "sign", "data", RULE_SIGN, (*error)->message);
        return -1;
    }

    g_autofree char *user = g_strndup(ident, strcspn(ident, ">") + 1);
    return sign_if_allowed(&(Signer){asker, git, user}, request->words[1], payload, error) ? 0 : -1;
}

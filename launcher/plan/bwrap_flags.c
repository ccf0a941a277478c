#include "launcher/plan/bwrap_flags.h"

#include <errno.h>
#include <linux/filter.h>
#include <string.h>
#include <unistd.h>

#include "launcher/plan/hostpath.h"
#include "policy/base/fd.h"
#include "policy/base/path.h"
#include "policy/base/text.h"

#define DATA_LIMIT ((size_t)4 * 1024 * 1024)

/* One flag of the command line. */
typedef struct {
    const char *name;
    char *const *values;
    const char *text; /* both together */
} Flag;

/* Each returns NULL, or why the flag cannot be honoured. */
typedef const char *(*Handler)(Bwrap *bwrap, const Flag *flag);

static void mount_free(void *data)
{
    BwrapMount *mount = data;

    g_free(mount->flag);
    g_free(mount->path);
    g_free(mount->real);
    g_free(mount->target);
    g_free(mount);
}

static BwrapMount *add_mount(Bwrap *bwrap, const Flag *flag, BwrapKind kind, const char *path)
{
    BwrapMount *mount = g_new0(BwrapMount, 1);

    mount->kind = kind;
    mount->flag = g_strdup(flag->text);
    mount->path = g_canonicalize_filename(path, "/");
    mount->real = path_resolve("/", mount->path);
    for (guint i = bwrap->mounts->len; i > 0 && kind != BWRAP_DIR && kind != BWRAP_SYMLINK; i--)
        if (path_below(((const BwrapMount *)bwrap->mounts->pdata[i - 1])->real, mount->real))
            g_ptr_array_remove_index(bwrap->mounts, i - 1);
    g_ptr_array_add(bwrap->mounts, mount);
    return mount;
}

/* Harnesses mask a path with /dev/null, or with an empty file or directory. */
static bool is_empty(const char *real)
{
    g_autoptr(GDir) dir = g_dir_open(real, 0, NULL);
    struct stat st;

    if (dir)
        return !g_dir_read_name(dir);
    return strcmp(real, "/dev/null") == 0 ||
           (stat(real, &st) == 0 && S_ISREG(st.st_mode) && st.st_size == 0);
}

static const char *take_bind(Bwrap *bwrap, const Flag *flag)
{
    g_autofree char *source = hostpath_resolve_here(flag->values[0]);
    g_autofree char *target = path_resolve("/", flag->values[1]);
    g_autofree char *home = path_resolve("/", g_get_home_dir());
    BwrapKind kind = g_str_has_prefix(flag->name, "--ro")    ? BWRAP_RO
                     : g_str_has_prefix(flag->name, "--dev") ? BWRAP_DEVICES
                                                             : BWRAP_RW;

    if (access(source, F_OK) < 0)
        return errno == ENOENT && g_str_has_suffix(flag->name, "-try") ? NULL : g_strerror(errno);
    if (strcmp(source, target) != 0) {
        /* The private home takes the place of one that the harness keeps. */
        if (kind == BWRAP_RO ? !is_empty(source)
                             : strcmp(target, home) != 0 && strcmp(source, "/dev/null") != 0)
            return "wsfs shows a path only where the host has it";
        kind = BWRAP_MASK;
    }
    add_mount(bwrap, flag, kind, flag->values[1]);
    return NULL;
}

static const char *take_tmpfs(Bwrap *bwrap, const Flag *flag)
{
    add_mount(bwrap, flag, BWRAP_MASK, flag->values[0]);
    return NULL;
}

/* For --proc and --dev. */
static const char *take_kernel_dir(Bwrap *bwrap, const Flag *flag)
{
    g_autofree char *path = g_canonicalize_filename(flag->values[0], "/");

    if (strcmp(path + 1, flag->name + strlen("--")) != 0)
        return "wsfs has it only at its usual path";
    return take_tmpfs(bwrap, flag);
}

static const char *take_dir(Bwrap *bwrap, const Flag *flag)
{
    add_mount(bwrap, flag, BWRAP_DIR, flag->values[0]);
    return NULL;
}

static const char *take_symlink(Bwrap *bwrap, const Flag *flag)
{
    add_mount(bwrap, flag, BWRAP_SYMLINK, flag->values[1])->target = g_strdup(flag->values[0]);
    return NULL;
}

static const char *take_remount(Bwrap *bwrap, const Flag *flag)
{
    g_autofree char *real = path_resolve("/", flag->values[0]);

    for (guint i = 0; i < bwrap->mounts->len; i++) {
        BwrapMount *mount = bwrap->mounts->pdata[i];

        if (strcmp(mount->real, real) != 0 || mount->kind > BWRAP_MASK)
            continue;
        if (mount->kind != BWRAP_MASK)
            mount->kind = BWRAP_RO;
        return NULL;
    }
    return strcmp(real, "/") == 0 ? NULL : "no earlier flag mounts it";
}

static const char *take_variable(Bwrap *bwrap, const Flag *flag)
{
    const char *name = flag->values[0];

    if (!*name || strchr(name, '='))
        return "not the name of a variable";
    bwrap->environment = g_str_equal(flag->name, "--setenv")
                             ? g_environ_setenv(bwrap->environment, name, flag->values[1], TRUE)
                             : g_environ_unsetenv(bwrap->environment, name);
    return NULL;
}

static const char *take_clearenv(Bwrap *bwrap, G_GNUC_UNUSED const Flag *flag)
{
    g_strfreev(bwrap->environment);
    bwrap->environment = g_new0(char *, 1);
    return NULL;
}

static const char *take_chdir(Bwrap *bwrap, const Flag *flag)
{
    g_free(bwrap->directory);
    bwrap->directory = g_canonicalize_filename(flag->values[0], "/");
    return NULL;
}

static const char *take_argv0(Bwrap *bwrap, const Flag *flag)
{
    g_free(bwrap->argv0);
    bwrap->argv0 = g_strdup(flag->values[0]);
    return NULL;
}

static const char *take_switch(Bwrap *bwrap, const Flag *flag)
{
    const char *name = flag->name;

    bwrap->die_with_parent |= g_str_equal(name, "--die-with-parent");
    bwrap->new_session |= g_str_equal(name, "--new-session");
    bwrap->disable_userns |= strstr(name, "userns") != NULL;
    bwrap->unshare_cgroup |= strstr(name, "cgroup") || g_str_equal(name, "--unshare-all");
    bwrap->unshare_net |= g_str_equal(name, "--unshare-net") || g_str_equal(name, "--unshare-all");
    bwrap->unshare_net &= !g_str_equal(name, "--share-net");
    return NULL;
}

static const char *take_id(G_GNUC_UNUSED Bwrap *bwrap, const Flag *flag)
{
    guint64 own = g_str_equal(flag->name, "--uid") ? geteuid() : getegid();

    return g_ascii_string_to_unsigned(flag->values[0], 10, own, own, NULL, NULL)
               ? NULL
               : "the command runs under your own ids";
}

/* It is often a pipe. */
static const char *read_descriptor(const char *number, GString *data)
{
    guint64 value = 0;
    char buffer[4096];
    ssize_t count;

    if (!g_ascii_string_to_unsigned(number, 10, 0, G_MAXINT, &value, NULL))
        return "not the number of a descriptor";
    while ((count = read((int)value, buffer, sizeof buffer)) > 0 && data->len <= DATA_LIMIT)
        g_string_append_len(data, buffer, count);
    if (count != 0)
        return count < 0 ? g_strerror(errno) : "it has more than 4 MiB";
    if (value > STDERR_FILENO)
        close((int)value);
    return NULL;
}

static const char *take_filter(Bwrap *bwrap, const Flag *flag)
{
    g_autoptr(GString) data = g_string_new(NULL);
    const char *fault = read_descriptor(flag->values[0], data);
    size_t steps = data->len / sizeof(struct sock_filter);

    if (!fault && (steps == 0 || steps > BPF_MAXINSNS || data->len % sizeof(struct sock_filter)))
        return "not a seccomp program";
    g_ptr_array_add(bwrap->filters, g_bytes_new(data->str, data->len));
    return fault;
}

/* Harnesses mask a file with no data. */
static const char *take_data(Bwrap *bwrap, const Flag *flag)
{
    g_autoptr(GString) data = g_string_new(NULL);
    const char *fault = read_descriptor(flag->values[0], data);

    add_mount(bwrap, flag, BWRAP_MASK, flag->values[1]);
    return fault || data->len == 0 ? fault : "wsfs shows only the host's own files";
}

/* A flag that is not here is refused. One without a handler asks for what every sandbox has. */
static const struct {
    const char *names;
    unsigned values;
    Handler handler;
} FLAGS[] = {
    {"--bind --bind-try --ro-bind --ro-bind-try --dev-bind --dev-bind-try", 2, take_bind},
    {"--ro-bind-data", 2, take_data},
    {"--tmpfs", 1, take_tmpfs},
    {"--proc --dev", 1, take_kernel_dir},
    {"--dir", 1, take_dir},
    {"--symlink", 2, take_symlink},
    {"--remount-ro", 1, take_remount},
    {"--setenv", 2, take_variable},
    {"--unsetenv", 1, take_variable},
    {"--clearenv", 0, take_clearenv},
    {"--chdir", 1, take_chdir},
    {"--argv0", 1, take_argv0},
    {"--unshare-all --unshare-net --share-net --disable-userns --assert-userns-disabled "
     "--die-with-parent --new-session --unshare-cgroup --unshare-cgroup-try",
     0, take_switch},
    {"--uid --gid", 1, take_id},
    {"--seccomp --add-seccomp-fd", 1, take_filter},
    {"--unshare-user --unshare-user-try --unshare-pid --unshare-ipc --unshare-uts", 0, NULL},
    {"--as-pid-1", 0, NULL}, /* init reaps orphans and passes signals, which is what it is for */
    {"--cap-drop", 1, NULL},
    {"--perms", 1, NULL}, /* of a mask or a fresh directory, in which the host has nothing */
};

static bool is_among(const char *word, const char *names)
{
    g_auto(GStrv) each = g_strsplit(names, " ", -1);

    return g_strv_contains((const char *const *)each, word);
}

/* Returns how many words it took, or 0. */
static unsigned take_flag(Bwrap *bwrap, char *const *words, GError **error)
{
    size_t row = 0;

    while (row < G_N_ELEMENTS(FLAGS) && !is_among(words[0], FLAGS[row].names))
        row++;
    if (row == G_N_ELEMENTS(FLAGS))
        return text_fail(error, "%s: wsfs cannot honour this flag of bubblewrap's", words[0]);

    g_autoptr(GString) text = g_string_new(words[0]);
    for (unsigned i = 1; i <= FLAGS[row].values; i++) {
        if (!words[i])
            return text_fail(error, "%s: a value is missing", text->str);
        if (FLAGS[row].handler != take_variable || i == 1) /* the second may be a secret */
            g_string_append_printf(text, " %s", words[i]);
    }

    const Flag flag = {words[0], words + 1, text->str};
    const char *fault = FLAGS[row].handler ? FLAGS[row].handler(bwrap, &flag) : NULL;
    return fault ? text_fail(error, "%s: %s", text->str, fault) : FLAGS[row].values + 1;
}

static bool take_args(Bwrap *bwrap, const char *number, GError **error)
{
    g_autoptr(GString) data = g_string_new(NULL);
    g_autoptr(GPtrArray) words = g_ptr_array_new();
    const char *fault = read_descriptor(number, data);

    if (fault)
        return text_fail(error, "--args %s: %s", number, fault);
    for (size_t at = 0; at < data->len; at += strlen(data->str + at) + 1)
        g_ptr_array_add(words, data->str + at);
    g_ptr_array_add(words, NULL);

    unsigned taken = 1;
    for (char **word = (char **)words->pdata; taken && *word; word += taken)
        taken = take_flag(bwrap, word, error);
    return taken != 0;
}

Bwrap *bwrap_parse(char *const *words, GError **error)
{
    g_autoptr(Bwrap) bwrap = g_new0(Bwrap, 1);

    bwrap->mounts = g_ptr_array_new_with_free_func(mount_free);
    bwrap->filters = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    bwrap->environment = g_get_environ();
    while (*words && **words == '-' && !g_str_equal(*words, "--")) {
        unsigned taken = g_str_equal(*words, "--args")
                             ? 2 * take_args(bwrap, words[1] ? words[1] : "", error)
                             : take_flag(bwrap, words, error);

        if (taken == 0)
            return NULL;
        words += taken;
    }
    bwrap->command = g_strdupv((char **)words + (g_strcmp0(*words, "--") == 0));
    if (!*bwrap->command) {
        text_fail(error, "bwrap: COMMAND is missing; see 'wsfs bwrap --help'");
        return NULL;
    }
    return g_steal_pointer(&bwrap);
}

void bwrap_free(Bwrap *bwrap)
{
    g_ptr_array_unref(bwrap->mounts);
    g_ptr_array_unref(bwrap->filters);
    g_strfreev(bwrap->environment);
    g_strfreev(bwrap->command);
    g_free(bwrap->directory);
    g_free(bwrap->argv0);
    g_free(bwrap);
}

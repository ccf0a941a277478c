#include "fs/carry.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "fs/core/pool.h"
#include "policy/base/file.h"
#include "policy/base/open.h"
#include "policy/base/text.h"

#define READABLE (S_IRUSR | S_IXUSR)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

struct Carry {
    ViewPath from;
    char *to;
    bool is_valid; /* the walk found nothing to refuse, and nothing has changed since; under Fs.lock
                    */
};

typedef struct {
    const ViewPath *from;
    const char *to;
    PolicyDecision *decision;
    GPtrArray *pending; /* directories still to look at, as "" or "/a/b" */
    GArray *opened;     /* of Opened; NULL if no mode may be changed */
} Walk;

/* A directory that was made readable for the time of the walk. */
typedef struct {
    Fd fd;
    mode_t mode;
} Opened;

static int check_entry(Walk *walk, DIR *dir, const char *below, const struct dirent *entry)
{
    mode_t type = file_entry_type(dirfd(dir), entry->d_name, entry->d_type);

    if (!type)
        return -errno;

    g_autofree char *inner = g_strconcat(below, "/", entry->d_name, NULL);
    g_autofree char *from = g_strconcat(walk->from->path, inner, NULL);
    g_autofree char *to = g_strconcat(walk->to, inner, NULL);
    PolicyChange change = {.op = POLICY_CARRY, .type = type, .path = from, .to = to};
    PolicyDecision decision = policy_decide(walk->from->fs->config.policy, &change);

    if (!decision.error && decision.validated) {
        decision.error = EROFS;
        decision.hold = decision.rule->holds;
    }
    if (decision.error)
        *walk->decision = decision;
    if (S_ISDIR(type))
        g_ptr_array_add(walk->pending, g_steal_pointer(&inner));
    return 0;
}

/* A run could hide a repository behind a mode. If it may take the mode back, so may the walk. */
static int make_readable(Walk *walk, Fd *fd, const char *below, mode_t mode)
{
    g_autofree char *path = g_strconcat(walk->from->path, below, NULL);
    PolicyChange change = {.op = POLICY_ATTRIBUTES, .type = S_IFDIR, .path = path};

    if (!walk->opened || policy_decide(walk->from->fs->config.policy, &change).error)
        return -EACCES;
    if (chmod(fd_path(*fd).text, (mode | READABLE) & ALLPERMS) < 0)
        return -errno;

    Opened opened = {g_steal_fd(fd), mode & ALLPERMS};
    g_array_append_val(walk->opened, opened);
    return 0;
}

/* ENOENT for a directory of someone else's that the user cannot enter: it holds nothing for us. */
static Fd open_directory(Walk *walk, const char *below)
{
    g_autofree char *path = g_strconcat(walk->from->name, below, NULL);
    g_auto(Fd) owned = open_beneath(walk->from->dir_fd, path, O_PATH | O_DIRECTORY, 0);
    int fd = owned;
    struct stat st;
    int result = fd < 0 ? fd : sys(fstat(fd, &st));

    if (result < 0)
        return result;
    if (st.st_uid != walk->from->fs->uid) {
        if (sys(syscall(SYS_faccessat2, fd, "", X_OK, AT_EMPTY_PATH | AT_EACCESS)) == -EACCES)
            return -ENOENT;
    } else if ((st.st_mode & READABLE) != READABLE) {
        result = make_readable(walk, &owned, below, st.st_mode);
    }
    return result < 0 ? result : fd_reopen(fd, O_RDONLY | O_DIRECTORY);
}

/* What is to be held does not end the walk: something else may yet be refused. */
static bool is_refused(const PolicyDecision *decision)
{
    return decision->error && !decision->hold;
}

static int check_directory(Walk *walk, const char *below)
{
    g_auto(Fd) fd = open_directory(walk, below);

    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;

    g_autoptr(DIR) dir = fdopendir(fd);
    int result = dir ? 0 : -errno;
    if (dir)
        fd = -1;
    while (dir && result == 0 && !is_refused(walk->decision)) {
        errno = 0;
        const struct dirent *entry = readdir(dir);
        if (!entry)
            return -errno;
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            result = check_entry(walk, dir, below, entry);
    }
    return result;
}

static int check_tree(const ViewPath *from, const char *to, GArray *opened,
                      PolicyDecision *decision)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);
    Walk walk = {from, to, decision, pending, opened};
    int result = 0;

    if (!policy_must_walk(from->fs->config.policy, from->path, to))
        return 0;
    if (from->dir_fd < 0)
        return -EROFS;
    g_ptr_array_add(pending, g_strdup(""));
    while (result == 0 && !is_refused(decision) && pending->len > 0) {
        g_autofree char *below = g_ptr_array_steal_index(pending, pending->len - 1);

        result = check_directory(&walk, below);
    }
    return result;
}

static bool is_directory(Fs *fs, const Node *dir, const char *name)
{
    HOLD(&fs->lock);
    const Node *node = node_find(fs, dir, name);

    return node && S_ISDIR(node->type);
}

Carry *carry_check_ahead(Fs *fs, Node *from_dir, const char *from_name, Node *dir, const char *name)
{
    if (!is_directory(fs, from_dir, from_name))
        return NULL;

    Carry *carry = g_new0(Carry, 1);
    PolicyDecision decision = {0};

    /* Exclusive, so that every change is either complete by now or noted later. */
    pthread_rwlock_wrlock(&fs->names);
    view_path_of_name(&carry->from, fs, from_dir, from_name);
    bool found = view_path_stat(&carry->from) == 0;
    pthread_mutex_lock(&fs->lock);
    carry->to = node_path(dir, name);
    carry->is_valid = true;
    fs->carries = g_slist_prepend(fs->carries, carry);
    pthread_mutex_unlock(&fs->lock);
    pthread_rwlock_unlock(&fs->names);

    pool_share(fs->pool);
    bool passed =
        found && check_tree(&carry->from, carry->to, NULL, &decision) == 0 && !decision.error;
    HOLD(&fs->lock);
    carry->is_valid &= passed;
    return carry;
}

void carry_free(Carry *carry)
{
    Fs *fs = carry->from.fs;

    pthread_mutex_lock(&fs->lock);
    fs->carries = g_slist_remove(fs->carries, carry);
    pthread_mutex_unlock(&fs->lock);
    view_path_clear(&carry->from);
    g_free(carry->to);
    g_free(carry);
}

/* Git directories count wherever they are: a `.git` file in the tree may lead to one. */
static bool bears_on(const Carry *carry, const ViewPath *at)
{
    return at->path && (at->sight.in_git_dir || path_below(at->path, carry->from.path) ||
                        path_below(at->path, carry->to));
}

void carry_note_change(const ViewPath *at, const ViewPath *source, mode_t type)
{
    HOLD(&at->fs->lock);
    for (const GSList *item = at->fs->carries; item; item = item->next) {
        Carry *carry = item->data;

        if (!S_ISREG(type) || bears_on(carry, at) || bears_on(carry, source))
            carry->is_valid = false;
    }
}

static bool is_still_valid(const Carry *ahead, const ViewPath *from, const char *to)
{
    HOLD(&from->fs->lock);
    return ahead && ahead->is_valid && g_str_equal(ahead->from.path, from->path) &&
           g_str_equal(ahead->to, to) && ahead->from.st.st_ino == from->st.st_ino;
}

int carry_check(const ViewPath *from, const char *to, const Carry *ahead, PolicyDecision *decision)
{
    if (is_still_valid(ahead, from, to))
        return 0;

    g_autoptr(GArray) opened = g_array_new(FALSE, FALSE, sizeof(Opened));
    int result = check_tree(from, to, opened, decision);

    for (guint i = 0; i < opened->len; i++) {
        Opened *dir = &g_array_index(opened, Opened, i);

        chmod(fd_path(dir->fd).text, dir->mode);
        fd_clear(&dir->fd);
    }
    return result;
}

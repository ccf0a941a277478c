#include "launcher/check/tracked.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "launcher/check/names.h"
#include "policy/base/open.h"

/* Above this, a reliable stamp is taken alone even while it is young. */
#define YOUNG_DIGEST_LIMIT (64 * 1024 * 1024)

/* File times advance with the scheduler's tick, 10 ms at most, or in whole seconds. */
#define FINE_TICK (NS_PER_SECOND / 50)
#define COARSE_TICK (NS_PER_SECOND + FINE_TICK)

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

/* NFS and SMB go by another machine's clock; FAT and most FUSE filesystems have no true ctime. */
static const guint32 RELIABLE_FILESYSTEMS[] = {
    EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC,
    TMPFS_MAGIC,      ZFS_MAGIC,       BCACHEFS_MAGIC,    OVERLAYFS_SUPER_MAGIC,
};

bool tracked_has_true_ctime(int fd)
{
    struct statfs fs;

    if (fstatfs(fd, &fs) < 0)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(RELIABLE_FILESYSTEMS); i++) {
        if ((guint32)fs.f_type == RELIABLE_FILESYSTEMS[i])
            return true;
    }
    return false;
}

void tracked_await_tick(const Stamp *stamp)
{
    gint64 tick = stamp->ctime % NS_PER_SECOND ? FINE_TICK : COARSE_TICK;
    gint64 now = stamp_now();

    if (stamp->ctime > now - tick && stamp->ctime < now + tick)
        g_usleep((stamp->ctime + tick - now) / 1000);
}

void tracked_doubt(Tracker *tracker, const char *format, ...)
{
    va_list arguments;

    if (tracker->doubt)
        return;
    va_start(arguments, format);
    tracker->doubt = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}

static bool is_reliable(Tracker *tracker, const char *path, dev_t device)
{
    gint64 key = (gint64)device;
    void *reliable;

    if (!g_hash_table_lookup_extended(tracker->devices, &key, NULL, &reliable)) {
        g_auto(Fd) fd = open_real(path, O_PATH);

        if (fd < 0)
            return false;
        reliable = tracked_has_true_ctime(fd) ? tracker : NULL;
        g_hash_table_insert(tracker->devices, g_memdup2(&key, sizeof(key)), reliable);
    }
    return reliable != NULL;
}

FactCompare tracked_digest(Tracker *tracker, const char *path, const struct stat *st,
                           Digest *digest)
{
    Stamp stamp = stamp_of(st);

    if (!S_ISREG(st->st_mode))
        return COMPARE_NEVER;

    /* From here on, a change that is undone again still leaves another ctime. */
    tracked_await_tick(&stamp);
    bool reliable = is_reliable(tracker, path, st->st_dev);
    if (reliable && (facts_stamp_settled(&stamp, stamp_now()) || st->st_size > YOUNG_DIGEST_LIMIT))
        return COMPARE_NEVER;

    g_auto(Fd) fd = open_real(path, O_RDONLY | O_NONBLOCK);
    if (fd < 0 || !digest_file(fd, digest))
        tracked_doubt(tracker, "%s could not be examined: %s", path, g_strerror(errno));
    return reliable ? COMPARE_UNTIL_SETTLED : COMPARE_ALWAYS;
}

static bool stat_real(Tracker *tracker, const char *path, struct stat *st)
{
    g_auto(Fd) fd = open_real(path, O_PATH);

    if (fd >= 0 && fstat(fd, st) == 0)
        return true;
    tracked_doubt(tracker, "%s could not be examined: %s", path, g_strerror(errno));
    return false;
}

static bool is_temporary(void *data, const char *path)
{
    const Tracker *tracker = data;
    const Tracked *tracked = g_hash_table_lookup(tracker->paths, path);

    return tracked && tracked->written && !tracked->found.mode && !tracked->left.mode;
}

/*
 * The names shown must be the same each time, temporary files aside. Verification then compares
 * them with those that the run left, so a command that adds to what it has listed is not replayed.
 */
static void describe_listing(Tracker *tracker, const char *path, const Tracked *tracked, Fact *fact)
{
    struct stat st;

    for (guint i = 0; i < tracked->listings->len; i++) {
        Digest digest = names_digest(tracked->listings->pdata[i], path, is_temporary, tracker);

        if (i > 0 && !digest_equal(&digest, &fact->digest))
            tracked_doubt(tracker, "the names in %s changed between two listings", path);
        fact->digest = digest;
    }
    if (!stat_real(tracker, path, &st))
        return;

    /* Its present stamp spares later verifications the listing. */
    Stamp now = stamp_of(&st);
    if (stamp_same_directory(&now, &fact->stamp))
        fact->stamp = now;
    fact->kind = FACT_LISTING;
    fact->compare = is_reliable(tracker, path, st.st_dev) ? COMPARE_UNTIL_SETTLED : COMPARE_ALWAYS;
}

/* Links made and removed since the last write have moved ctime, so it is taken afresh. */
static void describe_output(Tracker *tracker, const char *path, Fact *fact)
{
    struct stat st;

    fact->kind = FACT_OUTPUT;
    if (!stat_real(tracker, path, &st))
        return;

    Stamp now = stamp_of(&st);
    fact->stamp.ctime = now.ctime;
    fact->stamp.links = now.links;
    fact->compare = tracked_digest(tracker, path, &st, &fact->digest);
}

static void unsettle(Tracker *tracker, const char *did, const char *path, const char *state)
{
    if (!tracker->unsettled)
        tracker->unsettled = g_strdup_printf(
            "the command %s %s; a run that finds it %s can be recorded", did, path, state);
}

static bool is_as_earlier(GVariant *earlier, const char *path, const Tracked *tracked)
{
    const Fact *fact = facts_find(earlier, path);

    if (!fact)
        return !tracked->found.mode;
    if (S_ISDIR(fact->stamp.mode))
        return stamp_same_directory(&tracked->found, &fact->stamp);
    return stamp_equal(&tracked->found, &fact->stamp) &&
           (fact->kind == FACT_OUTPUT) == (tracked->written && tracked->left.mode);
}

/*
 * Whether the command found each file as its last run left it, and wrote the same ones. If it has
 * then examined and rewritten a file, it does so every time, and not because that was out of date.
 */
static bool repeats_earlier(const Tracker *tracker)
{
    GHashTableIter iter;
    void *path;
    void *tracked;
    bool repeats = tracker->earlier != NULL;

    g_hash_table_iter_init(&iter, tracker->paths);
    while (repeats && g_hash_table_iter_next(&iter, &path, &tracked))
        repeats = is_as_earlier(tracker->earlier, path, tracked);
    return repeats;
}

/* A second run would start from what this one left, and must have no cause to act otherwise. */
static void check_repeatable(Tracker *tracker, const char *path, const Tracked *tracked)
{
    if (tracked->found.mode && !tracked->left.mode)
        tracked_doubt(tracker, "the command removed its input %s", path);
    else if (tracked->found.mode && tracked->found.mode != tracked->left.mode)
        tracked_doubt(tracker, "the command changed the type or mode of %s", path);
    else if (!tracked->found.mode && tracked->left.mode && tracked->probed)
        unsettle(tracker, "made", path, "there");
    else if (tracked->examined && !tracker->repeats)
        unsettle(tracker, "examined and then rewrote", path, "so");
}

static void add_facts(Tracker *tracker, FactsBuilder *builder, const char *path,
                      const Tracked *tracked)
{
    Fact fact = {.kind = FACT_ABSENT, .stamp = tracked->written ? tracked->left : tracked->found};

    if (tracked->written)
        check_repeatable(tracker, path, tracked);

    if (S_ISDIR(fact.stamp.mode)) {
        if (tracked->exacting && !tracked->written)
            facts_add(builder, path, &(Fact){.kind = FACT_FILE, .stamp = fact.stamp});
        fact.kind = FACT_DIRECTORY;
        if (tracked->listings)
            describe_listing(tracker, path, tracked, &fact);
    } else if (fact.stamp.mode && tracked->written) {
        describe_output(tracker, path, &fact);
    } else if (fact.stamp.mode) {
        fact.kind = FACT_FILE;
        fact.compare = tracked->compare;
        fact.digest = tracked->digest;
    }
    facts_add(builder, path, &fact);
}

GVariant *tracked_facts(Tracker *tracker)
{
    FactsBuilder *builder = facts_builder_new();
    GHashTableIter iter;
    void *path;
    void *tracked;

    tracker->repeats = repeats_earlier(tracker);
    g_hash_table_iter_init(&iter, tracker->paths);
    while (!tracker->doubt && g_hash_table_iter_next(&iter, &path, &tracked))
        add_facts(tracker, builder, path, tracked);
    return facts_build(builder);
}

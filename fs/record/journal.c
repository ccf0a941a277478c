#include "fs/record/journal.h"

#include <string.h>
#include <time.h>

#include "fs/record/notable.h"

#define MIB ((size_t)1024 * 1024)
#define RECENT_SLOTS 1024U
#define REPEATS_WRITTEN_EACH 16

/* Each kind of record has its own room, so that a flood of one cannot push out another. */
typedef struct {
    size_t left;
    const char *gap; /* to record when it runs out; NULL once that is done */
} Room;

typedef struct {
    guint64 count;
    guint64 written; /* how much of `count` the journal has */
} Refusal;

/* A file whose change is on record, so that a write to it adds nothing. */
typedef struct {
    char *path;
    ino_t inode;
} Recent;

struct Journal {
    int fd;
    const Policy *policy;

    GMutex lock; /* covers the rest, and the order of writes */
    Room changes;
    Room notable; /* used once `changes` has run out */
    Room refusals;
    bool lost;                   /* a write failed, and the journal does not say so yet */
    GString *record;             /* the one being written */
    GHashTable *repeats;         /* encoded fields to Refusal; bounded by `refusals` */
    Recent recent[RECENT_SLOTS]; /* by the hash of the path */
    bool has_linked;             /* any name may now be another file's */
};

Journal *journal_new(int fd, const Policy *policy)
{
    Journal *journal = g_new0(Journal, 1);

    journal->fd = fd;
    journal->policy = policy;
    journal->changes = (Room){32 * MIB, RECORD_GAP_CHANGES};
    journal->notable = (Room){4 * MIB, RECORD_GAP_NOTABLE};
    journal->refusals = (Room){1 * MIB, RECORD_GAP_REFUSALS};
    journal->record = g_string_new(NULL);
    journal->repeats = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_mutex_init(&journal->lock);
    return journal;
}

/* A failed write must not fail the caller's change, which is made already. It is owned up to. */
static void flush(Journal *journal)
{
    if (journal->lost)
        record_add(journal->record, RECORD_GAP, "s", RECORD_GAP_UNWRITTEN);
    if (journal->record->len > 0)
        journal->lost = !record_write(journal->fd, journal->record);
    g_string_truncate(journal->record, 0);
}

/* Writes the record if it fits, and else says once that the room has run out. */
static bool flush_within(Journal *journal, Room *room)
{
    bool fits = room->gap && journal->record->len <= room->left;

    if (fits) {
        room->left -= journal->record->len;
    } else {
        g_string_truncate(journal->record, 0);
        if (room->gap)
            record_add(journal->record, RECORD_GAP, "s", room->gap);
        room->gap = NULL;
    }
    flush(journal);
    return fits;
}

/* `fields` is the record from its third field on, which is the same for every repeat. */
static void write_refusal(void *fields, void *value, void *data)
{
    Journal *journal = data;
    Refusal *refusal = value;

    if (refusal->count == refusal->written)
        return;
    record_add(journal->record, RECORD_REFUSAL, "uu", (guint64)time(NULL),
               refusal->count - refusal->written);
    g_string_append(g_string_truncate(journal->record, journal->record->len - 1), fields);
    refusal->written = refusal->count;
    flush_within(journal, &journal->refusals);
}

/* A much repeated one is written whenever its count doubles, and last. */
void journal_add_refusal(Journal *journal, const JournalRefusal *given)
{
    g_autoptr(GString) record = g_string_new(NULL);

    record_add(record, RECORD_REFUSAL, "sssssss", given->op, given->subject, given->rule,
               given->origin, given->detail, given->remedy, given->from);

    char *fields = strchr(record->str, '\t');
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&journal->lock);
    Refusal *known = g_hash_table_lookup(journal->repeats, fields);
    if (!known && journal->refusals.gap)
        g_hash_table_insert(journal->repeats, g_strdup(fields), known = g_new0(Refusal, 1));
    if (known && (++known->count <= REPEATS_WRITTEN_EACH || known->count >= 2 * known->written))
        write_refusal(fields, known, journal);
}

void journal_refuse(Journal *journal, const char *op, const char *subject, const char *rule,
                    const char *remedy)
{
    journal_add_refusal(
        journal, &(JournalRefusal){.op = op, .subject = subject, .rule = rule, .remedy = remedy});
}

const Policy *journal_policy(const Journal *journal)
{
    return journal->policy;
}

static mode_t mode_of(const struct stat *st)
{
    return st ? st->st_mode : 0;
}

static Recent *recent_slot(Journal *journal, const char *path)
{
    return &journal->recent[g_str_hash(path) % RECENT_SLOTS];
}

static void forget_all(Journal *journal)
{
    for (size_t i = 0; i < RECENT_SLOTS; i++)
        g_clear_pointer(&journal->recent[i].path, g_free);
}

static bool is_recent(Journal *journal, const FsEvent *event)
{
    const Recent *slot = recent_slot(journal, event->path);

    return slot->inode == event->st->st_ino && g_strcmp0(slot->path, event->path) == 0;
}

static void update_recent(Journal *journal, RecordKind kind, const FsEvent *event)
{
    Recent *slot = recent_slot(journal, event->path);

    g_clear_pointer(&slot->path, g_free);
    if (event->from)
        g_clear_pointer(&recent_slot(journal, event->from)->path, g_free);
    /* A new hard link is left out: a write through it changes its other name too. */
    if (kind == RECORD_WRITE || (kind == RECORD_CREATE && !event->from))
        *slot = (Recent){g_strdup(event->path), event->st->st_ino};
    else if (kind == RECORD_EXCHANGE || (kind == RECORD_RENAME && !S_ISREG(event->st->st_mode)))
        forget_all(journal);
}

static bool is_notable(const char *path, mode_t mode, const char *detail)
{
    return path &&
           (notable_find(path, mode, false, detail) || notable_find(path, mode, true, NULL));
}

static bool is_edit(RecordKind kind)
{
    return kind == RECORD_WRITE || kind == RECORD_MODE;
}

/* A directory's rename may move notable files, and a hard link's other name may be one. */
static bool deserves_reserve(RecordKind kind, const FsEvent *event)
{
    mode_t mode = event->st->st_mode;

    return is_notable(event->path, mode, event->detail) || is_notable(event->from, mode, NULL) ||
           (event->from && S_ISDIR(mode)) || kind == RECORD_EXCHANGE ||
           (is_edit(kind) && event->st->st_nlink > 1);
}

static bool write_change(Journal *journal, Room *room, RecordKind kind, const FsEvent *event)
{
    const struct stat *st = event->st;

    record_add(journal->record, (char)kind, "oosssuuuu", st->st_mode, mode_of(event->before),
               event->path, event->from, event->detail, (guint64)g_get_real_time(),
               (guint64)st->st_dev, (guint64)st->st_ino, (guint64)st->st_nlink);
    return flush_within(journal, room);
}

/* `git status` refreshes the index, which should not make it a run that changed something. */
static bool refreshes_index(const FsEvent *event)
{
    const char *path = event->path;

    if (!event->sight.in_git_dir || event->st->st_nlink > 1)
        return false;
    if (event->from)
        return g_str_has_suffix(path, "/index") && event_is_lock_of(event->from, event->path);
    return g_str_has_suffix(path, "/index") || g_str_has_suffix(path, "/index.lock");
}

void journal_add_change(Journal *journal, RecordKind kind, const FsEvent *event)
{
    /* An open file that has lost its last name is reported under that name. A failed
     * fstat() leaves the inode number 0 as well. */
    if (is_edit(kind) && event->st->st_nlink == 0 && event->st->st_ino != 0)
        return;

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&journal->lock);
    journal->has_linked |= kind == RECORD_CREATE && event->from;
    if ((!journal->has_linked && refreshes_index(event)) ||
        (kind == RECORD_WRITE && !event->detail && is_recent(journal, event)))
        return;
    if (!(journal->changes.gap && write_change(journal, &journal->changes, kind, event)) &&
        journal->notable.gap && deserves_reserve(kind, event))
        write_change(journal, &journal->notable, kind, event);
    update_recent(journal, kind, event);
}

void journal_free(Journal *journal)
{
    if (!journal)
        return;
    g_hash_table_foreach(journal->repeats, write_refusal, journal);
    flush(journal);
    forget_all(journal);
    g_hash_table_unref(journal->repeats);
    g_string_free(journal->record, TRUE);
    g_mutex_clear(&journal->lock);
    g_free(journal);
}

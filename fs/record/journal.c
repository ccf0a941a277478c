#include "fs/record/journal.h"

#include <string.h>
#include <time.h>

#define SIZE_LIMIT ((size_t)1024 * 1024)
#define REPEATS_WRITTEN_EACH 16

typedef struct {
    guint64 count;
    guint64 written; /* how much of `count` the journal has */
} Refusal;

struct Journal {
    int fd;
    const Policy *policy;

    GMutex lock;         /* covers the rest, and the order of writes */
    size_t size;         /* of the refusals so far */
    bool lost;           /* a write failed, and the journal does not say so yet */
    GString *record;     /* the one being written */
    GHashTable *repeats; /* encoded fields to Refusal */
};

Journal *journal_new(int fd, const Policy *policy)
{
    Journal *journal = g_new0(Journal, 1);

    journal->fd = fd;
    journal->policy = policy;
    journal->record = g_string_new(NULL);
    journal->repeats = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_mutex_init(&journal->lock);
    return journal;
}

/* After a write has failed, the next one says so. */
static void flush(Journal *journal)
{
    if (journal->lost)
        record_add(journal->record, RECORD_GAP, "s", RECORD_GAP_UNWRITTEN);
    if (journal->record->len > 0)
        journal->lost = !record_write(journal->fd, journal->record);
    g_string_truncate(journal->record, 0);
}

/* The record that passes the limit gives way to one that says so. */
static void flush_within_limit(Journal *journal)
{
    bool had_room = journal->size <= SIZE_LIMIT;

    journal->size += journal->record->len;
    if (journal->size > SIZE_LIMIT)
        g_string_truncate(journal->record, 0);
    if (journal->size > SIZE_LIMIT && had_room)
        record_add(journal->record, RECORD_GAP, "s", RECORD_GAP_REFUSALS);
    flush(journal);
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
    flush_within_limit(journal);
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
    if (!known && journal->size <= SIZE_LIMIT)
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

void journal_free(Journal *journal)
{
    if (!journal)
        return;
    g_hash_table_foreach(journal->repeats, write_refusal, journal);
    flush(journal);
    g_hash_table_unref(journal->repeats);
    g_string_free(journal->record, TRUE);
    g_mutex_clear(&journal->lock);
    g_free(journal);
}

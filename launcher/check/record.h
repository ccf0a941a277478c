/* The stored result of a check: one file for each command and directory of a workspace. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define CHECK_RECORD_MAX_MIB 128
#define CHECK_RECORDS_MAX_COUNT 256
#define CHECK_RECORDS_MAX_MIB 256

typedef struct {
    char *doubt; /* why it may not be replayed, or NULL */
    int status;
    gint64 ran_at; /* in seconds since the epoch */
    bool merged;   /* the transcript does not tell stderr from stdout */
    char *refusals;
    GStrv context;
    GVariant *facts;    /* with a doubt, NULL or empty unless a further run can lift that */
    GBytes *transcript; /* NULL past the limit */
    gint64 verified_at; /* see facts_hold(); kept as the file's mtime */
    int fd;             /* the file that it was loaded from, or -1 */
} CheckRecord;

CheckRecord *check_record_new(void);
void check_record_free(CheckRecord *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CheckRecord, check_record_free)

char *check_record_path(const char *dir, const char *cwd, char *const *command);

/* A record that is missing, damaged or of another version comes back as one with that doubt. */
CheckRecord *check_record_load(const char *path);

/* Fills a new record from what follows a file's header. Takes any bytes. */
bool check_record_unpack(CheckRecord *record, GBytes *body);

/* Replaces the file in one step, and drops the least recently used records beyond the limits. */
bool check_record_save(const CheckRecord *record, const char *path, GError **error);

/* Notes in a loaded record that a verification which began at `time` succeeded. */
void check_record_mark_verified(const CheckRecord *record, gint64 time);

/*
 * The journal's format. A record is the byte 0x1e, a letter for its kind, a tab before each field,
 * and a newline. With a mark at both ends, a record that was cut short is known as such and does
 * not swallow the one that another writer appends after it.
 *
 * Journals outlive releases. Within a format, fields may only be added at a record's end, where
 * older readers ignore them; a new kind of record needs a new format. Modes are octal, other
 * numbers decimal, and times seconds since 1970.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define RECORD_FORMAT 2
#define RECORD_START '\x1e'

/* In a field, each of the first is written as a backslash and its partner in the second. */
#define RECORD_SPECIAL "\\\t\n\x1e"
#define RECORD_SPELLED "\\tns"

typedef enum {
    RECORD_TORN = 0,       /* not stored: what record_parse() makes of damage */
    RECORD_BEGIN = 'B',    /* format, time */
    RECORD_ARGUMENT = 'A', /* a word of the command */
    RECORD_NATIVE = 'N',   /* a path that the journal cannot see */
    RECORD_END = 'E',      /* status, time, LogLengths */
    RECORD_GAP = 'G',      /* one of the words below */
    RECORD_REFUSAL = 'R',  /* time, count, operation, subject, rule, origin, detail, remedy, from */
    RECORD_BROKERED = 'S', /* time, "signed" or "pushed", subject, detail */

    /*
     * Only in journals of earlier versions. Mode, mode before, path, from, detail, time in
     * microseconds, device, inode, link count.
     */
    RECORD_CREATE = 'c',
    RECORD_WRITE = 'w',
    RECORD_MODE = 'm',
    RECORD_REMOVE = 'd',
    RECORD_RENAME = 'r',
    RECORD_EXCHANGE = 'x',
} RecordKind;

/* What is missing from there on. */
#define RECORD_GAP_CHANGES "changes"
#define RECORD_GAP_NOTABLE "notable"
#define RECORD_GAP_REFUSALS "refusals"
#define RECORD_GAP_UNWRITTEN "unwritten"

/* Appends a record. `types` has a letter a field: s a string or NULL, u a guint64, o a mode_t. */
void record_add(GString *out, char kind, const char *types, ...);

/* One write(), so that records stay whole among several writers. Sets errno. */
bool record_write(int fd, const GString *records);

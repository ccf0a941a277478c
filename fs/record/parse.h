/* Reads the records of format.h, for confined processes only. */
#pragma once

#include "fs/record/format.h"

#define RECORD_FIELDS 9

typedef struct {
    char kind;
    const char *fields[RECORD_FIELDS]; /* "" past the last */
} Record;

/* Decodes the record at *at in place, and moves past it. *at must be before `end`. */
void record_parse(char **at, char *end, Record *record);

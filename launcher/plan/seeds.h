/*
 * `seed` rules. An agent rewrites some files by itself that also name programs which the host's
 * copy of the agent would start. The workspace gets a copy of its own.
 */
#pragma once

#include <json.h>

#include "launcher/plan/plan.h"
#include "policy/base/fd.h"

/* A file that a `seed` or `programs` rule names. */
typedef struct {
    const Rule *rule; /* NULL for one of registries.h */
    char *written;    /* absolute */
    char *path;       /* with a real directory */
    GStrv keys;       /* of a JSON object, the only ones that count; or NULL */
    char *text;       /* what the copy has in place of the file's content, or NULL */
} Seed;

/* An empty list, and a way to add the files that the value of a rule names. */
GPtrArray *seeds_new(void);
void seeds_add(const Plan *plan, GPtrArray *seeds, const Rule *rule, const char *value);

/* The files of the rules with that verb. */
GPtrArray *seeds_list(const Plan *plan, const GPtrArray *rules, RuleVerb verb);

/* The host's file, as O_PATH; -1 if a rule hides it, or if a run could have chosen which it is. */
Fd seeds_open(const Plan *plan, const Seed *seed);

/* Its text, or its JSON object with only the seed's keys. NULL if it cannot be read as such. */
char *seeds_read(int fd);
json_object *seeds_read_json(const Seed *seed, int fd);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* Adds a warning for each seed that has no place in the private home. */
void seeds_check(Plan *plan);

/* What the network's unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "launcher/plan/host.h"

/* For a table's row, whose input a failure should name. NULL is a value. */
static inline void expect_text(const char *input, const char *actual, const char *expected)
{
    if (g_strcmp0(actual, expected) != 0)
        fail_msg("%s: got %s, expected %s", input, actual ? actual : "NULL",
                 expected ? expected : "NULL");
}

static inline void expect_within(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' lacks '%s'", text, part);
}

static inline Host host_of(const char *text)
{
    Host host = {0};

    assert_true(host_parse(text, &host, NULL));
    return host;
}

/* `list` has spaces between its patterns. */
static inline GArray *patterns_of(const char *list)
{
    g_auto(GStrv) words = g_strsplit(list, " ", -1);
    GArray *patterns = g_array_new(FALSE, FALSE, sizeof(HostPattern));

    for (char **word = words; *word; word++) {
        HostPattern pattern;

        assert_true(host_pattern_parse(*word, &pattern, NULL));
        g_array_append_val(patterns, pattern);
    }
    return patterns;
}

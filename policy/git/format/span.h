/* What git's binary formats have in common. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "policy/git/format/hash.h"

/* Bytes that are read from the front. After one read has failed, all do. */
typedef struct {
    const guint8 *at, *end;
    bool failed;
} Span;

static inline Span span_at(const guint8 *at, size_t size)
{
    return (Span){at, at + size, false};
}

static inline size_t span_left(const Span *span)
{
    return (size_t)(span->end - span->at);
}

static inline const guint8 *span_take(Span *span, guint64 size)
{
    span->failed |= size > span_left(span);
    if (span->failed)
        return NULL;
    span->at += size;
    return span->at - size;
}

/* Seven bits a byte, the highest first; each further byte also adds one. */
static inline guint64 span_take_varint(Span *span)
{
    guint64 value = 0;

    for (const guint8 *byte; (byte = span_take(span, 1)); value++) {
        value = value << 7 | (*byte & 0x7f);
        if (!(*byte & 0x80))
            break;
        span->failed = (value + 1) >> 56;
    }
    return value;
}

static inline guint64 big_endian(const guint8 *at, size_t size)
{
    guint64 value = 0;

    for (size_t i = 0; i < size; i++)
        value = value << 8 | at[i];
    return value;
}

static inline void git_append_id(GString *text, const guint8 *id, GitHash hash)
{
    for (size_t i = 0; id && i < 2 * (size_t)hash; i++)
        g_string_append_c(text, "0123456789abcdef"[i % 2 ? id[i / 2] & 0xf : id[i / 2] >> 4]);
}

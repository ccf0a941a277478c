#include "fs/history/frame.h"

#include <fcntl.h>
#include <string.h>
#include <xxhash.h>

#include "policy/base/file.h"
#include "policy/base/open.h"

static guint64 seed_of(FramePlace place)
{
    return XXH3_64bits_withSeed(place.file, strlen(place.file),
                                ((guint64)place.run << 40) + place.offset);
}

guint32 frame_size_check(FramePlace place, guint32 size)
{
    guint32 stored = GUINT32_TO_LE(size);

    return (guint32)XXH3_64bits_withSeed(&stored, sizeof stored, seed_of(place));
}

guint64 frame_checksum(FramePlace place, const char *fields, guint32 size)
{
    return XXH3_64bits_withSeed(fields, size, seed_of(place));
}

static void add_number(GString *frame, guint64 number)
{
    for (; number >= 0x80; number >>= 7)
        g_string_append_c(frame, (char)(number | 0x80));
    g_string_append_c(frame, (char)number);
}

void frame_add(GString *frame, const char *types, ...)
{
    va_list fields;

    if (frame->len == 0)
        add_number(g_string_set_size(frame, sizeof(FrameHeader)), LOG_FORMAT);
    va_start(fields, types);
    for (; *types; types++) {
        if (*types == 'u') {
            add_number(frame, va_arg(fields, guint64));
        } else {
            const char *text = va_arg(fields, const char *) ?: "";

            g_string_append_len(frame, text, (gssize)strlen(text) + 1);
        }
    }
    va_end(fields);
}

gint64 frame_write(GString *frame, int fd, unsigned run, const char *file)
{
    off_t offset = lseek(fd, 0, SEEK_END);
    int result = offset < 0 ? -errno : frame->len > FRAME_LIMIT ? -ENAMETOOLONG : 0;
    FramePlace place = {run, file, (guint64)offset};
    guint32 size = (guint32)(frame->len - sizeof(FrameHeader));
    FrameHeader header = {
        GUINT32_TO_LE(size),
        GUINT32_TO_LE(frame_size_check(place, size)),
        GUINT64_TO_LE(frame_checksum(place, frame->str + sizeof header, size)),
    };

    memcpy(frame->str, &header, sizeof header);
    if (result == 0 && (result = file_write_at(fd, frame->str, frame->len, offset)) < 0)
        result = sys(ftruncate(fd, offset)) ?: result;
    g_string_truncate(frame, 0);
    return result < 0 ? result : offset;
}

Fd frame_open_clock(int dir)
{
    return open_beneath(dir, LOG_CLOCK, O_RDWR | O_APPEND | O_CREAT | O_NONBLOCK, 0600);
}

gint64 frame_tick(int clock, char tick)
{
    off_t moment = write(clock, &tick, 1) == 1 ? lseek(clock, 0, SEEK_CUR) : -1;

    return moment < 0 ? -errno : moment;
}

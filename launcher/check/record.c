#include "launcher/check/record.h"

#include <fcntl.h>
#include <glib/gstdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/check/facts.h"
#include "launcher/store/paths.h"
#include "policy/base/fd.h"
#include "policy/base/file.h"
#include "policy/base/text.h"

#define MIB ((size_t)1024 * 1024)
#define MAGIC "wsfs check\n"

/* Raise it when the layout changes. A record of another release is STALE by its context anyway. */
#define FORMAT_VERSION 1

/* Doubt, status, time, merged, refusals, context, facts and transcript. */
#define BODY_TYPE "(ayixbayaay" FACTS_TYPE "ay)"

typedef struct {
    char magic[12];
    guint32 version; /* in the machine's byte order, like the body */
    Digest sum;      /* MD5: it is there to notice damage, and quick */
} Header;

typedef struct {
    const char *name;
    Stamp stamp;
} StoredFile;

CheckRecord *check_record_new(void)
{
    CheckRecord *record = g_new0(CheckRecord, 1);

    record->fd = -1;
    return record;
}

void check_record_free(CheckRecord *record)
{
    g_free(record->doubt);
    g_free(record->refusals);
    g_strfreev(record->context);
    g_clear_pointer(&record->facts, g_variant_unref);
    g_clear_pointer(&record->transcript, g_bytes_unref);
    fd_clear(&record->fd);
    g_free(record);
}

char *check_record_path(const char *dir, const char *cwd, char *const *command)
{
    g_autoptr(GChecksum) key = g_checksum_new(G_CHECKSUM_SHA256);

    g_checksum_update(key, (const guchar *)cwd, (gssize)strlen(cwd) + 1);
    for (; *command; command++)
        g_checksum_update(key, (const guchar *)*command, (gssize)strlen(*command) + 1);
    return g_strdup_printf("%s/%.32s", dir, g_checksum_get_string(key));
}

static Header header_for(GBytes *body)
{
    GChecksum *checksum = g_checksum_new(G_CHECKSUM_MD5);

    g_checksum_update(checksum, g_bytes_get_data(body, NULL), (gssize)g_bytes_get_size(body));
    return (Header){MAGIC, FORMAT_VERSION, digest_finish(checksum)};
}

bool check_record_unpack(CheckRecord *record, GBytes *body)
{
    g_autoptr(GVariant) all =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(BODY_TYPE), body, false));
    g_autoptr(GVariant) transcript = NULL;
    gboolean merged;

    g_variant_get(all, "(^ayixb^ay^aay@" FACTS_TYPE "@ay)", &record->doubt, &record->status,
                  &record->ran_at, &merged, &record->refusals, &record->context, &record->facts,
                  &transcript);
    record->merged = merged;
    record->transcript = g_variant_get_data_as_bytes(transcript);
    if (!*record->doubt)
        g_clear_pointer(&record->doubt, g_free);
    if (!facts_well_formed(record->facts))
        g_clear_pointer(&record->facts, g_variant_unref);
    return record->facts != NULL;
}

/* Returns what is wrong with the file, or NULL. */
static const char *parse(CheckRecord *record, GBytes *file)
{
    const Header *header = g_bytes_get_region(file, sizeof(Header), 0, 1);

    if (!header || memcmp(header->magic, MAGIC, sizeof(MAGIC)) != 0)
        return "is damaged";
    if (header->version != FORMAT_VERSION)
        return "is from another version of wsfs";

    g_autoptr(GBytes) body =
        g_bytes_new_from_bytes(file, sizeof(Header), g_bytes_get_size(file) - sizeof(Header));
    Header expected = header_for(body);
    if (!digest_equal(&header->sum, &expected.sum) || !check_record_unpack(record, body))
        return "is damaged";
    return NULL;
}

CheckRecord *check_record_load(const char *path)
{
    CheckRecord *record = check_record_new();
    g_autoptr(GBytes) file = NULL;
    struct stat st;

    record->fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (record->fd >= 0 && fstat(record->fd, &st) == 0)
        file_read(record->fd, CHECK_RECORD_MAX_MIB * MIB, &file);
    if (!file) {
        record->doubt = errno == ENOENT ? g_strdup("no run of this command here has finished")
                                        : g_strdup_printf("the record %s cannot be read: %s", path,
                                                          g_strerror(errno));
        return record;
    }

    const char *fault = parse(record, file);
    if (fault) {
        g_free(record->doubt);
        record->doubt = g_strdup_printf("the record %s %s", path, fault);
    }
    gint64 marked = stamp_of(&st).mtime;
    record->verified_at = marked <= stamp_now() ? marked : 0;
    return record;
}

static void set_time(int fd, gint64 time)
{
    struct timespec when = {time / NS_PER_SECOND, time % NS_PER_SECOND};

    futimens(fd, (struct timespec[]){when, when});
}

void check_record_mark_verified(const CheckRecord *record, gint64 time)
{
    set_time(record->fd, time);
}

static GBytes *pack(const CheckRecord *record)
{
    bool whole = !record->doubt;
    g_autoptr(GBytes) transcript = whole ? g_bytes_ref(record->transcript) : g_bytes_new("", 0);
    g_autoptr(GVariant) all = g_variant_ref_sink(g_variant_new(
        "(^ayixb^ay^aay@" FACTS_TYPE "@ay)", whole ? "" : record->doubt, record->status,
        record->ran_at, record->merged, record->refusals ? record->refusals : "", record->context,
        record->facts ? record->facts : facts_build(facts_builder_new()),
        g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, transcript, true)));

    return g_variant_get_data_as_bytes(all);
}

static int compare_newest_first(const void *a, const void *b)
{
    gint64 left = ((const StoredFile *)a)->stamp.mtime;
    gint64 right = ((const StoredFile *)b)->stamp.mtime;

    return (left < right) - (left > right);
}

/* A temporary file that a killed wsfs left behind ages out like any record. */
static void prune(const char *dir)
{
    g_autoptr(GPtrArray) names = store_list_dir(dir, NULL);
    g_auto(Fd) fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    guint count = names ? names->len : 0;
    g_autofree StoredFile *files = g_new0(StoredFile, count + 1);
    guint64 total = 0;

    for (guint i = 0; i < count; i++)
        stamp_read(fd, files[i].name = names->pdata[i], AT_SYMLINK_NOFOLLOW, &files[i].stamp);
    qsort(files, count, sizeof *files, compare_newest_first);
    for (guint i = 0; i < count; i++) {
        total += files[i].stamp.size;
        if (i >= CHECK_RECORDS_MAX_COUNT || total > CHECK_RECORDS_MAX_MIB * MIB)
            unlinkat(fd, files[i].name, 0);
    }
}

/* There is no fsync: after a crash the sum shows the damage, which costs one more run. */
static bool write_file(const char *path, GBytes *body, gint64 verified_at)
{
    g_autofree char *scratch = g_strconcat(path, ".XXXXXX", NULL);
    g_auto(Fd) fd = g_mkstemp_full(scratch, O_WRONLY | O_CLOEXEC, 0600);
    Header header = header_for(body);

    if (fd < 0)
        return false;
    if (file_send(fd, &header, sizeof(header)) == 0 &&
        file_send(fd, g_bytes_get_data(body, NULL), g_bytes_get_size(body)) == 0) {
        set_time(fd, verified_at);
        if (rename(scratch, path) == 0)
            return true;
    }
    int cause = errno;
    unlink(scratch);
    errno = cause;
    return false;
}

bool check_record_save(const CheckRecord *record, const char *path, GError **error)
{
    g_autofree char *dir = g_path_get_dirname(path);
    g_autoptr(GBytes) body = pack(record);

    if (sizeof(Header) + g_bytes_get_size(body) > CHECK_RECORD_MAX_MIB * MIB)
        return text_fail(error, "store the result in %s: it is larger than %d MiB", dir,
                         CHECK_RECORD_MAX_MIB);
    if (g_mkdir_with_parents(dir, 0700) < 0 || !write_file(path, body, record->verified_at))
        return text_fail_errno(error, "store the result in %s", dir);
    prune(dir);
    return true;
}

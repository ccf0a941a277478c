/* Any bytes, as a check's record or as its transcript, are refused or safe to use. */
#include <stdint.h>
#include <unistd.h>

#include "launcher/check/context.h"
#include "launcher/check/facts.h"
#include "launcher/check/record.h"
#include "launcher/check/transcript.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_transcript(GBytes *transcript)
{
    g_autoptr(GString) out = transcript_stream(transcript, STDOUT_FILENO);
    g_autoptr(GString) err = transcript_stream(transcript, STDERR_FILENO);

    g_assert(out->len + err->len <= g_bytes_get_size(transcript));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) bytes = g_bytes_new(data, size);
    g_autoptr(CheckRecord) record = check_record_new();

    read_transcript(bytes);
    if (!check_record_unpack(record, bytes))
        return 0;
    read_transcript(record->transcript);
    g_assert(facts_count(record->facts) * sizeof(Fact) <= size);

    const Fact *fact = facts_find(record->facts, "/etc/passwd");
    g_assert(!fact || fact->kind <= FACT_LISTING);
    g_assert(!context_difference(record->context, record->context));
    return 0;
}

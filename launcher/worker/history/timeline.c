#include "launcher/worker/history/timeline.h"

#include <string.h>

#include "policy/base/text.h"

#define NOTE_FORMAT "1"

/* The greatest moment is that of a step which may go on. */
static bool is_released(LogTime time)
{
    return time.moment & TIME_RELEASED && time.moment != G_MAXUINT64;
}

int time_compare(LogTime one, LogTime other)
{
    if (is_released(one) != is_released(other))
        return is_released(one) ? -1 : 1;
    if (one.moment != other.moment)
        return one.moment < other.moment ? -1 : 1;
    return (one.time > other.time) - (one.time < other.time);
}

Run *timeline_run(const Timeline *timeline, guint64 number)
{
    for (guint i = timeline->runs->len; i-- > 0;)
        if (((const Run *)timeline->runs->pdata[i])->log->number == number)
            return timeline->runs->pdata[i];
    return NULL;
}

Step *run_step(const Run *run, guint64 number)
{
    /* The first ones of an earlier wsfs may have gone. */
    guint64 first = run->steps->len > 0 ? ((const Step *)run->steps->pdata[0])->log->number : 1;

    return number >= first && number - first < run->steps->len ? run->steps->pdata[number - first]
                                                               : NULL;
}

char *timeline_checkpoint_id(const LogCheckpoint *checkpoint)
{
    return g_strdup_printf("@%" G_GUINT64_FORMAT, checkpoint->at.moment & ~TIME_RELEASED);
}

bool timeline_is_gits(const Timeline *timeline, const char *path)
{
    const GitLayout *git = timeline->git;
    const char *inside = path_below(path, timeline->workspace->project);

    /* A bare repository may hold its worktrees. */
    if (git && path_below(path, git->common_dir) &&
        (!inside || path_below(git->common_dir, git->top)))
        return true;
    return strstr(inside ? inside - 1 : path, "/.git/") || g_str_has_suffix(path, "/.git");
}

bool step_stands(const Step *step)
{
    return !run_is_reversal(step->run) &&
           (!step->undone_by || time_compare(step->log->began, step->undone_from) < 0);
}

Choice *choice_new(LogTime since)
{
    return g_memdup2(
        &(Choice){since, g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL), NULL, false},
        sizeof(Choice));
}

void choice_free(Choice *choice)
{
    g_hash_table_unref(choice->steps);
    g_hash_table_unref(choice->reversals);
    g_strfreev(choice->names);
    g_free(choice);
}

bool choice_has_run(const Choice *choice, const Run *run)
{
    for (guint i = 0; i < run->steps->len; i++)
        if (g_hash_table_contains(choice->steps, run->steps->pdata[i]))
            return true;
    return g_hash_table_contains(choice->reversals, run);
}

static bool has_step(const Choice *choice, const Run *run, guint index)
{
    return index < run->steps->len &&
           g_hash_table_contains(choice->steps, run->steps->pdata[index]);
}

/*
 * The first line has the format, `since`, and a word for each reversal (RUN) and each stretch of
 * steps (RUN.FIRST.LAST). Each further line is a name.
 */
char *choice_format(const Timeline *timeline, const Choice *choice, char *const *names)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, NOTE_FORMAT " %" G_GUINT64_FORMAT " %" G_GINT64_FORMAT,
                    choice->since.moment, choice->since.time);
    for (guint i = 0; i < timeline->runs->len; i++) {
        const Run *run = timeline->runs->pdata[i];

        if (g_hash_table_contains(choice->reversals, run))
            g_string_append_printf(text, " %u", run->log->number);
        for (guint k = 0; k < run->steps->len; k++) {
            const LogStep *step = ((const Step *)run->steps->pdata[k])->log;

            if (has_step(choice, run, k) && (k == 0 || !has_step(choice, run, k - 1)))
                g_string_append_printf(text, " %u.%u", step->run, step->number);
            if (has_step(choice, run, k) && !has_step(choice, run, k + 1))
                g_string_append_printf(text, ".%u", step->number);
        }
    }
    for (char *const *name = names; name && *name; name++) {
        g_autofree char *escaped = g_strescape(*name, NULL);

        g_string_append_printf(text, "\n%s", escaped);
    }
    return g_string_free(text, FALSE);
}

static void take_word(const Timeline *timeline, Choice *choice, char *word)
{
    Run *run = timeline_run(timeline, g_ascii_strtoull(word, &word, 10));

    if (run && !*word)
        g_hash_table_add(choice->reversals, run);
    if (!run || !*word)
        return;

    guint64 first = g_ascii_strtoull(word + 1, &word, 10);
    guint64 last = *word ? g_ascii_strtoull(word + 1, NULL, 10) : 0;
    for (guint i = 0; i < run->steps->len; i++) {
        Step *step = run->steps->pdata[i];

        if (step->log->number >= first && step->log->number <= last)
            g_hash_table_add(choice->steps, step);
    }
}

Choice *choice_parse(const Timeline *timeline, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    g_auto(GStrv) words = g_strsplit(lines[0] ?: "", " ", -1);

    if (g_strv_length(words) < 3 || !g_str_equal(words[0], NOTE_FORMAT))
        return NULL;

    Choice *choice = choice_new(
        (LogTime){g_ascii_strtoull(words[1], NULL, 10), g_ascii_strtoll(words[2], NULL, 10)});
    for (char **word = words + 3; *word; word++)
        take_word(timeline, choice, *word);
    choice->names = lines[1] ? g_new0(char *, g_strv_length(lines)) : NULL;
    for (guint i = 1; lines[i]; i++)
        choice->names[i - 1] = g_strcompress(lines[i]);
    return choice;
}

void timeline_free(Timeline *timeline)
{
    g_clear_pointer(&timeline->git, git_layout_free);
    fd_clear(&timeline->dir);
    fd_clear(&timeline->history);
    g_ptr_array_unref(timeline->steps);
    g_ptr_array_unref(timeline->runs);
    g_array_unref(timeline->checkpoints);
    g_free(timeline);
}

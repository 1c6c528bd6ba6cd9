#include "store/import/folded_reader.h"

#include <inttypes.h>

#include "base/map.h"

#define BLANKS " \t"
#define DIGITS "0123456789"

enum {
    MAX_HELD_LINES = 1000,
    MAX_HELD_BYTES = 1 << 20,
    PAIRS_PER_FLAW = 20, /* with more of them to a single weight, that line is the faulty one */
};

static bool fail(uint64_t line_number, const char *cause, struct error *error)
{
    return error_set(error, "line %" PRIu64 " %s", line_number, cause);
}

static size_t trim(const char *text, size_t length)
{
    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    return length;
}

/* Returns where the last word of the first `length` bytes starts. */
static size_t find_last_word(const char *text, size_t length)
{
    while (length && !strchr(BLANKS, text[length - 1]))
        length--;
    return length;
}

/* strtold alone would take "inf" and hexadecimal. */
static bool parse_weight(const char *word, long double *weight)
{
    size_t length = strspn(word, DIGITS "+-.eE");
    char *end = NULL;

    if (!length || word[length])
        return false;
    *weight = strtold(word, &end);
    return !*end;
}

static bool has_tab(const char *text, size_t from, size_t to)
{
    return memchr(text + from, '\t', to - from) != NULL;
}

static bool parse_line(struct folded_line *line, struct error *error)
{
    char *text = line->text;
    size_t start = find_last_word(text, strlen(text));
    size_t length = trim(text, start);

    if (!parse_weight(text + start, &line->weight))
        return fail(line->number,
                    text[start + strspn(text + start, DIGITS ",.'")]
                        ? "doesn't end in a number, as `main;parse 12` does"
                        : "has separators in its weight; write it as in 1234.5",
                    error);
    if (!length)
        return fail(line->number, "has no stack before its number", error);

    bool follows_tab = has_tab(text, length, start);

    text[length] = '\0';
    start = find_last_word(text, length);
    length = trim(text, start);
    /* Where a tab sets the weight apart, a space doesn't. */
    if ((!follows_tab || has_tab(text, length, start)) &&
        parse_weight(text + start, &line->old_weight))
        line->paired_length = length;
    return true;
}

static bool add_old_weight(struct folded_reader *reader, const struct folded_line *line,
                           struct error *error)
{
    if (!line->paired_length)
        return error_set(error, "has one weight, where the others have two");
    line->text[line->paired_length] = '\0';

    AUTO_FREE char *names = memory_copy_text(line->text);
    return folded_weights_add(&reader->old_weights, names, line->old_weight, error);
}

static bool add_line(struct folded_reader *reader, const struct folded_line *line,
                     struct error *error)
{
    return ((reader->layout != FOLDED_PAIRED || add_old_weight(reader, line, error)) &&
            folded_weights_add(&reader->weights, line->text, line->weight, error)) ||
           fail(line->number, error->message, error);
}

/* Tools write each stack once. Where stacks would repeat without it, the first number belongs to
 * the name, as in "main;worker 1 20" and "main;worker 2 30". */
static enum folded_layout choose_layout(const struct folded_reader *reader)
{
    struct map stacks = {0};
    size_t paired_count = 0;

    vec_for_each (const struct folded_line, line, &reader->held) {
        paired_count += line->paired_length != 0;
        if (line->paired_length)
            map_put(&stacks, hash_bytes(line->text, line->paired_length), 1);
    }

    size_t single_count = reader->held.count - paired_count;
    bool repeats = stacks.count * 2 <= paired_count;

    map_free(&stacks);
    if (paired_count && !single_count && repeats)
        session_add_warning(&reader->weights.profile->session,
                            "lines end in two numbers, and the first was taken for part of a name, "
                            "since the stacks would repeat without it");
    return !repeats && paired_count >= single_count * PAIRS_PER_FLAW ? FOLDED_PAIRED
                                                                     : FOLDED_SINGLE;
}

static void drop_held(struct folded_reader *reader)
{
    for (size_t i = 0; i < reader->held.count; i++)
        free(reader->held.items[i].text);
    vec_free(&reader->held);
}

static bool release_held(struct folded_reader *reader, struct error *error)
{
    bool is_added = true;

    reader->layout = choose_layout(reader);
    for (size_t i = 0; is_added && i < reader->held.count; i++)
        is_added = add_line(reader, &reader->held.items[i], error);
    drop_held(reader);
    return is_added;
}

static bool take_line(void *context, char *text, struct error *error)
{
    struct folded_reader *reader = context;

    text += strspn(text, BLANKS);
    text[trim(text, strlen(text))] = '\0';
    if (!*text || (*text == '#' && (!text[1] || strchr(BLANKS, text[1]))))
        return true;

    struct folded_line line = {.text = text, .number = reader->lines.ended_count + 1};

    if (!parse_line(&line, error))
        return false;
    reader->stack_count++;
    if (reader->layout)
        return add_line(reader, &line, error);
    line.text = memory_copy_text(text);
    vec_push(&reader->held, line);
    reader->held_bytes += strlen(text);
    return (reader->held.count < MAX_HELD_LINES && reader->held_bytes < MAX_HELD_BYTES) ||
           release_held(reader, error);
}

void folded_reader_init(struct folded_reader *reader, struct profile *profile,
                        struct profile *old_profile, enum metric_id metric, const char *name)
{
    *reader = (struct folded_reader){.lines = {.take_line = take_line, .context = reader}};
    folded_weights_init(&reader->weights, profile, metric, name);
    folded_weights_init(&reader->old_weights, old_profile, metric, name);
}

void folded_reader_free(struct folded_reader *reader)
{
    line_reader_free(&reader->lines);
    folded_weights_free(&reader->weights);
    folded_weights_free(&reader->old_weights);
    drop_held(reader);
}

bool folded_reader_take(struct folded_reader *reader, const uint8_t *bytes, size_t size_bytes,
                        struct error *error)
{
    if (!line_reader_take(&reader->lines, bytes, size_bytes, error))
        return false;
    if (size_bytes)
        return true;
    if (!reader->layout && !release_held(reader, error))
        return false;
    folded_weights_finish(&reader->weights);
    if (reader->layout == FOLDED_PAIRED) {
        folded_weights_finish(&reader->old_weights);
        folded_weights_align(reader->old_weights.profile, reader->weights.profile);
    }
    return reader->stack_count || error_set(error, "it has no stacks");
}

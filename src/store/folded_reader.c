#include "store/folded_reader.h"

#include <errno.h>
#include <inttypes.h>

#define UTF8_MARK "\xef\xbb\xbf"
#define DIGITS "0123456789"
#define BLANKS " \t"

void folded_reader_init(struct folded_reader *reader, enum metric_id metric, const char *name)
{
    *reader = (struct folded_reader){.metric = metric, .line_number = 1};
    tick_writer_init(&reader->ticks);
    tick_writer_set_property(&reader->ticks, "mode", "folded");
    tick_writer_set_property(&reader->ticks, "name", name);
}

void folded_reader_free(struct folded_reader *reader)
{
    if (reader->is_wide)
        iconv_close(reader->decoder);
    tick_writer_free(&reader->ticks);
    vec_free(&reader->raw);
    vec_free(&reader->line);
}

static bool fail(const struct folded_reader *reader, const char *cause, struct error *error)
{
    return error_set(error, "line %" PRIu64 " %s", reader->line_number, cause);
}

static bool parse_weight(struct folded_reader *reader, const char *text, int64_t *weight,
                         struct error *error)
{
    const char *digits = text + (*text == '-');
    const char *end = digits + strspn(digits, DIGITS);
    const char *fraction = end + (*end == '.');

    if (end == digits || fraction[strspn(fraction, DIGITS)])
        return fail(reader, "doesn't end in a number, as `main;parse 12` does", error);
    errno = 0;
    *weight = strtoll(digits, NULL, 10);
    if (errno || __builtin_add_overflow(*weight, *fraction >= '5', weight) ||
        __builtin_add_overflow(reader->bulk, *weight, &reader->bulk))
        return fail(reader, "takes the weights past 2^63", error);
    if (fraction[strspn(fraction, "0")])
        tick_writer_add_notice(&reader->ticks, "weights were rounded to whole numbers");
    *weight = *text == '-' ? -*weight : *weight;
    return true;
}

/* A name's hash stands for its address, so that it is the same frame in every epoch. */
static uint32_t add_frame(struct catalog *catalog, uint32_t module, const char *name)
{
    uint32_t frame = catalog_add_frame(catalog, module, hash_bytes(name, strlen(name)));

    if (!catalog_frame(catalog, frame)->location) {
        struct location_def location = {.function = catalog_add_string(catalog, name)};

        catalog_set_symbol(catalog, frame, RANK_NAME,
                           catalog_intern(catalog, TABLE_LOCATION, &location));
    }
    return frame;
}

static bool add_stack(struct folded_reader *reader, char *names, int64_t weight,
                      struct error *error)
{
    struct tick_writer *ticks = &reader->ticks;
    uint32_t module = catalog_add_module(&ticks->catalog, "", "", MODULE_KIND_ANONYMOUS, 0);
    struct series_def series = {.metric = metric_source(reader->metric)};

    while (names) {
        const char *name = strsep(&names, ";");

        series.stack =
            catalog_add_stack(&ticks->catalog, series.stack,
                              add_frame(&ticks->catalog, module, *name ? name : "[unknown]"));
        if (!series.stack)
            return fail(reader, "has more than the limit of 4,096 frames", error);
    }
    tick_writer_add(ticks, series, 0, weight);
    reader->stack_count++;
    if (tick_writer_wants_keyframe(ticks) || tick_writer_is_full(ticks)) {
        tick_writer_close_tick(ticks, 0, TICK_NS);
        tick_writer_keyframe(ticks);
    }
    return true;
}

static size_t trim(const char *text, size_t length)
{
    while (length && strchr(BLANKS, text[length - 1]))
        length--;
    return length;
}

/* Files that were joined may each have brought a byte-order mark. */
static bool take_line(struct folded_reader *reader, struct error *error)
{
    int64_t weight = 0;

    reader->line.count = trim(reader->line.items, reader->line.count);
    vec_push(&reader->line, '\0');
    reader->line.count = 0;

    char *text = reader->line.items;

    text += strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) ? 0 : strlen(UTF8_MARK);

    char *number = text + strlen(text);

    while (number > text && !strchr(BLANKS, number[-1]))
        number--;
    if (!*text || (*text == '#' && (!text[1] || strchr(BLANKS, text[1]))))
        return true;
    if (!parse_weight(reader, number, &weight, error))
        return false;
    if (number == text)
        return fail(reader, "has no stack before its number", error);
    text[trim(text, (size_t)(number - text))] = '\0';
    return add_stack(reader, text + strspn(text, BLANKS), weight, error);
}

static bool take_text(struct folded_reader *reader, const char *text, size_t length,
                      struct error *error)
{
    for (size_t i = 0; i < length; i++) {
        bool is_end = text[i] == '\r' || (text[i] == '\n' && !reader->follows_return);

        reader->follows_return = text[i] == '\r';
        if (!text[i])
            return fail(reader, "has a zero byte", error);
        if (reader->line.count > FOLDED_MAX_LINE_BYTES)
            return fail(reader, "is over the limit of 1 MiB", error);
        if (is_end && !take_line(reader, error))
            return false;
        reader->line_number += is_end;
        if (!is_end && text[i] != '\n')
            vec_push(&reader->line, text[i]);
    }
    return true;
}

/* A character that is cut at the end stays for the next call. */
static bool decode(struct folded_reader *reader, bool is_at_end, struct error *error)
{
    char *next = (char *)reader->raw.items;
    size_t left = reader->raw.count;
    int cause = E2BIG;

    while (left && cause == E2BIG) {
        char text[4096];
        char *end = text;
        size_t room = sizeof text;

        cause = iconv(reader->decoder, &next, &left, &end, &room) == (size_t)-1 ? errno : 0;
        if (!take_text(reader, text, (size_t)(end - text), error))
            return false;
    }
    memmove(reader->raw.items, next, left);
    reader->raw.count = left;
    return !left || (cause == EINVAL && !is_at_end) || fail(reader, "isn't valid UTF-16", error);
}

static bool choose_encoding(struct folded_reader *reader, struct error *error)
{
    reader->knows_encoding = true;
    if (reader->raw.count < 2 || (memcmp(reader->raw.items, "\xff\xfe", 2) != 0 &&
                                  memcmp(reader->raw.items, "\xfe\xff", 2) != 0))
        return true;
    reader->decoder = iconv_open("UTF-8", "UTF-16");
    reader->is_wide = (intptr_t)reader->decoder != -1;
    return reader->is_wide || fail(reader, "is in UTF-16, which this system can't convert", error);
}

bool folded_reader_take(struct folded_reader *reader, const uint8_t *bytes, size_t size_bytes,
                        struct error *error)
{
    vec_append(&reader->raw, bytes, size_bytes);
    if (!reader->knows_encoding && size_bytes && reader->raw.count < 2)
        return true;
    if ((!reader->knows_encoding && !choose_encoding(reader, error)) ||
        !(reader->is_wide ? decode(reader, !size_bytes, error)
                          : take_text(reader, (char *)reader->raw.items, reader->raw.count, error)))
        return false;
    reader->raw.count = reader->is_wide ? reader->raw.count : 0;
    if (size_bytes)
        return true;
    if (!take_line(reader, error))
        return false;
    tick_writer_close_tick(&reader->ticks, 0, TICK_NS);
    tick_writer_end(&reader->ticks);
    return reader->stack_count || error_set(error, "it has no stacks");
}

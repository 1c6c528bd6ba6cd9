#include "store/import/line_reader.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"

#define UTF8_MARK "\xef\xbb\xbf"

void line_reader_free(struct line_reader *reader)
{
    if (reader->is_wide)
        iconv_close(reader->decoder);
    vec_free(&reader->raw);
    vec_free(&reader->line);
}

static bool fail(const struct line_reader *reader, const char *cause, struct error *error)
{
    return error_set(error, "line %" PRIu64 " %s", reader->ended_count + 1, cause);
}

/* Files that were joined may each have brought a byte-order mark. */
static bool end_line(struct line_reader *reader, struct error *error)
{
    vec_push(&reader->line, '\0');
    reader->line.count = 0;

    char *text = reader->line.items;

    return reader->take_line(
        reader->context, text + (text_starts_with(text, UTF8_MARK) ? strlen(UTF8_MARK) : 0), error);
}

static bool take_text(struct line_reader *reader, const char *text, size_t length,
                      struct error *error)
{
    for (size_t i = 0; i < length; i++) {
        bool is_end = text[i] == '\r' || (text[i] == '\n' && !reader->follows_return);

        reader->follows_return = text[i] == '\r';
        if (!text[i])
            return fail(reader, "has a zero byte", error);
        if (reader->line.count > LINE_MAX_BYTES)
            return fail(reader, "is over the limit of 1 MiB", error);
        if (is_end && !end_line(reader, error))
            return false;
        reader->ended_count += is_end;
        if (!is_end && text[i] != '\n')
            vec_push(&reader->line, text[i]);
    }
    return true;
}

/* A character that is cut at the end stays for the next call. */
static bool decode(struct line_reader *reader, bool is_at_end, struct error *error)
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

static bool choose_encoding(struct line_reader *reader, struct error *error)
{
    reader->knows_encoding = true;
    if (reader->raw.count < 2 || (memcmp(reader->raw.items, "\xff\xfe", 2) != 0 &&
                                  memcmp(reader->raw.items, "\xfe\xff", 2) != 0))
        return true;
    reader->decoder = iconv_open("UTF-8", "UTF-16");
    reader->is_wide = (intptr_t)reader->decoder != -1;
    return reader->is_wide || fail(reader, "is in UTF-16, which this system can't convert", error);
}

bool line_reader_take(struct line_reader *reader, const uint8_t *bytes, size_t size_bytes,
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
    return size_bytes || end_line(reader, error);
}

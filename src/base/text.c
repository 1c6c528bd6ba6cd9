#include "base/text.h"

#include <langinfo.h>
#include <strings.h>
#include <wchar.h>

#include "base/vec.h"

/* Returns the length of the UTF-8 sequence at `text`, or 0 if it isn't valid. */
static size_t decode_utf8(const unsigned char *text, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;

    *code = text[0];
    if (text[0] < 0x80)
        return 1;
    if (text[0] < 0xc0 || text[0] > 0xf4)
        return 0;
    *code &= 0xffU >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (text[i] & 0x3f);
    }
    bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;

    return *code >= smallest[length] && *code <= 0x10ffff && !is_surrogate ? length : 0;
}

/* Controls, line separators, and the marks that reorder the text around them. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x61c || code == 0x200e ||
           code == 0x200f || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* Returns the character's width, or -1 if it must be escaped. */
static int kept_width(uint32_t code, enum text_mode mode)
{
    if (mode != TEXT_UTF8 && is_control(code))
        return -1;
    if (mode != TEXT_TERMINAL || code < 0x80)
        return 1;
    return text_locale_is_utf8() ? wcwidth((wchar_t)code) : -1;
}

struct glyph text_next_glyph(const char **text, enum text_mode mode)
{
    const unsigned char *bytes = (const unsigned char *)*text;
    uint32_t code;
    size_t length = decode_utf8(bytes, &code);
    struct glyph glyph = {.width = length ? kept_width(code, mode) : -1};

    if (glyph.width >= 0)
        memcpy(glyph.bytes, bytes, length);
    else if (length <= 1)
        glyph.width = snprintf(glyph.bytes, sizeof glyph.bytes, "\\x%02x", bytes[0]);
    else
        glyph.width =
            snprintf(glyph.bytes, sizeof glyph.bytes, code > 0xffff ? "\\U%08x" : "\\u%04x", code);
    *text += length ? length : 1;
    return glyph;
}

static size_t plain_prefix_length(const char *text)
{
    size_t length = 0;

    while (text[length] >= ' ' && text[length] <= '~')
        length++;
    return length;
}

char *text_escape(const char *text, enum text_mode mode)
{
    VEC(char) escaped = {0};

    while (*text) {
        size_t plain = plain_prefix_length(text);

        vec_append(&escaped, text, plain);
        text += plain;
        if (*text) {
            struct glyph glyph = text_next_glyph(&text, mode);

            vec_append(&escaped, glyph.bytes, strlen(glyph.bytes));
        }
    }
    vec_push(&escaped, '\0');
    return escaped.items;
}

void text_write(FILE *out, const char *text)
{
    AUTO_FREE char *escaped = text_escape(text, TEXT_TERMINAL);

    fputs(escaped, out);
}

size_t text_width(const char *text)
{
    size_t width = plain_prefix_length(text);

    for (text += width; *text;)
        width += (size_t)text_next_glyph(&text, TEXT_TERMINAL).width;
    return width;
}

bool text_locale_is_utf8(void)
{
    return !strcmp(nl_langinfo(CODESET), "UTF-8");
}

const char *text_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash && slash[1] ? slash + 1 : path;
}

char *text_join_path(const char *folder, const char *path)
{
    return *folder && *path != '/' ? memory_format("%s/%s", folder, path) : memory_copy_text(path);
}

bool text_starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    size_t suffix_length = strlen(suffix);

    return length >= suffix_length && !strcmp(text + length - suffix_length, suffix);
}

bool text_has_extension(const char *path, const char *extension)
{
    size_t length = strlen(path);

    return length >= strlen(extension) && !strcasecmp(path + length - strlen(extension), extension);
}

/* Not tolower, which in a Turkish locale has no i for an I. */
static struct word make_word(const char *text, size_t length)
{
    struct word word = {{0}};

    for (size_t i = 0; length < sizeof word.text && i < length; i++)
        word.text[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
    return word;
}

struct word text_word(const char *text)
{
    text += strspn(text, TEXT_BLANKS);

    size_t length = strlen(text);

    while (length && strchr(TEXT_BLANKS, text[length - 1]))
        length--;
    return make_word(text, length);
}

bool text_next_item(const char **list, struct word *item)
{
    const char *start = *list + strspn(*list, "," TEXT_BLANKS);
    size_t length = strcspn(start, "," TEXT_BLANKS);

    *item = make_word(start, length);
    *list = start + length;
    return length != 0;
}

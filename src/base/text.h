/* Text from a target or a file, made safe to show. Such text is arbitrary bytes. What a terminal
 * would obey, or could not show, becomes a visible escape: \x1b for a byte, \u202e for a
 * character. Widths follow the locale's LC_CTYPE. */
#ifndef DPROF_BASE_TEXT_H
#define DPROF_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#define TEXT_BLANKS " \t\r\n"

enum text_mode {
    TEXT_TERMINAL, /* keeps what the locale can print */
    TEXT_FILE,     /* keeps printable UTF-8, whatever the locale */
    TEXT_UTF8,     /* keeps all valid UTF-8, for formats that escape controls themselves */
};

/* One character, as it is shown. */
struct glyph {
    char bytes[12]; /* terminated */
    int width;      /* in terminal columns */
};

/* Reads one character from a string that is not empty, and advances past it. */
struct glyph text_next_glyph(const char **text, enum text_mode mode);
/* The caller frees the result. */
char *text_escape(const char *text, enum text_mode mode);
/* Writes it, escaped for a terminal. */
void text_write(FILE *out, const char *text);
/* The columns that the escaped text takes on a terminal. */
size_t text_width(const char *text);
bool text_locale_is_utf8(void);
/* What follows the last slash. */
const char *text_base_name(const char *path);
/* A path as it is seen from a folder, which may be "". The caller frees the result. */
char *text_join_path(const char *folder, const char *path);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* As text_ends_with, in any case. */
bool text_has_extension(const char *path, const char *extension);

/* A word as it was typed, in lower case and without blanks around it. One that is too long to be
 * any of dprof's is empty. */
struct word {
    char text[32];
};

struct word text_word(const char *text);
/* Takes the next item of a list, which commas and blanks separate. Returns false at the end. */
bool text_next_item(const char **list, struct word *item);

#endif

/* Splits a stream of text into lines. It takes any line ends, and UTF-8 or UTF-16 with a byte-order
 * mark. */
#ifndef DPROF_STORE_IMPORT_LINE_READER_H
#define DPROF_STORE_IMPORT_LINE_READER_H

#include <iconv.h>

#include "base/error.h"
#include "base/vec.h"

enum {
    LINE_MAX_BYTES = 1 << 20,
};

/* One that is zeroed but for the first two members is ready. */
struct line_reader {
    /* Gets each line as UTF-8, without its end, and may change it. */
    bool (*take_line)(void *context, char *text, struct error *error);
    void *context;

    uint64_t ended_count; /* of lines before the present one */
    byte_vec raw;         /* that are still to be decoded */
    bool knows_encoding;
    bool is_wide; /* UTF-16 */
    iconv_t decoder;
    VEC(char) line;
    bool follows_return;
};

void line_reader_free(struct line_reader *reader);
/* Takes the next bytes, or none at the end. An error names the line. */
bool line_reader_take(struct line_reader *reader, const uint8_t *bytes, size_t size_bytes,
                      struct error *error);

#endif

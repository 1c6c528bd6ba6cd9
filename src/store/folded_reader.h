/* Turns folded stacks, as other tools write them, into the records of one tick. It takes any line
 * ends, UTF-8 or UTF-16 with a byte-order mark, blank lines, comments, and tabs before the weight.
 */
#ifndef DPROF_STORE_FOLDED_READER_H
#define DPROF_STORE_FOLDED_READER_H

#include <iconv.h>

#include "base/error.h"
#include "store/tick_writer.h"

enum {
    FOLDED_MAX_LINE_BYTES = 1 << 20,
};

struct folded_reader {
    struct tick_writer ticks; /* the user takes the records from there */
    enum metric_id metric;
    byte_vec raw; /* that are still to be decoded */
    bool knows_encoding;
    bool is_wide; /* UTF-16 */
    iconv_t decoder;
    VEC(char) line;
    bool follows_return;
    uint64_t line_number;
    uint64_t stack_count;
    int64_t bulk; /* the weights so far, without their signs */
};

/* The weights count as that metric. */
void folded_reader_init(struct folded_reader *reader, enum metric_id metric, const char *name);
void folded_reader_free(struct folded_reader *reader);
/* Takes the next bytes, or none at the end. An error names the line. */
bool folded_reader_take(struct folded_reader *reader, const uint8_t *bytes, size_t size_bytes,
                        struct error *error);

#endif

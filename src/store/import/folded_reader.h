/* Reads folded stacks, as other tools write them: each with one weight, or with an old and a new
 * one, as difffolded.pl has them. A name can end in a number too, so a line alone doesn't say which
 * it is, and the first lines are held back until they do. */
#ifndef DPROF_STORE_IMPORT_FOLDED_READER_H
#define DPROF_STORE_IMPORT_FOLDED_READER_H

#include "store/import/folded_weights.h"
#include "store/import/line_reader.h"

enum folded_layout {
    FOLDED_UNDECIDED,
    FOLDED_SINGLE,
    FOLDED_PAIRED,
};

struct folded_line {
    char *text; /* without the last number */
    uint64_t number;
    long double weight;
    /* If it can be read as having two weights: */
    size_t paired_length; /* of its stack, and otherwise 0 */
    long double old_weight;
};

struct folded_reader {
    struct line_reader lines;
    struct folded_weights weights;
    struct folded_weights old_weights;
    enum folded_layout layout;
    VEC(struct folded_line) held;
    size_t held_bytes;
    uint64_t stack_count;
};

/* The weights count as that metric. `old_profile` gets the first of two. The reader must stay at
 * its address. */
void folded_reader_init(struct folded_reader *reader, struct profile *profile,
                        struct profile *old_profile, enum metric_id metric, const char *name);
void folded_reader_free(struct folded_reader *reader);
/* Takes the next bytes, or none at the end. An error names the line. */
bool folded_reader_take(struct folded_reader *reader, const uint8_t *bytes, size_t size_bytes,
                        struct error *error);

#endif

/* The encoding of records: LEB128 numbers, counted strings, and a type and length around each
 * record. docs/reference/format.md is the specification. */
#ifndef DPROF_STORE_SNAPSHOT_WIRE_H
#define DPROF_STORE_SNAPSHOT_WIRE_H

#include "abi/byte_cursor.h"
#include "base/vec.h"

enum record_type {
    RECORD_KEYFRAME = 1,
    RECORD_PROPERTY = 2,
    RECORD_NOTICE = 3,
    RECORD_SYMBOLS = 4,
    RECORD_THREAD_NAMES = 5,
    RECORD_CELLS = 6,
    RECORD_TICK = 7,
    RECORD_END = 8,
    RECORD_THREAD_FACTS = 9,
    RECORD_CARRIED = 10,
    RECORD_DEFINITIONS = 16, /* plus the table's id */
};

/* What a reader accepts. Writers stay well below each of these. */
enum {
    WIRE_MAX_RECORD_BYTES = 1 << 20,
    WIRE_MAX_EPOCH_BYTES = 96 << 20, /* of definitions, as a catalog holds them */
    WIRE_MAX_TICK_CELLS = 1 << 21,
};

#define WIRE_MAX_TIME_NS (UINT64_C(1) << 57)

void wire_put_number(byte_vec *out, uint64_t number);
void wire_put_signed(byte_vec *out, int64_t number);
void wire_put_text(byte_vec *out, const char *text);
/* Appends `body` as a record, and empties it. */
void wire_put_record(byte_vec *out, unsigned type, byte_vec *body);

/* The counterpart of wire_put_signed. The byte cursor reads all else. */
int64_t wire_get_signed(struct byte_cursor *wire);

#endif

/* dprof's end of a pool. It trusts nothing there: whatever a target writes, each call ends soon and
 * touches only the pool. One thread reads a pool. */
#ifndef DPROF_STORE_POOL_READER_H
#define DPROF_STORE_POOL_READER_H

#include "abi/hook_record.h"
#include "base/vec.h"

struct pool_reader {
    struct pool pool;
    u32_vec open_slots; /* a bit for each that has a cursor */
    /* In words of the chunks' bitmap: */
    uint32_t resident_words;
    uint32_t used_words; /* since the last trimming */
};

struct pool_cursor {
    struct pool_reader *reader;
    struct pool_slot *slot;
    struct pool_chunk *chunk;
    uint32_t offset;
    uint32_t limit; /* the chunk's use, as last read */
    bool has_asked;
    bool has_read; /* since the last attempt to reclaim */
    /* How far peeking has got: */
    uint32_t lead; /* in records */
    uint32_t peek_offset;
    const struct pool_chunk *peek_chunk;
};

struct pool_record {
    struct hook_record fields;
    const uint8_t *payload; /* in the pool, where it may change; valid until the next read */
    size_t payload_bytes;
};

/* The memory is the caller's, as for pool_view. */
void pool_reader_init(struct pool_reader *reader, void *memory, size_t size_bytes);
/* Puts the hooks of every process to sleep. */
void pool_reader_stop(struct pool_reader *reader);
/* Stops them too, and empties the chunks, which a target that runs on keeps mapped. */
void pool_reader_free(struct pool_reader *reader);
/* Shows waiting threads that dprof is alive. */
void pool_reader_beat(struct pool_reader *reader);
/* Opens the next new slot from `*index` on, and copies its owner. Returns false if there is none.
 */
bool pool_reader_open(struct pool_reader *reader, uint32_t *index, struct pool_cursor *cursor,
                      struct pool_owner *owner);
/* Frees a chunk that held counters. */
void pool_reader_give_back(struct pool_reader *reader, uint32_t index);
/* Gives the kernel back the pages of chunks that haven't been needed since the last call. */
void pool_reader_trim(struct pool_reader *reader);

/* Returns false if the thread has written nothing more. */
bool pool_cursor_read(struct pool_cursor *cursor, struct pool_record *record);
/* As that, for the next record that has been neither read nor peeked at. It is still to be read. */
bool pool_cursor_peek(struct pool_cursor *cursor, struct pool_record *record);
/* Takes an idle thread's chunk in two calls, which must be a millisecond or more apart. No record
 * may be in use. Returns whether it has. */
bool pool_cursor_reclaim(struct pool_cursor *cursor);
/* Frees the slot of a thread that has ended, once all its records are read. */
void pool_cursor_close(struct pool_cursor *cursor);

#endif

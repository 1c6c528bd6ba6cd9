#include "store/pool_reader.h"

#include <sys/mman.h>

enum {
    MAX_EMPTY_CHUNKS = 4, /* in a row; a writer leaves at most one */
    LOW_WATER_WORDS = 2,
};

void pool_reader_init(struct pool_reader *reader, void *memory, size_t size_bytes)
{
    *reader = (struct pool_reader){.pool = pool_view(memory, size_bytes)};
    vec_resize(&reader->open_slots, reader->pool.slot_count / POOL_WORD_BITS);
}

void pool_reader_stop(struct pool_reader *reader)
{
    __atomic_store_n(&reader->pool.header->reader_tid, POOL_STOPPED, __ATOMIC_SEQ_CST);
}

void pool_reader_free(struct pool_reader *reader)
{
    pool_reader_stop(reader);
    madvise(reader->pool.chunks, reader->pool.chunk_count * sizeof *reader->pool.chunks,
            MADV_REMOVE);
    vec_free(&reader->open_slots);
}

void pool_reader_beat(struct pool_reader *reader)
{
    SHARED_ADD(reader->pool.header->heartbeat, 1);
    SHARED_STORE(reader->pool.header->offer_count, 0);
}

bool pool_reader_open(struct pool_reader *reader, uint32_t *index, struct pool_cursor *cursor,
                      struct pool_owner *owner)
{
    while (*index < reader->pool.slot_count) {
        uint32_t word = *index / POOL_WORD_BITS;
        uint32_t bit = *index % POOL_WORD_BITS;
        uint32_t new_slots =
            (SHARED_LOAD(reader->pool.taken_slots[word]) & ~reader->open_slots.items[word]) >> bit;
        struct pool_slot *slot = &reader->pool.slots[*index];

        *index += new_slots ? 1 : POOL_WORD_BITS - bit;
        if ((new_slots & 1) && SHARED_ACQUIRE(slot->ticket)) {
            reader->open_slots.items[word] |= UINT32_C(1) << bit;
            *cursor = (struct pool_cursor){.reader = reader, .slot = slot};
            *owner = slot->owner;
            owner->name[sizeof owner->name - 1] = '\0';
            return true;
        }
    }
    return false;
}

void pool_reader_trim(struct pool_reader *reader)
{
    const struct pool *pool = &reader->pool;
    uint32_t kept_words = MAX(reader->used_words, LOW_WATER_WORDS);
    uint32_t resident_words = MIN(kept_words, reader->resident_words);

    for (uint32_t word = kept_words; word < reader->resident_words; word++) {
        uint32_t none = 0;

        if (!__atomic_compare_exchange_n(&pool->taken_chunks[word], &none, UINT32_MAX, false,
                                         __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            resident_words = word + 1;
            continue;
        }
        madvise(pool->chunks + (size_t)word * POOL_WORD_BITS, POOL_WORD_BITS * sizeof *pool->chunks,
                MADV_REMOVE);
        SHARED_RELEASE(pool->taken_chunks[word], 0);
    }
    reader->resident_words = resident_words;
    reader->used_words = 0;
}

static void note_use(struct pool_reader *reader, uint32_t index)
{
    reader->used_words = MAX(reader->used_words, index / POOL_WORD_BITS + 1);
    reader->resident_words = MAX(reader->resident_words, reader->used_words);
}

void pool_reader_give_back(struct pool_reader *reader, uint32_t index)
{
    note_use(reader, index);
    pool_give_back(reader->pool.taken_chunks, index);
}

/* `number` is 1 + a chunk's index, or anything else for none. */
static struct pool_chunk *chunk_of(const struct pool *pool, uint32_t number)
{
    return number && number <= pool->chunk_count ? &pool->chunks[number - 1] : NULL;
}

static void move_to(struct pool_cursor *cursor, uint32_t number)
{
    struct pool_reader *reader = cursor->reader;
    const struct pool *pool = &reader->pool;

    if (cursor->chunk)
        pool_reader_give_back(reader, (uint32_t)(cursor->chunk - pool->chunks));
    cursor->chunk = chunk_of(pool, number);
    cursor->offset = cursor->limit = 0;
    if (cursor->chunk)
        note_use(reader, number - 1);
}

/* The link is read first: once it is there, the chunk's use is final. */
static bool find_more(struct pool_cursor *cursor)
{
    if (!cursor->chunk && SHARED_LOAD(cursor->slot->first_chunk))
        move_to(cursor, __atomic_exchange_n(&cursor->slot->first_chunk, 0, __ATOMIC_ACQUIRE));
    for (unsigned i = 0; cursor->chunk && i < MAX_EMPTY_CHUNKS; i++) {
        uint32_t next = SHARED_ACQUIRE(cursor->chunk->next);
        uint32_t used_bytes = SHARED_ACQUIRE(cursor->chunk->used_bytes);

        cursor->limit = MIN(used_bytes, POOL_CHUNK_DATA_BYTES);
        if (cursor->offset + sizeof(struct hook_record) <= cursor->limit)
            return true;
        if (!next)
            break;
        move_to(cursor, next);
    }
    return false;
}

/* At least a record's fields must lie before the limit. Returns its size. */
static inline uint32_t copy_record(const struct pool_chunk *chunk, uint32_t offset, uint32_t limit,
                                   struct pool_record *record)
{
    const uint8_t *start = chunk->data + offset;

    memcpy(&record->fields, start, sizeof record->fields);
    /* The checks below must see this copy, and not a second reading. */
    __asm__ volatile("" : "+m"(record->fields));

    uint32_t size_bytes = MAX(record->fields.size_bytes, (uint32_t)sizeof record->fields);

    size_bytes = MIN(size_bytes, limit - offset);
    record->payload = start + sizeof record->fields;
    record->payload_bytes = size_bytes - sizeof record->fields;
    return size_bytes;
}

bool pool_cursor_read(struct pool_cursor *cursor, struct pool_record *record)
{
    if (cursor->offset + sizeof record->fields > cursor->limit && !find_more(cursor))
        return false;
    cursor->offset += copy_record(cursor->chunk, cursor->offset, cursor->limit, record);
    cursor->has_read = true;
    cursor->lead -= cursor->lead > 0;
    return true;
}

bool pool_cursor_peek(struct pool_cursor *cursor, struct pool_record *record)
{
    const struct pool *pool = &cursor->reader->pool;

    if (!cursor->lead) {
        cursor->peek_chunk = cursor->chunk
                                 ? cursor->chunk
                                 : chunk_of(pool, SHARED_ACQUIRE(cursor->slot->first_chunk));
        cursor->peek_offset = cursor->offset;
    }
    /* Only chunks that are linked in a circle hold so many. */
    if (cursor->lead >= pool->chunk_count * (POOL_CHUNK_DATA_BYTES / sizeof record->fields))
        return false;
    for (unsigned i = 0; cursor->peek_chunk && i < MAX_EMPTY_CHUNKS; i++) {
        const struct pool_chunk *next = chunk_of(pool, SHARED_ACQUIRE(cursor->peek_chunk->next));
        uint32_t used_bytes = SHARED_ACQUIRE(cursor->peek_chunk->used_bytes);
        uint32_t limit = MIN(used_bytes, POOL_CHUNK_DATA_BYTES);

        if (cursor->peek_offset + sizeof record->fields <= limit) {
            cursor->peek_offset +=
                copy_record(cursor->peek_chunk, cursor->peek_offset, limit, record);
            cursor->lead++;
            return true;
        }
        if (!next)
            break;
        cursor->peek_chunk = next;
        cursor->peek_offset = 0;
    }
    return false;
}

static bool change_claim(struct pool_slot *slot, uint32_t from, uint32_t to)
{
    return __atomic_compare_exchange_n(&slot->claim, &from, to, false, __ATOMIC_ACQ_REL,
                                       __ATOMIC_RELAXED);
}

/* A thread that starts to write after the asking withdraws it. One that had started before is seen
 * to be writing, or has finished. */
bool pool_cursor_reclaim(struct pool_cursor *cursor)
{
    bool had_asked = cursor->has_asked;
    bool is_idle = !cursor->has_read && cursor->chunk;

    cursor->has_asked = cursor->has_read = false;
    if (!is_idle)
        return false;
    if (had_asked && !SHARED_ACQUIRE(cursor->slot->is_writing) && !find_more(cursor) &&
        change_claim(cursor->slot, CLAIM_ASKED, CLAIM_TAKEN)) {
        move_to(cursor, 0);
        return true;
    }
    change_claim(cursor->slot, CLAIM_HELD, CLAIM_ASKED);
    cursor->has_asked = true;
    return false;
}

void pool_cursor_close(struct pool_cursor *cursor)
{
    struct pool_reader *reader = cursor->reader;
    uint32_t index = (uint32_t)(cursor->slot - reader->pool.slots);

    move_to(cursor, 0);
    memset(cursor->slot, 0, sizeof *cursor->slot);
    reader->open_slots.items[index / POOL_WORD_BITS] &= ~(UINT32_C(1) << index % POOL_WORD_BITS);
    pool_give_back(reader->pool.taken_slots, index);
}

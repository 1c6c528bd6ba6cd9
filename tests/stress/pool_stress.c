/* Threads write numbered records to a starved pool, in bursts and with rests, while one reader
 * drains it, reclaims from them and frees their slots. CI runs it under ThreadSanitizer too. */
#include "../unit/unit.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "hooks/pool/buffer.h"
#include "hooks/pool/pool_mapping.h"
#include "store/pool_reader.h"

enum {
    WRITER_COUNT = 6,
    LIVES = 5, /* slots that each writer takes in turn */
    RECORDS_PER_LIFE = 6000,
    MAX_PAYLOAD_WORDS = 40,
    REST_US = 8000,
    PEEK_GAP = 200, /* in records */
};

struct writer {
    const struct pool *pool;
    uint32_t index;
    bool waits;
    pthread_t thread;
    uint64_t written;
    uint64_t dropped;
    uint64_t reclaimed; /* how often it found its chunk gone */
};

struct stream {
    struct pool_cursor cursor;
    uint64_t next_number;
    uint64_t next_peeked;
};

struct reader {
    struct pool_reader pool;
    VEC(struct stream) streams;
    uint64_t record_count;
    unsigned closed_count;
};

/* These pools are mapped whole. */
bool pool_mapping_reach(const struct pool *pool, uint32_t chunk_count)
{
    return chunk_count <= pool->chunk_count;
}

static void write_record(struct writer *writer, struct buffer *buffer, uint64_t number,
                         uint32_t word_count)
{
    uint32_t size_bytes = (uint32_t)(sizeof(struct hook_record) + word_count * sizeof number);
    bool had_chunk = buffer->chunk != NULL;

    buffer_begin(buffer);
    writer->reclaimed += had_chunk && !buffer->chunk;

    struct hook_record *record = buffer_reserve(buffer, size_bytes, number % 4 == 0);

    if (record) {
        *record = (struct hook_record){
            .size_bytes = (uint16_t)size_bytes, .detail = word_count, .address = number};
        for (uint32_t i = 0; i < word_count; i++)
            ((pool_u64 *)(record + 1))[i] = hash_mix(number, i);
        buffer_commit(buffer, size_bytes);
    }
    buffer_end(buffer);
    writer->written += record != NULL;
    writer->dropped += record == NULL;
}

static void *run_writer(void *argument)
{
    struct writer *writer = argument;
    uint64_t seed = (uint64_t)writer->index << 32;
    struct buffer buffer;

    for (unsigned life = 0; life < LIVES; life++) {
        if (!buffer_open(&buffer, writer->pool, &(struct pool_owner){0}, writer->waits))
            abort();
        for (uint64_t i = 0, number = 0; i < RECORDS_PER_LIFE; i++) {
            uint64_t written = writer->written;

            write_record(writer, &buffer, number, random_below(&seed, MAX_PAYLOAD_WORDS));
            number += writer->written - written;
            if (!random_below(&seed, 1000))
                usleep(random_below(&seed, REST_US));
        }
        SHARED_RELEASE(buffer.slot->has_ended, 1);
    }
    return NULL;
}

/* It goes on from the last record that was read or peeked at, and may cross many chunks. */
static void peek(struct stream *stream, uint64_t max_count)
{
    struct pool_record record;

    stream->next_peeked = MAX(stream->next_peeked, stream->next_number);
    for (uint64_t i = 0; i < max_count && pool_cursor_peek(&stream->cursor, &record); i++)
        assert_int_equal(record.fields.address, stream->next_peeked++);
}

static void drain(struct reader *reader, struct stream *stream)
{
    struct pool_record record;
    uint64_t word;

    peek(stream, 1);
    for (; pool_cursor_read(&stream->cursor, &record); reader->record_count++) {
        assert_int_equal(record.fields.address, stream->next_number++);
        if (stream->next_number % PEEK_GAP == 0)
            peek(stream, hash_mix(0, stream->next_number) % PEEK_GAP * 2);
        assert_int_equal(record.payload_bytes, record.fields.detail * sizeof word);
        for (uint32_t i = 0; i < record.fields.detail; i++) {
            memcpy(&word, record.payload + i * sizeof word, sizeof word);
            assert_int_equal(word, hash_mix(record.fields.address, i));
        }
    }
}

static void run_round(struct reader *reader)
{
    struct stream new_stream = {0};
    struct pool_owner owner;

    pool_reader_beat(&reader->pool);
    for (uint32_t index = 0; pool_reader_open(&reader->pool, &index, &new_stream.cursor, &owner);)
        vec_push(&reader->streams, new_stream);
    for (size_t i = reader->streams.count; i--;) {
        struct stream *stream = &reader->streams.items[i];
        bool has_ended = SHARED_ACQUIRE(stream->cursor.slot->has_ended);

        drain(reader, stream);
        pool_cursor_reclaim(&stream->cursor);
        if (has_ended) {
            pool_cursor_close(&stream->cursor);
            *stream = reader->streams.items[--reader->streams.count];
            reader->closed_count++;
        }
    }
    pool_reader_trim(&reader->pool);
}

static void *map_pool(struct pool_reader *reader)
{
    void *memory =
        mmap(NULL, POOL_MIN_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    assert_ptr_not_equal(memory, MAP_FAILED);
    pool_reader_init(reader, memory, POOL_MIN_BYTES);
    return memory;
}

static void assert_empty(const struct pool *pool)
{
    for (uint32_t i = 0; i < pool->chunk_count / POOL_WORD_BITS; i++)
        assert_int_equal(pool->taken_chunks[i], 0);
    for (uint32_t i = 0; i < pool->slot_count / POOL_WORD_BITS; i++)
        assert_int_equal(pool->taken_slots[i], 0);
}

/* The reader starts only once the writers have filled their part of the pool. */
static struct writer stress(bool waits)
{
    struct reader reader = {0};
    void *memory = map_pool(&reader.pool);
    const struct pool *pool = &reader.pool.pool;
    struct writer writers[WRITER_COUNT];
    struct writer sum = {0};

    for (uint32_t i = 0; i < WRITER_COUNT; i++) {
        writers[i] = (struct writer){.pool = pool, .index = i, .waits = waits};
        assert_int_equal(pthread_create(&writers[i].thread, NULL, run_writer, &writers[i]), 0);
    }
    while (SHARED_LOAD(pool->taken_chunks[pool->chunk_count / POOL_WORD_BITS * 3 / 4 - 1]) !=
           UINT32_MAX)
        usleep(1000);
    for (usleep(REST_US); reader.closed_count < WRITER_COUNT * LIVES; usleep(1000))
        run_round(&reader);
    for (uint32_t i = 0; i < WRITER_COUNT; i++) {
        pthread_join(writers[i].thread, NULL);
        sum.written += writers[i].written;
        sum.dropped += writers[i].dropped;
        sum.reclaimed += writers[i].reclaimed;
    }
    print_message("%llu written, %llu dropped, %llu chunks reclaimed\n",
                  (unsigned long long)sum.written, (unsigned long long)sum.dropped,
                  (unsigned long long)sum.reclaimed);
    assert_int_equal(reader.record_count, sum.written);
    assert_empty(pool);
    vec_free(&reader.streams);
    pool_reader_free(&reader.pool);
    munmap(memory, POOL_MIN_BYTES);
    return sum;
}

TEST(writers_that_wait_lose_nothing)
{
    assert_int_equal(stress(true).written, WRITER_COUNT * LIVES * RECORDS_PER_LIFE);
}

TEST(what_is_not_dropped_arrives_whole_and_in_order)
{
    assert_true(stress(false).written > 0);
}

TEST(an_idle_threads_chunk_is_taken_unless_it_writes_again)
{
    struct reader reader = {0};
    void *memory = map_pool(&reader.pool);
    struct writer writer = {0};
    struct buffer buffer;

    assert_true(buffer_open(&buffer, &reader.pool.pool, &(struct pool_owner){0}, false));
    for (uint64_t number = 0; number < 6; number++) {
        write_record(&writer, &buffer, number, 1);
        for (uint64_t round = 0; round < (number % 2 ? 3 : 2); round++)
            run_round(&reader);
        assert_int_equal(reader.pool.pool.taken_chunks[0], number % 2 ? 0 : 1);
    }
    assert_int_equal(writer.reclaimed, 2);
    assert_int_equal(reader.record_count, 6);
    vec_free(&reader.streams);
    pool_reader_free(&reader.pool);
    munmap(memory, POOL_MIN_BYTES);
}

TEST(peeking_sees_each_waiting_record_once_and_ends_in_a_circle_of_chunks)
{
    struct reader reader = {0};
    void *memory = map_pool(&reader.pool);
    struct writer writer = {0};
    struct stream stream = {0};
    struct pool_record record;
    struct pool_owner owner;
    struct buffer buffer;

    assert_true(buffer_open(&buffer, &reader.pool.pool, &(struct pool_owner){0}, false));
    assert_true(pool_reader_open(&reader.pool, &(uint32_t){0}, &stream.cursor, &owner));
    for (uint64_t number = 0; number < PEEK_GAP; number++)
        write_record(&writer, &buffer, number, MAX_PAYLOAD_WORDS);
    peek(&stream, UINT64_MAX);
    assert_int_equal(stream.next_peeked, PEEK_GAP);
    drain(&reader, &stream);
    assert_int_equal(reader.record_count, PEEK_GAP);
    buffer.chunk->next = (uint32_t)(buffer.chunk - reader.pool.pool.chunks) + 1;
    for (size_t count = 0; pool_cursor_peek(&stream.cursor, &record); count++)
        assert_true(count < POOL_MIN_BYTES / sizeof record.fields);
    pool_reader_free(&reader.pool);
    munmap(memory, POOL_MIN_BYTES);
}

/* Only the first wait can take long, so even a slow machine ends well within the limit. */
TEST(a_writer_gives_up_on_a_silent_reader_once_and_keeps_room_for_releases)
{
    struct pool_reader reader;
    void *memory = map_pool(&reader);
    uint64_t start_ns = clock_now_ns();
    struct buffer buffer;

    assert_true(buffer_open(&buffer, &reader.pool, &(struct pool_owner){0}, true));
    while (buffer_reserve(&buffer, POOL_CHUNK_DATA_BYTES, false))
        buffer_commit(&buffer, POOL_CHUNK_DATA_BYTES);
    for (int i = 0; i < 100; i++)
        assert_null(buffer_reserve(&buffer, sizeof(struct hook_record), false));
    assert_true(clock_now_ns() - start_ns < 20 * NS_PER_S);
    assert_non_null(buffer_reserve(&buffer, sizeof(struct hook_record), true));
    assert_null(buffer_reserve(&buffer, sizeof(struct hook_record), false));
    pool_reader_free(&reader);
    munmap(memory, POOL_MIN_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writers_that_wait_lose_nothing),
        cmocka_unit_test(what_is_not_dropped_arrives_whole_and_in_order),
        cmocka_unit_test(an_idle_threads_chunk_is_taken_unless_it_writes_again),
        cmocka_unit_test(peeking_sees_each_waiting_record_once_and_ends_in_a_circle_of_chunks),
        cmocka_unit_test(a_writer_gives_up_on_a_silent_reader_once_and_keeps_room_for_releases),
    };

    return cmocka_run_group_tests_name("pool", tests, NULL, NULL) != 0;
}

/* The shared memory, as a hostile target might leave it. The input is the records of two threads,
 * and also fills their slots' counters and a chunk that the records can name. Whatever dprof makes
 * of it has to be a valid recording. */
#include "fuzz.h"

#include <unistd.h>

#include "abi/hook_record.h"
#include "collect/consumers.h"
#include "collect/feed/feed_reader.h"
#include "store/snapshot/tick_reader.h"

enum {
    THREAD_COUNT = 2,
    TICK_COUNT = 3,
};

static void fill_pool(struct pool pool, const uint8_t *data, size_t size_bytes)
{
    size_t part_bytes = MIN(size_bytes / THREAD_COUNT / 8 * 8, POOL_CHUNK_DATA_BYTES);

    memcpy(&pool.chunks[pool_take(pool.taken_chunks, pool.chunk_count) - 1], data,
           MIN(size_bytes, POOL_CHUNK_BYTES));
    for (uint32_t i = 0; i < THREAD_COUNT; i++) {
        struct pool_slot *slot = &pool.slots[pool_take(pool.taken_slots, pool.slot_count) - 1];
        uint32_t number = pool_take(pool.taken_chunks, pool.chunk_count);

        memcpy(slot, data,
               size_bytes % 4 == 1 ? MIN(size_bytes, offsetof(struct pool_slot, owner)) : 0);
        memcpy(pool.chunks[number - 1].data, data + i * part_bytes, part_bytes);
        pool.chunks[number - 1].used_bytes = (uint32_t)part_bytes;
        slot->first_chunk = number;
        slot->ticket = i + 1;
        slot->owner = (struct pool_owner){.process = 1,
                                          .pid = (uint32_t)getppid(),
                                          .tid = (uint32_t)getppid(),
                                          .flags = SLOT_SEES_HEAP};
    }
}

static void check_recording(const byte_vec *records)
{
    struct profile profile;
    struct tick_reader reader;
    struct error error;

    profile_init(&profile, PROFILE_DEFAULT_CAP_BYTES, TIME_RANGE_ALL);
    tick_reader_init(&reader, &profile);
    if (!tick_reader_apply(&reader, records->items, records->count, &error))
        abort();
    tick_reader_free(&reader);
    profile_free(&profile);
}

/* The fuzzer's parent plays the process, so that its threads live on. */
void fuzz_pool(const uint8_t *data, size_t size_bytes)
{
    struct hook_host host = {.setting = {.flags = COLLECTED_BY_HOOKS, .cycles_per_us = 1000},
                             .pool_fd = -1,
                             .socket_fd = -1,
                             .pool_bytes = POOL_MIN_BYTES,
                             .memory = aligned_alloc(POOL_CHUNK_BYTES, POOL_MIN_BYTES)};
    struct sampler sampler = {0};
    struct recorder recorder;
    struct error error;

    if (!host.memory || !recorder_init(&recorder, NULL, 0, &error))
        abort();
    map_put(&sampler.target.processes_by_pid, (uint64_t)getppid(),
            (uintptr_t) & (struct process){0});
    fill_pool(pool_view(memset(host.memory, 0, POOL_MIN_BYTES), POOL_MIN_BYTES), data, size_bytes);

    struct feed_reader *feed = feed_reader_create(&(struct feed_config){
        .host = &host, .recorder = &recorder, .sampler = &sampler, .consumers = all_consumers});

    for (uint64_t tick = 0; tick < TICK_COUNT; tick++) {
        feed_reader_drain(feed);
        if (tick == TICK_COUNT - 1)
            feed_reader_stop(feed);
        feed_reader_close_tick(feed, (tick + 1) * TICK_NS);
        recorder_close_tick(&recorder, tick * TICK_NS, (tick + 1) * TICK_NS);
    }
    check_recording(&recorder.ticks.out);
    feed_reader_destroy(feed);
    recorder_free(&recorder);
    module_table_free(&sampler.target.modules);
    map_free(&sampler.target.processes_by_pid);
    free(host.memory);
}

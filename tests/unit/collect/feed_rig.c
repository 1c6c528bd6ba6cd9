#include "feed_rig.h"

#include <stdatomic.h>
#include <sys/mman.h>

#include "../unit.h"

enum {
    POOL_BYTES = 64 << 20,
    CODE_BYTES = 0x1000,
};

#define ORIGIN_NS (1000 * NS_PER_S)

static _Atomic uint64_t stopped_clock_ns; /* 0 while there is no rig */

/* The linker's --wrap sends every call of clock_gettime here. */
int real_clock_gettime(clockid_t clock, struct timespec *time) __asm__("__real_clock_gettime");
int rig_clock_gettime(clockid_t clock, struct timespec *time) __asm__("__wrap_clock_gettime");

int rig_clock_gettime(clockid_t clock, struct timespec *time)
{
    uint64_t now_ns = stopped_clock_ns;

    if (clock != CLOCK_MONOTONIC || !now_ns)
        return real_clock_gettime(clock, time);
    *time = clock_to_timespec(now_ns);
    return 0;
}

void rig_advance_clock(uint64_t time_ns)
{
    stopped_clock_ns += time_ns;
}

struct feed_rig *rig_create(const struct consumer_ops *const *consumers)
{
    struct feed_rig *rig = memory_zeroed(1, sizeof *rig);
    struct error error;

    stopped_clock_ns = ORIGIN_NS + NS_PER_S;
    rig->host =
        (struct hook_host){.setting = {.flags = COLLECTED_BY_HOOKS, .cycles_per_us = NS_PER_US},
                           .pool_fd = -1,
                           .socket_fd = -1,
                           .pool_bytes = POOL_BYTES,
                           .memory = mmap(NULL, POOL_BYTES, PROT_READ | PROT_WRITE,
                                          MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    assert_ptr_not_equal(rig->host.memory, MAP_FAILED);
    assert_true(recorder_init(&rig->recorder, NULL, 0, &error));
    rig->pool = pool_view(rig->host.memory, POOL_BYTES);
    rig->recorder.start_ns = rig->origin_ns = ORIGIN_NS;
    rig->sampler.target.thread_slot_bytes[THREAD_SLOT_SINK] = sizeof(struct recorded_thread);
    rig->feed = feed_reader_create(&(struct feed_config){.host = &rig->host,
                                                         .recorder = &rig->recorder,
                                                         .sampler = &rig->sampler,
                                                         .consumers = consumers});
    profile_init(&rig->profile, PROFILE_DEFAULT_CAP_BYTES, TIME_RANGE_ALL);
    tick_reader_init(&rig->reader, &rig->profile);
    return rig;
}

void rig_destroy(struct feed_rig *rig)
{
    tick_reader_free(&rig->reader);
    profile_free(&rig->profile);
    feed_reader_destroy(rig->feed);
    recorder_free(&rig->recorder);
    lineage_free(&rig->sampler.lineage);
    target_free(&rig->sampler.target);
    munmap(rig->host.memory, POOL_BYTES);
    free(rig);
    stopped_clock_ns = 0;
}

uint64_t rig_at(const struct feed_rig *rig, uint64_t time_ms)
{
    return rig->origin_ns + time_ms * NS_PER_MS;
}

struct rig_thread *rig_start(struct feed_rig *rig, uint32_t program, pid_t pid, pid_t tid)
{
    struct rig_thread *thread = &rig->threads[rig->thread_count++];
    uint32_t number = pool_take(rig->pool.taken_slots, rig->pool.slot_count);
    bool is_first = true;

    assert_int_not_equal(number, 0);
    for (const struct rig_thread *other = rig->threads; other < thread; other++)
        is_first &= other->slot->owner.process != program;
    *thread = (struct rig_thread){.rig = rig, .slot = &rig->pool.slots[number - 1], .tid = tid};
    thread->slot->owner = (struct pool_owner){
        rig->origin_ns + program, program, (uint32_t)pid, (uint32_t)tid, SLOT_SEES_HEAP, "rig"};
    thread->slot->ticket = rig->thread_count;
    target_add_thread(&rig->sampler.target, pid, tid, rig->origin_ns);
    if (is_first)
        rig_put_with(
            thread,
            (struct hook_record){.type = HOOK_MODULE, .address = RIG_CODE, .amount = CODE_BYTES},
            &(struct hook_module){0}, sizeof(struct hook_module));
    return thread;
}

void rig_exit(struct rig_thread *thread)
{
    thread->slot->has_ended = true;
}

void rig_kill(struct rig_thread *thread)
{
    struct target *target = &thread->rig->sampler.target;

    target_remove_thread(target, target_thread(target, thread->tid));
}

uint32_t rig_take_chunk(struct feed_rig *rig)
{
    uint32_t number = pool_take(rig->pool.taken_chunks, rig->pool.chunk_count);

    assert_int_not_equal(number, 0);
    memset(&rig->pool.chunks[number - 1], 0, POOL_CHUNK_BYTES);
    return number - 1;
}

struct hook_record *rig_put_with(struct rig_thread *thread, struct hook_record record,
                                 const void *payload, size_t payload_bytes)
{
    record.size_bytes = (uint16_t)(sizeof record + roundup(payload_bytes, sizeof(uint64_t)));
    if (!thread->chunk || thread->chunk->used_bytes + record.size_bytes > POOL_CHUNK_DATA_BYTES) {
        uint32_t index = rig_take_chunk(thread->rig);

        *(thread->chunk ? &thread->chunk->next : &thread->slot->first_chunk) = index + 1;
        thread->chunk = &thread->rig->pool.chunks[index];
    }

    struct hook_record *place = (void *)(thread->chunk->data + thread->chunk->used_bytes);

    *place = record;
    if (payload)
        memcpy(place + 1, payload, payload_bytes);
    thread->chunk->used_bytes += record.size_bytes;
    return place;
}

void rig_put_stack(struct rig_thread *thread, uint64_t address)
{
    rig_put_with(thread, (struct hook_record){.type = HOOK_STACK, .kind = true}, &address,
                 sizeof address);
}

void rig_drain(struct feed_rig *rig)
{
    while (!feed_reader_drain(rig->feed))
        continue;
}

void rig_tick(struct feed_rig *rig)
{
    struct tick_writer *ticks = &rig->recorder.ticks;
    uint64_t start_ns = rig->tick_count++ * TICK_NS;
    struct error error;

    rig_drain(rig);
    rig->recorder.persistent.renewal_bytes = 0;
    feed_reader_close_tick(rig->feed, start_ns + TICK_NS);
    recorder_close_tick(&rig->recorder, start_ns, start_ns + TICK_NS);
    tick_writer_keyframe(ticks);
    assert_true(tick_reader_apply(&rig->reader, ticks->out.items, ticks->out.count, &error));
    ticks->out.count = 0;
}

static bool matches(const struct catalog *catalog, const struct series_def *series,
                    struct rig_filter filter)
{
    const struct frame_def *frame =
        catalog_frame(catalog, catalog_stack(catalog, series->stack)->frame);
    const char *module = catalog_string(catalog, catalog_module(catalog, frame->module)->path);
    const char *object = catalog_string(catalog, catalog_object(catalog, series->object)->name);

    return (!filter.thread ||
            catalog_thread(catalog, series->thread)->tid == (uint32_t)filter.thread->tid) &&
           (!filter.address || frame->offset == filter.address) &&
           (!filter.marker || !strcmp(module, filter.marker)) &&
           (!filter.object || !strcmp(object, filter.object));
}

int64_t rig_sum_of(const struct feed_rig *rig, enum metric_id metric, struct rig_filter filter)
{
    const struct catalog *catalog = &rig->profile.catalog;
    int64_t sum = 0;

    for (size_t i = 0; i < rig->profile.slices.count; i++) {
        const cell_vec *cells = &rig->profile.slices.items[i].cells;

        for (size_t j = 0; j < cells->count; j++) {
            const struct series_def *series = catalog_series(catalog, cells->items[j].series);

            if (series->metric == metric && matches(catalog, series, filter))
                sum += cells->items[j].value;
        }
    }
    return sum;
}

bool rig_has_notice(const struct feed_rig *rig, const char *part)
{
    for (size_t i = 0; i < rig->profile.session.notices.count; i++)
        if (strstr(rig->profile.session.notices.items[i], part))
            return true;
    return false;
}

/* Writes a snapshot with 100,000 functions and a million distinct stacks to standard output, and
 * then goes on in real time, as a live recording would. */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "store/snapshot/snapshot_writer.h"
#include "store/snapshot/tick_writer.h"

enum {
    FUNCTIONS = 100000,
    MODULES = 20,
    THREADS = 64,
    STACKS = 1000000,
    TRUNK_DEPTH = 8,
    BRANCH_DEPTH = 6,
    BRANCHES = 10, /* so that the digits of a stack's number choose its path */
    BULK_TICKS = 2000,
    LIVE_SAMPLES_PER_TICK = 500,
    SAMPLE_NS = 2000000,
};

static uint32_t add_function(struct tick_writer *ticks, uint32_t parent, uint64_t number)
{
    struct catalog *catalog = &ticks->catalog;
    struct location_def location = {.line = (uint32_t)(number % 997) + 1};
    size_t known_count = catalog_count(catalog, TABLE_FRAME);
    char text[96];

    snprintf(text, sizeof text, "/usr/lib/libpart%u.so", (unsigned)(number % MODULES));

    uint32_t frame = catalog_add_frame(
        catalog, catalog_add_module(catalog, text, "", MODULE_KIND_ELF, 1), number * 64);

    if (frame == known_count) {
        snprintf(text, sizeof text, "company::product::Component%u<int>::handle_%u(char const*)",
                 (unsigned)(number / 50), (unsigned)number);
        location.function = catalog_add_string(catalog, text);
        snprintf(text, sizeof text, "/src/component%u.cc", (unsigned)(number / 50));
        location.file = catalog_add_string(catalog, text);
        tick_writer_set_symbol(ticks, frame, RANK_LINES,
                               catalog_intern(catalog, TABLE_LOCATION, &location));
    }
    return catalog_add_stack(catalog, parent, frame);
}

/* Siblings get different functions, so no two numbers give one stack. */
static void add_sample(struct tick_writer *ticks, uint64_t number)
{
    struct thread_def thread = {.pid = 100, .tid = 100 + (uint32_t)(hash_mix(1, number) % THREADS)};
    struct series_def series = {METRIC_CPU, catalog_intern(&ticks->catalog, TABLE_THREAD, &thread),
                                0, 0};

    tick_writer_name_thread(ticks, series.thread, "worker");
    for (uint64_t depth = 0; depth < TRUNK_DEPTH; depth++)
        series.stack = add_function(ticks, series.stack, depth);
    for (uint64_t depth = 0, rest = STACKS / BRANCHES; depth < BRANCH_DEPTH;
         depth++, rest /= BRANCHES)
        series.stack = add_function(
            ticks, series.stack,
            (hash_mix(depth, number / rest / BRANCHES) % FUNCTIONS + number / rest % BRANCHES) %
                FUNCTIONS);
    tick_writer_add(ticks, series, 0, SAMPLE_NS);
    tick_writer_add(ticks, (struct series_def){.metric = METRIC_SAMPLES}, 0, 1);
}

int main(void)
{
    struct tick_writer ticks;
    struct snapshot_writer snapshot;
    struct error error;
    uint64_t random = 1;
    bool is_read = true;

    tick_writer_init(&ticks);
    snapshot_writer_init(&snapshot, STDOUT_FILENO);
    tick_writer_set_property(&ticks, "name", "large");
    for (uint64_t tick = 0; is_read; tick++) {
        for (uint64_t i = 0; tick < BULK_TICKS && i < STACKS / BULK_TICKS; i++)
            add_sample(&ticks, i * BULK_TICKS + tick);
        for (uint64_t i = 0; i < LIVE_SAMPLES_PER_TICK; i++) {
            random = hash_mix(random, i);
            add_sample(&ticks, random % STACKS >> (random >> 60));
        }
        tick_writer_close_tick(&ticks, tick * TICK_NS, (tick + 1) * TICK_NS);
        if (tick_writer_wants_keyframe(&ticks))
            tick_writer_keyframe(&ticks);
        is_read = snapshot_writer_append(&snapshot, ticks.out.items, ticks.out.count, &error) &&
                  (tick < BULK_TICKS || snapshot_writer_flush(&snapshot, &error));
        ticks.out.count = 0;
        if (tick >= BULK_TICKS)
            usleep(TICK_NS / NS_PER_US);
    }
    snapshot_writer_free(&snapshot);
    tick_writer_free(&ticks);
    return 0;
}

/* Turns definitions and cells into the records of ticks.
 *
 * The user adds definitions straight to `catalog`, and measurements through the functions here.
 * Closing a tick encodes whatever is new. A keyframe empties the catalog, so ids that the user
 * has kept are valid only while `epoch` stays the same. One thread uses a writer at a time. */
#ifndef DPROF_STORE_SNAPSHOT_TICK_WRITER_H
#define DPROF_STORE_SNAPSHOT_TICK_WRITER_H

#include "store/cells.h"
#include "store/metric.h"
#include "store/session.h"

struct tick_writer {
    struct catalog catalog;
    struct session session;
    cell_vec cells; /* of the open tick */
    byte_vec out;   /* finished records; the user takes them and resets the count */
    uint32_t epoch;
    size_t epoch_limit_bytes;

    byte_vec body;
    size_t written[TABLE_COUNT]; /* how many entries of each table are encoded */
    u32_vec changed_frames;
    u32_vec changed_threads;
    size_t normalize_at; /* the count of cells at which they are next merged */
    cell_vec levels;     /* the latest reading of each */
    cell_vec written_levels;
    uint64_t tick_count;
    uint64_t epoch_start_tick;
};

void tick_writer_init(struct tick_writer *writer);
void tick_writer_free(struct tick_writer *writer);

void tick_writer_set_property(struct tick_writer *writer, const char *key, const char *value);
void tick_writer_add_notice(struct tick_writer *writer, const char *notice);
void tick_writer_set_symbol(struct tick_writer *writer, uint32_t frame, enum symbol_rank rank,
                            uint32_t location);
void tick_writer_name_thread(struct tick_writer *writer, uint32_t thread, const char *name);
void tick_writer_describe_thread(struct tick_writer *writer, uint32_t thread,
                                 struct thread_facts facts);

/* Adds a cell of any kind but a level. */
void tick_writer_add(struct tick_writer *writer, struct series_def series, uint64_t detail,
                     int64_t value);
void tick_writer_add_to(struct tick_writer *writer, uint32_t series, uint64_t detail,
                        int64_t value);
/* A level holds until it is set again, and costs a cell only when it changes. */
void tick_writer_set_level(struct tick_writer *writer, struct series_def series, int64_t value);

/* Encodes new definitions and symbols, without a tick. */
void tick_writer_flush_definitions(struct tick_writer *writer);
/* Encodes the open tick. Times count from the start of the recording. */
void tick_writer_close_tick(struct tick_writer *writer, uint64_t start_ns, uint64_t end_ns);
/* Encodes the open cells as what was held before the first tick. */
void tick_writer_close_carried(struct tick_writer *writer);
/* Marks the recording as complete. */
void tick_writer_end(struct tick_writer *writer);

/* Whether the epoch has grown or aged enough that a keyframe should follow the open tick. */
bool tick_writer_wants_keyframe(const struct tick_writer *writer);
/* Whether more definitions or cells would take the open tick near what a reader refuses. */
bool tick_writer_is_full(const struct tick_writer *writer);
/* Starts an epoch, between ticks. */
void tick_writer_keyframe(struct tick_writer *writer);

#endif

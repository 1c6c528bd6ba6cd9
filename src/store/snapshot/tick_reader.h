/* Applies records to a profile. Live ticks, files and pipes all arrive this way, and nothing in
 * them is trusted. One thread uses a reader and its profile. */
#ifndef DPROF_STORE_SNAPSHOT_TICK_READER_H
#define DPROF_STORE_SNAPSHOT_TICK_READER_H

#include "base/error.h"
#include "store/catalog_copy.h"
#include "store/profile.h"

struct tick_reader {
    struct profile *profile;
    struct catalog epoch; /* the definitions since the last keyframe, by their ids in the stream */
    struct catalog_copy copy; /* from `epoch` to the profile */
    uint32_t generation;      /* the profile's, for which `copy` holds */
    cell_vec cells;           /* of the open tick */
    uint64_t tick_start_ns;   /* of the last tick */
    uint64_t tick_end_ns;
    bool has_keyframe;

    /* If set, it sees each epoch's definitions before a keyframe drops them. */
    void (*on_epoch_end)(void *context, const struct catalog *epoch);
    void *context;
};

/* The reader must stay at its address. */
void tick_reader_init(struct tick_reader *reader, struct profile *profile);
void tick_reader_free(struct tick_reader *reader);

/* Applies whole records. After a failure the profile holds every tick before the bad record, and
 * the reader must not be given more. */
bool tick_reader_apply(struct tick_reader *reader, const uint8_t *records, size_t size_bytes,
                       struct error *error);

#endif

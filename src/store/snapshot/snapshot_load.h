/* Loads a snapshot into a profile, step by step. Damage after the first tick ends the load with a
 * notice; damage before it, or a file of another kind, is a failure. */
#ifndef DPROF_STORE_SNAPSHOT_SNAPSHOT_LOAD_H
#define DPROF_STORE_SNAPSHOT_SNAPSHOT_LOAD_H

#include "store/import/folded_reader.h"
#include "store/snapshot/snapshot_reader.h"
#include "store/snapshot/tick_reader.h"

enum load_status {
    LOAD_PROGRESS, /* one more block, still in `blocks.block`, was applied */
    LOAD_WAIT,     /* poll the descriptor */
    LOAD_DONE,
    LOAD_FAILED,
};

struct snapshot_load {
    struct snapshot_reader blocks;
    struct tick_reader ticks;
    /* If the user sets these three, folded stacks are read too, as that and under that name. */
    enum metric_id folded_metric;
    const char *name;
    struct profile *old_profile;  /* for the first of two weights */
    byte_vec head;                /* of an input that is no snapshot */
    struct folded_reader *folded; /* NULL unless that is what the input holds */
};

/* The load must stay at its address. It doesn't own the descriptor. */
void snapshot_load_init(struct snapshot_load *load, int fd, struct profile *profile);
void snapshot_load_free(struct snapshot_load *load);
/* The last two results are final. */
enum load_status snapshot_load_step(struct snapshot_load *load, struct error *error);
/* Whether the input is folded stacks with two weights each, and so a comparison. */
bool snapshot_load_is_paired(const struct snapshot_load *load);
/* Whether the profile can be shown before the end. A comparison can't. */
bool snapshot_load_can_be_shown(const struct snapshot_load *load);

#endif

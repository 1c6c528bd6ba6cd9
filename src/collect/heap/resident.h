/* Records how much memory the target's processes have resident. A zeroed one is ready. */
#ifndef DPROF_COLLECT_HEAP_RESIDENT_H
#define DPROF_COLLECT_HEAP_RESIDENT_H

#include "store/snapshot/tick_writer.h"
#include "target/target.h"

struct resident {
    size_t ticks_to_skip;
};

/* Is called every tick, and reads less often the more processes there are. */
void resident_record(struct resident *resident, const struct target *target,
                     struct tick_writer *ticks);

#endif

/* Gives frames in JIT code their ids and names, from each process's perf map.
 *
 * An address stands for different code in different processes, and at different times. Each of
 * those gets a frame of its own, through the variant of its module, so that naming one never
 * renames another. The recorder's thread uses it. A zeroed one is empty. */
#ifndef DPROF_COLLECT_RECORD_JIT_NAMES_H
#define DPROF_COLLECT_RECORD_JIT_NAMES_H

#include "store/snapshot/tick_writer.h"
#include "target/jit_file.h"

struct jit_names {
    VEC(struct jit_process *) processes;
    struct map processes_by_pid;
    size_t spent_work; /* on reading, since the last update */
    uint64_t next_sweep_ns;
};

void jit_names_free(struct jit_names *names);

static inline bool jit_names_covers(struct code_frame frame)
{
    return frame.module->pid != 0;
}

/* Catches up with the map of the thread's process. It is due once for each sample, before the
 * sample's first frame. The result lasts until the next call or update. */
struct jit_process *jit_names_prepare(struct jit_names *names, const struct thread *thread);
/* `sampled_ns` must be no later than the sample, on the monotonic clock. */
uint32_t jit_names_frame(struct jit_process *process, struct tick_writer *ticks,
                         struct code_frame frame, uint64_t sampled_ns);

/* Once a tick: reads on, names the frames that came before their lines, and gives notices. Returns
 * false if a part of a map is still to be read. */
bool jit_names_update(struct jit_names *names, struct tick_writer *ticks);

#endif

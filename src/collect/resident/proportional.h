/* Keeps the processes' proportional set sizes (PSS) up to date. Reading one takes as long as the
 * process is large, so that is done in rare rounds. In between, PSS follows anonymous memory, whose
 * new pages no other process has. A zeroed one is ready. */
#ifndef DPROF_COLLECT_RESIDENT_PROPORTIONAL_H
#define DPROF_COLLECT_RESIDENT_PROPORTIONAL_H

#include "collect/resident/credit.h"
#include "collect/resident/process.h"

struct proportional {
    struct credit credit;
    uint64_t last_serial; /* of the processes that the round has read */
    bool is_in_round;
    uint64_t round_ns;  /* when the last one ended */
    uint64_t round_key; /* a hash of the processes and their sizes then */
};

/* For each tick. The processes are in the order of their serials. */
void proportional_advance(struct proportional *proportional, const resident_process_vec *processes);
int64_t proportional_bytes(const struct resident_process *process);

#endif

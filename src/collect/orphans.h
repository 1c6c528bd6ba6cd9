/* The processes that outlive a launched command, such as the daemon that it has started: how long
 * they are followed, and what is said of them. */
#ifndef DPROF_COLLECT_ORPHANS_H
#define DPROF_COLLECT_ORPHANS_H

#include "collect/record/recorder.h"

/* A zeroed one is for a command that still runs. */
struct orphans {
    uint64_t since_ns; /* when the command was found to have ended */
    uint64_t busy_ns;  /* when they were last found busy */
    uint64_t cpu_ns;   /* their total then */
    bool has_told;
};

/* Called for each tick after the command's end. Returns whether they are worth a longer wait by a
 * script that expected the command's end to be dprof's too. */
bool orphans_watch(struct orphans *orphans, const struct target *target, struct recorder *recorder);
/* Names those that the recording leaves behind. */
void orphans_report(const struct target *target, struct recorder *recorder, bool has_given_up);

#endif

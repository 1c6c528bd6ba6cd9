/* While a process's first thread is stopped, stray signals go to the others. So those are traced
 * too, as its escorts. They run or wait on undisturbed, and one that gets a signal stops, so that
 * its call can be finished.
 *
 * Detaching takes a stop. The tracer's thread ends instead, which lets go of them all. */
#ifndef DPROF_SAMPLER_TRACER_ESCORTS_H
#define DPROF_SAMPLER_TRACER_ESCORTS_H

#include "sampler/tracer/seized.h"
#include "sampler/tracer/siblings.h"
#include "sampler/tracer/stray_signals.h"

struct escorts {
    struct seized *seized;
    struct siblings siblings;
    struct parents parents;
    pid_vec tids;
    uint64_t next_look_ns;
};

enum escorts_need {
    ESCORTS_ARE_NEEDLESS,
    ESCORTS_ARE_READY,
    ESCORTS_WOULD_NOT_DO, /* the thread is not to be stopped */
};

/* It stays at its address. */
void escorts_init(struct escorts *escorts, struct seized *seized, struct wait_starts *wait_starts);
/* For a thread that is about to be stopped. */
enum escorts_need escorts_gather(struct escorts *escorts, pid_t pid, pid_t tid);
/* Whether the first thread is in need of them. */
bool escorts_are_needed(const struct escorts *escorts, pid_t pid);
/* For one that has stopped, which is then a tracee like any other. */
void escorts_promote(const struct escorts *escorts, struct tracee *tracee);

/* Keeps up with those that have to stay, because some call is still being finished. */
void escorts_tend(struct escorts *escorts);
uint64_t escorts_due_ns(const struct escorts *escorts);
/* Whether there are some, and no other tracee, and none is about to stop. */
bool escorts_are_all_that_is_left(const struct escorts *escorts);
/* Waits until none is in an exec, which could cost it privileges if nobody saw its end. */
void escorts_await_execs(const struct escorts *escorts);
/* For when the thread that traced them has ended. */
void escorts_forget(const struct escorts *escorts);

#endif

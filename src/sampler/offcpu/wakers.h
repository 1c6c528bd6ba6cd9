/* Charges waits to the threads that end them, and finds what those were waiting for meanwhile. */
#ifndef DPROF_SAMPLER_OFFCPU_WAKERS_H
#define DPROF_SAMPLER_OFFCPU_WAKERS_H

#include "sampler/offcpu/state.h"

struct wake_up {
    struct sample stack; /* of the waker */
    struct thread *woken;
    uint64_t time_ns;
    uint64_t argument;  /* the first of the waker's system call */
    uint32_t period;    /* how many wake-ups it stands for */
    bool is_aimed;      /* so its period isn't that of the waker's other samples */
    bool is_by_network; /* the waker was delivering its own packets */
};

/* Whether only a wake-up by another thread can end the site's waits. */
bool wakers_are_certain(const struct wait_site *site);
void wakers_note(struct offcpu_state *state, const struct wake_up *wake_up);
/* A thread with records has got a CPU after a wait whose site is known. */
void wakers_end_timed_wait(struct offcpu_state *state, struct offcpu_thread *own, uint64_t time_ns);
/* A poll has found that the thread's wait is over, and that it has since had so many timeslices. */
void wakers_end_polled_wait(struct offcpu_state *state, struct offcpu_thread *own,
                            uint64_t unseen_ns, uint64_t timeslices);
/* Charges the thread with what it can no longer be charged with once it has ended. */
void wakers_forget(struct offcpu_state *state, const struct thread *thread);

#endif

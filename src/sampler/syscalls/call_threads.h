/* Pairs each thread's entries into system calls with its exits, gives each call a stack, and
 * delivers it. Only some hundred calls a second have stacks of their own. The others take that of
 * their wait, or the thread's latest for the same call. */
#ifndef DPROF_SAMPLER_SYSCALLS_CALL_THREADS_H
#define DPROF_SAMPLER_SYSCALLS_CALL_THREADS_H

#include "arch/system_call.h"
#include "sampler/blocked/wait_sites.h"
#include "sampler/core/state.h"
#include "sampler/syscalls/call_files.h"

struct call_threads {
    struct sampler *sampler;
    struct map by_tid; /* to its struct call_thread */
    struct wait_sites sites;
    struct call_files files;
    uint8_t kinds[2][SYSTEM_CALL_NUMBERS]; /* what each call does with descriptors, once known */
};

struct call_event {
    pid_t pid;
    pid_t tid;
    uint64_t time_ns;
    long number;
    uint64_t arguments[3]; /* of an entry */
    int64_t result;        /* of an exit */
};

/* Only such a thread's records count. With `is_new`, it is in no call of its own yet. */
void call_threads_add(struct call_threads *threads, struct thread *thread, bool is_new,
                      uint64_t time_ns);
bool call_threads_has(const struct call_threads *threads, pid_t tid);
void call_threads_remove(struct call_threads *threads, const struct thread *thread,
                         uint64_t time_ns);

void call_threads_enter(struct call_threads *threads, const struct call_event *event);
void call_threads_exit(struct call_threads *threads, const struct call_event *event);
void call_threads_set_stack(struct call_threads *threads, const struct call_event *event,
                            const struct sample *stack);
/* For an entry that is still unread. */
void call_threads_foresee(struct call_threads *threads, const struct call_event *event);
/* Records were lost, so no call in progress is known. */
void call_threads_forget_calls(struct call_threads *threads);

/* Delivers the time of the calls in progress. */
void call_threads_flush(struct call_threads *threads, uint64_t end_ns);
void call_threads_sweep(struct call_threads *threads);
/* Removes all threads. */
void call_threads_clear(struct call_threads *threads);

#endif

/* Starts dprof's own threads, and says why a thread or a process could not be started. */
#ifndef DPROF_BASE_OS_THREAD_H
#define DPROF_BASE_OS_THREAD_H

#include <pthread.h>

#include "base/error.h"

/* The thread gets a stack for signal handlers. On failure errno holds the cause, which unlike
 * pthread_create's tells too little memory from too many threads. */
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument);
/* Sets "can't start WHAT: ..." for that errno, with the limit behind it, and returns false. */
bool thread_explain_failure(const char *what, int cause, struct error *error);

/* A stack on which a handler can run once the thread's own has overflowed. */
struct signal_stack;

/* Both act on the calling thread. */
struct signal_stack *thread_add_signal_stack(void);
void thread_remove_signal_stack(struct signal_stack *stack);

#endif

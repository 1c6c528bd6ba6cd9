/* Runs a function that traces threads in a task of its own, whose end releases them.
 *
 * A stop makes epoll_wait and the like fail, until the tracer mends their result. So the task is a
 * process that shares dprof's memory. It dies with dprof, but never between those two steps. */
#ifndef DPROF_SAMPLER_TRACER_TASK_H
#define DPROF_SAMPLER_TRACER_TASK_H

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Returns when the function has. With `is_thread` the task is a mere thread, which is all that Yama
 * may allow on dprof's own descendants. Returns 0 or an errno. */
int tracer_task_run(void (*run)(void *context), void *context, bool is_thread);

/* The rest is for the task. While it is shielded, it must do nothing that could block for good. */
void tracer_task_shield(bool is_shielded);
/* Waits for a traced thread to stop, and returns the status that waitid gives for that. It returns
 * 0 at the deadline, and -1 if the thread has ended. */
int tracer_task_await(pid_t tid, uint64_t deadline_ns);

#endif

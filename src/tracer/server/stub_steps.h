/* The tracer's part while a thread runs the stub of abi/stub_call.h. Only one thread does at a
 * time. The stub's stack is written only while the thread is stopped in the stub. */
#ifndef DPROF_TRACER_SERVER_STUB_STEPS_H
#define DPROF_TRACER_SERVER_STUB_STEPS_H

#include "arch/stub_entry.h"
#include "tracer/server/protocol.h"

struct stub_steps {
    struct hook_library libraries[2];
    int memory_fd; /* of the process, as it was when the thread was stopped; or -1 */
    struct tracer_request request;
    struct stub_visit visit;
    struct stub_result result;
};

enum stub_progress {
    STUB_GOES_ON,
    STUB_IS_OVER,   /* the thread needs only its registers back */
    STUB_IS_ASTRAY, /* the thread is elsewhere, and the stub has to end by itself */
};

void stub_steps_init(struct stub_steps *steps);
/* Reads what loading takes, which is too slow for a stop. */
bool stub_steps_prepare(struct stub_steps *steps, const struct tracer_request *hold);
/* The rest is for a stopped thread. */
void stub_steps_hold(struct stub_steps *steps, pid_t pid, pid_t tid);
bool stub_steps_enter(struct stub_steps *steps, const struct tracer_request *request,
                      const struct user_regs_struct *registers);
enum stub_progress stub_steps_take(struct stub_steps *steps);
/* Whether the thread, which runs, waits for a step to be taken. */
bool stub_steps_are_due(const struct stub_steps *steps);

#endif

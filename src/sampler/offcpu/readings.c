#include "sampler/offcpu/readings.h"

enum {
    COST_FACTOR = 200, /* the waiting takes that part of a core at most */
};

#define PATIENCE_NS (2 * NS_PER_MS)
#define CREDIT_NS (2 * NS_PER_S)

static bool is_same_call(const struct blocked_call *left, const struct blocked_call *right)
{
    return left->pc == right->pc && left->sp == right->sp && left->number == right->number &&
           left->arguments[0] == right->arguments[0];
}

static void read_again(struct offcpu_state *state, struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    struct blocked_reading again = own->reading;
    uint64_t start_ns = clock_now_ns();
    struct run_time time = {0};

    while (clock_now_ns() < start_ns + PATIENCE_NS &&
           (own->has_records || target_read_run_time(thread, &time))) {
        again.timeslices = time.timeslices;
        if (blocked_stack_read(&state->reader, thread, &again) && !again.may_be_torn &&
            is_same_call(&again.registers, &own->reading.registers)) {
            own->reading.site = again.site;
            break;
        }
    }
    state->rereads_paid_ns =
        MAX(state->rereads_paid_ns, start_ns) + (clock_now_ns() - start_ns) * COST_FACTOR;
}

bool readings_take(struct offcpu_state *state, struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    struct blocked_reading *reading = &own->reading;

    reading->timeslices = own->time.timeslices;
    if (!blocked_stack_read(&state->reader, thread, reading))
        return false;
    if (reading->may_be_torn && wait_site_lacks_callers(reading->site) &&
        state->rereads_paid_ns < reading->read_ns + CREDIT_NS)
        read_again(state, thread);
    return true;
}

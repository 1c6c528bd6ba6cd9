#include "sampler/offcpu/readings.h"

/* Each kind of waiting takes that part of a core at most. */
enum {
    REREAD_COST_FACTOR = 200,
    WATCH_COST_FACTOR = 500,
};

enum {
    WATCHED_WAITS = 32,
};

#define REREAD_PATIENCE_NS (2 * NS_PER_MS)
#define REREAD_CREDIT_NS (2 * NS_PER_S)
#define WATCH_NS (15 * NS_PER_MS) /* a few time slices of others */
#define WATCH_CREDIT_NS (30 * NS_PER_S)

static void pay(uint64_t *paid_ns, uint64_t start_ns, uint64_t factor)
{
    *paid_ns = MAX(*paid_ns, start_ns) + (clock_now_ns() - start_ns) * factor;
}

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

    while (clock_now_ns() < start_ns + REREAD_PATIENCE_NS &&
           (own->has_records || target_read_run_time(thread, &time))) {
        again.timeslices = time.timeslices;
        if (blocked_stack_read(&state->reader, thread, &again) && !again.may_be_torn &&
            is_same_call(&again.registers, &own->reading.registers)) {
            own->reading.site = again.site;
            break;
        }
    }
    pay(&state->rereads_paid_ns, start_ns, REREAD_COST_FACTOR);
}

bool readings_take(struct offcpu_state *state, struct thread *thread)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    struct blocked_reading *reading = &own->reading;

    reading->timeslices = own->time.timeslices;
    if (!blocked_stack_read(&state->reader, thread, reading))
        return false;
    if (reading->may_be_torn && wait_site_lacks_callers(reading->site) &&
        state->rereads_paid_ns < reading->read_ns + REREAD_CREDIT_NS)
        read_again(state, thread);
    return true;
}

void readings_watch(struct offcpu_state *state, struct thread *thread,
                    void (*note)(struct offcpu_state *state, struct thread *thread))
{
    struct offcpu_thread *own = offcpu_thread(thread);
    uint64_t start_ns = clock_now_ns();
    uint64_t switch_ns = own->latest_switch_ns;

    if (state->watches_paid_ns >= start_ns + WATCH_CREDIT_NS)
        return;
    for (int count = 0; count < WATCHED_WAITS && clock_now_ns() < start_ns + WATCH_NS;) {
        state->look_ahead(state->context);
        if (own->latest_switch_ns == switch_ns)
            continue;
        switch_ns = own->latest_switch_ns;
        if (!blocked_stack_read(&state->reader, thread, &own->reading))
            continue;
        note(state, thread);
        count++;
    }
    pay(&state->watches_paid_ns, start_ns, WATCH_COST_FACTOR);
}

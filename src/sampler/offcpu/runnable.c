#include "sampler/offcpu/runnable.h"

enum {
    RARE_FACTOR = 20,
};

#define NOTABLE_NS ((int64_t)NS_PER_MS)
#define MATERIAL_NS ((int64_t)(3 * NS_PER_MS)) /* in a tick */
#define MEASURED_FOR_NS (10 * NS_PER_S)
#define MEASUREMENT_MEMORY_NS ((double)(200 * NS_PER_MS))

void runnable_note_sample(struct offcpu_state *state, const struct sample *sample)
{
    struct offcpu_thread *own = offcpu_thread(sample->thread);

    if (own->has_running_site && own->is_uncrowded && own->shares.preempted_ns < NOTABLE_NS)
        return;
    own->has_running_site = true;
    wait_shares_of(&own->shares, wait_sites_add_running(&state->reader.sites, sample))->weight_ns +=
        (double)sample->weight_ns;
}

/* The records give the time after preemptions, so the rest of the scheduler's figure is delay. */
static void assign_exactly(struct offcpu_thread *own, uint64_t end_ns)
{
    double all_ns = own->measured_runnable_ns;

    preemptions_fade(&own->preemptions);
    own->shares.delay_ns += own->runnable_ns;
    if (own->wake_count)
        own->mean_delay_ns =
            (own->mean_delay_ns + (double)MAX(own->runnable_ns, 0) / own->wake_count) / 2;
    own->wake_count = 0;
    own->runnable_ns = 0;
    own->measured_ns = end_ns;
    own->measured_runnable_ns *= MEASUREMENT_MEMORY_NS / MAX(all_ns, MEASUREMENT_MEMORY_NS);
    own->measured_preempted_ns *= MEASUREMENT_MEMORY_NS / MAX(all_ns, MEASUREMENT_MEMORY_NS);
}

/* Rounds find the long waits, which would get the delays that follow the brief ones. */
static bool has_mixed_waits(const struct offcpu_thread *own, uint64_t blocks, uint64_t end_ns)
{
    return blocks > 2 * (own->found_count + UINT64_C(1)) && end_ns < own->found_again_ns + NS_PER_S;
}

/* The counts of switches decide if nearly all are of one kind. Otherwise it takes a measurement,
 * since one preemption can cost as much as a thousand wake-ups. So do preemptions that are too
 * brief for time slices, since the thread's own calls may have caused them. */
static void find_share(struct offcpu_state *state, struct offcpu_thread *own, uint64_t blocks,
                       uint64_t preemptions, uint64_t end_ns)
{
    bool is_measured = own->measured_runnable_ns >= (double)NOTABLE_NS &&
                       end_ns < own->measured_ns + MEASURED_FOR_NS;

    if (!blocks && !preemptions)
        return;

    bool is_material = own->runnable_ns >= MATERIAL_NS;
    bool is_of_one_kind = (!preemptions || blocks * RARE_FACTOR < preemptions) &&
                          !has_mixed_waits(own, blocks, end_ns);
    bool needs_measurement =
        is_material &&
        (!is_of_one_kind || own->runnable_ns < (int64_t)(preemptions * OFFCPU_TIME_SLICE_NS));

    own->knows_share = is_measured || !needs_measurement;
    own->preempted_share =
        is_material && !is_of_one_kind
            ? MIN(own->measured_preempted_ns / MAX(own->measured_runnable_ns, 1), 1)
            : (double)preemptions / (double)(blocks + preemptions);
    state->wants_records |= is_material && (preemptions || needs_measurement) &&
                            (!is_measured || end_ns > own->measured_ns + MEASURED_FOR_NS / 2);
}

/* A poll counts all time off a CPU as blocked. That includes what a hypervisor steals, which is
 * told apart by the thread not having slept. */
static void assign_by_counts(struct offcpu_state *state, struct thread *thread, uint64_t end_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);
    struct wait_shares *shares = &own->shares;
    int64_t runnable_ns = MAX(own->runnable_ns, 0);
    uint64_t preemptions = 0;
    struct task_status status;

    if (runnable_ns < NOTABLE_NS && shares->blocked_ns < NOTABLE_NS)
        return;
    if (procfs_read_status(thread->tid, &status)) {
        uint64_t blocks =
            status.voluntary_switches - MIN(own->voluntary_switches, status.voluntary_switches);

        preemptions = status.preemptions - MIN(own->preemption_count, status.preemptions);
        find_share(state, own, blocks, preemptions, end_ns);
        if (!blocks && own->state_changed_ns < own->settled_ns && own->place != PLACE_BLOCKED &&
            shares->blocked_ns > runnable_ns) {
            shares->stolen_ns += shares->blocked_ns - runnable_ns;
            shares->blocked_ns = runnable_ns;
        }
        blocking_calls_note_polled_waits(&own->blocking_calls, blocks);
        own->voluntary_switches += blocks;
        own->preemption_count = status.preemptions;
    }

    int64_t preempted_ns = (int64_t)((double)runnable_ns * own->preempted_share);

    own->runnable_ns -= runnable_ns;
    own->preempted_ns += preempted_ns;
    if (own->knows_share) {
        shares->blocked_ns -= preempted_ns;
        shares->preempted_ns += preempted_ns;
        shares->delay_ns += runnable_ns - preempted_ns;
        preemptions_divide(&own->preemptions, shares, preemptions);
    } else if (runnable_ns) {
        shares->blocked_ns -= runnable_ns;
        wait_shares_of(shares, wait_sites_add_unsampled(&state->reader.sites, WAIT_CPU))->time_ns +=
            runnable_ns;
    }
}

void runnable_assign(struct offcpu_state *state, struct thread *thread, uint64_t end_ns)
{
    struct offcpu_thread *own = offcpu_thread(thread);

    if (own->preempted_ns >= MATERIAL_NS)
        state->crowded_ns = end_ns;
    own->preempted_ns = 0;
    if (own->has_records)
        assign_exactly(own, end_ns);
    else
        assign_by_counts(state, thread, end_ns);
    own->is_uncrowded = own->shares.preempted_ns < NOTABLE_NS;
    own->has_running_site = false;
    own->found_count = 0;
}

#include "sampler/sched/load.h"

enum {
    SWITCHES_PER_START = 3, /* a brief thread's own are never read */
};

#define INTERVAL_NS (100 * NS_PER_MS)
#define SAVED_FOR_NS ((double)(3 * NS_PER_S))

void sched_load_measure(struct sched_load *load, struct offcpu_state *state, uint64_t now_ns)
{
    if (now_ns < load->measured_ns + INTERVAL_NS)
        return;

    double length_s = (double)(now_ns - load->measured_ns) / NS_PER_S;
    double busy_cores = (double)(state->cpu_ns - load->old_cpu_ns) / NS_PER_S / length_s;

    load->start_hz = (double)(load->start_count - load->old_start_count) / length_s;
    load->switch_hz = (double)(state->switch_count - load->old_switch_count) / length_s +
                      SWITCHES_PER_START * load->start_hz;
    load->cores = MAX(MIN(busy_cores, load->switch_hz / MAX(state->peak_switch_hz, 1)), 1);
    load->measured_ns = now_ns;
    load->old_switch_count = state->switch_count;
    load->old_start_count = load->start_count;
    load->old_cpu_ns = state->cpu_ns;
    state->peak_switch_hz = 0;
}

void sched_credit_renew(struct sched_credit *credit, const struct sched_load *load, double share,
                        uint64_t now_ns)
{
    credit->left_ns += (double)(now_ns - credit->renewed_ns) * share * load->cores;
    credit->left_ns = MIN(credit->left_ns, SAVED_FOR_NS * share * load->cores);
    credit->renewed_ns = now_ns;
}

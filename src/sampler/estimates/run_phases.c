#include "sampler/estimates/run_phases.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    PHASES = 28,        /* which reach to about 2 ms */
    NARROW_PHASES = 3,  /* at the start */
    WIDTH_FRACTION = 8, /* of its start, for all but the first phases */
    PAYING_SAMPLES = 3, /* each pays that part of what is owed */
    MAX_FACTOR = 4,     /* by which a weight changes */
    MANY_OWED_SAMPLES = 8,
    MAX_NARROW_OWED_SAMPLES = 4,
    MAX_OWED_SAMPLES = 32,
    LEAST_COMPARED = 32, /* runs with a sample, as is the next */
    DELAY_MEMORY = 2000,
};

#define NARROW_WIDTH_NS (8 * NS_PER_US)
#define LEAST_WIDTH_NS (32 * NS_PER_US)
#define SHORTEST_COMPARED_NS (2 * LEAST_WIDTH_NS)
#define MAX_DELAY_NS (50 * NS_PER_US)

/* The kernel puts a timer that ran out during a switch off until 10 us into the next run. A quick
 * processor has left the call by then, so the call needs a phase apart from those samples. */
static uint64_t end_of_phase_ns(uint64_t start_ns)
{
    if (start_ns < LEAST_WIDTH_NS)
        return MAX(2 * start_ns, NARROW_WIDTH_NS);
    return start_ns + MAX(start_ns / WIDTH_FRACTION, LEAST_WIDTH_NS);
}

/* PHASES if it is past the last. */
static size_t phase_of(uint64_t run_ns)
{
    size_t phase = 0;

    for (uint64_t end_ns = end_of_phase_ns(0); end_ns <= run_ns && phase < PHASES; phase++)
        end_ns = end_of_phase_ns(end_ns);
    return phase;
}

int64_t run_phases_owed_ns(const struct run_phases *phases)
{
    int64_t sum_ns = 0;

    for (size_t i = 0; phases->owed_ns && i < PHASES; i++)
        sum_ns += phases->owed_ns[i];
    return sum_ns;
}

/* A sample takes time, and so puts the rest of its run off. Its cost is by how much such runs are
 * longer than those that chance would pick. */
static uint64_t find_delay_ns(struct run_phases *phases, uint64_t length_ns)
{
    if (length_ns < SHORTEST_COMPARED_NS || phase_of(length_ns) == PHASES)
        return 0;

    double fading = phases->sampled_count < DELAY_MEMORY ? 1 : 0.5;

    phases->length_ns = phases->length_ns * fading + (double)length_ns;
    phases->square_length = phases->square_length * fading + (double)length_ns * (double)length_ns;
    phases->sampled_length_ns =
        phases->sampled_length_ns * fading + (phases->sampled_ns ? (double)length_ns : 0);
    phases->sampled_count = phases->sampled_count * fading + (phases->sampled_ns > 0);
    if (!phases->sampled_ns || phases->sampled_ns > length_ns ||
        phases->sampled_count < LEAST_COMPARED)
        return 0;

    double delay_ns = phases->sampled_length_ns / phases->sampled_count -
                      phases->square_length / phases->length_ns;

    return MIN((uint64_t)MAX(delay_ns, 0), MIN(length_ns - phases->sampled_ns, MAX_DELAY_NS));
}

/* If the phases are far behind, samples were lost, and later ones can't stand for those. */
void run_phases_note_run(struct run_phases *phases, uint64_t length_ns)
{
    if (!phases->owed_ns)
        return;

    uint64_t delay_ns = find_delay_ns(phases, length_ns);
    uint64_t start_ns = 0;

    run_phases_owe(phases, phases->sampled_ns, delay_ns);
    phases->sampled_ns = 0;
    length_ns -= delay_ns;
    for (size_t i = 0; i < PHASES && start_ns < length_ns; i++) {
        uint64_t end_ns = MIN(end_of_phase_ns(start_ns), length_ns);

        phases->owed_ns[i] += (int64_t)(end_ns - start_ns);
        start_ns = end_ns;
    }
    if (llabs(run_phases_owed_ns(phases)) > MAX_OWED_SAMPLES * phases->period_ns)
        run_phases_free(phases);
}

/* Where interrupts are slow, no sample comes as early as the first phase. */
static void take_over_debts(struct run_phases *phases, size_t phase)
{
    int64_t most_ns = MAX_NARROW_OWED_SAMPLES * phases->period_ns;

    for (size_t i = 0; i < NARROW_PHASES; i++) {
        int64_t excess_ns = phases->owed_ns[i] - MAX(MIN(phases->owed_ns[i], most_ns), -most_ns);

        phases->owed_ns[i] -= excess_ns;
        phases->owed_ns[phase] += excess_ns;
    }
}

uint64_t run_phases_weigh(struct run_phases *phases, uint64_t run_ns, uint64_t weight_ns)
{
    size_t phase = phase_of(run_ns);

    if (phase == PHASES)
        return weight_ns;
    if (!phases->owed_ns)
        phases->owed_ns = memory_zeroed(PHASES, sizeof *phases->owed_ns);
    phases->period_ns = (int64_t)weight_ns;
    phases->sampled_ns = run_ns;
    if (phase < NARROW_PHASES)
        take_over_debts(phases, phase);

    int64_t paid_ns = phases->period_ns + phases->owed_ns[phase] / PAYING_SAMPLES;
    int64_t owed_count = run_phases_owed_ns(phases) / MAX(phases->period_ns, 1);

    /* Runs that are in step with the timer keep the samples in one phase. The others can't make up
     * for what that gains or loses, so the sum is kept near the truth. */
    paid_ns = MIN(paid_ns, phases->period_ns * (owed_count < -MANY_OWED_SAMPLES ? 1 : MAX_FACTOR));
    paid_ns = MAX(paid_ns, phases->period_ns / (owed_count > MANY_OWED_SAMPLES ? 1 : MAX_FACTOR));
    phases->owed_ns[phase] -= paid_ns;
    return (uint64_t)paid_ns;
}

void run_phases_owe(struct run_phases *phases, uint64_t run_ns, uint64_t time_ns)
{
    if (phases->owed_ns && phase_of(run_ns) < PHASES)
        phases->owed_ns[phase_of(run_ns)] += (int64_t)time_ns;
}

void run_phases_free(struct run_phases *phases)
{
    free(phases->owed_ns);
    *phases = (struct run_phases){0};
}

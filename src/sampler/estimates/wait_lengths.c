#include "sampler/estimates/wait_lengths.h"

#include <limits.h>
#include <math.h>

#include "base/clock.h"
#include "sampler/core/jitter.h"

enum {
    REACH = 2, /* in classes */
    RANDOM_STEPS = 1 << 20,
};

#define SHORTEST_NS (16 * NS_PER_US)
#define SHORT_RUN_NS (16 * NS_PER_US)
#define LONG_RUN_NS (128 * NS_PER_US)
#define MEMORY_NS ((double)(300 * NS_PER_MS))
#define LEAST_FADING 0.8 /* so that rare finds are remembered too */
#define STALE_NS (10 * NS_PER_S)

/* It is past the last for a wait that no round can miss. */
static int class_of(uint64_t length_ns)
{
    return (int)(2 * log2((double)MAX(length_ns, SHORTEST_NS) / SHORTEST_NS));
}

static int class_of_run(uint64_t run_ns)
{
    return (run_ns > SHORT_RUN_NS) + (run_ns > LONG_RUN_NS);
}

static double draw(struct wait_lengths *lengths, double limit)
{
    return limit * (double)jitter_random(&lengths->random, RANDOM_STEPS) / RANDOM_STEPS;
}

/* Without room, the lightest site and the new one draw lots for both their counts. */
void wait_lengths_add(struct wait_lengths *lengths, struct wait_site *site, struct timed_wait wait,
                      double count)
{
    if (class_of(wait.length_ns) >= LENGTH_CLASSES)
        return;
    if (!lengths->classes)
        lengths->classes = memory_zeroed(RUN_CLASSES, sizeof *lengths->classes);

    struct length_class *class =
        &lengths->classes[class_of_run(wait.run_ns)][class_of(wait.length_ns)];
    double age_ns = (double)(wait.end_ns - class->seen_ns);
    double fading = age_ns > STALE_NS ? 0 : MAX(MEMORY_NS / (MEMORY_NS + age_ns), LEAST_FADING);
    size_t place = 0;

    for (size_t i = 0; i < SITES_PER_LENGTH; i++) {
        class->counts[i] *= (float)fading;
        if (class->sites[place] != site &&
            (class->sites[i] == site || class->counts[i] < class->counts[place]))
            place = i;
    }
    class->counts[place] += (float)count;
    if (!class->sites[place] || draw(lengths, class->counts[place]) <= count)
        class->sites[place] = site;
    class->seen_ns = wait.end_ns;
}

/* Another class of runs is as far as the furthest length. */
static const struct length_class *find_nearest(const struct wait_lengths *lengths,
                                               struct timed_wait wait)
{
    const struct length_class *nearest = NULL;
    int own = class_of(wait.length_ns);
    int least = INT_MAX;

    for (int run = 0; lengths->classes && run < RUN_CLASSES; run++) {
        for (int index = MAX(own - REACH, 0); index <= MIN(own + REACH, LENGTH_CLASSES - 1);
             index++) {
            const struct length_class *class = &lengths->classes[run][index];
            int distance = abs(index - own) + REACH * abs(run - class_of_run(wait.run_ns));

            if (distance<least &&class->seen_ns &&class->seen_ns + STALE_NS> wait.end_ns) {
                nearest = class;
                least = distance;
            }
        }
    }
    return nearest;
}

struct wait_site *wait_lengths_guess(struct wait_lengths *lengths, struct timed_wait wait)
{
    const struct length_class *class = find_nearest(lengths, wait);
    struct wait_site *site = NULL;
    double sum = 0;

    for (size_t i = 0; class && i < SITES_PER_LENGTH; i++) {
        sum += class->counts[i];
        if (class->counts[i] > 0 && draw(lengths, sum) <= class->counts[i])
            site = class->sites[i];
    }
    return site;
}

void wait_lengths_mark(const struct wait_lengths *lengths)
{
    for (size_t i = 0; lengths->classes && i < (size_t)RUN_CLASSES * LENGTH_CLASSES; i++)
        for (size_t j = 0; j < SITES_PER_LENGTH; j++)
            wait_sites_mark(lengths->classes[i / LENGTH_CLASSES][i % LENGTH_CLASSES].sites[j]);
}

void wait_lengths_free(struct wait_lengths *lengths)
{
    free(lengths->classes);
    lengths->classes = NULL;
}

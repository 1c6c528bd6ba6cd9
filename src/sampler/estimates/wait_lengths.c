#include "sampler/estimates/wait_lengths.h"

#include <limits.h>
#include <math.h>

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

/* What went on around a wait. Each combination has its own row of lengths. */
struct setting {
    int run;
    int earlier_run;
    int partner;
};

static struct setting setting_of(struct timed_wait wait)
{
    return (struct setting){(wait.run_ns > SHORT_RUN_NS) + (wait.run_ns > LONG_RUN_NS),
                            wait.earlier_run_ns > LONG_RUN_NS,
                            wait.partner ? 1 + wait.partner % (PARTNER_CLASSES - 1) : 0};
}

static int row_of(struct setting setting)
{
    return (setting.partner * EARLIER_RUN_CLASSES + setting.earlier_run) * RUN_CLASSES +
           setting.run;
}

/* Another class of runs is as far as the furthest length, and another partner is further still. */
static int distance_to_row(struct setting setting, int row)
{
    return REACH *
           (abs(row % RUN_CLASSES - setting.run) +
            (row / RUN_CLASSES % EARLIER_RUN_CLASSES != setting.earlier_run) +
            (row / RUN_CLASSES / EARLIER_RUN_CLASSES != setting.partner) * (RUN_CLASSES + 1));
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

    struct length_class **row = &lengths->rows[row_of(setting_of(wait))];

    if (!*row)
        *row = memory_zeroed(LENGTH_CLASSES, sizeof **row);
    lengths->has_any = true;

    struct length_class *class = &(*row)[class_of(wait.length_ns)];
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

static const struct length_class *find_nearest(const struct wait_lengths *lengths,
                                               struct timed_wait wait)
{
    const struct length_class *nearest = NULL;
    struct setting setting = setting_of(wait);
    int own = class_of(wait.length_ns);
    int least = INT_MAX;

    for (int i = 0; i < LENGTH_ROWS; i++) {
        const struct length_class *row = lengths->rows[i];

        for (int index = MAX(own - REACH, 0); row && index <= MIN(own + REACH, LENGTH_CLASSES - 1);
             index++) {
            int distance = distance_to_row(setting, i) + abs(index - own);
            bool is_fresh = row[index].seen_ns && wait.end_ns < row[index].seen_ns + STALE_NS;

            if (is_fresh && distance < least) {
                nearest = &row[index];
                least = distance;
            }
        }
    }
    return nearest;
}

static struct wait_site *draw_site(struct wait_lengths *lengths, struct timed_wait wait)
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

/* Of very brief waits, rounds find only the longest. They can prolong one much further by taking
 * the CPU of the thread that is to end it. */
struct wait_site *wait_lengths_guess(struct wait_lengths *lengths, struct timed_wait wait)
{
    struct wait_site *site = draw_site(lengths, wait);

    for (bool is_near = true; !site && wait.length_ns < WAIT_LENGTHS_BRIEF_NS; is_near = false) {
        wait.length_ns = 2 * MAX(wait.length_ns, SHORTEST_NS);
        site = draw_site(lengths, wait);
        site = site && (is_near || site->cause.medium != MEDIUM_DEVICE) ? site : NULL;
    }
    return site;
}

static void forget_in_class(struct length_class *class, const struct wait_site *site)
{
    bool has_other = false;

    for (size_t i = 0; i < SITES_PER_LENGTH; i++) {
        if (class->sites[i] == site) {
            class->sites[i] = NULL;
            class->counts[i] = 0;
        }
        has_other |= class->counts[i] > 0;
    }
    if (!has_other)
        class->seen_ns = 0;
}

void wait_lengths_forget(struct wait_lengths *lengths, const struct wait_site *site)
{
    for (int i = 0; i < LENGTH_ROWS; i++)
        for (int j = 0; lengths->rows[i] && j < LENGTH_CLASSES; j++)
            forget_in_class(&lengths->rows[i][j], site);
}

void wait_lengths_mark(const struct wait_lengths *lengths)
{
    for (int i = 0; i < LENGTH_ROWS; i++)
        for (int j = 0; lengths->rows[i] && j < LENGTH_CLASSES * SITES_PER_LENGTH; j++)
            wait_sites_mark(lengths->rows[i][j / SITES_PER_LENGTH].sites[j % SITES_PER_LENGTH]);
}

void wait_lengths_free(struct wait_lengths *lengths)
{
    for (int i = 0; i < LENGTH_ROWS; i++)
        free(lengths->rows[i]);
    *lengths = (struct wait_lengths){0};
}

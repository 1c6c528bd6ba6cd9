#include "sampler/estimates/wait_lengths.h"

#include <limits.h>
#include <math.h>

#include "sampler/core/jitter.h"

enum {
    LENGTH_CLASSES = 20, /* two for each doubling */
    SITES_PER_LENGTH = 8,
    PARTNER_CLASSES = 3,
    MANY_ROWS = 48,       /* beyond which earlier stacks aren't told apart */
    REACH = 2,            /* in classes */
    PARTNER_DISTANCE = 4, /* in reaches */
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

/* What went on around a wait. */
struct setting {
    uint32_t earlier_stack; /* 0 for any */
    int32_t run;
    int32_t earlier_run;
    int32_t partner;
};

struct length_row {
    struct setting setting;
    struct length_class {
        struct wait_site *sites[SITES_PER_LENGTH];
        float counts[SITES_PER_LENGTH];
        uint64_t seen_ns;
    } classes[LENGTH_CLASSES];
};

static struct setting setting_of(struct timed_wait wait)
{
    return (struct setting){
        (uint32_t)wait.earlier_stack, (wait.run_ns > SHORT_RUN_NS) + (wait.run_ns > LONG_RUN_NS),
        wait.earlier_run_ns > LONG_RUN_NS, wait.partner ? 1 + wait.partner % PARTNER_CLASSES : 0};
}

/* Another class of runs is as far as the furthest length, and another partner is further still. */
static int distance_between(struct setting one, struct setting other)
{
    return REACH * (abs(one.run - other.run) + (one.earlier_run != other.earlier_run) +
                    (one.partner != other.partner) * PARTNER_DISTANCE);
}

static struct length_row *find_row(const struct wait_lengths *lengths, struct setting setting)
{
    vec_for_each_value (struct length_row *, row, &lengths->rows)
        if (row->setting.earlier_stack == setting.earlier_stack &&
            !distance_between(row->setting, setting))
            return row;
    return NULL;
}

static double draw(struct wait_lengths *lengths, double limit)
{
    return limit * (double)jitter_random(&lengths->random, RANDOM_STEPS) / RANDOM_STEPS;
}

/* Without room, the lightest site and the new one draw lots for both their counts. */
static void add_to_row(struct wait_lengths *lengths, struct setting setting, struct wait_site *site,
                       struct timed_wait wait, double count)
{
    struct length_row *row = find_row(lengths, setting);

    if (!row) {
        if (setting.earlier_stack && lengths->rows.count >= MANY_ROWS)
            return;
        row = memory_zeroed(1, sizeof *row);
        row->setting = setting;
        vec_push(&lengths->rows, row);
    }

    struct length_class *class = &row->classes[class_of(wait.length_ns)];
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

void wait_lengths_add(struct wait_lengths *lengths, struct wait_site *site, struct timed_wait wait,
                      double count)
{
    struct setting setting = setting_of(wait);

    if (class_of(wait.length_ns) >= LENGTH_CLASSES)
        return;
    if (setting.earlier_stack)
        add_to_row(lengths, setting, site, wait, count);
    setting.earlier_stack = 0;
    add_to_row(lengths, setting, site, wait, count);
}

static bool is_fresh(const struct length_class *class, struct timed_wait wait)
{
    return class->seen_ns && wait.end_ns < class->seen_ns + STALE_NS;
}

static const struct length_class *find_exact(const struct wait_lengths *lengths,
                                             struct timed_wait wait)
{
    const struct length_row *row = find_row(lengths, setting_of(wait));
    int own = class_of(wait.length_ns);

    return row && own < LENGTH_CLASSES && is_fresh(&row->classes[own], wait) ? &row->classes[own]
                                                                             : NULL;
}

static const struct length_class *find_nearest(const struct wait_lengths *lengths,
                                               struct timed_wait wait)
{
    const struct length_class *nearest = NULL;
    struct setting setting = setting_of(wait);
    int own = class_of(wait.length_ns);
    int least = INT_MAX;

    vec_for_each_value (const struct length_row *, row, &lengths->rows) {
        int row_distance =
            row->setting.earlier_stack ? INT_MAX : distance_between(row->setting, setting);

        for (int index = MAX(own - REACH, 0);
             row_distance < least && index <= MIN(own + REACH, LENGTH_CLASSES - 1); index++) {
            const struct length_class *class = &row->classes[index];
            int distance = row_distance + abs(index - own);

            if (is_fresh(class, wait) && distance < least) {
                nearest = class;
                least = distance;
            }
        }
    }
    return nearest;
}

static struct wait_site *draw_site(struct wait_lengths *lengths, struct timed_wait wait,
                                   const struct length_class *exact)
{
    const struct length_class *class = exact ? exact : find_nearest(lengths, wait);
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
    const struct length_class *exact = find_exact(lengths, wait);
    struct wait_site *site = draw_site(lengths, wait, exact);

    lengths->doubtful_ns += exact ? 0 : wait.length_ns;
    for (bool is_near = true; !site && wait.length_ns < WAIT_LENGTHS_BRIEF_NS; is_near = false) {
        wait.length_ns = 2 * MAX(wait.length_ns, SHORTEST_NS);
        site = draw_site(lengths, wait, find_exact(lengths, wait));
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
    vec_for_each_value (struct length_row *, row, &lengths->rows)
        for (int i = 0; i < LENGTH_CLASSES; i++)
            forget_in_class(&row->classes[i], site);
}

void wait_lengths_mark(const struct wait_lengths *lengths)
{
    vec_for_each_value (const struct length_row *, row, &lengths->rows)
        for (int i = 0; i < LENGTH_CLASSES * SITES_PER_LENGTH; i++)
            wait_sites_mark(row->classes[i / SITES_PER_LENGTH].sites[i % SITES_PER_LENGTH]);
}

void wait_lengths_free(struct wait_lengths *lengths)
{
    vec_for_each_value (struct length_row *, row, &lengths->rows)
        free(row);
    vec_free(&lengths->rows);
    *lengths = (struct wait_lengths){0};
}

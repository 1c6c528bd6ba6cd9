#include "sampler/estimates/seen_waits.h"

#include <limits.h>
#include <math.h>

#include "base/hash.h"

enum {
    WAITS_PER_CLASS = 16,
    REACH = 2, /* in classes */
    TRAIT_COUNT = 8,
    FIRST_INTERVAL = 32, /* in added waits, as is taken for a new site */
    INTERVAL_MEMORY = 16,
    USUAL_ABSENCE = 4, /* in a site's intervals */
};

/* Distances between waits. That of an amount is for each doubling of it. */
enum {
    HALVING_DISTANCE = 4, /* which halves the chance to be drawn */
    MAX_HALVINGS = 12,
    DOUBTFUL_DISTANCE = 32,

    LENGTH_DISTANCE = 64,
    RUN_DISTANCE = 8,
    EARLIER_LENGTH_DISTANCE = 4,
    EARLIER_STACK_DISTANCE = 32,
    OTHERS_DISTANCE = 8,
    DIRECTION_DISTANCE = 16,
    PARTNER_DISTANCE = 48,
    ABSENCE_DISTANCE = 4, /* for each further interval in which the site hasn't been seen */
};

/* Of each amount, far less than that is noise. */
#define SHORTEST_NS (16 * NS_PER_US)
#define SHORTEST_RUN_NS (8 * NS_PER_US)
#define SHORTEST_SILENCE_NS (32 * NS_PER_US)

#define STALE_NS (10 * NS_PER_S)

struct traits {
    int16_t amounts[TRAIT_COUNT];
    uint32_t earlier_stack;
    pid_t partner;
};

/* How often a site turns up. One that has stopped doing so belongs to a phase that is over. */
struct habit {
    uint32_t latest; /* the count of added waits then */
    uint32_t count;
    float interval;
};

struct seen_wait {
    struct wait_site *site; /* NULL for none */
    uint64_t end_ns;
    struct traits traits;
    struct habit habit;
};

struct length_class {
    struct seen_wait waits[WAITS_PER_CLASS];
    size_t count; /* of all that were added */
};

/* There are two for each doubling. Where rounds are slow, they can miss a wait of any length. */
static int class_of(uint64_t length_ns)
{
    return (int)(2 * log2f((float)MAX(length_ns, SHORTEST_NS) / SHORTEST_NS));
}

static int16_t scale(uint64_t amount, uint64_t least, int distance)
{
    return (int16_t)((float)distance * log2f((float)(amount + least)));
}

static struct traits traits_of(const struct timed_wait *wait)
{
    const struct other_switches *others = &wait->others;
    uint64_t silence_ns = others->count ? wait->end_ns - others->latest_ns : wait->length_ns;

    return (struct traits){{scale(wait->length_ns, SHORTEST_NS, LENGTH_DISTANCE),
                            scale(wait->run_ns, SHORTEST_RUN_NS, RUN_DISTANCE),
                            scale(wait->earlier.run_ns, SHORTEST_NS, RUN_DISTANCE),
                            scale(wait->earlier.length_ns, SHORTEST_NS, EARLIER_LENGTH_DISTANCE),
                            scale(others->count, 1, OTHERS_DISTANCE),
                            scale(silence_ns, SHORTEST_SILENCE_NS, OTHERS_DISTANCE),
                            others->is_latest_in ? DIRECTION_DISTANCE : 0},
                           (uint32_t)wait->earlier.stack,
                           others->latest_tid};
}

/* The wait at that place of all the classes', or NULL. */
static struct seen_wait *wait_at(const struct seen_waits *seen, size_t place)
{
    struct length_class *class = seen->classes.items[place / WAITS_PER_CLASS];

    return class && class->waits[place % WAITS_PER_CLASS].site
               ? &class->waits[place % WAITS_PER_CLASS]
               : NULL;
}

static size_t count_places(const struct seen_waits *seen)
{
    return seen->classes.count * WAITS_PER_CLASS;
}

static struct habit repeat(struct habit habit, uint32_t now)
{
    float interval = MIN((float)(now - habit.latest), USUAL_ABSENCE * habit.interval);

    return (struct habit){now, MIN(habit.count + 1, INTERVAL_MEMORY),
                          habit.interval + (interval - habit.interval) / (float)habit.count};
}

static struct habit renew_habit(const struct seen_waits *seen, const struct wait_site *site)
{
    struct habit habit = {seen->count, 1, FIRST_INTERVAL};

    for (size_t place = 0; place < count_places(seen); place++) {
        struct seen_wait *one = wait_at(seen, place);

        if (one && one->site == site)
            habit = one->habit = repeat(one->habit, seen->count);
    }
    return habit;
}

void seen_waits_add(struct seen_waits *seen, struct wait_site *site, const struct timed_wait *wait)
{
    size_t index = (size_t)class_of(wait->length_ns);

    seen->count++;

    struct habit habit = renew_habit(seen, site);

    vec_resize(&seen->classes, MAX(seen->classes.count, index + 1));

    struct length_class **class = &seen->classes.items[index];

    if (!*class)
        *class = memory_zeroed(1, sizeof **class);
    (*class)->waits[(*class)->count++ % WAITS_PER_CLASS] =
        (struct seen_wait){site, wait->end_ns, traits_of(wait), habit};
}

static int distance_to(const struct seen_waits *seen, const struct seen_wait *one,
                       const struct traits *traits)
{
    float absence = (float)(seen->count - one->habit.latest) / one->habit.interval;
    int distance = (int)(MIN(MAX(absence - USUAL_ABSENCE, 0), INT16_MAX) * ABSENCE_DISTANCE);

    for (size_t i = 0; i < TRAIT_COUNT; i++)
        distance += abs(one->traits.amounts[i] - traits->amounts[i]);
    return distance +
           (one->traits.earlier_stack != traits->earlier_stack) * EARLIER_STACK_DISTANCE +
           (one->traits.partner != traits->partner) * PARTNER_DISTANCE;
}

struct candidates {
    struct candidate {
        struct wait_site *site;
        int distance;
    } list[(2 * REACH + 1) * WAITS_PER_CLASS];
    size_t count;
    int least_distance;
};

static void gather(struct candidates *candidates, const struct seen_waits *seen,
                   const struct timed_wait *wait)
{
    struct traits traits = traits_of(wait);
    int own = class_of(wait->length_ns);
    size_t end = MIN((size_t)(own + REACH + 1) * WAITS_PER_CLASS, count_places(seen));

    candidates->count = 0;
    candidates->least_distance = INT_MAX;
    for (size_t place = (size_t)MAX(own - REACH, 0) * WAITS_PER_CLASS; place < end; place++) {
        const struct seen_wait *one = wait_at(seen, place);

        if (!one || wait->end_ns >= one->end_ns + STALE_NS)
            continue;

        int distance = distance_to(seen, one, &traits);

        candidates->list[candidates->count++] = (struct candidate){one->site, distance};
        candidates->least_distance = MIN(candidates->least_distance, distance);
    }
}

static uint64_t count_lots(const struct candidates *candidates, size_t index)
{
    int halvings =
        (candidates->list[index].distance - candidates->least_distance) / HALVING_DISTANCE;

    return halvings < MAX_HALVINGS ? UINT64_C(1) << (MAX_HALVINGS - halvings) : 0;
}

static struct wait_site *draw(const struct candidates *candidates, uint64_t *random)
{
    uint64_t lot_count = 0;
    size_t index = 0;

    for (size_t i = 0; i < candidates->count; i++)
        lot_count += count_lots(candidates, i);
    if (!lot_count)
        return NULL;
    *random = hash_mix(*random, lot_count);
    for (uint64_t lot = *random % lot_count;
         index + 1 < candidates->count && lot >= count_lots(candidates, index); index++)
        lot -= count_lots(candidates, index);
    return candidates->list[index].site;
}

/* Of very brief waits, rounds find only the longest. They can prolong one much further by taking
 * the CPU of the thread that is to end it. */
struct wait_site *seen_waits_guess(struct seen_waits *seen, const struct timed_wait *wait)
{
    struct timed_wait longer = *wait;
    struct candidates candidates;

    gather(&candidates, seen, wait);
    seen->doubtful_ns += candidates.least_distance < DOUBTFUL_DISTANCE ? 0 : wait->length_ns;

    struct wait_site *site = draw(&candidates, &seen->random);

    for (bool is_near = true; !site && longer.length_ns < SEEN_WAITS_BRIEF_NS; is_near = false) {
        longer.length_ns = 2 * MAX(longer.length_ns, SHORTEST_NS);
        gather(&candidates, seen, &longer);
        site = draw(&candidates, &seen->random);
        site = site && (is_near || site->cause.medium != MEDIUM_DEVICE) ? site : NULL;
    }
    return site;
}

void seen_waits_forget(struct seen_waits *seen, const struct wait_site *site)
{
    for (size_t place = 0; place < count_places(seen); place++) {
        struct seen_wait *one = wait_at(seen, place);

        if (one && one->site == site)
            one->site = NULL;
    }
}

void seen_waits_mark(const struct seen_waits *seen)
{
    for (size_t place = 0; place < count_places(seen); place++) {
        const struct seen_wait *one = wait_at(seen, place);

        if (one)
            wait_sites_mark(one->site);
    }
}

void seen_waits_free(struct seen_waits *seen)
{
    vec_for_each_value (struct length_class *, class, &seen->classes)
        free(class);
    vec_free(&seen->classes);
    *seen = (struct seen_waits){0};
}

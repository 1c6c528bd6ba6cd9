#include "query/roles/leaders.h"

#include <math.h>

enum {
    MAX_STUDIED_SLICES = 200,
    LEAST_COMPARED_SLICES = 5,
};

/* In the mean number of leaders: */
#define NEARLY_ONE 0.9
#define MORE_THAN_ONE 1.02
#define STEADY_DEVIATION 0.05

#define LEAST_CORRELATION (-0.65)

struct pool {
    uint64_t key;
    u32_vec leading; /* series, as are the next */
    u32_vec following;
    size_t thread_count;
    bool has_other_owner; /* a thread that never led was seen to hold the lock */
};

/* The maps give a pool's place in the list, from 1. */
struct census {
    VEC(struct pool) pools;
    struct map by_key;
    struct map by_lock; /* the object of its followers' waits */
    struct map members; /* a set, of pools' keys mixed with threads */
};

static bool is_within(const struct call_tree *tree, uint32_t node, uint32_t ancestor)
{
    while (node && node != ancestor)
        node = tree->nodes.items[node].parent;
    return node != 0;
}

/* Names don't tell a program's closures apart, so the key has the callers' addresses too. */
static uint64_t key_of(uint32_t callers, struct wait_meaning meaning)
{
    return hash_mix(callers, meaning.is_own_site ? meaning.site : 0);
}

/* Without debug information, a Rust closure has a library's name, and the site is the lock's own
 * function, which that calls. */
static uint32_t find_callers(const struct catalog *catalog, const struct call_tree *tree,
                             uint32_t stack, struct wait_meaning meaning)
{
    while (stack && is_within(tree, tree->node_of_stack.items[stack], meaning.site))
        stack = catalog_stack(catalog, stack)->parent;
    return meaning.is_own_site ? stack : catalog_stack(catalog, stack)->parent;
}

void leaders_note_wait_for_work(struct leaders *leaders, const struct catalog *catalog,
                                uint32_t series, struct wait_meaning meaning)
{
    for (uint32_t stack = catalog_series(catalog, series)->stack; stack;
         stack = catalog_stack(catalog, stack)->parent)
        vec_push(&leaders->leading, (struct pool_wait){series, key_of(stack, meaning)});
}

bool leaders_note_lock_wait(struct leaders *leaders, const struct catalog *catalog,
                            const struct call_tree *tree, uint32_t series, uint32_t stack,
                            struct wait_meaning meaning)
{
    uint64_t key = key_of(find_callers(catalog, tree, stack, meaning), meaning);

    if (series)
        vec_push(&leaders->following, (struct pool_wait){series, key});
    return map_get(&leaders->pools, key) != 0;
}

static double count_waiters(const struct slice *slice, const u32_vec *series)
{
    double sum_ns = 0;

    vec_for_each_value (uint32_t, id, series) {
        const struct cell *cell = cells_find(&slice->cells, id);

        sum_ns += cell ? (double)cell->value : 0;
    }
    return sum_ns / (double)MAX(slice->end_ns - slice->start_ns, 1);
}

/* Sums of the numbers of waiters, over the slices that have any. */
struct turns {
    size_t slice_count;
    double leaders;
    double followers;
    double products;
    double leader_squares;
    double follower_squares;
};

struct moment {
    double leaders;
    double followers;
};

static void add_moment(struct turns *sum, struct moment moment)
{
    sum->slice_count++;
    sum->leaders += moment.leaders;
    sum->followers += moment.followers;
    sum->products += moment.leaders * moment.followers;
    sum->leader_squares += moment.leaders * moment.leaders;
    sum->follower_squares += moment.followers * moment.followers;
}

/* The pool may live for only a part of its first slice and its last, so those count only if it has
 * no others. */
static struct turns count_turns(const struct pool *pool, const struct profile *profile)
{
    AUTO_FREE VEC(struct moment) moments = {0};
    struct turns sum = {0};

    for (size_t i = 0; i < profile->slices.count;
         i += 1 + profile->slices.count / MAX_STUDIED_SLICES) {
        struct moment moment = {count_waiters(&profile->slices.items[i], &pool->leading),
                                count_waiters(&profile->slices.items[i], &pool->following)};

        if (moment.leaders + moment.followers > 0)
            vec_push(&moments, moment);
    }

    size_t margin = moments.count > 2;

    for (size_t i = margin; i + margin < moments.count; i++)
        add_moment(&sum, moments.items[i]);
    return sum;
}

static double find_deviation(double sum, double squares, double count)
{
    return sqrt(MAX(squares / count - sum / count * sum / count, 0));
}

/* Followers wait only while there is a leader, so both grow as the work lets up. Waits for a lock
 * of the work itself grow just as those for work shrink. */
static bool takes_turns(const struct pool *pool, const struct profile *profile)
{
    if (pool->has_other_owner || !pool->leading.count)
        return false;

    struct turns sum = count_turns(pool, profile);

    if (sum.followers <= 0 ||
        sum.followers * NEARLY_ONE > (double)(pool->thread_count - 1) * sum.leaders)
        return false;

    double count = (double)sum.slice_count;
    double leaders = sum.leaders / count;
    double deviation = find_deviation(sum.leaders, sum.leader_squares, count);
    double covariance = sum.products / count - leaders * sum.followers / count;

    if (leaders >= MORE_THAN_ONE)
        return false;
    if (leaders > NEARLY_ONE && deviation < STEADY_DEVIATION)
        return true;
    return sum.slice_count >= LEAST_COMPARED_SLICES &&
           covariance > LEAST_CORRELATION * deviation *
                            find_deviation(sum.followers, sum.follower_squares, count);
}

static struct pool *pool_at(const struct census *census, const struct map *numbers, uint64_t key)
{
    uint64_t number = map_get(numbers, key);

    return number ? &census->pools.items[number - 1] : NULL;
}

static void add_member(struct census *census, struct pool *pool, uint32_t thread)
{
    pool->thread_count += !map_get(&census->members, hash_mix(pool->key, thread));
    map_put(&census->members, hash_mix(pool->key, thread), true);
}

static void list_followers(struct census *census, const struct leaders *leaders,
                           const struct catalog *catalog)
{
    vec_for_each (const struct pool_wait, wait, &leaders->following) {
        const struct series_def *series = catalog_series(catalog, wait->series);

        if (!map_get(&census->by_key, wait->key)) {
            vec_push(&census->pools, (struct pool){.key = wait->key});
            map_put(&census->by_key, wait->key, census->pools.count);
        }

        struct pool *pool = pool_at(census, &census->by_key, wait->key);

        vec_push(&pool->following, wait->series);
        add_member(census, pool, series->thread);
        map_put(&census->by_lock, series->object, map_get(&census->by_key, wait->key));
    }
}

static void list_leaders(struct census *census, const struct leaders *leaders,
                         const struct catalog *catalog)
{
    struct map has_led = {0};

    vec_for_each (const struct pool_wait, wait, &leaders->leading) {
        struct pool *pool = pool_at(census, &census->by_key, wait->key);
        uint32_t thread = catalog_series(catalog, wait->series)->thread;

        if (!pool)
            continue;
        vec_push(&pool->leading, wait->series);
        add_member(census, pool, thread);
        map_put(&has_led, hash_mix(pool->key, thread), true);
    }
    vec_for_each_value (uint32_t, id, &leaders->owning) {
        const struct series_def *series = catalog_series(catalog, id);
        struct pool *pool = pool_at(census, &census->by_lock, series->object);

        if (pool && !map_get(&has_led, hash_mix(pool->key, series->thread)))
            pool->has_other_owner = true;
    }
    map_free(&has_led);
}

bool leaders_judge(struct leaders *leaders, const struct profile *profile)
{
    struct census census = {0};
    uint64_t old_hash = leaders->pools_hash;

    list_followers(&census, leaders, &profile->catalog);
    list_leaders(&census, leaders, &profile->catalog);
    map_free(&leaders->pools);
    leaders->pools_hash = 0;
    vec_for_each (struct pool, pool, &census.pools) {
        if (takes_turns(pool, profile)) {
            map_put(&leaders->pools, pool->key, true);
            leaders->pools_hash ^= pool->key;
        }
        vec_free(&pool->leading);
        vec_free(&pool->following);
    }
    vec_free(&census.pools);
    map_free(&census.by_key);
    map_free(&census.by_lock);
    map_free(&census.members);
    return leaders->pools_hash != old_hash;
}

void leaders_forget_waits(struct leaders *leaders)
{
    leaders->leading.count = leaders->following.count = leaders->owning.count = 0;
}

void leaders_free(struct leaders *leaders)
{
    vec_free(&leaders->leading);
    vec_free(&leaders->following);
    vec_free(&leaders->owning);
    map_free(&leaders->pools);
}

#include "query/roles/leaders.h"

/* Of the pool's life: */
#define LEAST_LED_SHARE 0.9
#define MOST_LED_SHARE 1.02
#define LEAST_FOLLOWED_SHARE 0.8

struct pool {
    uint64_t key;
    double led_ns;
    double followed_ns;
    double life_ns;
    bool has_other_owner; /* a thread that never led was seen to hold the lock */
};

/* The maps give a pool's place in the list, from 1. */
struct census {
    VEC(struct pool) pools;
    struct map by_key;
    struct map by_lock; /* the object of its followers' waits */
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

static bool takes_turns(const struct pool *pool)
{
    return !pool->has_other_owner && pool->led_ns > LEAST_LED_SHARE * pool->life_ns &&
           pool->led_ns < MOST_LED_SHARE * pool->life_ns &&
           pool->followed_ns > LEAST_FOLLOWED_SHARE * pool->life_ns;
}

static struct pool *pool_at(const struct census *census, const struct map *numbers, uint64_t key)
{
    uint64_t number = map_get(numbers, key);

    return number ? &census->pools.items[number - 1] : NULL;
}

static void count_followers(struct census *census, const struct leaders *leaders,
                            const struct profile *profile)
{
    vec_for_each (const struct pool_wait, wait, &leaders->following) {
        if (!map_get(&census->by_key, wait->key)) {
            vec_push(&census->pools, (struct pool){.key = wait->key});
            map_put(&census->by_key, wait->key, census->pools.count);
        }
        pool_at(census, &census->by_key, wait->key)->followed_ns +=
            (double)profile_total_of(profile, wait->series);
        map_put(&census->by_lock, catalog_series(&profile->catalog, wait->series)->object,
                map_get(&census->by_key, wait->key));
    }
}

static void count_leaders(struct census *census, const struct leaders *leaders,
                          const struct profile *profile)
{
    const struct catalog *catalog = &profile->catalog;
    struct time_range range = profile_covered(profile, TIME_RANGE_ALL);
    struct map has_led = {0};

    vec_for_each (const struct pool_wait, wait, &leaders->leading) {
        struct pool *pool = pool_at(census, &census->by_key, wait->key);
        uint32_t thread = catalog_series(catalog, wait->series)->thread;

        if (!pool)
            continue;
        pool->led_ns += (double)profile_total_of(profile, wait->series);
        pool->life_ns =
            MAX(pool->life_ns, (double)profile_life_ns(catalog_thread(catalog, thread), range));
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

    count_followers(&census, leaders, profile);
    count_leaders(&census, leaders, profile);
    map_free(&leaders->pools);
    leaders->pools_hash = 0;
    vec_for_each (const struct pool, pool, &census.pools) {
        if (takes_turns(pool)) {
            map_put(&leaders->pools, pool->key, true);
            leaders->pools_hash ^= pool->key;
        }
    }
    vec_free(&census.pools);
    map_free(&census.by_key);
    map_free(&census.by_lock);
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

#include "query/roles/leaders.h"

/* Of the pool's life: */
#define LEAST_LED_SHARE 0.9
#define MOST_LED_SHARE 1.02
#define LEAST_FOLLOWED_SHARE 0.8

struct pool {
    double led_ns;
    double followed_ns;
    double life_ns;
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

static double total_ns(const struct profile *profile, uint32_t series)
{
    return series < profile->series_totals.count ? (double)profile->series_totals.items[series] : 0;
}

static bool takes_turns(const struct pool *pool)
{
    return pool->led_ns > LEAST_LED_SHARE * pool->life_ns &&
           pool->led_ns < MOST_LED_SHARE * pool->life_ns &&
           pool->followed_ns > LEAST_FOLLOWED_SHARE * pool->life_ns;
}

bool leaders_judge(struct leaders *leaders, const struct profile *profile)
{
    const struct catalog *catalog = &profile->catalog;
    struct time_range range = profile_covered(profile, TIME_RANGE_ALL);
    AUTO_FREE VEC(struct pool) pools = {0};
    struct map number_of_key = {0};
    uint64_t old_hash = leaders->pools_hash;

    vec_for_each (const struct pool_wait, wait, &leaders->following) {
        if (!map_get(&number_of_key, wait->key)) {
            vec_push(&pools, (struct pool){0});
            map_put(&number_of_key, wait->key, pools.count);
        }
        pools.items[map_get(&number_of_key, wait->key) - 1].followed_ns +=
            total_ns(profile, wait->series);
    }
    vec_for_each (const struct pool_wait, wait, &leaders->leading) {
        uint64_t number = map_get(&number_of_key, wait->key);

        if (!number)
            continue;

        struct pool *pool = &pools.items[number - 1];
        const struct thread_def *thread =
            catalog_thread(catalog, catalog_series(catalog, wait->series)->thread);

        pool->led_ns += total_ns(profile, wait->series);
        pool->life_ns = MAX(pool->life_ns, (double)profile_life_ns(thread, range));
    }
    map_free(&leaders->pools);
    leaders->pools_hash = 0;
    for (size_t i = 0; i < number_of_key.capacity; i++) {
        struct map_slot slot = number_of_key.slots[i];

        if (slot.value && takes_turns(&pools.items[slot.value - 1])) {
            map_put(&leaders->pools, slot.key, true);
            leaders->pools_hash ^= slot.key;
        }
    }
    map_free(&number_of_key);
    return leaders->pools_hash != old_hash;
}

void leaders_forget_waits(struct leaders *leaders)
{
    leaders->leading.count = leaders->following.count = 0;
}

void leaders_free(struct leaders *leaders)
{
    vec_free(&leaders->leading);
    vec_free(&leaders->following);
    map_free(&leaders->pools);
}

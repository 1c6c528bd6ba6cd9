/* The packed table, against an array of whole allocations. */
#include "../unit.h"

#include "collect/heap/allocation_table.h"

enum {
    KEY_COUNT = 6000,
    PHASE_STEPS = 30000,
    PHASE_COUNT = 12,
    STEPS_PER_TICK = 500,
    LARGE_COUNT = 200000,
    MAX_BYTES_PER_BLOCK = 30,
};

struct model {
    struct allocation_table table;
    struct allocation held[KEY_COUNT]; /* the key is 0 where nothing is held */
    uint64_t seed;
    uint64_t step;
};

/* Neighbours, aligned blocks, keys that are far apart, and the highest ones. */
static uint64_t key_at(uint64_t index)
{
    const uint64_t keys[] = {1 + index, UINT64_C(0x7f0000000001) + index * 48, index << 40,
                             UINT64_MAX - index * 1000};

    return keys[index % ARRAY_COUNT(keys)];
}

/* It is mostly small, and otherwise next to a power of two. */
static uint64_t random_value(struct model *model, uint32_t bits)
{
    if (random_below(&model->seed, 8))
        return random_below(&model->seed, 100);
    return (UINT64_C(2) << random_below(&model->seed, bits)) - 1 + random_below(&model->seed, 2);
}

static struct allocation random_allocation(struct model *model, uint64_t key)
{
    uint64_t now = model->step << 20;
    uint64_t error = random_value(model, 64);

    return (struct allocation){.key = key,
                               .timestamp =
                                   random_below(&model->seed, 2) ? now + error : now - error,
                               .bytes = random_value(model, ALLOCATION_AMOUNT_BITS),
                               .count = random_value(model, ALLOCATION_COUNT_BITS),
                               .site = (uint32_t)random_value(model, 32),
                               .birth = (uint32_t)(model->step / STEPS_PER_TICK)};
}

static void change_one(struct model *model, uint32_t put_percent)
{
    uint32_t index = random_below(&model->seed, KEY_COUNT);
    struct allocation before = model->held[index];
    struct allocation found = {0};
    bool was_there;

    if (random_below(&model->seed, 100) < put_percent) {
        model->held[index] = random_allocation(model, key_at(index));
        was_there = allocation_table_put(&model->table, &model->held[index], &found);
    } else {
        model->held[index] = (struct allocation){0};
        was_there = allocation_table_remove(&model->table, key_at(index), &found);
    }
    assert_int_equal(was_there, before.key != 0);
    assert_memory_equal(&found, &before, sizeof found);
}

static void check_look_ups(const struct model *model)
{
    for (size_t i = 0; i < KEY_COUNT; i++) {
        struct allocation found = {0};

        assert_int_equal(allocation_table_find(&model->table, key_at(i), &found),
                         model->held[i].key != 0);
        assert_memory_equal(&found, &model->held[i], sizeof found);
    }
}

static void visit_and_change_sites(struct model *model)
{
    struct map unvisited = {0};
    uint64_t cursor = 0;

    for (size_t i = 0; i < KEY_COUNT; i++)
        if (model->held[i].key)
            map_put(&unvisited, model->held[i].key, (uintptr_t)&model->held[i]);
    for (struct allocation found; allocation_table_next(&model->table, &cursor, &found);) {
        struct allocation *held = map_get_pointer(&unvisited, found.key);

        assert_non_null(held);
        assert_memory_equal(&found, held, sizeof found);
        map_remove(&unvisited, found.key);
        held->site = (uint32_t)random_value(model, 32);
        allocation_table_set_site(&model->table, cursor, held->site);
    }
    assert_int_equal(unvisited.count, 0);
    map_free(&unvisited);
}

static void the_table_agrees_with_a_model_as_it_fills_and_empties(void **state)
{
    static const uint32_t put_percents[] = {90, 50, 1};
    AUTO_FREE struct model *model = memory_zeroed(1, sizeof *model);

    (void)state;
    model->seed = 1;
    for (size_t phase = 0; phase < PHASE_COUNT; phase++) {
        for (size_t i = 0; i < PHASE_STEPS; i++, model->step++)
            change_one(model, put_percents[phase % ARRAY_COUNT(put_percents)]);
        visit_and_change_sites(model);
        check_look_ups(model);
    }
    allocation_table_free(&model->table);
}

static void put_block(struct allocation_table *table, uint64_t index, uint64_t size_bytes)
{
    struct allocation block = {.key = 1 + index * size_bytes,
                               .timestamp = index << 16,
                               .bytes = size_bytes,
                               .count = 1,
                               .site = 1,
                               .birth = (uint32_t)(index >> 12)};
    struct allocation found;

    assert_false(allocation_table_put(table, &block, &found));
}

static void a_block_takes_under_30_bytes_whatever_its_size(void **state)
{
    (void)state;
    for (uint64_t size_bytes = 16; size_bytes <= 2048; size_bytes += MAX(16, size_bytes / 8)) {
        struct allocation_table table = {0};

        for (uint64_t i = 0; i < LARGE_COUNT; i++)
            put_block(&table, i, size_bytes);
        assert_in_range(allocation_table_bytes(&table), 0, LARGE_COUNT * MAX_BYTES_PER_BLOCK);
        allocation_table_free(&table);
    }
}

static void blocks_that_come_and_go_at_new_addresses_leave_nothing_behind(void **state)
{
    struct allocation_table table = {0};
    struct allocation found;

    (void)state;
    for (uint64_t i = 0; i < LARGE_COUNT; i++) {
        put_block(&table, i, 1 << 20);
        assert_true(allocation_table_remove(&table, 1 + (i << 20), &found));
    }
    assert_in_range(allocation_table_bytes(&table), 0, 16384);
    allocation_table_free(&table);
}

int run_allocation_table_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_agrees_with_a_model_as_it_fills_and_empties),
        cmocka_unit_test(a_block_takes_under_30_bytes_whatever_its_size),
        cmocka_unit_test(blocks_that_come_and_go_at_new_addresses_leave_nothing_behind),
    };

    return cmocka_run_group_tests_name("allocation table", tests, NULL, NULL);
}

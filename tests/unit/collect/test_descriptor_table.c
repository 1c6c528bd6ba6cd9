/* What a process's table of descriptors keeps of their closing. */
#include "../unit.h"

#include "collect/io/descriptor_table.h"

/* Daemons do that, up to a limit that is a million in many containers. */
TEST(closing_every_number_in_turn_takes_no_room)
{
    struct descriptor_table table = {0};

    for (uint64_t fd = 0; fd < 100000; fd++)
        descriptor_table_close(
            &table, &(struct hook_record){.address = fd, .amount = 1, .timestamp = fd + 1});
    assert_int_equal(table.entries.count, 0);
    descriptor_table_free(&table);
}

int run_descriptor_table_tests(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(closing_every_number_in_turn_takes_no_room),
    };

    return cmocka_run_group_tests_name("descriptor table", tests, NULL, NULL);
}

/* What the unit tests share: cmocka, seeded randomness, and the list of groups. */
#ifndef DPROF_TESTS_UNIT_H
#define DPROF_TESTS_UNIT_H

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/hash.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

/* cmocka's assert_float_equal takes NaN and infinity for equal to anything. */
static inline void assert_near(double found, double expected, double tolerance)
{
    if (!(fabs(found - expected) <= tolerance))
        fail_msg("%g is not within %g of %g", found, tolerance, expected);
}

/* A number below `limit`. The sequence depends on the seed alone. */
static inline uint32_t random_below(uint64_t *seed, size_t limit)
{
    return (uint32_t)(hash_mix(++*seed, 1) % limit);
}

/* Each returns the number of failures. */
int run_base_tests(void);
int run_cells_tests(void);
int run_snapshot_tests(void);
int run_query_tests(void);
int run_pattern_tests(void);
int run_function_sums_tests(void);
int run_memory_tests(void);
int run_symbols_tests(void);
int run_line_table_tests(void);
int run_unwinder_tests(void);
int run_cfi_tests(void);
int run_code_tests(void);
int run_jit_map_tests(void);
int run_target_tests(void);
int run_limits_tests(void);
int run_page_owners_tests(void);
int run_word_filter_tests(void);
int run_waits_tests(void);
int run_sampling_tests(void);
int run_allocation_table_tests(void);
int run_live_allocations_tests(void);
int run_hook_feed_tests(void);
int run_lock_blame_tests(void);
int run_descriptor_table_tests(void);
int run_descriptor_text_tests(void);
int run_detour_plan_tests(void);
int run_seccomp_filter_tests(void);
int run_past_waits_tests(void);
int run_blame_tests(void);
int run_blocking_calls_tests(void);
int run_poll_bias_tests(void);
int run_preemptions_tests(void);
int run_run_phases_tests(void);
int run_sampled_wakers_tests(void);
int run_seen_waits_tests(void);
int run_wait_shares_tests(void);
int run_wait_sites_tests(void);
int run_wait_start_tests(void);

#endif

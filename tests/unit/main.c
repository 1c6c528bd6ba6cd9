#include "unit.h"

int main(void)
{
    return run_base_tests() + run_cells_tests() + run_snapshot_tests() + run_query_tests() +
               run_pattern_tests() + run_function_sums_tests() + run_memory_tests() +
               run_symbols_tests() + run_line_table_tests() + run_unwinder_tests() +
               run_cfi_tests() + run_code_tests() + run_jit_map_tests() + run_target_tests() +
               run_waits_tests() + run_past_waits_tests() + run_blame_tests() +
               run_blocking_calls_tests() + run_sampling_tests() + run_allocation_table_tests() +
               run_live_allocations_tests() + run_hook_feed_tests() + run_lock_blame_tests() +
               run_descriptor_table_tests() + run_descriptor_text_tests() +
               run_detour_plan_tests() + run_seccomp_filter_tests() + run_poll_bias_tests() +
               run_preemptions_tests() + run_run_phases_tests() + run_sampled_wakers_tests() +
               run_seen_waits_tests() + run_wait_shares_tests() + run_wait_sites_tests() +
               run_wait_start_tests() + run_limits_tests() + run_page_owners_tests() +
               run_word_filter_tests() !=
           0;
}

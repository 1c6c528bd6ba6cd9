/* Locks: their counts, waits and holds. */
#include "hooks/locks/locks.h"

static void start_thread(struct thread *thread, bool is_reused, bool is_early)
{
    (void)is_reused;
    *LOCK_STATE(thread) = (struct lock_state){.budget = budget_create(is_early)};
}

const struct resource locks_resource = {
    .map = lock_table_start,
    .reset = lock_table_reset,
    .start_thread = start_thread,
};

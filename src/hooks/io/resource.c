/* I/O: descriptors, their names, and the calls and requests on them. */
#include <fcntl.h>
#include <string.h>

#include "hooks/io/io_state.h"
#include "hooks/io/naming.h"
#include "hooks/io/native_aio.h"
#include "hooks/io/stdio_tables.h"
#include "hooks/io/uring.h"

static __thread uint32_t fork_serial;

static void load(void)
{
    native_aio_start();
    uring_start();
}

/* In a running program, each of what may be many descriptors is named when it is first used. */
static void announce(bool is_new_program)
{
    if (!process_wants(COLLECTED_IO))
        return;
    naming_by_asking(AT_FDCWD);
    if (is_new_program)
        naming_of_inherited();
    stdio_tables_patch(true);
}

static void fall_asleep(void)
{
    stdio_tables_patch(false);
}

static void reset(void)
{
    uring_reset();
    naming_reset();
}

static void start_thread(struct thread *thread, bool is_reused, bool is_early)
{
    if (is_reused && IO_STATE(thread)->gap)
        memset(IO_STACK_CACHE(thread), 0, sizeof(struct stack_cache));
    *IO_STATE(thread) = (struct io_state){.budget = budget_create(is_early)};
}

/* By these two records, the child inherits the names of its descriptors. */
static void before_fork(void)
{
    if (!process_wants(COLLECTED_IO))
        return;
    fork_serial = __atomic_add_fetch(&process.header->serial, 1, __ATOMIC_RELAXED);
    thread_note((struct hook_record){.type = HOOK_FORK, .amount = fork_serial});
}

static void start_child(void)
{
    if (process_wants(COLLECTED_IO))
        thread_note((struct hook_record){.type = HOOK_FORKED, .amount = fork_serial});
}

const struct resource io_resource = {
    .load = load,
    .map = naming_start,
    .announce = announce,
    .sleep = fall_asleep,
    .reset = reset,
    .stop = naming_stop,
    .start_thread = start_thread,
    .before_fork = before_fork,
    .start_child = start_child,
};

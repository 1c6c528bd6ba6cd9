#include "hooks/core/sandbox.h"

#include <string.h>

#include "hooks/core/thread.h"
#include "hooks/pool/pool_mapping.h"
#include "hooks/sys/kernel.h"
#include "hooks/sys/proc_lines.h"
#include "preflight/seccomp_filter.h"

#define MODE_KEY "Seccomp:\t"
#define COUNT_KEY "Seccomp_filters:\t"

static uint32_t known_count; /* inherited, and seen since */
static bool has_seen_filter;

/* Before Linux 5.9 there is only the first line, so any number of filters count as one. */
static void find_count(void *count, const char *line)
{
    if (!strncmp(line, MODE_KEY, strlen(MODE_KEY)))
        *(uint32_t *)count = line[strlen(MODE_KEY)] != '0';
    else if (!strncmp(line, COUNT_KEY, strlen(COUNT_KEY)))
        *(uint32_t *)count =
            (uint32_t)hook_setting_take_number(&(const char *){line + strlen(COUNT_KEY)}, 10);
}

static uint32_t count_filters(void)
{
    uint32_t count = 0;

    proc_lines_read("/proc/thread-self/status", find_count, &count);
    return count;
}

uint32_t sandbox_start(void)
{
    return known_count = count_filters();
}

/* This may be the last chance to get memory. */
static void prepare(void)
{
    thread_announce();
    control.request.check = 0;
    if (SHARED_ACQUIRE(control.state) == HOOKS_AWAKE)
        pool_mapping_reach(process.pool, process.pool->chunk_count);
}

void sandbox_expect(void)
{
    prepare();
    kernel_suspect(!SHARED_LOAD(has_seen_filter));
}

void sandbox_before_filter(bool is_for_all_threads)
{
    prepare();
    kernel_pause(is_for_all_threads);
}

/* Without the counter, reading the clock may take a call. */
static void forbid(uint64_t calls)
{
    const long arguments[OWN_CALL_ARGUMENTS] = {CLOCK_MONOTONIC};

    kernel_forbid(calls);
    if (SHARED_ACQUIRE(control.state) == HOOKS_AWAKE &&
        !(process.setting.flags & HOOK_USES_COUNTER) &&
        (calls >> own_calls_find(SYS_clock_gettime, arguments) & 1))
        thread_give_up(PROGRAM_CONFINED);
}

void sandbox_after_filter(const struct sock_fprog *program)
{
    uint64_t forbidden = 0;

    for (size_t i = 0; program && i < own_call_count; i++)
        if (!seccomp_filter_allows(program->filter, program->len, &own_calls[i]))
            forbidden |= UINT64_C(1) << i;
    if (program) {
        forbid(forbidden);
        __atomic_fetch_add(&known_count, 1, __ATOMIC_RELAXED);
        SHARED_STORE(has_seen_filter, true);
        kernel_suspect(false);
    }
    kernel_resume();
}

void sandbox_lose_clock(void)
{
    thread_announce();
    thread_give_up(PROGRAM_CONFINED);
}

void sandbox_lose_calls(void)
{
    prepare();
    forbid(UINT64_MAX);
}

bool sandbox_is_harmless(void)
{
    return count_filters() <= SHARED_LOAD(known_count);
}

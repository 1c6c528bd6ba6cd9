#include "collect/heap/allocation_check.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "procfs/maps.h"

enum {
    COST_FACTOR = 400,
};

#define WORK_NS (250 * NS_PER_US)
#define FINAL_WORK_NS (100 * NS_PER_MS)
#define ROUND_INTERVAL_NS (300 * NS_PER_MS)

struct findings {
    VEC(struct hook_record) releases;
    uint64_t mapped_end;
};

static void add_release(struct findings *findings, enum acquired_kind kind, uint64_t start,
                        uint64_t amount)
{
    vec_push(&findings->releases,
             (struct hook_record){.kind = (uint8_t)kind, .address = start, .amount = amount});
}

/* Returns whether it has come to the last. */
static bool check_descriptors(struct findings *findings, const struct live_allocations *live,
                              pid_t pid, uint64_t *cursor, uint64_t end_ns)
{
    struct allocation allocation;
    struct stat status;
    char path[64];

    while (allocation_table_next(&live->tables[ACQUIRED_DESCRIPTOR], cursor, &allocation)) {
        snprintf(path, sizeof path, "/proc/%d/fd/%u", pid, (unsigned)allocation.key - 1);
        if (lstat(path, &status) != 0 && errno == ENOENT)
            add_release(findings, ACQUIRED_DESCRIPTOR, allocation.key - 1, 1);
        if (clock_now_ns() > end_ns)
            return false;
    }
    return true;
}

static void note_hole(void *context, const struct maps_line *line)
{
    struct findings *findings = context;

    if (line->start > findings->mapped_end)
        add_release(findings, ACQUIRED_MAPPING, findings->mapped_end,
                    line->start - findings->mapped_end);
    findings->mapped_end = line->end;
}

/* Reading the mappings holds up the process's own mmap, and only after an attach can it have a
 * pointer that passes the hook for munmap by. Returns whether the process is done. */
static bool check_process(struct allocation_check *check, const struct consumer *heap,
                          struct heap_totals *totals, uint64_t end_ns)
{
    const struct feed_process *process = heap->feed->processes.items[check->process_index];
    struct live_allocations *live = consumer_process(heap, process);
    pid_t pid = (pid_t)process->owner.pid;
    struct findings findings = {0};

    if (process->has_inner_pid || process->is_replaced)
        return true;

    bool is_done = check_descriptors(&findings, live, pid, &check->cursor, end_ns);

    if (is_done && heap->feed->is_late && live->mappings.count)
        procfs_read_maps(pid, note_hole, &findings);
    /* A process that is ending has lost everything, but what it held is to stay in the profile. */
    if (findings.releases.count && procfs_is_alive(pid, pid)) {
        for (size_t i = 0; i < findings.releases.count; i++) {
            findings.releases.items[i].timestamp = heap->feed->reached_timestamp;
            live_allocations_release(live, totals, &findings.releases.items[i], 0);
        }
    }
    vec_free(&findings.releases);
    return is_done;
}

void allocation_check_advance(struct allocation_check *check, const struct consumer *heap,
                              struct heap_totals *totals)
{
    const struct hook_feed *feed = heap->feed;
    uint64_t start_ns = clock_now_ns();
    uint64_t cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    uint64_t end_ns = start_ns + (feed->is_stopped ? FINAL_WORK_NS : WORK_NS);

    if (feed->is_stopped)
        *check = (struct allocation_check){0};
    if (start_ns < check->next_ns || !feed->is_caught_up)
        return;
    while (check->process_index < feed->processes.count && clock_now_ns() < end_ns &&
           check_process(check, heap, totals, end_ns))
        *check = (struct allocation_check){.process_index = check->process_index + 1};
    if (check->process_index >= feed->processes.count)
        *check = (struct allocation_check){.next_ns = start_ns + ROUND_INTERVAL_NS};
    check->next_ns = MAX(
        check->next_ns, start_ns + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns) * COST_FACTOR);
}

#include "collect/resident/anonymous_parts.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/os/io.h"

enum {
    MAX_GUARD_BYTES = 1 << 20,
    ABOVE_STACK_BYTES = 16 * 1024, /* the thread's own data, which may adjoin another mapping */
};

#define ROUND_INTERVAL_NS NS_PER_S

static const struct credit_terms terms = {1000, 100 * NS_PER_MS, 5 * NS_PER_MS};

struct mappings {
    u64_vec stack_pointers; /* in order */
    int pagemap_fd;
    struct maps_line last;
    uint64_t stack_bytes;
    /* The data that may have the allocator's first arena: */
    uint64_t data_start;
    uint64_t data_end;
};

/* A thread's stack has a guard below it. A stack pointer elsewhere is a fiber's, on the heap. A
 * mapping of a stack's usual size counts whole, since its thread may be unseen, deep down, or gone.
 */
static uint64_t find_stack_end(const struct mappings *mappings, const struct maps_line *line)
{
    const uint64_t *sp = vec_floor(&mappings->stack_pointers, line->end - 1);
    const struct maps_line *last = &mappings->last;
    bool has_guard = last->end == line->start && !last->is_readable && !last->inode &&
                     last->end - last->start <= MAX_GUARD_BYTES;

    if (!strcmp(line->path, "[stack]"))
        return line->end;
    if (has_guard && line->is_writable && !line->inode && powerof2(line->end - line->start))
        return line->end;
    return has_guard && sp && *sp >= line->start ? MIN(*sp + ABOVE_STACK_BYTES, line->end)
                                                 : line->start;
}

static void add_mapping(void *context, const struct maps_line *line)
{
    struct mappings *mappings = context;

    mappings->stack_bytes +=
        pagemap_count_bytes(mappings->pagemap_fd, line->start, find_stack_end(mappings, line));
    if (line->is_writable && line->inode && (!mappings->data_end || glibc_is_library(line))) {
        mappings->data_start = line->start;
        mappings->data_end = line->end;
    }
    mappings->last = *line;
}

/* glibc keeps a thread's list of robust mutexes above its stack. The last walk may have been cut.
 */
static uint64_t find_outermost(const struct thread *thread)
{
    uintptr_t list = 0;
    size_t size_bytes;

    return syscall(SYS_get_robust_list, thread->tid, &list, &size_bytes) == 0 && list
               ? list
               : thread->outermost_sp;
}

/* A process that hasn't run is as it was. */
static void start_process(struct anonymous_parts *parts, struct resident_process *process,
                          const struct target *target)
{
    struct mappings mappings = {0};
    bool has_run = !process->stack_bytes;

    vec_for_each_value (const struct thread *, thread, &target->threads)
        has_run |= thread->process->pid == process->pid &&
                   thread->active_ns + ROUND_INTERVAL_NS >= parts->last_round_start_ns;
    if (has_run) {
        vec_for_each_value (const struct thread *, thread, &target->threads)
            if (thread->process->pid == process->pid && thread->tid != process->pid)
                vec_push(&mappings.stack_pointers, find_outermost(thread));
        vec_sort(&mappings.stack_pointers, vec_compare_leading_key);
        mappings.pagemap_fd = pagemap_open(process->tid);
        if (procfs_read_maps(process->tid, add_mapping, &mappings)) {
            process->stack_bytes = (int64_t)mappings.stack_bytes;
            process->has_kept_bytes = free_lists_start(&parts->free_lists, process->tid,
                                                       mappings.data_start, mappings.data_end);
        }
        io_close(&mappings.pagemap_fd);
    }
    vec_free(&mappings.stack_pointers);
}

/* Long lists take many turns, in which the sum so far is a lower bound. */
static void follow_lists(struct anonymous_parts *parts, struct resident_process *process,
                         uint64_t deadline_ns)
{
    struct free_lists *lists = &parts->free_lists;

    free_lists_follow(lists, process->tid, (uint64_t)process->bytes.anonymous, deadline_ns);
    process->kept_bytes =
        MAX((int64_t)lists->sum_bytes, lists->lists.count ? process->kept_bytes : 0);
}

void anonymous_parts_advance(struct anonymous_parts *parts, const resident_process_vec *processes,
                             const struct target *target)
{
    if (!parts->serial && clock_now_ns() < parts->round_start_ns + ROUND_INTERVAL_NS)
        return;

    uint64_t deadline_ns = credit_begin(&parts->credit, terms);
    bool is_done = true;

    if (!parts->serial && clock_now_ns() < deadline_ns) {
        parts->last_round_start_ns = parts->round_start_ns;
        parts->round_start_ns = clock_now_ns();
    }
    vec_for_each_value (struct resident_process *, process, processes) {
        if (process->serial < parts->serial || !process->thread)
            continue;
        if (process->serial > parts->serial && clock_now_ns() < deadline_ns) {
            parts->serial = process->serial;
            parts->free_lists.lists.count = 0;
            start_process(parts, process, target);
        }
        if (process->serial == parts->serial && parts->free_lists.lists.count)
            follow_lists(parts, process, deadline_ns);
        is_done = process->serial == parts->serial && !parts->free_lists.lists.count;
        if (!is_done)
            break;
    }
    if (is_done)
        parts->serial = 0;
    credit_end(&parts->credit);
}

void anonymous_parts_free(struct anonymous_parts *parts)
{
    vec_free(&parts->free_lists.lists);
}

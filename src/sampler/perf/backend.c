/* The perf back end, which stops no thread. This is its main loop: when to drain, to look at /proc,
 * and to change the events. */
#include "sampler/perf/backend.h"

#include <errno.h>

#include "base/clock.h"
#include "sampler/perf/errors.h"
#include "sampler/perf/records.h"
#include "sampler/perf/thread.h"
#include "symbols/kernel_symbols.h"

enum {
    DEFAULT_HZ = 499,
    RECENT_TICKS_MASK = (1 << 20) - 1,
    MAX_RECENT_OVERFLOWS = 3,
    MAX_LOAD_PERCENT = 50,
    CHECKED_THREADS_PER_TICK = 4,
};

#define REFRESH_INTERVAL_NS NS_PER_S

struct perf_sampler {
    struct sampler *sampler;
    struct perf_events events;
    struct perf_bursts bursts;
    struct perf_accounting accounting;
    struct perf_records records;
    uint32_t overflow_history; /* a bit for each recent tick */
    uint64_t next_refresh_ns;
    uint64_t sources_due_ns;

    /* For finding new CPUs: */
    size_t next_checked_thread;
    uint64_t next_check_ns;
    pid_t vanished_tid; /* it has ended, and no record has said so yet */
    bool lacks_cpu;     /* one was refused a ring */
};

static void note_uncovered(struct perf_sampler *perf)
{
    struct error cause;

    if (!perf->events.open_errno || perf->events.open_errno == ESRCH)
        return;
    perf_explain_error(perf->events.open_errno, perf->events.failed_pid, &cause);
    sampler_notice(perf->sampler,
                   "some threads are not sampled, and their time shows as " MARKER_UNSAMPLED ": %s",
                   cause.message);
}

/* Catches up with /proc after records were missed. */
static void resync(struct perf_sampler *perf, bool reloads_maps)
{
    struct target *target = &perf->sampler->target;
    struct map reloaded = {0};

    target_refresh(target);
    for (size_t i = 0; reloads_maps && i < target->threads.count; i++) {
        const struct thread *thread = target->threads.items[i];

        if (!map_get(&reloaded, (uint64_t)thread->process->pid)) {
            map_put(&reloaded, (uint64_t)thread->process->pid, true);
            target_reload_maps(target, thread, true);
        }
    }
    map_free(&reloaded);
    perf->records.needs_resync = false;
    perf->next_refresh_ns = clock_now_ns() + REFRESH_INTERVAL_NS;
}

/* A thread found in /proc may be the child of an uncovered one. Its first record will tell. */
static void thread_found(struct sampler *sampler, struct thread *thread)
{
    const struct perf_sampler *perf = sampler->backend;

    thread_account(thread)->is_uncovered =
        perf->events.open_errno && perf->events.open_errno != ESRCH;
    perf_accounting_rebase_thread(thread);
}

static void thread_removed(struct sampler *sampler, struct thread *thread)
{
    struct perf_sampler *perf = sampler->backend;

    perf_events_close_dummy(&perf->events, thread);
    vec_for_each_value (struct perf_source *, source, &perf->records.sources)
        source->ops->thread_gone(source, thread, true);
    if (thread->process->thread_count == 1)
        perf_accounting_note_process_end(&perf->accounting, thread->process);
}

void *perf_backend_add_source(struct sampler *sampler, const struct perf_source_ops *ops,
                              size_t size_bytes)
{
    struct perf_sampler *perf = sampler->backend;
    struct perf_source *source = memory_zeroed(1, size_bytes);

    *source = (struct perf_source){.ops = ops, .sampler = sampler, .events = &perf->events};
    vec_push(&perf->records.sources, source);
    return source;
}

static void run_sources(struct perf_sampler *perf, uint64_t drained_ns)
{
    perf->sources_due_ns = UINT64_MAX;
    vec_for_each_value (struct perf_source *, source, &perf->records.sources) {
        uint64_t due_ns = source->ops->run(source, drained_ns);

        perf->sources_due_ns = MIN(perf->sources_due_ns, due_ns);
    }
}

static void stop_sources(struct perf_sampler *perf)
{
    uint64_t now_ns = clock_now_ns();

    vec_for_each_value (struct perf_source *, source, &perf->records.sources)
        source->ops->stop(source, now_ns);
    perf->sources_due_ns = 0;
}

static void flush_sources(struct sampler *sampler, uint64_t end_ns, bool is_final)
{
    struct perf_sampler *perf = sampler->backend;

    if (is_final)
        perf_records_drain(&perf->records, end_ns);
    vec_for_each_value (struct perf_source *, source, &perf->records.sources)
        if (source->ops->flush)
            source->ops->flush(source, end_ns, is_final);
}

static void close_events(struct perf_sampler *perf)
{
    const struct target *target = &perf->sampler->target;

    while (perf->records.sources.count)
        perf_source_destroy(perf->records.sources.items[--perf->records.sources.count]);
    for (size_t i = 0; i < target->threads.count; i++)
        perf_events_close_dummy(&perf->events, target->threads.items[i]);
    perf_bursts_close(&perf->bursts, &perf->events);
    perf_events_free(&perf->events);
}

/* Delivers all that the events have measured so far. */
static void flush(struct perf_sampler *perf)
{
    uint64_t now_ns = clock_now_ns();

    perf_records_drain(&perf->records, now_ns);
    perf_records_flush_lost(&perf->records);
    perf_accounting_reconcile(&perf->accounting, now_ns, true);
}

static void reattach(struct perf_sampler *perf, unsigned frequency_hz, uint32_t stack_bytes)
{
    flush(perf);
    perf_bursts_close(&perf->bursts, &perf->events);
    perf->events.frequency_hz = perf->sampler->frequency_hz = frequency_hz;
    perf->events.stack_bytes = stack_bytes;
    if (!perf_events_attach(&perf->events, &perf->sampler->target, false))
        perf->records.needs_resync = true;
    perf_accounting_start(&perf->accounting);
    note_uncovered(perf);
    perf->overflow_history = 0;
    perf->records.reported_lost = 0;
    perf->records.was_throttled = false;
}

static void adapt(struct perf_sampler *perf, bool has_overflowed)
{
    struct perf_events *events = &perf->events;
    uint32_t longest_bytes =
        (uint32_t)MIN(PERF_MAX_STACK_BYTES, events->rings.items[0].size_bytes / 8);

    perf->overflow_history = (perf->overflow_history << 1 | has_overflowed) & RECENT_TICKS_MASK;

    bool is_behind = backend_is_overloaded(perf->sampler, MAX_LOAD_PERCENT) ||
                     __builtin_popcount(perf->overflow_history) >= MAX_RECENT_OVERFLOWS;

    if ((is_behind || perf->records.was_throttled) && events->frequency_hz / 2 >= PERF_MIN_HZ) {
        sampler_notice(perf->sampler, "the rate was lowered to %u Hz, because %s",
                       events->frequency_hz / 2,
                       is_behind ? "dprof could not keep up" : "the kernel throttled it");
        reattach(perf, events->frequency_hz / 2, events->stack_bytes);
    } else if (perf->records.needs_longer_stacks && events->stack_bytes < longest_bytes) {
        reattach(perf, events->frequency_hz, longest_bytes);
    }
}

/* What the target did on a new CPU left no records, so that is looked up in /proc. */
static void cover_new_cpus(struct perf_sampler *perf)
{
    struct perf_events *events = &perf->events;
    const struct target *target = &perf->sampler->target;
    struct cpu_list cpus = events->cpus;
    size_t old_count = events->rings.count;
    struct error error;

    cpu_list_add_usual(&cpus);
    for (size_t i = 0; i < MIN(CHECKED_THREADS_PER_TICK, target->threads.count); i++)
        cpu_list_add_allowed(
            &cpus, target->threads.items[perf->next_checked_thread++ % target->threads.count]->tid);
    if (!memcmp(&cpus, &events->cpus, sizeof cpus))
        return;
    if (!perf_events_add_cpus(events, &cpus, &error)) {
        sampler_notice(perf->sampler,
                       "a new CPU is not sampled, and its time shows as " MARKER_UNSAMPLED ": %s",
                       error.message);
        perf->lacks_cpu = true;
    }
    perf->accounting.has_missed_cpu = true;
    if (events->rings.count > old_count) {
        reattach(perf, events->frequency_hz, events->stack_bytes);
        stop_sources(perf);
        resync(perf, true);
    }
    perf->accounting.has_missed_cpu = perf->lacks_cpu;
}

/* An exit leaves no record on a CPU without events, nor while they are off. */
static bool needs_refresh(const struct perf_sampler *perf, uint64_t drained_ns)
{
    return drained_ns >= perf->next_refresh_ns &&
           (perf->sampler->is_paused || perf->lacks_cpu ||
            cpu_account_count_uncovered(&perf->sampler->target));
}

/* The target can run, and end, on a CPU that dprof never learns of. Checking one thread in each
 * second keeps the recording from waiting for ever. Its record may still be on its way, so only the
 * next tick decides. */
static void check_for_missed_exit(struct perf_sampler *perf, uint64_t drained_ns)
{
    struct target *target = &perf->sampler->target;
    const struct thread *thread = target_thread(target, perf->vanished_tid);
    struct task_stat stat;

    if (thread && !thread_account(thread)->is_uncovered)
        perf->records.needs_resync = perf->accounting.has_missed_cpu = true;
    perf->vanished_tid = 0;
    if (drained_ns < perf->next_check_ns || !target->threads.count)
        return;
    perf->next_check_ns = drained_ns + REFRESH_INTERVAL_NS;
    thread = target_thread(target, perf->sampler->launched_pid);
    if (!thread)
        thread = target->threads.items[0];
    if (!procfs_read_stat(thread->process->pid, thread->tid, &stat) || stat.state == 'Z')
        perf->vanished_tid = thread->tid;
}

static uint64_t other_work_due_ns(const struct perf_sampler *perf)
{
    uint64_t due_ns = backend_other_work_due_ns(perf->sampler);

    return perf->sampler->is_paused
               ? due_ns
               : MIN(MIN(due_ns, perf_bursts_due_ns(&perf->bursts)),
                     MIN(perf->sources_due_ns, perf_periods_due_ns(&perf->events.periods)));
}

static void do_other_work(struct perf_sampler *perf, uint64_t drained_ns)
{
    backend_do_other_work(perf->sampler);
    if (perf->sampler->is_paused)
        return;
    run_sources(perf, drained_ns);
    perf_periods_vary(&perf->events.periods, perf_events_period_ns(&perf->events));
    perf_bursts_run(&perf->bursts, &perf->events);
}

/* The off-CPU sampler needs to know of new threads and mappings at once. Samples can wait, and cost
 * much less in batches, while the unwinder's tables are in the cache. But some estimates need them
 * in order with the switches. */
static bool has_urgent_records(struct perf_sampler *perf)
{
    if (perf->sampler->orders_samples)
        return true;
    for (size_t i = 0; i < perf->events.rings.count; i++)
        if (perf_ring_has_side_band(&perf->events.rings.items[i]))
            return true;
    return false;
}

static enum sampler_status run_until(struct sampler *sampler, uint64_t deadline_ns, int wake_fd)
{
    struct perf_sampler *perf = sampler->backend;
    struct pollfd wake = {.fd = wake_fd, .events = POLLIN};
    uint64_t drained_ns = MIN(clock_now_ns(), deadline_ns);
    bool has_overflowed = false;

    do {
        uint64_t interval_ns = perf_events_fill_time_ns(&perf->events) * 2 / 5;
        uint64_t drain_ns = MIN(drained_ns + interval_ns, deadline_ns);

        if (clock_poll_until(&wake, 1, MIN(drain_ns, other_work_due_ns(perf))))
            return SAMPLER_WOKEN;

        uint64_t now_ns = clock_now_ns();

        if (now_ns < drain_ns && !has_urgent_records(perf)) {
            perf_records_drain_sources(&perf->records, now_ns);
            do_other_work(perf, now_ns);
            continue;
        }
        drained_ns = MIN(clock_now_ns(), deadline_ns);
        if (perf_records_drain(&perf->records, drained_ns)) {
            has_overflowed = perf->accounting.has_lost_samples = perf->records.needs_resync = true;
            drained_ns = clock_now_ns();
            perf_records_drain(&perf->records, drained_ns);
            perf_records_flush_lost(&perf->records);
        }
        do_other_work(perf, drained_ns);
    } while (drained_ns < deadline_ns && !backend_has_ended(sampler));

    /* While records wait in the rings, /proc is ahead of them. */
    bool is_current = clock_now_ns() - drained_ns < 20 * NS_PER_MS;

    if (is_current && !sampler->is_paused) {
        cover_new_cpus(perf);
        check_for_missed_exit(perf, drained_ns);
    }
    if (is_current && (perf->records.needs_resync || needs_refresh(perf, drained_ns)))
        resync(perf, perf->records.needs_resync);
    if (backend_has_ended(sampler))
        return SAMPLER_ENDED;
    if (sampler->is_paused)
        return SAMPLER_ON_TIME;
    if (is_current)
        perf_accounting_reconcile(&perf->accounting, drained_ns, false);
    if (is_current || has_overflowed)
        adapt(perf, has_overflowed);
    return has_overflowed && drained_ns > deadline_ns ? SAMPLER_GAP : SAMPLER_ON_TIME;
}

static void pause_events(struct sampler *sampler)
{
    struct perf_sampler *perf = sampler->backend;

    perf_events_switch(&perf->events.fds, false);
    flush(perf);
    stop_sources(perf);
}

/* Events that are off report no threads and no mappings. */
static void resume_events(struct sampler *sampler)
{
    struct perf_sampler *perf = sampler->backend;

    perf_events_switch(&perf->events.fds, true);
    resync(perf, true);
    perf_accounting_rebase(&perf->accounting);
}

static void finish(struct sampler *sampler)
{
    pause_events(sampler);
    close_events(sampler->backend);
}

static void destroy(struct sampler *sampler)
{
    struct perf_sampler *perf = sampler->backend;

    close_events(perf);
    module_destroy(perf->records.kernel);
    vec_free(&perf->records.sources);
    vec_free(&perf->records.merge.heap);
    free(perf);
}

/* Every process that the user named needs at least one thread with events. */
static bool check_coverage(const struct perf_sampler *perf, const struct sampler_config *config,
                           struct error *error)
{
    const struct target *target = &perf->sampler->target;

    for (size_t i = 0; i < config->pid_count && perf->events.open_errno; i++) {
        bool is_covered = perf->events.fds.count && perf->events.open_errno == EMFILE;

        for (size_t j = 0; j < target->threads.count && !is_covered; j++)
            is_covered = target->threads.items[j]->process->pid == config->pids[i] &&
                         !thread_account(target->threads.items[j])->is_uncovered;
        if (!is_covered && target_process(target, config->pids[i]))
            return perf_explain_error(perf->events.open_errno, config->pids[i], error);
    }
    return true;
}

static bool attach(struct perf_sampler *perf, const struct sampler_config *config,
                   struct error *error)
{
    struct sampler *sampler = perf->sampler;

    sampler->start_ns = clock_now_ns();
    perf_events_attach(&perf->events, &sampler->target, config->is_launched);
    if (!check_coverage(perf, config, error))
        return false;
    /* Only now does every later mapping leave a record. */
    if (!config->is_launched)
        resync(perf, true);
    perf_accounting_start(&perf->accounting);
    return true;
}

static bool start(struct sampler *sampler, const struct sampler_config *config, struct error *error)
{
    struct perf_sampler *perf = memory_zeroed(1, sizeof *perf);
    unsigned wanted_hz = config->frequency_hz ? config->frequency_hz : DEFAULT_HZ;
    unsigned allowed_hz = MIN(wanted_hz, perf_events_highest_hz());

    perf->sampler = perf->accounting.sampler = perf->records.sampler = sampler;
    perf->accounting.events = perf->records.events = &perf->events;
    perf->accounting.bursts = perf->records.bursts = &perf->bursts;
    perf->records.accounting = &perf->accounting;
    sampler->backend = perf;
    if (!perf_events_init(&perf->events, allowed_hz, error) || !attach(perf, config, error)) {
        destroy(sampler);
        return false;
    }

    uint64_t kernel_text = perf->events.sees_kernel ? kernel_symbols_text_start() : 0;

    if (kernel_text) {
        perf->records.kernel = module_create(MARKER_KERNEL, MODULE_KERNEL);
        perf->records.kernel->kernel_text = kernel_text;
    }
    sampler->frequency_hz = perf->events.frequency_hz;
    if (sampler->frequency_hz < wanted_hz)
        sampler_notice(sampler, "the rate was lowered to %u Hz, to fit %s", sampler->frequency_hz,
                       sampler->frequency_hz < allowed_hz
                           ? "the locked memory that `ulimit -l` leaves for buffers"
                           : "kernel.perf_event_max_sample_rate");
    note_uncovered(perf);
    return true;
}

const struct backend_ops perf_backend = {
    .name = "perf",
    .follows_mappings = true,
    .thread_bytes = sizeof(struct perf_thread),
    .start = start,
    .destroy = destroy,
    .thread_found = thread_found,
    .thread_removed = thread_removed,
    .run_until = run_until,
    .flush = flush_sources,
    .pause = pause_events,
    .resume = resume_events,
    .finish = finish,
};

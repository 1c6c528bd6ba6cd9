#include "collect/collector.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "base/os/thread.h"
#include "collect/collection.h"
#include "collect/orphans.h"

enum {
    CLOSING_FACTOR = 4, /* a tick lasts at least that many times what it costs to close one */
};

#define FINAL_SYMBOL_PATIENCE_NS (30 * NS_PER_S)

struct collector {
    struct collector_config config;
    struct collection collection;
    struct orphans orphans;
    bool has_given_up; /* on those */
    atomic_bool has_outlived_command;
    bool has_finished;
    bool has_signalled_others;
    VEC(struct tick_queue *) queues;
    pthread_t thread;
    bool has_thread;
    uint64_t closing_cost_ns; /* of the last tick */
    uint64_t least_tick_ns;

    int wake_fd;
    atomic_int stop_requests;
    atomic_bool wants_pause;
    atomic_uint wanted_marks;
    atomic_uint wanted_toggles;
    unsigned toggle_count;
    atomic_bool wants_scan;
    pthread_mutex_t sampling; /* held while rounds are under way */
    pthread_mutex_t gate;     /* held by whoever wants the first */
    bool has_abandoned_symbols;
};

struct collector *collector_create(const struct collector_config *config, struct error *error)
{
    struct collector *collector = memory_zeroed(1, sizeof *collector);

    collector->config = *config;
    collector->wants_pause = config->starts_paused;
    collector->wake_fd = io_event_create();
    pthread_mutex_init(&collector->sampling, NULL);
    pthread_mutex_init(&collector->gate, NULL);
    if (!collection_init(&collector->collection, config, collector->wake_fd, error)) {
        collector_destroy(collector);
        return NULL;
    }
    return collector;
}

const struct session *collector_session(const struct collector *collector)
{
    return &collector->collection.recorder.ticks.session;
}

void collector_note_launch(struct collector *collector, char *const *environment)
{
    lineage_note_launch(&collector->collection.sampler->lineage,
                        collector->collection.sampler->launched_pid, collector->config.command,
                        environment);
}

static void publish(struct collector *collector)
{
    for (size_t i = 0; i < collector->queues.count; i++)
        tick_queue_push(collector->queues.items[i], &collector->collection.recorder.ticks.out);
    collector->collection.recorder.ticks.out.count = 0;
}

static bool is_backed_up(const struct collector *collector)
{
    for (size_t i = 0; i < collector->queues.count; i++)
        if (tick_queue_is_backed_up(collector->queues.items[i]))
            return true;
    return false;
}

static void serve_requests(struct collector *collector)
{
    struct collection *collection = &collector->collection;

    while (collection->mark_count < collector->wanted_marks)
        collection_mark(collection);
    while (collector->toggle_count < collector->wanted_toggles &&
           hook_switch_toggle(&collection->hooks))
        collector->toggle_count++;
    if (atomic_exchange(&collector->wants_scan, false))
        scanner_request(collection->scanner);
    if (scanner_is_busy(collection->scanner))
        hook_switch_catch_up(&collection->hooks);
    scanner_advance(collection->scanner, hook_switch_feed(&collection->hooks));
    collection_set_paused(collection, collector->wants_pause);
}

/* One costly tick alone, such as the first, makes no other longer. */
static void close_tick(struct collector *collector, uint64_t end_ns)
{
    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);

    collection_close_tick(&collector->collection, end_ns);
    publish(collector);

    uint64_t cost_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;

    collector->least_tick_ns = CLOSING_FACTOR * MIN(cost_ns, collector->closing_cost_ns);
    collector->closing_cost_ns = cost_ns;
}

static uint64_t next_tick_end_ns(const struct collection *collection)
{
    return (collection_elapsed_ns(collection) / TICK_NS + 1) * TICK_NS;
}

static enum sampler_status sample_until(struct collector *collector, uint64_t end_ns)
{
    struct sampler *sampler = collector->collection.sampler;

    pthread_mutex_lock(&collector->gate);
    pthread_mutex_lock(&collector->sampling);
    pthread_mutex_unlock(&collector->gate);
    serve_requests(collector);

    enum sampler_status status = sampler_run_until(
        sampler, collector->collection.recorder.start_ns + end_ns, collector->wake_fd);

    pthread_mutex_unlock(&collector->sampling);
    if (status == SAMPLER_WOKEN)
        io_event_clear(collector->wake_fd);
    return status;
}

/* Returns whether to go on. Without a limit or a screen, a script may be waiting for dprof. */
static bool follow_orphans(struct collector *collector)
{
    struct collection *collection = &collector->collection;
    const struct collector_config *config = &collector->config;

    if (!collector->has_outlived_command) {
        collection_note_fatal_signal(collection);
        io_event_raise(collector->queues.items[0]->urgent_fd);
        collector->has_outlived_command = true;
    }
    collector->has_given_up =
        !orphans_watch(&collector->orphans, &collection->sampler->target, &collection->recorder) &&
        !config->duration_ns && !config->is_watched;
    return !collector->has_given_up;
}

/* Returns why it ended. The last tick is left open. With `is_for_scan`, it goes on until that is
 * done, or until there is a further request to stop. */
static const char *collect(struct collector *collector, bool is_for_scan)
{
    struct collection *collection = &collector->collection;
    uint64_t limit_ns =
        collector->config.duration_ns && !is_for_scan ? collector->config.duration_ns : UINT64_MAX;
    uint64_t end_ns = is_for_scan ? next_tick_end_ns(collection) : TICK_NS;
    int allowed_requests = is_for_scan ? MIN(collector->stop_requests, 1) : 0;
    bool is_prolonged = false;

    while (collector->stop_requests <= allowed_requests &&
           (!is_for_scan || scanner_is_busy(collection->scanner))) {
        enum sampler_status status = sample_until(collector, MIN(end_ns, limit_ns));

        if (status == SAMPLER_ENDED)
            return "exit";
        if (status == SAMPLER_WOKEN)
            continue;
        if (end_ns >= limit_ns)
            return "duration";
        /* Counters are read as they are now, so they can't go to a tick that ended long ago. */
        if (status == SAMPLER_GAP ||
            (!is_prolonged && collection_elapsed_ns(collection) > end_ns + SAMPLER_GAP_NS)) {
            end_ns = next_tick_end_ns(collection);
            is_prolonged = true;
            continue;
        }
        is_prolonged = false;
        if (collection->sampler->has_command_ended && !follow_orphans(collector))
            return "stopped";
        sampler_flush(collection->sampler, collection->recorder.start_ns + end_ns, false);
        if (!is_backed_up(collector) &&
            end_ns >= collection->tick_start_ns + collector->least_tick_ns)
            close_tick(collector, end_ns);
        end_ns += TICK_NS;
    }
    return "stopped";
}

static void wait_for_symbols(struct collector *collector)
{
    struct recorder *recorder = &collector->collection.recorder;
    uint64_t give_up_ns = clock_now_ns() + FINAL_SYMBOL_PATIENCE_NS;
    int allowed_requests = MIN(collector->stop_requests, 1);

    while (!recorder_collect_symbols(recorder, clock_now_ns() + TICK_NS)) {
        tick_writer_flush_definitions(&recorder->ticks);
        publish(collector);
        if (collector->stop_requests > allowed_requests || clock_now_ns() > give_up_ns) {
            tick_writer_add_notice(&recorder->ticks,
                                   "some names or lines were still being read at the end; "
                                   "`dprof symbolize` can add them");
            collector->has_abandoned_symbols = true;
            return;
        }
    }
}

static void *run(void *argument)
{
    struct collector *collector = argument;
    struct collection *collection = &collector->collection;
    struct sampler *sampler = collection->sampler;

    pthread_setname_np(pthread_self(), "dprof-collect");
    /* Otherwise, on a core that it shares with the target, it would mostly run when that rests,
     * and miss what follows that one's timers. */
    clock_wake_promptly();
    publish(collector);
    if (collector->config.starts_paused)
        sampler_pause(sampler, true);

    const char *reason = collect(collector, false);

    if (collector->config.scans_at_end) {
        scanner_request(collection->scanner);
        collect(collector, true);
        scanner_finish(collection->scanner);
    }

    uint64_t end_ns = collection_elapsed_ns(collection);

    /* The moment of the exit is known better than the moment at which it was noticed. */
    if (!sampler->target.threads.count && sampler->end_ns > collection->recorder.start_ns)
        end_ns = MIN(end_ns, sampler->end_ns - collection->recorder.start_ns);
    pthread_mutex_lock(&collector->sampling);
    sampler_flush(sampler, collection->recorder.start_ns + end_ns, true);
    sampler_finish(sampler);
    hook_switch_stop(&collection->hooks, end_ns);
    collector->has_finished = true;
    pthread_mutex_unlock(&collector->sampling);
    close_tick(collector, MAX(end_ns, collection->tick_start_ns + NS_PER_MS));
    tick_writer_set_property(&collection->recorder.ticks, "ended_by", reason);
    if (!collector->has_outlived_command)
        collection_note_fatal_signal(collection);
    if (sampler->has_command_ended && !collector->has_signalled_others)
        orphans_report(&sampler->target, &collection->recorder, collector->has_given_up);
    wait_for_symbols(collector);
    tick_writer_end(&collection->recorder.ticks);
    publish(collector);
    for (size_t i = 0; i < collector->queues.count; i++)
        tick_queue_close(collector->queues.items[i]);
    return NULL;
}

bool collector_start(struct collector *collector, struct tick_queue *const *queues,
                     size_t queue_count, struct error *error)
{
    vec_append(&collector->queues, queues, queue_count);
    collector->has_thread = thread_start(&collector->thread, run, collector);
    return collector->has_thread || thread_explain_failure("a thread", errno, error);
}

void collector_stop(struct collector *collector)
{
    collector->stop_requests++;
    io_event_raise(collector->wake_fd);
}

void collector_set_paused(struct collector *collector, bool is_paused)
{
    collector->wants_pause = is_paused;
    io_event_raise(collector->wake_fd);
}

void collector_toggle_hooks(struct collector *collector)
{
    collector->wanted_toggles++;
    io_event_raise(collector->wake_fd);
}

void collector_scan(struct collector *collector)
{
    collector->wants_scan = true;
    io_event_raise(collector->wake_fd);
}

unsigned collector_mark(struct collector *collector)
{
    unsigned number = ++collector->wanted_marks;

    io_event_raise(collector->wake_fd);
    return number;
}

bool collector_has_outlived_command(struct collector *collector)
{
    return collector->has_outlived_command;
}

void collector_signal_others(struct collector *collector, pid_t group, int number)
{
    const struct target *target = &collector->collection.sampler->target;
    struct task_stat stat;

    collector_hold(collector);
    if (!collector->has_finished)
        collector->has_signalled_others = true;
    for (size_t i = 0; !collector->has_finished && i < target->processes.count; i++) {
        const struct process *process = target->processes.items[i];

        if (procfs_read_stat(process->pid, process->pid, &stat) &&
            stat.start_boot_ns <= process->known_boot_ns && getpgid(process->pid) != group)
            kill(process->pid, number);
    }
    collector_release(collector);
}

void collector_hold(struct collector *collector)
{
    pthread_mutex_lock(&collector->gate);
    io_event_raise(collector->wake_fd);
    pthread_mutex_lock(&collector->sampling);
}

void collector_release(struct collector *collector)
{
    pthread_mutex_unlock(&collector->sampling);
    pthread_mutex_unlock(&collector->gate);
}

void collector_destroy(struct collector *collector)
{
    if (!collector)
        return;
    if (collector->has_thread) {
        collector->stop_requests += 2;
        io_event_raise(collector->wake_fd);
        pthread_join(collector->thread, NULL);
    }
    scanner_destroy(collector->collection.scanner);
    /* A look-up in progress can't be interrupted, and needs its module. The exit will end it. */
    if (collector->has_abandoned_symbols)
        return;
    collection_free(&collector->collection);
    vec_free(&collector->queues);
    io_close(&collector->wake_fd);
    free(collector);
}

#include "collect/collector.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/os/io.h"
#include "base/os/thread.h"
#include "collect/hook_switch.h"
#include "collect/host.h"
#include "collect/limits/limit_watch.h"
#include "collect/orphans.h"
#include "collect/record/thread_records.h"
#include "collect/record/wait_records.h"
#include "collect/resident/resident.h"
#include "collect/scan/scanner.h"
#include "collect/title.h"

#define SYMBOL_PATIENCE_NS (10 * NS_PER_MS)
#define FINAL_SYMBOL_PATIENCE_NS (30 * NS_PER_S)
#define LISTING_INTERVAL_NS (5 * NS_PER_S)

struct collector {
    struct collector_config config;
    struct recorder recorder;
    struct sampler *sampler;
    struct hook_switch hooks;
    struct resident *resident;
    struct scanner *scanner;
    struct title title;
    struct limit_watch limits;
    struct orphans orphans;
    bool has_given_up; /* on those */
    atomic_bool has_outlived_command;
    bool has_finished;
    bool has_signalled_others;
    VEC(struct tick_queue *) queues;
    pthread_t thread;
    bool has_thread;

    int wake_fd;
    atomic_int stop_requests;
    atomic_bool wants_pause;
    atomic_uint wanted_marks;
    unsigned mark_count;
    atomic_uint wanted_toggles;
    unsigned toggle_count;
    atomic_bool wants_scan;
    pthread_mutex_t sampling; /* held while rounds are under way */
    pthread_mutex_t gate;     /* held by whoever wants the first */

    uint64_t symbol_patience_ns;
    bool has_abandoned_symbols;

    /* From the start of the recording: */
    uint64_t tick_start_ns;
    uid_t recorded_user;
    uint64_t next_listing_ns;
    uint64_t paused_ns; /* while paused, the time up to which that is recorded */
};

static void follow_rename(void *context, const struct thread *thread, bool is_exec)
{
    struct collector *collector = context;

    if (is_exec)
        resident_note_exec(collector->resident, thread->process);
    if (!collector->sampler->has_command_ended)
        title_follow(&collector->title, &collector->recorder.ticks, thread, is_exec);
}

struct collector *collector_create(const struct collector_config *config, struct error *error)
{
    struct collector *collector = memory_zeroed(1, sizeof *collector);
    struct sample_sink sink = thread_records_sink(&collector->recorder);

    collector->config = *config;
    collector->wants_pause = config->starts_paused;
    collector->wake_fd = io_event_create();
    pthread_mutex_init(&collector->sampling, NULL);
    pthread_mutex_init(&collector->gate, NULL);
    if (recorder_init(&collector->recorder, config->symbol_places, config->symbol_place_count,
                      error))
        collector->sampler = sampler_create(&config->sampler, &sink, error);
    if (!collector->sampler) {
        collector_destroy(collector);
        return NULL;
    }
    collector->resident = resident_create(collector->sampler, &collector->recorder);
    collector->scanner =
        scanner_create(collector->sampler, &collector->recorder, collector->wake_fd);
    host_describe(&collector->recorder.ticks, collector->sampler, &config->sampler,
                  config->command);
    title_start(&collector->title, &collector->recorder.ticks, config->sampler.pids[0],
                config->command, collector->sampler->follows_mappings);
    collector->sampler->on_rename = follow_rename;
    collector->sampler->rename_context = collector;
    collector->hooks = (struct hook_switch){
        .host = config->hooks,
        .recorder = &collector->recorder,
        .sampler = collector->sampler,
        .only_pid = config->sampler.pid_count == 1 ? config->sampler.pids[0] : 0};
    limit_watch_start(&collector->limits, collector->sampler);
    hook_switch_start(&collector->hooks, config->wants_hooks, config->lack_of_hooks);
    return collector;
}

const struct session *collector_session(const struct collector *collector)
{
    return &collector->recorder.ticks.session;
}

void collector_note_launch(struct collector *collector, char *const *environment)
{
    lineage_note_launch(&collector->sampler->lineage, collector->sampler->launched_pid,
                        collector->config.command, environment);
}

static uint64_t elapsed_ns(const struct collector *collector)
{
    return clock_now_ns() - collector->recorder.start_ns;
}

static void publish(struct collector *collector)
{
    for (size_t i = 0; i < collector->queues.count; i++)
        tick_queue_push(collector->queues.items[i], &collector->recorder.ticks.out);
    collector->recorder.ticks.out.count = 0;
}

static bool is_backed_up(const struct collector *collector)
{
    for (size_t i = 0; i < collector->queues.count; i++)
        if (tick_queue_is_backed_up(collector->queues.items[i]))
            return true;
    return false;
}

static void record_pause(struct collector *collector, uint64_t end_ns)
{
    if (!collector->sampler->is_paused || end_ns <= collector->paused_ns)
        return;
    recorder_add_count(&collector->recorder, METRIC_PAUSED_TIME,
                       (int64_t)(end_ns - collector->paused_ns));
    collector->paused_ns = end_ns;
}

static void record_mark(struct collector *collector)
{
    struct tick_writer *ticks = &collector->recorder.ticks;
    struct object_def mark = {.address = ++collector->mark_count,
                              .kind = catalog_add_string(&ticks->catalog, "mark")};
    struct series_def series = {.metric = METRIC_MARK,
                                .object = catalog_intern(&ticks->catalog, TABLE_OBJECT, &mark)};

    tick_writer_add(ticks, series, elapsed_ns(collector) / NS_PER_MS, 0);
}

static void serve_requests(struct collector *collector)
{
    struct sampler *sampler = collector->sampler;

    while (collector->mark_count < collector->wanted_marks)
        record_mark(collector);
    while (collector->toggle_count < collector->wanted_toggles &&
           hook_switch_toggle(&collector->hooks))
        collector->toggle_count++;
    if (atomic_exchange(&collector->wants_scan, false))
        scanner_request(collector->scanner);
    if (scanner_is_busy(collector->scanner))
        hook_switch_catch_up(&collector->hooks);
    scanner_advance(collector->scanner, hook_switch_feed(&collector->hooks));
    if (collector->wants_pause == sampler->is_paused)
        return;
    hook_switch_catch_up(&collector->hooks);
    if (sampler->is_paused) {
        record_pause(collector, elapsed_ns(collector));
        sampler_resume(sampler);
    } else {
        collector->paused_ns = elapsed_ns(collector);
        sampler_pause(sampler, false);
    }
}

/* The screen reads source files with no more rights than that. */
static void record_user(struct collector *collector)
{
    struct account user = collector->sampler->target.modules.user;

    if (user.id == collector->recorded_user)
        return;

    AUTO_FREE char *text = memory_format("%u:%u", user.id, user.group);

    tick_writer_set_property(&collector->recorder.ticks, "user", text);
    collector->recorded_user = user.id;
}

static void keep_ids(void *context, struct catalog_copy *copy)
{
    struct collector *collector = context;

    resident_keep_ids(collector->resident, copy);
    scanner_keep_ids(collector->scanner, copy);
    if (collector->hooks.feed)
        feed_reader_keep_ids(collector->hooks.feed, copy);
}

/* Idle threads have no samples, so listing every thread every few seconds keeps them in the recent
 * view. */
static void close_tick(struct collector *collector, uint64_t end_ns)
{
    struct recorder *recorder = &collector->recorder;
    struct target *target = &collector->sampler->target;
    bool lists_all = end_ns >= collector->next_listing_ns;

    wait_records_close_tick(recorder, collector->sampler);
    hook_switch_close_tick(&collector->hooks, end_ns);
    resident_close_tick(collector->resident, hook_switch_feed(&collector->hooks),
                        collector->tick_start_ns, end_ns);
    scanner_close_tick(collector->scanner, collector->tick_start_ns, end_ns);
    persistent_renew(&recorder->persistent, keep_ids, collector);
    record_pause(collector, end_ns);
    record_user(collector);
    limit_watch_close_tick(&collector->limits, collector->sampler, recorder);
    if (collector->sampler->autoreaping_parent[0])
        recorder_note_missed(recorder, "children_missed", collector->sampler->autoreaping_parent);
    for (size_t i = 0; i < target->threads.count; i++)
        if (lists_all || !recorded_thread(target->threads.items[i])->is_listed)
            thread_records_list(recorder, target->threads.items[i]);
    recorder_set_level(recorder, METRIC_RATE, (int64_t)collector->sampler->frequency_hz);
    recorder_set_level(recorder, METRIC_THREADS, (int64_t)target->threads.count);
    recorder_set_level(recorder, METRIC_UNCOVERED_THREADS,
                       (int64_t)sampler_count_uncovered(collector->sampler));

    /* Names nearly always arrive within the wait, and then go out with their frames. */
    bool has_all_symbols =
        recorder_collect_symbols(recorder, clock_now_ns() + collector->symbol_patience_ns);

    collector->symbol_patience_ns = has_all_symbols ? SYMBOL_PATIENCE_NS : SYMBOL_PATIENCE_NS / 10;
    recorder_close_tick(recorder, collector->tick_start_ns, end_ns);
    publish(collector);
    collector->tick_start_ns = end_ns;
    if (lists_all) {
        collector->next_listing_ns = end_ns + LISTING_INTERVAL_NS;
        recent_threads_age(&recorder->recent_threads);
    }
    if (lists_all && has_all_symbols) {
        recorder_forget_last_stack(recorder);
        if (collector->hooks.feed)
            feed_reader_touch_modules(collector->hooks.feed);
        target_sweep_modules(target);
    }
}

static enum sampler_status sample_until(struct collector *collector, uint64_t end_ns)
{
    struct sampler *sampler = collector->sampler;

    pthread_mutex_lock(&collector->gate);
    pthread_mutex_lock(&collector->sampling);
    pthread_mutex_unlock(&collector->gate);
    serve_requests(collector);

    enum sampler_status status =
        sampler_run_until(sampler, collector->recorder.start_ns + end_ns, collector->wake_fd);

    pthread_mutex_unlock(&collector->sampling);
    if (status == SAMPLER_WOKEN)
        io_event_clear(collector->wake_fd);
    return status;
}

/* The command is left for its launcher to reap. */
static void record_fatal_signal(struct collector *collector)
{
    pid_t pid = collector->sampler->launched_pid;
    struct child_end end = {0};

    if (!pid || !tracer_wait_for_child(collector->sampler->tracer, pid, WNOHANG | WNOWAIT, &end) ||
        (end.info.si_code != CLD_KILLED && end.info.si_code != CLD_DUMPED))
        return;

    AUTO_FREE char *name =
        memory_format("%d (%s)", end.info.si_status, strsignal(end.info.si_status));

    tick_writer_set_property(&collector->recorder.ticks, "signal", name);
    recorder_notice(&collector->recorder, NULL, "the command was ended by signal %s", name);
}

/* Returns whether to go on. Without a limit or a screen, a script may be waiting for dprof. */
static bool follow_orphans(struct collector *collector)
{
    const struct collector_config *config = &collector->config;

    if (!collector->has_outlived_command) {
        record_fatal_signal(collector);
        io_event_raise(collector->queues.items[0]->urgent_fd);
        collector->has_outlived_command = true;
    }
    collector->has_given_up =
        !orphans_watch(&collector->orphans, &collector->sampler->target, &collector->recorder) &&
        !config->duration_ns && !config->is_watched;
    return !collector->has_given_up;
}

/* Returns why it ended. The last tick is left open. With `is_for_scan`, it goes on until that is
 * done, or until there is a further request to stop. */
static const char *collect(struct collector *collector, bool is_for_scan)
{
    uint64_t limit_ns =
        collector->config.duration_ns && !is_for_scan ? collector->config.duration_ns : UINT64_MAX;
    uint64_t end_ns = is_for_scan ? (elapsed_ns(collector) / TICK_NS + 1) * TICK_NS : TICK_NS;
    int allowed_requests = is_for_scan ? MIN(collector->stop_requests, 1) : 0;

    while (collector->stop_requests <= allowed_requests &&
           (!is_for_scan || scanner_is_busy(collector->scanner))) {
        enum sampler_status status = sample_until(collector, MIN(end_ns, limit_ns));

        if (status == SAMPLER_ENDED)
            return "exit";
        if (status == SAMPLER_WOKEN)
            continue;
        if (end_ns >= limit_ns)
            return "duration";
        if (status == SAMPLER_GAP) {
            end_ns = (elapsed_ns(collector) / TICK_NS + 1) * TICK_NS;
            continue;
        }
        if (collector->sampler->has_command_ended && !follow_orphans(collector))
            return "stopped";
        sampler_flush(collector->sampler, collector->recorder.start_ns + end_ns, false);
        if (!is_backed_up(collector))
            close_tick(collector, end_ns);
        end_ns += TICK_NS;
    }
    return "stopped";
}

static void wait_for_symbols(struct collector *collector)
{
    struct recorder *recorder = &collector->recorder;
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
    struct sampler *sampler = collector->sampler;

    pthread_setname_np(pthread_self(), "dprof-collect");
    /* Otherwise, on a core that it shares with the target, it would mostly run when that rests,
     * and miss what follows that one's timers. */
    clock_wake_promptly();
    publish(collector);
    if (collector->config.starts_paused)
        sampler_pause(sampler, true);

    const char *reason = collect(collector, false);

    if (collector->config.scans_at_end) {
        scanner_request(collector->scanner);
        collect(collector, true);
        scanner_finish(collector->scanner);
    }

    uint64_t end_ns = elapsed_ns(collector);

    /* The moment of the exit is known better than the moment at which it was noticed. */
    if (!sampler->target.threads.count && sampler->end_ns > collector->recorder.start_ns)
        end_ns = MIN(end_ns, sampler->end_ns - collector->recorder.start_ns);
    pthread_mutex_lock(&collector->sampling);
    sampler_flush(sampler, collector->recorder.start_ns + end_ns, true);
    sampler_finish(sampler);
    hook_switch_stop(&collector->hooks, end_ns);
    collector->has_finished = true;
    pthread_mutex_unlock(&collector->sampling);
    close_tick(collector, MAX(end_ns, collector->tick_start_ns + NS_PER_MS));
    tick_writer_set_property(&collector->recorder.ticks, "ended_by", reason);
    if (!collector->has_outlived_command)
        record_fatal_signal(collector);
    if (sampler->has_command_ended && !collector->has_signalled_others)
        orphans_report(&sampler->target, &collector->recorder, collector->has_given_up);
    wait_for_symbols(collector);
    tick_writer_end(&collector->recorder.ticks);
    publish(collector);
    for (size_t i = 0; i < collector->queues.count; i++)
        tick_queue_close(collector->queues.items[i]);
    return NULL;
}

bool collector_start(struct collector *collector, struct tick_queue *const *queues,
                     size_t queue_count, struct error *error)
{
    vec_append(&collector->queues, queues, queue_count);
    collector->symbol_patience_ns = SYMBOL_PATIENCE_NS;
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
    const struct target *target = &collector->sampler->target;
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
    scanner_destroy(collector->scanner);
    /* A look-up in progress can't be interrupted, and needs its module. The exit will end it. */
    if (collector->has_abandoned_symbols)
        return;
    limit_watch_free(&collector->limits);
    hook_switch_free(&collector->hooks);
    resident_destroy(collector->resident);
    recorder_free(&collector->recorder);
    sampler_destroy(collector->sampler);
    vec_free(&collector->queues);
    io_close(&collector->wake_fd);
    free(collector);
}

#include "collect/collection.h"

#include <sys/wait.h>

#include "base/clock.h"
#include "collect/host.h"
#include "collect/record/thread_records.h"
#include "collect/record/wait_records.h"

#define SYMBOL_PATIENCE_NS (10 * NS_PER_MS)
#define LISTING_INTERVAL_NS (5 * NS_PER_S)

static void follow_rename(void *context, const struct thread *thread, bool is_exec)
{
    struct collection *collection = context;

    if (is_exec)
        resident_note_exec(collection->resident, thread->process);
    if (!collection->sampler->has_command_ended)
        title_follow(&collection->title, &collection->recorder.ticks, thread, is_exec);
}

bool collection_init(struct collection *collection, const struct collector_config *config,
                     int wake_fd, struct error *error)
{
    struct sample_sink sink = thread_records_sink(&collection->recorder);

    collection->symbol_patience_ns = SYMBOL_PATIENCE_NS;
    if (recorder_init(&collection->recorder, config->symbol_places, config->symbol_place_count,
                      error))
        collection->sampler = sampler_create(&config->sampler, &sink, error);
    if (!collection->sampler)
        return false;
    collection->resident = resident_create(collection->sampler, &collection->recorder);
    collection->scanner = scanner_create(collection->sampler, &collection->recorder, wake_fd);
    host_describe(&collection->recorder.ticks, collection->sampler, &config->sampler,
                  config->command);
    title_start(&collection->title, &collection->recorder.ticks, config->sampler.pids[0],
                config->command, collection->sampler->follows_mappings);
    collection->sampler->on_rename = follow_rename;
    collection->sampler->rename_context = collection;
    collection->hooks = (struct hook_switch){
        .host = config->hooks,
        .recorder = &collection->recorder,
        .sampler = collection->sampler,
        .only_pid = config->sampler.pid_count == 1 ? config->sampler.pids[0] : 0};
    limit_watch_start(&collection->limits, collection->sampler);
    hook_switch_start(&collection->hooks, config->wants_hooks, config->lack_of_hooks);
    return true;
}

void collection_free(struct collection *collection)
{
    limit_watch_free(&collection->limits);
    hook_switch_free(&collection->hooks);
    resident_destroy(collection->resident);
    recorder_free(&collection->recorder);
    sampler_destroy(collection->sampler);
}

uint64_t collection_elapsed_ns(const struct collection *collection)
{
    return clock_now_ns() - collection->recorder.start_ns;
}

static void record_pause(struct collection *collection, uint64_t end_ns)
{
    if (!collection->sampler->is_paused || end_ns <= collection->paused_ns)
        return;
    recorder_add_count(&collection->recorder, METRIC_PAUSED_TIME,
                       (int64_t)(end_ns - collection->paused_ns));
    collection->paused_ns = end_ns;
}

void collection_set_paused(struct collection *collection, bool is_paused)
{
    struct sampler *sampler = collection->sampler;

    if (is_paused == sampler->is_paused)
        return;
    hook_switch_catch_up(&collection->hooks);
    if (sampler->is_paused) {
        record_pause(collection, collection_elapsed_ns(collection));
        sampler_resume(sampler);
    } else {
        collection->paused_ns = collection_elapsed_ns(collection);
        sampler_pause(sampler, false);
    }
}

void collection_mark(struct collection *collection)
{
    struct tick_writer *ticks = &collection->recorder.ticks;
    struct object_def mark = {.address = ++collection->mark_count,
                              .kind = catalog_add_string(&ticks->catalog, "mark")};
    struct series_def series = {.metric = METRIC_MARK,
                                .object = catalog_intern(&ticks->catalog, TABLE_OBJECT, &mark)};

    tick_writer_add(ticks, series, collection_elapsed_ns(collection) / NS_PER_MS, 0);
}

/* The command is left for its launcher to reap. */
void collection_note_fatal_signal(struct collection *collection)
{
    pid_t pid = collection->sampler->launched_pid;
    struct child_end end = {0};

    if (!pid || !tracer_wait_for_child(collection->sampler->tracer, pid, WNOHANG | WNOWAIT, &end) ||
        (end.info.si_code != CLD_KILLED && end.info.si_code != CLD_DUMPED))
        return;

    AUTO_FREE char *name =
        memory_format("%d (%s)", end.info.si_status, strsignal(end.info.si_status));

    tick_writer_set_property(&collection->recorder.ticks, "signal", name);
    recorder_notice(&collection->recorder, NULL, "the command was ended by signal %s", name);
}

/* The screen reads source files with no more rights than that. */
static void record_user(struct collection *collection)
{
    struct account user = collection->sampler->target.modules.user;

    if (user.id == collection->recorded_user)
        return;

    AUTO_FREE char *text = memory_format("%u:%u", user.id, user.group);

    tick_writer_set_property(&collection->recorder.ticks, "user", text);
    collection->recorded_user = user.id;
}

static void keep_ids(void *context, struct catalog_copy *copy)
{
    struct collection *collection = context;

    resident_keep_ids(collection->resident, copy);
    scanner_keep_ids(collection->scanner, copy);
    if (collection->hooks.feed)
        feed_reader_keep_ids(collection->hooks.feed, copy);
}

/* Idle threads have no samples, so listing every thread every few seconds keeps them in the recent
 * view. */
void collection_close_tick(struct collection *collection, uint64_t end_ns)
{
    struct recorder *recorder = &collection->recorder;
    struct target *target = &collection->sampler->target;
    bool lists_all = end_ns >= collection->next_listing_ns;

    wait_records_close_tick(recorder, collection->sampler);
    hook_switch_close_tick(&collection->hooks, end_ns);
    resident_close_tick(collection->resident, hook_switch_feed(&collection->hooks),
                        collection->tick_start_ns, end_ns);
    scanner_close_tick(collection->scanner, collection->tick_start_ns, end_ns);
    persistent_renew(&recorder->persistent, keep_ids, collection);
    record_pause(collection, end_ns);
    record_user(collection);
    limit_watch_close_tick(&collection->limits, collection->sampler, recorder);
    if (collection->sampler->autoreaping_parent[0])
        recorder_note_missed(recorder, "children_missed", collection->sampler->autoreaping_parent);
    for (size_t i = 0; i < target->threads.count; i++)
        if (lists_all || !recorded_thread(target->threads.items[i])->is_listed)
            thread_records_list(recorder, target->threads.items[i]);
    recorder_set_level(recorder, METRIC_RATE, (int64_t)collection->sampler->frequency_hz);
    recorder_set_level(recorder, METRIC_THREADS, (int64_t)target->threads.count);
    recorder_set_level(recorder, METRIC_UNCOVERED_THREADS,
                       (int64_t)sampler_count_uncovered(collection->sampler));

    /* Names nearly always arrive within the wait, and then go out with their frames. */
    bool has_all_symbols =
        recorder_collect_symbols(recorder, clock_now_ns() + collection->symbol_patience_ns);

    collection->symbol_patience_ns = has_all_symbols ? SYMBOL_PATIENCE_NS : SYMBOL_PATIENCE_NS / 10;
    recorder_close_tick(recorder, collection->tick_start_ns, end_ns);
    collection->tick_start_ns = end_ns;
    if (lists_all) {
        collection->next_listing_ns = end_ns + LISTING_INTERVAL_NS;
        recent_threads_age(&recorder->recent_threads);
    }
    if (lists_all && has_all_symbols) {
        recorder_forget_last_stack(recorder);
        if (collection->hooks.feed)
            feed_reader_touch_modules(collection->hooks.feed);
        target_sweep_modules(target);
    }
}

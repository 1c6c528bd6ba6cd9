#include "collect/record/recorder.h"

#include <errno.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/os/thread.h"
#include "collect/record/symbol_records.h"

_Static_assert(SAMPLER_MAX_FRAMES + 2 <= (int)CATALOG_MAX_STACK_DEPTH,
               "a stack and two markers fit");

struct recorded_frame {
    struct code_frame frame;
    uint32_t stack;
};

bool recorder_init(struct recorder *recorder, const char *const *symbol_places, size_t place_count,
                   struct error *error)
{
    *recorder = (struct recorder){.symbolizer = symbolizer_create(symbol_places, place_count)};
    tick_writer_init(&recorder->ticks);
    persistent_init(&recorder->persistent);
    return recorder->symbolizer || thread_explain_failure("a thread", errno, error);
}

void recorder_free(struct recorder *recorder)
{
    symbolizer_destroy(recorder->symbolizer);
    call_records_free(&recorder->calls);
    jit_names_free(&recorder->jit_names);
    tick_writer_free(&recorder->ticks);
    persistent_free(&recorder->persistent);
    recent_threads_free(&recorder->recent_threads);
    vec_free(&recorder->last_stack);
    vec_free(&recorder->faults);
}

static uint32_t add_thread(struct recorder *recorder, struct thread_def def, const char *name)
{
    uint32_t id = catalog_intern(&recorder->ticks.catalog, TABLE_THREAD, &def);

    tick_writer_name_thread(&recorder->ticks, id, name);
    return id;
}

static struct thread_def make_key(const struct recorder *recorder, pid_t pid, pid_t tid,
                                  uint64_t start_ns)
{
    return (struct thread_def){.start_ns = start_ns - MIN(recorder->start_ns, start_ns),
                               .pid = (uint32_t)pid,
                               .tid = (uint32_t)tid};
}

struct thread_def recorder_thread_key(struct recorder *recorder, struct thread *thread)
{
    pid_t pid = thread->process->pid;

    if (!recorded_thread(thread)->catalog_start_ns) {
        const struct recent_thread *met =
            recent_threads_find(&recorder->recent_threads, pid, thread->tid);

        recorded_thread(thread)->catalog_start_ns =
            met && !met->end_ns ? recorder->start_ns + met->def.start_ns : thread->start_ns;
    }
    return make_key(recorder, pid, thread->tid, recorded_thread(thread)->catalog_start_ns);
}

uint32_t recorder_thread_id(struct recorder *recorder, struct thread *thread)
{
    if (!thread)
        return add_thread(recorder, (struct thread_def){0}, "[brief threads]");
    if (recorded_thread(thread)->catalog_epoch != recorder->ticks.epoch) {
        recorded_thread(thread)->catalog_id =
            add_thread(recorder, recorder_thread_key(recorder, thread), thread->name);
        recorded_thread(thread)->catalog_epoch = recorder->ticks.epoch;
    }
    return recorded_thread(thread)->catalog_id;
}

uint32_t recorder_persistent_thread(struct recorder *recorder, struct thread *sampled, pid_t pid,
                                    pid_t tid, const char *name)
{
    const struct recent_thread *met = recent_threads_find(&recorder->recent_threads, pid, tid);
    struct thread_def key = met ? met->def : make_key(recorder, pid, tid, clock_now_ns());

    if (sampled && sampled->process->pid == pid) {
        key = recorder_thread_key(recorder, sampled);
        name = sampled->name;
    } else if (met && met->end_ns) {
        name = met->name;
    } else if (!met) {
        recent_threads_add(&recorder->recent_threads, key, name, 0);
    }

    uint32_t id = catalog_intern(&recorder->persistent.catalog, TABLE_THREAD, &key);

    persistent_name_thread(&recorder->persistent, &key, name);
    return id;
}

void recorder_end_persistent_thread(struct recorder *recorder, struct thread *sampled, uint32_t id)
{
    const struct catalog *persistent = &recorder->persistent.catalog;
    struct thread_def thread = *catalog_thread(persistent, id);
    struct thread_def key = {.start_ns = thread.start_ns, .pid = thread.pid, .tid = thread.tid};

    if (tick_writer_is_full(&recorder->ticks))
        return;
    /* The sampler has the last word on a thread once it has recorded it. */
    if (sampled && recorder_thread_key(recorder, sampled).start_ns == key.start_ns) {
        recorder_thread_id(recorder, sampled);
        return;
    }

    const struct recent_thread *met =
        recent_threads_find(&recorder->recent_threads, (pid_t)key.pid, (pid_t)key.tid);
    struct thread_facts facts = {
        .end_ns = met && met->end_ns ? met->end_ns : clock_now_ns() - recorder->start_ns};

    tick_writer_describe_thread(&recorder->ticks,
                                add_thread(recorder, key, catalog_string(persistent, thread.name)),
                                facts);
}

/* The first reason stands for all. */
void recorder_note_missed(struct recorder *recorder, const char *key, const char *reason)
{
    if (!*session_get(&recorder->ticks.session, key))
        tick_writer_set_property(&recorder->ticks, key, reason);
}

void recorder_notice(struct recorder *recorder, const char *key, const char *format, ...)
{
    char notice[CATALOG_MAX_STRING_BYTES];

    FORMAT_ARGUMENTS(notice, sizeof notice, format);
    tick_writer_add_notice(&recorder->ticks, notice);
    if (key)
        recorder_note_missed(recorder, key, notice);
}

void recorder_report_unhooked(struct recorder *recorder, const char *reason, bool lacks_hooks,
                              bool has_notice)
{
    if (!has_notice)
        recorder_notice(recorder, NULL, "a program's I/O and locks can't be seen: %s", reason);
    recorder_note_missed(recorder, "hooks_missed", reason);
    if (lacks_hooks)
        tick_writer_set_property(&recorder->ticks, "hooks_unseen", reason);
}

uint32_t recorder_add_frame(struct recorder *recorder, uint32_t parent, struct code_frame frame)
{
    if (frame.module->is_hooks)
        return symbol_records_marker(&recorder->ticks.catalog, parent, MARKER_DPROF);

    struct catalog *catalog = &recorder->ticks.catalog;
    size_t known_count = catalog_count(catalog, TABLE_FRAME);
    uint32_t id = symbol_records_frame(&recorder->ticks, frame);

    if (id == known_count &&
        (frame.module->state == MODULE_LOADED || frame.module->state == MODULE_KERNEL))
        symbolizer_request(recorder->symbolizer, frame);
    return catalog_add_stack(catalog, parent, id);
}

/* Adds the sample's innermost `count` frames, of which the outermost is in JIT code. */
static uint32_t add_jit_frames(struct recorder *recorder, uint32_t stack,
                               const struct sample *sample, size_t count)
{
    const struct thread *thread = sample->thread;
    struct jit_process *process = thread ? jit_names_prepare(&recorder->jit_names, thread) : NULL;

    while (count--) {
        struct code_frame frame = sample->frames[count];

        if (process && jit_names_covers(frame))
            stack = catalog_add_stack(
                &recorder->ticks.catalog, stack,
                jit_names_frame(process, &recorder->ticks, frame, thread->active_ns));
        else
            stack = recorder_add_frame(recorder, stack, frame);
    }
    return stack;
}

static size_t count_shared_frames(const struct recorder *recorder, const struct sample *sample)
{
    size_t limit = recorder->was_whole == sample->is_whole
                       ? MIN(recorder->last_stack.count, sample->frame_count)
                       : 0;
    size_t count = 0;

    for (; count < limit; count++) {
        struct code_frame last = recorder->last_stack.items[count].frame;
        struct code_frame next = sample->frames[sample->frame_count - 1 - count];

        if (last.offset != next.offset || last.module != next.module)
            break;
    }
    return count;
}

uint32_t recorder_stack_id(struct recorder *recorder, const struct sample *sample)
{
    size_t shared = count_shared_frames(recorder, sample);
    uint32_t stack = shared ? recorder->last_stack.items[shared - 1].stack
                     : sample->is_whole
                         ? 0
                         : symbol_records_marker(&recorder->ticks.catalog, 0, MARKER_TRUNCATED);

    recorder->last_stack.count = shared;
    recorder->was_whole = sample->is_whole;
    for (size_t i = sample->frame_count - shared; i--;) {
        if (jit_names_covers(sample->frames[i])) {
            stack = add_jit_frames(recorder, stack, sample, i + 1);
            break;
        }
        stack = recorder_add_frame(recorder, stack, sample->frames[i]);
        vec_push(&recorder->last_stack, (struct recorded_frame){sample->frames[i], stack});
    }
    return sample->leaf_marker
               ? symbol_records_marker(&recorder->ticks.catalog, stack, sample->leaf_marker)
               : stack;
}

void recorder_add_count(struct recorder *recorder, enum metric_id metric, int64_t count)
{
    if (count)
        tick_writer_add(&recorder->ticks, (struct series_def){.metric = metric}, 0, count);
}

void recorder_set_level(struct recorder *recorder, enum metric_id metric, int64_t value)
{
    tick_writer_set_level(&recorder->ticks, (struct series_def){.metric = metric}, value);
}

void recorder_declare(struct recorder *recorder, enum metric_id metric)
{
    tick_writer_add(&recorder->ticks, (struct series_def){.metric = metric}, 0, 0);
}

void recorder_take_notice(void *context, const char *notice)
{
    tick_writer_add_notice(&((struct recorder *)context)->ticks, notice);
}

/* The frame may be from an earlier epoch. Defining it again lets the symbol reach it. */
static void on_symbol(void *context, struct code_frame frame, const struct source_chain *chain)
{
    struct recorder *recorder = context;

    symbol_records_set(&recorder->ticks, symbol_records_frame(&recorder->ticks, frame), chain);
    persistent_set_symbol(&recorder->persistent, frame, chain);
}

bool recorder_collect_symbols(struct recorder *recorder, uint64_t deadline_ns)
{
    struct symbol_receiver receiver = {
        .symbol = on_symbol, .notice = recorder_take_notice, .context = recorder};
    bool has_jit_names = jit_names_update(&recorder->jit_names, &recorder->ticks);

    return symbolizer_collect(recorder->symbolizer, deadline_ns, &receiver) && has_jit_names;
}

void recorder_forget_last_stack(struct recorder *recorder)
{
    recorder->last_stack.count = 0;
}

void recorder_close_tick(struct recorder *recorder, uint64_t start_ns, uint64_t end_ns)
{
    recorder_add_count(recorder, METRIC_SAMPLES, recorder->samples);
    recorder_add_count(recorder, METRIC_TRUNCATED, recorder->truncated);
    recorder->samples = recorder->truncated = 0;
    tick_writer_close_tick(&recorder->ticks, start_ns, end_ns);
    if (tick_writer_wants_keyframe(&recorder->ticks)) {
        tick_writer_keyframe(&recorder->ticks);
        recorder_forget_last_stack(recorder);
    }
}

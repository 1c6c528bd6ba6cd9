#include "collect/hook_switch.h"

#include <inttypes.h>

#include "base/clock.h"
#include "collect/consumers.h"
#include "collect/heap/heap_consumer.h"

static uint64_t elapsed_ns(const struct hook_switch *hooks)
{
    return clock_now_ns() - hooks->recorder->start_ns;
}

static void set_property(struct hook_switch *hooks, const char *key, const char *value)
{
    tick_writer_set_property(&hooks->recorder->ticks, key, value);
}

static void set_number(struct hook_switch *hooks, const char *key, uint64_t number)
{
    AUTO_FREE char *text = memory_format("%" PRIu64, number);

    set_property(hooks, key, text);
}

static void describe_resources(struct hook_switch *hooks, uint64_t flags)
{
    AUTO_FREE char *list =
        collected_format(COLLECTED_CPU | (hooks->sampler->samples_waits ? COLLECTED_WALL : 0) |
                         (hooks->sampler->traces_calls ? COLLECTED_SYSCALLS : 0) |
                         (unsigned)(flags & COLLECTED_BY_HOOKS));

    set_property(hooks, "collect", list);
}

static void count_time(struct hook_switch *hooks, uint64_t end_ns)
{
    if (end_ns <= hooks->counted_ns)
        return;
    if (hooks->state == SWITCH_ON)
        tick_writer_add(&hooks->recorder->ticks, (struct series_def){.metric = METRIC_HOOKED_TIME},
                        0, hooks->sampler->is_paused ? 0 : (int64_t)(end_ns - hooks->counted_ns));
    hooks->counted_ns = end_ns;
}

/* Each call is timed once, and by the hooks if they can. */
static void divide_timing(struct hook_switch *hooks)
{
    unsigned hooked =
        hooks->state == SWITCH_ON ? (unsigned)(hooks->host->flags & COLLECTED_BY_HOOKS) : 0;

    hooks->sampler->traces_io = hooks->sampler->traces_calls && !(hooked & COLLECTED_IO);
    hooks->recorder->timed = hooked | (hooks->sampler->traces_io ? COLLECTED_SYSCALLS : 0);
}

static void set_state(struct hook_switch *hooks, enum switch_state state)
{
    hooks->state = state;
    divide_timing(hooks);
    set_property(hooks, "hooks",
                 state == SWITCH_ON         ? "on"
                 : state == SWITCH_STARTING ? "starting"
                                            : "off");
}

static void note_refusal(void *context, const char *reason)
{
    struct hook_switch *hooks = context;
    bool has_none = !hooks->feed || !feed_reader_has_hooks(hooks->feed);
    bool wants_heap = hooks->host->flags & COLLECTED_HEAP;

    if (wants_heap)
        heap_report_unseen(hooks->recorder, reason, has_none);
    recorder_report_unhooked(hooks->recorder, reason, has_none, wants_heap);
}

static void note_attachment(void *context, bool sees_heap)
{
    struct hook_switch *hooks = context;

    feed_reader_count_attached(hooks->feed, sees_heap ? SLOT_SEES_HEAP : 0);
    if (hooks->state == SWITCH_ON)
        return;
    count_time(hooks, elapsed_ns(hooks));
    set_state(hooks, SWITCH_ON);
    set_number(hooks, "attached_ns", MAX(hooks->counted_ns, 1));
    set_property(hooks, "heap_unseen", "");
    set_property(hooks, "hooks_unseen", "");
    if (hooks->host->flags & (COLLECTED_HEAP | COLLECTED_LOCKS))
        tick_writer_add_notice(
            &hooks->recorder->ticks,
            "blocks allocated and locks taken before the hooks were attached are "
            "unknown");
}

/* Returns when there is more to do. */
static uint64_t drain(struct hook_switch *hooks)
{
    uint64_t due_ns = hooks->state == SWITCH_ON ? feed_reader_drain(hooks->feed) : UINT64_MAX;

    return hooks->attacher ? MIN(due_ns, hooks->attacher_due_ns) : due_ns;
}

static uint64_t work(void *context)
{
    struct hook_switch *hooks = context;

    if (hooks->attacher && clock_now_ns() >= hooks->attacher_due_ns) {
        hooks->attacher_due_ns = attacher_work(hooks->attacher);
        if (hooks->state == SWITCH_STARTING && !attacher_is_busy(hooks->attacher))
            hook_switch_stop(hooks, elapsed_ns(hooks));
    }
    return drain(hooks);
}

static void start_feed(struct hook_switch *hooks, bool is_late)
{
    struct feed_config config = {hooks->host,   hooks->recorder, hooks->sampler,
                                 all_consumers, hooks->only_pid, hooks->tick_start_ns,
                                 is_late};

    hooks->feed = feed_reader_create(&config);
    hooks->sampler->timer = (struct sampler_timer){work, hooks, 0};
}

/* What was held when they were switched off may have been released since. */
static void attach(struct hook_switch *hooks)
{
    struct attacher_sink sink = {note_attachment, note_refusal, hooks};
    struct error error;

    if (hooks->feed)
        feed_reader_forget(hooks->feed, hooks->tick_start_ns, elapsed_ns(hooks));
    feed_reader_destroy(hooks->feed);
    hooks->feed = NULL;
    hook_host_close(hooks->host);
    describe_resources(hooks, hooks->host->flags);
    if (!hook_host_open(hooks->host, &error)) {
        note_refusal(hooks, error.message);
        return;
    }
    start_feed(hooks, true);
    hooks->attacher = attacher_create(hooks->host, hooks->sampler, &sink);
    hooks->attacher_due_ns = 0;
    set_state(hooks, SWITCH_STARTING);
}

void hook_switch_start(struct hook_switch *hooks, bool is_wanted, const char *lack)
{
    describe_resources(hooks, is_wanted ? hooks->host->flags : 0);
    divide_timing(hooks);
    if (!is_wanted)
        return;
    if (lack) {
        note_refusal(hooks, lack);
    } else if (hooks->host->memory) {
        hooks->sampler->lineage.hook_setting = hooks->host->setting_text;
        start_feed(hooks, false);
        set_state(hooks, SWITCH_ON);
    } else {
        attach(hooks);
    }
}

void hook_switch_free(struct hook_switch *hooks)
{
    attacher_destroy(hooks->attacher);
    feed_reader_destroy(hooks->feed);
}

bool hook_switch_toggle(struct hook_switch *hooks)
{
    if (hooks->state == SWITCH_STOPPING)
        return false;
    if (hooks->state == SWITCH_OFF)
        attach(hooks);
    else
        hook_switch_stop(hooks, elapsed_ns(hooks));
    return true;
}

void hook_switch_stop(struct hook_switch *hooks, uint64_t end_ns)
{
    if (hooks->state != SWITCH_STARTING && hooks->state != SWITCH_ON)
        return;

    bool has_started = hooks->state == SWITCH_ON;

    count_time(hooks, end_ns);
    set_state(hooks, SWITCH_STOPPING);
    hooks->sampler->lineage.lacks_hooks = true;
    feed_reader_stop(hooks->feed);
    hook_host_stop_listening(hooks->host);
    if (!hooks->attacher)
        return;
    attacher_detach(hooks->attacher);
    if (!has_started && !*session_get(&hooks->recorder->ticks.session, "hooks_unseen"))
        note_refusal(hooks, "the target ended before the hooks could be loaded");
    set_number(hooks, "attach_pause_ns", attacher_pause_ns(hooks->attacher));
    attacher_destroy(hooks->attacher);
    hooks->attacher = NULL;
}

void hook_switch_catch_up(struct hook_switch *hooks)
{
    drain(hooks);
    count_time(hooks, elapsed_ns(hooks));
}

void hook_switch_close_tick(struct hook_switch *hooks, uint64_t end_ns)
{
    hooks->sampler->timer.due_ns = drain(hooks);
    count_time(hooks, end_ns);
    if (hooks->state != SWITCH_OFF)
        feed_reader_close_tick(hooks->feed, end_ns);
    if (hooks->state == SWITCH_STOPPING) {
        feed_reader_empty_pools(hooks->feed);
        hooks->state = SWITCH_OFF;
    }
    hooks->tick_start_ns = end_ns;
}

const struct hook_feed *hook_switch_feed(const struct hook_switch *hooks)
{
    return hooks->state == SWITCH_ON ? feed_reader_feed(hooks->feed) : NULL;
}

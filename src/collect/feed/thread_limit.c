#include "collect/feed/thread_limit.h"

#include "base/clock.h"

enum {
    THREAD_ALLOWANCE = 2000,
    THREADS_PER_TICK = 5,
};

#define BRIEF_LIFE_NS (200 * NS_PER_MS)

void thread_limit_admit(struct hook_feed *feed, struct feed_thread *thread)
{
    thread->site_id = thread->id;
    if (feed->admitted_count < THREAD_ALLOWANCE) {
        feed->admitted_count++;
        return;
    }
    thread->site_id = catalog_add_other_thread(&feed->persistent->catalog);
    thread->met_ns = clock_now_ns();
    tick_writer_add_notice(&feed->recorder->ticks,
                           "threads start too often, so brief ones share the row " MARKER_OTHER
                           ": what the hooks see in a thread's first 0.2 s can go there, and "
                           "--thread and --process miss that part");
}

void thread_limit_exempt(struct hook_feed *feed, struct feed_thread *thread)
{
    if (thread->site_id == thread->id)
        return;
    thread->site_id = thread->id;
    thread->site = 0;
    feed_notify(feed, move_sites, thread);
}

void thread_limit_close_tick(struct hook_feed *feed)
{
    uint64_t now_ns = clock_now_ns();

    feed->admitted_count -= MIN(feed->admitted_count, THREADS_PER_TICK);
    vec_for_each_value (struct feed_thread *, thread, &feed->threads)
        if (!thread->has_ended && now_ns >= thread->met_ns + BRIEF_LIFE_NS)
            thread_limit_exempt(feed, thread);
}

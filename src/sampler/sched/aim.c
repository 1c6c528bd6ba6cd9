#include "sampler/sched/aim.h"

#include <sys/ioctl.h>

#include "sampler/offcpu/wakers.h"

enum {
    MAX_FDS = 256,
};

#define LEAST_AGE_NS (4 * NS_PER_MS)
#define PATIENCE_NS (250 * NS_PER_MS) /* after which a younger wait comes first */
#define LEAST_INTERVAL_NS (50 * NS_PER_MS)
#define SEARCH_INTERVAL_NS (50 * NS_PER_US) /* for each thread */
#define SITE_INTERVAL_NS (500 * NS_PER_MS)

static bool lacks_waker(const struct thread *thread, uint64_t now_ns)
{
    const struct offcpu_thread *own = offcpu_thread(thread);

    return own->place == PLACE_BLOCKED && own->wait.site && !own->wait.waker.site &&
           (own->has_records ? now_ns : own->wait.found_ns) > own->wait.since_ns + LEAST_AGE_NS &&
           wakers_are_certain(own->wait.site);
}

/* The waits of an idle pool grow old, and so give way. */
static const struct thread *find_youngest(const struct target *target, uint64_t now_ns)
{
    const struct thread *youngest = NULL;

    vec_for_each_value (const struct thread *, thread, &target->threads) {
        const struct present_wait *wait = &offcpu_thread(thread)->wait;

        if (lacks_waker(thread, now_ns) && now_ns > wait->site->aimed_ns + SITE_INTERVAL_NS &&
            (!youngest || wait->since_ns > offcpu_thread(youngest)->wait.since_ns))
            youngest = thread;
    }
    return youngest;
}

static void open_events(struct aim *aim, const struct thread_events *events)
{
    struct perf_event_attr attributes = events->attributes;

    attributes.sample_period = 1;
    vec_for_each_value (const struct thread *, thread, &events->source->sampler->target.threads) {
        size_t first = aim->fds.count;

        if (thread->tid == aim->tid || thread_events_period(events, thread->tid) <= 1 ||
            first >= MAX_FDS)
            continue;

        AUTO_FREE char *filter = memory_format("common_pid == %d && pid == %d && %s", thread->tid,
                                               aim->tid, events->filter);

        perf_source_open(events->source, events->stream, attributes, thread->tid, filter,
                         &aim->fds);
        for (size_t i = first; i < aim->fds.count; i++)
            ioctl(aim->fds.items[i], PERF_EVENT_IOC_REFRESH, 1);
    }
}

size_t aim_run(struct aim *aim, const struct thread_events *events, uint64_t now_ns)
{
    const struct target *target = &events->source->sampler->target;
    const struct thread *waiter = aim->tid ? target_thread(target, aim->tid) : NULL;

    if (!waiter || !lacks_waker(waiter, now_ns) ||
        offcpu_thread(waiter)->wait.since_ns != aim->since_ns)
        aim_close(aim, events);
    if (now_ns < MAX(aim->opened_ns + LEAST_INTERVAL_NS, aim->next_search_ns) ||
        (aim->tid && now_ns < aim->since_ns + PATIENCE_NS))
        return 0;
    aim->next_search_ns = now_ns + target->threads.count * SEARCH_INTERVAL_NS;
    waiter = find_youngest(target, now_ns);
    if (!waiter || (aim->tid && offcpu_thread(waiter)->wait.since_ns <= aim->since_ns))
        return 0;

    const struct present_wait *wait = &offcpu_thread(waiter)->wait;

    aim_close(aim, events);
    aim->tid = waiter->tid;
    aim->since_ns = wait->since_ns;
    aim->opened_ns = now_ns;
    open_events(aim, events);
    if (aim->fds.count)
        wait->site->aimed_ns = now_ns;
    else
        aim->tid = 0;
    return aim->fds.count;
}

bool aim_take(struct aim *aim, pid_t woken_tid, uint64_t time_ns)
{
    if (!aim->tid || woken_tid != aim->tid || time_ns < aim->opened_ns)
        return false;
    aim->tid = 0;
    return true;
}

void aim_close(struct aim *aim, const struct thread_events *events)
{
    perf_source_close(events->source, &aim->fds);
    aim->tid = 0;
}

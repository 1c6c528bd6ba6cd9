#include "sampler/estimates/blame.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"

enum {
    MAX_HANDOVERS = 16,
};

#define LEAST_BLAME_NS ((double)NS_PER_US)

static bool is_same_lock(const struct wait_site *left, const struct wait_site *right)
{
    const struct wait_cause *cause = &left->cause;

    if (cause->medium != right->cause.medium)
        return false;
    if (cause->medium == MEDIUM_FUTEX)
        return cause->address && cause->address == right->cause.address &&
               cause->pid == right->cause.pid;
    return cause->kind == WAIT_LOCK && right->cause.kind == WAIT_LOCK &&
           cause->address == right->cause.address && *left->subject &&
           !strcmp(left->subject, right->subject);
}

static void charge(const struct blame_threads *threads, const struct past_wait *wait,
                   struct wait_site *own_wait, double time_ns)
{
    threads->charge(threads->context,
                    &(struct blame_share){wait->waker.tid, wait->waker.site, wait->site, own_wait,
                                          (uint64_t)llround(time_ns * wait->waker.weight)});
}

/* A lock goes from one waiter to the next. For the time in which the waker itself waited for it,
 * the blame passes on to whoever ended that wait. */
static struct waker divide(const struct blame_threads *threads, const struct past_wait *wait,
                           unsigned depth)
{
    double left_ns = past_wait_length_ns(wait);
    double room_ns = left_ns; /* for what the waker waited for */
    struct waker holder = {0};
    double held_ns = 0;
    struct past_wait own;

    if (!wait->waker.site || left_ns * wait->waker.weight < 1)
        return holder;
    for (size_t age = 0; threads->find_wait(threads->context, wait->waker.tid, age, &own) &&
                         own.to_ns >= wait->from_ns;
         age++) {
        struct past_wait part = {wait->site,
                                 MAX(own.from_ns, wait->from_ns),
                                 MIN(own.to_ns, wait->to_ns),
                                 wait->unseen_ns,
                                 own.waker,
                                 0};

        if (part.from_ns > part.to_ns)
            continue;

        double overlap_ns = (double)(part.to_ns - part.from_ns) * past_wait_share(&own);

        if (depth < MAX_HANDOVERS && is_same_lock(own.site, wait->site)) {
            double passed_ns = MIN(overlap_ns + (double)part.unseen_ns, left_ns);

            if (passed_ns * wait->waker.weight < LEAST_BLAME_NS)
                continue;
            part.waker.weight = wait->waker.weight * passed_ns / MAX(past_wait_length_ns(&part), 1);

            struct waker earlier = divide(threads, &part, depth + 1);

            left_ns -= passed_ns;
            holder = passed_ns > held_ns ? earlier : holder;
            held_ns = MAX(held_ns, passed_ns);
        } else {
            overlap_ns = MIN(overlap_ns + (double)own.unseen_ns, room_ns);
            room_ns -= overlap_ns;
            charge(threads, wait, own.site, overlap_ns);
        }
    }
    charge(threads, wait, NULL, left_ns);
    return left_ns >= held_ns ? wait->waker : holder;
}

struct waker blame_divide(const struct blame_threads *threads, const struct past_wait *wait)
{
    return divide(threads, wait, 0);
}

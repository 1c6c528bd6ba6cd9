#include "sampler/offcpu/hangs.h"

#include "sampler/blocked/lock_owner.h"

enum {
    MAX_CYCLE_THREADS = 64,
};

#define LONG_WAIT_NS (200 * NS_PER_MS)

static bool waits_long(const struct offcpu_thread *own, uint64_t time_ns)
{
    return own->place == PLACE_BLOCKED && !own->wait.was_searched && own->wait.site &&
           own->wait.site->cause.owner_place && own->wait.since_ns + LONG_WAIT_NS <= time_ns;
}

/* The thread that keeps this one waiting for good, or NULL. */
static const struct thread *blocker_of(const struct thread *thread)
{
    const struct present_wait *wait = &offcpu_thread(thread)->wait;

    return wait->owner && !wait->site->cause.has_timeout ? wait->owner : NULL;
}

static bool is_in_cycle(const struct thread *thread)
{
    const struct thread *next = blocker_of(thread);

    for (unsigned i = 0; next && next != thread && i < MAX_CYCLE_THREADS; i++)
        next = blocker_of(next);
    return next == thread;
}

/* A thread that has just got its lock is the owner of what it seems to wait for. */
static struct thread *find_owner(struct offcpu_state *state, struct thread *thread,
                                 struct map *owners)
{
    struct target *target = &state->reader.sampler->target;
    const struct wait_cause *cause = &offcpu_thread(thread)->wait.site->cause;
    uint64_t key = hash_mix(thread->process->serial, cause->argument);

    if (!map_get(owners, key)) {
        const struct thread *owner = lock_owner_find(target, thread, cause);

        map_put(owners, key, owner ? (uint64_t)owner->tid : UINT32_MAX);
    }

    struct thread *owner = target_thread(target, (pid_t)map_get(owners, key));

    return owner && !state->reader.has_run(state->reader.context, thread, NULL) ? owner : NULL;
}

void hangs_report(struct offcpu_state *state, uint64_t from_ns, uint64_t to_ns)
{
    const struct sample_sink *sink = &state->reader.sampler->sink;
    AUTO_FREE VEC(struct thread *) waiters = {0};
    struct map owners = {0};

    vec_for_each_value (struct thread *, thread, &state->reader.sampler->target.threads)
        if (waits_long(offcpu_thread(thread), to_ns) &&
            (offcpu_thread(thread)->wait.owner = find_owner(state, thread, &owners)))
            vec_push(&waiters, thread);
    vec_for_each_value (struct thread *, thread, &waiters) {
        const struct present_wait *wait = &offcpu_thread(thread)->wait;

        sink->held_up(sink->context, thread, wait->site, wait->owner, is_in_cycle(thread), from_ns,
                      to_ns);
    }
    vec_for_each_value (struct thread *, thread, &waiters)
        offcpu_thread(thread)->wait.owner = NULL;
    map_free(&owners);
}

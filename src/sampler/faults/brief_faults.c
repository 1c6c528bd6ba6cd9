#include "sampler/faults/brief_faults.h"

#include <sys/ioctl.h>

enum {
    MAX_PARENTS = 16,
    MAX_EVENTS_PER_S = 1000, /* that are inherited; each slows the start of a thread */
    MOST_SAMPLE_HZ = 400,
    LEAST_SAMPLE_HZ = 40,
};

#define BRIEF_NS (NS_PER_S / 2)
#define REVIEW_INTERVAL_NS NS_PER_S
#define PATIENCE_NS (10 * NS_PER_S)

/* An inherited event starts with a whole period, so only the first sees a thread's every fault. */
static const uint32_t periods[] = {1, 7, 31, 127, 509, 2039};

void brief_faults_close(struct brief_faults *brief)
{
    perf_source_close(brief->source, &brief->fds);
    vec_free(&brief->parents);
    vec_free(&brief->ids);
}

static void cover(struct brief_faults *brief, pid_t tid)
{
    struct perf_event_attr attributes = brief->attributes;

    vec_for_each_value (pid_t, known, &brief->parents)
        if (known == tid)
            return;
    if (brief->parents.count == MAX_PARENTS)
        return;
    vec_push(&brief->parents, tid);
    attributes.inherit = 1;
    attributes.sample_period = periods[brief->level];
    perf_source_open(brief->source, brief->stream, attributes, tid, NULL, &brief->fds);
    vec_resize(&brief->ids, brief->fds.count);
    for (size_t i = 0; i < brief->fds.count; i++)
        ioctl(brief->fds.items[i], PERF_EVENT_IOC_ID, &brief->ids.items[i]);
}

void brief_faults_note_start(struct brief_faults *brief, const struct thread *parent,
                             const struct thread *thread, uint64_t time_ns)
{
    if (++brief->start_count * brief->source->events->rings.count > MAX_EVENTS_PER_S) {
        brief->rest_until_ns = time_ns + PATIENCE_NS;
        brief_faults_close(brief);
    } else if (parent && parent->process == thread->process && brief->ended_ns &&
               time_ns < brief->ended_ns + PATIENCE_NS && time_ns >= brief->rest_until_ns &&
               !brief->source->sampler->is_paused) {
        cover(brief, parent->tid);
    }
}

void brief_faults_note_end(struct brief_faults *brief, const struct thread *thread, uint64_t now_ns)
{
    if (thread->tid != thread->process->pid && now_ns < thread->start_ns + BRIEF_NS)
        brief->ended_ns = now_ns;
}

uint32_t brief_faults_count(struct brief_faults *brief, uint64_t id)
{
    vec_for_each_value (uint64_t, own, &brief->ids) {
        if (own == id) {
            brief->sample_count++;
            return periods[brief->level];
        }
    }
    return 0;
}

/* Inherited events keep their period, so a change takes new ones. */
void brief_faults_review(struct brief_faults *brief, uint64_t now_ns)
{
    if (now_ns < brief->reviewed_ns + REVIEW_INTERVAL_NS)
        return;

    size_t level = brief->level;

    if (brief->sample_count > MOST_SAMPLE_HZ && level + 1 < ARRAY_COUNT(periods)) {
        brief->level++;
        brief->raised_ns = now_ns;
    } else if (brief->sample_count < LEAST_SAMPLE_HZ && level &&
               now_ns > brief->raised_ns + PATIENCE_NS) {
        brief->level--;
    }
    if (brief->parents.count && (brief->level != level || now_ns > brief->ended_ns + PATIENCE_NS)) {
        AUTO_FREE pid_vec parents = brief->parents;

        brief->parents = (pid_vec){0};
        brief_faults_close(brief);
        for (size_t i = 0; brief->level != level && i < parents.count; i++)
            cover(brief, parents.items[i]);
    }
    brief->reviewed_ns = now_ns;
    brief->start_count = brief->sample_count = 0;
}

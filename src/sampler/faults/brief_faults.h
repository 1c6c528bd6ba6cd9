/* Fault events for threads that end before they could get their own, as in a server with a thread
 * for each request. The threads that start them get events that they inherit, for as long as so few
 * start that this is cheap. A zeroed one needs only its first three members. */
#ifndef DPROF_SAMPLER_FAULTS_BRIEF_FAULTS_H
#define DPROF_SAMPLER_FAULTS_BRIEF_FAULTS_H

#include "sampler/perf/source.h"

struct brief_faults {
    struct perf_source *source;
    struct perf_stream *stream;
    struct perf_event_attr attributes; /* but for the period and inheritance */

    pid_vec parents;
    event_fds fds;
    u64_vec ids;       /* of those */
    size_t level;      /* of the period */
    uint64_t ended_ns; /* when a brief thread last did */
    uint64_t rest_until_ns;
    uint64_t raised_ns; /* when the level last was */
    /* Since the last review: */
    uint64_t reviewed_ns;
    size_t start_count;
    size_t sample_count;
};

/* Of any thread or process. The parent may be NULL. */
void brief_faults_note_start(struct brief_faults *brief, const struct thread *parent,
                             const struct thread *thread, uint64_t time_ns);
void brief_faults_note_end(struct brief_faults *brief, const struct thread *thread,
                           uint64_t now_ns);
/* Counts a sample, and returns how many faults it stands for; 0 if its event is another. */
uint32_t brief_faults_count(struct brief_faults *brief, uint64_t id);
void brief_faults_review(struct brief_faults *brief, uint64_t now_ns);
void brief_faults_close(struct brief_faults *brief);

#endif

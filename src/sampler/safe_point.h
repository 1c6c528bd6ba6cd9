/* Where a thread can load a library: it must hold none of the locks of libc, the loader or the
 * allocator, and be in the middle of none of their work. For the sampler's thread. */
#ifndef DPROF_SAMPLER_SAFE_POINT_H
#define DPROF_SAMPLER_SAFE_POINT_H

#include "sampler/sampler.h"
#include "sampler/survey.h"

struct safe_point {
    bool is_safe;
    bool is_in_libc; /* which has made the thread's system call */
    bool is_unwound; /* or else the thread was unfit before its stack mattered */
    bool is_whole;
};

/* Lists threads that are worth stopping, with those that would least be missed first. Of many, each
 * call looks at the next few from `*cursor`. It stops none. */
void safe_point_list(struct sampler *sampler, const struct survey *survey, bool is_first_only,
                     size_t *cursor, pid_vec *tids);
/* For a thread that the tracer holds. */
struct safe_point safe_point_check(struct sampler *sampler, const struct survey *survey,
                                   const struct tracer_reply *hold);

#endif

/* Where a thread can load a library: it must hold none of the locks of libc, the loader or the
 * allocator, and be in the middle of none of their work. For the sampler's thread. */
#ifndef DPROF_INJECT_SAFE_POINT_H
#define DPROF_INJECT_SAFE_POINT_H

#include "loading/inspection.h"
#include "sampler/core/state.h"

/* How far a thread got through the checks. */
enum safe_point {
    POINT_UNFIT, /* before its stack mattered */
    POINT_CUT_STACK,
    POINT_UNSAFE,
    POINT_SAFE,
};

/* Lists threads that are worth stopping, with those that would least be missed first. Of many, each
 * call looks at the next few from `*cursor`. It stops none. */
void safe_point_list(struct sampler *sampler, const struct inspection *inspection,
                     bool is_first_only, size_t *cursor, pid_vec *tids);
/* For a thread that the tracer holds. At a safe point it also finds whether libc has made the
 * thread's system call. */
enum safe_point safe_point_check(struct sampler *sampler, const struct inspection *inspection,
                                 const struct tracer_reply *hold, bool *is_in_libc);

#endif

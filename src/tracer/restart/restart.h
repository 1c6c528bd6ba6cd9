/* How a stopped thread goes on, so that its system call ends as it would have without the stop.
 *
 * Most calls need nothing, or only the kernel's own restart. A transfer that was cut short is
 * followed through further pieces, and a wait whose timeout starts again is followed and ended on
 * time. Every function is for a thread that is in a stop. */
#ifndef DPROF_TRACER_RESTART_RESTART_H
#define DPROF_TRACER_RESTART_RESTART_H

#include "arch/thread.h"
#include "tracer/restart/timeout.h"
#include "tracer/restart/transfer.h"

enum resumption_kind {
    RESUMES_ALONE,
    RESUMES_TRANSFER,
    RESUMES_WAIT,
};

struct resumption {
    enum resumption_kind kind;
    struct user_regs_struct registers; /* as they were at the stop */
    bool has_changed_registers;
    struct system_call call;
    int64_t result; /* that the thread gets if it is released now */

    struct piece piece;
    uint8_t covered[PIECE_SCRATCH_BYTES]; /* what its scratch memory held before */
    size_t covered_bytes;
    int needless_signal; /* as in transfer_needless_signal */

    uint64_t deadline_ns; /* of a wait; 0 for none */
    int64_t late_result;
};

/* `began_ns` is when a wait that the thread may be in began. Its timeout may start again if that
 * makes it no more than `slack_ns` late. */
bool resumption_begin(struct resumption *resumption, pid_t pid, pid_t tid, uint64_t began_ns,
                      uint64_t slack_ns);
/* Takes the result of a followed call. `is_disturbed` says whether a signal may have ended it. */
void resumption_take_result(struct resumption *resumption, bool is_disturbed);
/* Leaves the call as a signal would: short, or failed. */
void resumption_abandon(struct resumption *resumption);
/* Gives a wait the rest of its timeout as an argument, where it takes that in a register. It then
 * needs no following. The register stays changed after the call. */
void resumption_shorten_wait(struct resumption *resumption);

/* The registers with which the thread could go on alone. */
struct user_regs_struct resumption_registers(const struct resumption *resumption);
void resumption_restore(struct resumption *resumption);
/* Sets the thread up to go on. Returns whether it is about to make a call that is to be followed.
 */
bool resumption_prepare(struct resumption *resumption);

#endif

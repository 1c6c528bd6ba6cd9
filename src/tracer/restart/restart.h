/* Restarts a stopped thread's system call, so that it ends as it would have without the stop.
 *
 * Most calls need nothing, or only the kernel's own restart. A transfer that was cut short is
 * followed through further pieces, and a wait whose timeout starts again is followed and ended on
 * time. Every function is for a thread that is in a stop. */
#ifndef DPROF_TRACER_RESTART_RESTART_H
#define DPROF_TRACER_RESTART_RESTART_H

#include "arch/thread.h"
#include "tracer/restart/timeout.h"
#include "tracer/restart/transfer.h"

enum restart_kind {
    RESTART_BY_KERNEL, /* or not at all: the tracer has nothing to do */
    RESTART_TRANSFER,
    RESTART_WAIT,
};

struct restart {
    enum restart_kind kind;
    struct user_regs_struct registers; /* as they were at the stop */
    bool has_changed_registers;
    struct system_call call;
    int64_t result; /* that the thread gets if it is released now */

    struct piece piece;
    uint8_t saved[PIECE_SCRATCH_BYTES]; /* what its scratch memory held before */
    size_t saved_bytes;
    int spurious_signal; /* as in transfer_spurious_signal */

    uint64_t deadline_ns; /* of a wait; 0 for none */
    int64_t late_result;
};

/* `began_ns` is when a wait that the thread may be in began. Its timeout may start again if that
 * makes it no more than `slack_ns` late. */
bool restart_begin(struct restart *restart, pid_t pid, pid_t tid, uint64_t began_ns,
                   uint64_t slack_ns);
/* Takes the result of a followed call. `is_disturbed` says whether a signal may have ended it. */
void restart_take_result(struct restart *restart, bool is_disturbed);
/* Leaves the call as a signal would: short, or failed. */
void restart_abandon(struct restart *restart);
/* Gives a wait the rest of its timeout as an argument, where it takes that in a register. It then
 * needs no following. The register stays changed after the call. Returns the new timeout, or 0. */
uint64_t restart_shorten_wait(struct restart *restart);

/* The registers with which the thread could go on alone. */
struct user_regs_struct restart_registers(const struct restart *restart);
void restart_restore(struct restart *restart);
/* Sets the thread up to go on. Returns whether it will make a call that is to be followed. */
bool restart_prepare(struct restart *restart);

#endif

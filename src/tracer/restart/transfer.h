/* The rest of a transfer that a stop has cut short, as further calls of the same kind. The number
 * of the call never changes, so a seccomp filter that allowed the first allows the others.
 *
 * Nothing tells a cut from a count that is short by itself. So a transfer goes on only where that
 * is harmless in both cases: where a short count means an error or the end of the data. */
#ifndef DPROF_TRACER_RESTART_TRANSFER_H
#define DPROF_TRACER_RESTART_TRANSFER_H

#include "arch/system_call.h"

enum {
    PIECE_SCRATCH_BYTES = 128,
};

struct piece {
    uint64_t arguments[PROCFS_CALL_ARGUMENTS];
    uint64_t whole_result; /* that it gives if nothing cuts it short */
    bool adds_to_result;

    /* The end of this is what the arguments point to, if not to the program's own memory. It
     * belongs just below the address `scratch_end`. */
    uint8_t scratch[PIECE_SCRATCH_BYTES];
    size_t scratch_bytes;
    uint64_t scratch_end;

    /* For the rest of one of several messages: */
    uint64_t length_address; /* of the count of its bytes that were sent; otherwise 0 */
    uint64_t own_length_address;
    uint64_t rest_bytes;

    /* For a peek at what comes next, as a piece of its own: */
    uint64_t flags_address; /* of those that it gets; otherwise 0 */
    uint64_t plain_bytes;   /* that it has found to come without descriptors */
};

/* `done` is the result so far, and `piece` the last one or zeroed. Returns false if the call is
 * complete, or must stay as it is. */
bool transfer_plan(const struct system_call *call, uint64_t done, uint64_t scratch_end,
                   struct piece *piece);
/* Takes the result of a piece that didn't fail. Returns whether the piece was whole. */
bool transfer_count(const struct system_call *call, struct piece *piece, uint64_t result,
                    uint64_t *done);
/* The signal that a piece's error raises, and that the whole call wouldn't have; or 0. */
int transfer_spurious_signal(const struct system_call *call, int64_t result);

#endif

/* Records I/O calls. Each has a record, so counts, bytes and times are exact.
 *
 * A slow call always has its own stack. When a thread can't afford one for every quick call, calls
 * that are alike in caller, stack depth, descriptor and size reuse that of a random earlier one.
 */
#ifndef DPROF_HOOKS_IO_IO_RECORD_H
#define DPROF_HOOKS_IO_IO_RECORD_H

#include <errno.h>

#include "abi/hook_record.h"
#include "arch/native.h"
#include "hooks/core/process.h"

/* Returns 0 if calls aren't recorded. */
static inline uint64_t io_record_begin(void)
{
    return process_wants(COLLECTED_IO) ? process_loose_timestamp() : 0;
}

/* `flags` has the operation. The result is a count of bytes, or an errno below 0. */
void io_record_end(const struct arch_frame *frame, uint64_t start_timestamp, int fd, unsigned flags,
                   long result);

/* An asynchronous request. The first comes before it is made, and has the flags of io_record_end.
 * The second has COMPLETE_ flags, and may be repeated. */
void io_record_submit(const struct arch_frame *frame, uint64_t key, int fd, unsigned flags,
                      size_t size_bytes);
void io_record_complete(uint64_t key, long result, unsigned flags);

/* Makes a call that fails with -1, records it, and yields its result. `bytes` may use `result`. */
#define IO_RECORD(call, fd, flags, bytes)                                                          \
    __extension__({                                                                                \
        uint64_t start_ = io_record_begin();                                                       \
        __auto_type result = (call);                                                               \
                                                                                                   \
        if (start_)                                                                                \
            io_record_end(ARCH_OWN_FRAME(), start_, (fd), (flags),                                 \
                          result < 0 ? -errno : (long)(bytes));                                    \
        result;                                                                                    \
    })

/* Defines a hook that does only that, for a function with a parameter `fd`. */
#define IO_RECORD_HOOK(type, name, flags, bytes, parameters, arguments)                            \
    HOOK type name parameters                                                                      \
    {                                                                                              \
        return IO_RECORD(NEXT(name) arguments, fd, flags, bytes);                                  \
    }

#endif

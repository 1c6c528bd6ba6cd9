/* Records the kernel's own asynchronous I/O, which programs reach through libaio or by number. */
#ifndef DPROF_HOOKS_IO_NATIVE_AIO_H
#define DPROF_HOOKS_IO_NATIVE_AIO_H

#include <linux/aio_abi.h>

#include "hooks/core/thread.h"

/* Some builds of libaio go through `syscall`, whose hook must then keep quiet. */
#define NATIVE_AIO_IS_IN_LIBRARY (*THREAD_ROOM(locals.rooms.io, bool))

/* Withdraws the hooks for libaio, unless the program has started with it. */
void native_aio_start(void);

/* Around io_submit. Results are counts, or an errno below 0. The first returns how many requests it
 * has noted, which ends at a bad pointer. */
long native_aio_note_requests(const struct arch_frame *frame, struct iocb *const *list, long count);
void native_aio_note_taken(struct iocb *const *list, long noted, long result);
void native_aio_note_events(const struct io_event *events, long result);

#endif

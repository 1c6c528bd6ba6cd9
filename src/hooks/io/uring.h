/* Records io_uring's requests where dprof can't trace them. liburing's hooks read its queues, since
 * programs fill and empty those inline. A completion is seen only at the next such hook. */
#ifndef DPROF_HOOKS_IO_URING_H
#define DPROF_HOOKS_IO_URING_H

/* Withdraws the hooks for liburing, unless the program has started with it. */
void uring_start(void);
void uring_reset(void);
/* Tells dprof, once, that the process uses io_uring. If it may trace that, waits for it to start.
 */
void uring_announce(void);

#endif

/* Holds a process at its exit, if dprof was asked to scan its heap then. */
#include "hooks/core/thread.h"
#include "hooks/sys/kernel.h"

enum {
    NAP_NS = 2 * 1000 * 1000,
    PATIENCE_NAPS = 1500, /* without a sign of life from dprof */
};

/* It runs after the program's own exit handlers and destructors. */
static __attribute__((destructor)) void wait_for_scan(void)
{
    struct thread *thread = process_wants(HOOK_WAITS_AT_EXIT) ? thread_begin(false) : NULL;

    if (!thread)
        return;

    struct pool_slot *slot = thread->buffer.slot;
    const struct pool_header *header = process.header;
    uint32_t heartbeat = SHARED_LOAD(header->heartbeat);

    thread_end(thread);
    SHARED_RELEASE(slot->awaits_scan, true);
    for (unsigned naps = 0;
         naps < PATIENCE_NAPS && SHARED_ACQUIRE(slot->awaits_scan) && !pool_is_stopped(header);
         naps++) {
        kernel_nap(NAP_NS);
        if (heartbeat != SHARED_LOAD(header->heartbeat))
            naps = 0;
        heartbeat = SHARED_LOAD(header->heartbeat);
    }
}

#include "hooks/io/native_aio.h"

#include <signal.h>

#include "hooks/bind/next.h"
#include "hooks/io/io_record.h"
#include "hooks/sys/kernel.h"

int io_submit(void *context, long count, struct iocb **list);
int io_getevents(void *context, long least, long most, struct io_event *events,
                 struct timespec *limit);
int io_pgetevents(void *context, long least, long most, struct io_event *events,
                  struct timespec *limit, sigset_t *signals);

void native_aio_start(void)
{
    static const char *const names[] = {"io_submit", "io_getevents", "io_pgetevents"};

    next_find_or_withdraw(names, sizeof names / sizeof *names, NULL);
}

static unsigned operation_of(unsigned opcode)
{
    if (opcode == IOCB_CMD_PREAD || opcode == IOCB_CMD_PREADV)
        return HOOK_IO_READ;
    if (opcode == IOCB_CMD_PWRITE || opcode == IOCB_CMD_PWRITEV)
        return HOOK_IO_WRITE;
    return opcode == IOCB_CMD_FSYNC || opcode == IOCB_CMD_FDSYNC ? HOOK_IO_SYNC : HOOK_IO_OTHER;
}

/* The part of the stack that is in use needs no asking. */
static bool can_read(const void *bytes, size_t size_bytes, const void **known)
{
    const struct stack *stack = &locals.thread->stack;
    uintptr_t sp = arch_stack_pointer();
    uintptr_t start = (uintptr_t)bytes;
    uintptr_t last = start + size_bytes - 1;

    if ((sp > stack->low && start > sp && start < last && last < stack->high) ||
        (*known &&
         ((start ^ (uintptr_t)*known) | (last ^ (uintptr_t)*known)) < ARCH_MIN_PAGE_BYTES))
        return true;
    *known = kernel_can_read(bytes, size_bytes) ? bytes : NULL;
    return *known != NULL;
}

/* Another thread may reap a request before the call returns, so its record comes first. */
long native_aio_note_requests(const struct arch_frame *frame, struct iocb *const *list, long count)
{
    const void *known[2] = {NULL, NULL};
    long noted = 0;

    if (!process_wants(COLLECTED_IO))
        return 0;
    for (; noted < count && can_read(&list[noted], sizeof *list, &known[0]) &&
           can_read(list[noted], sizeof **list, &known[1]);
         noted++)
        io_record_submit(frame, (uintptr_t)list[noted], (int)list[noted]->aio_fildes,
                         operation_of(list[noted]->aio_lio_opcode),
                         (size_t)list[noted]->aio_nbytes);
    return noted;
}

void native_aio_note_taken(struct iocb *const *list, long noted, long result)
{
    for (long i = result < 0 ? 0 : result; i < noted; i++)
        io_record_complete((uintptr_t)list[i], result, i || result >= 0 ? COMPLETE_IS_VOID : 0);
    for (long i = noted; i < result && process_wants(COLLECTED_IO); i++)
        thread_count_drop(NULL, false);
}

void native_aio_note_events(const struct io_event *events, long result)
{
    for (long i = 0; i < result; i++)
        io_record_complete(events[i].obj, (long)events[i].res, 0);
}

#define WITHIN_LIBRARY(call)                                                                       \
    __extension__({                                                                                \
        NATIVE_AIO_IS_IN_LIBRARY = true;                                                           \
                                                                                                   \
        int result_ = (call);                                                                      \
                                                                                                   \
        NATIVE_AIO_IS_IN_LIBRARY = false;                                                          \
        result_;                                                                                   \
    })

/* Each hook has a version alone, so that a function of that name in any other library is safe. */
HOOK __typeof__(io_submit) submit_hook;
HOOK __typeof__(io_getevents) events_hook;
HOOK __typeof__(io_pgetevents) masked_events_hook;
HOOK_VERSION(submit_hook, "io_submit@LIBAIO_0.1");
HOOK_VERSION(events_hook, "io_getevents@LIBAIO_0.4");
HOOK_VERSION(masked_events_hook, "io_pgetevents@LIBAIO_0.5");

int submit_hook(void *context, long count, struct iocb **list)
{
    long noted = native_aio_note_requests(ARCH_OWN_FRAME(), list, count);
    int result = WITHIN_LIBRARY(NEXT(io_submit)(context, count, list));

    native_aio_note_taken(list, noted, result);
    return result;
}

int events_hook(void *context, long least, long most, struct io_event *events,
                struct timespec *limit)
{
    int result = WITHIN_LIBRARY(NEXT(io_getevents)(context, least, most, events, limit));

    native_aio_note_events(events, result);
    return result;
}

int masked_events_hook(void *context, long least, long most, struct io_event *events,
                       struct timespec *limit, sigset_t *signals)
{
    int result = WITHIN_LIBRARY(NEXT(io_pgetevents)(context, least, most, events, limit, signals));

    native_aio_note_events(events, result);
    return result;
}

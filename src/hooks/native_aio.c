#include "hooks/native_aio.h"

#include <signal.h>

#include "hooks/calls.h"
#include "hooks/next.h"
#include "hooks/thread.h"

int io_submit(void *context, long count, struct iocb **list);
int io_getevents(void *context, long least, long most, struct io_event *events,
                 struct timespec *limit);
int io_pgetevents(void *context, long least, long most, struct io_event *events,
                  struct timespec *limit, sigset_t *signals);

void native_aio_start(void)
{
    static const char *const names[] = {"io_submit", "io_getevents", "io_pgetevents"};

    next_withdraw_missing(names, sizeof names / sizeof *names);
}

static unsigned operation_of(unsigned opcode)
{
    if (opcode == IOCB_CMD_PREAD || opcode == IOCB_CMD_PREADV)
        return CALL_READ;
    if (opcode == IOCB_CMD_PWRITE || opcode == IOCB_CMD_PWRITEV)
        return CALL_WRITE;
    return opcode == IOCB_CMD_FSYNC || opcode == IOCB_CMD_FDSYNC ? CALL_SYNC : CALL_OTHER;
}

/* Another thread may reap a request before the call returns, so its record comes first. */
void native_aio_note_requests(const struct arch_frame *frame, struct iocb *const *list, long count)
{
    for (long i = 0; list && i < count && list[i]; i++)
        calls_submit(frame, (uintptr_t)list[i], (int)list[i]->aio_fildes,
                     operation_of(list[i]->aio_lio_opcode), (size_t)list[i]->aio_nbytes);
}

void native_aio_note_taken(struct iocb *const *list, long count, long result)
{
    for (long i = result < 0 ? 0 : result; list && i < count && list[i]; i++)
        calls_complete((uintptr_t)list[i], result, i || result >= 0 ? COMPLETE_IS_VOID : 0);
}

void native_aio_note_events(const struct io_event *events, long result)
{
    for (long i = 0; i < result; i++)
        calls_complete(events[i].obj, (long)events[i].res, 0);
}

/* Some builds of libaio go through `syscall`, whose hook must then keep quiet. */
#define WITHIN_LIBRARY(call)                                                                       \
    __extension__({                                                                                \
        locals.is_in_libaio = true;                                                                \
                                                                                                   \
        int result_ = (call);                                                                      \
                                                                                                   \
        locals.is_in_libaio = false;                                                               \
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
    native_aio_note_requests(ARCH_OWN_FRAME(), list, count);

    int result = WITHIN_LIBRARY(NEXT(io_submit)(context, count, list));

    native_aio_note_taken(list, count, result);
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

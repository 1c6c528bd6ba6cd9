/* The hooks for POSIX aio. libc's own threads do the work, out of sight, so a request ends when the
 * program learns that it has. */
#include <aio.h>

#include "hooks/bind/next.h"
#include "hooks/io/io_record.h"

/* libc marks a request that has a 64-bit offset in its opcode. */
static unsigned flags_of(int opcode)
{
    return HOOK_IO_IS_ACCOUNTED | ((opcode & 127) == LIO_WRITE ? HOOK_IO_WRITE : HOOK_IO_READ);
}

static int after_submitting(const void *request, int result)
{
    if (result != 0)
        io_record_complete((uintptr_t)request, -errno, 0);
    return result;
}

/* The request may be gone as soon as it is submitted, so its record comes first. */
#define SUBMITTING_HOOK(name, flags, parameters, arguments)                                        \
    HOOK int name parameters                                                                       \
    {                                                                                              \
        io_record_submit(ARCH_OWN_FRAME(), (uintptr_t)request, request->aio_fildes, (flags),       \
                         request->aio_nbytes);                                                     \
        return after_submitting(request, NEXT(name) arguments);                                    \
    }

#define NOTE_IF_DONE(request)                                                                      \
    do {                                                                                           \
        int cause_ = SHARED_ACQUIRE((request)->__error_code);                                      \
                                                                                                   \
        if (cause_ != EINPROGRESS)                                                                 \
            io_record_complete((uintptr_t)(request), cause_ ? -cause_ : (request)->__return_value, \
                               0);                                                                 \
    } while (0)

#define IS_LISTED(request) ((request) && (request)->aio_lio_opcode != LIO_NOP)

/* The oldest version notifies in another way, and is left alone. */
#define LIST_HOOK(name, suffix, version)                                                           \
    HOOK int name##suffix(int mode, struct aiocb##suffix *const list[], int count,                 \
                          struct sigevent *event);                                                 \
    int name##suffix(int mode, struct aiocb##suffix *const list[], int count,                      \
                     struct sigevent *event)                                                       \
    {                                                                                              \
        for (int i = 0; (mode == LIO_WAIT || mode == LIO_NOWAIT) && i < count; i++)                \
            if (IS_LISTED(list[i]))                                                                \
                io_record_submit(ARCH_OWN_FRAME(), (uintptr_t)list[i], list[i]->aio_fildes,        \
                                 flags_of(list[i]->aio_lio_opcode), list[i]->aio_nbytes);          \
                                                                                                   \
        int result = NEXT(lio_listio##suffix)(mode, list, count, event);                           \
                                                                                                   \
        for (int i = 0; mode == LIO_WAIT && i < count; i++)                                        \
            if (IS_LISTED(list[i]))                                                                \
                NOTE_IF_DONE(list[i]);                                                             \
        return result;                                                                             \
    }                                                                                              \
    HOOK_VERSION(name##suffix, "lio_listio" #suffix version);

#define AIO_HOOKS(suffix)                                                                          \
    SUBMITTING_HOOK(aio_read##suffix, flags_of(LIO_READ), (struct aiocb##suffix * request),        \
                    (request))                                                                     \
    SUBMITTING_HOOK(aio_write##suffix, flags_of(LIO_WRITE), (struct aiocb##suffix * request),      \
                    (request))                                                                     \
    SUBMITTING_HOOK(aio_fsync##suffix, HOOK_IO_SYNC, (int how, struct aiocb##suffix *request),     \
                    (how, request))                                                                \
    LIST_HOOK(new_list, suffix, "@@GLIBC_2.34")                                                    \
    LIST_HOOK(old_list, suffix, "@" ARCH_OLD_LIST_IO_VERSION)                                      \
                                                                                                   \
    HOOK int aio_error##suffix(const struct aiocb##suffix *request)                                \
    {                                                                                              \
        int cause = NEXT(aio_error##suffix)(request);                                              \
                                                                                                   \
        if (cause != EINPROGRESS)                                                                  \
            NOTE_IF_DONE(request);                                                                 \
        return cause;                                                                              \
    }                                                                                              \
                                                                                                   \
    HOOK ssize_t aio_return##suffix(struct aiocb##suffix *request)                                 \
    {                                                                                              \
        NOTE_IF_DONE(request);                                                                     \
        return NEXT(aio_return##suffix)(request);                                                  \
    }

AIO_HOOKS()
AIO_HOOKS(64)

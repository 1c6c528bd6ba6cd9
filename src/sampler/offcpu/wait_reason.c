#include "sampler/offcpu/wait_reason.h"

#include <linux/futex.h>
#include <linux/net.h>
#include <poll.h>
#include <stdio.h>

#include "arch/system_call.h"
#include "base/wait_words.h"
#include "procfs/remote_memory.h"

enum {
    FUTEX_COMMAND_BITS = 0x7f,
    FUTEX_COMMAND_LOCK_PI2 = 13, /* which older headers lack */
    MUTEX_CONTENDED = 2,         /* in glibc, Go and most other runtimes */
};

static enum wait_kind set_word(struct wait_reason *reason, enum wait_kind kind, const char *word)
{
    snprintf(reason->subject.name, sizeof reason->subject.name, "%s", word);
    return kind;
}

/* Waiting for a connection or an event is waiting for work, however it is done. */
static enum wait_kind set_descriptor(struct descriptor_names *names, pid_t tid, uint64_t fd,
                                     enum wait_kind kind, struct wait_reason *reason)
{
    descriptor_names_find(names, tid, (int)fd, &reason->subject);
    return reason->subject.is_event || reason->subject.is_listening ? WAIT_SLEEP : kind;
}

/* Other locks wait as condition variables do. Only the names in the stack tell those apart. */
static bool is_lock(const struct blocked_call *call)
{
    uint64_t command = call->arguments[1] & FUTEX_COMMAND_BITS;

    return command == FUTEX_LOCK_PI || command == FUTEX_COMMAND_LOCK_PI2 ||
           (command == FUTEX_WAIT && (uint32_t)call->arguments[2] == MUTEX_CONTENDED);
}

/* A poll on one descriptor is how libraries read with a timeout. */
static enum wait_kind explain_poll(struct descriptor_names *names, const struct wait_site *site,
                                   struct wait_reason *reason)
{
    const uint64_t *arguments = site->call->arguments;
    struct pollfd polled;

    if (!arguments[1])
        return set_word(reason, WAIT_SLEEP, WAIT_WORD_TIMER);
    if (arguments[1] == 1 &&
        remote_memory_read(site->tid, arguments[0], &polled, sizeof polled) == sizeof polled)
        return set_descriptor(names, site->tid, (uint64_t)polled.fd, WAIT_IO, reason);
    return set_word(reason, WAIT_SLEEP, "events");
}

static enum wait_kind explain_socket_call(struct descriptor_names *names,
                                          const struct wait_site *site, struct wait_reason *reason)
{
    const uint64_t *arguments = site->call->arguments;
    bool accepts = arguments[0] == SYS_ACCEPT || arguments[0] == SYS_ACCEPT4;
    uint32_t fd = UINT32_MAX;

    remote_memory_read(site->tid, arguments[1], &fd, sizeof fd);
    return set_descriptor(names, site->tid, fd, accepts ? WAIT_SLEEP : WAIT_IO, reason);
}

static enum wait_kind explain_call(struct descriptor_names *names, const struct wait_site *site,
                                   struct wait_reason *reason)
{
    uint64_t first = site->call->arguments[0];

    switch (arch_call_class(site->call->number, site->is_compat)) {
    case CLASS_TRANSFER:
        return set_descriptor(names, site->tid, first, WAIT_IO, reason);
    case CLASS_ACCEPT:
        return set_descriptor(names, site->tid, first, WAIT_SLEEP, reason);
    case CLASS_FILE_LOCK:
        return set_descriptor(names, site->tid, first, WAIT_LOCK, reason);
    case CLASS_SOCKET_CALL:
        return explain_socket_call(names, site, reason);
    case CLASS_ASYNC_IO:
        return set_word(reason, WAIT_IO, WAIT_WORD_ASYNCHRONOUS_IO);
    case CLASS_POLL:
        return explain_poll(names, site, reason);
    case CLASS_EVENTS:
        return set_word(reason, WAIT_SLEEP, "events");
    case CLASS_FUTEX:
        return set_word(reason, is_lock(site->call) ? WAIT_LOCK : WAIT_SLEEP, WAIT_WORD_FUTEX);
    case CLASS_SEMAPHORE:
        return set_word(reason, WAIT_LOCK, "semaphore");
    case CLASS_TIMER:
        return set_word(reason, WAIT_SLEEP, WAIT_WORD_TIMER);
    case CLASS_SIGNAL:
        return set_word(reason, WAIT_SLEEP, "signal");
    case CLASS_CHILD:
        return set_word(reason, WAIT_SLEEP, "child process");
    default:
        return set_word(reason, WAIT_SLEEP, site->call->number < 0 ? WAIT_WORD_PAGE_FAULT : "");
    }
}

void wait_reason_find(struct descriptor_names *names, const struct wait_site *site,
                      struct wait_reason *reason)
{
    reason->subject.name[0] = '\0';
    reason->subject.is_event = reason->subject.is_listening = reason->subject.is_provisional =
        false;
    if (site->state == 'T' || site->state == 't')
        reason->kind = WAIT_STOPPED;
    else
        reason->kind = site->call ? explain_call(names, site, reason) : WAIT_SLEEP;
    if (site->state == 'D')
        reason->kind = WAIT_DISK;
}

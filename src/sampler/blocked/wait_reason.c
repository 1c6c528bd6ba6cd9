#include "sampler/blocked/wait_reason.h"

#include <linux/futex.h>
#include <linux/net.h>
#include <poll.h>
#include <stdio.h>

#include "arch/system_call.h"
#include "base/text.h"
#include "base/wait_words.h"
#include "procfs/remote_memory.h"

enum {
    FUTEX_COMMAND_BITS = 0x7f,
    FUTEX_COMMAND_LOCK_PI2 = 13, /* which older headers lack */
    MUTEX_CONTENDED = 2,         /* in glibc, Go and most other runtimes */
    MUSL_MUTEX_LOCKED = 16,
    RWLOCK_HAS_SLEEPERS = 2, /* in glibc; the lowest bit is the phase */
    LIBRARY_FRAMES_BYTES = 256,
};

static void set_word(struct wait_reason *reason, enum wait_kind kind, enum wait_medium medium,
                     const char *word)
{
    snprintf(reason->subject.name, sizeof reason->subject.name, "%s", word);
    reason->cause.kind = kind;
    reason->cause.medium = medium;
}

/* Waiting for a connection or an event is waiting for work, however it is done. */
static void set_descriptor(struct descriptor_names *names, pid_t tid, uint64_t fd,
                           enum wait_kind kind, struct wait_reason *reason)
{
    if (names)
        descriptor_names_find(names, tid, (int)fd, &reason->subject);
    reason->cause.kind =
        reason->subject.is_event || reason->subject.is_listening ? WAIT_SLEEP : kind;
    reason->cause.medium = MEDIUM_DESCRIPTOR;
}

/* Other locks wait as condition variables do, and only the names in the stack tell those apart.
 * musl's condition variables wait as a mutex does, but on a word in their own frame. */
static void explain_futex(const struct blocked_call *call, struct wait_reason *reason)
{
    uint64_t command = call->arguments[1] & FUTEX_COMMAND_BITS;
    uint32_t value = (uint32_t)call->arguments[2];
    bool inherits = command == FUTEX_LOCK_PI || command == FUTEX_COMMAND_LOCK_PI2;
    bool is_mutex = command == FUTEX_WAIT && value == MUTEX_CONTENDED;
    bool is_lock = inherits || (is_mutex && call->arguments[0] - call->sp > LIBRARY_FRAMES_BYTES) ||
                   (command == FUTEX_WAIT && value == (FUTEX_WAITERS | MUSL_MUTEX_LOCKED));

    set_word(reason, is_lock ? WAIT_LOCK : WAIT_SLEEP, MEDIUM_FUTEX, WAIT_WORD_FUTEX);
    reason->may_be_shared = !(call->arguments[1] & FUTEX_PRIVATE_FLAG);
    reason->cause.argument = call->arguments[0];
    reason->expected = value;
    reason->cause.has_timeout = call->arguments[3] != 0;
    if (inherits || (command == FUTEX_WAIT && (value & FUTEX_WAITERS) && value != UINT32_MAX))
        reason->cause.owner_place = OWNER_IN_WORD;
    else if (is_mutex)
        reason->cause.owner_place = OWNER_IN_MUTEX;
    else if (command == FUTEX_WAIT_BITSET && (value & ~1U) == RWLOCK_HAS_SLEEPERS)
        reason->cause.owner_place = OWNER_IN_RWLOCK;
}

/* A poll on one descriptor is how libraries read with a timeout. */
static void explain_poll(struct descriptor_names *names, const struct wait_facts *facts,
                         struct wait_reason *reason)
{
    const uint64_t *arguments = facts->call->arguments;
    struct pollfd polled = {0};

    reason->cause.has_timeout = true; /* or it may have */
    if (!arguments[1])
        set_word(reason, WAIT_SLEEP, MEDIUM_DEVICE, WAIT_WORD_TIMER);
    else if (arguments[1] == 1 && (!names || remote_memory_read(facts->tid, arguments[0], &polled,
                                                                sizeof polled) == sizeof polled))
        set_descriptor(names, facts->tid, (uint64_t)polled.fd, WAIT_IO, reason);
    else
        set_word(reason, WAIT_SLEEP, MEDIUM_EVENTS, WAIT_WORD_EVENTS);
}

/* That is how Perl and older programs sleep. */
static bool is_empty_select(const struct wait_facts *facts)
{
    const uint64_t *arguments = facts->call->arguments;

    return strstr(system_call_name(facts->call->number, facts->is_compat), "select") &&
           (!(uint32_t)arguments[0] || !(arguments[1] | arguments[2] | arguments[3]));
}

static void explain_socket_call(struct descriptor_names *names, const struct wait_facts *facts,
                                struct wait_reason *reason)
{
    const uint64_t *arguments = facts->call->arguments;
    bool accepts = arguments[0] == SYS_ACCEPT || arguments[0] == SYS_ACCEPT4;
    uint32_t fd = UINT32_MAX;

    if (names)
        remote_memory_read(facts->tid, arguments[1], &fd, sizeof fd);
    set_descriptor(names, facts->tid, fd, accepts ? WAIT_SLEEP : WAIT_IO, reason);
}

static void explain_call(struct descriptor_names *names, const struct wait_facts *facts,
                         struct wait_reason *reason)
{
    uint64_t first = facts->call->arguments[0];

    switch (arch_call_class(facts->call->number, facts->is_compat)) {
    case CLASS_TRANSFER:
        set_descriptor(names, facts->tid, first, WAIT_IO, reason);
        break;
    case CLASS_ACCEPT:
        set_descriptor(names, facts->tid, first, WAIT_SLEEP, reason);
        break;
    case CLASS_FILE_LOCK:
        set_descriptor(names, facts->tid, first, WAIT_LOCK, reason);
        break;
    case CLASS_SOCKET_CALL:
        explain_socket_call(names, facts, reason);
        break;
    case CLASS_ASYNC_IO:
        set_word(reason, WAIT_IO, MEDIUM_DEVICE, WAIT_WORD_ASYNCHRONOUS_IO);
        break;
    case CLASS_POLL:
        explain_poll(names, facts, reason);
        break;
    case CLASS_EVENTS:
        if (is_empty_select(facts))
            set_word(reason, WAIT_SLEEP, MEDIUM_DEVICE, WAIT_WORD_TIMER);
        else
            set_word(reason, WAIT_SLEEP, MEDIUM_EVENTS, WAIT_WORD_EVENTS);
        break;
    case CLASS_FUTEX:
        explain_futex(facts->call, reason);
        break;
    case CLASS_SEMAPHORE:
        set_word(reason, WAIT_LOCK, MEDIUM_OTHER, WAIT_WORD_SEMAPHORE);
        reason->cause.argument = reason->cause.address = (uint32_t)first;
        break;
    case CLASS_TIMER:
        set_word(reason, WAIT_SLEEP, MEDIUM_DEVICE, WAIT_WORD_TIMER);
        break;
    case CLASS_SIGNAL:
        set_word(reason, WAIT_SLEEP, MEDIUM_OTHER, WAIT_WORD_SIGNAL);
        break;
    case CLASS_CHILD:
        set_word(reason, WAIT_SLEEP, MEDIUM_OTHER, WAIT_WORD_CHILD);
        break;
    default:
        set_word(reason, WAIT_SLEEP, MEDIUM_OTHER,
                 facts->call->number < 0 ? WAIT_WORD_PAGE_FAULT : "");
    }
}

static bool starts_child(const char *call)
{
    return call && (!strcmp(call, "vfork") || text_starts_with(call, "clone"));
}

void wait_reason_find(struct descriptor_names *names, const struct wait_facts *facts,
                      struct wait_reason *reason)
{
    bool is_stopped = facts->state == 'T' || facts->state == 't';

    reason->subject.name[0] = '\0';
    reason->subject.is_event = reason->subject.is_listening = reason->subject.is_provisional =
        reason->may_be_shared = false;
    reason->cause = (struct wait_cause){.kind = is_stopped ? WAIT_STOPPED : WAIT_SLEEP,
                                        .is_compat = facts->is_compat};
    if (!is_stopped && facts->call) {
        explain_call(names, facts, reason);
        if (facts->call->number >= 0)
            reason->cause.call = system_call_name(facts->call->number, facts->is_compat);
    }
    /* A vfork sleeps as a wait for the disk does. A thread that has been woken no longer shows its
     * state. */
    if (starts_child(reason->cause.call))
        set_word(reason, WAIT_SLEEP, MEDIUM_OTHER, WAIT_WORD_CHILD);
    else if (facts->state == 'D' ||
             (facts->state == 'R' && reason->cause.kind == WAIT_IO &&
              reason->subject.name[0] == '/' && !text_starts_with(reason->subject.name, "/dev/")))
        reason->cause.kind = WAIT_DISK;
}

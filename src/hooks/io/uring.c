#include "hooks/io/uring.h"

#include "abi/uring.h"
#include "hooks/bind/next.h"
#include "hooks/core/thread.h"
#include "hooks/io/io_record.h"
#include "hooks/sys/kernel.h"

enum {
    MAX_RINGS = 1024,
    PROBES = 16,
    MAX_NAPS = 250,
    NAP_NS = 1000000,
    SETUP_HAS_LONG_REQUESTS = 1 << 10,
    SETUP_HAS_LONG_COMPLETIONS = 1 << 11,
    SETUP_HAS_MIXED_COMPLETIONS = 1 << 18,
    SETUP_HAS_MIXED_REQUESTS = 1 << 19,
    REQUEST_HAS_REGISTERED_FILE = 1 << 0,
    REQUEST_IS_SILENT = 1 << 6, /* unless it fails */
};

struct request {
    uint8_t opcode;
    uint8_t flags;
    int32_t fd;
    uint32_t place[4];
    uint32_t size_bytes;
    pool_u64 tag;
    uint32_t rest[6];
};

struct completion {
    pool_u64 tag;
    int32_t result;
    uint32_t flags;
};

/* The start of liburing 2's struct io_uring, which its inline functions fix. */
struct ring {
    const unsigned *request_words[7]; /* the head, the tail, the mask and others */
    const struct request *requests;
    unsigned first_new;
    unsigned end_new;
    uintptr_t request_mapping[2];
    unsigned request_rest[4];
    const unsigned *head;
    const unsigned *tail;
    const unsigned *mask;
    const unsigned *completion_words[3];
    const struct completion *completions;
    uintptr_t completion_mapping[2];
    unsigned completion_rest[4];
    unsigned flags;
};

/* A program may move its struct io_uring, so a ring goes by the address of its tail. */
static struct place {
    const unsigned *tail;
    uintptr_t key; /* its first tail, which resizing moves */
    unsigned seen;
    uint32_t process; /* its number; a child may lack the ring that it has inherited */
} places[MAX_RINGS + PROBES];

static bool has_library;
static bool is_traced;
static uint32_t announced_process;

void uring_start(void)
{
    static const char *const names[] = {"io_uring_submit",
                                        "io_uring_submit_and_wait",
                                        "io_uring_submit_and_wait_timeout",
                                        "io_uring_submit_and_get_events",
                                        "__io_uring_get_cqe",
                                        "io_uring_wait_cqes",
                                        "io_uring_wait_cqe_timeout",
                                        "io_uring_peek_batch_cqe",
                                        "io_uring_submit_and_wait_min_timeout",
                                        "io_uring_submit_and_wait_reg",
                                        "io_uring_wait_cqes_min_timeout",
                                        "io_uring_get_events",
                                        "io_uring_wait_cqe",
                                        "io_uring_wait_cqe_nr",
                                        "io_uring_peek_cqe",
                                        "io_uring_resize_rings",
                                        "io_uring_queue_exit"};

    has_library = next_find(names[0]).address != NULL;
    next_find_or_withdraw(names, sizeof names / sizeof *names, NULL);
}

void uring_reset(void)
{
    for (size_t i = 0; announced_process && i < MAX_RINGS + PROBES; i++)
        if (SHARED_LOAD(places[i].tail))
            SHARED_STORE(places[i].tail, NULL);
    SHARED_STORE(is_traced, false);
}

static bool waits_for_answer(void)
{
    return (process.setting.flags & HOOK_TRACES_RINGS) && !kernel_is_confined() && thread_own() &&
           process_is_awake() && !SHARED_ACQUIRE(locals.thread->buffer.slot->rings_answer);
}

void uring_announce(void)
{
    if (!process_wants(COLLECTED_IO) ||
        (process.wiped->owner.process &&
         SHARED_ACQUIRE(announced_process) == process.wiped->owner.process))
        return;
    thread_note((struct hook_record){.type = HOOK_RINGS, .kind = has_library});
    for (unsigned i = 0; i < MAX_NAPS && waits_for_answer(); i++)
        kernel_nap(NAP_NS);
    if (thread_own() && SHARED_LOAD(locals.thread->buffer.slot->rings_answer) == RINGS_ARE_TRACED)
        SHARED_STORE(is_traced, true);
    SHARED_RELEASE(announced_process, process.wiped->owner.process);
}

static struct place *first_place(const struct ring *ring)
{
    return &places[(uintptr_t)ring->tail / ARCH_MIN_PAGE_BYTES % MAX_RINGS];
}

static struct place *search_place(const struct ring *ring)
{
    for (unsigned i = 0; ring->tail && i < PROBES; i++)
        if (SHARED_ACQUIRE(first_place(ring)[i].tail) == ring->tail)
            return first_place(ring) + i;
    return NULL;
}

/* Returns NULL if the ring's requests aren't to be recorded. */
static struct place *find_place(const struct ring *ring)
{
    struct place *first = first_place(ring);
    struct place *known = search_place(ring);

    uring_announce();
    if (!process_wants(COLLECTED_IO) || SHARED_LOAD(is_traced) || !ring->tail)
        return NULL;
    if (known)
        return known;
    for (struct place *place = first; place < first + PROBES; place++) {
        const unsigned *other = NULL;

        if (__atomic_compare_exchange_n(&place->tail, &other, ring->tail, false, __ATOMIC_ACQ_REL,
                                        __ATOMIC_ACQUIRE)) {
            SHARED_STORE(place->key, (uintptr_t)ring->tail);
            SHARED_STORE(place->seen, SHARED_LOAD(*ring->head));
        }
        if (!other || other == ring->tail)
            return place;
    }
    thread_count_drop(NULL, false);
    return NULL;
}

/* A completion that the program has taken stays in the queue until that comes round. */
static void note_completions(const struct ring *ring, struct place *place)
{
    if (!place)
        return;

    unsigned next = SHARED_ACQUIRE(place->seen);
    unsigned end = SHARED_ACQUIRE(*ring->tail);
    unsigned mask = *ring->mask;
    bool is_long = ring->flags & SETUP_HAS_LONG_COMPLETIONS;

    if (next == end || !__atomic_compare_exchange_n(&place->seen, &next, end, false,
                                                    __ATOMIC_RELEASE, __ATOMIC_RELAXED))
        return;
    if (end - next > mask + 1) {
        thread_count_drop(NULL, false);
        next = end - mask - 1;
    }
    for (; next != end; next++) {
        struct completion done = ring->completions[(next & mask) << is_long];

        next += (ring->flags & SETUP_HAS_MIXED_COMPLETIONS) && (done.flags & URING_IS_LONG) &&
                next + 1 != end;
        if (!(done.flags & (URING_IS_NOTICE | URING_IS_FILLER)))
            io_record_complete(uring_key(SHARED_LOAD(place->key), done.tag), done.result,
                               done.flags & URING_HAS_MORE ? COMPLETE_HAS_MORE : 0);
    }
}

static void note_requests(const struct arch_frame *frame, const struct ring *ring,
                          const struct place *place)
{
    unsigned mask = *ring->request_words[2];
    bool is_long = ring->flags & SETUP_HAS_LONG_REQUESTS;

    for (unsigned i = 0; i < ring->end_new - ring->first_new && i <= mask; i++) {
        const struct request *request = &ring->requests[((ring->first_new + i) & mask) << is_long];

        i += (ring->flags & SETUP_HAS_MIXED_REQUESTS) && uring_is_long_request(request->opcode);
        if (!(request->flags & REQUEST_IS_SILENT))
            io_record_submit(
                frame, uring_key(SHARED_LOAD(place->key), request->tag),
                request->flags & REQUEST_HAS_REGISTERED_FILE ? HOOK_REGISTERED_FILE : request->fd,
                uring_operation(request->opcode) | HOOK_IO_IS_OF_RING, request->size_bytes);
    }
}

#define VERSION_HOOK(type, name, hook, version, submits, parameters, arguments)                    \
    HOOK __typeof__(name) hook;                                                                    \
    type hook parameters                                                                           \
    {                                                                                              \
        struct place *place = find_place(ring);                                                    \
                                                                                                   \
        if (place)                                                                                 \
            SHARED_STORE(place->process, process.wiped->owner.process);                            \
        note_completions(ring, place);                                                             \
        if (place && (submits))                                                                    \
            note_requests(ARCH_OWN_FRAME(), ring, place);                                          \
                                                                                                   \
        type result = NEXT(name) arguments;                                                        \
                                                                                                   \
        note_completions(ring, place);                                                             \
        return result;                                                                             \
    }                                                                                              \
    HOOK_VERSION(hook, #name "@LIBURING_" version)

#define RING_HOOK(type, name, version, submits, parameters, arguments)                             \
    type name parameters;                                                                          \
    VERSION_HOOK(type, name, name##_hook, version, submits, parameters, arguments)

/* liburing-ffi has the version 2.4 for all that is older. */
#define OLD_RING_HOOK(type, name, version, submits, parameters, arguments)                         \
    RING_HOOK(type, name, version, submits, parameters, arguments);                                \
    VERSION_HOOK(type, name, name##_ffi_hook, "2.4", submits, parameters, arguments)

OLD_RING_HOOK(int, io_uring_submit, "2.0", true, (struct ring * ring), (ring));
OLD_RING_HOOK(int, io_uring_submit_and_wait, "2.0", true, (struct ring * ring, unsigned count),
              (ring, count));
OLD_RING_HOOK(int, io_uring_submit_and_wait_timeout, "2.2", true,
              (struct ring * ring, void *done, unsigned count, void *limit, void *signals),
              (ring, done, count, limit, signals));
OLD_RING_HOOK(int, io_uring_submit_and_get_events, "2.3", true, (struct ring * ring), (ring));
RING_HOOK(int, io_uring_submit_and_wait_min_timeout, "2.8", true,
          (struct ring * ring, void *done, unsigned count, void *limit, unsigned least_us,
           void *signals),
          (ring, done, count, limit, least_us, signals));
RING_HOOK(int, io_uring_submit_and_wait_reg, "2.9", true,
          (struct ring * ring, void *done, unsigned count, int index), (ring, done, count, index));

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): liburing's name */
OLD_RING_HOOK(int, __io_uring_get_cqe, "2.0", false,
              (struct ring * ring, void *done, unsigned submitted, unsigned count, void *signals),
              (ring, done, submitted, count, signals));
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
OLD_RING_HOOK(int, io_uring_wait_cqes, "2.0", false,
              (struct ring * ring, void *done, unsigned count, void *limit, void *signals),
              (ring, done, count, limit, signals));
OLD_RING_HOOK(int, io_uring_wait_cqe_timeout, "2.0", false,
              (struct ring * ring, void *done, void *limit), (ring, done, limit));
OLD_RING_HOOK(unsigned, io_uring_peek_batch_cqe, "2.0", false,
              (struct ring * ring, void *done, unsigned count), (ring, done, count));
OLD_RING_HOOK(int, io_uring_get_events, "2.3", false, (struct ring * ring), (ring));
RING_HOOK(int, io_uring_wait_cqes_min_timeout, "2.8", false,
          (struct ring * ring, void *done, unsigned count, void *limit, unsigned least_us,
           void *signals),
          (ring, done, count, limit, least_us, signals));

/* These are inline, except in liburing-ffi. */
RING_HOOK(int, io_uring_wait_cqe, "2.4", false, (struct ring * ring, void *done), (ring, done));
RING_HOOK(int, io_uring_wait_cqe_nr, "2.4", false, (struct ring * ring, void *done, unsigned count),
          (ring, done, count));
RING_HOOK(int, io_uring_peek_cqe, "2.4", false, (struct ring * ring, void *done), (ring, done));

/* Returns what the ring's place had, if it had one. */
static struct place leave_place(const struct ring *ring)
{
    struct place *place = search_place(ring);

    if (!place)
        return (struct place){0};
    if (SHARED_LOAD(place->process) == process.wiped->owner.process)
        note_completions(ring, place);

    struct place old = *place;

    SHARED_RELEASE(place->tail, NULL);
    return old;
}

int io_uring_resize_rings(struct ring *ring, void *parameters);
HOOK __typeof__(io_uring_resize_rings) resize_hook;
HOOK_VERSION(resize_hook, "io_uring_resize_rings@LIBURING_2.9");

int resize_hook(struct ring *ring, void *parameters)
{
    struct place old = leave_place(ring);
    int result = NEXT(io_uring_resize_rings)(ring, parameters);
    struct place *place = old.tail ? find_place(ring) : NULL;

    if (place) {
        SHARED_STORE(place->key, old.key);
        SHARED_STORE(place->process, old.process);
        SHARED_RELEASE(place->seen, old.seen);
    }
    return result;
}

void io_uring_queue_exit(struct ring *ring);

#define EXIT_HOOK(hook, version)                                                                   \
    HOOK __typeof__(io_uring_queue_exit) hook;                                                     \
    void hook(struct ring *ring)                                                                   \
    {                                                                                              \
        leave_place(ring);                                                                         \
        NEXT(io_uring_queue_exit)(ring);                                                           \
    }                                                                                              \
    HOOK_VERSION(hook, "io_uring_queue_exit@LIBURING_" version)

EXIT_HOOK(exit_hook, "2.0");
EXIT_HOOK(ffi_exit_hook, "2.4");

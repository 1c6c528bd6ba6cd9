/* The one list of resources, in the order of their tabs. A line gives the word for -c, and the name
 * of its bit. Each needs a resource_WORD in src/query.
 *
 * One that is HOOKED also needs a WORD_consumer in src/collect, and a WORD_resource in src/hooks.
 * Its numbers are the bytes that it gets in each thread of the target: for one value in `locals`,
 * which outlive a fork; for state that most events touch; and for tables that only a busy thread
 * does. They are fixed here to give constant offsets, and THREAD_ROOM checks each use. */
#ifndef DPROF_ABI_RESOURCES_H
#define DPROF_ABI_RESOURCES_H

#define RESOURCE_LIST(UNHOOKED, HOOKED)                                                            \
    UNHOOKED(cpu, COLLECTED_CPU)                                                                   \
    UNHOOKED(wall, COLLECTED_WALL)                                                                 \
    HOOKED(heap, COLLECTED_HEAP, sizeof(bool), 72, 8192)                                           \
    HOOKED(io, COLLECTED_IO, sizeof(bool), 24, 2048)                                               \
    HOOKED(locks, COLLECTED_LOCKS, 0, 728, 0)                                                      \
    HOOKED(calls, COLLECTED_CALLS, sizeof(void *), 0, 0)                                           \
    UNHOOKED(syscalls, COLLECTED_SYSCALLS)

#define RESOURCE_SKIP(...)
#define EACH_RESOURCE(X) RESOURCE_LIST(X, X)
#define EACH_HOOKED_RESOURCE(X) RESOURCE_LIST(RESOURCE_SKIP, X)

#define RESOURCE_INDEX(word, bit, ...) bit##_INDEX,
#define RESOURCE_BIT(word, bit, ...) bit = 1 << bit##_INDEX,
#define RESOURCE_OR(word, bit, ...) | (bit)

enum {
    EACH_RESOURCE(RESOURCE_INDEX) RESOURCE_COUNT
};

_Static_assert(RESOURCE_COUNT <= 9, "each resource has a digit as its key");

enum collected {
    EACH_RESOURCE(RESOURCE_BIT) COLLECTED_ALL = (1 << RESOURCE_COUNT) - 1,
    COLLECTED_BY_HOOKS = 0 EACH_HOOKED_RESOURCE(RESOURCE_OR),
    COLLECTED_USUALLY = COLLECTED_ALL & ~COLLECTED_SYSCALLS, /* what `-c all` stands for */
};

#endif

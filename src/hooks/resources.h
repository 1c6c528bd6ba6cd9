/* The resources that the hooks record. Each has a folder of its name, whose resource.c defines
 * NAME_resource. The numbers are the bytes that it gets in each thread: for one value in `locals`,
 * which outlive a fork; for state that most events touch; and for tables that only a busy thread
 * does. They are fixed here to give constant offsets, and THREAD_ROOM checks each use. */
#ifndef DPROF_HOOKS_RESOURCES_H
#define DPROF_HOOKS_RESOURCES_H

#define RESOURCE_LIST(RESOURCE)                                                                    \
    RESOURCE(heap, sizeof(bool), 72, 8192)                                                         \
    RESOURCE(io, sizeof(bool), 24, 2048)                                                           \
    RESOURCE(locks, 0, 728, 0)                                                                     \
    RESOURCE(calls, sizeof(void *), 0, 0)

#endif

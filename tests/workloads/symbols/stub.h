/* An interrupt is taken after a slow instruction, and so hardly ever on a PLT stub. To get samples
 * in that of labs, a workload calls it now and then through a pointer that isn't in the cache. */
#ifndef DPROF_TESTS_STUB_H
#define DPROF_TESTS_STUB_H

#include "../workload.h"

static long (*stub)(long) __attribute__((aligned(64)));
static const void *table __attribute__((unused));

/* It reads the address from a call that never runs. */
static inline void find_stub(void)
{
    const char *call;
    int32_t distance;

    __asm__ volatile("call 1f\ncall labs@PLT\n1: pop %0" : "=r"(call));
#ifdef __i386__
    __asm__("call 1f\n1: pop %0\nadd $_GLOBAL_OFFSET_TABLE_ + (. - 1b), %0" : "=r"(table));
#endif
    memcpy(&distance, call + 1, sizeof distance);
    stub = (long (*)(long))(uintptr_t)(call + 5 + distance);
}

/* A 32-bit stub needs the address of the global offset table in ebx. */
#ifdef __i386__
#define CALL_STUB(number)                                                                          \
    __asm__ volatile("call *%0" : : "m"(stub), "b"(table) : "eax", "ecx", "edx")
#else
#define CALL_STUB(number) stub(number)
#endif

#define CALL_LABS(number)                                                                          \
    __extension__({                                                                                \
        if ((number) % 64 == 0) {                                                                  \
            __asm__ volatile("clflush %0\nmfence" : "+m"(stub));                                   \
            CALL_STUB(number);                                                                     \
        }                                                                                          \
        labs(number);                                                                              \
    })

#endif

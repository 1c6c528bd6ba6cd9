/* The hooks for C++'s `operator new` and `operator delete`, and for the other ways to free.
 *
 * Each calls the definition that the program would have reached. One that isn't the allocator's own
 * ends in malloc, free or a pool of the program's, and is recorded there. */
#include <stdlib.h>
#include <unwind.h>

#include "hooks/bind/allocator.h"
#include "hooks/bind/next.h"
#include "hooks/heap/heap.h"

/* Sizes, alignments, flags and references all take one word. */
#define PARAMETERS_0
#define PARAMETERS_1 , size_t second
#define PARAMETERS_2 , size_t second, size_t third
#define ARGUMENTS_0
#define ARGUMENTS_1 , second
#define ARGUMENTS_2 , second, third

static __attribute__((used)) _Unwind_Reason_Code on_exception(int version, _Unwind_Action actions)
{
    (void)version;
    if (actions & _UA_CLEANUP_PHASE)
        HEAP_IS_IN_ALLOCATOR = false;
    return _URC_CONTINUE_UNWIND;
}

#define ALLOCATING_HOOK(id, symbol, count)                                                         \
    static __attribute__((noinline)) void *record_##id(size_t size_bytes PARAMETERS_##count)       \
    {                                                                                              \
        void *(*real)(size_t PARAMETERS_##count) = allocator.extras[EXTRA_##id].address;           \
                                                                                                   \
        HOOK_ON_UNWIND(on_exception);                                                              \
        return HEAP_ALLOCATE(real(size_bytes ARGUMENTS_##count), HEAP_STRATUM(), size_bytes);      \
    }                                                                                              \
                                                                                                   \
    HOOK void *id(size_t size_bytes PARAMETERS_##count) __asm__(symbol);                           \
    HOOK void *id(size_t size_bytes PARAMETERS_##count)                                            \
    {                                                                                              \
        struct allocator_function next = allocator_find_extra(EXTRA_##id);                         \
        __typeof__(id) *real = next.is_own ? record_##id : (__typeof__(id) *)next.address;         \
                                                                                                   \
        return real(size_bytes ARGUMENTS_##count);                                                 \
    }

/* A weak reference may have been bound to a hook that has no definition behind it. */
#define RELEASING_HOOK(id, symbol, count)                                                          \
    HOOK void id(void *block PARAMETERS_##count) __asm__(symbol);                                  \
    HOOK void id(void *block PARAMETERS_##count)                                                   \
    {                                                                                              \
        struct allocator_function next = allocator_find_extra(EXTRA_##id);                         \
        __typeof__(id) *real = next.address;                                                       \
                                                                                                   \
        if (next.is_own && block_bitmap_may_have(block))                                           \
            heap_note_free(block, NULL);                                                           \
        if (real)                                                                                  \
            real(block ARGUMENTS_##count);                                                         \
        else                                                                                       \
            free(block);                                                                           \
    }

ALLOCATING_EXTRAS(ALLOCATING_HOOK)
RELEASING_EXTRAS(RELEASING_HOOK)

/* The hooks for jumps and exceptions, which can leave instrumented functions and waits without a
 * word. */
#include "arch/native.h"
#include "hooks/bind/next.h"
#include "hooks/calls/instrumented.h"
#include "hooks/locks/locks.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the runtimes' names */
_Noreturn void __longjmp_chk(jmp_buf target, int value);
void *__cxa_begin_catch(void *exception);

/* A function that calls setjmp is never inlined. */
#define JUMP_HOOK(name)                                                                            \
    HOOK void name(jmp_buf target, int value)                                                      \
    {                                                                                              \
        instrumented_jump(arch_jump_stack_pointer(target), true);                                  \
        locks_note_jump(arch_jump_stack_pointer(target));                                          \
        NEXT(name)(target, value);                                                                 \
        __builtin_unreachable();                                                                   \
    }

JUMP_HOOK(longjmp)
JUMP_HOOK(_longjmp)
JUMP_HOOK(siglongjmp)
JUMP_HOOK(__longjmp_chk)

HOOK void *__cxa_begin_catch(void *exception)
{
    instrumented_jump(ARCH_CALLER_STACK(exception), false);
    return NEXT(__cxa_begin_catch)(exception);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Works in fiber_main > work, on a stack that was made in the way that the argument says: by
 * makecontext, by Boost.Context (with -DBOOST), or by hand with a return address of 0. With
 * "damaged", it works on its own stack, from which a return address has been wiped. */
#include <ucontext.h>

#include "../workload.h"

enum {
    STACK_BYTES = 256 * 1024,
};

FRAME void work(void)
{
    BURN_MS(200);
}

FRAME void fiber_main(void)
{
    work();
    if (getpid())
        _exit(0);
}

FRAME void wipe_return_address(void)
{
    ((void *volatile *)__builtin_frame_address(0))[1] = NULL;
    fiber_main();
}

#ifdef BOOST
void *make_fcontext(void *top, size_t size_bytes, void (*function)(void));
void jump_fcontext(void *context, void *argument);
#endif

int main(int count, char **arguments)
{
    const char *way = count > 1 ? arguments[1] : "";
    char *stack = calloc(1, STACK_BYTES);
    static ucontext_t context; /* so that the frame is small, and the next one in reach */

#ifdef BOOST
    jump_fcontext(make_fcontext(stack + STACK_BYTES, STACK_BYTES, fiber_main), NULL);
#endif
    if (!strcmp(way, "damaged"))
        wipe_return_address();
#ifdef __x86_64__
    if (!strcmp(way, "zero"))
        __asm__ volatile("mov %0, %%rsp; push $0; jmp *%1"
                         :
                         : "r"(stack + STACK_BYTES), "r"(fiber_main));
#endif
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    context.uc_link = NULL;
    makecontext(&context, fiber_main, 0);
    return setcontext(&context);
}

/* Works and then sleeps in main, in a thread and in a signal handler. With an argument, it does so
 * only below a function that has no unwind table and never returns, so that its stacks are cut; or
 * with 2, so that only its frame pointer leads on. */
#include <signal.h>

#include "../workload.h"

FRAME void work(void)
{
    BURN_MS(100);
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL); // NOLINT: only raise() interrupts
}

__attribute__((used)) FRAME void work_and_exit(void)
{
    work();
    exit(0);
}

__asm__(".text\n .type opaque, @function\n opaque: xor %ebp, %ebp\n sub $40, %rsp\n"
        "call work_and_exit\n hlt\n .size opaque, . - opaque\n"
        "framed: push %rbp\n mov %rsp, %rbp\n call work_and_exit\n hlt\n");
void opaque(void);
void framed(void);

FRAME void *in_thread(void *argument)
{
    work();
    return argument;
}

FRAME void in_handler(int number)
{
    (void)number;
    work();
}

int main(int count, char **arguments)
{
    if (number_argument(count, arguments, 1, 0) == 2)
        framed();
    if (count > 1)
        opaque();
    work();
    pthread_join(start_thread_or_die(in_thread, NULL), NULL);
    signal(SIGUSR1, in_handler);
    return raise(SIGUSR1);
}

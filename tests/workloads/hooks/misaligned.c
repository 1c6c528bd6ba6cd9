/* Calls libc with the stack pointer 8 bytes off, which libc's quick paths don't mind. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

long call_misaligned(void (*function)(void), long first, long second, long third);

__asm__(".text\n"
        ".globl call_misaligned\n"
        ".type call_misaligned, @function\n"
        "call_misaligned:\n"
        ".cfi_startproc\n"
        "mov %rdi, %rax; mov %rsi, %rdi; mov %rdx, %rsi; mov %rcx, %rdx\n"
        "call *%rax\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size call_misaligned, . - call_misaligned");

#define CALL(function, first, second, third)                                                       \
    call_misaligned((void (*)(void))(function), (long)(first), (long)(second), third)

int main(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

    for (int i = 0; i < 100; i++) {
        CALL(pthread_mutex_lock, &mutex, 0, 0);
        CALL(free, CALL(malloc, 1000, 0, 0), 0, 0);
        CALL(write, STDOUT_FILENO, ".", 1);
        CALL(pthread_mutex_unlock, &mutex, 0, 0);
    }
    return 0;
}

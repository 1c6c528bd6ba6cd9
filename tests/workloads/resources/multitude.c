/* multitude THREADS EACH: every thread calls EACH of 20,000 instrumented functions, over and over,
 * until a line comes. Then the threads idle, and it prints how many calls they made. */
#include "../workload.h"

enum {
    FUNCTION_COUNT = 20000,
    FUNCTION_BYTES = 64,
};

/* A compiler would take a minute for what the assembler does at once. */
__asm__(".macro instrument hook\n"
        "lea 1b(%rip), %rdi\n"
        "mov 8(%rsp), %rsi\n"
        "call __cyg_profile_func_\\hook@PLT\n"
        ".endm\n"
        ".macro function\n"
        ".type work_\\@, @function\n"
        "work_\\@:\n"
        "1: .cfi_startproc\n"
        "push %rax\n"
        ".cfi_adjust_cfa_offset 8\n"
        "instrument enter\n"
        "instrument exit\n"
        "pop %rax\n"
        ".cfi_adjust_cfa_offset -8\n"
        "ret\n"
        ".cfi_endproc\n"
        ".size work_\\@, . - 1b\n"
        ".balign 64\n"
        ".endm\n"
        ".text\n"
        ".balign 64\n"
        "functions:\n"
        ".rept 20000\n"
        "function\n"
        ".endr");

extern const char functions[] __attribute__((visibility("hidden")));

static long each;
static long next_function;
static long call_count;
static volatile int is_over;
static pthread_barrier_t finish_line;

static void *work(void *argument)
{
    long first = __atomic_fetch_add(&next_function, each, __ATOMIC_RELAXED);

    do {
        for (long i = first; i < first + each; i++)
            ((void (*)(void))(const void *)(functions + i % FUNCTION_COUNT * FUNCTION_BYTES))();
        __atomic_fetch_add(&call_count, each, __ATOMIC_RELAXED);
        usleep(200000);
    } while (!is_over);
    pthread_barrier_wait(&finish_line);
    pause();
    return argument;
}

int main(int count, char **arguments)
{
    long thread_count = number_argument(count, arguments, 1, 500);
    char line[16];

    each = number_argument(count, arguments, 2, 400);
    pthread_barrier_init(&finish_line, NULL, (unsigned)thread_count + 1);
    for (long i = 0; i < thread_count; i++)
        start_thread_or_die(work, NULL);
    say("ready");
    is_over = fgets(line, sizeof line, stdin) != NULL;
    if (is_over) {
        pthread_barrier_wait(&finish_line);
        printf("%ld\n", call_count);
        fflush(stdout);
    }
    return fgets(line, sizeof line, stdin) != NULL;
}

/* foreign_stacks MODE [ARGUMENT]: works on stacks other than the thread's own. Every block leaks
 * from fiber_main > large_frame > variable_frame > site_leak > xmalloc. */
#include "../filter.h"

#include <alloca.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum {
    STACK_BYTES = 128 << 10,
    BLOCK_BYTES = 100,
    REUSE_COUNT = 2000,
    STALE_WORDS = 64,
};

#ifdef __x86_64__
#define SET_SP "mov %0, %%rsp;"
#else
#define SET_SP "mov %0, %%esp;"
#endif

static volatile size_t variable_bytes = 5000;
static void *stale_address;

SITE void *xmalloc(size_t size_bytes)
{
    errno = EDOM;

    void *block = used(malloc(size_bytes));

    CHECK(errno == EDOM);
    return block;
}

SITE void site_leak(void)
{
    used(xmalloc(BLOCK_BYTES));
}

SITE void variable_frame(void)
{
    used(alloca(variable_bytes));
    site_leak();
}

SITE void large_frame(void)
{
    char frame[3 * PAGE];

    used(frame);
    variable_frame();
}

SITE void fiber_main(void)
{
    large_frame();
}

static char *map_between_guards(size_t size_bytes)
{
    char *start = mmap(NULL, size_bytes + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(start != MAP_FAILED);
    CHECK(mprotect(start + PAGE, size_bytes, PROT_READ | PROT_WRITE) == 0);
    return start + PAGE;
}

SITE void run_fiber(void (*function)(void), void *stack, size_t size_bytes)
{
    ucontext_t fiber, home;

    CHECK(getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size_bytes};
    fiber.uc_link = &home;
    makecontext(&fiber, function, 0);
    CHECK(swapcontext(&home, &fiber) == 0);
}

static char *choose_stack(const char *place, char *local)
{
    static char fixed[STACK_BYTES];

    if (!strcmp(place, "malloc"))
        return used(malloc(STACK_BYTES));
    if (!strcmp(place, "mmap"))
        return map_between_guards(STACK_BYTES);
    return strcmp(place, "static") ? local : fixed;
}

/* place malloc|mmap|static|local: it takes turns with the thread's own stack. */
static void run_place(char **arguments)
{
    char local[STACK_BYTES];
    char *stack = choose_stack(arguments[0], local);

    for (int i = 0; i < 4; i++) {
        run_fiber(fiber_main, stack, STACK_BYTES);
        if (i % 2)
            site_leak();
    }
}

static void *reuse_addresses(void *index)
{
    uint32_t seed = 1 + (uint32_t)(uintptr_t)index;

    for (int i = 0; i < REUSE_COUNT; i++) {
        size_t size_bytes = (8 + next_random(&seed) % 8) * PAGE;
        char *stack = map_between_guards(size_bytes);

        run_fiber(fiber_main, stack, size_bytes);
        CHECK(munmap(stack - PAGE, size_bytes + 2 * PAGE) == 0);
    }
    return NULL;
}

static void run_reuse(char **unused)
{
    (void)unused;
    run_threads(3, reuse_addresses);
}

SITE void last_fiber(void)
{
    fiber_main();
    if (getpid())
        _exit(0);
}

/* A jump with sp at the very top leaves the stack misaligned. */
__attribute__((force_align_arg_pointer)) SITE void realigning_fiber(void)
{
    last_fiber();
}

SITE void note_return_address(void)
{
    stale_address = __builtin_return_address(0);
}

SITE void bystander(void)
{
    char frame[PAGE];

    note_return_address();
    used(frame);
}

/* Its unwind table knows nothing of the switch. */
SITE void switch_and_call(void **top)
{
    __asm__ volatile(SET_SP "call *%1" : : "r"(top), "r"(last_fiber) : "memory");
}

/* top zero|number|data|function|stale|guard|call: what lies where the first function's return
 * address would be. Above that are return addresses from the memory's earlier use. */
static void run_top(char **arguments)
{
    const char *kind = arguments[0];
    void **end = (void **)(map_between_guards(STACK_BYTES) + STACK_BYTES);
    void **top = end - STALE_WORDS;
    void **sp = top - 1;

    bystander();
    for (void **word = sp; word < end; word++)
        *word = stale_address;
    if (!strcmp(kind, "call"))
        switch_and_call(top);
    else if (!strcmp(kind, "zero"))
        *sp = NULL;
    else if (!strcmp(kind, "number"))
        *sp = (void *)0xdeaddead;
    else if (!strcmp(kind, "data"))
        *sp = &stale_address;
    else if (!strcmp(kind, "function"))
        *sp = (void *)(uintptr_t)bystander;
    else if (!strcmp(kind, "guard"))
        __asm__ volatile(SET_SP "jmp *%1" : : "r"(end), "r"(realigning_fiber) : "memory");
    __asm__ volatile(SET_SP "jmp *%1" : : "r"(sp), "r"(last_fiber) : "memory");
}

SITE void handler(int unused)
{
    (void)unused;
    fiber_main(); /* NOLINT(bugprone-signal-handler,cert-*): it is raised, not sent */
}

SITE void interrupted(void)
{
    CHECK(raise(SIGUSR1) == 0);
}

static void handle_on(void (*function)(int), void *stack)
{
    struct sigaction action = {.sa_handler = function, .sa_flags = stack ? SA_ONSTACK : 0};

    if (stack)
        CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_BYTES}, NULL) == 0);
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
}

/* signal PLACE|none thread|fiber: where the handler runs, and what it interrupts. */
static void run_signal(char **arguments)
{
    char local[STACK_BYTES];

    handle_on(handler, strcmp(arguments[0], "none") ? choose_stack(arguments[0], local) : NULL);
    if (!strcmp(arguments[1], "fiber"))
        run_fiber(interrupted, map_between_guards(STACK_BYTES), STACK_BYTES);
    else
        interrupted();
}

static jmp_buf in_handler;

SITE void lasting_handler(int unused)
{
    (void)unused;
    if (setjmp(in_handler)) /* NOLINT(bugprone-signal-handler,cert-*) */
        last_fiber();       /* NOLINT(bugprone-signal-handler,cert-*) */
}

/* Makes a fiber as GNU Pth does: by a jump back into a handler that has returned. */
static void run_old_signal(char **unused)
{
    (void)unused;
    handle_on(lasting_handler, map_between_guards(STACK_BYTES));
    interrupted();
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
    longjmp(in_handler, 1);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

SITE void site_write(void)
{
    CHECK(write(create("written"), "x", 1) == 1);
}

SITE void site_wait(void)
{
    struct timespec limit;

    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    CHECK(pthread_mutex_timedlock(&lock, &limit) == ETIMEDOUT);
}

SITE void write_and_wait(void)
{
    site_write();
    site_wait();
}

static void *run_calling_fiber(void *unused)
{
    run_fiber(write_and_wait, map_between_guards(STACK_BYTES), STACK_BYTES);
    return unused;
}

static void run_calls(char **unused)
{
    (void)unused;
    CHECK(pthread_mutex_lock(&lock) == 0);
    run_threads(1, run_calling_fiber);
    CHECK(pthread_mutex_unlock(&lock) == 0);
}

/* The program ends if it touches its signal mask, which is how the hooks try a page. */
SITE void filtered_fiber(void)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigprocmask, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    install_filter((struct sock_fprog){COUNT_OF(steps), steps});
    last_fiber();
}

static void run_filtered(char **unused)
{
    (void)unused;
    run_fiber(filtered_fiber, map_between_guards(STACK_BYTES), STACK_BYTES);
}

#ifdef BOOST
void *make_fcontext(void *top, size_t size_bytes, void (*function)(void));
void jump_fcontext(void *context, void *argument);
#endif

static void run_boost(char **unused)
{
    (void)unused;
#ifdef BOOST
    jump_fcontext(
        make_fcontext(map_between_guards(STACK_BYTES) + STACK_BYTES, STACK_BYTES, last_fiber),
        NULL);
#endif
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"place", run_place},       {"reuse", run_reuse},           {"top", run_top},
        {"signal", run_signal},     {"old-signal", run_old_signal}, {"calls", run_calls},
        {"filtered", run_filtered}, {"boost", run_boost},
    };

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}

/* cramped MODE [ARGUMENT...]: allocates where a hook has little room, or may take no lock or make
 * no system call. Link it with -z now: lazy binding needs more stack than some modes have. */
#include "../filter.h"
#include "../sites.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

static char **libraries;

static stack_t stack_between_guards(size_t bytes)
{
    size_t mapped = (bytes + PAGE - 1) / PAGE * PAGE;
    char *start = mmap(NULL, mapped + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(start != MAP_FAILED);
    CHECK(mprotect(start + PAGE, mapped, PROT_READ | PROT_WRITE) == 0);
    return (stack_t){.ss_sp = start + PAGE, .ss_size = bytes};
}

SITE void *site_small_thread(void *unused)
{
    char frame[6000];

    used(memset(frame, 1, sizeof frame));
    used(malloc(100));
    churn(5000);
    return unused;
}

SITE void site_signal_stack(int unused)
{
    (void)unused;
    used(malloc(200)); /* NOLINT(bugprone-signal-handler,cert-*): it is raised, not sent */
}

SITE void site_fiber(void)
{
    used(malloc(300));
    churn(5000);
}

static void *run_fiber(void *unused)
{
    ucontext_t fiber, home;

    CHECK(getcontext(&fiber) == 0);
    fiber.uc_stack = stack_between_guards(PAGE);
    fiber.uc_link = &home;
    makecontext(&fiber, site_fiber, 0);
    CHECK(swapcontext(&home, &fiber) == 0);
    return unused;
}

static void run_stacks(char **unused)
{
    stack_t signal_stack = stack_between_guards(sysconf(_SC_MINSIGSTKSZ) + 2048);
    struct sigaction action = {.sa_handler = site_signal_stack, .sa_flags = SA_ONSTACK};
    pthread_attr_t small;
    pthread_t thread;

    (void)unused;
    CHECK(pthread_attr_init(&small) == 0);
    CHECK(pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN) == 0);
    CHECK(pthread_create(&thread, &small, site_small_thread, NULL) == 0);
    join(thread);
    state("site_small_thread", 1, 100);
    CHECK(sigaltstack(&signal_stack, NULL) == 0);
    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
    raise(SIGUSR1);
    state("site_signal_stack", 1, 200);
    run_fiber(NULL);
    run_threads(1, run_fiber);
    state("site_fiber", 2, 600);
}

SITE void site_handler(int number)
{
    used(malloc(number)); /* NOLINT(bugprone-signal-handler,cert-*): it is raised, not sent */
}

SITE void raise_with_flags(int flags)
{
    struct sigaction action = {.sa_handler = site_handler, .sa_flags = flags};

    CHECK(sigaction(SIGUSR1, &action, NULL) == 0);
    CHECK(raise(SIGUSR1) == 0);
}

/* handler plain|info: in 32-bit code, the two kinds of handler return to different trampolines. */
static void run_handler(char **arguments)
{
    raise_with_flags(strcmp(arguments[0], "info") == 0 ? SA_SIGINFO : 0);
}

SITE void site_deep(void)
{
    LEAK(400);
}

SITE void descend(long depth)
{
    if (depth > 0)
        descend(depth - 1);
    else
        site_deep();
    __asm__ volatile("");
}

/* deep FRAMES */
static void run_deep(char **arguments)
{
    descend(number(arguments[0]));
}

static void *load_and_run_all(void *unused)
{
    for (char **path = libraries; *path; path++) {
        void *library = used(dlopen(*path, RTLD_NOW));

        ((void (*)(long))used(dlsym(library, "plugin_run")))(10);
    }
    return unused;
}

/* libraries PATH...: the loader grows each thread's table of thread-local blocks with malloc. */
static void run_libraries(char **arguments)
{
    libraries = arguments;
    run_threads(2, load_and_run_all);
    load_and_run_all(NULL);
}

static atomic_int signal_count, load_count;
static int sink;

static void write_on_signal(int unused)
{
    int saved = errno, copy = dup(sink);

    (void)unused;
    if (write(copy, "x", 1) != 1 || close(copy) != 0)
        _exit(1);
    signal_count++;
    errno = saved;
}

static int allocate_for_module(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size;
    free(used(strdup(module->dlpi_name)));
    return unused != NULL;
}

static void *contend_for_loader(void *index)
{
    while (signal_count < 300 || load_count < 100) {
        if (index == NULL) {
            CHECK(dlclose(used(dlopen(libraries[0], RTLD_NOW))) == 0);
            load_count++;
        } else {
            dl_iterate_phdr(allocate_for_module, NULL);
            churn(50);
        }
    }
    return NULL;
}

SITE void site_before_contention(void)
{
    LEAK(500);
}

/* loader LIBRARY: the first thread takes a part, as it is the one that gets most signals. */
static void run_loader(char **arguments)
{
    struct sigaction action = {.sa_handler = write_on_signal, .sa_flags = SA_RESTART};
    struct itimerval every_ms = {{0, 1000}, {0, 1000}}, never = {0};

    libraries = arguments;
    sink = open("/dev/null", O_WRONLY);
    site_before_contention();
    CHECK(sigaction(SIGALRM, &action, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &every_ms, NULL) == 0);
    pthread_t loader = start_thread_or_die(contend_for_loader, NULL);

    contend_for_loader(&loader);
    join(loader);
    signal(SIGALRM, SIG_IGN);
    CHECK(setitimer(ITIMER_REAL, &never, NULL) == 0);
    CHECK(close(sink) == 0);
}

#define ALLOW(call)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1),                                         \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

SITE void site_filtered(void)
{
    LEAK(600);
}

/* Any system call that the program would not make alone ends it. It allocates a million times. */
static void run_filtered(char **unused)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(write),
        ALLOW(brk),
        ALLOW(exit_group),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog program = {COUNT_OF(steps), steps};

    (void)unused;
    churn(1);
    install_filter(program);
    site_filtered();
    churn(999998);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"stacks", run_stacks}, {"deep", run_deep},         {"libraries", run_libraries},
        {"loader", run_loader}, {"filtered", run_filtered}, {"handler", run_handler},
    };

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}

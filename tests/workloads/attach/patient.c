/* patient MODE: checks its own work, or waits, until SIGUSR1 comes. It then says "unharmed". Any
 * other interruption, and any wrong result, ends it with status 1. */
#include "../filter.h"
#include "../sites.h"

#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>

enum {
    BLOCKS = 64,
    VECTOR_WORDS = 64,
};

static volatile sig_atomic_t is_over;

static void end(int signal_number)
{
    is_over = signal_number;
}

SITE void site_allocate(uint32_t seed)
{
    uint8_t *blocks[BLOCKS] = {0};
    size_t sizes[BLOCKS] = {0};

    while (!is_over) {
        size_t i = next_random(&seed) % BLOCKS;

        for (size_t j = 0; j < sizes[i]; j += 16)
            CHECK(blocks[i][j] == (uint8_t)(i + j));
        free(blocks[i]);
        sizes[i] = 1 + next_random(&seed) % 3000;
        blocks[i] = used(malloc(sizes[i]));
        for (size_t j = 0; j < sizes[i]; j += 16)
            blocks[i][j] = (uint8_t)(i + j);
    }
    for (size_t i = 0; i < BLOCKS; i++)
        free(blocks[i]);
}

static void *allocate(void *seed)
{
    site_allocate((uint32_t)(uintptr_t)seed);
    return NULL;
}

static void run_malloc(char **unused)
{
    pthread_t other = start_thread_or_die(allocate, (void *)1);

    (void)unused;
    say("ready");
    site_allocate(2);
    join(other);
}

static void *load(void *unused)
{
    while (!is_over) {
        void *library = used(dlopen("libm.so.6", RTLD_LAZY));

        CHECK(((double (*)(double))used(dlsym(library, "sqrt")))(16) == 4);
        CHECK(dlclose(library) == 0);
    }
    return unused;
}

static void run_dlopen(char **unused)
{
    (void)unused;
    say("ready");
    run_threads(2, load);
}

#ifdef __x86_64__
#define RED_ZONE_PUT "mov %[mark], -8(%%rsp)\n mov %[mark], -128(%%rsp)\n"
#define RED_ZONE_GET "xor -8(%%rsp), %[mark]\n xor -128(%%rsp), %[mark]\n"
#else
#define RED_ZONE_PUT ""
#define RED_ZONE_GET ""
#endif

/* Spins with values in vector registers and the red zone, and with the direction flag set. */
#define HOLD(move, name, bytes)                                                                    \
    __asm__ volatile(".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n" move " \\n*" bytes "(%[in]), %%" name      \
                     "\\n\n.endr\n" RED_ZONE_PUT "std\n1: dec %[count]\njnz 1b\ncld\n"             \
                     ".irp n, 0, 1, 2, 3, 4, 5, 6, 7\n" move " %%" name "\\n, \\n*" bytes          \
                     "(%[out])\n.endr\n" RED_ZONE_GET                                              \
                     : [count] "+r"(count), [mark] "+r"(mark)                                      \
                     : [in] "r"(in), [out] "r"(out)                                                \
                     : "memory")

static void run_vectors(char **unused)
{
    uint32_t seed = 1;

    (void)unused;
    CHECK(!dlopen("missing", RTLD_NOW));
    say("ready");
    while (!is_over) {
        uint32_t in[VECTOR_WORDS];
        uint32_t out[VECTOR_WORDS] = {0};
        uintptr_t count = 1000000;
        uintptr_t mark = seed;
        uint32_t expected = seed;
        int has_avx = __builtin_cpu_supports("avx");

        for (size_t i = 0; i < VECTOR_WORDS; i++)
            in[i] = next_random(&seed);
        errno = EDOM;
        if (has_avx)
            HOLD("vmovdqu", "ymm", "32");
        else
            HOLD("movdqu", "xmm", "16");
        CHECK(errno == EDOM);
        CHECK(mark == expected);
        CHECK(!memcmp(in, out, has_avx ? sizeof in : sizeof in / 2));
    }
    CHECK(strstr(used(dlerror()), "missing"));
}

static void run_epoll(char **unused)
{
    struct epoll_event event;
    int fd = epoll_create1(0);

    (void)unused;
    say("ready");
    CHECK(epoll_wait(fd, &event, 1, -1) == -1);
    CHECK(is_over);
}

static void run_sleep(char **unused)
{
    (void)unused;
    say("ready");
    while (!is_over) {
        int64_t start_ns = now_ns();

        CHECK((nanosleep(&(struct timespec){.tv_nsec = 300000000}, NULL) == 0 &&
               now_ns() - start_ns >= 300000000) ||
              is_over);
        CHECK(is_over || poll(NULL, 0, 100) == 0 || is_over);
    }
}

static void run_read(char **unused)
{
    (void)unused;
    say("ready");
    CHECK(getchar() == EOF);
    CHECK(is_over);
}

static void wait_in_handler(int signal_number)
{
    (void)signal_number;
    pause();
}

/* The handler could have interrupted anything. */
static void run_handler(char **unused)
{
    (void)unused;
    signal(SIGUSR2, wait_in_handler);
    say("ready");
    raise(SIGUSR2);
}

static void stay_in_handler(int signal_number)
{
    (void)signal_number;
    run_sleep(NULL);
}

/* The handler has interrupted a call that holds no lock. */
static void run_invited_handler(char **unused)
{
    sigset_t signals;

    (void)unused;
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = stay_in_handler}, NULL);
    CHECK(sigemptyset(&signals) == 0);
    CHECK(sigaddset(&signals, SIGUSR2) == 0);
    CHECK(sigprocmask(SIG_BLOCK, &signals, NULL) == 0);
    CHECK(raise(SIGUSR2) == 0);
    CHECK(sigprocmask(SIG_UNBLOCK, &signals, NULL) == 0);
}

static void *confine(void *unused)
{
    struct sock_filter step = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

    install_filter((struct sock_fprog){1, &step});
    run_malloc(NULL);
    return unused;
}

/* The first thread has no filter. */
static void run_filtered(char **unused)
{
    (void)unused;
    run_threads(1, confine);
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"malloc", run_malloc},    {"dlopen", run_dlopen},
        {"vectors", run_vectors},  {"epoll", run_epoll},
        {"sleep", run_sleep},      {"read", run_read},
        {"handler", run_handler},  {"invited-handler", run_invited_handler},
        {"filtered", run_filtered}};
    sigset_t mask;

    (void)count;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = end}, NULL);

    int status = run_mode(arguments, modes, COUNT_OF(modes));

    CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
    CHECK(sigisemptyset(&mask));
    say("unharmed");
    return status;
}

/* lost MODE: holds blocks, and loses others. A site_* function states what it has lost, which is 0
 * where a block is still referenced in some way. It then says "done", and waits for a line. */
#include "../sites.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

enum {
    KEPT_BYTES = 3000,
    LARGE_BYTES = 1 << 20,
    FIBER_BYTES = 256 * 1024,
    SLOTS = 512,
    CHURNERS = 3,
};

struct node {
    struct node *links[2];
    uint64_t check;
};

static void *volatile global;
static void *volatile kept[16];
static __thread void *volatile per_thread;
static pthread_barrier_t barrier;
static volatile int is_over;

static struct node *new_node(size_t size_bytes)
{
    return memset(used(malloc(size_bytes)), 0, size_bytes);
}

/* Old pointers in dead frames and in scratch registers would keep blocks referenced. */
SITE void forget(void)
{
    char dead[32 * 1024];

    used(memset(dead, 0, sizeof dead));
    used(memmove(dead, dead + sizeof dead / 2, sizeof dead / 4));
}

SITE void site_plain(void)
{
    for (int i = 0; i < 1000; i++)
        new_node(104);
    STATE(1000, 1000LL * 104);
}

SITE void site_cycles(void)
{
    for (int i = 0; i < 500; i++) {
        struct node *first = new_node(56);

        first->links[0] = new_node(72);
        first->links[0]->links[0] = used(first);
        used(first);
    }
    STATE(1000, 500LL * (56 + 72));
}

/* Only lost blocks point to all but the first. */
SITE void site_chain(void)
{
    struct node *last = new_node(200);

    for (int i = 1; i < 800; i++)
        last = last->links[1] = used(new_node(200));
    used(last);
    new_node(200);
    STATE(801, 801LL * 200);
}

/* glibc gives each a mapping. */
SITE void site_large(void)
{
    for (int i = 0; i < 3; i++)
        new_node(LARGE_BYTES);
    STATE(3, 3LL * LARGE_BYTES);
}

SITE void site_thread(void)
{
    for (int i = 0; i < 600; i++)
        new_node(312);
    STATE(600, 600LL * 312);
}

/* The freed owners, in every kind of free list, still have their pointers. */
SITE void site_orphans(void)
{
    static const size_t sizes[] = {56, 504, 2008};
    static void **owners[300];

    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        owners[i] = used(calloc(1, sizes[i % COUNT_OF(sizes)]));
        owners[i][5] = new_node(88);
    }
    for (size_t i = 0; i < COUNT_OF(owners); i++)
        free(used(owners[i]));
    used(memset(owners, 0, sizeof owners));
    STATE(300, 300LL * 88);
}

static void *lose_in_thread(void *unused)
{
    site_thread();
    forget();
    return unused;
}

SITE void site_list(void)
{
    for (int i = 0; i < 1000; i++) {
        struct node *node = new_node(120);

        node->links[0] = global;
        global = node;
    }
    kept[0] = new_node(LARGE_BYTES);
    STATE(0, 0);
}

static void run_known(char **unused)
{
    (void)unused;
    site_large();
    site_plain();
    site_cycles();
    site_chain();
    run_threads(1, lose_in_thread);
    site_list();
    site_orphans();
    forget();
    pause_at("done");
}

SITE void site_interior(void)
{
    kept[1] = (char *)new_node(KEPT_BYTES) + KEPT_BYTES - 1;
    STATE(0, 0);
}

SITE void site_tagged(void)
{
    kept[2] = (void *)((uintptr_t)new_node(KEPT_BYTES) | UINT64_C(0xfff9) << 48 | 1);
    STATE(0, 0);
}

SITE void site_thread_local(void)
{
    per_thread = new_node(KEPT_BYTES);
    STATE(0, 0);
}

SITE void site_mappings(void)
{
    static const int kinds[] = {MAP_PRIVATE, MAP_SHARED, MAP_PRIVATE};
    void **page = NULL;

    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, kinds[i] | MAP_ANONYMOUS, -1, 0);
        CHECK(page != MAP_FAILED);
        page[100] = new_node(KEPT_BYTES);
    }
    CHECK(mprotect(page, PAGE, PROT_READ) == 0);
    STATE(0, 0);
}

SITE void site_epoll(void)
{
    struct epoll_event event = {.data.ptr = new_node(KEPT_BYTES)};
    int ends[2];

    CHECK(pipe(ends) == 0);
    CHECK(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, ends[0], &event) == 0);
    STATE(0, 0);
}

static ucontext_t home, fiber;

SITE void site_fiber(void)
{
    void *volatile block = new_node(KEPT_BYTES);

    STATE(0, 0);
    CHECK(swapcontext(&fiber, &home) == 0);
    free(block);
}

static void leave_fiber(void)
{
    CHECK(getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){.ss_sp = new_node(FIBER_BYTES), .ss_size = FIBER_BYTES};
    makecontext(&fiber, site_fiber, 0);
    CHECK(swapcontext(&home, &fiber) == 0);
}

SITE void *site_stack(void *unused)
{
    void *volatile block = new_node(KEPT_BYTES);

    STATE(0, 0);
    forget();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    free(block);
    return unused;
}

SITE uintptr_t site_registers(void)
{
    uintptr_t hidden = ~(uintptr_t)new_node(KEPT_BYTES);

    STATE(0, 0);
    return hidden;
}

/* One pointer is only in a general register, and one only in a vector register. */
static void *hold_in_registers(void *unused)
{
    uintptr_t first = site_registers();
    uintptr_t second = site_registers();

    forget();
    pthread_barrier_wait(&barrier);
    __asm__ volatile("not %0\n not %1\n movq %1, %%xmm7\n xor %1, %1\n"
                     "1: pause\n cmpl $0, %2\n je 1b\n"
                     : "+r"(first), "+r"(second)
                     : "m"(is_over)
                     : "xmm7");
    return unused;
}

static void run_hidden(char **unused)
{
    (void)unused;
    pthread_barrier_init(&barrier, NULL, 2);
    start_thread_or_die(hold_in_registers, NULL);
    pthread_barrier_wait(&barrier);
    start_thread_or_die(site_stack, NULL);
    pthread_barrier_wait(&barrier);
    site_interior();
    site_tagged();
    site_thread_local();
    site_mappings();
    site_epoll();
    leave_fiber();
    site_plain();
    site_list();
    forget();
    pause_at("done");
}

static struct node *volatile slots[SLOTS];

/* Blocks are replaced, resized and passed between threads, and none is ever lost. */
static void *churn_nodes(void *number)
{
    uint32_t seed = 1 + (uint32_t)(uintptr_t)number;

    while (!is_over) {
        size_t size_bytes = sizeof(struct node) + (next_random(&seed) % 300000 >> seed % 15);
        struct node *node = used(calloc(1, sizeof *node));

        node->links[0] = used(malloc(size_bytes));
        node->links[0]->check = node->check = seed;
        node = __atomic_exchange_n(&slots[next_random(&seed) % SLOTS], node, __ATOMIC_ACQ_REL);
        if (!node)
            continue;
        node->links[0] = used(realloc(node->links[0], size_bytes));
        CHECK(node->links[0]->check == node->check);
        free(node->links[0]);
        free(node);
    }
    return NULL;
}

static void run_busy(char **unused)
{
    pthread_t threads[CHURNERS];

    (void)unused;
    for (intptr_t i = 0; i < CHURNERS; i++)
        threads[i] = start_thread_or_die(churn_nodes, (void *)i);
    pause_at("done");
    is_over = 1;
    for (int i = 0; i < CHURNERS; i++)
        join(threads[i]);
}

static void run_requests(char **unused)
{
    unsigned long context = 0;

    (void)unused;
    CHECK(syscall(SYS_io_setup, 1, &context) == 0);
    site_plain();
}

/* With memory in that many places, dprof tells pointers from other words in its slower way. */
static void run_scattered(char **arguments)
{
    for (uintptr_t i = 1; i <= 16; i++)
        CHECK(mmap((void *)(i << 40), 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                   0) == (void *)(i << 40));
    run_known(arguments);
}

/* `large MIB [fork]`: a list of small blocks. A child shares its pages. */
static void run_large(char **arguments)
{
    for (long i = 0; i < number(arguments[0]) * 8192; i++) {
        struct node *node = new_node(120);

        node->links[0] = global;
        global = node;
    }
    if (arguments[1] && fork() == 0) {
        getchar();
        _exit(0);
    }
    pause_at("done");
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {{"known", run_known},         {"hidden", run_hidden},
                                        {"busy", run_busy},           {"large", run_large},
                                        {"scattered", run_scattered}, {"requests", run_requests}};

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}

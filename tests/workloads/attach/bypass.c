/* bypass MODE: releases what it acquires in ways that no binding leads to the hooks. With PLUGIN,
 * it is a library that does the same. */
#include "../sites.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "arch/raw_call.h"

enum {
    COUNT = 50,
};

static void *blocks[COUNT];

/* Of unlike sizes, so that no later block has an earlier one's address. */
SITE void site_released(void)
{
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = used(malloc(1000 + 100 * i));
}

static void release_with(void (*release)(void *))
{
    site_released();
    for (size_t i = 0; i < COUNT; i++)
        release(blocks[i]);
}

#ifdef PLUGIN

SITE void site_plugin(void)
{
    used(realloc(used(calloc(3, 100)), 5000));
}

void work(void);
void work(void)
{
#ifndef OWN_BLOCKS_ONLY
    free(used(strdup("made by libc")));
#endif
    release_with(free);
    site_plugin();
}

#else

static volatile struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    int (*close)(int);
    int (*munmap)(void *, size_t);
    int (*unlock)(pthread_mutex_t *);
} saved;

SITE void site_saved(void)
{
    used(saved.realloc(used(saved.malloc(10)), 70000));
    used(saved.calloc(2, 100));
    STATE(2, 70200);
}

/* A true leak, so that a view that shows nothing at all is wrong too. */
SITE void site_leaked(void)
{
    LEAK(777);
}

static void run_saved(char **unused)
{
    (void)unused;
    CHECK(saved.malloc == malloc);
    CHECK(saved.calloc == calloc);
    CHECK(saved.realloc == realloc);
    CHECK(saved.free == free);
    site_saved();
    release_with(saved.free);
    site_released();
    for (size_t i = 0; i < COUNT; i++)
        free(used(saved.realloc(blocks[i], 300000)));
}

/* Only `free` has to keep its address. */
static void run_saved_free(char **unused)
{
    (void)unused;
    CHECK(saved.free == free);
    site_leaked();
    release_with(saved.free);
}

SITE void site_kept(void)
{
    CHECK(open("/dev/null", O_RDONLY) >= 0);
    CHECK(mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

SITE void site_handles(int *fds, void **places)
{
    for (size_t i = 0; i < COUNT; i++) {
        fds[i] = open("/dev/null", O_RDONLY);
        places[i] = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
}

static void run_handles(char **unused)
{
    int fds[COUNT];
    void *places[COUNT];

    (void)unused;
    site_kept();
    site_handles(fds, places);
    for (size_t i = 0; i < COUNT; i++) {
        CHECK((i % 2 ? saved.close(fds[i]) : RAW_CALL(SYS_close, fds[i])) == 0);
        CHECK(saved.munmap(places[i], PAGE) == 0);
    }
    pause_at("released");
}

static pthread_mutex_t let_go_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t kept_lock = PTHREAD_MUTEX_INITIALIZER;

static void run_locks(char **unused)
{
    (void)unused;
    CHECK(pthread_mutex_lock(&kept_lock) == 0);
    for (size_t i = 0; i < COUNT; i++) {
        CHECK(pthread_mutex_lock(&let_go_lock) == 0);
        CHECK(saved.unlock(&let_go_lock) == 0);
    }
    pause_at("released");
}

/* looked-up LIBRARY NAME */
static void run_looked_up(char **arguments)
{
    void *release = used(dlsym(used(dlopen(arguments[0], RTLD_NOW)), arguments[1]));
    Dl_info place;

    CHECK(dladdr(release, &place));
    CHECK(strstr(place.dli_fname, arguments[0]));
    CHECK(place.dli_saddr == release);
    site_leaked();
    release_with((void (*)(void *))release);
}

/* RELEASE is one of the allocator's other ways to free `block`. */
#ifndef RELEASE
#define RELEASE free(realloc(block, size_bytes))
#endif

void tc_free(void *block);
void mi_free(void *block);
void tc_free_sized(void *block, size_t size_bytes);
void free_sized(void *block, size_t size_bytes);
void free_aligned_sized(void *block, size_t alignment, size_t size_bytes);
void *rallocx(void *block, size_t size_bytes, int flags);

static void run_linked(char **unused)
{
    (void)unused;
    site_leaked();
    site_released();
    for (size_t i = 0; i < COUNT; i++) {
        void *block = blocks[i];
        size_t size_bytes = 1000 + 100 * i;

        RELEASE;
    }
}

static void work_in(void *plugin)
{
    ((void (*)(void))used(dlsym(used(plugin), "work")))();
    CHECK(dlclose(plugin) == 0);
    state("site_plugin", 1, 5000);
}

static void run_deep(char **arguments)
{
    work_in(dlopen(arguments[0], RTLD_NOW | RTLD_DEEPBIND));
}

/* Each time, the namespace gets a new libc. */
static void run_namespace(char **arguments)
{
    for (int i = 0; i < 3; i++)
        work_in(dlmopen(LM_ID_NEWLM, arguments[0], RTLD_NOW));
}

static void *churn_saved(void *seed)
{
    uint32_t state = (uint32_t)(uintptr_t)seed + 1;

    for (;;) {
        size_t size_bytes = 1 + next_random(&state) % 500;
        uint8_t *block = used(state % 2 ? saved.malloc(size_bytes) : saved.calloc(1, size_bytes));

        CHECK(state % 2 || !block[size_bytes - 1]);
        block[0] = (uint8_t)state;
        block = used(saved.realloc(block, 2 * size_bytes));
        CHECK(block[0] == (uint8_t)state);
        CHECK(saved.free == free);
        saved.free(block);
    }
}

static void run_busy(char **unused)
{
    (void)unused;
    for (uintptr_t i = 0; i < 2; i++)
        start_thread_or_die(churn_saved, (void *)i);
    pause_at("ready");
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {
        {"saved", run_saved}, {"saved-free", run_saved_free}, {"handles", run_handles},
        {"locks", run_locks}, {"looked-up", run_looked_up},   {"linked", run_linked},
        {"deep", run_deep},   {"namespace", run_namespace},   {"busy", run_busy}};

    (void)count;
    saved.malloc = malloc;
    saved.calloc = calloc;
    saved.realloc = realloc;
    saved.free = free;
    saved.close = close;
    saved.munmap = munmap;
    saved.unlock = pthread_mutex_unlock;
    return run_mode(arguments, modes, COUNT_OF(modes));
}

#endif

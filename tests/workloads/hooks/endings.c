/* endings return|exit|_exit|abort|kill: holds blocks from before libc's start until its exit
 * handlers, and states those that the chosen end leaves. Link it with leaky_plugin, whose
 * destructor runs after that of any preloaded library. */
#include "../sites.h"

#include <signal.h>
#include <sys/resource.h>

static void *early, *until_atexit, *until_destructor;
static pthread_key_t key;

/* The environment can't be read yet. */
static void allocate_before_libc_starts(void)
{
    early = used(malloc(50));
}

__attribute__((section(".preinit_array"),
               used)) static void (*const preinit)(void) = allocate_before_libc_starts;

static void free_at_exit(void)
{
    free(until_atexit);
}

__attribute__((destructor)) static void free_in_destructor(void)
{
    free(until_destructor);
}

SITE void site_held(void)
{
    until_atexit = used(malloc(1000));
    until_destructor = used(malloc(2000));
    CHECK(atexit(free_at_exit) == 0);
}

/* It asks for every round of key destructors, and frees its block only in the last. */
static void free_in_last_round(void *block)
{
    static int round;

    if (++round < 4)
        pthread_setspecific(key, block);
    else
        free(block);
}

SITE void *site_thread_data(void *unused)
{
    CHECK(pthread_setspecific(key, used(malloc(3000))) == 0);
    return unused;
}

SITE void site_last_moment(void)
{
    STATE(1, 60);
    used(malloc(60));
}

int main(int count, char **arguments)
{
    const char *end = count > 1 ? arguments[1] : "";

    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    free(early);
    site_held();
    CHECK(pthread_key_create(&key, free_in_last_round) == 0);
    run_threads(1, site_thread_data);
    if (strcmp(end, "return") != 0 && strcmp(end, "exit") != 0) {
        state("site_held", 2, 3000);
        state("site_library_constructor", 1, 900);
    }
    churn(10000);
    site_last_moment();
    if (!strcmp(end, "exit"))
        exit(4);
    if (!strcmp(end, "_exit"))
        _exit(5);
    if (!strcmp(end, "abort"))
        abort();
    if (!strcmp(end, "kill"))
        raise(SIGKILL);
    return 3;
}

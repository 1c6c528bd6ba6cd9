/* What the workloads for the hooks share. A function named site_* is a place that acquires
 * something, and the program prints a line for each: its name, a count and a number of bytes. */
#ifndef DPROF_TESTS_SITES_H
#define DPROF_TESTS_SITES_H

#include "workload.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

/* Keeps its name: gcc neither clones it nor merges it with a function that looks the same. */
#ifdef __clang__
#define SITE static __attribute__((noinline))
#else
#define SITE static __attribute__((noipa))
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PAGE ((size_t)4096)

#define CHECK(condition) check_that(!!(condition), __FILE__, __LINE__, #condition)

static inline void check_that(int holds, const char *file, int line, const char *condition)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: %s is false (errno %d)\n", file, line, condition, errno);
    _exit(1);
}

/* The compiler has to assume that the block is used. */
static inline void *used(void *block)
{
    __asm__ volatile("" : : "r"(block) : "memory");
    CHECK(block);
    return block;
}

static inline void state(const char *site, long long count, long long bytes)
{
    printf("%s %lld %lld\n", site, count, bytes);
    fflush(stdout);
}

#define STATE(count, bytes) state(__func__, count, bytes)

/* The whole body of a site that leaks one block. */
#define LEAK(bytes) (used(malloc(bytes)), STATE(1, bytes))

static inline int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline void churn(long count)
{
    for (long i = 0; i < count; i++)
        free(used(malloc(16 + i % 200)));
}

static inline void expect_success(pid_t child)
{
    int status = -1;

    CHECK(child > 0);
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(status == 0);
}

static inline void *join(pthread_t thread)
{
    void *result = NULL;

    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

static inline void run_threads(int count, void *(*run)(void *))
{
    pthread_t threads[16];

    CHECK(count <= (int)COUNT_OF(threads));
    for (int i = 0; i < count; i++)
        threads[i] = start_thread_or_die(run, (void *)(intptr_t)i);
    for (int i = 0; i < count; i++)
        join(threads[i]);
}

static inline uint32_t next_random(uint32_t *seed)
{
    *seed ^= *seed << 13;
    *seed ^= *seed >> 17;
    *seed ^= *seed << 5;
    return *seed;
}

/* Says the word, and waits for a line or the end of the input. It allocates nothing. */
static inline void pause_at(const char *word)
{
    char next = 0;

    say(word);
    while (next != '\n' && read(STDIN_FILENO, &next, 1) == 1)
        continue;
}

static inline void wait_for_hooks(void)
{
    if (getenv("WAIT_FOR_HOOKS"))
        pause_at("ready");
}

struct mode {
    const char *name;
    void (*run)(char **arguments);
};

/* Runs the mode that the first argument names, with the arguments after that. The output has a
 * static buffer, so that every allocation is the mode's own. */
static inline int run_mode(char **arguments, const struct mode *modes, size_t count)
{
    static char buffer[4096];

    setvbuf(stdout, buffer, _IOLBF, sizeof buffer);
    wait_for_hooks();
    for (size_t i = 0; arguments[1] && i < count; i++) {
        if (!strcmp(arguments[1], modes[i].name)) {
            modes[i].run(arguments + 2);
            return 0;
        }
    }
    return 2;
}

static inline long number(const char *text)
{
    return text ? strtol(text, NULL, 10) : 0;
}

static inline int create(const char *name)
{
    int fd = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);

    CHECK(fd >= 0);
    return fd;
}

#endif

/* pool_abuse MODE [ARGUMENT...]: fills or damages the memory that it shares with dprof. */
#include "../sites.h"

#include <poll.h>

enum {
    FLOOD_THREADS = 8,
    FLOOD_COUNT = 40000,
    EARLY_COUNT = 1000
};

static void *early[EARLY_COUNT];

SITE void site_freed_unseen(void)
{
    for (int i = 0; i < EARLY_COUNT; i++)
        early[i] = used(malloc(5000));
}

SITE void *site_flood(void *unused)
{
    churn(FLOOD_COUNT);
    return unused;
}

SITE void site_after_flood(void)
{
    LEAK(700);
}

/* flood COMMAND...: blocks that were made while there was room are freed when there is none. At
 * the end it runs the command, if there is one. */
static void run_flood(char **command)
{
    site_freed_unseen();
    pause_at("ready");
    run_threads(FLOOD_THREADS, site_flood);
    site_flood(NULL);
    for (int i = 0; i < EARLY_COUNT; i++)
        free(early[i]);
    pause_at("flooded");
    site_after_flood();
    /* pthread_create allocates once for each thread. */
    state("total", EARLY_COUNT + (FLOOD_THREADS + 1) * FLOOD_COUNT + FLOOD_THREADS + 1, 0);
    if (command[0]) {
        run_threads(2, site_flood);
        execvp(command[0], command);
        _exit(127);
    }
}

static struct {
    volatile uint32_t *words;
    size_t count;
} ranges[16];
static size_t range_count;
static uint32_t seed;

static void find_pool(void)
{
    FILE *maps = used(fopen("/proc/self/maps", "r"));
    char line[512];

    while (fgets(line, sizeof line, maps) && range_count < COUNT_OF(ranges)) {
        char *rest;
        unsigned long start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);

        if (strstr(rest, "dprof-pool") && rest[2] == 'w') {
            ranges[range_count].words = (uint32_t *)start;
            ranges[range_count++].count = (end - start) / sizeof(uint32_t);
        }
    }
    fclose(maps);
    CHECK(range_count > 0);
}

static void overwrite_all(void)
{
    for (size_t i = 0; i < range_count; i++)
        for (size_t j = 0; j < ranges[i].count; j++)
            ranges[i].words[j] = next_random(&seed);
}

/* Small changes to words that are in use get past checks that stop mere noise. */
static void alter_some(void)
{
    for (int i = 0; i < 2000; i++) {
        size_t range = next_random(&seed) % range_count;
        size_t reach = i % 8 ? ranges[range].count : PAGE / sizeof(uint32_t);
        volatile uint32_t *word = &ranges[range].words[next_random(&seed) % reach];
        uint32_t choices[] = {0, UINT32_MAX, *word + 1, *word ^ 1U << next_random(&seed) % 32};

        if (*word && (i % 8 || next_random(&seed) % 64 == 0))
            *word = choices[next_random(&seed) % COUNT_OF(choices)];
    }
}

static void *allocate_a_little(void *unused)
{
    churn(500);
    return unused;
}

/* scribble once|all|some SEED: it goes on allocating, and damaging, until its input ends. */
static void run_scribble(char **arguments)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};

    seed = (uint32_t)number(arguments[1]);
    churn(5000);
    find_pool();
    for (int round = 0; round == 0 || poll(&input, 1, 1) == 0; round++) {
        if (!strcmp(arguments[0], "some"))
            alter_some();
        else if (round == 0 || !strcmp(arguments[0], "all"))
            overwrite_all();
        churn(500);
        run_threads(1, allocate_a_little);
    }
    say("survived");
}

int main(int count, char **arguments)
{
    static const struct mode modes[] = {{"flood", run_flood}, {"scribble", run_scribble}};

    (void)count;
    return run_mode(arguments, modes, COUNT_OF(modes));
}

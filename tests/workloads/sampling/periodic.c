/* periodic KIND PERIOD_NS MILLISECONDS: work that is locked to a clock.
 *
 * spin: `first` and `second` each run for half of every period, by the monotonic clock.
 * thread: the same in a new thread.
 * wait: `first_wait` and `second_wait` each sleep for half of every period.
 * blink: `first_wait` sleeps for 95% of every period, and `second_wait` for the rest. */
#include "../workload.h"

static int64_t period_ns, length_ns;

static int64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

FRAME void first(int64_t end_ns)
{
    while (now_ns() < end_ns)
        SPIN(100);
}

FRAME void second(int64_t end_ns)
{
    while (now_ns() < end_ns)
        SPIN(101);
}

static void sleep_until(int64_t end_ns)
{
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                    &(struct timespec){end_ns / 1000000000, end_ns % 1000000000}, NULL);
}

FRAME void first_wait(int64_t end_ns)
{
    sleep_until(end_ns);
}

FRAME void second_wait(int64_t end_ns)
{
    sleep_until(end_ns + 1);
}

static void alternate(void (*one)(int64_t), void (*other)(int64_t), int percent)
{
    int64_t start_ns = now_ns();

    for (int64_t at_ns = start_ns; at_ns < start_ns + length_ns; at_ns += period_ns) {
        one(at_ns + period_ns * percent / 100);
        other(at_ns + period_ns);
    }
}

static void *spin(void *unused)
{
    alternate(first, second, 50);
    return unused;
}

int main(int count, char **arguments)
{
    const char *kind = count > 1 ? arguments[1] : "";

    period_ns = number_argument(count, arguments, 2, 1000000);
    length_ns = number_argument(count, arguments, 3, 1000) * 1000000;
    if (!strcmp(kind, "spin"))
        spin(NULL);
    else if (!strcmp(kind, "thread"))
        pthread_join(start_thread_or_die(spin, NULL), NULL);
    else
        alternate(first_wait, second_wait, strcmp(kind, "blink") ? 50 : 95);
    return 0;
}

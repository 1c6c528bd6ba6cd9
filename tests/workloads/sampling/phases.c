/* phases SECONDS: runs in first_half for half of that time by the clock, and then in second_half.
 */
#include "../workload.h"

static int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

FRAME void first_half(void)
{
    SPIN(500000);
}
FRAME void second_half(void)
{
    SPIN(500001);
}

int main(int count, char **arguments)
{
    long half_ms = number_argument(count, arguments, 1, 2) * 500;
    int64_t start_ms = now_ms();

    while (now_ms() < start_ms + half_ms)
        first_half();
    while (now_ms() < start_ms + 2 * half_ms)
        second_half();
    return 0;
}

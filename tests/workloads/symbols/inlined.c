/* inlined [MILLISECONDS]: nearly all the time goes to one line, inlined two levels deep. Exported
 * functions surround the static one that holds it. */
#include "../workload.h"

void exported_before(void);
void exported_after(void);

static inline __attribute__((always_inline)) void innermost(void)
{
    SPIN(300000); /* the hot line */
}

static inline __attribute__((always_inline)) void middle(void)
{
    innermost();
}

__attribute__((noinline)) void exported_before(void)
{
    SPIN(1);
}

FRAME void hidden_work(long length_ms)
{
    for (int64_t end_us = cpu_us() + length_ms * 1000; cpu_us() < end_us;) {
        middle();
        middle();
    }
}

__attribute__((noinline)) void exported_after(void)
{
    SPIN(2);
}

int main(int count, char **arguments)
{
    wait_for_go();
    exported_before();
    hidden_work(number_argument(count, arguments, 1, 300));
    exported_after();
    return 0;
}
